"""Dropping what no result, Check or visible write depends on."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from lower.analysis.effects import effects, own_effects
from lower.context import Context
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Exit,
    Hold,
    Leave,
    Program,
    Realize,
    Save,
    Slot,
    Statement,
    Take,
    While,
)
from tracer.ir.walk import blocks_of, map_blocks


def drop_dead_code(program: Program, context: Context) -> Program:
    providers: defaultdict[object, list[Statement]] = defaultdict(list)
    parents: dict[Statement, Statement | None] = {}
    shared = set(program.inputs)  # storage that is reachable by another name
    pending: list[Statement] = []

    def scan(block: Block, parent: Statement | None) -> None:
        for s in block:
            parents[s] = parent
            if inner := blocks_of(s):
                for body in inner:
                    scan(body, s)
            else:
                used = effects(s)
                for name in used.binds or used.writes:
                    providers[name].append(s)
            if type(s) is Allocate or type(s) is Realize:
                continue
            if isinstance(s, Hold):
                providers[s.slot].append(s)
            elif isinstance(s, Take):
                shared.add(s.func)
            elif isinstance(s, (Exit, Check, Leave, While, Save)):
                pending.append(s)

    scan(program.body, None)
    pending += [s for f in shared for s in providers[f] if not isinstance(s, Allocate | Take)]
    live: set[Statement] = set()
    while pending:
        if (s := pending.pop()) not in live:
            live.add(s)
            used = own_effects(s)
            slots = () if type(s) is Allocate or type(s) is Realize else _slots_read(s)
            for name in (*used.funcs, *used.syms, *slots):
                if name in providers:
                    pending += providers.pop(name)
            if parent := parents[s]:
                pending.append(parent)
    if len(live) == len(parents):
        return program

    def prune(block: Block) -> Block:
        return tuple(map_blocks(s, prune) for s in block if s in live)

    return replace(program, body=prune(program.body))


def _slots_read(s: Statement) -> list[Slot]:
    end = s.failure if isinstance(s, Check) else s
    if isinstance(end, Exit):
        return [value for value in end.values if isinstance(value, Slot)]
    return [s.slot] if isinstance(s, Take) else []
