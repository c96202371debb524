"""Finding where values fall: in bins and in segments."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import (
    REDUCTIONS,
    all_,
    amax,
    amin,
    check_all,
    fold,
    is_set,
    reduced_dtype,
    sum_,
)
from tracer.arrays.families.creation import asarray
from tracer.arrays.families.grids import linspace
from tracer.arrays.families.searching import count_leading, key_of, real_vector
from tracer.arrays.registry import implements, ufunc_method
from tracer.arrays.selecting.views import window
from tracer.arrays.values.arguments import (
    MAX_EXTENT,
    as_array,
    dtype_of,
    items_of,
    result_type,
    same_extents,
    to_axis,
    to_extent,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import FLOAT, cast_element, convert, element
from tracer.arrays.values.layout import moving_ranks, order_of_ranks
from tracer.arrays.values.scalars import expr_of, is_number, is_python_number, scalar
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, all_of, cast, choose, const, where
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.ops import OPS, op_for
from tracer.traces.refusals import Unsupported


def _weight(weights: Any, data: Array) -> Expr:
    if weights is None:
        return ONE
    array = as_array(weights)
    if array.dtype.kind == "c":
        raise Unsupported("complex weights")
    same_extents(array.extents, data.extents, "the weights and the data differ in shape")
    return cast(array.at(AXES[: array.ndim]), FLOAT)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    builder, labels = current(), real_vector(x, "biu")
    if labels.dtype == np.uint64:
        raise Unsupported("bincount of uint64")
    least, weight = to_extent(minlength), _weight(weights, labels)
    if weights is not None:
        builder.check(
            index.at_least(labels.count, 1), "a weighted bincount of nothing is of integers"
        )
    label = cast(labels.at(AXES[:1]), INDEX)
    low, high = (
        fold(name, OPS[name], labels.extents, label, [0], initial=index.of(start))
        for name, start in (("minimum", 0), ("maximum", -1))
    )
    lowest, highest = builder.let(low.at(())), builder.let(high.at(()))
    negative = raising(ValueError, "'list' argument must have no negative elements")
    builder.check(index.at_least(lowest, 0), negative)
    builder.check(index.at_least(MAX_EXTENT, highest), raising(MemoryError, "array is too big"))
    size = index.maximum(index.add(highest, 1), least)
    result = define("bincount", [size], const(0, weight.dtype))
    # The clamp keeps writes inside the result if another thread changes the labels.
    result.write(labels.extents, [index.clamp(label, 0, index.sub(size, 1))], weight, OPS["add"])
    return result


@ufunc_method("reduceat")
def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Array:
    builder, source, starts = current(), as_array(array), real_vector(indices, "iu")
    dtype, axis = reduced_dtype(ufunc, source, dtype), to_axis(axis, source.ndim)
    if ufunc not in REDUCTIONS or dtype == np.float16 or starts.dtype == np.uint64:
        raise Unsupported(f"this {ufunc.__name__}.reduceat")
    length, axes = source.extents[axis], AXES[: source.ndim]
    builder.check(index.at_least(length, 1), "reduceat along an empty axis")
    valid = define(
        "valid", starts.extents, index.within(cast(starts.at(AXES[:1]), INDEX), 0, length)
    )
    check_all(valid, raising(IndexError, f"index out-of-bounds in {ufunc.__name__}.reduceat"))

    def start(k: Expr) -> Expr:
        return index.clamp(cast(starts.at([k]), INDEX), 0, index.sub(length, 1))

    def given(position: Expr) -> Expr:
        return cast_element(source.at([*axes[:axis], position, *axes[axis + 1 :]]), dtype)

    extents = window(source, axis, 0, starts.count).extents
    ranks = moving_ranks(source, source.ndim)
    ranks[axis] = 0  # NumPy's iterator leaves this axis out
    order = order_of_ranks([ranks], source.ndim)
    result = define("reduceat", extents, given(start(axes[axis])), order)
    with builder.loop(starts.count) as k:
        second, following = builder.let(index.add(start(k), 1)), index.add(k, 1)
        end = builder.let(choose(index.less(following, starts.count), start(following), length))
        rest = window(source, axis, 0, index.maximum(index.sub(end, second), 0)).extents
        value = given(index.add(second, axes[axis]))
        result.write(rest, [*axes[:axis], k, *axes[axis + 1 :]], value, op_for(ufunc))
    return result


def _outer_edges(data: Array, span: Any) -> tuple[Any, Any]:
    builder = current()
    if span is None:
        builder.check(index.at_least(data.count, 1), "a histogram of nothing")
        ends = [amin(data), amax(data)]
    else:
        ends = list(items_of(span))
    if len(ends) != 2 or not all(is_number(end) and dtype_of(end).kind in "iuf" for end in ends):
        raise Unsupported("this range of a histogram")
    low, high = (convert(end, FLOAT) for end in ends)
    valid = all_of(element("less_equal", low, high), *(element("isfinite", e) for e in (low, high)))
    builder.check(
        valid, raising(ValueError, "the range of a histogram is not finite, or is reversed")
    )
    if any(dtype_of(end).char in "lLqQ" for end in ends):
        exact = all_of(*(element("less", element("fabs", e), 2.0**52) for e in (low, high)))
        builder.check(exact, "a histogram of integers that floats do not hold exactly")
    margin = where(element("equal", low, high), const(0.5, FLOAT), const(0, FLOAT))

    def widened(end: Any, name: str) -> Any:
        if is_python_number(end) or dtype_of(end).kind != "f":
            kind = float if is_python_number(end) else None
            return scalar(element(name, convert(end, FLOAT), margin), kind)
        return scalar(element(name, expr_of(end), cast(margin, dtype_of(end))))

    return widened(ends[0], "subtract"), widened(ends[1], "add")


def _even_bins(data: Array, bins: Any, span: Any) -> tuple[Array, Expr, Expr]:
    """The edges, and for each element whether it counts and in which bin."""
    if data.dtype == np.float16:
        raise Unsupported("even bins of float16")
    builder, count = current(), to_extent(bins)
    builder.check(index.at_least(count, 1), raising(ValueError, "`bins` must be positive"))
    low, high = _outer_edges(data, span)
    dtype = result_type(low, high, data)
    if (
        span is not None
        and any(not is_python_number(end) and dtype_of(end) != dtype for end in items_of(span))
        and dtype != FLOAT
    ):
        raise Unsupported("a range of another dtype than the data")
    edges = linspace(low, high, index.add(count, 1), dtype=dtype)
    distinct = all_(edges[:-1] < edges[1:])
    builder.check(expr_of(distinct), raising(ValueError, "Too many bins for data range."))

    x, first, last = (
        cast(data.at(AXES[: data.ndim]), dtype),
        convert(low, dtype),
        convert(high, dtype),
    )
    counts = all_of(element("greater_equal", x, first), element("less_equal", x, last))
    share = element("divide", element("subtract", x, first), element("subtract", last, first))
    top = index.sub(count, 1)
    guess = index.clamp(cast(element("multiply", share, cast(count, dtype)), INDEX), 0, top)
    # Rounding may put the guess one bin off. The edges decide.
    guess = index.maximum(index.sub(guess, cast(element("less", x, edges.at([guess])), INDEX)), 0)
    beyond = element("greater_equal", x, edges.at([index.add(guess, 1)]))
    return edges, counts, index.minimum(index.add(guess, cast(beyond, INDEX)), top)


def _given_bins(data: Array, bins: Any) -> tuple[Array, Expr, Expr]:
    edges = real_vector(bins, "iuf")
    current().check(index.at_least(edges.count, 2), "a histogram without bins")
    current().check(
        expr_of(all_(edges[:-1] <= edges[1:])),
        raising(ValueError, "bins must increase monotonically"),
    )
    x, last = key_of(data, edges), index.sub(edges.count, 1)

    def reaches(position: Expr) -> Expr:
        return element("greater_equal", x, cast(edges.at([position]), x.dtype))

    counts = all_of(reaches(ZERO), element("less_equal", x, cast(edges.at([last]), x.dtype)))
    return edges, counts, count_leading(index.sub(last, 1), lambda k: reaches(index.add(k, 1)))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Array]:
    data = as_array(a)
    if data.dtype.kind not in "iuf" or not data.ndim:
        raise Unsupported("a histogram of other than an array of real numbers")
    if weights is not None and not (is_number(bins) and as_array(weights).dtype.kind == "f"):
        raise Unsupported("these weights of a histogram")
    edges, counts, slot = (
        _even_bins(data, bins, range) if is_number(bins) else _given_bins(data, bins)
    )
    weight, size = _weight(weights, data), index.sub(edges.count, 1)
    # Finding the bins is vector work, and adding is not. What does not count goes to a spare bin.
    slots = define("bin", data.extents, choose(counts, slot, size))
    totals = define("histogram", edges.extents, const(0, weight.dtype))
    totals.write(data.extents, [slots.at(AXES[: data.ndim])], weight, OPS["add"])
    dtype = INDEX if weights is None else as_array(weights).dtype
    result: Any = define("histogram", [size], cast(totals.at(AXES[:1]), dtype))
    if is_set(density):
        result = result / asarray(edges[1:] - edges[:-1], FLOAT) / sum_(result)
    return result, edges
