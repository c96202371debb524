"""Stores that fill each other's gaps, as those to the channels of an image do."""

from __future__ import annotations

from itertools import groupby, pairwise

from lower.loops.ir import Store
from tracer.ir import index
from tracer.ir.expr import Func
from tracer.ir.program import Block, Statement

_MOST_STORES = 4  # more would take as many shuffles as there are lanes


def find_bundles(body: Block, lanes: int) -> dict[Statement, list[Store]]:
    """For each such Store, it and its neighbours in memory, in the order of their addresses."""
    found: dict[Statement, list[Store]] = {}
    for func, run in groupby(body, _plain_target):
        stores = [s for s in run if isinstance(s, Store)]
        if func is None or len(stores) < 2:
            continue
        gaps = {s: index.static(index.sub(s.address, stores[0].address)) for s in stores}
        by_offset = {gap: s for s, gap in gaps.items() if gap is not None}
        starts = sorted(gap for gap in by_offset if gap - 1 not in by_offset)
        size = len(stores) // max(len(starts), 1)
        bundles = [[by_offset[n] for n in range(k, k + size) if n in by_offset] for k in starts]
        # The order changes, so no two may touch one element.
        are_apart = all(b - a >= size * lanes for a, b in pairwise(starts))
        if 2 <= size <= _MOST_STORES and are_apart and sum(map(len, bundles)) == len(stores):
            found |= {s: bundle for bundle in bundles for s in bundle}
    return found


def _plain_target(s: Statement) -> Func | None:
    if not isinstance(s, Store) or s.combine or s.part or s.func.packing:
        return None
    return None if s.func.dtype.kind == "c" else s.func
