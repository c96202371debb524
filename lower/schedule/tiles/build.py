"""Rewriting a group as a parallel loop over tiles, with its local Funcs shrunk to one tile."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from lower.analysis.accesses import is_small, large_axes, may_regroup, memory_order, reduced_axes
from lower.analysis.cost import work
from lower.analysis.effects import effects
from lower.analysis.pins import pinned_axes, pinned_tile, pins_of, refusal, with_tiles_cut
from lower.context import Context
from lower.notes import Grouped, Tiled
from lower.schedule.tiles.collapse import collapse_axes
from lower.schedule.tiles.halos import Group
from lower.schedule.tiles.nests import GroupNest, build_nests
from lower.schedule.tiles.sizes import evened
from lower.schedule.tiles.sliding import slide
from lower.schedule.tiles.tile_loop import Cut, Tiling, relocator
from lower.schedule.tiles.wrapped import Wrapper, rewrapped, rows_of
from tracer.ir import index, ops
from tracer.ir.analysis.facts import Facts
from tracer.ir.analysis.footprints import NO_HALO
from tracer.ir.expr import Expr, Role, Sym, const, read
from tracer.ir.program import Allocate, Block, Definition, Parallel, Range, Realize
from tracer.ir.records import replace
from tracer.ir.schedule import Pin

# What combines partial results, by the axes that it reduces and those that it keeps.
_Finals = dict[tuple[tuple[Range, ...], tuple[Range, ...], Wrapper], list[Definition]]
_UNTILED_WORK = 1 << 14  # of constant size and below this, nothing is gained from tiles
# A row may be far longer than was guessed, so threads need many tiles.
_ROW_TILES, _ROW_STEP = 64, 8


class Site(NamedTuple):
    """Where a group stands."""

    facts: Facts
    in_parallel: bool
    in_loop: bool
    matrices: Sequence[tuple[Expr, Expr]]  # the height and width of each in the program


def tile_group(group: Group, site: Site, context: Context) -> Block:
    nests = build_nests(group, site.facts)
    if len(group.stages) > 1:
        context.notes.append(Grouped([stage.statement for stage in group.stages]))
    if len(wrappers := {nest.wrapper for nest in nests}) != 1:
        return _tile_nests(nests, group, site, context)
    (wrapper,), bare = wrappers, [replace(nest, wrapper=None) for nest in nests]
    return rewrapped(wrapper, _tile_nests, bare, group, site, context)


def _tile_nests(nests: list[GroupNest], group: Group, site: Site, context: Context) -> Block:
    if len(nests) == 1 and group.local.isdisjoint(effects(nests[0].statement).funcs):
        return _tile_alone(nests[0].statement, site, context)
    axes = _worth_cutting([var for var in group.anchor.large if var in group.axes], nests)
    if not _wants_tiles(nests, axes, site, context):
        return tuple(t for n in nests for t in rewrapped(n.wrapper, _whole, n.statement, site))
    return _tile(nests, axes, group, site, context)


def _whole(s: Realize, site: Site) -> Block:
    return (collapse_axes(with_tiles_cut(s), site.facts),)


def _tile_alone(s: Realize, site: Site, context: Context, partials: bool = True) -> Block:
    """Tile one loop nest. Without `partials`, its reduced axes stay whole."""
    s = collapse_axes(s, site.facts)
    whole = {
        var
        for d in s.definitions
        if not (partials and may_regroup(d))
        for var in reduced_axes(s, d)
    }
    axes = [var for var in memory_order(s) if var in large_axes(s) and var not in whole]
    nests = [GroupNest(s, dict.fromkeys(axes, NO_HALO))]
    axes = _worth_cutting(axes, nests)
    if not _wants_tiles(nests, axes, site, context):
        return (with_tiles_cut(s),)
    return _tile(nests, axes, None, site, context)


def _worth_cutting(axes: list[Sym], nests: Sequence[GroupNest]) -> list[Sym]:
    """Cutting a reduced axis takes partial results: worth it only for the outermost ones."""
    pinned = pinned_tile(nest.statement for nest in nests)
    for s in (nest.statement for nest in nests if pinned):
        for pin in pins_of(s):
            for k, (var, size) in enumerate(zip(pinned_axes(pin, s), pin.tile, strict=False)):
                if size and var in large_axes(s) and var not in axes:
                    raise refusal(
                        pin, f"its reduction must run in order along axis {k} of the tile"
                    )
    reductions = [(n.statement, d) for n in nests for d in n.statement.definitions if d.combine]
    reducing = [set(reduced_axes(s, d)) for s, d in reductions]
    for reduced in reducing:
        kept = [var for var in axes if var not in reduced]
        if kept:
            known = any(
                index.static(r.extent)
                for s, _ in reductions
                for r in s.domain
                if r.var in reduced and r.var in axes
            )
            first = 0 if len(kept) > 1 or known else axes.index(kept[0])
            axes = [var for k, var in enumerate(axes) if k < first or var in kept or var in pinned]
    return axes


def _wants_tiles(nests: Sequence[GroupNest], axes: list[Sym], site: Site, context: Context) -> bool:
    if not axes or not nests or site.in_parallel:
        return False
    if context.options.tile or pinned_tile(nest.statement for nest in nests):
        return True
    total = index.static(index.add(*[work(nest.statement) for nest in nests]))
    if total is not None:
        return total >= _UNTILED_WORK
    return context.machine.lanes_are_threads or not all(_is_one_row(n, site) for n in nests)


def _is_one_row(nest: GroupNest, site: Site) -> bool:
    """No longer than either side of some matrix. That fits in memory, so this is short."""
    extents = [r.extent for r in nest.statement.domain if not is_small(r.extent)]
    if len(extents) != 1 or isinstance(nest.wrapper, Parallel):
        return False
    return any(all(site.facts.at_least(n, extents[0]) for n in sides) for sides in site.matrices)


def _tile(
    nests: Sequence[GroupNest], axes: list[Sym], group: Group | None, site: Site, context: Context
) -> Block:
    t = Tiling(site.facts, nests[-1].statement.line)
    extents = {var: t.clamped(_group_extent(nests, var)) for var in axes}
    sizes, rule, rings, run = context.machine.plan_tiles(nests, extents, group, context, t.size)
    if loops := [nest.wrapper for nest in nests if isinstance(nest.wrapper, Parallel)]:
        steps = index.ceil_quotient(extents[axes[0]], _ROW_TILES * _ROW_STEP)
        sizes[axes[0]] = index.clamp(index.mul(steps, _ROW_STEP), 1, sizes[axes[0]])
    elif site.in_loop and not (run or context.machine.lanes_are_threads):
        sizes[axes[0]] = evened(t.size(sizes[axes[0]]), axes[0], extents[axes[0]], nests)
    if context.options.tile:
        sizes = dict.fromkeys(extents, index.of(context.options.tile))
    sizes = {var: t.size(size) for var, size in sizes.items()}
    pinned = pinned_tile(nest.statement for nest in nests)
    for var in (var for var in axes if var in pinned):  # scratch is no larger than the whole
        sizes[var] = t.size(index.clamp(pinned[var], 1, extents[var]))
    cuts = owners = t.cut(extents, {var: index.mul(n, run or 1) for var, n in sizes.items()})
    if run:
        cuts = {var: t.within_run(owners[var], extents[var], sizes[var], run) for var in axes}
    total = index.add(*[work(nest.statement) for nest in nests], *[loop.work for loop in loops])
    rule = "pinned" if pinned else rule
    context.notes.append(Tiled(t.line, t.turn, [sizes[v] for v in axes], [*extents.values()], rule))
    rows = cuts.pop(axes[0]) if rings else None
    windows = {
        d.func: {
            group.axes[var].windows[d.func][0]: (cut, group.axes[var].windows[d.func][1])
            for var, cut in cuts.items()
        }
        for nest in nests
        for d in nest.statement.definitions
        if group and d.func in group.local
    }
    scratch, relocate = relocator(windows)
    if rows:
        pieces = [replace(n, statement=t.clip(relocate(n.statement), cuts, n.halos)) for n in nests]
        t.inside += slide(pieces, axes[0], rows, {scratch[f]: ring for f, ring in rings.items()}, t)
        return t.finish(total)
    t.inside += [Allocate(func, line=t.line) for func in scratch.values()]
    finals: _Finals = {}
    for nest in nests:
        s = nest.statement
        if isinstance(nest.wrapper, Parallel):
            t.inside.append(rows_of(nest.wrapper, t.clip(s, cuts, nest.halos), relocate))
            continue
        partial = tuple(_with_partials(nest, d, owners, t, finals) for d in s.definitions)
        s = t.clip(relocate(replace(s, definitions=partial)), cuts, nest.halos)
        s = with_tiles_cut(collapse_axes(s, t.facts) if group else s)
        t.inside += rewrapped(nest.wrapper, tuple, [s])
    result = t.finish(total)
    for (tiles, kept, wrapper), definitions in finals.items():
        last = Realize(tiles + kept, tuple(definitions), line=t.line)
        result += rewrapped(wrapper, _tile_alone, last, site, context, False)  # with no partials
    return result


def _group_extent(nests: Sequence[GroupNest], var: Sym) -> Expr:
    """Stages with a halo only serve others, so they have no say."""
    owners = [n.statement for n in nests if n.halos[var] == NO_HALO]
    return reduce(index.maximum, [r.extent for s in owners for r in s.domain if r.var is var])


def _with_partials(
    nest: GroupNest, d: Definition, cuts: dict[Sym, Cut], t: Tiling, finals: _Finals
) -> Definition:
    """Give each tile its own accumulator, and combine those afterwards in a fixed order."""
    s = nest.statement
    reduced = reduced_axes(s, d)
    across = [var for var in memory_order(s) if var in reduced and var in cuts]
    if not across:
        return d
    assert d.combine is not None
    extents = {r.var: t.clamped(r.extent) for r in s.domain}
    kept = [Range(var, extents[var]) for var in memory_order(s) if var not in reduced]
    tiles = [Range(var, cuts[var].count) for var in across]
    dtype = d.func.dtype
    partial = index.dense_func(f"{d.func.name}_parts", dtype, [r.extent for r in tiles + kept])
    partial = replace(partial, role=Role.PARTIAL_RESULTS)
    t.before.append(Allocate(partial, line=s.line))
    parts = read(partial, [r.var for r in tiles + kept])
    final = Definition(d.func, d.index, parts, d.combine, initial=d.initial)
    final = replace(final, pins=tuple(Pin(p.name, p.line, shared=p.shared) for p in d.pins))
    alike = finals.setdefault((tuple(tiles), tuple(kept), nest.wrapper), [])
    alike.append(replace(final, regular=True))
    point = (*[cuts[var].number for var in across], *[r.var for r in kept])
    neutral = const(ops.identity(d.combine, dtype), dtype)
    pins = tuple(replace(pin, shared=None) for pin in d.pins)
    if t.run:
        t.before_run.append(
            Realize(tuple(kept), (Definition(partial, point, neutral),), line=s.line)
        )
    start = None if t.run else neutral
    return replace(d, func=partial, index=point, initial=start, regular=True, pins=pins)
