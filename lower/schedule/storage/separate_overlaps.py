"""Temporaries for updates that would overwrite what they have yet to read.

After this pass the points of a domain can run in any order, scatters aside.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import (
    Access,
    accesses,
    is_conditional,
    is_scatter,
    is_small,
    memory_order,
    never_meet,
    reduced_axes,
    variables,
)
from lower.context import Context
from lower.notes import Remark
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Expr, Read, all_of, read
from tracer.ir.program import Allocate, Block, Definition, Range, Realize, Statement
from tracer.ir.rewrite import rewriter
from tracer.ir.walk import map_operands


@on_statements(Realize)
def separate_overlaps(s: Realize, facts: Facts, aliases: Aliases, context: Context) -> Block:
    if not s.domain or s.definitions[0].loops:  # the language lets no update overlap
        return (s,)
    (d,) = s.definitions
    shared = aliases.of(d.func)
    risky = [a for a in accesses(s) if not a.writes and a.func in shared]
    risky = [a for a in risky if not _reads_safely(a, s, facts)]
    if not risky:
        return (s,)
    context.notes.append(Remark(s.line, f"{d.func.name} overlaps its operands, so is buffered"))
    large = {r.var for r in s.domain if not is_small(r.extent)}
    thin = not any(large <= a.free or a.is_indirect for a in risky)
    if thin and not is_conditional(s):
        # A row or a column that is broadcast is cheaper to copy than the result.
        return with_copied_operands(s, risky, facts)
    return _buffer_result(s, facts)


def _reads_safely(a: Access, s: Realize, facts: Facts) -> bool:
    d = s.definitions[0]
    if a.func is not d.func:
        return False
    # As in `u[0] = u[k]`, a point may read the element that it writes, but no other point's.
    others = [e for pair in zip(a.index, d.index, strict=True) if len({*pair}) > 1 for e in pair]
    is_alike = all(not e.funcs and e.free.isdisjoint(variables(s)) for e in others)
    if is_alike and not reduced_axes(s, d) and not is_scatter(s, d, facts):
        return True
    if not others:
        return False
    return never_meet(a, s.domain, Access(d.func, d.index), s.domain, facts)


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
    out.append(Allocate(func, line=s.line))
    out.append(Realize(domain, (Definition(func, point, value, where=where),), line=s.line))
    return read(func, point)


def with_copied_operands(s: Realize, operands: list[Access], facts: Facts) -> Block:
    out: list[Statement] = []
    copies = {(r := read(a.func, a.index)): store_first(r, s, facts, out) for a in operands}
    swap = rewriter(lambda e: copies.get(e, e) if isinstance(e, Read) else e, lambda e: e.funcs)
    return (*out, map_operands(s, swap))


def _buffer_result(s: Realize, facts: Facts) -> Block:
    d = s.definitions[0]
    out: list[Statement] = []
    where = store_first(d.where, s, facts, out) if d.where.funcs else d.where
    point = tuple(store_first(e, s, facts, out, where) if e.funcs else e for e in d.index)
    value = store_first(d.value, s, facts, out, where) if d.value.funcs else d.value
    return (*out, replace(s, definitions=(replace(d, index=point, value=value, where=where),)))
