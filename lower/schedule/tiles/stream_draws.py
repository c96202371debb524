"""Drawing an array of random numbers tile by tile, inside the loop that reads it.

    allocate z: f64[n]                  parallel for _ < tiles:
    z = standard_normal(state)            tile = claim(state)
    parallel for tile < tiles:      ->    block = standard_normal(state)
      ... z[tile*size + i] ...            unclaim(state)
                                          ... block[i] ...

Threads take turns at the generator, and each gets the next tile, so one draws while others compute.
Where the state at any element can be worked out ahead, every thread draws from a copy instead.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from lower.analysis.calls import routine_work
from lower.analysis.draws import is_draw
from lower.analysis.effects import bound_in, effects, mentions
from lower.analysis.traversal import Place, facts_after, in_domain, inside_out
from lower.context import Context
from lower.notes import Remark
from lower.schedule.copies import copy_whole
from lower.schedule.passes import on_blocks
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import INDEX, Expr, Func, Read, Role, Sym, read
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Extern,
    For,
    Let,
    Operand,
    Parallel,
    Quiet,
    Range,
    Realize,
    Statement,
    scalar_store,
)
from tracer.ir.rewrite import reads_in, rewriter
from tracer.ir.routines.table import named
from tracer.ir.walk import blocks_of, exprs_of, map_all_operands, statements_in

_TILE = 1 << 13  # elements of a draw that has threads of its own


@on_blocks(is_draw, inside_out)
def stream_draws(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    for s in () if place.in_parallel else reversed(block):
        if draw := _whole_draw(s):
            block = _streamed(block, s, draw, place, context) or _shared(block, s, draw)
    return block


def _whole_draw(s: Statement) -> Extern | None:
    """The draw, if the statement is one that fills a large Func, and may do so in pieces."""
    if isinstance(s, Quiet) and len(s.body) == 1:
        s = s.body[0]
    if not is_draw(s):
        return None
    from tracer.ir.routines.draws import is_divisible  # it imports numpy.random

    if not is_divisible(s) or any(e.funcs for e in exprs_of(s)):
        return None
    out = s.windows[1]
    is_whole = out.offset is ZERO and out.extents[0] is index.mul(*out.func.extents)
    count = index.static(out.extents[0])
    return s if is_whole and (count is None or count > _TILE) else None


def _can_skip(draw: Extern) -> bool:
    from tracer.ir.routines.draws import can_skip

    state = draw.windows[0]
    return can_skip(draw) and state.offset is ZERO and state.func.ndim == 1


def _streamed(
    block: Block, s: Statement, draw: Extern, place: Place, context: Context
) -> Block | None:
    func, start = draw.windows[1].func, block.index(s)
    users = [t for t in block[start + 1 :] if func in effects(t).funcs]
    allocation = next((t for t in block if isinstance(t, Allocate) and t.func is func), None)
    if len(users) != 1 or not allocation or mentions(block)[func] > 2:
        return None
    (loop,), end = users, block.index(users[0])
    used = effects(loop)
    if not isinstance(loop, Parallel) or func in used.writes | used.exposes | place.used_later:
        return None
    between, facts = block[start + 1 : end], place.facts
    if not (_can_skip(draw) or all(_may_precede(t, draw) for t in (*between, loop))):
        return None
    for t in block[:end]:
        facts = facts_after(t, facts)
    if (step := _step(loop, func, facts)) is None:
        return None

    total, first = draw.windows[1].extents[0], index.mul(loop.var, step)
    piece = index.dense_func(func.name, func.dtype, [index.clamp(step, 0, total)])

    def redirect(e: Expr) -> Expr:
        if isinstance(e, Read) and e.func is func:
            return read(piece, [index.sub(index.address(e.args, func.strides), first)])
        return e

    def fill(turn: Expr, out: Func = piece) -> Extern:
        count = index.clamp(index.sub(total, index.mul(turn, step)), 0, step)
        return _into(draw, Operand(out, ZERO, (count,), (ONE,)))

    def quietly(inner: Extern) -> Statement:
        return replace(s, body=(inner,)) if isinstance(s, Quiet) else inner

    context.notes.append(Remark(draw.line, "its numbers are drawn a tile at a time"))
    body = tuple(map_all_operands(t, rewriter(redirect)) for t in loop.body)
    before = tuple(t for t in block[:start] if t is not allocation)
    new = Allocate(piece, line=s.line)
    if _can_skip(draw):
        ahead, own = _forked(fill(loop.var), first, total)
        work = index.add(loop.work, routine_work(draw))
        loop = replace(loop, body=(new, *own, *body), work=work)
        return (*before, *ahead, *between, loop, *block[end + 1 :])

    state = draw.arguments[:2]
    counter, turn = (index.dense_func(name, INDEX) for name in ("tiles_drawn", "tile"))
    in_turn = (
        Allocate(turn, line=s.line),
        new,
        Extern(named("draws.claim"), (*state, _cell(counter), _cell(turn)), line=s.line),
        Let(loop.var, read(turn), line=s.line),
        quietly(fill(loop.var)),
        Extern(named("draws.unclaim"), state, line=s.line),
    )
    # The loop may read only the start of the array. The rest is drawn all the same.
    later, turns = Sym("unread"), index.maximum(loop.extent, 0)
    unread = index.sub(index.ceil_quotient(total, index.maximum(step, 1)), turns)
    waste = replace(piece)
    discarded = Allocate(waste, line=s.line), quietly(fill(index.add(turns, later), waste))
    rest = For(later, unread, discarded, line=s.line)
    counted = Allocate(counter, line=s.line), scalar_store(counter, (), ZERO, s.line)
    loop = replace(loop, var=Sym("turn"), body=(*in_turn, *body))
    return (*before, *between, *counted, loop, rest, *block[end + 1 :])


def _may_precede(s: Statement, draw: Extern) -> bool:
    """Whether nothing would show that the statement had gone ahead of the draw."""
    if isinstance(s, Check):
        return s.failure.code < 0  # Python runs the call afresh
    used = effects(s)
    states = {window.func for window in draw.inputs}
    is_plain = not (used.checks or used.diverts or used.uses_slots)
    return is_plain and states.isdisjoint(used.funcs) and not any(map(is_draw, statements_in((s,))))


def _reads(block: Block, func: Func, facts: Facts) -> Iterator[tuple[Read, Facts]]:
    for s in block:
        if func in effects(s).reads:
            inside = in_domain(facts, s.domain) if isinstance(s, Realize) else facts
            yield from ((e, inside) for e in reads_in(exprs_of(s)) if e.func is func)
            if isinstance(s, For):
                inside = in_domain(facts, (Range(s.var, s.extent),))
            for inner in blocks_of(s):
                yield from _reads(inner, func, inside)
        facts = facts_after(s, facts)


def _step(loop: Parallel, func: Func, facts: Facts) -> Expr | None:
    """The length of the runs that the Func can be cut into, so that a turn reads only its own."""
    steps, varying = set[Expr](), bound_in((loop,)).union(AXES)
    for e, known in _reads(loop.body, func, in_domain(facts, (Range(loop.var, loop.extent),))):
        by_rows, flat = (e.args[0], func.strides[0]), (index.address(e.args, func.strides), ONE)
        for position, unit in by_rows, flat:
            step, rest = index.split(position, loop.var)
            is_fixed = step is not ZERO and not step.funcs and varying.isdisjoint(step.free)
            if is_fixed and known.decide(index.within(rest, 0, step)):
                steps.add(index.mul(step, unit))
                break
        else:
            return None
    return steps.pop() if len(steps) == 1 else None


def _shared(block: Block, s: Statement, draw: Extern) -> Block:
    """A draw that is stored whole can still be made by all threads."""
    if not _can_skip(draw):
        return block
    out, turn = draw.windows[1], Sym("tile", guess=0, role=Role.TILE_NUMBER)
    total, first = out.extents[0], index.mul(turn, _TILE)
    run = Operand(out.func, first, (index.minimum(index.sub(total, first), _TILE),), (ONE,))
    ahead, own = _forked(_into(draw, run), first, total)
    loop = Parallel(turn, index.ceil_quotient(total, _TILE), own, routine_work(draw), line=s.line)
    position = block.index(s)
    *copied, advanced = ahead  # the generator stays as it is if there is no memory for the draw
    return (*block[:position], *copied, loop, advanced, *block[position + 1 :])


def _forked(fill: Extern, first: Expr, total: Expr) -> tuple[Block, Block]:
    """What stands in the place of the whole draw, and what fills a piece that begins at `first`."""
    engine, state = fill.arguments[0], fill.windows[0]
    start, own = (index.dense_func("generator", state.func.dtype, state.extents) for _ in range(2))

    def copy(to: Func, source: Func) -> Block:
        return Allocate(to, line=fill.line), copy_whole(to, source, fill.line)

    def advance(func: Func, steps: Expr) -> Extern:
        arguments = engine, replace(state, func=func), steps
        return Extern(named("draws.advance"), arguments, line=fill.line)

    piece = replace(fill, arguments=(engine, replace(state, func=own), *fill.arguments[2:]))
    ahead = (*copy(start, state.func), advance(state.func, total))
    return ahead, (*copy(own, start), advance(own, first), piece)


def _into(draw: Extern, out: Operand) -> Extern:
    return replace(draw, arguments=(*draw.arguments[:2], out, *draw.arguments[3:]))


def _cell(variable: Func) -> Operand:
    return Operand(variable, ZERO, (), ())
