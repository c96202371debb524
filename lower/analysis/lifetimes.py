"""Keeping fusion from holding many large arrays at once.

In `total = total + a @ b`, unrolled, one fused sum would need all the products together.
"""

from __future__ import annotations

from lower.analysis.accesses import accesses, is_small
from lower.analysis.effects import effects
from tracer.ir.expr import Func
from tracer.ir.program import Allocate, Block, Realize

MOST_KEPT = 4  # large arrays that a pass may keep alive for longer than NumPy does


def is_large(func: Func) -> bool:
    return not all(map(is_small, func.extents))


def stored_whole(block: Block) -> frozenset[Func]:
    """The block's large temporaries that no fusion can shrink: products, scans and scatters."""
    large = {s.func for s in block if isinstance(s, Allocate) and is_large(s.func)}
    unfused = (
        s
        for s in block
        if not isinstance(s, Realize) or any(a.writes and a.is_indirect for a in accesses(s))
    )
    return frozenset(func for s in unfused for func in effects(s).writes & large)
