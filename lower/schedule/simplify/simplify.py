"""Local clean-ups that leave every value, and every floating-point warning, as it is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from lower.analysis.accesses import is_scatter, reduced_axes
from lower.analysis.contents import bounds_of_contents
from lower.analysis.pins import has_user_schedule
from lower.analysis.safety import is_harmless
from lower.analysis.traversal import facts_after, in_domain, map_realizes, outside_in
from lower.context import Context
from lower.schedule.simplify.unflatten import unflattened
from lower.schedule.simplify.unmask import unmasked
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts, has_tests
from tracer.ir.expr import (
    FALSE,
    TRUE,
    Apply,
    Choose,
    Const,
    Expr,
    Sym,
    apply,
    choose,
    is_op,
    read,
    where,
)
from tracer.ir.program import (
    Block,
    Check,
    Definition,
    If,
    Let,
    Program,
    Realize,
    Statement,
    scalar_store,
)
from tracer.ir.rewrite import rewriter, substitute
from tracer.ir.walk import map_operands, with_axes_fixed


def drop_unit_axes(program: Program, context: Context) -> Program:
    """Give domains just the axes that matter, so that later passes can compare them."""

    def change(s: Realize, facts: Facts) -> Block:
        units = {r.var: index.ZERO for r in s.domain if r.extent is index.ONE}
        if units:
            s = with_axes_fixed(s, units)
        (d,) = s.definitions
        if d.combine and not s.domain:
            s = replace(s, definitions=(without_combine(d),))
        return (unflattened(s, facts),)

    return map_realizes(program, change)


def without_combine(d: Definition) -> Definition:
    """A Definition that combines only one value with each element, as a plain one."""
    assert d.combine is not None
    value = apply(d.combine, (d.initial or read(d.func, d.index), d.value), d.func.dtype)
    plain = Definition(d.func, d.index, value, where=d.where, pins=d.pins, loops=d.loops)
    if d.initial:
        return replace(plain, value=choose(d.where, value, d.initial), where=TRUE)
    return plain


def simplify(program: Program, context: Context) -> Program:
    aliases = find_aliases(program)
    contents = bounds_of_contents(program, aliases)
    return outside_in(program, lambda b, at: _simplified(b, at.facts.bounding(contents), aliases))


def _simplified(block: Block, facts: Facts, aliases: Aliases) -> Block:
    result: list[Statement] = []
    verdicts: dict[Sym, Expr] = {}  # of the tests that are settled
    for s in block:
        if type(s) is Check and not s.condition.free.isdisjoint(verdicts):
            s = replace(s, condition=substitute(s.condition, verdicts))
        if type(s) is Realize:
            s = _if_settled(_simplify_realize(s, facts, aliases))
        elif has_tests(s.value) if isinstance(s, Let) else type(s) in (Check, If):
            s = map_operands(s, _simplifier(facts))
        if type(s) is Let and s.value in (TRUE, FALSE):
            verdicts[s.sym] = s.value
        is_empty = type(s) is Realize and not s.definitions
        if not is_empty and not (type(s) is Check and s.condition is TRUE):
            result.append(s)
        facts = facts_after(s, facts)
    return tuple(result)


def _if_settled(s: Realize) -> Realize:
    """A test of all the points, if each is now known to pass, as a store of that answer."""
    for d in s.definitions[:1]:
        is_settled = d.combine and d.combine.idempotent and d.value is d.initial
        if is_settled and d.where is TRUE and not d.index and not has_user_schedule(d):
            return scalar_store(d.func, (), d.value, s.line)
    return s


def _simplify_realize(s: Realize, facts: Facts, aliases: Aliases) -> Realize:
    simple, definitions = _simplifier(in_domain(facts, s.domain)), []
    for old in s.definitions:
        d = map_operands(old, simple)
        # An index that lost an axis would turn a store into a reduction.
        if d.index != old.index and reduced_axes(s, d) != reduced_axes(s, old):
            d = replace(d, index=old.index)
        if d.combine and not (reduced_axes(s, d) or is_scatter(s, d, facts)):
            d = without_combine(d)
        if d.where.funcs:
            d = replace(d, value=_given(d.where)(d.value))
            d = unmasked(s, d, facts, aliases.visible(d.func))
        copies_itself = (
            not d.combine and d.func in d.value.funcs and d.value is read(d.func, d.index)
        )
        if d.initial is not None or not (d.where is FALSE or copies_itself):
            definitions.append(d)
    return s if tuple(definitions) == s.definitions else replace(s, definitions=tuple(definitions))


@lru_cache(maxsize=256)
def _simplifier(facts: Facts) -> Callable[[Expr], Expr]:
    def rule(e: Expr) -> Expr:
        if type(e) is Choose and (condition := e.args[0]).funcs:
            arms = _given(condition)(e.args[1]), e.args[2]
            # A branch on data would be mispredicted.
            return (where if is_harmless(arms, facts) else choose)(condition, *arms)
        if type(e) is Apply and e.op.name in ("less", "greater_equal", "greater"):
            e = _as_index_comparison(e, facts)
        return facts.simplify_node(e)

    return rewriter(rule, has_tests)


def _given(condition: Expr) -> Callable[[Expr], Expr]:
    """A function that drops the choices that a condition on data, known to hold, has made."""

    def rule(e: Expr) -> Expr:
        chooses = isinstance(e, Choose) or is_op(e, "where")
        return e.args[1] if chooses and e.args[0] is condition else e

    return rewriter(rule, lambda e: e is not condition and condition.funcs <= e.funcs)


def _as_index_comparison(e: Expr, facts: Facts) -> Expr:
    """Decide a comparison that inlining has turned into one between positions."""
    a, b = e.args
    if e.funcs or a.dtype != index.ZERO.dtype or b.dtype != a.dtype or not _are_positions(e):
        return e
    a, b = (b, a) if is_op(e, "greater") else (a, b)
    known = facts.decide(index.at_least(a, b) if is_op(e, "greater_equal") else index.less(a, b))
    return e if known is None else TRUE if known else FALSE


def _are_positions(e: Expr) -> bool:
    """Other int64 values may be large enough to wrap, which `Facts` does not allow for."""
    return any(a in index.AXES for a in e.args) and not any(
        isinstance(a, Const) and abs(int(a.value)) > 2**60 for a in e.args
    )
