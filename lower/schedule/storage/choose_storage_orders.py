"""Laying out a temporary like its operands: nobody sees the order that NumPy would give it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from lower.analysis.accesses import (
    accesses,
    contiguous_axis,
    covering_axes,
    large_axes,
    may_regroup,
    shifted_axis,
    stride_along,
    variables,
)
from lower.analysis.effects import effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place, outside_in
from lower.context import Context
from tracer.ir import index
from tracer.ir.expr import Func, Read
from tracer.ir.program import Allocate, Block, Program, Realize
from tracer.ir.redirect import renamed


def choose_storage_orders(program: Program, context: Context) -> Program:
    return outside_in(program, _choose_orders)


def _choose_orders(block: Block, place: Place) -> Block:
    free = {f for f in place.private(block) if f.ndim > 1}
    if not free:
        return block
    writers = Counter(f for s in block for f in effects(s).writes)
    free = {func for func in free if writers[func] == 1}
    for s in block:
        free -= _needs_order(s) if isinstance(s, Realize) else effects(s).funcs
    moved: dict[Func, Func] = {}
    result = []
    for s in block:
        s = renamed(s, {f: moved[f] for f in effects(s).funcs if f in moved})
        if isinstance(s, Realize) and s.definitions[0].func in free and (new := _better(s)):
            moved[s.definitions[0].func] = new
            s = renamed(s, {s.definitions[0].func: new})
        result.append(s)
    return tuple(
        replace(s, func=moved[s.func]) if isinstance(s, Allocate) and s.func in moved else s
        for s in result
    )


def _needs_order(s: Realize) -> set[Func]:
    """A reshape counts on the order that it was traced with, and a product follows it."""
    axes = variables(s)
    ordered = any(d.combine and not may_regroup(d) for d in s.definitions)
    ordered = ordered or any(map(has_user_schedule, s.definitions))
    return {
        a.func
        for a in accesses(s)
        if ordered or not all(e.free.isdisjoint(axes) or shifted_axis(e, axes) for e in a.index)
    }


def _better(s: Realize) -> Func | None:
    """The Func in the order of an operand, if none agrees with it. A plain copy is deliberate."""
    d, large = s.definitions[0], large_axes(s)
    dims = covering_axes(s.domain, d)
    *reads, write = accesses(s)
    reads = [a for a in reads if a.free.issuperset(large) and contiguous_axis(a.address, large)]
    if dims is None or not reads or (isinstance(d.value, Read) and not d.combine):
        return None
    innermost = contiguous_axis(write.address, large)
    strides = [
        {var: stride_along(a.address, var) or 0 for var in dims if var in large} for a in reads
    ]
    if innermost is None or any(
        min(found, key=found.__getitem__) is innermost for found in strides
    ):
        return None
    depth = {dim: stride_along(reads[0].address, var) or 0 for var, dim in dims.items()}
    order = sorted(range(d.func.ndim), key=lambda dim: -depth.get(dim, 0))
    return index.dense_func(d.func.name, d.func.dtype, d.func.extents, order)
