"""Copying a strided operand into a row of its own, where a reduction reads it again and again."""

from __future__ import annotations

from lower.analysis.accesses import (
    Access,
    accesses,
    is_conditional,
    large_axes,
    may_regroup,
    memory_order,
    reduced_axes,
    stride_along,
)
from lower.analysis.products import product_of
from lower.analysis.traversal import map_realizes
from lower.context import Context
from lower.schedule.storage.separate_overlaps import with_copied_operands
from tracer.ir.analysis.facts import Facts
from tracer.ir.program import Block, Program, Realize
from tracer.ir.walk import find_all


def pack_operands(program: Program, context: Context) -> Program:
    """Stages that may share the reduction's loops get the same copies, which are merged later."""
    nests = [s for s in find_all(Realize, program.body) if _may_pack(s)]
    packed = {access for s in nests for access in _worth_packing(s)}

    def change(s: Realize, facts: Facts) -> Block:
        operands = [a for a in accesses(s) if a in packed]
        return with_copied_operands(s, operands, facts) if operands and _may_pack(s) else (s,)

    return map_realizes(program, change) if packed else program


def _may_pack(s: Realize) -> bool:
    """One that the user has scheduled may read producers that exist only inside its loops."""
    if len(large_axes(s)) < 2 or s.definitions[0].loops:
        return False
    return not is_conditional(s) and not product_of(s)


def _worth_packing(s: Realize) -> list[Access]:
    d, large, along = s.definitions[0], large_axes(s), memory_order(s)[-1]
    if not may_regroup(d) or along not in large or along not in reduced_axes(s, d):
        return []
    reads = [a for a in accesses(s) if not a.writes and along in a.free]
    strided = [a for a in reads if stride_along(a.address, along) != 1]
    reused = all(a.free.intersection(large) == {along} for a in strided)
    return strided if reused and strided != reads else []
