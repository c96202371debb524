"""Making a tile's statements safe for a block of threads.

Outside `Lanes` every thread runs every statement, so all of them take the same branches. Only one
may store there, and a barrier must part any two accesses that different threads could make to one
element.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from lower.loops.ir import Lanes, Load, Store
from tracer.ir.expr import Func
from tracer.ir.program import Block, For, If, Scope, Statement, While
from tracer.ir.records import record
from tracer.ir.walk import blocks_of, escapes, map_blocks, statements_in


@record(frozen=True, eq=False)
class Barrier(Statement):
    pass


@record(frozen=True, eq=False)
class Solo(Statement):
    """The block's first thread runs the body alone."""

    body: Block


class _Touch(NamedTuple):
    func: Func | None  # None stands for all that may share memory with another
    writes: bool
    solo: bool


def synchronize(body: Block, aliased: Collection[Func]) -> Block:
    def touches(block: Block, solo: bool = False) -> set[_Touch]:
        found = set()
        for s in block:
            if isinstance(s, Load | Store):
                found.add(_Touch(None if s.func in aliased else s.func, isinstance(s, Store), solo))
            for inner in blocks_of(s):
                found |= touches(inner, solo or isinstance(s, Solo))
        return found

    def visit(block: Block, pending: set[_Touch]) -> tuple[Block, set[_Touch]]:
        """`pending` is what may have happened since the last barrier."""
        result: list[Statement] = []
        for s in block:
            own = touches((s,))
            if isinstance(s, If):
                (then, one), (otherwise, other) = (visit(arm, pending) for arm in blocks_of(s))
                s, pending = replace(s, then=then, otherwise=otherwise), one | other
            elif isinstance(s, For | While | Scope):
                inner, _ = visit(s.body, pending if isinstance(s, Scope) else pending | own)
                s, pending = replace(s, body=inner), pending | own
            elif any(_conflict(a, b) for a in pending for b in own):
                result.append(Barrier())
                pending = own
            else:
                pending = pending | own
            result.append(s)
        return tuple(result), pending

    return visit(_with_solos(body), set())[0]


def _conflict(a: _Touch, b: _Touch) -> bool:
    return a.func is b.func and (a.writes or b.writes) and not (a.solo and b.solo)


def _with_solos(block: Block) -> Block:
    result: list[Statement] = []
    for s in block:
        serial = isinstance(s, For | While) and not escapes(s)
        serial = serial and not any(isinstance(t, Lanes) for t in statements_in((s,)))
        if not serial and not isinstance(s, Store):
            result.append(s if isinstance(s, Lanes) else map_blocks(s, _with_solos))
        elif result and isinstance(last := result[-1], Solo):
            result[-1] = Solo((*last.body, s))
        else:
            result.append(Solo((s,)))
    return tuple(result)
