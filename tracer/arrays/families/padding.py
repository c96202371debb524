"""Arrays that extend or repeat another: `pad`, `tile`, `repeat` and sliding windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as _numpy_windows

from tracer.arrays.computing.reductions import check_all, fold, is_set
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import flattened, reshaped
from tracer.arrays.selecting.views import expand_dims, window
from tracer.arrays.values.arguments import (
    as_array,
    check_size,
    dtype_of,
    items_of,
    same_extents,
    to_axis,
    to_extent,
    to_extents,
)
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import convert
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import expr_of, is_number, scalar
from tracer.arrays.values.short_axes import short_length
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.building.lone import FEW
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, all_of, any_of, cast, choose, negation
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.ops import OPS
from tracer.traces.refusals import Unsupported, Why

_MOST_UNROLLED = 4  # repetitions


def _pairs(value: Any, ndim: int) -> list[list[Any]]:
    """A number for the start and for the end of each axis, broadcast as `pad` does it."""
    given = list(items_of(value))
    rows = [given] if all(map(is_number, given)) else [list(items_of(row)) for row in given]
    numbers = all(is_number(x) for row in rows for x in row)
    if not numbers or len(rows) not in (1, ndim) or {len(row) for row in rows} not in ({1}, {2}):
        raise Unsupported("padding that is not given as pairs of numbers")
    return [[row[0], row[-1]] for row in rows] * (ndim if len(rows) == 1 else 1)


def _pad_with_constants(array: Array, widths: list[list[Expr]], values: Any) -> Expr:
    fills = [
        [convert(scalar(expr_of(x)), array.dtype) for x in p] for p in _pairs(values, array.ndim)
    ]
    at = [index.sub(axis, before) for axis, (before, _) in zip(AXES, widths, strict=False)]
    borders = []  # where two meet, the later one wins
    for dim, ((before, after), (low, high)) in enumerate(zip(widths, fills, strict=True)):
        if before is not ZERO:
            borders.append((index.at_least(at[dim], 0), low))
        if after is not ZERO:
            borders.append((index.less(at[dim], array.extents[dim]), high))
    if len({fill for _, fill in borders}) == 1:
        borders = [(all_of(*(inside for inside, _ in borders)), borders[0][1])]
    value = array.at(at)
    for inside, fill in borders:
        value = choose(inside, value, fill)
    return value


# Where position i of an axis of n elements comes from, for i just below 0 and for i from n on.
_SOURCES: dict[str, Callable[[Expr, Expr], tuple[Expr, Expr]]] = {
    "edge": lambda i, n: (ZERO, index.sub(n, 1)),
    "wrap": lambda i, n: (index.add(i, n), index.sub(i, n)),
    "reflect": lambda i, n: (index.sub(0, i), index.sub(index.add(n, n, -2), i)),
    "symmetric": lambda i, n: (index.sub(-1, i), index.sub(index.add(n, n, -1), i)),
}


def _source_far_out(mode: str, i: Expr, n: Expr) -> Expr:
    """For padding that is wider than the array, and so repeats."""
    if mode == "wrap":
        return index.remainder(i, n)
    period = index.maximum(index.add(n, n, -2), 1) if mode == "reflect" else index.add(n, n)
    phase = index.remainder(i, period)
    return index.minimum(phase, _SOURCES[mode](phase, n)[1])


def _pad_with_copies(array: Array, widths: list[list[Expr]], mode: str, at: list[Expr]) -> Expr:
    dim = len(at)
    if dim == array.ndim:
        return array.at(at)
    (before, after), n = widths[dim], array.extents[dim]
    i, reach = index.sub(AXES[dim], before), index.sub(n, int(mode == "reflect"))

    def reading(position: Expr) -> Expr:
        return _pad_with_copies(array, widths, mode, [*at, position])

    near = all_of(*(index.at_least(reach, width) for width in (before, after) if width is not ZERO))
    if mode != "edge" and not current().ensure(near):
        return reading(_source_far_out(mode, i, n))
    low, high = _SOURCES[mode](i, n)
    value = reading(i) if after is ZERO else choose(index.less(i, n), reading(i), reading(high))
    return value if before is ZERO else choose(index.less(i, 0), reading(low), value)


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    source, given = as_array(array), _pairs(pad_width, as_array(array).ndim)
    if not source.ndim or any(dtype_of(width).kind != "i" for pair in given for width in pair):
        raise Unsupported("these arguments of pad")
    widths = [[to_extent(width) for width in pair] for pair in given]
    extents = [index.add(n, *pair) for n, pair in zip(source.extents, widths, strict=True)]
    check_size(extents)
    if mode == "constant" and kwargs.keys() <= {"constant_values"}:
        value = _pad_with_constants(source, widths, kwargs.get("constant_values", 0))
    elif type(mode) is str and mode in _SOURCES and not kwargs:
        failure = raising(
            ValueError, "can't extend an empty axis using modes other than 'constant'"
        )
        for n, extent in zip(source.extents, extents, strict=True):
            if n is not extent and not current().ensure(index.at_least(n, 1)):
                current().check(any_of(index.at_least(n, 1), index.at_least(0, extent)), failure)
        value = _pad_with_copies(source, widths, mode, [])
    else:
        raise Unsupported("pad with this mode or these keywords")
    return define("pad", extents, value, order_like(source, "A"))


def _repeated(name: str, array: Array, counts: Sequence[Expr], *, each: bool) -> Array:
    """Repeat each element or else each whole axis. Two axes stand for one until the last step."""
    extents: list[Expr] = []
    at = []
    for n, count in zip(array.extents, counts, strict=True):
        if current().resolve(n) is ONE or count is ONE:
            at.append(AXES[len(extents)] if count is ONE else ZERO)
            extents.append(index.mul(n, count))
        else:
            at.append(AXES[len(extents) + (not each)])
            extents += (n, count) if each else (count, n)
    check_size(extents)
    result = define(name, extents, array.at(at))
    if result.ndim == array.ndim:
        return result
    return reshaped(result, list(map(index.mul, array.extents, counts)))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Array:
    array, counts = as_array(A), [to_extent(n) for n in items_of(reps)]
    array = expand_dims(array, range(max(len(counts) - array.ndim, 0)))
    counts[:0] = [ONE] * (array.ndim - len(counts))
    once = all_of(*(index.equal(count, 1) for count in counts))
    if order_like(array) != list(range(array.ndim)) and current().decide(once):
        return define("tile", array.extents, array.at(AXES[: array.ndim]), order_like(array))
    may_be_read_only = not array.writeable or array.func in current().effects.inputs
    if may_be_read_only and current().decide(all_of(index.equal(array.count, 0), negation(once))):
        return reshaped(array, list(map(index.mul, array.extents, counts)))  # NumPy makes no copy
    return _repeated("tile", array, counts, each=False)


def _repeat_limit(a: Any, repeats: Any, axis: Any = None) -> int | None:
    """For counts that differ NumPy's loop is the same, without the passes ahead of it."""
    return None if is_number(repeats) else FEW


@implements(np.repeat, method="repeat", gains_up_to=_repeat_limit)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Array:
    array = as_array(a)
    if axis is None or not array.ndim:
        array, axis = flattened(array), 0 if axis is None else axis
    axis = to_axis(axis, array.ndim)
    if not is_number(repeats):
        counts = as_array(repeats)
        if counts.ndim > 1 or not np.can_cast(counts.dtype, INDEX):
            raise Unsupported("these counts of repeat")
        if current().resolve(counts.count) is not ONE:
            return _repeated_unevenly(array, counts, axis)
        repeats = scalar(cast(counts.at([ZERO] * counts.ndim), INDEX))
    count = to_extent(repeats)
    if axis == array.ndim - 1:  # a short innermost loop would be all tail
        count = index.of(short_length(count, _MOST_UNROLLED) or count)
    times = [count if dim == axis else ONE for dim in range(array.ndim)]
    return _repeated("repeat", array, times, each=True)


def _repeated_unevenly(array: Array, counts: Array, axis: int) -> Array:
    builder, length = current(), array.extents[axis]
    same_extents(counts.extents, [length], "operands could not be broadcast together")
    most, given = index.quotient(2**58, length), cast(counts.at(AXES[:1]), INDEX)
    valid = define("valid", [length], all_of(index.at_least(given, 0), index.at_least(most, given)))
    check_all(valid, raising(ValueError, "repeats may not contain negative or huge values"))
    total = fold("total", OPS["add"], [length], index.clamp(given, 0, most), [0])
    size = index.maximum(builder.let(total.at(())), 0)
    extents = window(array, axis, 0, size).extents
    check_size(extents)
    result, filled = empty("repeat", array.dtype, extents), builder.allocate("filled", INDEX)
    builder.store(filled, ZERO)
    with builder.loop(length) as k:
        start = builder.load(filled)
        count = builder.let(cast(counts.at([k]), INDEX))
        run = window(result, axis, start, index.clamp(count, 0, index.sub(size, start)))
        axes = AXES[: array.ndim]
        run.write(run.extents, axes, array.at([*axes[:axis], k, *axes[axis + 1 :]]))
        builder.store(filled, index.add(start, run.extents[axis]))
    return result


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    flat, extents = flattened(a), to_extents(new_shape)
    if not current().ensure(index.at_least(flat.count, 1)):
        raise Unsupported("resizing an array that may be empty")
    position = index.address(AXES[: len(extents)], index.dense_strides(extents))
    return define("resize", extents, flat.at([index.remainder(position, flat.count)]))


@implements(_numpy_windows)
def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: Any = False, writeable: Any = False
) -> Array:
    array, widths = as_array(x), [to_extent(n) for n in items_of(window_shape)]
    axes = (
        range(array.ndim) if axis is None else [to_axis(dim, array.ndim) for dim in items_of(axis)]
    )
    if len(axes) != len(widths):
        current().raises("window_shape and axis must have the same length")
    if is_set(writeable):
        raise Unsupported("writeable windows, which overlap", Why.OVERLAP)
    extents, at = list(array.extents), list[Expr](AXES[: array.ndim])
    too_wide = raising(ValueError, "window shape cannot be larger than input array shape")
    for dim, width in zip(axes, widths, strict=True):
        current().check(index.at_least(extents[dim], width), too_wide)
        extents[dim] = index.add(index.sub(extents[dim], width), 1)
        at[dim] = index.add(at[dim], AXES[len(extents)])
        extents.append(width)
    view = array.remap(extents, at)
    view.writeable = False
    return view
