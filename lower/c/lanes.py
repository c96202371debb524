"""Cuts a block inside `Lanes` into runs that may execute one lane after another.

In the loop IR each statement finishes in all lanes before the next begins. A C loop over the lanes
does several statements for one lane first, which is the same unless one lane's access to memory
depends on another's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from lower.c.prepare import Declare
from lower.loops.ir import Assign, Combine, Convert, Fetch, Load, Store
from tracer.ir import index
from tracer.ir.analysis.aliases import SlotGraph
from tracer.ir.expr import Expr, Sym, union
from tracer.ir.program import Block, If, Let, Statement
from tracer.ir.records import record
from tracer.ir.walk import exprs_of, find_all, statements_in


@record(frozen=True, eq=False)
class Run(Statement):
    """One loop over the lanes."""

    body: Block
    kept: frozenset[Sym]  # what it binds for the statements after it


def _accesses(block: Block) -> list[Load | Store]:
    return [s for s in statements_in(block) if isinstance(s, Load | Store)]


class Splitter:
    def __init__(self, lane: Sym, count: int, body: Block, aliases: SlotGraph) -> None:
        self.lane, self.count, self._aliases = lane, count, aliases
        self._varying = {lane}
        for s in statements_in(body):
            if isinstance(s, Convert):
                self._varying.update(s.syms)
            elif isinstance(s, Combine):
                self._varying.update(() if self.is_total(s) else (s.sym,))
            elif isinstance(s, Let | Load | Fetch) and self.is_by_lane(s):
                self._varying.add(s.sym)

    def varies(self, e: Expr) -> bool:
        return not self._varying.isdisjoint(e.free)

    def is_total(self, s: Combine) -> bool:
        return s.bits & (self.count - 1) == self.count - 1

    def is_by_lane(self, s: Statement) -> bool:
        if isinstance(s, Assign | Fetch):
            return s.register.varying
        return isinstance(s, Let | Load | Store | If) and any(map(self.varies, exprs_of(s)))

    def split(self, block: Block) -> Block:
        """The block, with every statement that can be in a Run inside one."""
        result: list[Statement] = []
        needed: frozenset[Sym] = frozenset()
        for part in reversed(list(self._parts(block))):
            body = part if isinstance(part, tuple) else (part,)
            if part is body:
                bound = {s.sym for s in body if isinstance(s, Let | Load | Fetch)}
                result.append(Run(body, needed & bound))
            else:
                result += body
            needed |= union(e.free for s in statements_in(body) for e in exprs_of(s))
        return tuple(reversed(result))

    def _parts(self, block: Block) -> Iterator[Block | Statement]:
        run: list[Statement] = []
        accesses: list[Load | Store] = []
        for s in block:
            by_lane = self.is_by_lane(s)
            joins = by_lane and self._is_independent(s)
            goes_ahead = not by_lane and isinstance(s, Let | Load | Fetch | Declare)
            if run and (not (joins or goes_ahead) or self._clash(accesses, _accesses((s,)))):
                yield tuple(run)
                run, accesses = [], []
            if joins:
                run.append(s)
                accesses += _accesses((s,))
            else:
                yield s
        if run:
            yield tuple(run)

    def _is_independent(self, s: Statement) -> bool:
        """Whether each lane can go through a statement, and all that is inside it, on its own."""
        own = {x.register for x in find_all(Declare, (s,))}
        for x in statements_in((s,)):
            if not isinstance(x, Let | Load | Store | Fetch | Assign | Declare | If):
                return False
            if isinstance(x, Assign) and not (x.register.varying or x.register in own):
                return False
        accesses = _accesses((s,))
        return not any(self._clash(accesses[:k], [x]) for k, x in enumerate(accesses))

    def _clash(self, earlier: list[Load | Store], later: Iterable[Load | Store]) -> bool:
        return any(
            b.func in self._aliases.family(a.func) and not self._keeps_to_one_lane(a, b)
            for b in later
            for a in earlier
            if isinstance(a, Store) or isinstance(b, Store)
        )

    def _keeps_to_one_lane(self, a: Load | Store, b: Load | Store) -> bool:
        """Whether an element that both reach is reached by one and the same lane."""
        step, rest = index.split(a.address, self.lane)
        stride, distance = index.static(step), index.static(index.sub(a.address, b.address))
        if a.func is not b.func or not stride or distance is None or self.varies(rest):
            return False
        return distance == 0 or distance % stride != 0 or abs(distance // stride) >= self.count
