"""Running sums and products, differences, and the calculus that is built on them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import all_, deliver, is_set, sum_
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import asarray, copied
from tracer.arrays.families.joining import concatenate
from tracer.arrays.families.sequential import accumulate
from tracer.arrays.operators import operate
from tracer.arrays.registry import implements
from tracer.arrays.selecting.indexing import get_item
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.views import laid_along, window
from tracer.arrays.values.arguments import (
    MISSING,
    as_array,
    operand,
    same_extents,
    to_axes,
    to_axis,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import stretched
from tracer.arrays.values.elements import FLOAT, cast_element
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import expr_of, static_int
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import Expr, choose, const
from tracer.ir.index import AXES, ONE
from tracer.traces.refusals import Unsupported

_MAX_DIFFERENCES = 32
_over = partial(operate, operator.truediv)  # a constant divisor of zero fails at run time


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    def running(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        array = as_array(a)
        array = flattened(array) if axis is None or not array.ndim else array
        return accumulate(ufunc, array, 0 if axis is None else axis, dtype, out)

    return running


def _cumulative(ufunc: np.ufunc) -> Callable[..., Any]:
    def cumulative(
        x: Any,
        /,
        *,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        include_initial: Any = False,
    ) -> Any:
        array = as_array(x)
        if axis is None and array.ndim > 1:
            current().raises("for arrays which have more than one dimension, axis is required")
        result = _running(ufunc)(array, axis, dtype)
        if is_set(include_initial):
            dim = to_axis(0 if axis is None else axis, result.ndim)
            start = const(ufunc.identity, result.dtype)
            first = define("initial", _one_along(result, dim), start, order_like(result))
            result = concatenate((first, result), dim)
        return deliver(result, out)

    return cumulative


cumsum = implements(np.cumsum, method="cumsum")(_running(np.add))
cumprod = implements(np.cumprod, method="cumprod")(_running(np.multiply))
cumulative_sum = implements(getattr(np, "cumulative_sum", None))(_cumulative(np.add))
cumulative_prod = implements(getattr(np, "cumulative_prod", None))(_cumulative(np.multiply))


def _one_along(array: Array, axis: int) -> list[Expr]:
    return [ONE if dim == axis else extent for dim, extent in enumerate(array.extents)]


def _neighbours(array: Array, axis: int) -> tuple[Any, Any]:
    """All but the first along an axis, and all but the last."""
    before = (slice(None),) * axis
    return get_item(array, (*before, slice(1, None))), get_item(array, (*before, slice(-1)))


@implements(np.diff)
def diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = MISSING, append: Any = MISSING) -> Any:
    count = static_int(n)
    if not 0 <= count <= _MAX_DIFFERENCES:
        raise Unsupported(f"differences of order {count}")
    if not count:
        return a
    array = as_array(a)
    axis = to_axis(axis, array.ndim)
    pieces = [as_array(piece) for piece in (prepend, array, append) if piece is not MISSING]
    if len(pieces) > 1:
        array = concatenate(
            [p if p.ndim else stretched(p, _one_along(array, axis)) for p in pieces], axis
        )
    ufunc = np.not_equal if array.dtype.kind == "b" else np.subtract
    for _ in range(count):
        array = apply_ufunc(ufunc, *_neighbours(array, axis))
    return array


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = apply_ufunc(np.subtract, *_neighbours(flattened(ary), 0))
    pieces = [flattened(piece) for piece in (to_begin, steps, to_end) if piece is not None]
    return concatenate(pieces, dtype=steps.dtype) if len(pieces) > 1 else steps


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    values = as_array(y)
    dim = to_axis(axis, values.ndim)
    if x is None:
        widths = operand(dx)
    elif (x := as_array(x)).ndim == 1:
        widths = laid_along(diff(x), dim, values.ndim)
    else:
        widths = diff(x, axis=axis)
    later, earlier = _neighbours(values, dim)
    return sum_(widths * (later + earlier) / 2.0, axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: Any = -1, *, period: Any = 2 * np.pi) -> Array:
    array, period = as_array(p), operand(period)
    if array.dtype.kind != "f" or isinstance(period, Array):
        raise Unsupported("unwrap of other than floats")
    axis, half = to_axis(axis, array.ndim), period / 2
    steps = diff(array, axis=axis)
    wrapped = (steps + half) % period - half
    wrapped[(wrapped == -half) & (steps > 0)] = half
    corrections = wrapped - steps
    corrections[abs(steps) < (half if discont is None else operand(discont))] = 0
    result = copied(array, corrections.dtype)
    later = _neighbours(result, axis)[0]
    later += cumsum(corrections, axis)
    return result


# The three parts of a derivative along an axis: at its first point, inside, and at its last.
# `f(k)` gives the values k places after the first point of the part's stencil.
_Values = Callable[[int], Any]


def _even_parts(first: _Values, f: _Values, last: _Values, dx: Any, order: int) -> list[Any]:
    inside = (f(2) - f(0)) / (2.0 * dx)
    if order == 1:
        return [(first(1) - first(0)) / dx, inside, (last(1) - last(0)) / dx]
    start = _weighted(first, _over(-1.5, dx), _over(2.0, dx), _over(-0.5, dx))
    return [start, inside, _weighted(last, _over(0.5, dx), _over(-2.0, dx), _over(1.5, dx))]


def _uneven_parts(
    first: _Values, f: _Values, last: _Values, gaps: tuple[_Values, ...], order: int
) -> list[Any]:
    early, middle, late = gaps
    g, h = middle(0), middle(1)
    inside = _weighted(f, -h / (g * (g + h)), (h - g) / (g * h), g / (h * (g + h)))
    if order == 1:
        return [(first(1) - first(0)) / early(0), inside, (last(1) - last(0)) / late(0)]
    g, h = early(0), early(1)
    start = _weighted(first, -(2.0 * g + h) / (g * (g + h)), (g + h) / (g * h), -g / (h * (g + h)))
    g, h = late(0), late(1)
    end = _weighted(last, h / (g * (g + h)), -(h + g) / (g * h), (2.0 * h + g) / (h * (g + h)))
    return [start, inside, end]


def _weighted(f: _Values, a: Any, b: Any, c: Any) -> Any:
    return a * f(0) + b * f(1) + c * f(2)


def _joined(parts: list[Array], model: Array, axis: int) -> Expr:
    position, last = AXES[axis], index.sub(model.extents[axis], 1)
    start, inside, end = (
        cast_element(part.at([*AXES[:axis], place, *AXES[axis + 1 : model.ndim]]), model.dtype)
        for part, place in zip(parts, (index.ZERO, index.sub(position, 1), index.ZERO), strict=True)
    )
    return choose(index.less(position, 1), start, choose(index.less(position, last), inside, end))


def _derivative(f: Array, axis: int, spacing: Any, order: int) -> Array:
    length = f.extents[axis]
    too_short = raising(ValueError, "Shape of array too small to calculate a numerical gradient")
    current().check(index.at_least(length, order + 1), too_short)
    spans = (0, ONE), (0, index.sub(length, 2)), (index.sub(length, order + 1), ONE)

    def stencils(array: Array) -> tuple[_Values, ...]:
        def shifted(start: index.Index, extent: Expr, k: int) -> Array:
            return window(array, axis, index.add(start, k), extent)

        return tuple(partial(shifted, *span) for span in spans)

    first, inside, last = stencils(f)
    if isinstance(spacing, Array) and spacing.ndim:
        same_extents(spacing.extents, [length], "distances must match the length of their axis")
        gaps = diff(asarray(spacing, FLOAT) if spacing.dtype.kind in "iu" else spacing)
        even = _even_parts(first, inside, last, gaps[0], order)
        uneven = _uneven_parts(first, inside, last, stencils(laid_along(gaps, axis, f.ndim)), order)
        is_even = expr_of(all_(gaps == gaps[0]))
        value = choose(is_even, _joined(even, f, axis), _joined(uneven, f, axis))
    else:
        value = _joined(_even_parts(first, inside, last, spacing, order), f, axis)
    return define("gradient", f.extents, value, order_like(f))


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    array, order = as_array(f), static_int(edge_order)
    if array.dtype.kind == "b" or order not in (1, 2):
        raise Unsupported("this gradient")
    array = array if array.dtype.kind in "fc" else asarray(array, FLOAT)
    axes, spacings = to_axes(axis, array.ndim), [operand(dx) for dx in varargs or (1.0,)]
    if len(spacings) == 1 and not (isinstance(spacings[0], Array) and spacings[0].ndim):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        current().raises("invalid number of arguments")
    results = [_derivative(array, dim, dx, order) for dim, dx in zip(axes, spacings, strict=True)]
    return results[0] if len(results) == 1 else tuple(results)
