"""Splitting the interior of a domain from its borders.

Piecewise definitions compare an axis with a bound. In the interior each such comparison has one
answer, so the code there has no masks and no clamps.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from lower.analysis.accesses import constant_slope, exprs_in, extent_of, typical
from lower.analysis.cost import arithmetic
from tracer.ir import index
from tracer.ir.expr import (
    FALSE,
    INDEX,
    TRUE,
    Choose,
    Expr,
    Sym,
    all_of,
    any_of,
    conjuncts,
    is_op,
    negation,
)
from tracer.ir.program import Definition, Realize
from tracer.ir.records import record
from tracer.ir.rewrite import postorder, rewriter, substituter
from tracer.ir.walk import map_operands

_MOST_COPIED = 100  # the arithmetic of a loop that may be written out once more


@record(frozen=True)
class Interior:
    definitions: tuple[Definition, ...]  # as they are where all limits hold
    limits: tuple[Expr, ...]  # each is at least 0 there, and has a slope of 1 or -1 in the axis
    is_half: bool = False  # its one limit may well lie in the middle, as where arrays are joined


def find_interior(
    s: Realize, axis: Sym, outer: Collection[Sym], other_half: bool = False
) -> Interior:
    """`outer` are the axes whose loops enclose that of `axis`; a limit may depend on those too."""
    nodes = postorder(exprs_in(s.definitions), lambda e: axis in e.free)
    if not any(map(_is_comparison, nodes)):
        return Interior(s.definitions, ())
    inner = {r.var for r in s.domain} - {axis, *outer}
    at_centre = substituter({r.var: index.of(typical(r.extent) // 2) for r in s.domain})
    limits: dict[Expr, int] = {}  # each with a guess at how far it is from the centre

    def settle(gap: Expr) -> bool | None:
        if gap.funcs or constant_slope(gap, axis) not in (1, -1) or inner & gap.free:
            return None
        usual = typical(at_centre(gap))  # a guess, which decides speed alone
        if usual == 0 and index.at_least(0, gap) in nodes:
            return None  # the interior would be a mere diagonal
        holds = (usual >= 0) != other_half
        limits[gap if holds else index.sub(-1, gap)] = abs(usual)
        return holds

    def rule(e: Expr) -> Expr:
        if is_op(e, "nonnegative") and (holds := settle(e.args[0])) is not None:
            return TRUE if holds else FALSE
        if _is_comparison(e) and e.dtype == INDEX:
            if (first_is_greater := settle(index.sub(*e.args))) is not None:
                return e.args[first_is_greater != is_op(e, "maximum")]
        elif is_op(e, "logical_and") and e.args[0].dtype.kind == "b":
            return all_of(*e.args)
        elif is_op(e, "logical_or") and e.args[0].dtype.kind == "b":
            return any_of(*e.args)
        return e

    inside = map_operands(replace(s, domain=()), rewriter(rule, lambda e: axis in e.free))
    is_half = len(limits) == 1 and 4 * max(limits.values()) < typical(extent_of(s, axis))
    is_short = is_half and arithmetic(exprs_in(s.definitions)) <= _MOST_COPIED
    return Interior(inside.definitions, tuple(limits), is_short)


def usual_case(s: Realize, outer: Collection[Sym]) -> tuple[Expr, tuple[Definition, ...]]:
    """A condition on the outer axes that most rows meet, and the Definitions in those rows."""
    roots = exprs_in(s.definitions)
    if arithmetic(roots) > _MOST_COPIED:
        return TRUE, s.definitions
    inner = {r.var for r in s.domain}.difference(outer)
    at_centre = substituter({r.var: index.of(typical(r.extent) // 2) for r in s.domain})
    tests = [c for e in postorder(roots) if isinstance(e, Choose) for c in conjuncts(e.args[0])]
    tests += [c for d in s.definitions for c in conjuncts(d.where)]
    guesses = {
        c: typical(at_centre(c.args[0])) >= 0
        for c in tests
        if is_op(c, "nonnegative") and not c.funcs and inner.isdisjoint(c.free)
    }

    def rule(e: Expr) -> Expr:
        if e in guesses:
            return TRUE if guesses[e] else FALSE
        return all_of(*e.args) if is_op(e, "logical_and") and e.args[0].dtype.kind == "b" else e

    usual = map_operands(replace(s, domain=()), rewriter(rule)).definitions
    return all_of(*[c if holds else negation(c) for c, holds in guesses.items()]), usual


def _is_comparison(e: Expr) -> bool:
    clamps = e.dtype == INDEX and (is_op(e, "minimum") or is_op(e, "maximum"))
    # Only a clamp of a position: data may wrap around, which index arithmetic does not allow for.
    return (is_op(e, "nonnegative") or (clamps and all(map(_is_position, e.args)))) and not e.funcs


def _is_position(e: Expr) -> bool:
    return abs(typical(e)) < 2**60
