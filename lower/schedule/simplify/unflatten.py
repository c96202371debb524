"""Giving statements over flattened arrays their axes back."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import accesses, crossed_axes, exprs_in, may_regroup
from lower.analysis.pins import has_user_schedule
from lower.context import Context
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Expr, Poly, Sym, is_op
from tracer.ir.program import Block, Range, Realize
from tracer.ir.rewrite import postorder, rewriter, substituter
from tracer.ir.walk import map_operands


def unflattened(s: Realize, facts: Facts) -> Realize:
    """A reduction can then join other stages."""
    d = s.definitions[0]
    if len(s.domain) != 1 or d.index or has_user_schedule(d) or not may_regroup(d):
        return s
    if any(a.func.ndim == 1 and s.domain[0].var in a.free for a in accesses(s)):
        return s
    while split := _split_first_axis(s, facts):
        s = split
    return s


def _is_flat(s: Realize) -> bool:
    d, extent = s.definitions[0], s.domain[0].extent if len(s.domain) == 1 else None
    return type(extent) is Poly and not d.combine and d.index == (s.domain[0].var,)


@on_statements(Realize, _is_flat)
def unflatten_transposes(
    s: Realize, facts: Facts, aliases: Aliases, context: Context
) -> Block | None:
    """What reads a flattened transpose can then go by square tiles."""
    d, *others = s.definitions
    if others or d.where is not TRUE or d.func in d.value.funcs or has_user_schedule(d):
        return None
    split = _split_first_axis(s, facts)
    return (split,) if split and crossed_axes(split) else None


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
