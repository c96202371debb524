"""Leaving it to the system to zero a large array that may never be filled.

Pages that are not touched then cost neither memory nor time, as with `np.zeros`.
"""

from __future__ import annotations

from lower.analysis.accesses import constant_fill
from lower.analysis.coverage import sweeps
from lower.analysis.effects import effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place, outside_in
from lower.context import Context
from tracer.ir import index
from tracer.ir.expr import TRUE, Func
from tracer.ir.program import Allocate, Block, If, Program, Realize, Statement


def zero_lazily(program: Program, context: Context) -> Program:
    least = context.options.large_bytes

    def change(block: Block, place: Place) -> Block:
        if place.in_parallel:
            return block
        result = list(block)
        untouched: dict[Func, int] = {}  # with the position of its Allocate
        for position, s in enumerate(block):
            if isinstance(s, Allocate):
                untouched[s.func] = position
            for func in untouched.keys() & effects(s).funcs:
                allocation = untouched.pop(func)
                if not _fills_with_zeros(s):
                    continue
                is_small = index.less(index.mul(func.dtype.itemsize, *func.extents), least)
                if is_small is not TRUE and not _is_overwritten(func, block[position + 1 :]):
                    result[allocation] = Allocate(func, least, line=block[allocation].line)
                    result[position] = If(is_small, (s,), line=s.line)
        return tuple(result)

    return outside_in(program, change, Allocate)


def _fills_with_zeros(s: Statement) -> bool:
    if not isinstance(s, Realize) or not (fill := constant_fill(s)):
        return False
    return not has_user_schedule(s.definitions[0]) and not any(fill.value.tobytes())


def _is_overwritten(func: Func, later: Block) -> bool:
    """Then the fill may share tiles with what follows, in memory that has been used before."""
    writers = tuple(s for s in later if func in effects(s).writes)
    return any(a.writes and a.func is func for _, a in sweeps(writers))
