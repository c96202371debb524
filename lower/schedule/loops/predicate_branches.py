"""Running both arms of a short branch on data, which the processor could not predict."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.safety import is_harmless
from lower.analysis.traversal import facts_after, inside_out, map_statements
from lower.context import Context
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Expr, Func, Sym, negation, read, where
from tracer.ir.program import Allocate, Block, If, Let, Program, Realize, Statement
from tracer.ir.walk import find_all

_MAX_STATEMENTS = 12


def predicate_branches(program: Program, context: Context) -> Program:
    aliases = find_aliases(program)
    sources: dict[Sym, frozenset[Func]] = {}  # the memory that each value comes from
    for s in find_all(Let, program.body):
        sources[s.sym] = s.value.funcs.union(*filter(None, map(sources.get, s.value.free)))

    def is_erratic(condition: Expr) -> bool:
        # One on a carried scalar, such as a running maximum, soon goes one way nearly always.
        funcs = frozenset().union(*[sources.get(sym, ()) for sym in condition.free])
        return bool(funcs) and not condition.funcs and all(f.ndim for f in funcs)

    def change(s: If, facts: Facts) -> Block:
        if is_erratic(s.condition) and _is_short(s, facts):
            return _without_branch(s, aliases)
        return (s,)

    return inside_out(program, lambda block, at: map_statements(block, at.facts, change, If), If)


def _is_short(s: If, facts: Facts) -> bool:
    """Whether all that it does is cheap, and safe whichever way the condition goes."""
    if len(s.then) + len(s.otherwise) > _MAX_STATEMENTS:
        return False
    for t in (*s.then, *s.otherwise):
        if isinstance(t, Realize) and not t.domain:
            (d,) = t.definitions
            roots: tuple[Expr, ...] = (read(d.func, d.index), d.value)
            if d.combine or d.where is not TRUE or not is_harmless(roots, facts):
                return False
        elif isinstance(t, Let):
            if not is_harmless((t.value,), facts):
                return False
            facts = facts_after(t, facts)
        elif not isinstance(t, Allocate) or t.func.ndim:
            return False
    return True


def _without_branch(s: If, aliases: Aliases) -> Block:
    then, otherwise = list(s.then), list(s.otherwise)
    joined: list[Statement] = []
    while then and otherwise and (pair := _joined(s.condition, then[-1], otherwise[-1])):
        joined.insert(0, pair)
        del then[-1], otherwise[-1]
    arms = ((s.condition, then), (negation(s.condition), otherwise))
    each = [u for condition, arm in arms for t in arm for u in _only_if(condition, t, aliases)]
    return (*each, *joined)


def _joined(condition: Expr, first: Statement, second: Statement) -> Realize | None:
    """Two stores to one element, as one."""
    if not isinstance(first, Realize) or not isinstance(second, Realize):
        return None
    (a,), (b,) = first.definitions, second.definitions
    if a.func is not b.func or a.index != b.index:
        return None
    return replace(first, definitions=(replace(a, value=where(condition, a.value, b.value)),))


def _only_if(condition: Expr, s: Statement, aliases: Aliases) -> Block:
    if not isinstance(s, Realize):
        return (s,)
    (d,) = s.definitions
    if aliases.visible(d.func):  # storing the old value could undo another thread's write
        name = Sym("stored", d.value.dtype)
        masked = replace(d, value=name, where=condition)
        return Let(name, d.value, line=s.line), replace(s, definitions=(masked,))
    value = where(condition, d.value, read(d.func, d.index))
    return (replace(s, definitions=(replace(d, value=value),)),)
