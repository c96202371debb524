"""Temporaries for updates that would overwrite what they have yet to read.

After this pass the points of a domain can run in any order, scatters aside.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import (
    Access,
    accesses,
    as_regular,
    is_conditional,
    is_scatter,
    is_small,
    never_meet,
    reduced_axes,
    variables,
)
from lower.analysis.packings import increasing_tables
from lower.analysis.traversal import map_realizes
from lower.context import Context
from lower.notes import Remark
from lower.schedule.copies import store_first
from lower.schedule.passes import on_statements
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Func, Read, read
from tracer.ir.program import Block, For, Program, Realize, Statement
from tracer.ir.rewrite import rewriter
from tracer.ir.walk import contains, map_operands


def separate_overlaps(program: Program, context: Context) -> Program:
    if contains(For, program.body) and (tables := increasing_tables(program.body)):
        program = map_realizes(program, lambda s, _: (_through(tables, s),))
    return _separate(program, context)


def _through(tables: set[Func], s: Realize) -> Realize:
    """A store through positions that all differ, as `a[rows] = ...` under a mask, is no scatter."""
    point = s.definitions[0].index
    ranks = tuple(e.args[0] if isinstance(e, Read) and e.func in tables else e for e in point)
    return as_regular(s) if s.domain and ranks != point and {*variables(s)} <= {*ranks} else s


@on_statements(Realize)
def _separate(s: Realize, facts: Facts, aliases: Aliases, context: Context) -> Block:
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
