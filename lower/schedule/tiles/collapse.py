"""Joining neighbouring axes that are contiguous in every array, so that short rows fill vectors."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from lower.analysis.accesses import accesses, constant_slope, memory_order, reduced_axes
from lower.analysis.pins import pins_of
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Expr, Poly, Read, Sym, is_op
from tracer.ir.program import Range, Realize
from tracer.ir.rewrite import postorder, rewriter, substituter
from tracer.ir.walk import map_operands


def collapse_axes(s: Realize, facts: Facts) -> Realize:
    if not s.domain[1:] or any(pin.tile or pin.layout or pin.unroll for pin in pins_of(s)):
        return s
    order = memory_order(s)
    for outer in reversed(order[:-1]):
        inner = order[order.index(outer) + 1]
        if joined := _join(s, outer, inner, facts):
            s = joined
            order.remove(inner)
    return s


def _join(s: Realize, outer: Sym, inner: Sym, facts: Facts) -> Realize | None:
    """The statement over one axis for the two, which keeps the outer one's name."""
    extents = {r.var: r.extent for r in s.domain}
    length = extents[inner]
    for d in s.definitions:
        reduced = reduced_axes(s, d)
        if (outer in reduced) != (inner in reduced):
            return None
    positions = list(dict.fromkeys([a.address for a in accesses(s)]))
    if any(_breaks_rows(e, outer, inner, length) for e in positions):
        return None
    values = [e for d in s.definitions for e in (d.where, d.value)]
    limits = _limits_on(outer, inner, length, [*positions, *values])
    if limits is None:
        return None

    # The quotients cancel in every address. A limit on the outer axis is one on the joined axis.
    high = index.quotient(outer, length)
    split = substituter({outer: high, inner: index.sub(outer, index.mul(high, length))})
    scaled = {split(e): _scaled_limit(e, outer, length) for e in limits}
    rescale = rewriter(lambda e: scaled.get(e, e), lambda e: outer in e.free)
    size = index.mul(facts.simplify(index.maximum(extents[outer], 0)), length)
    domain = tuple(
        Range(outer, size) if r.var is outer else r for r in s.domain if r.var is not inner
    )
    body = map_operands(replace(s, domain=()), (lambda e: rescale(split(e))) if scaled else split)
    return replace(body, domain=domain)


def _breaks_rows(address: Expr, outer: Sym, inner: Sym, length: Expr) -> bool:
    """The usual obstacle, which is quick to see: a row does not start where the last one ends."""
    down, along = index.slope(address, outer), index.slope(address, inner)
    return down is not None and along is not None and down is not index.mul(along, length)


def _limits_on(outer: Sym, inner: Sym, length: Expr, roots: Iterable[Expr]) -> list[Expr] | None:
    """The comparisons of `outer` with a bound; None unless all else uses only the joined axis."""
    limits = []

    def enter(e: Expr) -> bool:
        if isinstance(e, Read) or not (outer in e.free or inner in e.free):
            return False
        is_limit = is_op(e, "nonnegative") and inner not in e.free
        if is_limit and constant_slope(e.args[0], outer) in (1, -1):
            limits.append(e)
            return False
        return not (isinstance(e, Poly | Sym) and _joins(e, outer, inner, length, pending))

    pending, seen = list(roots), set[Expr]()
    while pending:
        batch, pending[:] = list(pending), []
        seen.update(postorder(batch, enter))
    return None if {outer, inner} & seen else limits


def _joins(e: Expr, outer: Sym, inner: Sym, length: Expr, rest: list[Expr]) -> bool:
    """Whether a sum steps evenly along the joined axis. If so, its other parts go into `rest`."""
    long_step, remainder = index.split(e, outer)
    step, remainder = index.split(remainder, inner)
    even = step is not index.ZERO and long_step is index.mul(step, length)
    rest += [step, remainder] if even else []
    return even


def _scaled_limit(limit: Expr, outer: Sym, length: Expr) -> Expr:
    slope, bound = index.split(limit.args[0], outer)
    if slope is index.ONE:
        return index.at_least(index.add(outer, index.mul(bound, length)), 0)
    return index.less(outer, index.mul(index.add(bound, 1), length))
