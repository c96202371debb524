"""Testing a gather's indices in the loop that uses them.

A gather clamps its indices, so their Check can wait for as long as the call can still be rerun.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import accesses
from lower.analysis.effects import effects
from lower.analysis.traversal import Place, facts_after
from lower.context import Context
from lower.schedule.passes import on_blocks
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.program import RERUN, Allocate, Block, Check, Let, Range, Realize, Statement

_TEST = 3  # statements: a reduction, the Let of its result, and the Check
_MOST_PASSED = 16  # statements


def _can_wait(s: Statement) -> bool:
    return isinstance(s, Check) and not s.protects and s.failure.code == RERUN


@on_blocks(_can_wait)
def delay_checks(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    for check in filter(_can_wait, block):
        block = _delayed(block, block.index(check) + 1, place.facts, aliases)
    return block


def _delayed(block: Block, end: int, facts: Facts, aliases: Aliases) -> Block:
    """The block with the test that ends at `end` moved behind a nest over the same operand."""
    if end < _TEST:
        return block
    test, let, check = block[end - _TEST : end]
    if not (isinstance(test, Realize) and len(test.domain) == 1 and isinstance(let, Let)):
        return block
    verdict = effects(test).writes
    if not verdict <= effects(let).reads or any(map(aliases.visible, verdict)):
        return block
    needs = effects(test).funcs | effects(let).funcs | effects(check).funcs
    for s in block[:end]:
        facts = facts_after(s, facts)
    for position, s in enumerate(block[end : end + _MOST_PASSED], end):
        used = effects(s)
        written = aliases.of_all(used.writes)
        reruns = isinstance(s, Check) and s.failure.code == RERUN
        if not (isinstance(s, Allocate | Let | Realize) or reruns) or let.sym in used.syms:
            break
        if any(map(aliases.visible, written)) or written & needs or used.funcs & verdict:
            break
        if isinstance(s, Realize) and (domain := _common_domain(test, s, facts)):
            ahead = *block[: end - _TEST], *block[end : position + 1]
            return *ahead, replace(test, domain=domain), let, check, *block[position + 1 :]
        facts = facts_after(s, facts)
    return block


def _common_domain(test: Realize, s: Realize, facts: Facts) -> tuple[Range, ...] | None:
    """The domain of `s`, if it reads what the test does and Checks have shown it to be as long."""
    (axis,) = test.domain
    reads = {a for a in accesses(test) if not a.writes and axis.var in a.free}
    if [r.var for r in s.domain] != [axis.var] or reads.isdisjoint(accesses(s)):
        return None
    return s.domain if facts.decide(index.equal(axis.extent, s.domain[0].extent)) else None
