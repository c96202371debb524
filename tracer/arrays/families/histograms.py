"""Histograms of one dimension and of several."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import all_, amax, amin, is_set, sum_
from tracer.arrays.families.binning import weight_of
from tracer.arrays.families.creation import asarray, copied
from tracer.arrays.families.grids import linspace
from tracer.arrays.families.searching import count_leading, key_of, real_vector
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import reshaped
from tracer.arrays.selecting.views import laid_along, plane, window
from tracer.arrays.values.arguments import (
    as_array,
    check_size,
    dtype_of,
    items_of,
    result_type,
    same_extents,
    to_extent,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import FLOAT, convert, element
from tracer.arrays.values.scalars import expr_of, is_number, is_python_number, scalar, static_int
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, all_of, cast, choose, const, where
from tracer.ir.index import AXES, ZERO
from tracer.ir.ops import OPS
from tracer.traces.refusals import Unsupported

_MOST_DIMENSIONS = 8
_LEAST_WIDTH = 16  # of an even bin, in roundings of its edges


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

    x = cast(data.at(AXES[: data.ndim]), dtype)
    return edges, *_in_even_bins(x, edges, convert(low, dtype), convert(high, dtype))


def _in_even_bins(x: Expr, edges: Array, first: Expr, last: Expr) -> tuple[Expr, Expr]:
    def edge(position: Expr) -> Expr:
        return cast(edges.at([position]), x.dtype)

    counts = all_of(element("greater_equal", x, first), element("less_equal", x, last))
    share = element("divide", element("subtract", x, first), element("subtract", last, first))
    count, top = cast(index.sub(edges.count, 1), x.dtype), index.sub(edges.count, 2)
    guess = index.clamp(cast(element("multiply", share, count), INDEX), 0, top)
    # Rounding may put the guess one bin off. The edges decide.
    guess = index.maximum(index.sub(guess, cast(element("less", x, edge(guess)), INDEX)), 0)
    beyond = element("greater_equal", x, edge(index.add(guess, 1)))
    return counts, index.minimum(index.add(guess, cast(beyond, INDEX)), top)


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
    weight, size = weight_of(weights, data), index.sub(edges.count, 1)
    # Finding the bins is vector work, and adding is not. What does not count goes to a spare bin.
    slots = define("bin", data.extents, choose(counts, slot, size))
    totals = define("histogram", edges.extents, const(0, weight.dtype))
    totals.write(data.extents, [slots.at(AXES[: data.ndim])], weight, OPS["add"])
    dtype = INDEX if weights is None else as_array(weights).dtype
    result: Any = define("histogram", [size], cast(totals.at(AXES[:1]), dtype))
    if is_set(density):
        result = result / asarray(edges[1:] - edges[:-1], FLOAT) / sum_(result)
    return result, edges


def _even_bins_of_a_side(data: Array, bins: Any, span: Any) -> tuple[Array, Expr, Expr]:
    """Unlike `histogram`, its kin keep the edges in the dtype of the range."""
    builder, count = current(), to_extent(bins)
    builder.check(index.at_least(count, 1), raising(ValueError, "`bins` must be positive"))
    edges = linspace(*_outer_edges(data, span), index.add(count, 1))
    first, last = (builder.let(cast(edges.at([k]), FLOAT)) for k in (ZERO, count))
    width = element("divide", element("subtract", last, first), cast(count, FLOAT))
    size = element("add", element("fabs", first), element("fabs", last))
    info = np.finfo(edges.dtype)
    rounding = element("add", element("multiply", size, float(info.eps)), float(info.tiny))
    is_wide = element("greater", width, element("multiply", rounding, _LEAST_WIDTH))
    builder.check(all_of(is_wide, element("isfinite", width)), "bins that rounding may merge")
    return edges, *_in_even_bins(cast(data.at(AXES[:1]), FLOAT), edges, first, last)


def _per_side(value: Any, sides: int) -> list[Any]:
    if value is None or is_number(value):
        return [value] * sides
    items = list(items_of(value))
    if len(items) != sides:
        raise Unsupported("bins or ranges that are not one for each dimension")
    return items


def _histogram_of_sides(
    sides: list[Array], bins: Any, span: Any, density: Any, weights: Any
) -> tuple[Any, list[Array]]:
    if any(side.dtype.kind not in "iuf" or side.dtype == np.float16 for side in sides):
        raise Unsupported("a histogram of other than real numbers")
    if bins is None or (span is not None and is_number(span)):
        raise Unsupported("these bins of a histogram")
    triples = zip(sides, _per_side(bins, len(sides)), _per_side(span, len(sides)), strict=True)
    found = [
        _even_bins_of_a_side(side, own, ends) if is_number(own) else _given_bins(side, own)
        for side, own, ends in triples
    ]
    edges, counts, slots = map(list, zip(*found, strict=True))
    # NumPy's result is a view of a table with a spare bin at both ends of each axis.
    padded = [index.add(side.count, 1) for side in edges]
    check_size(padded)
    address = index.address([index.add(slot, 1) for slot in slots], index.dense_strides(padded))
    places = define("bin", sides[0].extents, choose(all_of(*counts), address, ZERO))
    totals = define("histogram", [index.mul(*padded)], const(0, FLOAT))
    weight = cast(weight_of(weights, sides[0]), FLOAT)
    totals.write(places.extents, [places.at(AXES[:1])], weight, OPS["add"])
    result: Any = reshaped(totals, padded)
    for axis, extent in enumerate(padded):
        result = window(result, axis, 1, index.sub(extent, 2))
    if is_set(density):
        total = sum_(result)
        for axis, side in enumerate(edges):
            result = result / laid_along(side[1:] - side[:-1], axis, len(edges))
        result = result / total
    return result, edges


def _of_one_dtype(columns: Any) -> list[Array]:
    """NumPy makes one array of them."""
    sides = [real_vector(column) for column in columns]
    for side in sides[1:]:
        same_extents(side.extents, sides[0].extents, "the coordinates differ in length")
    dtype = result_type(*sides)
    return [side if side.dtype == dtype else copied(side, dtype) for side in sides]


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, list[Array]]:
    return _histogram_of_sides(_coordinates(sample), bins, range, density, weights)


def _coordinates(sample: Any) -> list[Array]:
    if isinstance(sample, tuple | list) and sample:
        return _of_one_dtype(sample)
    if isinstance(sample, Array) and sample.ndim == 1:
        return [sample]
    is_table = isinstance(sample, Array) and sample.ndim == 2 and sample.listed is None
    if not (
        is_table and current().ensure(index.within(sample.extents[1], 1, _MOST_DIMENSIONS + 1))
    ):
        raise Unsupported("this sample of a histogram")
    return [plane(sample, 1, k) for k in range(static_int(sample.extents[1]))]


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Any, Array, Array]:
    if isinstance(bins, Array) and bins.ndim:
        is_one_table = current().decide(index.at_least(bins.extents[0], 3))
    else:
        is_one_table = isinstance(bins, tuple | list) and len(bins) > 2
    if is_one_table:
        _, *edges = np.histogram2d([0], [0], [0, 1, 2])  # older versions make one array of a list
        bins = [as_array(bins) if edges[0] is edges[1] else bins] * 2
    counts, sides = _histogram_of_sides(_of_one_dtype((x, y)), bins, range, density, weights)
    return counts, sides[0], sides[1]
