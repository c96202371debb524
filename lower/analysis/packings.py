"""Recognising loops that pack the chosen elements of an array. Each machine has its own way."""

from __future__ import annotations

from typing import NamedTuple

from lower.analysis.effects import effects
from lower.analysis.traversal import allocates
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.expr import BOOL, INDEX, TRUE, Expr, Func, Read, Sym, is_op, read
from tracer.ir.program import Block, Definition, For, Let, Realize, Statement
from tracer.ir.walk import blocks_of


def stored_by(s: Statement) -> Definition | None:
    if isinstance(s, Realize) and not s.domain and len(s.definitions) == 1:
        (d,) = s.definitions
        return None if d.combine else d
    return None


class Packing(NamedTuple):
    filled: Sym  # the next row, as a turn reads it from the counter
    counter: Read
    chosen: Expr
    stores: list[Definition]


def is_plain(loop: For, aliases: Aliases, least_turns: int) -> bool:
    """Only Lets and stores of single elements, to Funcs that overlap nothing."""
    if not all(isinstance(s, Let) or stored_by(s) for s in loop.body):
        return False
    used, turns = effects(loop), index.static(loop.extent)
    apart = all(aliases.of(func) & used.funcs == {func} for func in used.writes)
    return apart and (turns is None or turns >= least_turns)


def packing_in(loop: For) -> Packing | None:
    """For `out[filled, ...] = value` where `filled < limit`, followed by `filled += chosen`."""
    if len(loop.body) < 3 or not isinstance(first := loop.body[0], Let):
        return None
    counter, filled = first.value, first.sym
    written = [d for s in loop.body[1:] if (d := stored_by(s))]
    if len(written) != len(loop.body) - 1 or filled.dtype != INDEX:
        return None
    *stores, last = written
    if last.func.ndim or counter is not read(last.func) or last.where is not TRUE:
        return None
    step = index.sub(last.value, filled)
    if not (is_op(step, "cast") and step.args[0].dtype == BOOL):
        return None
    chosen, has_room = step.args[0], stores[0].where
    if not is_op(has_room, "nonnegative"):
        return None
    rest = [index.add(filled, has_room.args[0]), *(e for d in stores for e in d.index[1:])]
    operands = [chosen, *(d.value for d in stores)]
    if (
        any(d.index[:1] != (filled,) or d.where is not has_room for d in stores)
        or any(e.funcs or not e.free.isdisjoint((filled, loop.var)) for e in rest)
        or any(filled in e.free or not e.funcs.isdisjoint(effects(loop).writes) for e in operands)
    ):
        return None
    assert isinstance(counter, Read)
    return Packing(filled, counter, chosen, stores)


def increasing_tables(block: Block) -> set[Func]:
    """The Funcs of one column that a loop fills with its own counter, and nothing else writes."""
    found = set()
    for s in block:
        if isinstance(s, For) and (packing := packing_in(s)):
            for d in (d for d in packing.stores if d.value is s.var):
                users = [t for t in block if d.func in effects(t).writes | effects(t).exposes]
                is_column = all(n is index.ONE for n in d.func.extents[1:])
                if is_column and users == [s] and allocates(block, d.func):
                    found.add(d.func)
        else:
            found.update(*map(increasing_tables, blocks_of(s)))
    return found
