"""Reductions: an initial Definition and an update that combines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tracer.arrays.registry import implements
from tracer.arrays.values.arguments import (
    MISSING,
    as_array,
    same_extents,
    to_axes,
    to_dtype,
    unwrapped,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import fit
from tracer.arrays.values.elements import ask_numpy, cast_element, convert
from tracer.arrays.values.layout import memory_order, result_order
from tracer.arrays.values.scalars import expr_of, is_number, static_bool
from tracer.arrays.values.selection import Selection
from tracer.building import cautions
from tracer.building.builder import current
from tracer.building.exit_values import ExitValue, raising
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, TRUE, DType, Expr, all_of, cast, const, negation
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.ops import Op
from tracer.traces.refusals import Unsupported

SINGLE: DType = np.dtype(np.float32)


def fold(
    name: str,
    op: Op,
    extents: Sequence[Expr],
    value: Expr,
    axes: Sequence[int],
    *,
    initial: Expr | None = None,
    where: Expr = TRUE,
    keepdims: bool = False,
    order: Sequence[int] | None = None,
) -> Array:
    """Combine `value`, for `AXES` over `extents`, along some axes. A sum starts from +0.

    `order` is of all the axes, outermost first; the result keeps it for those that remain.
    """
    if initial is None:
        initial = const(0 if op.name == "add" else ops.identity(op, value.dtype), value.dtype)
    dims = [dim for dim in range(len(extents)) if keepdims or dim not in axes]
    shape = [ONE if dim in axes else extents[dim] for dim in dims]
    layout = order and [dims.index(dim) for dim in order if dim in dims]
    result = define(name, shape, initial, layout or None)
    result.write(extents, [ZERO if dim in axes else AXES[dim] for dim in dims], value, op, where)
    return result


def check_all(conditions: Any, failure: ExitValue | str) -> None:
    """Fail unless all the booleans hold. What follows must be safe to run even if they do not."""
    builder = current()
    if isinstance(conditions, Array):
        array, used = _at_full_size(conditions)
        wrong = negation(array.at(AXES[: array.ndim]))
        everywhere = range(array.ndim)
        found = fold("any", ops.OPS["logical_or"], array.extents, wrong, everywhere, where=used)
        builder.check(negation(builder.let(found.at(()))), failure, protects=False)
    else:
        builder.check(expr_of(conditions), failure)


def warns_unless_all(message: str, conditions: Callable[[], Any], kind: str | None = None) -> None:
    """NumPy gives this warning unless all the booleans hold. Look only if it may be an error."""
    if cautions.is_error(message, kind):
        current().warns_unless(expr_of(all_(conditions())))


def _at_full_size(array: Array) -> tuple[Array, Expr]:
    if isinstance(array, Selection) and array.is_lazy:
        return array.dense, array.mask.at(array.axis)
    return array, TRUE


@cache
def _reduced_dtype(ufunc: np.ufunc, given: DType, dtype: DType | None) -> DType:
    if given.kind == "c" and dtype is not None and dtype.kind not in "cb":
        raise Unsupported("a reduction that discards imaginary parts")
    result: DType = ufunc.reduce(np.ones(1, given), dtype=dtype).dtype
    return result


def reduced_dtype(ufunc: np.ufunc, array: Array, dtype: Any) -> DType:
    wanted = None if dtype is None else to_dtype(dtype)
    return to_dtype(ask_numpy(_reduced_dtype, ufunc, array.dtype, wanted))


def reduced_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    if isinstance(axis, list | range | Array):
        raise Unsupported("axes that are not given as a tuple")
    if not ndim and axis is not None:
        raise Unsupported("an axis of an array without dimensions")
    return to_axes(axis, ndim)


def deliver(result: Array, out: Any) -> Any:
    """A function's result as NumPy returns it: in `out` if that is given, or else unwrapped."""
    if out is None:
        return unwrapped(result)
    if not isinstance(out, Array) or out.dtype != result.dtype:
        raise Unsupported("out= of another dtype than the result's")
    same_extents(out.extents, result.extents, "the output has the wrong shape")
    out.write(out.extents, AXES[: out.ndim], result.at(AXES[: out.ndim]))
    return out


def is_set(flag: Any) -> bool:
    return flag is not MISSING and static_bool(flag)


def reduce_array(
    ufunc: np.ufunc,
    array: Array,
    axes: Sequence[int],
    dtype: DType,
    keepdims: bool = False,
    initial: Any = MISSING,
    where: Any = True,
) -> Array:
    """`ufunc.reduce` in a known dtype, for a ufunc that may be regrouped."""
    builder, op = current(), ops.op_for(ufunc)
    if initial is None or (initial is not MISSING and not is_number(initial)):
        raise Unsupported("initial= that is not a number")
    if initial is MISSING and ufunc.identity is None:
        if where is not True:
            builder.raises("to use a where mask one has to specify 'initial'")
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        filled = all_of(*(index.at_least(array.extents[dim], 1) for dim in axes))
        builder.check(filled, raising(ValueError, message), protects=False)
    if isinstance(array, Selection) and array.is_lazy and array.axis in axes and where is True:
        return _reduce_selection(ufunc, array, axes, dtype, keepdims, initial)
    condition = TRUE
    if where is not True:
        where = as_array(where)
        if where.dtype != BOOL:
            raise Unsupported("where= of other than booleans")
        fit(where, array.extents)
        condition = where.spread(array.ndim)
    order = result_order([array, where], array.ndim)
    return _combine(op, array, axes, dtype, keepdims, initial, condition, order)


def _combine(
    op: Op,
    array: Array,
    axes: Sequence[int],
    dtype: DType,
    keepdims: bool,
    initial: Any,
    where: Expr,
    order: Sequence[int],
) -> Array:
    moving = [dim for dim in order if array.extents[dim] is not ONE]
    rounds = dtype == np.float16 and op.name in ("add", "multiply")
    if rounds and moving and moving[-1] not in axes and set(moving) & set(axes):
        raise Unsupported("a float16 reduction along an outer axis, which NumPy rounds each step")
    working = SINGLE if dtype == np.float16 else dtype  # as NumPy's inner loops do
    value = cast(cast_element(array.at(AXES[: array.ndim]), dtype), working)
    start = None if initial is MISSING else cast(convert(initial, dtype), working)
    options: dict[str, Any] = {"initial": start, "where": where, "keepdims": keepdims}
    result = fold(op.name, op, array.extents, value, axes, order=order, **options)
    if working == dtype:
        return result
    narrowed = cast(result.at(AXES[: result.ndim]), dtype)
    return define(op.name, result.extents, narrowed, memory_order(result))


def _reduce_selection(
    ufunc: np.ufunc,
    array: Selection,
    axes: Sequence[int],
    dtype: DType,
    keepdims: bool,
    initial: Any,
) -> Array:
    dense, used = _at_full_size(array)
    axis, extra = array.axis, array.mask.ndim - 1
    spread = [*range(axis, axis + extra), *(d if d < axis else d + extra for d in axes)]
    op = ops.op_for(ufunc)
    result = _combine(op, dense, spread, dtype, False, initial, used, memory_order(dense))
    if not keepdims:
        return result
    kept = [dim for dim in range(array.ndim) if dim not in axes]
    extents = [ONE if d in axes else result.extents[kept.index(d)] for d in range(array.ndim)]
    return define(op.name, extents, result.at([AXES[dim] for dim in kept]))


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    def reduction(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = MISSING,
        where: Any = True,
    ) -> Any:
        array = as_array(a)
        axes, dtype = reduced_axes(axis, array.ndim), reduced_dtype(ufunc, array, dtype)
        where = True if where is MISSING else where
        return deliver(
            reduce_array(ufunc, array, axes, dtype, is_set(keepdims), initial, where), out
        )

    return reduction


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def reduction(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: Any = False,
        initial: Any = MISSING,
        where: Any = True,
    ) -> Any:
        return REDUCTIONS[ufunc](a, axis, None, out, keepdims, initial, where)

    return reduction


def _logical(ufunc: np.ufunc) -> Callable[..., Any]:
    def reduction(
        a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
    ) -> Any:
        return REDUCTIONS[ufunc](a, axis, BOOL, out, keepdims, where=where)

    return reduction


REDUCTIONS = {op.ufunc: _reduction(op.ufunc) for op in ops.COMBINERS if op.ufunc}
sum_ = implements(np.sum, method="sum")(REDUCTIONS[np.add])
prod = implements(np.prod, method="prod")(REDUCTIONS[np.multiply])
amax = implements(np.max, np.amax, method="max")(_extreme(np.maximum))
amin = implements(np.min, np.amin, method="min")(_extreme(np.minimum))
any_ = implements(np.any, method="any")(_logical(np.logical_or))
all_ = implements(np.all, method="all")(_logical(np.logical_and))
