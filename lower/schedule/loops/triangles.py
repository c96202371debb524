"""A loop whose slices grow or shrink with the counter, as one over whole slices under a mask."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from lower.analysis.accesses import accesses, stride_order
from lower.analysis.effects import bound_in
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Expr, Func, all_of, both
from tracer.ir.program import Allocate, For, Range, Realize, Statement
from tracer.ir.redirect import Point, Redirect
from tracer.ir.rewrite import substitute, substituter
from tracer.ir.walk import map_operands


class _Side(NamedTuple):
    """How an extent that changes lies in the longest that it gets."""

    longest: Expr
    start: Expr


def squared_off(loop: For, facts: Facts) -> For | None:
    """None if no extent changes, or one does by more than an element a turn."""
    nests = [s for s in loop.body if isinstance(s, Realize)]
    temporaries = [s.func for s in loop.body if isinstance(s, Allocate)]
    extents = [r.extent for s in nests for r in s.domain]
    extents += [e for func in temporaries for e in func.extents]
    sides: dict[Expr, _Side] = {}
    for extent in dict.fromkeys(e for e in extents if loop.var in e.free):
        if not (side := _side(extent, loop, nests, facts)):
            return None
        sides[extent] = side
    if not sides or not any(len(s.domain) > 1 and s.definitions[0].combine for s in nests):
        return None

    def longest(extent: Expr) -> Expr:
        return sides[extent].longest if extent in sides else extent

    grown = {
        f: index.dense_func(f.name, f.dtype, [*map(longest, f.extents)], stride_order(f))
        for f in temporaries
        if not sides.keys().isdisjoint(f.extents)
    }

    def relocate(func: Func, point: Point) -> tuple[Func, Point]:
        starts = (sides[e].start if e in sides else index.ZERO for e in func.extents)
        return grown[func], tuple(map(index.add, point, starts))

    redirect = Redirect(grown, relocate)

    def change(s: Statement) -> Statement:
        if isinstance(s, Allocate):
            return replace(s, func=grown.get(s.func, s.func))
        s = redirect(s)
        return _masked(s, sides) if isinstance(s, Realize) else s

    return replace(loop, body=tuple(map(change, loop.body)))


def _side(extent: Expr, loop: For, nests: list[Realize], facts: Facts) -> _Side | None:
    slope, inner = index.slope(extent, loop.var), bound_in(loop.body)
    if slope is None or index.static(slope) not in (1, -1) or not inner.isdisjoint(extent.free):
        return None
    turn = index.sub(loop.extent, 1) if slope is index.ONE else index.ZERO
    longest = substitute(extent, {loop.var: turn})
    # If the slice's start moves, as in `a[i:]`, each point of the axis is to keep its element.
    start_moves = any(
        index.slope(e, r.var) is index.ONE and index.slope(e, loop.var) is index.sub(0, slope)
        for s in nests
        for r in s.domain
        if r.extent is extent
        for a in accesses(s)
        for e in a.index
    )
    start = index.sub(longest, extent) if start_moves else index.ZERO
    return _Side(facts.simplify(index.maximum(longest, 0)), start)


def _masked(s: Realize, sides: dict[Expr, _Side]) -> Realize:
    changing = [(r, sides[r.extent]) for r in s.domain if r.extent in sides]
    if not changing:
        return s
    inside = all_of(
        *[
            index.less(r.var, r.extent)
            if side.start is index.ZERO
            else index.at_least(r.var, side.start)
            for r, side in changing
        ]
    )
    moved = substituter({r.var: index.sub(r.var, side.start) for r, side in changing})
    (d,) = map_operands(replace(s, domain=()), moved).definitions
    mask = both(inside, d.where)
    domain = tuple(
        Range(r.var, sides[r.extent].longest) if r.extent in sides else r for r in s.domain
    )
    return replace(s, domain=domain, definitions=(replace(d, where=mask),))
