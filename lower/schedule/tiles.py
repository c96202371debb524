"""Rewriting a group as a parallel loop over tiles, with its local Funcs shrunk to one tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from lower.context import Context
from lower.schedule.accesses import large_axes, may_regroup, memory_order, reduced_axes, typical
from lower.schedule.blocks import Place
from lower.schedule.bounds import NO_HALO, Group
from lower.schedule.collapse import collapse_axes
from lower.schedule.cost import work
from lower.schedule.effects import effects
from lower.schedule.nests import Nest, build_nests
from lower.schedule.tile_sizes import choose_tile_sizes
from tracer.ir import index, ops
from tracer.ir.expr import Expr, Func, Read, Sym, const, read
from tracer.ir.facts import Facts
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    Let,
    Parallel,
    Range,
    Realize,
    Statement,
)
from tracer.ir.rewrite import rewriter, substituter
from tracer.ir.walk import map_operands

_UNTILED_WORK = 1 << 14  # of constant size and below this, nothing is gained from tiles


@dataclass(frozen=True)
class _Cut:
    """One tiled axis."""

    size: Expr
    count: Expr
    number: Expr  # of the current tile

    @property
    def start(self) -> Expr:
        return index.mul(self.number, self.size)


@dataclass
class _Tiling:
    facts: Facts
    line: int
    before: list[Statement] = field(default_factory=list)
    inside: list[Statement] = field(default_factory=list)
    after: list[Realize] = field(default_factory=list)

    def namer(self, name: str, out: list[Statement]) -> Callable[[Expr], Expr]:
        def bind(value: Expr) -> Expr:
            if not value.args:
                return value
            out.append(Let(sym := Sym(name), value, line=self.line))
            return sym

        return bind

    def clamped(self, extent: Expr) -> Expr:
        return self.facts.simplify(index.maximum(extent, 0))


def tile_group(group: Group, place: Place, context: Context) -> Block:
    nests = build_nests(group)
    if not nests:
        return ()
    if len(group.stages) > 1:
        names = ", ".join(stage.definition.func.name for stage in group.stages)
        lines = sorted({stage.statement.line for stage in group.stages})
        context.notes.append(
            f"group of lines {lines[0]}-{lines[-1]}: {names} in {len(nests)} loop nest(s)"
        )
    if len(nests) == 1 and _stands_alone(nests[0], group):
        return tile_alone(nests[0].statement, place, context)
    axes = [var for var in group.anchor.large if var in group.axes]
    if not _wants_tiles(nests, axes, place, context):
        return tuple(collapse_axes(nest.statement, place.facts) for nest in nests)
    return _tile(nests, axes, group, place, context)


def _stands_alone(nest: Nest, group: Group) -> bool:
    return group.local.isdisjoint(effects(nest.statement).funcs)


def tile_alone(s: Realize, place: Place, context: Context, partials: bool = True) -> Block:
    """Tile one loop nest. Without `partials`, its reduced axes stay whole."""
    s = collapse_axes(s, place.facts)
    whole = {
        var
        for d in s.definitions
        if not (partials and may_regroup(d))
        for var in reduced_axes(s, d)
    }
    axes = [var for var in memory_order(s) if var in large_axes(s) and var not in whole]
    nests = [Nest(s, dict.fromkeys(axes, NO_HALO))]
    if not _wants_tiles(nests, axes, place, context):
        return (s,)
    return _tile(nests, axes, None, place, context)


def _wants_tiles(nests: Sequence[Nest], axes: list[Sym], place: Place, context: Context) -> bool:
    total = index.static(index.add(*[work(nest.statement) for nest in nests]))
    slight = total is not None and total < _UNTILED_WORK and not context.options.tile
    return bool(axes) and not slight and not place.in_parallel


def _tile(
    nests: Sequence[Nest], axes: list[Sym], group: Group | None, place: Place, context: Context
) -> Block:
    t = _Tiling(place.facts, nests[-1].statement.line)
    extents = {var: _group_extent(nests, var, t) for var in axes}
    sizes = choose_tile_sizes(nests, extents, context, t.namer("tile_size", t.before))
    name = t.namer("tiles", t.before)
    counts = {var: name(index.ceil_quotient(extents[var], sizes[var])) for var in axes}
    turn = Sym("tile")
    cuts: dict[Sym, _Cut] = {}
    rest: Expr = turn
    for var in reversed(axes[1:]):
        above = t.namer("tile", t.inside)(index.quotient(rest, counts[var]))
        number = t.namer("tile", t.inside)(index.sub(rest, index.mul(above, counts[var])))
        cuts[var], rest = _Cut(sizes[var], counts[var], number), above
    cuts[axes[0]] = _Cut(sizes[axes[0]], counts[axes[0]], rest)

    to_scratch = _shrink_locals(group, nests, cuts, t) if group else lambda s: s
    for nest in nests:
        s = nest.statement
        s = replace(s, definitions=tuple(_with_partials(s, d, cuts, t) for d in s.definitions))
        s = _clip(to_scratch(s), nest, cuts, t)
        t.inside.append(collapse_axes(s, t.facts) if group else s)
    total = index.add(*[work(nest.statement) for nest in nests])
    loop = Parallel(turn, index.mul(*counts.values()), tuple(t.inside), total, line=t.line)
    finish = [s for final in t.after for s in tile_alone(final, place, context, partials=False)]
    return (*t.before, loop, *finish)


def _group_extent(nests: Sequence[Nest], var: Sym, t: _Tiling) -> Expr:
    """Stages with a halo only serve others, so they have no say."""
    owners = [n.statement for n in nests if n.halos[var] == NO_HALO]
    extents = dict.fromkeys(r.extent for s in owners for r in s.domain if r.var is var)
    return t.clamped(reduce(index.maximum, extents))


def _shrink_locals(
    group: Group, nests: Sequence[Nest], cuts: dict[Sym, _Cut], t: _Tiling
) -> Callable[[Realize], Realize]:
    """Allocate scratch for one tile, and give the function that redirects accesses to it."""
    moved: dict[Func, tuple[Func, list[Expr]]] = {}
    for func in (d.func for nest in nests for d in nest.statement.definitions):
        if func in group.local and func not in moved:
            extents, origin = list(func.extents), [index.ZERO] * func.ndim
            for var, cut in cuts.items():
                dim, (low, high) = group.axes[var].windows[func]
                extents[dim] = index.add(cut.size, high - low)
                origin[dim] = index.add(cut.start, low)
            order = sorted(range(func.ndim), key=lambda dim: -typical(func.strides[dim]))
            moved[func] = index.dense_func(func.name, func.dtype, extents, order), origin
            t.inside.append(Allocate(moved[func][0], line=t.line))

    def relocate(func: Func, point: tuple[Expr, ...]) -> tuple[Func, tuple[Expr, ...]]:
        if func not in moved:
            return func, point
        return moved[func][0], tuple(map(index.sub, point, moved[func][1]))

    redirect = rewriter(
        lambda e: read(*relocate(e.func, e.args)) if isinstance(e, Read) else e,
        lambda e: not moved.keys().isdisjoint(e.funcs),
    )

    def change(s: Realize) -> Realize:
        definitions = []
        for d in map_operands(s, redirect).definitions:
            func, point = relocate(d.func, d.index)
            definitions.append(replace(d, func=func, index=point))
        return replace(s, definitions=tuple(definitions))

    return change


def _with_partials(s: Realize, d: Definition, cuts: dict[Sym, _Cut], t: _Tiling) -> Definition:
    """Give each tile its own accumulator, and combine those afterwards in a fixed order."""
    reduced = reduced_axes(s, d)
    across = [cuts[var] for var in memory_order(s) if var in reduced and var in cuts]
    if not across:
        return d
    assert d.combine is not None
    extents = {r.var: t.clamped(r.extent) for r in s.domain}
    kept = [Range(var, extents[var]) for var in memory_order(s) if var not in reduced]
    tiles = [Range(Sym("part"), cut.count) for cut in across]
    dtype = d.func.dtype
    partial = index.dense_func(f"{d.func.name}_parts", dtype, [r.extent for r in tiles + kept])
    t.before.append(Allocate(partial, line=s.line))
    parts = read(partial, [r.var for r in tiles + kept])
    final = Definition(d.func, d.index, parts, d.combine, initial=d.initial)
    t.after.append(Realize((*tiles, *kept), (final,), line=s.line))
    point = (*[cut.number for cut in across], *[r.var for r in kept])
    return replace(
        d, func=partial, index=point, initial=const(ops.identity(d.combine, dtype), dtype)
    )


def _clip(s: Realize, nest: Nest, cuts: dict[Sym, _Cut], t: _Tiling) -> Realize:
    """The part of a loop nest that belongs to the current tile."""
    domain, shifts = [], {}
    for r in s.domain:
        if cut := cuts.get(r.var):
            low, high = nest.halos[r.var]
            start = index.add(cut.start, low)
            start = index.maximum(start, 0) if low < 0 else start
            stop = index.minimum(index.add(cut.start, cut.size, high), r.extent)
            shifts[r.var] = index.add(r.var, start)
            r = Range(r.var, t.namer("length", t.inside)(index.sub(stop, start)))
        domain.append(r)
    return replace(map_operands(replace(s, domain=()), substituter(shifts)), domain=tuple(domain))
