"""Running a recurrence along one axis inside tiles of the others.

Each tile then stays in the cache for all turns, and the threads meet once instead of every turn.
"""

from __future__ import annotations

from dataclasses import replace

from lower.context import Context
from lower.schedule.accesses import as_regular, contiguous_axis, is_scatter, reduced_axes
from lower.schedule.aliases import Aliases, find_aliases
from lower.schedule.blocks import Place, outside_in
from lower.schedule.bounds import Group, Refusal, Stage, infer_bounds
from lower.schedule.cost import turn_work
from lower.schedule.effects import bound_in, effects
from lower.schedule.tiling import Cut, Tiling, relocator
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.facts import Facts
from tracer.ir.program import Allocate, Block, For, Let, Program, Realize, Statement
from tracer.ir.walk import statements_in

_CONTIGUOUS_POINTS = 1024
_STRIDED_POINTS = 32  # each is a cache line and a stream of its own


def tile_recurrences(program: Program, context: Context) -> Program:
    if not any(isinstance(s, For) for s in statements_in(program.body)):
        return program
    aliases = find_aliases(program)

    def change(block: Block, place: Place) -> Block:
        result: list[Statement] = []
        for s in block:
            found = (
                isinstance(s, For) and not place.in_parallel and _free_axes(s, place.facts, aliases)
            )
            if isinstance(s, For) and found:
                context.notes.append(f"line {s.line}: the loop runs inside tiles of the other axes")
                result += _tile(s, *found, place.facts, context)
            else:
                result.append(s)
        return tuple(result)

    return outside_in(program, change)


def _free_axes(loop: For, facts: Facts, aliases: Aliases) -> tuple[Group, list[Sym]] | None:
    """The axes along which nothing passes from one element to another, in any turn."""
    written = frozenset().union(*map(aliases.of, effects(loop).writes))
    stages = []
    for s in loop.body:
        if isinstance(s, Realize) and not is_scatter(s, s.definitions[0], facts):
            stages.append(Stage(s))
        elif not isinstance(s, Allocate | Let) or effects(s).reads & written:
            return None
    if not stages or any(aliases.of(f) & effects(loop).funcs != {f} for f in effects(loop).writes):
        return None
    try:
        group = infer_bounds(stages, lambda func: False, aliases, facts)
    except Refusal:
        return None
    varying = bound_in(loop.body) | {loop.var}
    axes = [
        v
        for v in group.anchor.large
        if v in group.axes and _dims(loop, group, v, varying) is not None
    ]
    return (group, axes) if axes else None


def _dims(loop: For, group: Group, var: Sym, varying: set[Sym | Func]) -> dict[Func, int] | None:
    """The dimension of each written Func that follows an axis, if all accesses agree on it."""
    found: dict[Func, tuple[int, Expr]] = {}
    extents = set()
    for stage, own in group.axes[var].vars.items():
        extents |= {r.extent for r in stage.statement.domain if r.var is own}
        if own in reduced_axes(stage.statement, stage.definition):
            return None
        for access, shifts in stage.shifts.items():
            if access.func in effects(loop).writes:
                shift = shifts.get(own)
                if not shift or shift != found.setdefault(access.func, shift):
                    return None
                if shift[1].free & varying or (
                    access.func in varying and shift[1] is not index.ZERO
                ):
                    return None
    if len(extents) > 1 or extents.pop().free & varying:
        return None
    return {func: dim for func, (dim, _) in found.items()}


def _tile(loop: For, group: Group, axes: list[Sym], facts: Facts, context: Context) -> Block:
    t = Tiling(facts, loop.line)
    anchor = group.anchor.statement
    extents = {r.var: t.clamped(r.extent) for r in anchor.domain}
    write = next(a for a in group.anchor.shifts if a.writes)
    touched = [
        a for stage in group.stages for a in stage.shifts if a.func not in bound_in(loop.body)
    ]
    strided = any(
        contiguous_axis(a.address, [loop.var]) for a in (write, *touched) if a.free & extents.keys()
    )
    points = _STRIDED_POINTS if strided else _CONTIGUOUS_POINTS
    points = context.grid.recurrence_points if context.grid else points
    room = index.quotient(points, index.mul(*[e for var, e in extents.items() if var not in axes]))
    sizes = {}
    for var in reversed(axes):
        size = (
            index.of(context.options.tile)
            if context.options.tile
            else index.clamp(room, 1, extents[var])
        )
        sizes[var] = t.ahead("tile_size", size)
        room = index.quotient(room, sizes[var])
    cuts = t.cut({var: extents[var] for var in axes}, sizes)

    varying = bound_in(loop.body) | {loop.var}
    dims = {var: _dims(loop, group, var, varying) or {} for var in axes}
    windows = {
        s.func: {dims[var][s.func]: (cut, (0, 0)) for var, cut in cuts.items()}
        for s in loop.body
        if isinstance(s, Allocate) and s.func in effects(loop).writes
    }
    scratch, relocate = relocator(windows)
    stages = {stage.statement: stage for stage in group.stages}
    body: list[Statement] = []
    for s in loop.body:
        if isinstance(s, Realize):
            own: dict[Sym, Cut] = {
                group.axes[var].vars[stages[s]]: cut for var, cut in cuts.items()
            }
            s = t.clip(relocate(as_regular(s)), own, {})
        elif isinstance(s, Allocate):
            s = replace(s, func=scratch.get(s.func, s.func))
        body.append(s)
    t.inside.append(replace(loop, body=tuple(body)))
    return t.finish(index.mul(loop.extent, turn_work(loop)))
