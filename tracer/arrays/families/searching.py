"""Searching in sorted tables, and interpolating between their entries."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import all_, fold, is_set
from tracer.arrays.registry import implements
from tracer.arrays.selecting.views import flip
from tracer.arrays.values.arguments import (
    MAX_EXTENT,
    as_array,
    result_type,
    same_extents,
    unwrapped,
)
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import FLOAT, convert, element
from tracer.arrays.values.scalars import expr_of, is_number, scalar
from tracer.building.builder import current, quietly
from tracer.building.exit_values import raising
from tracer.building.lone import FEW
from tracer.ir import index
from tracer.ir.expr import INDEX, TRUE, Expr, all_of, any_of, cast, choose, negation, where
from tracer.ir.index import AXES, ZERO
from tracer.ir.ops import OPS
from tracer.traces.refusals import Unsupported

# A binary search is written out step by step, for tables of up to 2**depth - 1 entries.
_DEPTHS = (2, 4, 6, 8, 10, 12, 14, 17, 20, 24, 32)


_FULL_DEPTH = MAX_EXTENT.bit_length()


# Comparing so many neighbours costs about as much as one search, and as one call of NumPy's.
_ENTRIES_PER_SEARCH, _ENTRIES_PER_CALL = 256, 16384
_RUN = 2048  # keys that one thread interpolates in turn


def real_vector(value: Any, kinds: str = "biuf") -> Array:
    array = as_array(value)
    if array.ndim != 1 or array.dtype.kind not in kinds:
        raise Unsupported("a table that is not a vector of real numbers")
    return array


def count_leading(length: Expr, holds: Callable[[Expr], Expr]) -> Expr:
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


def _passes(table: Array, position: Expr, key: Expr, right: bool) -> Expr:
    entry = cast(table.at([position]), key.dtype)
    return negation(_sorts_before(key, entry)) if right else _sorts_before(entry, key)


def insertion_point(table: Array, key: Expr, right: bool) -> Expr:
    return count_leading(table.count, lambda position: _passes(table, position, key, right))


def _bisect(table: Array, key: Expr, right: bool) -> Expr:
    """Probes the entries that `bisect` would, so it needs no order of the table."""
    builder, low, high = current(), ZERO, table.count
    depth = next((d for d in _DEPTHS if builder.ensure(index.less(high, 2**d))), _FULL_DEPTH)
    last = index.sub(table.count, 1)
    for _ in range(depth):
        middle = builder.let(index.quotient(index.add(low, high), 2), "middle", always=True)
        passed = _passes(table, index.minimum(middle, last), key, right)
        passed = builder.let(all_of(index.less(low, high), passed), "passed", always=True)
        low, high = (
            builder.let(where(passed, a, b), "bound", always=True)
            for a, b in ((index.add(middle, 1), low), (high, middle))
        )
    builder.assume(index.at_least(low, 0), index.at_least(table.count, low))
    return low


@functools.cache
def _numpy_bisects() -> bool:
    """Whether it finds for one key what `bisect` does, even in a table that is not sorted."""
    tables = [np.arange(n) * 37 % 23 for n in range(1, 20)]
    searches = {"left": bisect.bisect_left, "right": bisect.bisect_right}
    return all(
        table.searchsorted(key, side) == search(table.tolist(), key)  # type: ignore[call-overload]
        for table in tables
        for key in range(0, 23, 4)
        for side, search in searches.items()
    )


def key_of(keys: Array, table: Array) -> Expr:
    if keys.dtype.kind == "c":
        raise Unsupported("searching for complex numbers")
    return cast(keys.at(AXES[: keys.ndim]), result_type(table, keys))


@implements(np.searchsorted, method="searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right") or sorter is not None:
        raise Unsupported("these arguments of searchsorted")
    table, keys = real_vector(a), as_array(v)
    if not keys.ndim and current().ensure(index.at_least(table.count, 1)) and _numpy_bisects():
        return scalar(_bisect(table, current().let(key_of(keys, table)), side == "right"))
    _check_sorted(table, keys)
    point = insertion_point(table, key_of(keys, table), side == "right")
    return unwrapped(define("searchsorted", keys.extents, point))


def _digitize_limit(x: Any, bins: Any, right: Any = False) -> int | None:
    """NumPy's search mispredicts no branch among so few values as booleans have."""
    return FEW if isinstance(bins, Array) and bins.dtype.kind == "b" else None


@implements(np.digitize, gains_up_to=_digitize_limit)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    edges, keys = real_vector(bins), as_array(x)
    rising, falling = (all_(a <= b) for a, b in ((edges[:-1], edges[1:]), (edges[1:], edges[:-1])))
    current().check(expr_of(rising | falling), raising(ValueError, "bins must be monotonic"))
    is_rising, axis = expr_of(rising), AXES[:1]
    table = define("bins", edges.extents, where(is_rising, edges.at(axis), flip(edges).at(axis)))
    point = insertion_point(table, key_of(keys, table), not is_set(right))
    point = where(is_rising, point, index.sub(edges.count, point))
    return unwrapped(define("digitize", keys.extents, point))


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    keys, knots, values = as_array(x), real_vector(xp), real_vector(fp)
    if (
        period is not None
        or keys.dtype.kind == "c"
        or not all(v is None or is_number(v) for v in (left, right))
    ):
        raise Unsupported("these arguments of interp")
    same_extents(knots.extents, values.extents, "fp and xp are not of the same length")
    current().check(index.at_least(knots.count, 2), "interpolation between fewer than two points")
    _check_sorted(knots, keys)
    builder, table = current(), _Knots(knots, values, left, right)
    is_long = all_of(index.at_least(keys.count, _RUN), index.less(2 ** _DEPTHS[2], knots.count))
    with quietly():  # NumPy reports no errors from here
        if keys.ndim == 1 and builder.decide(is_long):
            result = _in_runs(table, keys)
        else:
            key = cast(keys.at(AXES[: keys.ndim]), FLOAT)
            result = define("interp", keys.extents, table.value(key, table.interval(key)))
    return unwrapped(result)


class _Knots:
    def __init__(self, knots: Array, values: Array, left: Any, right: Any) -> None:
        self._knots, self._values, self._last = knots, values, index.sub(knots.count, 1)
        self.inner = index.sub(self._last, 1)  # the last interval
        self._below, self._above = (
            self._point(end)[1] if given is None else convert(given, FLOAT)
            for given, end in ((left, ZERO), (right, self._last))
        )

    def _point(self, position: Expr) -> tuple[Expr, Expr]:
        return cast(self._knots.at([position]), FLOAT), cast(self._values.at([position]), FLOAT)

    def holds(self, j: Expr, key: Expr) -> Expr:
        """Whether the key falls in interval j. The outermost ones go on for ever."""
        reached = element("less_equal", self._point(j)[0], key)
        is_short = element("less", key, self._point(index.add(j, 1))[0])
        is_first, is_last = index.at_least(0, j), index.at_least(j, self.inner)
        return all_of(any_of(reached, is_first), any_of(is_short, is_last))

    def interval(self, key: Expr) -> Expr:
        def is_passed(k: Expr) -> Expr:
            return element("less_equal", self._point(index.add(k, 1))[0], key)

        found = count_leading(self.inner, is_passed)
        if current().ensure(index.less(self.inner, 2 ** _DEPTHS[1])):
            return found
        # Knots are often evenly spaced. Then a guess finds the interval, and the search is skipped.
        lowest, highest = self._point(ZERO)[0], self._point(self._last)[0]
        density = element("divide", cast(self._last, FLOAT), element("subtract", highest, lowest))
        guess = cast(element("multiply", element("subtract", key, lowest), density), INDEX)
        guess = index.clamp(guess, 0, self.inner)
        return choose(self.holds(guess, key), guess, found)

    def value(self, key: Expr, j: Expr) -> Expr:
        (x0, y0), (x1, y1) = self._point(j), self._point(index.add(j, 1))
        slope = element("divide", element("subtract", y1, y0), element("subtract", x1, x0))
        forward, backward = (
            element("add", element("multiply", slope, element("subtract", key, start)), height)
            for start, height in ((x0, y0), (x1, y1))
        )
        level = all_of(element("isnan", backward), element("equal", y0, y1))
        between = choose(element("isnan", forward), where(level, y0, backward), forward)
        other = where(element("equal", key, x1), y1, where(element("equal", key, x0), y0, key))
        other = where(element("greater", key, x1), self._above, other)
        other = where(element("less", key, x0), self._below, other)
        return choose(all_of(element("greater", key, x0), element("less", key, x1)), between, other)


def _in_runs(table: _Knots, keys: Array) -> Array:
    """Keys are often in order, so each first tries the interval of the one before, and the next."""
    builder, result = current(), empty("interp", FLOAT, keys.extents)
    with builder.loop(index.ceil_quotient(keys.count, _RUN)) as run:
        first, latest = index.mul(run, _RUN), builder.allocate("interval", INDEX)
        builder.store(latest, ZERO)
        with builder.loop(index.minimum(index.sub(keys.count, first), _RUN), exact=True) as k:
            key = builder.let(cast(keys.at([index.add(first, k)]), FLOAT))
            same = builder.load(latest)
            following = index.minimum(index.add(same, 1), table.inner)
            other = choose(table.holds(following, key), following, table.interval(key))
            builder.store(latest, choose(table.holds(same, key), same, other))
            result.write((), [index.add(first, k)], table.value(key, builder.load(latest)))
    return result
