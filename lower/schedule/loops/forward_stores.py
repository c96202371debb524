"""Keeping in a register the element that one turn of a scalar loop stores and the next one reads.

In `y[i] = a * y[i - 1] + x[i]`, the way through memory takes longer than the arithmetic.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from typing import cast

from lower.analysis.effects import bound_in, effects, own_effects
from lower.analysis.packings import stored_by
from lower.analysis.safety import is_harmless
from lower.analysis.traversal import in_domain
from lower.context import Context
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Expr, Func, Read, Sym, all_of, choose, const, read, where
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    For,
    Let,
    Parallel,
    Range,
    Realize,
    Statement,
    While,
    scalar_store,
)
from tracer.ir.rewrite import rewriter, substitute
from tracer.ir.walk import map_all_operands, map_operands, statements_in

_MOST_STATEMENTS = 96  # a longer turn has other work to do meanwhile, and no register to spare


def _is_scalar_loop(s: For) -> bool:
    for count, t in enumerate(statements_in(s.body)):
        repeats = isinstance(t, For | While | Parallel) or (isinstance(t, Realize) and t.domain)
        if repeats or count >= _MOST_STATEMENTS:
            return False
    return True


@on_statements(For, _is_scalar_loop)
def forward_stores(s: For, facts: Facts, aliases: Aliases, context: Context) -> Block:
    ahead: list[Statement] = []
    if (body := _with_updates_joined(s.body, aliases)) != s.body:
        s = replace(s, body=body)
    for position in reversed(range(len(s.body))):
        if previous := _stored_a_turn_ago(s, s.body[position], aliases, facts):
            cell = index.dense_func(previous.func.name, previous.dtype)
            if changed := _through_cell(s.body, position, previous, cell):
                first = _at_first(s, previous, facts)
                ahead += Allocate(cell), scalar_store(cell, (), first, s.line)
                s = replace(s, body=changed)
    return (*ahead, s)


def _with_updates_joined(body: Block, aliases: Aliases) -> Block:
    """`x[i] += a` and then `x[i] /= b` store only once."""
    result = list(body)
    for start, stop in pairwise(k for k, s in enumerate(body) if type(s) is not Let):
        first, d = stored_by(result[start]), stored_by(result[stop])
        if not (first and d and d.index and first.where is d.where is TRUE):
            continue
        if (element := read(d.func, d.index)) is read(first.func, first.index):
            name = Sym("stored", element.dtype)
            named = rewriter(lambda e: e, lambda e: e.funcs, {element: name})
            rest = [map_operands(s, named) for s in result[start + 1 : stop + 1]]
            if all(aliases.of(d.func).isdisjoint(effects(s).reads) for s in rest):
                result[start : stop + 1] = Let(name, first.value, line=body[start].line), *rest
    return tuple(result)


def _stored_a_turn_ago(loop: For, s: Statement, aliases: Aliases, facts: Facts) -> Read | None:
    """The element that a store set, or left, in the turn before, if nothing else can change it."""
    if not isinstance(s, Realize) or len(s.definitions) > 1:
        return None
    (d,) = s.definitions
    # Loading a float16 converts it, which may raise a flag.
    if d.combine or d.where.funcs or not d.index or d.func.dtype.char == "e":
        return None
    inside = bound_in(loop.body)
    if d.func in inside or d.func in facts.maybe_unallocated:
        return None
    if any(e.funcs or not inside.isdisjoint(e.free) for e in d.index):
        return None
    in_turn = in_domain(facts, (Range(loop.var, loop.extent),))
    if d.where is not TRUE and not is_harmless((read(d.func, d.index), d.value), in_turn):
        return None
    if not is_harmless(d.index, facts):  # it will be evaluated for the turn before the first
        return None
    inner = statements_in(loop.body)
    others = (own_effects(t) for t in inner if t is not s and not _in_other_row(t, d, loop.var))
    if any(aliases.of(d.func) & (t.writes | t.exposes) for t in others):
        return None
    return cast(Read, substitute(read(d.func, d.index), {loop.var: index.sub(loop.var, 1)}))


def _in_other_row(s: Statement, d: Definition, counter: Sym) -> bool:
    """Whether it stores to the same Func, but in no turn to an element that `d` does in any."""
    return isinstance(s, Realize) and all(
        other.func is d.func
        and any(
            counter not in a.free and index.static(index.sub(a, b))
            for a, b in zip(d.index, other.index, strict=True)
        )
        for other in s.definitions
    )


def _through_cell(body: Block, position: int, previous: Expr, cell: Func) -> Block | None:
    """The body with the cell in place of that element, up to the store; None if none reads it."""
    kept = read(cell)
    uses = rewriter(lambda e: kept if e is previous else e)
    *before, store = changed = [map_all_operands(s, uses) for s in body[: position + 1]]
    if not any(cell in effects(s).reads for s in changed):
        return None
    assert isinstance(store, Realize)
    (d,) = store.definitions
    is_computed = d.value.args or d.value.funcs
    copy = replace(store, definitions=(replace(d, value=kept),)) if is_computed else store
    value = where(d.where, d.value, read(d.func, d.index))
    return *before, scalar_store(cell, (), value, store.line), copy, *body[position + 1 :]


def _at_first(loop: For, previous: Expr, facts: Facts) -> Expr:
    """An element outside its array is one that the first turn does not get to read."""
    first = cast(Read, substitute(previous, {loop.var: index.ZERO}))
    bounds = (index.within(i, 0, n) for i, n in zip(first.args, first.func.extents, strict=True))
    exists = facts.simplify(all_of(index.at_least(loop.extent, 1), *bounds))
    return choose(exists, first, const(0, first.dtype))
