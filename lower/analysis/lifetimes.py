"""Keeping fusion from holding many large arrays at once.

In `total = total + a @ b`, unrolled, one fused sum would need all the products together.
"""

from __future__ import annotations

from functools import lru_cache

from lower.analysis.accesses import is_small
from lower.analysis.effects import effects_in
from tracer.ir.expr import Func
from tracer.ir.program import Allocate, Block, Realize

MOST_KEPT = 4  # large arrays that a pass may keep alive for longer than NumPy does


def is_large(func: Func) -> bool:
    return not all(map(is_small, func.extents))


@lru_cache(maxsize=128)
def stored_whole(block: Block) -> frozenset[Func]:
    """The block's large temporaries that no fusion can shrink: products, scans and scatters."""
    written: frozenset[Func] = frozenset()
    for s, used in zip(block, effects_in(block), strict=True):
        if used.writes and (type(s) is not Realize or _is_indirect(s)):
            written |= used.writes
    allocated = (s.func for s in block if type(s) is Allocate and s.func in written)
    return frozenset(filter(is_large, allocated)) if written else written


def _is_indirect(s: Realize) -> bool:
    return bool([e for d in s.definitions for e in d.index if e.funcs])
