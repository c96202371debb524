"""Bounds inference: which part of each stage one tile of a group needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import cached_property, lru_cache

from lower.analysis.accesses import (
    Access,
    accesses,
    large_axes,
    may_regroup,
    memory_order,
    never_meet,
    reduced_axes,
    shifted_axis,
    variables,
)
from lower.schedule.tiles.wrapped import Wrapper
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.analysis.footprints import NO_HALO, Halo, propagate
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.program import Definition, Realize
from tracer.ir.records import record

_MAX_HALO = 24  # beyond this, recomputing the overlap costs more than the traffic it saves


class Refusal(Exception):
    """Why some stages cannot share tiles."""


@record(frozen=True, eq=False)
class Stage:
    """A Realize with one Definition that is no scatter."""

    statement: Realize
    wrapper: Wrapper = None
    # Of an access here and one in a later stage. Each merge that is tried asks again.
    is_apart: dict[tuple[Access, Stage, Access], bool] = field(default_factory=dict)

    @property
    def definition(self) -> Definition:
        return self.statement.definitions[0]

    @cached_property
    def order(self) -> list[Sym]:
        return memory_order(self.statement)

    @cached_property
    def large(self) -> list[Sym]:
        return [*filter(large_axes(self.statement).__contains__, self.order)]

    @cached_property
    def shifts(self) -> dict[Access, dict[Sym, tuple[int, Expr]]]:
        """For each access, the dimension that follows each axis, and by what shift."""
        axes = variables(self.statement)
        return {a: _shifts(a.index, *axes) for a in accesses(self.statement)}


@lru_cache(maxsize=1024)
def _shifts(point: tuple[Expr, ...], *axes: Sym) -> dict[Sym, tuple[int, Expr]]:
    return {s[0]: (dim, s[1]) for dim, e in enumerate(point) if (s := shifted_axis(e, axes))}


@record(frozen=True)
class Axis:
    """An axis along which all stages of a group can be cut into tiles together."""

    vars: dict[Stage, Sym]
    halos: dict[Stage, Halo]
    # For each Func that stays inside a tile: its dimension, and the part of it that is touched.
    windows: dict[Func, tuple[int, Halo]]


@record(frozen=True)
class Group:
    stages: Sequence[Stage]  # in program order
    anchor: Stage  # the stage with the most axes, whose names the group uses
    names: dict[Sym, dict[Stage, Sym]]  # for each axis of the anchor, its match in other stages
    axes: dict[Sym, Axis]  # outermost first
    local: frozenset[Func]  # written and read in this group only


@record(frozen=True)
class _Conflict:
    """Two accesses that may meet, of which at least one writes."""

    first: Stage
    before: Access
    second: Stage
    after: Access


def infer_bounds(
    stages: Sequence[Stage], is_private: Callable[[Func], bool], aliases: Aliases, facts: Facts
) -> Group:
    """Raises Refusal unless the stages can share tiles along their outermost large axis."""
    anchor = max(reversed(stages), key=lambda s: (len(s.large), len(s.order)))
    users: defaultdict[Func, list[tuple[Stage, Access]]] = defaultdict(list)
    for stage in stages:
        for access in stage.shifts:
            users[access.func].append((stage, access))
    written = dict.fromkeys(s.definition.func for s in stages)
    conflicts = [c for func in written for c in _conflicts(func, users, aliases, facts)]
    private = [f for f in written if is_private(f)]
    names: dict[Sym, dict[Stage, Sym]] = {}
    axes: dict[Sym, Axis] = {}
    for var in anchor.order:
        names[var] = _match_axis(anchor, var, users, written, names, len(stages))
        try:
            if len(names[var]) < len(stages):
                raise Refusal("they have no outer axis in common")
            axes[var] = _bound_axis(stages, names[var], conflicts, private, users)
        except Refusal:
            if len(stages) > 1 and var in (anchor.large[:1] or anchor.order):
                raise
    tiled = [axes[var] for var in anchor.large if var in axes]
    local = frozenset(f for f in private if all(f in axis.windows for axis in tiled))
    for stage in stages:
        if stage.definition.func not in local and any(a.halos[stage] != NO_HALO for a in tiled):
            raise Refusal(f"{stage.definition.func.name} is needed whole, and read at a shift")
    return Group(stages, anchor, names, axes, local)


def _conflicts(
    func: Func, users: dict[Func, list[tuple[Stage, Access]]], aliases: Aliases, facts: Facts
) -> list[_Conflict]:
    own = users[func]
    for other in aliases.others.get(func, {func}) - {func}:
        writers = {stage for stage, access in own if access.writes}
        if any(writers != {stage} for stage, _ in users.get(other, ())):
            raise Refusal(f"{func.name} and {other.name} may share memory")
    return _meeting(tuple(own), facts) if own[0][0] is not own[-1][0] else []


@lru_cache(maxsize=256)  # a merge adds users to only a few of the group's Funcs
def _meeting(own: tuple[tuple[Stage, Access], ...], facts: Facts) -> list[_Conflict]:
    writes = [k for k, (_, access) in enumerate(own) if access.writes]
    if len(writes) > 2 and all(len(s.shifts[a]) == len(a.index) for s, a in own):
        del writes[2:]  # all must then be at one shift, which comparing with two of them shows
    pairs = []
    for k in writes:
        pairs += [(*use, *own[k]) for use in own[:k] if not use[1].writes]
        pairs += [(*own[k], *use) for use in own[k + 1 :]]
    conflicts = [_Conflict(*pair) for pair in pairs if pair[0] is not pair[2]]
    return [c for c in conflicts if not _is_apart(c, facts)]


def _is_apart(c: _Conflict, facts: Facts) -> bool:
    shifts, others = c.first.shifts[c.before], c.second.shifts[c.after]
    if len(shifts) == len(others) == c.before.func.ndim:
        return False  # the common case, and a proof is slow
    if (key := (c.before, c.second, c.after)) not in c.first.is_apart:
        domains = c.first.statement.domain, c.second.statement.domain
        c.first.is_apart[key] = never_meet(c.before, domains[0], c.after, domains[1], facts)
    return c.first.is_apart[key]


def _match_axis(
    anchor: Stage,
    var: Sym,
    users: dict[Func, list[tuple[Stage, Access]]],
    written: dict[Func, None],
    taken: dict[Sym, dict[Stage, Sym]],
    stages: int,
) -> dict[Stage, Sym]:
    """Follow an axis from stage to stage through the dimensions that it indexes."""
    matched = {anchor: var}
    # Dependences decide where there are any; a shared operand only suggests.
    binding: list[tuple[Func, int]] = []
    suggested: list[tuple[Func, int]] = []
    seen: set[tuple[Func, int]] = set()

    def spread_from(stage: Stage) -> None:
        for access, shifts in stage.shifts.items():
            if (shift := shifts.get(matched[stage])) and (access.func, shift[0]) not in seen:
                seen.add(link := (access.func, shift[0]))
                (binding if access.func in written else suggested).append(link)

    spread_from(anchor)
    while len(matched) < stages and (binding or suggested):
        func, dim = (binding or suggested).pop()
        for stage, access in users[func]:
            for own, (own_dim, _) in () if stage in matched else stage.shifts[access].items():
                if own_dim == dim and all(t.get(stage) is not own for t in taken.values()):
                    matched[stage] = own
                    spread_from(stage)
                    break
    return matched


def _bound_axis(
    stages: Sequence[Stage],
    axis: dict[Stage, Sym],
    conflicts: list[_Conflict],
    private: list[Func],
    users: dict[Func, list[tuple[Stage, Access]]],
) -> Axis:
    producers: defaultdict[Stage, list[tuple[Stage, int]]] = defaultdict(list)
    exact: set[Stage] = set()  # must do exactly their own tile, as they share what they touch
    recomputable = {f for f in private if sum(a.writes for _, a in users[f]) == 1}
    for c in conflicts:
        func = c.before.func
        before = c.first.shifts[c.before].get(axis[c.first])
        after = c.second.shifts[c.after].get(axis[c.second])
        if not before or not after or before[0] != after[0]:
            raise Refusal(f"{func.name} is needed whole before it is used")
        distance = index.static(index.sub(after[1], before[1]))
        if distance is not None and func in recomputable and c.before.writes:
            producers[c.second].append((c.first, distance))
        elif distance == 0:
            exact |= {c.first, c.second}
        else:
            raise Refusal(f"{func.name} is needed whole, and read at a shift")

    def cover(stage: Stage, needs: list[Halo]) -> Halo:
        d, halo = stage.definition, Halo.around(needs or [NO_HALO])
        if halo.width > _MAX_HALO or (stage in exact and halo != NO_HALO):
            raise Refusal(f"{d.func.name} would be recomputed too far beyond each tile")
        if axis[stage] in reduced_axes(stage.statement, d) and not may_regroup(d):
            raise Refusal(f"{d.func.name} must be reduced in order")
        return halo

    halos = propagate(
        stages, cover, lambda s, halo: [(p, halo.shifted(n)) for p, n in producers[s]]
    )
    windows = {f: w for f in private if (w := _window(users[f], axis, halos))}
    return Axis(axis, halos, windows)


def _window(
    users: list[tuple[Stage, Access]], axis: dict[Stage, Sym], halos: dict[Stage, Halo]
) -> tuple[int, Halo] | None:
    dims, parts = set(), []
    for stage, access in users:
        found = stage.shifts[access].get(axis[stage])
        if not found or (shift := index.static(found[1])) is None:
            return None
        dims.add(found[0])
        parts.append(halos[stage].shifted(shift))
    halo = Halo.around(parts)
    return (dims.pop(), halo) if len(dims) == 1 and halo.width <= _MAX_HALO else None
