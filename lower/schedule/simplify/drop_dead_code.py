"""Dropping what no result, Check or visible write depends on."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache

from lower.analysis.effects import effects_in, own_effects
from lower.analysis.traversal import with_body
from lower.context import Context
from tracer.ir.expr import Func
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Exit,
    Hold,
    Leave,
    Program,
    Save,
    Slot,
    Statement,
    Take,
    While,
)
from tracer.ir.walk import blocks_of, find_all, holders_of, map_blocks

_ESSENTIAL = Exit, Check, Leave, While, Save


def drop_dead_code(program: Program, context: Context) -> Program:
    return with_body(program, _live_part(program.body, program.inputs))


@lru_cache(maxsize=1)  # the passes since the last time have often changed nothing
def _live_part(body: Block, inputs: tuple[Func, ...]) -> Block:
    providers: defaultdict[object, list[Statement]] = defaultdict(list)
    parents: dict[Statement, Statement | None] = {}

    def scan(block: Block, parent: Statement | None) -> None:
        parents.update(dict.fromkeys(block, parent))
        compound = {block[k] for k in holders_of(Statement, block)}
        for s, used in zip(block, effects_in(block), strict=True):
            if s in compound:
                for inner in blocks_of(s):
                    scan(inner, s)
            else:
                for name in used.binds or used.writes:
                    providers[name].append(s)

    scan(body, None)
    for hold in find_all(Hold, body):
        providers[hold.slot].append(hold)
    shared = {*inputs, *(s.func for s in find_all(Take, body))}  # reachable by another name
    pending = [s for f in shared for s in providers[f] if not isinstance(s, (Allocate, Take))]
    pending += find_all(_ESSENTIAL, body)
    slot_readers = set[Statement](find_all((Take, Exit, Check), body))
    live: set[Statement] = set()
    while pending:
        if (s := pending.pop()) not in live:
            live.add(s)
            used = own_effects(s)
            for name in (*used.funcs, *used.syms, *(_slots_read(s) if s in slot_readers else ())):
                if name in providers:
                    pending += providers.pop(name)
            if (parent := parents[s]) and parent not in live:
                pending.append(parent)

    def prune(block: Block) -> Block:
        return tuple([map_blocks(s, prune) for s in block if s in live])

    return body if len(live) == len(parents) else prune(body)


def _slots_read(s: Statement) -> list[Slot]:
    end = s.failure if isinstance(s, Check) else s
    if isinstance(end, Exit):
        return [value for value in end.values if isinstance(value, Slot)]
    return [s.slot] if isinstance(s, Take) else []
