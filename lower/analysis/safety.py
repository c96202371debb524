"""Whether an expression is cheap and safe to evaluate where its value is not wanted."""

from __future__ import annotations

from collections.abc import Callable

from tracer.ir import index, ops
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Apply, Const, Expr, Read, Sym
from tracer.ir.rewrite import postorder

_MAX_SPECULATED = 8  # nodes


def is_harmless(roots: tuple[Expr, ...], facts: Facts) -> bool:
    """Whether these are cheap, and safe to evaluate at every point."""
    nodes = postorder(roots, lambda e: e.args or isinstance(e, Read))
    if len(nodes) > _MAX_SPECULATED:
        return False
    for e in nodes:
        if isinstance(e, Read):
            bounds = zip(e.args, e.func.extents, strict=True)
            inside = all(facts.decide(index.within(i, 0, n)) for i, n in bounds)
            if e.func in facts.maybe_unallocated or not inside:
                return False
        elif isinstance(e, Apply) and not _is_harmless_op(e):
            return False
    return True


def is_quiet(root: Expr, along: Sym) -> bool:
    """Whether skipping all but the first points of an axis could lose no floating-point warning."""
    computed = (e for e in postorder([root], lambda e: along in e.free) if isinstance(e, Apply))
    return all(e.op is ops.QUOTIENT or _is_harmless_op(e) for e in computed)


def is_silenced(value: Expr, outside: Callable[[Expr], Expr], facts: Facts) -> bool:
    """Whether it is safe to evaluate outside a mask, where `outside` turns operands into NaN."""
    nans: set[Expr] = set()
    for e in postorder([value]):
        is_passed = isinstance(e, Apply) and e.op.passes_nan and not nans.isdisjoint(e.args)
        if isinstance(e, Read) and not is_harmless((e,), facts):
            return False
        if isinstance(e, Apply) and not (is_passed or _is_harmless_op(e)):
            return False
        if is_passed or (isinstance(known := outside(e), Const) and known.value != known.value):
            nans.add(e)
    return True


def _is_harmless_op(e: Apply) -> bool:
    exact = e.op.cost <= 1 and all(a.dtype.kind in "biu" for a in e.args)
    return e.op.harmless or (exact and e.dtype.char != "e")
