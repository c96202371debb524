"""Statements that several passes insert to copy an array."""

from __future__ import annotations

from tracer.ir import index
from tracer.ir.expr import Func, read
from tracer.ir.program import Definition, Range, Realize


def copy_whole(goal: Func, source: Func, line: int) -> Realize:
    domain = tuple(r for r in map(Range, index.AXES, goal.extents) if r.extent is not index.ONE)
    pairs = zip(index.AXES, goal.extents, strict=False)
    point = tuple(index.ZERO if extent is index.ONE else var for var, extent in pairs)
    return Realize(domain, (Definition(goal, point, read(source, point)),), line=line)
