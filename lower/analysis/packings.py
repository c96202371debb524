"""Recognising loops that pack the chosen elements of an array. Each machine has its own way."""

from __future__ import annotations

from typing import NamedTuple

from lower.analysis.effects import effects
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.expr import BOOL, INDEX, TRUE, Expr, Read, Sym, is_op, read
from tracer.ir.program import Definition, For, Let, Realize, Statement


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
