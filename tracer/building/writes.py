"""Which storage a trace writes, when, and which of it the caller can see."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np

from tracer.building.knowledge import Knowledge
from tracer.ir.analysis.aliases import SlotGraph, find_aliases
from tracer.ir.expr import Expr, Func
from tracer.ir.program import (
    Allocate,
    Block,
    Extern,
    FieldSlot,
    For,
    Hold,
    Let,
    Program,
    Realize,
    Statement,
    Take,
    While,
)
from tracer.ir.records import record
from tracer.ir.walk import operands_of, statements_in
from tracer.traces.guards import Disjoint, is_writeable
from tracer.traces.mappings import meet_in_a_file
from tracer.traces.refusals import Retry, Unsupported, Why
from tracer.traces.sources import Source

_INERT = (Allocate, Let)  # most statements are of these


@record(frozen=True)
class Input:
    source: Source
    array: np.ndarray[Any, Any]  # this call's
    distinct: Expr  # the condition under which no two of its elements share memory
    stands_for_many: bool = False  # for the arrays of a list, which may overlap any other input
    is_apart: bool = False  # it lies inside an object, where no other input can reach

    def admit_writes(self, knowledge: Knowledge) -> None:
        if not knowledge.ensure(self.distinct):
            raise Unsupported("a write to an array whose elements may share memory", Why.OVERLAP)
        if not is_writeable(self.array):
            raise Unsupported("a write that may reach a read-only array")


def targets_of(statement: Statement) -> list[Func]:
    if isinstance(statement, Realize):
        return [definition.func for definition in statement.definitions]
    return [out.func for out in statement.outputs] if isinstance(statement, Extern) else []


class Writes:
    def __init__(self) -> None:
        self.inputs: dict[Func, Input] = {}
        self.clock = 0
        self._written_at: dict[Func, int] = {}
        self._held: set[Func] = set()
        # When `may_alias` last took each not to be held.
        self._thought_private: dict[Func, int] = {}
        self.taken: set[Func] = set()  # out of Slots: their storage is known only at run time
        self.view_or_copy: dict[Func, Func] = {}  # copies that may stand for views, and of what
        # Storage that a library may have copied, since when, and why a later write is refused.
        self.maybe_copied: list[tuple[Func, int, str]] = []
        self.presumed_apart: list[tuple[Func, Func, int]] = []  # by a statement of that line
        self.may_overlap_lines: Collection[int] = ()  # where that was wrong in an earlier attempt
        self._visible: set[Func] = set()
        self.fields: dict[Func, tuple[Func, FieldSlot]] = {}  # each with the Func of its records

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def note(self, statement: Statement) -> None:
        if type(statement) in _INERT:
            return
        for func in targets_of(statement):
            self._written_at.pop(func, None)  # which keeps the latest last
            self._written_at[func] = self.tick()
        is_exposing = self.fields and isinstance(statement, Hold | Extern)
        if is_exposing and any(isinstance(x, Func) and x.packing for x in operands_of(statement)):
            raise Unsupported("this use of a field of packed records", Why.DTYPE)
        if isinstance(statement, Hold):
            self.hold(statement.func)
        elif isinstance(statement, Take):
            self.taken.add(statement.func)

    def hold(self, func: Func) -> None:
        """Note that a Slot may hold this Func. In a loop, that bears on earlier statements too."""
        self._held.add(func)

    def is_in_a_slot(self, func: Func) -> bool:
        return func in self._held or func in self.taken

    def misjudged_since(self, clock: int) -> list[Func]:
        """The held Funcs that `may_alias` took, after that time, to be in no Slot."""
        return [f for f, at in self._thought_private.items() if at > clock and f in self._held]

    def whole(self, func: Func) -> Func:
        """The records, if this is a field of some."""
        return self.fields[func][0] if func in self.fields else func

    def may_alias(self, a: Func, b: Func) -> bool:
        if a in self.fields and b in self.fields and self.fields[a][1].is_beside(self.fields[b][1]):
            return False
        a, b = self.whole(a), self.whole(b)
        if a is b:
            return True
        if a in self.inputs and b in self.inputs:
            if self.inputs[a].stands_for_many or self.inputs[b].stands_for_many:
                return True
            return np.may_share_memory(self.inputs[a].array, self.inputs[b].array)
        if a not in self.taken and b not in self.taken:
            return False
        other = b if a in self.taken else a
        if other in self.taken or other in self._held or other in self.inputs:
            return True
        self._thought_private[other] = self.tick()
        return False

    def written_since(self, func: Func, clock: int) -> bool:
        """Whether a statement emitted after that time may write the Func's storage."""
        times = self._written_at
        recent = itertools.takewhile(lambda other: times[other] > clock, reversed(times))
        return any(self.may_alias(func, other) for other in recent)

    def confirm_unchanged(self) -> None:
        for func, clock, reason in self.maybe_copied:
            if self.written_since(func, clock):
                raise Unsupported(reason)

    def confirm_apart(self, program: Program) -> None:
        """Only the finished program shows which arrays out of Slots may share their storage."""
        if not self.presumed_apart:
            return
        aliases = find_aliases(program)
        if lines := {line for a, b, line in self.presumed_apart if b in aliases.of(a)}:
            raise Retry(
                "arrays that may overlap", may_overlap_lines={*self.may_overlap_lines, *lines}
            )

    def written_inputs(self, body: Block) -> list[Func]:
        """The inputs that a finished program may write, through Slots too."""
        graph = SlotGraph(body)
        reached: set[Func] = set()
        for func in {func for statement in statements_in(body) for func in targets_of(statement)}:
            seen = {func, *graph.origins([func])}
            if inputs := [f for f in self.inputs if f in seen]:
                self._visible.add(func)
                reached.update(inputs)
        return [func for func in self.inputs if func in reached]

    def dirties(self, statement: Statement) -> bool:
        """Whether a statement writes an input, or is a loop that does. After `written_inputs`."""
        inner = statements_in((statement,)) if isinstance(statement, For | While) else (statement,)
        return any(func in self._visible for s in inner for func in targets_of(s))

    def mapped_twice(self, written: list[Func]) -> tuple[Source, Source] | None:
        """Two inputs, one of them written, that share memory in a way which NumPy cannot see."""
        for a, b in itertools.product(map(self.inputs.__getitem__, written), self.inputs.values()):
            if meet_in_a_file(a.array, b.array):
                return a.source, b.source
        return None

    def overlaps(self, written: list[Func]) -> tuple[list[tuple[Func, Func]], list[Disjoint]]:
        """Of the pairs of inputs with a written one: those that overlap, guards for the rest."""
        pairs, guards = [], []
        reachable = [func for func, given in self.inputs.items() if not given.is_apart]
        for a, b in itertools.combinations(reachable, 2):
            if a in written or b in written:
                if self.may_alias(a, b):
                    pairs.append((a, b))
                else:
                    guards.append(Disjoint(self.inputs[a].source, self.inputs[b].source))
        return pairs, guards
