"""Running a recurrence along one axis inside tiles of the others.

Each tile then stays in the cache for all turns, and the threads meet once instead of every turn.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce

from lower.analysis.accesses import SHORT, contiguous_axis, is_scatter
from lower.analysis.cost import turn_work
from lower.analysis.effects import bound_in, effects, mentions, own_effects
from lower.analysis.pins import has_fixed_loops
from lower.analysis.traversal import Place
from lower.context import Context
from lower.notes import Remark, Tiled
from lower.schedule.passes import on_blocks
from lower.schedule.tiles.halos import Group, Refusal, Stage, infer_bounds
from lower.schedule.tiles.tile_loop import Tiling, relocator
from lower.schedule.tiles.wrapped import is_nest
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.analysis.footprints import NO_HALO
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.program import Allocate, Block, For, If, Let, Realize, Statement
from tracer.ir.records import record
from tracer.ir.walk import statements_in

_MAX_STAGES = 128
_MAX_NEIGHBOURS = 24
_MAX_UNTIED = 4
_TILES, _LEAST_POINTS = 8, 64  # where the rows are too short for that many whole tiles


@on_blocks(about=For)
def tile_recurrences(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    if place.in_parallel:
        return block
    result: list[Statement] = []
    done = 0  # statements of the block that are in the result
    for position, s in enumerate(block):
        if not isinstance(s, For) or position < done:
            continue
        if not (found := _free_axes(s, place.facts, aliases)):
            continue
        run = _Run(position, position + 1, (), s, *found)
        strided = context.machine.strided_recurrence_points
        if is_strided := strided is not None and _is_strided(s, run.group):
            run = _widest_run(block, done, run, place, aliases)
        for loop in (t for t in block[run.start : run.stop] if isinstance(t, For)):
            context.notes.append(Remark(loop.line, "the loop runs inside tiles of the other axes"))
        result += block[done : run.start]
        points = strided if strided and is_strided else context.machine.recurrence_points
        room = _points_per_tile(s, *found, points)
        result += _tile(run, room, is_strided, place.facts, context)
        done = run.stop
    return (*result, *block[done:])


@record(frozen=True)
class _FreeAxis:
    """An axis along which nothing passes from one element to another, in any turn."""

    vars: dict[Realize, Sym]
    extent: Expr
    dims: dict[Func, int]  # of each Func that the loop writes


@record(frozen=True)
class _Run:
    """Neighbouring statements of a block that can go through each tile together."""

    start: int
    stop: int
    ahead: Block  # allocates what is used after them too
    loop: For  # the one loop, or a loop of one turn around them all
    group: Group
    axes: dict[Sym, _FreeAxis]


def _widest_run(block: Block, first: int, run: _Run, place: Place, aliases: Aliases) -> _Run:
    """Take in the statements on either side, so that what they pass on shrinks to a tile."""
    private, uses, line = place.private(block), mentions(block), run.loop.line

    def attempt(start: int, stop: int) -> _Run | None:
        own = mentions(block[start:stop])
        allocated = [s for s in block[start:stop] if isinstance(s, Allocate)]
        ahead = [s for s in allocated if s.func not in private or own[s.func] < uses[s.func]]
        body = tuple(s for s in block[start:stop] if s not in ahead)
        if not all(isinstance(s, Allocate | For) or is_nest(s) for s in body):
            return None  # what it binds may be needed afterwards
        loop = For(Sym("once"), index.ONE, body, line=line)
        found = _free_axes(loop, place.facts, aliases)
        if not found or _extents(found[1]) != _extents(run.axes):
            return None
        return _Run(start, stop, tuple(ahead), loop, *found)

    while run.stop - run.start < _MAX_NEIGHBOURS:
        earlier = attempt(run.start - 1, run.stop) if run.start > first else None
        # A boundary's first values are tied to the others only by the loop that follows them.
        stops = range(run.stop + 1, min(run.stop + _MAX_UNTIED, len(block)) + 1)
        later = (attempt(run.start, stop) for stop in stops)
        if not (wider := earlier or next(filter(None, later), None)):
            break
        run = wider
    return run


def _extents(axes: dict[Sym, _FreeAxis]) -> list[Expr]:
    return [axis.extent for axis in axes.values()]


def _stages(loop: For, facts: Facts, aliases: Aliases) -> list[Stage] | None:
    """The loop's nests, if all else in it is the same for every element: each tile redoes that."""
    used, statements = effects(loop), list(statements_in(loop.body))
    if has_fixed_loops(loop) or any(aliases.of(f) & used.funcs != {f} for f in used.writes):
        return None
    nests = [s for s in statements if isinstance(s, Realize) and s.domain]
    arrays = frozenset().union(*[effects(s).writes for s in nests])
    if not used.writes <= arrays | bound_in(loop.body):
        return None
    for s in (s for s in statements if not is_nest(s)):
        if not isinstance(s, Allocate | Let | Realize | If | For) or own_effects(s).funcs & arrays:
            return None
    if any(is_scatter(s, s.definitions[0], facts) for s in nests):
        return None
    return [Stage(s) for s in nests]


def _free_axes(
    loop: For, facts: Facts, aliases: Aliases
) -> tuple[Group, dict[Sym, _FreeAxis]] | None:
    stages = _stages(loop, facts, aliases)
    if not stages or len(stages) > _MAX_STAGES:
        return None
    try:
        group = infer_bounds(stages, lambda func: False, aliases, facts)
    except Refusal:
        return None
    varying = bound_in((loop,))
    found = {v: _free_axis(group, v, varying) for v in group.anchor.large if v in group.axes}
    axes = {var: axis for var, axis in found.items() if axis}
    return (group, axes) if axes else None


def _free_axis(group: Group, var: Sym, varying: set[Sym | Func]) -> _FreeAxis | None:
    """All accesses to a written Func must follow the axis in one dimension, at one shift."""
    written = {stage.definition.func for stage in group.stages}
    found: dict[Func, tuple[int, Expr]] = {}
    extents = []
    for stage, own in group.axes[var].vars.items():
        extents += [r.extent for r in stage.statement.domain if r.var is own]
        for access, shifts in stage.shifts.items():
            if access.func in written:
                shift = shifts.get(own)
                if not shift or shift != found.setdefault(access.func, shift):
                    return None
                is_scratch = access.func in varying
                if shift[1].free & varying or (is_scratch and shift[1] is not index.ZERO):
                    return None
    if any(extent.free & varying for extent in extents):
        return None
    names = {stage.statement: own for stage, own in group.axes[var].vars.items()}
    dims = {func: dim for func, (dim, _) in found.items()}
    return _FreeAxis(names, reduce(index.maximum, extents), dims)


def _is_strided(loop: For, group: Group) -> bool:
    """Whether the loop runs along the contiguous axis of an array, and the tiles across it."""
    varying = bound_in((loop,))
    outer = [a for stage in group.stages for a in stage.shifts if a.func not in varying]
    return any(contiguous_axis(a.address, [loop.var]) for a in outer if a.func.ndim > 1)


def _points_per_tile(loop: For, group: Group, axes: Collection[Sym], points: int) -> Expr:
    varying = bound_in((loop,))
    whole = [r.extent for r in group.anchor.statement.domain if r.var not in axes]
    return index.quotient(points, index.mul(*[SHORT if e.free & varying else e for e in whole]))


def _tile(run: _Run, room: Expr, is_strided: bool, facts: Facts, context: Context) -> Block:
    loop, group, axes = run.loop, run.group, run.axes
    t = Tiling(facts, loop.line)
    extents = {var: t.clamped(axis.extent) for var, axis in axes.items()}
    sizes = {}
    for var in reversed(axes):
        if len(axes) == 1 and not (is_strided or context.machine.lanes_are_threads):
            share = index.ceil_quotient(extents[var], _TILES * _LEAST_POINTS)
            room = index.minimum(room, index.mul(share, _LEAST_POINTS))
        size = index.of(context.options.tile or index.clamp(room, 1, extents[var]))
        sizes[var] = t.ahead("tile_size", size)
        room = index.quotient(room, sizes[var])
    cuts = t.cut(extents, sizes)
    rule = "few enough to carry from turn to turn"
    context.notes.append(Tiled(t.line, t.turn, [sizes[v] for v in axes], [*extents.values()], rule))
    temporaries = {stage.definition.func for stage in group.stages} & bound_in(loop.body)
    scratch, relocate = relocator(
        {
            f: {axes[v].dims[f]: (cut, NO_HALO) for v, cut in cuts.items()}
            for f in temporaries
            if isinstance(f, Func)
        },
        windows_last=is_strided,
    )

    tiled = t.confine(loop, lambda s: {axes[v].vars[s]: cuts[v] for v in cuts}, scratch, relocate)
    t.inside += tiled.body if run.stop > run.start + 1 else (tiled,)
    return *run.ahead, *t.finish(index.mul(loop.extent, turn_work(loop)))
