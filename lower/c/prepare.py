"""Brings the loop IR closer to C: drops what C has no use for, and declares Registers."""

from __future__ import annotations

from functools import cache, partial

from lower.loops.ir import Assign, Fetch, Lanes, Poll, Prefetch, Register, Staged, Steps
from tracer.ir import index
from tracer.ir.expr import Sym
from tracer.ir.program import Block, CountThreads, For, Let, Parallel, Quiet, Save, Statement
from tracer.ir.records import record
from tracer.ir.walk import blocks_of, map_blocks


@record(frozen=True, eq=False)
class Declare(Statement):
    """It stands in the innermost block that holds every use of the Register."""

    register: Register
    lanes: int


def prepare(body: Block) -> Block:
    return _declare_registers(_serial(body))


def _serial(block: Block) -> Block:
    """The function has one thread and no journal, and heeds neither signals nor floating errors."""
    result: list[Statement] = []
    for s in block:
        if isinstance(s, Quiet | Staged):
            result += _serial(s.body)
        elif isinstance(s, Parallel):
            result.append(For(s.var, s.extent, _serial(s.body), line=s.line))
        elif isinstance(s, Steps):
            step, room = Sym("step"), index.sub(s.last, s.start)
            place = Let(s.var, index.minimum(index.add(s.start, index.mul(step, s.size)), s.last))
            count = index.add(index.ceil_quotient(room, s.size), 1)
            result.append(For(step, count, (place, *_serial(s.body)), line=s.line))
        elif isinstance(s, CountThreads):
            result.append(Let(s.sym, index.ONE, line=s.line))
        elif not isinstance(s, Poll | Prefetch | Save):
            result.append(map_blocks(s, _serial))
    return tuple(result)


def _declare_registers(body: Block) -> Block:
    widths: dict[Register, int] = {}

    @cache
    def used_by(s: Statement) -> dict[Register, None]:
        if isinstance(s, Assign | Fetch):
            return {s.register: None}
        used = {r: None for inner in blocks_of(s) for r in used_in(inner)}
        if isinstance(s, Lanes):
            widths.update({r: max(s.count, widths.get(r, 1)) for r in used if r.varying})
        return used

    def used_in(block: Block) -> dict[Register, None]:
        return {r: None for s in block for r in used_by(s)}

    def declare(block: Block, declared: frozenset[Register]) -> Block:
        last = {r: k for k, s in enumerate(block) for r in used_by(s)}
        result: list[Statement] = []
        for k, s in enumerate(block):
            inner = [used_in(b) for b in blocks_of(s)]
            for r in used_by(s):
                if r not in declared and (last[r] > k or sum(r in used for used in inner) != 1):
                    result.append(Declare(r, widths.get(r, 1)))
                    declared |= {r}
            result.append(map_blocks(s, partial(declare, declared=declared)))
        return tuple(result)

    return declare(body, frozenset())
