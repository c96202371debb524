"""Finding where values fall: in bins, in segments, and in sorted tables."""

from __future__ import annotations

from collections.abc import Callable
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
from tracer.arrays.registry import implements, ufunc_method
from tracer.arrays.selecting.views import flip, window
from tracer.arrays.values.arguments import (
    MAX_EXTENT,
    as_array,
    dtype_of,
    items_of,
    result_type,
    same_extents,
    to_axis,
    to_extent,
    unwrapped,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import FLOAT, cast_element, convert, element
from tracer.arrays.values.layout import moving_ranks, order_of_ranks
from tracer.arrays.values.scalars import expr_of, is_number, is_python_number, scalar
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, TRUE, Expr, all_of, cast, choose, const, negation, where
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.ops import OPS, op_for
from tracer.ir.program import ERROR_KINDS, Quiet
from tracer.traces.refusals import Unsupported

# A binary search is written out step by step, for tables of up to 2**depth - 1 entries.
_DEPTHS = (2, 4, 6, 8, 10, 12, 14, 17, 20, 24, 32)
_FULL_DEPTH = MAX_EXTENT.bit_length()
# Comparing so many neighbours costs about as much as one search, and as one call of NumPy's.
_ENTRIES_PER_SEARCH, _ENTRIES_PER_CALL = 256, 16384


def _vector(value: Any, kinds: str = "biuf") -> Array:
    array = as_array(value)
    if array.ndim != 1 or array.dtype.kind not in kinds:
        raise Unsupported("a table that is not a vector of real numbers")
    return array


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
    builder, labels = current(), _vector(x, "biu")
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
    builder, source, starts = current(), as_array(array), _vector(indices, "iu")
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


def _count_leading(length: Expr, holds: Callable[[Expr], Expr]) -> Expr:
    """How many positions satisfy `holds`, given that they all come before those that do not."""
    builder, count = current(), ZERO
    depth = next((d for d in _DEPTHS if builder.ensure(index.less(length, 2**d))), _FULL_DEPTH)
    for bit in reversed(range(depth)):
        further = index.minimum(index.add(count, 2**bit), length)
        count = where(holds(index.sub(further, 1)), further, count)
    filled = index.at_least(length, 1)
    return count if builder.ensure(filled) else choose(filled, count, ZERO)


def _sorts_before(a: Expr, b: Expr) -> Expr:
    if a.dtype.kind != "f":
        return element("less", a, b)
    return all_of(negation(element("greater_equal", a, b)), negation(element("isnan", a)))


def _check_sorted(table: Array, keys: Array) -> None:
    """What NumPy finds in an unsorted table depends on its own way of searching."""
    builder = current()
    if table.func in builder.effects.inputs and not builder.in_loop:
        affordable = index.add(index.mul(keys.count, _ENTRIES_PER_SEARCH), _ENTRIES_PER_CALL)
        if builder.decide(index.at_least(affordable, table.count)) is False:
            raise Unsupported("a few searches in a long table, which would have to be checked")
    is_whole = table.whole is TRUE and table.extents == table.func.extents
    with builder.invariant(table.func if is_whole else None):
        pairs = [index.maximum(index.sub(table.count, 1), 0)]
        falls = _sorts_before(table.at([index.add(AXES[0], 1)]), table.at(AXES[:1]))
        unsorted = builder.let(fold("unsorted", OPS["logical_or"], pairs, falls, [0]).at(()))
    builder.check(negation(unsorted), "a search in a table that is not sorted", protects=False)


def _insertion_point(table: Array, key: Expr, right: bool) -> Expr:
    def passed(position: Expr) -> Expr:
        entry = cast(table.at([position]), key.dtype)
        return negation(_sorts_before(key, entry)) if right else _sorts_before(entry, key)

    return _count_leading(table.count, passed)


def _key(keys: Array, table: Array) -> Expr:
    if keys.dtype.kind == "c":
        raise Unsupported("searching for complex numbers")
    return cast(keys.at(AXES[: keys.ndim]), result_type(table, keys))


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right") or sorter is not None:
        raise Unsupported("these arguments of searchsorted")
    table, keys = _vector(a), as_array(v)
    _check_sorted(table, keys)
    point = _insertion_point(table, _key(keys, table), side == "right")
    return unwrapped(define("searchsorted", keys.extents, point))


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges, keys = _vector(bins), as_array(x)
    rising, falling = (all_(a <= b) for a, b in ((edges[:-1], edges[1:]), (edges[1:], edges[:-1])))
    current().check(expr_of(rising | falling), raising(ValueError, "bins must be monotonic"))
    is_rising, axis = expr_of(rising), AXES[:1]
    table = define("bins", edges.extents, where(is_rising, edges.at(axis), flip(edges).at(axis)))
    point = _insertion_point(table, _key(keys, table), not is_set(right))
    point = where(is_rising, point, index.sub(edges.count, point))
    return unwrapped(define("digitize", keys.extents, point))


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    keys, knots, values = as_array(x), _vector(xp), _vector(fp)
    if (
        period is not None
        or keys.dtype.kind == "c"
        or not all(v is None or is_number(v) for v in (left, right))
    ):
        raise Unsupported("these arguments of interp")
    same_extents(knots.extents, values.extents, "fp and xp are not of the same length")
    current().check(index.at_least(knots.count, 2), "interpolation between fewer than two points")
    _check_sorted(knots, keys)
    key, last = cast(keys.at(AXES[: keys.ndim]), FLOAT), index.sub(knots.count, 1)

    def point(position: Expr) -> tuple[Expr, Expr]:
        return cast(knots.at([position]), FLOAT), cast(values.at([position]), FLOAT)

    inner = index.sub(last, 1)
    j = _count_leading(inner, lambda k: element("less_equal", point(index.add(k, 1))[0], key))
    if not current().ensure(index.less(inner, 2 ** _DEPTHS[1])):
        # Knots are often evenly spaced. Then a guess finds the interval, and the search is skipped.
        lowest, highest = point(ZERO)[0], point(last)[0]
        density = element("divide", cast(last, FLOAT), element("subtract", highest, lowest))
        guess = cast(element("multiply", element("subtract", key, lowest), density), INDEX)
        guess = index.clamp(guess, 0, inner)
        reached = element("less_equal", point(guess)[0], key)
        j = choose(all_of(reached, element("less", key, point(index.add(guess, 1))[0])), guess, j)
    (x0, y0), (x1, y1) = point(j), point(index.add(j, 1))
    slope = element("divide", element("subtract", y1, y0), element("subtract", x1, x0))
    forward, backward = (
        element("add", element("multiply", slope, element("subtract", key, start)), height)
        for start, height in ((x0, y0), (x1, y1))
    )
    level = all_of(element("isnan", backward), element("equal", y0, y1))
    between = choose(element("isnan", forward), where(level, y0, backward), forward)
    below, above = (
        point(end)[1] if given is None else convert(given, FLOAT)
        for given, end in ((left, ZERO), (right, last))
    )
    other = where(element("equal", key, x1), y1, where(element("equal", key, x0), y0, key))
    other = where(element("less", key, x0), below, where(element("greater", key, x1), above, other))
    inside = all_of(element("greater", key, x0), element("less", key, x1))
    with current().block(certain=True) as body:
        result = define("interp", keys.extents, choose(inside, between, other))
    current().emit(Quiet(ERROR_KINDS, tuple(body)))  # NumPy reports none from here
    return unwrapped(result)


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
    edges = _vector(bins, "iuf")
    current().check(index.at_least(edges.count, 2), "a histogram without bins")
    current().check(
        expr_of(all_(edges[:-1] <= edges[1:])),
        raising(ValueError, "bins must increase monotonically"),
    )
    x, last = _key(data, edges), index.sub(edges.count, 1)

    def reaches(position: Expr) -> Expr:
        return element("greater_equal", x, cast(edges.at([position]), x.dtype))

    counts = all_of(reaches(ZERO), element("less_equal", x, cast(edges.at([last]), x.dtype)))
    return edges, counts, _count_leading(index.sub(last, 1), lambda k: reaches(index.add(k, 1)))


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
