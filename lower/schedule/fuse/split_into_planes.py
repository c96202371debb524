"""Taking a statement plane by plane, where it reads a temporary that was built that way.

Each plane then has the shape of the stages that made it, and can share their loops.
"""

from __future__ import annotations

from collections import Counter

from lower.analysis.accesses import SHORT, accesses, is_scatter, large_axes, memory_order
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place, map_statements, outside_in
from lower.context import Context
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Const, Func
from tracer.ir.program import Block, Program, Realize, Statement
from tracer.ir.walk import statements_in, with_axes_fixed


def split_into_planes(program: Program, context: Context) -> Program:
    """It counts on `separate_overlaps`: the points of a domain can run in any order."""
    if not any(map(_plane_of, statements_in(program.body))):
        return program
    return outside_in(program, _split_readers)


def _plane_of(s: Statement) -> Func | None:
    """The Func, if the statement fills a large part of it at one leading index."""
    if not isinstance(s, Realize) or not large_axes(s):
        return None
    d = s.definitions[0]
    return d.func if d.index and isinstance(d.index[0], Const) and not d.combine else None


def _split_readers(block: Block, place: Place) -> Block:
    counts = Counter(map(_plane_of, block))
    stacked = {
        f for f in place.private(block) if counts[f] > 1 and index.static(f.extents[0]) == counts[f]
    }

    def change(s: Statement, facts: Facts) -> Block:
        if not isinstance(s, Realize) or len(s.domain) < 2:
            return (s,)
        d, outer = s.definitions[0], memory_order(s)[0]
        (count,) = (index.static(r.extent) or 0 for r in s.domain if r.var is outer)
        follows = any(a.func in stacked and a.index[0] is outer for a in accesses(s))
        plain = not (d.combine or has_user_schedule(d) or is_scatter(s, d, facts))
        if not (follows and plain and 0 < count <= SHORT):
            return (s,)
        return tuple(with_axes_fixed(s, {outer: index.of(k)}) for k in range(count))

    return map_statements(block, place.facts, change) if stacked else block
