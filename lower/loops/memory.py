"""Memory planning: where storage comes from, and for how long it is held."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from lower.analysis.effects import effects
from lower.loops.ir import Memory
from tracer.ir import index
from tracer.ir.analysis.aliases import SlotGraph
from tracer.ir.expr import Expr, Func
from tracer.ir.program import (
    Allocate,
    Block,
    Exit,
    Hold,
    Label,
    Leave,
    Program,
    Quiet,
    Slot,
    Statement,
    Take,
)
from tracer.ir.records import record
from tracer.ir.walk import contains, escapes, exits_in, find_all

_MAX_STACK_BYTES = 2048


@record(frozen=True)
class MemoryPlan:
    results: frozenset[Func]  # whose storage may be handed to the caller
    held: frozenset[Func]

    def memory(self, func: Func, size: Expr) -> Memory:
        if func in self.results:
            return Memory.RESULT
        elements = index.static(size)
        small = elements is not None and elements * func.dtype.itemsize <= _MAX_STACK_BYTES
        return Memory.STACK if small and func not in self.held else Memory.HEAP


def plan_memory(program: Program) -> MemoryPlan:
    exits = exits_in(program.body)
    given = {value for s in exits for value in s.values if isinstance(value, Func | Slot)}
    results = given | SlotGraph(program.body).origins(given)
    held = frozenset(s.func for s in find_all(Hold, program.body))
    return MemoryPlan(frozenset(f for f in results if isinstance(f, Func)), held)


def allocate_late(block: Block) -> Block:
    """Each Allocate just ahead of the first statement that uses its Func."""
    waiting: dict[Func, Statement] = {}
    result: list[Statement] = []
    for s in block:
        if type(s) is Allocate:
            waiting[s.func] = s
            continue
        if waiting and (used := waiting.keys() & effects(s).funcs):
            result += [waiting.pop(func) for func in list(waiting) if func in used]
        result.append(s)
    exits = block and isinstance(block[-1], Exit)
    return tuple(result) if exits else (*result, *waiting.values())


def last_uses(block: Block, used_later: frozenset[Func]) -> dict[Statement, list[Func]]:
    """For each statement, the Funcs of this block that are not needed after it."""
    last: dict[Func, Statement] = {}
    for s in block:
        for func in effects(s).funcs:
            if func in last:
                last[func] = s
        for func in _funcs_bound_by(s):
            if func not in used_later:
                last[func] = s
    used_last: defaultdict[Statement, list[Func]] = defaultdict(list)
    for func, s in last.items():
        if not (isinstance(s, Quiet) and func in effects(s).binds):  # its own block saw to that
            used_last[s].append(func)
    return used_last


def cut_short(block: Block, used_last: dict[Statement, list[Func]]) -> Iterator[tuple[Label, Func]]:
    """The Funcs of this block whose last use a Leave may skip, with the Scope that it leaves."""
    alive: dict[Func, None] = {}
    for s in block if contains(Leave, block) else ():
        if alive and effects(s).diverts:
            yield from product(escapes(s), alive)
        alive |= dict.fromkeys(_funcs_bound_by(s))
        for func in used_last.get(s, ()):
            del alive[func]


def _funcs_bound_by(s: Statement) -> list[Func]:
    if isinstance(s, Quiet):
        return [func for t in s.body for func in _funcs_bound_by(t)]
    return [s.func] if isinstance(s, (Allocate, Take)) else []
