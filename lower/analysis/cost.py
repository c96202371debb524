"""The cost model. Its unit is one vectorised addition on one element."""

from __future__ import annotations

from collections.abc import Iterable

from lower.analysis.accesses import accesses, exprs_in
from lower.analysis.effects import bound_in
from tracer.ir import index
from tracer.ir.expr import Apply, Choose, Expr, Read
from tracer.ir.program import Block, Extern, For, Parallel, Realize, Statement, While
from tracer.ir.rewrite import postorder
from tracer.ir.walk import blocks_of, exprs_of

_SCALAR = 6  # an operation that no vector shares
_GUESS = 16  # for a length that only the turn itself finds out
_COMPLEX_FACTOR = 3
_BYTES_PER_UNIT = 3  # moved to or from the second-level cache


def node_cost(e: Expr) -> int:
    """Index arithmetic is free: it is hoisted, or done once for all lanes."""
    if isinstance(e, Apply) and (e.funcs or e.dtype.kind in "fc"):
        return e.op.cost * (_COMPLEX_FACTOR if e.args[0].dtype.kind == "c" else 1)
    return int(isinstance(e, Read | Choose))


def arithmetic(roots: Iterable[Expr]) -> int:
    return sum(map(node_cost, postorder(roots)))


def point_cost(s: Realize) -> int:
    """Arithmetic and memory traffic at one point of the domain."""
    traffic = sum(
        size for _, _, size in {(a.func, a.writes, a.func.dtype.itemsize) for a in accesses(s)}
    )
    widest = max(a.func.dtype.itemsize for a in accesses(s))
    return (
        1 + arithmetic(exprs_in(s.definitions)) * min(widest, 8) // 8 + traffic // _BYTES_PER_UNIT
    )


def work(s: Realize) -> Expr:
    return index.mul(point_cost(s), *[r.extent for r in s.domain])


def turn_work(loop: For | Parallel | While) -> Expr:
    """One turn of a loop, in terms of what is known before the loop starts."""
    unknown = bound_in((loop,))

    def size(extent: Expr) -> Expr:
        return index.maximum(extent, 0) if unknown.isdisjoint(extent.free) else index.of(_GUESS)

    def total(block: Block) -> Expr:
        return index.add(*map(one, block))

    def one(s: Statement) -> Expr:
        if isinstance(s, Realize) and s.domain:
            points = [size(r.extent) for r in s.domain]
            return index.add(index.mul(point_cost(s), *points), 4 * _SCALAR)
        if isinstance(s, Parallel):
            return size(s.work)
        if isinstance(s, Extern):
            return s.routine.cost([[*map(size, window.extents)] for window in s.windows])
        if isinstance(s, For | While):
            return index.mul(size(s.extent) if isinstance(s, For) else _GUESS, total(s.body))
        return index.add(_SCALAR * (1 + arithmetic(exprs_of(s))), *map(total, blocks_of(s)))

    return total(loop.body)
