"""Applying a function of elements across broadcast operands: the core of ufuncs and their kin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import broadcast, fit
from tracer.arrays.values.elements import cast_element
from tracer.arrays.values.layout import result_order
from tracer.arrays.values.scalars import expr_of, scalar
from tracer.arrays.values.selection import Selection, common_mask
from tracer.building.builder import current
from tracer.ir.expr import TRUE, Expr
from tracer.ir.index import AXES


def _elements(operands: Sequence[Any], ndim: int) -> list[Expr]:
    return [x.spread(ndim) if isinstance(x, Array) else expr_of(x) for x in operands]


def _common_extents(operands: Sequence[Any]) -> list[Expr]:
    return broadcast(x.extents for x in operands if isinstance(x, Array))


def elementwise(
    name: str,
    compute: Callable[..., Expr],
    *operands: Any,
    keep_array: bool = False,
    order: Sequence[int] | None = None,
) -> Any:
    """A new array of `compute(*elements)`. An operand is an Array, a number or a plain Expr.

    A result without dimensions is a scalar, unless `keep_array`.
    """
    if masked := common_mask(operands):
        mask, tail, dense = masked
        extents = _common_extents(dense)
        ndim, axis = len(extents), len(extents) - tail - mask.ndim
        if order is None or ndim == mask.ndim:
            value = compute(*_elements(dense, ndim))
            full = define(name, extents, value, result_order(dense, ndim), mask.at(axis))
            (result := Selection(mask, axis, full)).derive(value, operands)
            return result
    extents = _common_extents(operands)
    value = compute(*_elements(operands, len(extents)))
    if extents or keep_array:
        return define(name, extents, value, order or result_order(operands, len(extents)))
    builder = current()
    return scalar(builder.let(value, name, always=bool(builder.quiet)))


def elementwise_into(
    out: Array, compute: Callable[..., Expr], *operands: Any, where: Any = True
) -> Array:
    """Write `compute(*elements)`, cast to the dtype of `out`, wherever `where` is true."""
    renewable = isinstance(out, Selection) and out.is_lazy and out.is_renewable and where is True
    if renewable and (masked := common_mask([out, *operands])):
        assert isinstance(out, Selection)
        mask, _, (old, *dense) = masked
        value = _fitted(old, compute, dense)
        out.renew(
            define("updated", old.extents, value, result_order([old], old.ndim), mask.at(out.axis))
        )
        return out
    out.check_writeable()
    value = _fitted(out, compute, operands)
    condition = TRUE if where is True else _fitted_elements(out, [where])[0]
    out.write(out.extents, AXES[: out.ndim], value, where=condition)
    return out


def _fitted_elements(out: Array, operands: Sequence[Any]) -> list[Expr]:
    for x in operands:
        if isinstance(x, Array):
            fit(x, out.extents)
    return _elements(operands, out.ndim)


def _fitted(out: Array, compute: Callable[..., Expr], operands: Sequence[Any]) -> Expr:
    return cast_element(compute(*_fitted_elements(out, operands)), out.dtype)


def unchanged(e: Expr) -> Expr:
    return e
