"""Evenly spaced numbers and coordinate grids."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import any_, check_all, is_set
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import arange, asarray, copied
from tracer.arrays.families.joining import concatenate
from tracer.arrays.families.stacking import as_column, at_least, broadcast_arrays
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import reshape
from tracer.arrays.selecting.views import expand_dims, laid_along, moveaxis
from tracer.arrays.values.arguments import (
    MAX_EXTENT,
    as_array,
    check_device,
    check_size,
    dtype_of,
    operand,
    result_type,
    to_dtype,
    to_extent,
    to_extents,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import stretched
from tracer.arrays.values.elements import FLOAT, convert, element
from tracer.arrays.values.scalars import expr_of, index_of, is_number, scalar, static_int
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, DType, Expr, cast, choose, const, where
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported


def _with_ends(y: Array, count: Expr, first: Any, last: Any) -> Array:
    """`y` with other values at the ends of its first axis, where they are not None."""
    value = y.at(AXES[: y.ndim])
    at_last, at_first = index.at_least(AXES[0], index.sub(count, 1)), index.less(AXES[0], 1)
    if last is not None:
        final = cast(as_array(last, y.dtype).spread(y.ndim), y.dtype)
        value = where(at_last, where(index.at_least(count, 2), final, value), value)
    if first is not None:
        value = where(at_first, cast(as_array(first).spread(y.ndim), y.dtype), value)
    return define("linspace", y.extents, value)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
    *,
    device: Any = None,
) -> Any:
    check_device(device)
    start, stop, count = operand(start), operand(stop), to_extent(num)
    working, gaps = result_type(start, stop, 1.0), index.sub(count, int(is_set(endpoint)))
    delta = apply_ufunc(np.subtract, stop, start, dtype=working)
    ndim = delta.ndim if isinstance(delta, Array) else 0
    if ndim > 1:
        raise Unsupported("linspace between arrays of several dimensions")
    divisor = scalar(cast(cast(index.maximum(gaps, 1), FLOAT), working))
    step = apply_ufunc(np.divide, delta, divisor)
    vanishes = apply_ufunc(np.equal, step, 0)

    def advance(i: Expr, step: Expr, delta: Expr, vanishes: Expr) -> Expr:
        careful = element("multiply", element("divide", i, expr_of(divisor)), delta)
        return choose(vanishes, careful, element("multiply", i, step))

    counter = expand_dims(define("arange", [count], cast(AXES[0], working)), range(1, ndim + 1))
    y = elementwise("linspace", advance, counter, step, delta, any_(vanishes) if ndim else vanishes)
    y = _with_ends(y + start, count, None, stop if is_set(endpoint) else None)
    y = moveaxis(y, 0, axis) if static_int(axis) else y
    dtype = to_dtype(dtype, working)
    y = asarray(apply_ufunc(np.floor, y) if dtype.kind in "iu" else y, dtype)
    if not is_set(retstep):
        return y
    current().check(index.at_least(gaps, 1), "the step of a linspace that has none")
    return y, step


@implements(np.logspace)
def logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None
) -> Array:
    if not is_number(base):
        raise Unsupported("logspace with several bases")
    return asarray(apply_ufunc(np.power, base, linspace(start, stop, num, endpoint)), dtype)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    if not (is_number(start) and is_number(stop)) or result_type(start, stop).kind == "c":
        raise Unsupported("geomspace of other than real numbers")
    first, last = (scalar(convert(x, FLOAT)) for x in (start, stop))
    check_all(
        (first != 0) & (last != 0), raising(ValueError, "Geometric sequence cannot include zero")
    )
    sign = apply_ufunc(np.sign, first)
    first, last = (apply_ufunc(np.divide, x, sign) for x in (first, last))
    y = logspace(apply_ufunc(np.log10, first), apply_ufunc(np.log10, last), num, endpoint)
    return apply_ufunc(
        np.multiply, _with_ends(y, y.count, first, last if is_set(endpoint) else None), sign
    )


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        current().raises("valid values for `indexing` are 'xy' and 'ij'")
    if is_set(sparse) and not is_set(copy):
        raise Unsupported("a sparse meshgrid without a copy, whose type depends on NumPy's version")
    vectors, axes = [as_array(x) for x in xi], list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        laid_along(x if x.ndim == 1 else reshape(x, -1), axis, len(xi))
        for x, axis in zip(vectors, axes, strict=True)
    ]
    if is_set(sparse):
        return tuple(copied(line, order="C") for line in lines)
    extents = [vectors[axis].count for axis in axes]
    check_size(extents)
    if not is_set(copy):
        return broadcast_arrays(*lines)
    return tuple(copied(stretched(line, extents), order="C") for line in lines)


def _grid(extents: Sequence[Expr], formulas: Sequence[Callable[[Expr], Expr]], sparse: bool) -> Any:
    """Coordinate k is `formulas[k]` of the position along axis k."""
    if not extents:
        raise Unsupported("a grid without axes")
    if sparse:
        lines = (define("grid", [n], f(AXES[0])) for n, f in zip(extents, formulas, strict=True))
        return tuple(laid_along(line, axis, len(extents)) for axis, line in enumerate(lines))
    *others, value = (f(axis) for f, axis in zip(formulas, AXES[1:], strict=False))
    for k in reversed(range(len(others))):
        value = choose(index.less(AXES[0], k + 1), others[k], value)
    shape = [index.of(len(extents)), *extents]
    check_size(shape)
    return define("grid", shape, value)


@implements(np.indices)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    if is_number(dimensions) or to_dtype(dtype).kind == "b" or dtype is None:
        raise Unsupported("these arguments of indices")
    extents = to_extents(dimensions)
    return _grid(extents, [partial(cast, dtype=to_dtype(dtype))] * len(extents), is_set(sparse))


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Array, ...]:
    vectors = [as_array(x) for x in args]
    if any(x.ndim != 1 or x.dtype.kind not in "iu" for x in vectors):
        raise Unsupported("ix_ of other than vectors of integers")
    return tuple(laid_along(x, axis, len(args)) for axis, x in enumerate(vectors))


def _bounds(span: Any) -> tuple[Any, Any, Any]:
    """A slice's start, stop and step. An imaginary step stands for a number of points."""
    if not isinstance(span, slice):
        raise Unsupported("a grid of other than slices")
    start = 0 if span.start is None else span.start
    bounds = start, span.stop, 1 if span.step is None else span.step
    if not all(is_number(x) and dtype_of(x).str[1:] in ("i8", "f8", "c16") for x in bounds):
        raise Unsupported("a grid whose bounds are not int64 or float64")
    if result_type(*bounds[:2]).kind == "c":
        raise Unsupported("a grid with complex bounds")
    return bounds


def _whole(size: Expr) -> Expr:
    current().check(element("less", element("fabs", size), MAX_EXTENT), "a grid of extreme size")
    return cast(size, INDEX)


def _points(step: Any) -> Expr | None:
    return _whole(element("absolute", expr_of(step))) if dtype_of(step).kind == "c" else None


def _grid_axis(span: Any, dtype: DType) -> tuple[Expr, Callable[[Expr], Expr]]:
    builder, (start, stop, step) = current(), _bounds(span)
    if result_type(start, stop, step) == INDEX:
        size = arange(start, stop, step).count
        backwards = index.less(
            index.mul(index.sub(index_of(stop), index_of(start)), index_of(step)), 0
        )
        if builder.decide(backwards) is not False:
            raise Unsupported("a grid that may have a negative size")
        stride = convert(step, dtype)
    else:
        distance = element("subtract", convert(stop, FLOAT), convert(start, FLOAT))
        if (points := _points(step)) is not None:
            size, gaps = points, index.maximum(index.sub(points, 1), 1)
            stride = where(
                index.less(points, 2),
                const(1, FLOAT),
                element("divide", distance, cast(gaps, FLOAT)),
            )
        else:
            stride = convert(step, FLOAT)
            builder.check(element("not_equal", stride, 0), "a grid whose step is zero")
            size = _whole(element("ceil", element("divide", distance, stride)))
        builder.check(index.at_least(size, 0), "a grid of negative size")
    first = convert(start, dtype)
    if dtype == INDEX:
        return size, lambda i: index.add(index.mul(i, stride), first)
    return size, lambda i: element("add", element("multiply", cast(i, dtype), stride), first)


def _sliced_grid(key: Any, sparse: bool) -> Any:
    if isinstance(key, tuple):
        whole = all(dtype_of(x) == INDEX for span in key for x in _bounds(span))
        axes = [_grid_axis(span, INDEX if whole else FLOAT) for span in key]
        return _grid([size for size, _ in axes], [formula for _, formula in axes], sparse)
    if dtype_of(_bounds(key)[2]).kind != "c":
        return arange(*_bounds(key))
    size, formula = _grid_axis(key, FLOAT)
    return define("grid", [size], formula(AXES[0]))


def _spelled_out(key: Any) -> list[Array]:
    """The pieces that a subscript of `r_` or `c_` lists, in their common dtype."""

    def piece(item: Any) -> Any:
        if not isinstance(item, slice):
            return operand(item)
        start, stop, step = _bounds(item)
        points = _points(step)
        return arange(start, stop, step) if points is None else linspace(start, stop, points)

    pieces = [piece(item) for item in (key if isinstance(key, tuple) else (key,))]
    dtype = result_type(*pieces)
    return [asarray(p, dtype) for p in pieces]


# These objects are subscripted, not called: their rows take the key.
implements(np.mgrid)(partial(_sliced_grid, sparse=False))
implements(np.ogrid)(partial(_sliced_grid, sparse=True))
implements(np.r_)(lambda key: concatenate([at_least(piece, 1) for piece in _spelled_out(key)]))
implements(np.c_)(lambda key: concatenate([as_column(piece) for piece in _spelled_out(key)], -1))
implements(np.s_)(lambda key: key)
