"""Which Funcs may share storage, and whose storage the caller can see."""

from __future__ import annotations

from collections import defaultdict
from typing import TypeAlias

from tracer.ir.expr import Func
from tracer.ir.program import (
    Allocate,
    Block,
    Exit,
    For,
    Hold,
    If,
    Label,
    Leave,
    Parallel,
    Program,
    Quiet,
    Scope,
    Slot,
    Take,
    While,
)
from tracer.ir.records import record
from tracer.ir.walk import statements_in

Holder: TypeAlias = Func | Slot
Pairs: TypeAlias = frozenset[tuple[Holder, Holder]]  # symmetric: who may share storage right now


@record(frozen=True)
class Aliases:
    """Covers every two Funcs that are in scope together; Slots order all other accesses."""

    others: dict[Func, frozenset[Func]]
    inputs: frozenset[Func]

    def of(self, func: Func) -> frozenset[Func]:
        """The Func and all that may share its storage."""
        return self.others.get(func) or frozenset((func,))

    def visible(self, func: Func) -> bool:
        return not self.inputs.isdisjoint(self.of(func))


def find_aliases(program: Program) -> Aliases:
    start = frozenset(pair for a, b in program.overlaps for pair in ((a, b), (b, a)))
    flow = _Flow(set(start))
    if any(isinstance(s, Take) for s in statements_in(program.body)):
        flow.through(program.body, start)
    others: dict[Func, frozenset[Func]] = {}
    for a, b in flow.seen:
        if isinstance(a, Func) and isinstance(b, Func):
            others[a] = others.get(a, frozenset((a,))) | {b}
    return Aliases(others, frozenset(program.inputs))


def _without(pairs: Pairs, gone: set[Holder]) -> Pairs:
    return frozenset(pair for pair in pairs if gone.isdisjoint(pair))


def _rebound(pairs: Pairs, target: Holder, source: Holder) -> Pairs:
    shared = {source, *(b for a, b in pairs if a is source)} - {target}
    new = [pair for other in shared for pair in ((target, other), (other, target))]
    return _without(pairs, {target}).union(new)


class _Flow:
    """Tracks pairs, not sets of origins, so buffers that rotate are known to stay distinct."""

    def __init__(self, seen: set[tuple[Holder, Holder]]) -> None:
        self.seen = seen
        self.leaving: defaultdict[Label, Pairs] = defaultdict(frozenset)

    def scoped(self, block: Block, pairs: Pairs) -> Pairs:
        return _without(self.through(block, pairs), _bound_in(block))

    def through(self, block: Block, pairs: Pairs) -> Pairs:
        for s in block:
            if isinstance(s, Hold):
                pairs = _rebound(pairs, s.slot, s.func)
            elif isinstance(s, Take):
                pairs = _rebound(pairs, s.func, s.slot)
                self.seen |= pairs
            elif isinstance(s, If):
                pairs = self.scoped(s.then, pairs) | self.scoped(s.otherwise, pairs)
            elif isinstance(s, For | While | Parallel):
                while not (after := self.scoped(s.body, pairs)) <= pairs:
                    pairs |= after
            elif isinstance(s, Scope):
                ended = self.through(s.body, pairs) | self.leaving.pop(s.label, frozenset())
                pairs = _without(ended, _bound_in(s.body))
            elif isinstance(s, Quiet):
                pairs = self.through(s.body, pairs)
            elif isinstance(s, Leave):
                self.leaving[s.label] |= pairs
                return frozenset()
            elif isinstance(s, Exit):
                return frozenset()
        return pairs


def _bound_in(block: Block) -> set[Holder]:
    return {s.func for s in statements_in(block) if isinstance(s, Allocate | Take)}
