"""Doing masked work at every point, where that is safe and costs less than the mask."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lower.analysis.accesses import is_scatter
from lower.analysis.cost import arithmetic
from lower.analysis.safety import is_harmless
from lower.analysis.traversal import in_domain
from tracer.ir import ops
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Apply, Const, Expr, Read, choose, const, read, where
from tracer.ir.program import Definition, Realize
from tracer.ir.rewrite import postorder, reads_in, rewriter

_MAX_SILENCED = 12  # in arithmetic


def unmasked(s: Realize, d: Definition, facts: Facts, is_visible: bool) -> Definition:
    """A Definition under a mask of data as a plain one, if that pays.

    Outside the mask, another thread may be writing to a Func that `is_visible`.
    """
    if not s.domain or (is_visible and not d.combine) or is_scatter(s, d, facts):
        return d
    inside = in_domain(facts, s.domain)
    return _neutral_outside(d, inside) if d.combine else _blended(d, inside)


def _neutral_outside(d: Definition, facts: Facts) -> Definition:
    assert d.combine is not None
    if d.func.dtype.kind == "c" or (value := _anywhere(d.value, d.where, facts)) is None:
        return d
    neutral = const(ops.identity(d.combine, d.func.dtype), d.func.dtype)
    return replace(d, value=where(d.where, value, neutral), where=TRUE)


def _blended(d: Definition, facts: Facts) -> Definition:
    """Store the old value outside the mask, if it is at hand or cheap to get.

    The processor cannot forward from a masked store, so the next load near it would stall.
    """
    element = read(d.func, d.index)
    at_hand = d.func.dtype.itemsize < 4 or element in reads_in([d.value, d.where])
    if not at_hand or any(e.funcs for e in d.index) or not is_harmless((element,), facts):
        return d
    value = _anywhere(d.value, d.where, facts) or choose(d.where, d.value, const(0, d.value.dtype))
    return replace(d, value=where(d.where, value, element), where=TRUE)


def _anywhere(value: Expr, mask: Expr, facts: Facts) -> Expr | None:
    """What equals the value under the mask, and is safe to evaluate outside it."""
    if is_harmless((value,), facts):
        return value
    if value.dtype.kind not in "fc" or arithmetic([value]) > _MAX_SILENCED:
        return None
    silenced: set[Expr] = set()  # NaN outside the mask
    for e in postorder([value], lambda e: not isinstance(e, Const)):
        if e.dtype != value.dtype:
            continue  # an index; as an operand it would fail the last test
        if isinstance(e, Read) and not any(a.funcs for a in e.args) and is_harmless((e,), facts):
            silenced.update([e] if e.free else ())
        elif e.args or isinstance(e, Read):
            if not (isinstance(e, Apply) and e.op.passes_nan and silenced & {*e.args}):
                return None
            silenced.add(e)
    nan = const(complex(np.nan, np.nan) if value.dtype.kind == "c" else np.nan, value.dtype)
    loads = {e for e in silenced if isinstance(e, Read)}
    return rewriter(lambda e: where(mask, e, nan) if e in loads else e)(value)
