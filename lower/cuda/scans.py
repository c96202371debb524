"""Long scans of integers, and the loops that pack a mask's positions, in parallel.

Each chunk is reduced, the chunks' totals are scanned, and then every chunk runs its own stretch of
the loop. A scan of floats must keep NumPy's order, so it stays in one thread.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from lower.analysis.packings import is_plain, packing_in, stored_by
from lower.analysis.traversal import Place, inside_out
from lower.context import Context
from lower.notes import Remark
from tracer.ir import index, ops
from tracer.ir.analysis.aliases import find_aliases
from tracer.ir.expr import (
    INDEX,
    TRUE,
    Apply,
    Expr,
    Read,
    Sym,
    all_of,
    any_of,
    apply,
    cast,
    const,
    read,
)
from tracer.ir.ops import OPS, Op
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    For,
    If,
    Let,
    Parallel,
    Program,
    Range,
    Realize,
    Statement,
    scalar_store,
)
from tracer.ir.rewrite import substitute, substituter
from tracer.ir.walk import map_operands

_CHUNK = 128
_SHORT = 8 * _CHUNK  # not worth the launches
_LEVELS = 2


def chunk_scans(program: Program, context: Context) -> Program:
    aliases = find_aliases(program)

    def change(block: Block, place: Place) -> Block:
        result: list[Statement] = []
        for s in block:
            if (
                isinstance(s, For)
                and not place.in_parallel
                and is_plain(s, aliases, _SHORT)
                and (chunked := _as_scan(s, _LEVELS) or _as_packing(s))
            ):
                context.notes.append(Remark(s.line, "a long scan runs in chunks"))
                s = _if_long(s, chunked)
            result.append(s)
        return tuple(result)

    return inside_out(program, change)


def _if_long(loop: For, chunked: Block) -> Statement:
    return If(index.at_least(loop.extent, _SHORT), chunked, (loop,), line=loop.line)


def _store(element: Expr, value: Expr) -> Realize:
    assert isinstance(element, Read)
    return scalar_store(element.func, element.args, value)


def _as_scan(loop: For, levels: int) -> Block:
    """For `out[k + 1] = op(out[k], term)`."""
    d = stored_by(loop.body[0]) if len(loop.body) == 1 else None
    if (
        not d
        or d.where is not TRUE
        or d.func.dtype.kind not in "biu"
        or any(e.funcs for e in d.index)
    ):
        return ()
    value, element = d.value, read(d.func, d.index)
    if not isinstance(value, Apply) or value.op not in ops.COMBINERS:
        return ()
    steps = [index.slope(e, loop.var) for e in d.index]
    before = substitute(element, {loop.var: index.sub(loop.var, 1)})
    previous, term = value.args
    if previous is not before or d.func in term.funcs or None in steps or index.ONE not in steps:
        return ()

    def turn(carried: Expr) -> Block:
        combined = apply(value.op, (carried, term), term.dtype)
        return _store(carried, combined), _store(element, carried)

    start = substitute(before, {loop.var: index.ZERO})
    return _chunked(loop, value.op, start, term, turn, levels)[0]


def _as_packing(loop: For) -> Block:
    if not (found := packing_in(loop)):
        return ()
    filled, counter, chosen, stores = found
    step, has_room = cast(chosen, INDEX), stores[0].where
    # Of the turns that write one row, only the last has to.
    lasts = all_of(has_room, any_of(chosen, index.at_least(loop.var, index.sub(loop.extent, 1))))

    def turn(carried: Expr) -> Block:
        writes = [Realize((), (replace(d, where=lasts),)) for d in stores]
        return Let(filled, carried), *writes, _store(carried, index.add(filled, step))

    block, total = _chunked(loop, OPS["add"], counter, step, turn, _LEVELS)
    return *block, _store(counter, total)


def _chunked(
    loop: For, op: Op, start: Expr, term: Expr, turn: Callable[[Expr], Block], levels: int
) -> tuple[Block, Expr]:
    """The loop in chunks, and what it carries in the end. `turn` is given where that is kept."""
    dtype, count = term.dtype, index.ceil_quotient(loop.extent, _CHUNK)
    totals = index.dense_func("totals", dtype, [count])
    starts = index.dense_func("starts", dtype, [index.add(count, 1)])
    carried = index.dense_func("carried", dtype)
    chunk, step, k = Sym("chunk"), Sym("step"), Sym("k")
    length = index.minimum(index.sub(loop.extent, index.mul(chunk, _CHUNK)), _CHUNK)
    in_chunk = substituter({loop.var: index.add(index.mul(chunk, _CHUNK), step)})

    neutral = const(ops.identity(op, dtype), dtype)
    total = Definition(totals, (chunk,), in_chunk(term), op, initial=neutral)
    onwards = apply(op, (read(starts, [k]), read(totals, [k])), dtype)
    across = For(k, count, (_store(read(starts, [index.add(k, 1)]), onwards),), line=loop.line)
    own = (
        Allocate(carried),
        _store(read(carried), read(starts, [chunk])),
        For(step, length, tuple(map_operands(s, in_chunk) for s in turn(read(carried)))),
    )
    block = (
        Allocate(totals),
        Allocate(starts),
        Parallel(chunk, count, (Realize((Range(step, length),), (total,)),), loop.extent),
        _store(read(starts, [index.ZERO]), start),
        _if_long(across, _as_scan(across, levels - 1)) if levels > 1 else across,
        Parallel(chunk, count, own, loop.extent),
    )
    return tuple(replace(s, line=loop.line) for s in block), read(starts, [count])
