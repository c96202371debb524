"""Merging the stages of a group into as few loop nests as their dependences allow."""

from __future__ import annotations

from lower.analysis.accesses import (
    Access,
    accesses,
    as_regular,
    may_regroup,
    reduced_axes,
    variables,
)
from lower.analysis.effects import effects
from lower.analysis.pins import error_at, inheriting, pins_of
from lower.schedule.tiles.halos import Group, Stage
from lower.schedule.tiles.wrapped import Wrapper
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.analysis.footprints import NO_HALO, Halo
from tracer.ir.expr import TRUE, Apply, Expr, Func, Sym, choose, const, read, where
from tracer.ir.program import Definition, Range, Realize
from tracer.ir.records import record, replace
from tracer.ir.rewrite import postorder, rewriter, substituter
from tracer.ir.walk import map_operands


@record(frozen=True)
class GroupNest:
    """A loop nest whose axes bear the names of the group's anchor."""

    statement: Realize
    halos: dict[Sym, Halo]
    wrapper: Wrapper = None


def build_nests(group: Group, facts: Facts) -> list[GroupNest]:
    nests: list[GroupNest] = []
    for stage in group.stages:
        new = _in_anchor_names(stage, group)
        for position in reversed(range(len(nests))):
            if merged := _merge(nests[position], new, facts):
                nests[position] = merged
                break
            if _conflict(nests[position].statement, new.statement):
                nests.append(new)
                break
        else:
            nests.append(new)
    return _without_unread(nests, group.local)


def _in_anchor_names(stage: Stage, group: Group) -> GroupNest:
    s = as_regular(stage.statement)
    names = {match[stage]: var for var, match in group.names.items() if stage in match}
    names = {r.var: names.get(r.var) or Sym("own") for r in s.domain}
    if any(old is not new for old, new in names.items()):
        domain = tuple(Range(names[r.var], r.extent) for r in s.domain)
        s = map_operands(replace(s, domain=domain), substituter(names))
    halos = {var: axis.halos.get(stage, NO_HALO) for var, axis in group.axes.items()}
    return GroupNest(s, halos, stage.wrapper)


def _conflict(a: Realize, b: Realize) -> frozenset[Func]:
    first, second = effects(a), effects(b)
    return (first.writes & second.funcs) | (first.funcs & second.writes)


def _reduction_shapes(s: Realize) -> set[object]:
    """Reductions share loops if they run along the same axes, and in one order if that matters."""
    axes = [(reduced_axes(s, d), d) for d in s.definitions if d.combine]
    return {frozenset(a) if may_regroup(d) else (d.in_order, *a) for a, d in axes}


def _is_one_domain(a: Realize, b: Realize) -> bool:
    return {r.var: r.extent for r in a.domain} == {r.var: r.extent for r in b.domain}


def _merge(nest: GroupNest, new: GroupNest, facts: Facts) -> GroupNest | None:
    a, b = nest.statement, new.statement
    if (nest.halos, nest.wrapper) != (new.halos, new.wrapper) or not _is_one_domain(a, b):
        return None
    if len(_reduction_shapes(a) | _reduction_shapes(b)) > 1:
        return None
    shared = _conflict(a, b)
    if any(d.combine and d.func in shared for d in (*a.definitions, *b.definitions)):
        return None
    stores = [Access(d.func, d.index, writes=True) for d in a.definitions if d.func in shared]
    for x in accesses(a) if effects(a).reads & effects(b).writes else stores:
        if x.func in shared:
            others = (y for y in accesses(b) if y.func is x.func and (x.writes or y.writes))
            if not all(x.index == y.index or _lie_apart(x, y, a, facts) for y in others):
                return None
    if (pins_of(a) or pins_of(b)) and not _pins_agree(a, b, shared):
        return None
    (d,) = _forwarded([e for e in a.definitions if e.func in shared], b).definitions
    overwritten = d.where is TRUE and not d.combine
    kept = [
        e for e in a.definitions if not (overwritten and (e.func, e.index) == (d.func, d.index))
    ]
    return replace(nest, statement=replace(a, definitions=inheriting((*kept, d), a.definitions)))


def _pins_agree(a: Realize, b: Realize, shared: frozenset[Func]) -> bool:
    """A value that stays in registers between two pinned layouts is an error, as in Tilus."""
    definitions = (*a.definitions, *b.definitions)
    if any(pin.shared and d.func in shared for d in definitions for pin in d.pins):
        return False
    first, second = ([p for p in pins_of(s) if p.layout or p.unroll] for s in (a, b))
    if not first or not second:
        unpinned = a if second else b
        return not (first or second) or all(
            may_regroup(d) for d in unpinned.definitions if d.combine
        )
    x, y = first[-1], second[-1]
    if (x.axes, x.layout, x.lanes, x.unroll) == (y.axes, y.layout, y.lanes, y.unroll):
        return True
    if x.layout and y.layout and (passed := effects(a).writes & effects(b).reads):
        nodes = postorder(
            [d.value for d in b.definitions], lambda e: not passed.isdisjoint(e.funcs)
        )
        instruction = next((e.op.name for e in nodes if isinstance(e, Apply)), "the store")
        raise error_at(
            b.line,
            f"{instruction} takes its operand from {x.name} (line {x.line}; {x.layout.summary}) "
            f"in registers, but {y.name} is pinned otherwise ({y.layout.summary}). "
            f"Pin them alike, or give {min(f.name for f in passed)} a SharedLayout too",
        )
    return False


def _lie_apart(x: Access, y: Access, s: Realize, facts: Facts) -> bool:
    """Whether they keep to different planes, as the two columns of a rotation do."""
    pairs = (pair for pair in zip(x.index, y.index, strict=True) if pair[0] is not pair[1])
    fixed = (p for p in pairs if not any(e.funcs or e.free.intersection(variables(s)) for e in p))
    gaps = (index.sub(*pair) for pair in fixed)
    return any(facts.at_least(gap, 1) or facts.at_least(-1, gap) for gap in gaps)


def _forwarded(earlier: list[Definition], s: Realize) -> Realize:
    """`s`, with the values of the earlier Definitions where it would read them from memory."""
    stored: dict[Expr, Expr] = {}
    for d in earlier:
        element = read(d.func, d.index)
        # This Choose is the very one that the store needs, so the value is computed once.
        value = choose(d.where, d.value, const(0, d.func.dtype))
        stored[element] = where(d.where, value, stored.get(element, element))
    funcs = {d.func for d in earlier}
    # Reads are looked up as they were written: what they stand for reads the older values.
    return map_operands(s, rewriter(lambda e: e, lambda e: not funcs.isdisjoint(e.funcs), stored))


def _without_unread(nests: list[GroupNest], local: frozenset[Func]) -> list[GroupNest]:
    result: list[GroupNest] = []
    needed: set[Func] = set()
    for nest in reversed(nests):
        s = nest.statement
        if kept := tuple(d for d in s.definitions if d.func not in local or d.func in needed):
            if len(kept) < len(s.definitions):
                s = replace(s, definitions=inheriting(kept, s.definitions))
            needed |= effects(s).reads
            result.append(replace(nest, statement=s))
    return result[::-1]
