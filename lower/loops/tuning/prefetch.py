"""Fetching ahead for a recurrence that runs along the contiguous axis.

Its tile reads many short rows side by side, a pattern that the processor does not foresee. So each
turn asks for its share of the next tile's rows, in the order in which they lie in memory.
"""

from __future__ import annotations

from lower.analysis.accesses import Access, accesses, constant_slope, memory_order, variables
from lower.analysis.effects import bound_in
from lower.loops.ir import Prefetch
from tracer.ir import index
from tracer.ir.expr import Sym
from tracer.ir.program import Block, For, Range, Realize, Statement
from tracer.ir.rewrite import substitute
from tracer.ir.walk import find_all


def prefetches(tile: Block, line_bytes: int) -> dict[Statement, Block]:
    """What each loop of a tile's block asks for in every turn. The last also serves the nests."""
    loops = [s for s in tile if isinstance(s, For)]
    found: dict[Statement, Block] = {}
    served = bound_in(tile)  # scratch is in the cache already
    for loop in loops:
        nests = [s for s in find_all(Realize, loop.body) if s.domain]
        rows = [s.domain[variables(s).index(memory_order(s)[-1])] for s in nests]
        reads = [(s, r, loop.var) for s, r in zip(nests, rows, strict=True)]
        for s in tile if loop is loops[-1] else ():
            if isinstance(s, Realize):
                across = [r for r in s.domain if any(r.extent is o.extent for o in rows)]
                reads += [(s, r, var) for r in across[-1:] for var in variables(s)]
        unbound = bound_in(tile[tile.index(loop) :]) - {loop.var}
        for s, r, along in reads:
            for a in accesses(s):
                known = unbound.isdisjoint({a.func, *a.address.free, *r.extent.free})
                if (
                    known
                    and a.func not in served
                    and (fetch := _share_of_next_tile(loop, s, a, r, along, line_bytes))
                ):
                    found[loop] = (*found.get(loop, ()), fetch)
                    served.add(a.func)
    return found


def _share_of_next_tile(
    loop: For, s: Realize, a: Access, rows: Range, along: Sym, line_bytes: int
) -> For | None:
    direction, pitch = constant_slope(a.address, along), index.slope(a.address, rows.var)
    if direction not in (1, -1) or not (pitch and pitch.free):
        return None
    if a.address.funcs or loop.var in rows.extent.free:
        return None
    first = index.ZERO if direction == 1 else loop.extent
    corner = {loop.var: first, **dict.fromkeys(variables(s), index.ZERO)}
    line, per_line = Sym("line"), line_bytes // a.func.dtype.itemsize
    ahead = index.mul(rows.extent, index.add(pitch, loop.var))
    address = index.add(substitute(a.address, corner), ahead, index.mul(line, per_line))
    return For(line, index.ceil_quotient(rows.extent, per_line), (Prefetch(a.func, address),))
