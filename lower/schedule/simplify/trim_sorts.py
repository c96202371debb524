"""Asking an `argsort` only for the positions that are read, as in `np.argsort(d)[:k]`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from lower.analysis.accesses import accesses
from lower.analysis.effects import bound_in, effects
from lower.analysis.traversal import Place, allocates
from lower.context import Context
from lower.schedule.passes import on_blocks
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.intervals import Interval, hull, interval, up_to
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.program import Block, Extern, For, Realize, Statement
from tracer.ir.rewrite import reads_in
from tracer.ir.walk import blocks_of, exprs_of


def _is_argsort(s: Statement) -> bool:
    return isinstance(s, Extern) and s.routine.name == "order.argsort"


@on_blocks(_is_argsort)
def trim_sorts(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    return tuple(
        _trimmed(s, block[k + 1 :])
        if isinstance(s, Extern) and _is_argsort(s) and _is_local(s, block, place)
        else s
        for k, s in enumerate(block)
    )


def _is_local(s: Extern, block: Block, place: Place) -> bool:
    order = s.outputs[0].func
    return allocates(block, order) and order not in place.used_later


def _trimmed(s: Extern, later: Block) -> Extern:
    order = s.outputs[0].func
    if any(order in effects(t).exposes or order in effects(t).writes for t in later):
        return s
    if not (spans := list(_spans(later, order, {}))):
        return s
    low, high = hull(spans)
    unknown = bound_in(later)
    if low is None or high is None or not unknown.isdisjoint(low.free | high.free):
        return s
    *others, _, count = s.arguments
    assert isinstance(count, Expr)
    ends = index.clamp(low, 0, count), index.clamp(index.add(high, 1), 0, count)
    return s if low.funcs or high.funcs else replace(s, arguments=(*others, *ends))


def _spans(block: Block, order: Func, ranges: Mapping[Sym, Interval]) -> Iterator[Interval]:
    """The positions along its last dimension that each read of the Func may reach."""
    for s in (s for s in block if order in effects(s).reads):
        if isinstance(s, Realize):
            inside = {**ranges, **{r.var: up_to(r.extent) for r in s.domain}}
            yield from (interval(a.index[-1], inside) for a in accesses(s) if a.func is order)
            continue
        yield from (interval(r.args[-1], ranges) for r in reads_in(exprs_of(s)) if r.func is order)
        counter = {s.var: up_to(s.extent)} if isinstance(s, For) else {}
        for body in blocks_of(s):
            yield from _spans(body, order, {**ranges, **counter})
