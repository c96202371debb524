"""`unique` and the set functions, by way of sorting."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from tracer.arrays.computing.externs import call_routine, require_ndarrays
from tracer.arrays.computing.reductions import any_, check_all, fold, is_set
from tracer.arrays.families.creation import asarray
from tracer.arrays.families.joining import concatenate
from tracer.arrays.families.order.sorting import gathered, lexical_order, order_of, sorted_along
from tracer.arrays.families.searching import insertion_point
from tracer.arrays.families.sequential import scan
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.views import expand_dims, plane, transpose
from tracer.arrays.values.arguments import as_array, result_type, to_axis
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import element
from tracer.arrays.values.scalars import static_int
from tracer.arrays.values.selection import Mask
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import BOOL, FALSE, INDEX, TRUE, Expr, all_of, any_of, cast, choose, negation
from tracer.ir.index import AXES
from tracer.ir.ops import OPS
from tracer.ir.program import If
from tracer.traces.refusals import Unsupported

_MOST_COLUMNS = 8
_FEW_MEMBERS = 32  # each is compared with every element
_TABLE_RATIO = 6  # of the entries of a table of flags to the elements, at most


def _values(value: Any) -> Array:
    require_ndarrays("a set function")
    array = as_array(value)
    if array.dtype.kind == "c":
        raise Unsupported("a set of complex numbers")
    return array


def _at(vector: Array, shift: int = 0) -> Expr:
    """The element so far from `AXES[0]`; beyond an end of the vector, that end."""
    position = index.add(AXES[0], shift)
    if shift:
        position = index.clamp(position, 0, index.sub(vector.count, 1))
    return vector.at([position])


def _differs(ordered: Array, shift: int, equal_nan: bool = False) -> Expr:
    here, beside = _at(ordered), _at(ordered, shift)
    differs = element("not_equal", here, beside)
    if equal_nan and ordered.dtype.kind == "f":
        return all_of(differs, negation(element("isnan", beside)))
    return differs


class _Kept:
    """The positions in a vector at which a condition holds."""

    def __init__(self, length: Expr, condition: Expr) -> None:
        self.mask = Mask(define("kept", [length], condition))
        self.count = self.mask.count

    def position(self, row: Expr) -> Expr:
        return self.mask.coordinates(row)[0]

    def of(self, vector: Array, shift: int = 0) -> Array:
        return define("kept", [self.count], vector.at([index.add(self.position(AXES[0]), shift)]))


def _runs(columns: list[Array], equal_nan: bool) -> _Kept:
    """The first of each run of equal rows."""
    changes = (_differs(column, -1, equal_nan) for column in columns)
    return _Kept(columns[0].count, any_of(index.at_least(0, AXES[0]), *changes))


def _labels(runs: _Kept, order: Array, shape: tuple[Expr, ...]) -> Array:
    """For each element, the number of its run."""
    ranks = scan("run", lambda a, b: element("add", a, b), runs.mask.flags, 0, INDEX)
    result = empty("inverse", INDEX, shape)
    flattened(result).write(order.extents, [_at(order)], index.sub(_at(ranks), 1))
    return result


def _lengths(runs: _Kept, total: Expr) -> Array:
    following = index.add(AXES[0], 1)
    end = choose(index.less(following, runs.count), runs.position(following), total)
    return define("counts", [runs.count], index.sub(end, runs.position(AXES[0])))


@cache
def _inverse_of_rows_is_flat() -> bool:
    return np.unique(np.ones((1, 1)), return_inverse=True, axis=0)[1].ndim == 1


def _columns(array: Array, axis: int) -> list[Array]:
    """The keys by which the rows of a matrix are sorted."""
    rows = transpose(array) if axis else array
    width = rows.extents[-1]
    is_narrow = current().ensure(index.within(width, 1, _MOST_COLUMNS + 1))
    if array.ndim != 2 or not is_narrow or not _inverse_of_rows_is_flat():
        raise Unsupported("unique along an axis, of other than a few columns")
    if array.dtype.kind == "f":
        x = array.at(AXES[:2])
        is_negative_zero = all_of(element("equal", x, 0), element("signbit", x))
        is_plain = negation(any_of(is_negative_zero, element("isnan", x)))
        check_all(define("plain", array.extents, is_plain), "unique rows with NaN or -0.0")
    return [plane(rows, 1, k) for k in range(static_int(width))]


def _rows_at(runs: _Kept, columns: list[Array], axis: int) -> Array:
    result = empty("unique", columns[0].dtype, [runs.count, index.of(len(columns))])
    for k, column in enumerate(columns):
        plane(result, 1, k).write([runs.count], AXES[:1], column.at([runs.position(AXES[0])]))
    view: Array = transpose(result) if axis else result
    return view


def _numbered(array: Array) -> list[Array]:
    """All four results of `unique`, for integers."""
    flat = flattened(array)
    keys = define("keys", flat.extents, cast(_at(flat), INDEX))
    firsts, counts = (empty(name, INDEX, flat.extents) for name in ("firsts", "counts"))
    labels, found = empty("inverse", INDEX, array.extents), empty("found", INDEX, ())
    total = current().resolve(flat.count)
    call_routine("order.unique", keys, firsts, counts, labels, found, total)
    kept = [index.maximum(current().let(found.at(())), 0)]
    current().mask_counts.add(kept[0])
    values = define("unique", kept, cast(keys.at([_at(firsts)]), array.dtype))
    return [values, define("index", kept, _at(firsts)), labels, define("counts", kept, _at(counts))]


@implements(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
) -> Any:
    array, order = _values(ar), None
    if not array.ndim:
        raise Unsupported("unique of a number")
    dim = None if axis is None else to_axis(axis, array.ndim)
    wants_index, wants_inverse = is_set(return_index), is_set(return_inverse)
    is_of_rows = dim is not None and array.ndim > 1
    if (wants_index or wants_inverse) and not is_of_rows and np.can_cast(array.dtype, INDEX):
        wanted = True, wants_index, wants_inverse, is_set(return_counts)
        return tuple(compress(_numbered(array), wanted))
    if is_of_rows:
        columns = _columns(array, dim or 0)
        order, shape = lexical_order(columns[::-1]), columns[0].extents
        columns = [gathered(column, order) for column in columns]
        runs = _runs(columns, False)
        results = [_rows_at(runs, columns, dim or 0)]
    else:
        flat, shape = flattened(array), array.extents
        if wants_index or wants_inverse:
            # Of floats, the kind of sort decides which zero is kept, and how NaNs are numbered.
            order = order_of(flat, wants_index or flat.dtype.kind != "f")
        columns = [sorted_along(flat, 0, False) if order is None else gathered(flat, order)]
        runs = _runs(columns, is_set(equal_nan))
        results = [runs.of(columns[0])]
    if order is not None and wants_index:
        results.append(runs.of(order))
    if order is not None and wants_inverse:
        results.append(_labels(runs, order, shape))
    if is_set(return_counts):
        results.append(_lengths(runs, columns[0].count))
    return tuple(results) if results[1:] else results[0]


def _as_named_tuple(function: Callable[..., Any], *flags: bool) -> None:
    kind = type(function(np.ones(1)))
    implements(function)(lambda x: tuple.__new__(kind, unique(x, *flags, equal_nan=False)))


_as_named_tuple(np.unique_all, True, True, True)
_as_named_tuple(np.unique_inverse, False, True, False)
_as_named_tuple(np.unique_counts, False, False, True)


def _joined(a: Array, b: Array) -> Array:
    joined: Array = concatenate([flattened(a), flattened(b)])
    return joined


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(_joined(_values(ar1), _values(ar2)))


def _distinct(value: Any, assume_unique: Any) -> Array:
    array: Array = flattened(_values(value)) if is_set(assume_unique) else unique(value)
    return array


@implements(np.intersect1d)
def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False, return_indices: Any = False) -> Any:
    wants_indices, firsts = is_set(return_indices), None
    if wants_indices and not is_set(assume_unique):
        sides, firsts = zip(unique(ar1, True), unique(ar2, True), strict=True)
    else:
        sides = _distinct(ar1, assume_unique), _distinct(ar2, assume_unique)
    both = _joined(*sides)
    order = order_of(both, True) if wants_indices else None
    ordered = sorted_along(both, 0, False) if order is None else gathered(both, order)
    has_next = index.less(index.add(AXES[0], 1), both.count)
    pairs = _Kept(both.count, all_of(has_next, negation(_differs(ordered, 1))))
    if order is None:
        return pairs.of(ordered)
    right = index.sub(_at(pairs.of(order, 1)), sides[0].count)
    places = [pairs.of(order), define("indices", [pairs.count], right)]
    if firsts:
        places = [first[place] for first, place in zip(firsts, places, strict=True)]
    return pairs.of(ordered), *places


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Array:
    both = _joined(_distinct(ar1, assume_unique), _distinct(ar2, assume_unique))
    ordered, last = sorted_along(both, 0, False), index.sub(both.count, 1)
    starts = any_of(index.at_least(0, AXES[0]), _differs(ordered, -1))
    ends = any_of(index.at_least(AXES[0], last), _differs(ordered, 1))
    return _Kept(both.count, all_of(starts, ends)).of(ordered)


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any) -> Array:
    distinct = unique(ar1)
    return _Kept(distinct.count, _at(isin(distinct, ar2, invert=True))).of(distinct)


@implements(np.isin)
def isin(element: Any, test_elements: Any, *, invert: Any = False) -> Array:
    array, members = as_array(element), as_array(test_elements)
    kinds = {array.dtype.kind, members.dtype.kind}
    if kinds == {"i", "u"} and result_type(array, members).kind == "f":
        raise Unsupported("isin of signed and unsigned integers")
    if not current().ensure(index.at_least(_FEW_MEMBERS, members.count)):
        return _is_among_many(_values(array), flattened(_values(members)), is_set(invert))
    pairs = expand_dims(members, range(members.ndim, members.ndim + array.ndim)) == array
    found = any_(pairs, tuple(range(members.ndim))) if members.ndim else pairs
    return asarray(~found if is_set(invert) else found, order="C")


def _found_by_search(key: Expr, members: Array) -> Expr:
    table = define("members", members.extents, cast(_at(members), key.dtype))
    table = sorted_along(table, 0, False)
    place = insertion_point(table, key, False)
    return choose(index.less(place, table.count), element("equal", table.at([place]), key), FALSE)


def _found_in_table(key: Expr, members: Array, low: Expr, high: Expr) -> Expr:
    span = index.maximum(current().let(element("subtract", high, low), always=True), 0)
    flags = define("flags", [index.add(span, 1)], FALSE)

    def slot(e: Expr) -> Expr:
        return index.clamp(element("subtract", e, low), 0, span)

    flags.write(members.extents, [slot(cast(_at(members), INDEX))], TRUE)
    inside = all_of(element("greater_equal", key, low), element("less_equal", key, high))
    return all_of(inside, flags.at([slot(key)]))


def _is_among_many(array: Array, members: Array, invert: bool) -> Array:
    builder, point, dtype = current(), AXES[: array.ndim], result_type(array, members)
    result, key = empty("isin", BOOL, array.extents), cast(array.at(point), dtype)

    def answer(found: Expr) -> None:
        result.write(array.extents, point, negation(found) if invert else found)

    if dtype.kind not in "biu" or dtype == np.uint64:
        answer(_found_by_search(key, members))
        return result
    value = cast(_at(members), INDEX)
    ends = (fold(name, OPS[name], members.extents, value, [0]) for name in ("minimum", "maximum"))
    low, high = (builder.let(end.at(())) for end in ends)
    room = index.mul(_TABLE_RATIO, index.add(array.count, members.count))
    halves = [element("right_shift", end, 1) for end in (high, low)]  # these cannot overflow
    is_dense = all_of(
        element("less_equal", low, high),
        element("less", element("subtract", *halves), index.quotient(room, 2)),
    )
    with builder.block() as by_table:
        answer(_found_in_table(cast(key, INDEX), members, low, high))
    with builder.block() as by_search:
        answer(_found_by_search(key, members))
    builder.emit(If(is_dense, tuple(by_table), tuple(by_search)))
    return result
