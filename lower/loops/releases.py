"""Where a Slot can let go of its storage: nothing takes it again before it holds another."""

from __future__ import annotations

from lower.analysis.effects import effects
from tracer.ir.program import (
    Allocate,
    Block,
    Exit,
    For,
    Hold,
    HoldItem,
    If,
    Label,
    Leave,
    Parallel,
    Program,
    Scope,
    Slot,
    Statement,
    Take,
    TakeItem,
    While,
)
from tracer.ir.walk import blocks_of, contains, find_all

_Live = frozenset[Slot]


def spent_slots(program: Program) -> dict[Statement, list[Slot]]:
    """For each Take and each loop, the Slots that are of no use after it."""
    liveness = _Liveness()
    if any(effects(s).uses_slots for s in program.body):
        liveness.before(program.body, frozenset())
    return liveness.spent


class _Liveness:
    def __init__(self) -> None:
        self.spent: dict[Statement, list[Slot]] = {}
        self._after_scope: dict[Label, _Live] = {}

    def before(self, block: Block, live: _Live) -> _Live:
        allocates_later = False  # else letting go sooner would lower no peak
        for s in reversed(block):
            if allocates_later and isinstance(s, (Take, For, Scope)):
                takes = (t for t in find_all(Take, (s,)) if not isinstance(t, TakeItem))
                taken = dict.fromkeys(t.slot for t in takes)
                self.spent[s] = [slot for slot in taken if slot not in live]
            if not allocates_later:
                allocates_later = contains(Allocate, (s,)) if blocks_of(s) else type(s) is Allocate
            live = self._before_statement(s, live)
        return live

    def _before_statement(self, s: Statement, live: _Live) -> _Live:
        if isinstance(s, (Hold, Take)):
            if isinstance(s, HoldItem | TakeItem):
                return live
            return live | {s.slot} if isinstance(s, Take) else live - {s.slot}
        if isinstance(s, (Exit, Leave)):
            return self._after_scope[s.label] if isinstance(s, Leave) else frozenset()
        if isinstance(s, If):
            return self.before(s.then, live) | self.before(s.otherwise, live)
        if isinstance(s, (For, While, Parallel)):
            if effects(s).uses_slots:  # a first pass finds what the next turn needs
                live |= self.before(s.body, live)
            return live | self.before(s.body, live)
        if isinstance(s, Scope):
            self._after_scope[s.label] = live
        for body in blocks_of(s):
            live = self.before(body, live)
        return live
