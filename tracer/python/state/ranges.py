"""Bounds on Python ints, which show that native arithmetic on them cannot overflow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tracer.building.builder import Builder
from tracer.ir import index, ops
from tracer.ir.analysis.value_ranges import Ends, of_dtype, spanning, unwrapped, wrapped
from tracer.ir.expr import BOOL, INDEX, Apply, Choose, Const, Expr, Poly, apply, is_op
from tracer.traces.guards import ArrayInput

INT64 = (-(2**63), 2**63 - 1)

# A parameter has no bound until one is required of it. These are tried in turn, loosest first.
_CAPS = (2**63, 2**48, 2**31 - 1, 2**20, 2**15)
_MAX_EXTENT = 2**48

# A small counter starts modest and moves by small steps, so it would take years to leave its range.
_MODEST, _SMALL_STEP, _COUNTER_BOUND = 2**49, 64, 2**60

# For each comparison: whether its first operand is the lesser, and whether it is strict.
_ORDERS = {
    "less": (True, True),
    "less_equal": (True, False),
    "greater": (False, True),
    "greater_equal": (False, False),
}


class _Interval(NamedTuple):
    low: int
    high: int
    assumes: frozenset[tuple[Expr, int]] = frozenset()  # that each parameter is within its cap


class Ranges:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._between: dict[Expr, Sequence[Expr]] = {}
        self._small_counters: set[Expr] = set()
        self._known: dict[int, dict[Expr, _Interval]] = {cap: {} for cap in _CAPS}

    def note(self, e: Expr, *limits: Expr) -> None:
        """Say that a new value lies between the least and the greatest of some earlier ones."""
        if e.free and e not in limits and not any(e in known for known in self._known.values()):
            self._between[e] = limits

    def note_small_counter(self, e: Expr, *, is_natural: bool = False) -> None:
        self._small_counters.add(e)
        self.note(e, index.of(0 if is_natural else -_COUNTER_BOUND), index.of(_COUNTER_BOUND))

    def is_noted_small_counter(self, e: Expr) -> bool:
        return e in self._small_counters

    def within(self, e: Expr, low: int = INT64[0], high: int = INT64[1]) -> bool:
        """Whether `e`, computed exactly, is in this range. It may add requirements to that end."""
        for cap in _CAPS:
            found = self._interval(e, cap)
            if low <= found.low and found.high <= high:
                self._require(found.assumes)
                return True
        return False

    def bounds(self, e: Expr) -> tuple[int, int]:
        """Those that hold with no requirement."""
        found, whole = self._interval(e, _CAPS[0]), _whole(e)
        return max(found.low, whole.low), min(found.high, whole.high)

    def fits_here(self, function: Callable[[int, int], int], a: Expr, b: Expr) -> bool:
        """Whether the tests that lead here keep a sum or product of int64s from overflowing.

        So it is with `i += step` under `while i < n`. It may add requirements to that end.
        """
        if not (self._limits(a) or self._limits(b)):
            return False
        rises = (hint := self._builder.hint(b)) is not None and hint >= 0
        for cap in _CAPS[:3]:
            x, y = self._interval_here(a, cap), self._interval_here(b, cap)
            ends = [
                function(p, q) for p in x[:2] for q in (max(y.low, 0) if rises else y.low, y.high)
            ]
            if INT64[0] <= min(ends) and max(ends) <= INT64[1]:
                self._require(x.assumes | y.assumes)
                return not rises or self.is_nonnegative(b)
        return False

    def _limits(self, e: Expr) -> list[tuple[Expr, int, bool]]:
        """What `e` is known not to pass: a value, a number to add, and whether it is above."""
        found = []
        for fact in self._builder.facts.known:
            negated = is_op(fact, "logical_not")
            test = fact.args[0] if negated else fact
            if isinstance(test, Apply) and test.op.name in _ORDERS and e in test.args:
                ascends, is_strict = (flag != negated for flag in _ORDERS[test.op.name])
                first = e is test.args[0]
                is_above = ascends == first
                found.append((test.args[first], (-1 if is_above else 1) * is_strict, is_above))
        return sorted(found, key=lambda limit: (limit[0].serial, *limit[1:]))

    def _interval_here(self, e: Expr, cap: int) -> _Interval:
        low, high, assumes = self._interval(e, cap)
        for limit, gap, is_above in self._limits(e):
            other = self._interval(limit, cap)
            if other.low < INT64[0] or other.high > INT64[1]:
                continue  # it may have wrapped
            if is_above and other.high + gap < high:
                high, assumes = other.high + gap, assumes | other.assumes
            elif not is_above and other.low + gap > low:
                low, assumes = other.low + gap, assumes | other.assumes
        return _Interval(low, high, assumes)

    def is_nonnegative(self, e: Expr) -> bool:
        if self.bounds(e)[0] >= 0:
            return True
        return e.dtype == INDEX and self._builder.ensure(index.at_least(e, 0))

    def is_small_counter(self, e: Expr) -> bool:
        pending, seen = [e], set()
        while pending:
            e = pending.pop()
            if e in seen or e in self._small_counters or self.within(e, -_MODEST, _MODEST):
                continue
            seen.add(e)
            if isinstance(e, Poly):
                large = [a for a in e.args if not self.within(a, -_SMALL_STEP, _SMALL_STEP)]
                if len(large) != 1 or index.split(e, large[0])[0] is not index.ONE:
                    return False
                if not self.within(index.sub(e, large[0]), -_SMALL_STEP, _SMALL_STEP):
                    return False
                pending += large
            elif choices := self._choices(e):
                pending += choices
            else:
                return False
        return True

    def _choices(self, e: Expr) -> Sequence[Expr]:
        """Values that `e` lies between."""
        if e in self._between:
            return self._between[e]
        if isinstance(e, Choose) or is_op(e, "where"):
            return e.args[1:]
        return e.args if is_op(e, "minimum") or is_op(e, "maximum") else ()

    def _require(self, caps: frozenset[tuple[Expr, int]]) -> None:
        # Plain comparisons, since the index form `cap - sym >= 0` could itself overflow.
        for sym, cap in sorted(caps, key=lambda pair: (pair[0].serial, pair[1])):
            for name, limit in (("less_equal", cap), ("greater_equal", -cap)):
                self._builder.require(apply(ops.OPS[name], (sym, index.of(limit)), BOOL))

    def _interval(self, root: Expr, cap: int) -> _Interval:
        known = self._known[cap]
        pending = [root]
        while pending:
            e = pending[-1]
            inputs = self._between.get(e) or [a for a in e.args if a.dtype.kind in "iub"]
            if missing := [a for a in inputs if a not in known]:
                pending += missing
                continue
            if pending.pop() not in known:
                parts = {a: known[a] for a in inputs}
                found = self._combine(e, parts) if parts else _whole(e)
                is_free = found == _whole(e) and not isinstance(e, Poly)
                known[e] = self._leaf(e, cap) if is_free else found
        return known[root]

    def _leaf(self, e: Expr, cap: int) -> _Interval:
        if isinstance(e, Const):
            return _Interval(int(e.value), int(e.value))
        if e.dtype != INDEX or (hint := self._builder.hint(e)) is None:
            return _whole(e)
        size = abs(int(hint))
        cap = min(c for c in _CAPS if c >= max(cap, size))
        guards = self._builder.guards
        if any(isinstance(g, ArrayInput) and e in g.extents for g in guards):
            if cap >= _MAX_EXTENT:
                return _Interval(0, _MAX_EXTENT)
            return _Interval(0, cap, frozenset({(e, cap)}))
        return _whole(e) if cap == _CAPS[0] else _Interval(-cap, cap, frozenset({(e, cap)}))

    def _combine(self, e: Expr, parts: dict[Expr, _Interval]) -> _Interval:
        if e.dtype.kind == "b":
            return _whole(e)
        assumes = frozenset().union(*(p.assumes for p in parts.values()))
        if e in self._between:
            found: Ends | None = spanning(part[:2] for part in parts.values())
        elif (found := unwrapped(e, lambda operand: parts[operand][:2])) and isinstance(e, Poly):
            return _Interval(*found, assumes)  # as if computed exactly
        return (
            _Interval(*found, assumes) if found and found == wrapped(found, e.dtype) else _whole(e)
        )


def _whole(e: Expr) -> _Interval:
    return _Interval(*of_dtype(e.dtype))
