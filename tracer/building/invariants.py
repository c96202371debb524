"""Moving a test of a whole array, such as whether it is sorted, out of the loops that use it."""

from __future__ import annotations

from tracer.building.writes import Writes, targets_of
from tracer.ir.expr import Func
from tracer.ir.program import Allocate, Block, For, Statement, Take, While
from tracer.ir.records import record
from tracer.ir.walk import map_blocks, statements_in


@record(frozen=True, eq=False)
class Invariant(Statement):
    """Statements that depend on one Func alone, and that are safe wherever it is in scope."""

    func: Func
    body: Block


def hoist_invariants(block: Block, effects: Writes) -> Block:
    """The block with each Invariant's statements ahead of as many loops as they can be."""
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, For | While):
            inside = list(statements_in(statement.body))
            found = [s for s in inside if isinstance(s, Invariant)]
            if steady := [s for s in found if not _changes(inside, s.func, effects)]:
                result += [inner for invariant in steady for inner in invariant.body]
                (statement,) = _without((statement,), steady)
        if isinstance(statement, Invariant):
            result += statement.body
        else:
            result.append(map_blocks(statement, lambda inner: hoist_invariants(inner, effects)))
    return tuple(result)


def _changes(statements: list[Statement], func: Func, effects: Writes) -> bool:
    return any(
        (isinstance(s, Allocate | Take) and s.func is func)
        or any(effects.may_alias(func, target) for target in targets_of(s))
        for s in statements
    )


def _without(block: Block, gone: list[Invariant]) -> Block:
    return tuple(map_blocks(s, lambda b: _without(b, gone)) for s in block if s not in gone)
