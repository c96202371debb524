"""Arrays from outside, and what a trace specialises on in them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.values.array import Array
from tracer.building.builder import current
from tracer.building.writes import Input
from tracer.ir import index
from tracer.ir.expr import FALSE, TRUE, DType, Expr, Func, Sym, all_of, any_of
from tracer.ir.index import ONE, ZERO
from tracer.traces.dialect import Remote
from tracer.traces.guards import ArrayInput
from tracer.traces.outlines import LARGE_SIZE, SMALL_EXTENT
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Source

MAX_RANK = 16


def is_supported(dtype: DType) -> bool:
    limit = 16 if dtype.kind == "c" else 8
    plain = dtype.isnative and dtype.metadata is None and dtype.char not in "gG"
    return dtype.kind in "biufc" and dtype.itemsize <= limit and plain


def input_array(source: Source, value: np.ndarray[Any, Any], name: str = "a") -> Array:
    """Make an ndarray from outside an input, and guard it. Call this once for each source.

    The builder adds the guards on writeability and on overlap when it finishes.
    """
    builder, dtype = current(), value.dtype
    if type(value) not in (np.ndarray, Remote):
        raise Unsupported(f"{type(value).__name__} is a subclass of ndarray", Why.SUBCLASS)
    if not is_supported(dtype) or value.ndim > MAX_RANK:
        raise Unsupported(f"an array of dtype {dtype} with {value.ndim} dimensions", Why.DTYPE)
    if not value.flags.aligned or any(stride % dtype.itemsize for stride in value.strides):
        raise Unsupported("an array that is not aligned")
    steps = [stride // dtype.itemsize for stride in value.strides]
    sizes = tuple(builder.parameter(f"{name}_n{d}", n) for d, n in enumerate(value.shape))
    strides = tuple(builder.parameter(f"{name}_s{d}", step) for d, step in enumerate(steps))

    extents = tuple(_extent(sizes, dim, value) for dim in range(value.ndim))
    order = _order(value.shape, steps)
    if value.size:
        known, distinct = _strides(extents, strides, order, value.shape, steps)
    else:
        known, distinct = index.dense_strides(extents, order), TRUE
    func = Func(name, np.dtype(dtype.str), extents, known)
    builder.effects.inputs[func] = Input(source, value, distinct)
    builder.guards.append(ArrayInput(source, dtype, sizes, strides, False, func))
    array = Array(func, order)
    array.steps = tuple(
        given if extent is ONE or not value.size else step
        for extent, given, step in zip(extents, strides, known, strict=True)
    )
    return array


def _fixed(sym: Sym, value: Expr) -> Expr:
    current().demand(index.equal(sym, value))
    return value


def _extent(sizes: tuple[Sym, ...], dim: int, value: np.ndarray[Any, Any]) -> Expr:
    builder, sym, extent = current(), sizes[dim], value.shape[dim]
    if extent < 2:
        return _fixed(sym, index.of(extent))
    history, key = builder.history, ("extent", len(builder.effects.inputs), value.ndim, dim)
    if value.ndim >= 2 and key not in history.varied:
        arrays = [value, *(given.array for given in builder.effects.inputs.values())]
        if extent > SMALL_EXTENT or all(array.size < LARGE_SIZE for array in arrays):
            small_array = index.less(index.mul(*sizes), LARGE_SIZE)
            builder.demand(any_of(index.less(SMALL_EXTENT, sym), small_array))
        elif not history.varies(key, extent):
            return _fixed(sym, index.of(extent))
    builder.require(index.at_least(sym, 2))
    return sym


def _order(shape: tuple[int, ...], steps: list[int]) -> list[int]:
    """The dimensions from the largest stride to the least; those with none stay in place."""
    moving = [d for d, n in enumerate(shape) if n > 1 and steps[d] and 0 not in shape]
    by_stride = iter(sorted(moving, key=lambda d: -abs(steps[d])))
    return [next(by_stride) if d in moving else d for d in range(len(shape))]


def _strides(
    extents: tuple[Expr, ...],
    syms: tuple[Sym, ...],
    order: list[int],
    shape: tuple[int, ...],
    steps: list[int],
) -> tuple[tuple[Expr, ...], Expr]:
    """The strides to compile for, and the condition that no two elements share memory."""
    builder = current()
    moving = [d for d in reversed(order) if shape[d] > 1 and steps[d]]
    dense = index.dense_strides([n if d in moving else ONE for d, n in enumerate(extents)], order)
    contiguous = all(builder.happen_to_agree(dense[d], syms[d]) for d in moving)
    strides = list(dense) if contiguous else [ZERO] * len(shape)
    distinct: Expr = TRUE
    inner, span = ONE, ZERO
    for dim in moving:
        sign = 1 if steps[dim] > 0 else -1
        if contiguous or abs(steps[dim]) == 1:
            strides[dim] = _fixed(syms[dim], dense[dim] if contiguous else index.of(sign))
        else:
            strides[dim] = syms[dim]
            builder.require(index.at_least(index.mul(syms[dim], sign), inner))
            builder.require(index.at_least(index.mul(syms[dim], sign), 2))
        inner = index.mul(strides[dim], sign)
        if not contiguous:
            distinct = all_of(distinct, index.less(span, inner))
            span = index.add(span, index.mul(inner, index.sub(extents[dim], 1)))
    for dim, extent in enumerate(shape):
        if extent > 1 and not steps[dim]:
            strides[dim], distinct = _fixed(syms[dim], ZERO), FALSE
    return tuple(strides), distinct
