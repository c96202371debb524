"""Carrying a short vector round a loop by value, as in the `y = y + h * slope` of an ODE solver.

It then lives in registers. Through a Slot, each turn would allocate it and count its users.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from lower.analysis.accesses import SHORT
from lower.analysis.effects import effects, own_effects
from lower.analysis.traversal import allocates, if_any_turn, sure_to_run
from lower.context import Context
from lower.schedule.copies import copy_whole
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.program import Allocate, Block, For, Hold, Statement, Take
from tracer.ir.walk import escapes, statements_in


def _leading_takes(loop: For) -> list[Take]:
    """Those that the first turn is sure to reach, so their Slots are set before the loop."""
    return [s for s in sure_to_run(loop.body) if isinstance(s, Take) and _is_short_take(s)]


@on_statements(For, _leading_takes)
def carry_by_value(s: For, facts: Facts, aliases: Aliases, context: Context) -> Block:
    if escapes(s):
        return (s,)
    before: list[Statement] = []
    after: list[Statement] = []
    for take in _leading_takes(s):
        if take.func not in facts.maybe_unallocated and (hold := _plain_hold(s, take, aliases)):
            cell, first, last = (replace(hold.func) for _ in range(3))
            before += Take(first, take.slot), Allocate(cell), copy_whole(cell, first, s.line)
            after += Allocate(last), copy_whole(last, cell, s.line), replace(hold, func=last)
            new: dict[Statement, Block] = {
                take: (Allocate(take.func), copy_whole(take.func, cell, s.line)),
                hold: (copy_whole(cell, hold.func, s.line),),
            }
            s = replace(s, body=tuple(t for old in s.body for t in new.get(old, (old,))))
    if not before:
        return (s,)
    # If the loop does not run, the variable must still be the array that it was, not a copy.
    return if_any_turn(s, (*before, s, *after), facts)


def _is_short_take(s: Statement) -> bool:
    return type(s) is Take and 0 < prod(index.static(n) or 0 for n in s.func.extents) <= SHORT


def _plain_hold(loop: For, take: Take, aliases: Aliases) -> Hold | None:
    """The one Hold of the Slot, if only values pass through it and nobody could tell a copy."""
    inside = list(statements_in(loop.body))
    _, *others = uses = [s for s in inside if isinstance(s, Hold | Take) and s.slot is take.slot]
    if uses[0] is not take or len(others) != 1 or others[0] not in loop.body:
        return None
    hold, old = others[0], take.func
    if not isinstance(hold, Hold) or hold.offset is not index.ZERO:
        return None
    new, later = hold.func, loop.body[loop.body.index(hold) :]
    shown = any(own_effects(s).exposes & {old, new} for s in inside if s is not hold)
    changed = (aliases.of(old) - {new}) & effects(loop).writes
    if shown or changed or any(new in effects(s).writes for s in later):
        return None
    return hold if allocates(loop.body, new) and new.is_like(old) else None
