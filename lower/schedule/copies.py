"""Statements that several passes insert to copy an array, or to store a value ahead of its use."""

from __future__ import annotations

from lower.analysis.accesses import memory_order
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Expr, Func, all_of, choose, const, read
from tracer.ir.program import Allocate, Definition, Range, Realize, Statement


def copy_whole(goal: Func, source: Func, line: int) -> Realize:
    domain = tuple(r for r in map(Range, index.AXES, goal.extents) if r.extent is not index.ONE)
    pairs = zip(index.AXES, goal.extents, strict=False)
    point = tuple(index.ZERO if extent is index.ONE else var for var, extent in pairs)
    return Realize(domain, (Definition(goal, point, read(source, point)),), line=line)


def store_first(
    value: Expr, s: Realize, facts: Facts, out: list[Statement], where: Expr = TRUE
) -> Expr:
    """Append statements that compute part of `s` into a temporary, and give the Read of that."""
    domain = tuple(r for r in s.domain if r.var in value.free or r.var in where.free)
    reached = [index.at_least(r.extent, 1) for r in s.domain if r not in domain]
    point = tuple(r.var for r in domain)
    extents = [facts.simplify(index.maximum(r.extent, 0)) for r in domain]
    order = [point.index(var) for var in memory_order(s) if var in point]
    func = index.dense_func("buffer", value.dtype, extents, order)
    where = all_of(facts.simplify(all_of(*reached)), where)
    domain = tuple(map(Range, point, extents))
    zero = const(0, value.dtype)  # a masked store would cost more
    out.append(Allocate(func, line=s.line))
    out.append(Realize(domain, (Definition(func, point, choose(where, value, zero)),), line=s.line))
    return read(func, point)
