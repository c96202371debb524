"""Which Funcs may share storage, and whose storage the caller can see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import compress
from typing import Any, TypeAlias

from tracer.ir.expr import Func
from tracer.ir.program import (
    Allocate,
    Block,
    Exit,
    FieldSlot,
    For,
    Hold,
    HoldItem,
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
from tracer.ir.walk import blocks_of, contains, find_all, holders_of, positions_of, statements_in

Holder: TypeAlias = Func | Slot
# For each Holder, a bit for each that may share its storage right now. It is symmetric.
Pairs: TypeAlias = dict[Holder, int]
_Overlaps: TypeAlias = tuple[tuple[Func, Func], ...]


@record(frozen=True)
class Aliases:
    """Covers every two Funcs that are in scope together; Slots order all other accesses."""

    others: dict[Func, frozenset[Func]]
    inputs: frozenset[Func]

    def of(self, func: Func) -> frozenset[Func]:
        """The Func and all that may share its storage."""
        return self.others.get(func) or frozenset((func,))

    def of_all(self, funcs: Iterable[Func]) -> frozenset[Func]:
        given = frozenset(funcs)
        return given.union(*filter(None, map(self.others.get, given))) if self.others else given

    def visible(self, func: Func) -> bool:
        return not self.inputs.isdisjoint(self.of(func))


_HEEDED = (Hold, Take, Leave, Exit)
_latest: tuple[object, Aliases] = None, Aliases({}, frozenset())


class SlotGraph:
    """Where storage may pass through Slots, whatever the order of the statements."""

    def __init__(self, body: Block, overlaps: Iterable[tuple[Func, Func]] = ()) -> None:
        self._sources: defaultdict[Holder, set[Holder]] = defaultdict(set)
        links: list[tuple[Holder, Holder]] = [*overlaps]
        for s in statements_in(body):
            if isinstance(s, Hold | Take):
                links.append((s.slot, s.func) if isinstance(s, Hold) else (s.func, s.slot))
                self._sources[links[-1][0]].add(links[-1][1])
        self._families: dict[Holder, frozenset[Holder]] = {}
        for first, second in links:
            if second not in self.family(first):
                joined = self.family(first) | self.family(second)
                self._families |= dict.fromkeys(joined, joined)

    def origins(self, holders: Iterable[Holder]) -> set[Holder]:
        """All whose storage may reach one of these."""
        found: set[Holder] = set()
        pending = [*holders]
        while pending:
            pending += (new := self._sources[pending.pop()] - found)
            found |= new
        return found

    def family(self, holder: Holder) -> frozenset[Holder]:
        """It, and all that are linked to it in either direction or by an overlap."""
        return self._families.get(holder) or frozenset((holder,))


def find_aliases(program: Program) -> Aliases:
    """Few passes move storage about, so the last answer is kept."""
    return _aliases_in(program.body, program.overlaps, program.inputs)


@lru_cache(maxsize=1)
def _aliases_in(body: Block, overlaps: _Overlaps, inputs: tuple[Func, ...]) -> Aliases:
    global _latest
    held = {s.func for s in find_all(Hold, body)}
    question = _moves_in(body, held) if contains(Take, body) else [], overlaps, inputs
    asked, answer = _latest
    if question != asked:
        _latest = question, (answer := _find_aliases(body, overlaps, inputs))
    return answer


def _moves_in(block: Block, held: set[Func]) -> list[object]:
    """All that `_Flow` heeds."""
    moves: list[object] = []
    compound = holders_of((Allocate, *_HEEDED), block)
    for k in sorted(compound + positions_of((Allocate, *_HEEDED), block)):
        if type(s := block[k]) is Allocate:
            moves += [s] * (s.func in held)
        elif k not in compound:
            moves.append(Exit if isinstance(s, Exit) else s)
        elif any(inner := [_moves_in(b, held) for b in blocks_of(s)]):
            moves.append((type(s), type(s) is Scope and s.label, inner))
    return moves


def _find_aliases(body: Block, overlaps: _Overlaps, inputs: tuple[Func, ...]) -> Aliases:
    flow = _Flow(overlaps)
    if takes := list(find_all(Take, body)):
        flow.through(body, flow.seen.copy())
    fields = {s.func: s.slot for s in takes if isinstance(s.slot, FieldSlot)}
    for func, slot in fields.items():
        beside = flow.mask(other for other in fields if slot.is_beside(fields[other]))
        flow.seen[func] = flow.seen.get(func, 0) & ~beside
    funcs = flow.mask(holder for holder in flow.seen if isinstance(holder, Func))
    others: dict[Any, Any] = {
        holder: frozenset((holder, *flow.members(bits & funcs)))
        for holder, bits in flow.seen.items()
        if isinstance(holder, Func) and bits & funcs
    }
    return Aliases(others, frozenset(inputs))


def returns_lists(loops: Program) -> bool:
    """Whether a program of the loop IR hands over the items of a Slot."""
    exits = find_all(Exit, loops.body)
    return any(isinstance(value, Slot) for s in exits for value in s.values)


def has_fields(program: Program) -> bool:
    """Whether it works on structured arrays, whose storage it reads under several dtypes."""
    takes = find_all(Take, program.body)
    return any(isinstance(s.slot, FieldSlot) for s in takes)


def _either(a: Pairs, b: Pairs) -> Pairs:
    return a | {holder: bits | a.get(holder, 0) for holder, bits in b.items()}


class _Flow:
    """Tracks pairs, not sets of origins, so buffers that rotate are known to stay distinct."""

    def __init__(self, overlaps: Iterable[tuple[Func, Func]]) -> None:
        self.bits: dict[Holder, int] = {}
        self.leaving: defaultdict[Label, Pairs] = defaultdict(dict)
        self.seen: Pairs = {}
        for a, b in overlaps:
            self.seen = _either(self.seen, {a: self.bit(b), b: self.bit(a)})

    def bit(self, holder: Holder) -> int:
        return self.bits.setdefault(holder, 1 << len(self.bits))

    def mask(self, holders: Iterable[Holder]) -> int:
        return sum(set(map(self.bit, holders)))

    def members(self, mask: int) -> Iterator[Holder]:
        return compress(self.bits, map("1".__eq__, reversed(bin(mask))))

    def without(self, pairs: Pairs, gone: set[Holder]) -> Pairs:
        if pairs.keys().isdisjoint(gone):
            return pairs
        kept = ~sum(filter(None, map(self.bits.get, gone)))
        return {holder: bits & kept for holder, bits in pairs.items() if holder not in gone}

    def rebound(self, pairs: Pairs, target: Holder, source: Holder) -> Pairs:
        pairs, own = self.without(pairs, {target}), self.bit(target)
        shared = pairs.get(source, 0) | self.bit(source)
        joined = {other: pairs.get(other, 0) | own for other in self.members(shared)}
        return pairs | joined | {target: shared}

    def scoped(self, block: Block, pairs: Pairs) -> Pairs:
        after = self.through(block, pairs)
        return after and self.without(after, _bound_in(block))

    def through(self, block: Block, pairs: Pairs) -> Pairs:
        for k in sorted(holders_of(_HEEDED, block) + positions_of(_HEEDED, block)):
            s = block[k]
            if isinstance(s, HoldItem):
                pairs = _either(pairs, self.rebound(pairs, s.slot, s.func))
            elif isinstance(s, Hold):
                pairs = self.rebound(pairs, s.slot, s.func)
            elif isinstance(s, Take):
                pairs = self.rebound(pairs, s.func, s.slot)
                for holder in (s.func, *self.members(pairs[s.func])):  # no other gained a Func
                    self.seen[holder] = self.seen.get(holder, 0) | pairs[holder]
            elif isinstance(s, If):
                pairs = _either(self.scoped(s.then, pairs), self.scoped(s.otherwise, pairs))
            elif isinstance(s, For | While | Parallel):
                while (after := _either(pairs, self.scoped(s.body, pairs))) != pairs:
                    pairs = after
            elif isinstance(s, Scope):
                ended = _either(self.through(s.body, pairs), self.leaving.pop(s.label, {}))
                pairs = self.without(ended, _bound_in(s.body))
            elif isinstance(s, Quiet):
                pairs = self.through(s.body, pairs)
            elif isinstance(s, Leave):
                self.leaving[s.label] = _either(self.leaving[s.label], pairs)
                return {}
            elif isinstance(s, Exit):
                return {}
        return pairs


def _bound_in(block: Block) -> set[Holder]:
    binders: Iterator[Any] = find_all((Allocate, Take), block)
    return {s.func for s in binders}
