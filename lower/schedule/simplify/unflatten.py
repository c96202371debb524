"""Giving a reduction over flattened arrays its axes back, so that it can join other stages."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import accesses, exprs_in, may_regroup
from lower.analysis.pins import has_user_schedule
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Expr, Sym, is_op
from tracer.ir.program import Range, Realize
from tracer.ir.rewrite import postorder, rewriter, substituter
from tracer.ir.walk import map_operands


def unflattened(s: Realize, facts: Facts) -> Realize:
    d = s.definitions[0]
    if len(s.domain) != 1 or d.index or has_user_schedule(d) or not may_regroup(d):
        return s
    if any(a.func.ndim == 1 and s.domain[0].var in a.free for a in accesses(s)):
        return s
    while split := _split_first_axis(s, facts):
        s = split
    return s


def _split_first_axis(s: Realize, facts: Facts) -> Realize | None:
    (axis, *others), roots = s.domain, exprs_in(s.definitions)
    nodes = postorder(roots, lambda e: axis.var in e.free)
    rows = [e for e in nodes if is_op(e, "quotient") and e.args[0] is axis.var]
    if len(rows) != 1 or not isinstance(length := rows[0].args[1], Sym):
        return None
    count, rest = index.split(axis.extent, length)
    if rest is not index.ZERO or not facts.at_least(length, 0):
        return None
    outer, inner = Sym("row"), Sym("column")
    name_row = rewriter(lambda e: outer if e is rows[0] else e, lambda e: axis.var in e.free)
    spread = substituter({axis.var: index.add(index.mul(outer, length), inner)})

    def change(e: Expr) -> Expr:
        return spread(name_row(e))

    domain = (Range(outer, count), Range(inner, length), *others)
    return replace(map_operands(replace(s, domain=()), change), domain=domain)
