"""All the blocks of a program in one list, in which a run of statements is a range of positions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

from lower.analysis.accesses import accesses, large_axes, per_statement
from lower.analysis.draws import is_draw
from lower.analysis.effects import bound_in, effects, own_effects
from lower.analysis.traversal import Place, entry_facts, facts_along, map_inner
from lower.schedule.triggers import ends_fusion
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Apply, Expr, Func, Sym
from tracer.ir.index import static
from tracer.ir.program import (
    Allocate,
    Block,
    Check,
    Exit,
    Extern,
    FieldSlot,
    For,
    Hold,
    HoldItem,
    Program,
    Realize,
    Slot,
    Statement,
    Take,
    TakeItem,
    While,
)
from tracer.ir.walk import blocks_of, contains, escapes, exprs_of, find_all, statements_in

Name: TypeAlias = Sym | Func | Slot

# The time that lowering and LLVM spend on each kind of statement.
ARRAY_WEIGHT = 8
_SCALAR_WEIGHT, _ROUTINE_WEIGHT, _LOOP_WEIGHT = 1, 16, 24
_TALLEST = 40  # of an expression, since matching recurses


class Around(IntEnum):
    """The loops around a statement."""

    NONE = 0
    IN_ORDER = 1  # each turn works on the arrays that the last one left
    ANY = 2  # other passes may make an axis of one, or give its turns to threads


class Listing:
    """Allocates are left out: a run that is the first to use such a Func takes its Allocate along.

    A block ends with None. A statement comes in its own block, and its parts come in theirs.
    """

    def __init__(self, program: Program) -> None:
        self.statements: list[Statement | None] = []
        self.facts: list[Facts] = []
        self._loops: list[tuple[For | While, ...]] = []  # around each
        self.first_uses: dict[Func, int] = {}
        self.allocates: dict[Func, Allocate] = {}
        self._body = program.body
        self._changes_in_live: Counter[int] = Counter()
        self._around_blocks: dict[Statement, tuple[For | While, ...]] = {}  # by their first
        self._add(program.body, Place(entry_facts(program)))
        self._blocks = [0, *accumulate(s is None for s in self.statements)]  # the number of each
        self._weights = [0, *accumulate(map(_weight, self.statements))]
        self._barriers = [0, *accumulate(map(_is_barrier, self.statements))]
        # The arrays that are made ahead of each position, and used from there on.
        self.live = [*accumulate(self._changes_in_live[k] for k in range(len(self.statements)))]

    def _add(self, block: Block, place: Place) -> Block:
        around = self._around_blocks.get(block[0], ())
        own: dict[Func, Allocate] = {}
        last_uses: dict[Func, int] = {}
        for s, facts in zip(block, facts_along(block, place.facts), strict=True):
            if type(s) is Allocate:
                own[s.func] = s
                continue
            for func in effects(s).funcs & own.keys():
                last_uses[func] = len(self.statements)
                self.first_uses.setdefault(func, last_uses[func])
            self._append(s, facts, around)
            for inner in filter(None, blocks_of(s)):
                self._around_blocks[inner[0]] = (
                    (*around, s) if isinstance(s, For | While) else around
                )
        self._append(None, place.facts, around)
        self.allocates |= own
        for func, last in last_uses.items():
            self._changes_in_live[self.first_uses[func] + 1] += bool(func.ndim)
            self._changes_in_live[last + 1] -= bool(func.ndim)
        return map_inner(block, place, lambda inner, at: inner and self._add(inner, at))

    def _append(self, s: Statement | None, facts: Facts, around: tuple[For | While, ...]) -> None:
        self.statements.append(s)
        self.facts.append(facts)
        self._loops.append(around)

    @cached_property
    def mentions(self) -> Counter[Name]:
        return count_mentions(self._body)

    def around(self, position: int) -> Around:
        return max(map(_kind_of_loop, self._loops[position]), default=Around.NONE)

    def has_barrier(self, start: int, length: int) -> bool:
        return self._barriers[start + length] > self._barriers[start]

    def run(self, start: int, length: int) -> Block:
        return tuple(filter(None, self.statements[start : start + length]))

    def weight(self, start: int, length: int) -> int:
        return self._weights[start + length] - self._weights[start]

    def is_fresh(self, func: Func, start: int) -> bool:
        """For a Func that the run from `start` uses: whether nothing has used it before."""
        first = self.first_uses.get(func, -1)
        # A later block may be that of a Quiet ahead of the run, whose Funcs outlive it.
        return first >= start and self._blocks[first] == self._blocks[start]

    def tokens(self) -> list[int]:
        """Equal for statements that look alike. One that cannot be moved has its own."""
        numbers: dict[object, int] = {}
        outlines = (
            s and not (effects(s).diverts and escapes(s)) and _outline(s) for s in self.statements
        )
        return [
            numbers.setdefault(outline or k, len(numbers)) for k, outline in enumerate(outlines)
        ]


def count_mentions(block: Iterable[Statement]) -> Counter[Name]:
    """How many statements, at any depth, use each name."""
    return Counter(name for s in statements_in((*block,)) for name in names_used(s))


def names_used(s: Statement) -> Iterator[Name]:
    used = own_effects(s)
    yield from used.funcs
    yield from used.syms
    if isinstance(s, Hold | Take):
        yield s.slot


def _weight(s: Statement | None) -> int:
    total = 0
    for t in statements_in((s,)) if s else ():
        if isinstance(t, Realize) and t.domain:
            total += ARRAY_WEIGHT if large_axes(t) else ARRAY_WEIGHT // 2
        elif isinstance(t, For | While | Extern):
            total += _ROUTINE_WEIGHT if isinstance(t, Extern) else _LOOP_WEIGHT
        else:
            total += _SCALAR_WEIGHT * (type(t) is not Allocate)
    return total


def _is_barrier(s: Statement | None) -> bool:
    return s is not None and any(map(ends_fusion, statements_in((s,))))


@per_statement
def _kind_of_loop(s: For | While) -> Around:
    if isinstance(s, While) or any(type(t) is Take for t in s.body):
        return Around.IN_ORDER
    inner = bound_in((s,))
    for t in find_all(Realize, s.body):
        d = t.definitions[0]
        is_same_place = not any(a.is_indirect or a.free & inner for a in accesses(t) if a.writes)
        if large_axes(t) and d.func in d.value.funcs and d.func not in inner and is_same_place:
            return Around.IN_ORDER
    return Around.ANY


def _outline(s: Statement) -> tuple[object, ...] | None:
    """Its kind and its last operation, but no names or numbers. None if it has to stay in place."""
    if type(s) is Realize:
        d = s.definitions[0]
        tallest = max([e.height for e in (d.value, d.where, *d.index)])
        shape = [static(r.extent) for r in s.domain]
        parts = [_operation(d.value), d.combine, d.func.dtype, d.func.ndim, *shape]
    elif _is_pinned(s):
        return None
    else:
        exprs = exprs_of(s)
        tallest = max([e.height for e in exprs], default=0)
        parts = [s.routine] if isinstance(s, Extern) else [*map(_operation, exprs)]
    if tallest > _TALLEST or any([func.packing for func in own_effects(s).funcs]):
        return None
    inner = [_outline(t) for block in blocks_of(s) for t in block]
    return None if None in inner else (type(s), *parts, *inner)


def _operation(e: Expr) -> object:
    return (e.op, *map(type, e.args)) if type(e) is Apply else type(e)


def _is_pinned(s: Statement) -> bool:
    if isinstance(s, Hold | Take):
        return isinstance(s, HoldItem | TakeItem) or isinstance(s.slot, FieldSlot)
    end = s.failure if isinstance(s, Check) else s
    return end.code >= 0 if isinstance(end, Exit) else is_draw(s)  # only a kernel locks generators


def works_on_arrays(run: Block) -> bool:
    return contains(Extern, run) or any(map(large_axes, find_all(Realize, run)))
