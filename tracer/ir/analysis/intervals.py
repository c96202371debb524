"""Interval arithmetic on indices, which is how bounds are inferred for Funcs written by hand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce
from typing import NamedTuple

from tracer.ir import index
from tracer.ir.analysis.value_ranges import value_range
from tracer.ir.expr import INDEX, Const, Expr, Poly, Sym, is_op
from tracer.ir.rewrite import postorder

_FAR = 2**30  # data that may lie beyond this counts as unbounded


class Interval(NamedTuple):
    """Both ends are included; None is no bound. Of a range without points, `low > high`."""

    low: Expr | None
    high: Expr | None

    @property
    def is_bounded(self) -> bool:
        return self.low is not None and self.high is not None


def up_to(extent: Expr) -> Interval:
    return Interval(index.ZERO, index.sub(extent, 1))


def _of_all(combine: Callable[[Expr, Expr], Expr], ends: Iterable[Expr | None]) -> Expr | None:
    listed = list(ends)
    known = [e for e in listed if e is not None]
    return reduce(combine, known) if len(known) == len(listed) else None


def _of_any(combine: Callable[[Expr, Expr], Expr], ends: Iterable[Expr | None]) -> Expr | None:
    known = [e for e in ends if e is not None]
    return reduce(combine, known) if known else None


def _flat(name: str, extreme: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr:
    """Of operands that differ by a constant only one is kept, so stencils keep short bounds."""
    kept: list[Expr] = []
    pending = [b, a]
    while pending:
        if is_op(e := pending.pop(), name):
            pending += e.args[::-1]
            continue
        alike = (k for k, old in enumerate(kept) if index.static(index.sub(e, old)) is not None)
        if (k := next(alike, None)) is None:
            kept.append(e)
        else:
            kept[k] = extreme(kept[k], e)
    return reduce(extreme, kept)


_least = partial(_flat, "minimum", index.minimum)
_greatest = partial(_flat, "maximum", index.maximum)


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return Interval(_of_all(_least, lows), _of_all(_greatest, highs))


def interval(e: Expr, ranges: Mapping[Sym, Interval]) -> Interval:
    """Bounds on an index that hold while the given Syms stay in their ranges, for any data."""

    def varies(node: Expr) -> bool:
        return bool(node.funcs) or not node.free.isdisjoint(ranges)

    found: dict[Expr, Interval] = {}

    def of(node: Expr) -> Interval:
        return found.get(node) or Interval(node, node)

    for node in postorder([e], lambda node: node.dtype == INDEX and varies(node)):
        if isinstance(node, Sym):
            found[node] = ranges[node]
        else:
            found[node] = _of_arithmetic(node, of) or _of_data(node)
    return of(e)


def _of_arithmetic(e: Expr, of: Callable[[Expr], Interval]) -> Interval | None:
    if isinstance(e, Poly):
        terms = [
            reduce(_product, map(of, atoms), Interval(index.of(c), index.of(c)))
            for atoms, c in e.terms
        ]
        return Interval(*(_of_all(index.add, ends) for ends in zip(*terms, strict=True)))
    if is_op(e, "minimum") or is_op(e, "maximum"):
        lows, highs = zip(*map(of, e.args), strict=True)
        if is_op(e, "minimum"):
            return Interval(_of_all(_least, lows), _of_any(_least, highs))
        return Interval(_of_any(_greatest, lows), _of_all(_greatest, highs))
    if is_op(e, "where"):
        return hull(map(of, e.args[1:]))
    if is_op(e, "quotient") and isinstance(e.args[1], Const):
        return Interval(*(end and index.quotient(end, e.args[1]) for end in of(e.args[0])))
    if is_op(e, "remainder"):  # it has the divisor's sign, and is 0 where that is
        low, high = of(e.args[1])
        return Interval(
            low and _least(index.add(low, 1), index.ZERO),
            high and _greatest(index.sub(high, 1), index.ZERO),
        )
    return None


def _product(a: Interval, b: Interval) -> Interval:
    if a.low is a.high and a.low and (scale := index.static(a.low)) is not None:
        ends = [end and index.mul(end, scale) for end in b]
        return Interval(*ends[:: -1 if scale < 0 else 1])
    corners = [x and y and index.mul(x, y) for x in a for y in b]
    return Interval(_of_all(_least, corners), _of_all(_greatest, corners))


def _of_data(e: Expr) -> Interval:
    return Interval(*(index.of(end) if abs(end) <= _FAR else None for end in value_range(e)))
