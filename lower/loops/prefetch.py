"""Fetching ahead for a recurrence that runs along the contiguous axis.

Its tile reads many short rows side by side, a pattern that the processor does not foresee. So each
turn asks for its share of the next tile's rows, in the order in which they lie in memory.
"""

from __future__ import annotations

from lower.loops.ir import Prefetch
from lower.schedule.accesses import accesses, memory_order
from lower.schedule.effects import bound_in
from tracer.ir import index
from tracer.ir.expr import Func, Sym
from tracer.ir.program import Block, For, Realize
from tracer.ir.rewrite import substitute
from tracer.ir.walk import statements_in

_CACHE_LINE = 64


def prefetch_next_tile(loop: For) -> Block:
    inner = bound_in(loop.body)
    found: dict[Func, For] = {}
    for s in statements_in(loop.body):
        if not isinstance(s, Realize) or not s.domain:
            continue
        across = memory_order(s)[-1]
        (rows,) = (r.extent for r in s.domain if r.var is across)
        for a in accesses(s):
            step, pitch = index.slope(a.address, loop.var), index.slope(a.address, across)
            direction = step and index.static(step)
            known = inner.isdisjoint({a.func, *a.free, *rows.free}) and loop.var not in rows.free
            if direction in (1, -1) and pitch and pitch.free and known and not a.address.funcs:
                first = 0 if direction == 1 else loop.extent
                corner = {loop.var: index.of(first), **{r.var: index.ZERO for r in s.domain}}
                line, per_line = Sym("line"), _CACHE_LINE // a.func.dtype.itemsize
                ahead = index.mul(rows, index.add(pitch, loop.var))
                address = index.add(substitute(a.address, corner), ahead, index.mul(line, per_line))
                lines = index.ceil_quotient(rows, per_line)
                found.setdefault(a.func, For(line, lines, (Prefetch(a.func, address),)))
    return tuple(found.values())
