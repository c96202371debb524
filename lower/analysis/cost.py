"""The cost model. Its unit is one vectorised addition on one element."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from lower.analysis.accesses import accesses, exprs_in, per_statement
from lower.analysis.effects import bound_in
from tracer.ir import index
from tracer.ir.expr import Apply, Choose, Expr, Read
from tracer.ir.index import Index
from tracer.ir.program import Block, Extern, For, Parallel, Realize, Statement, While
from tracer.ir.rewrite import data_nodes
from tracer.ir.walk import blocks_of, exprs_of

_SCALAR = 6  # an operation that no vector shares
_GUESS = 16  # for a length that only the turn itself finds out
_COMPLEX_FACTOR = 3
_BYTES_PER_UNIT = 3  # moved to or from the second-level cache


def node_cost(e: Expr) -> int:
    """Index arithmetic is free: it is hoisted, or done once for all lanes."""
    if type(e) is Apply and (e.funcs or e.dtype.kind in "fc"):
        return e.op.cost * (_COMPLEX_FACTOR if e.args[0].dtype.kind == "c" else 1)
    return 1 if type(e) is Read or type(e) is Choose else 0


def arithmetic(roots: Iterable[Expr]) -> int:
    return _total_cost(data_nodes(roots))


@lru_cache(maxsize=1024)
def _total_cost(nodes: tuple[Expr, ...]) -> int:
    return sum(map(node_cost, nodes))


@per_statement
def point_cost(s: Realize) -> int:
    """Arithmetic and memory traffic at one point of the domain."""
    sizes = {(a.func, a.writes): a.func.dtype.itemsize for a in accesses(s)}.values()
    traffic, widest = sum(sizes), max(sizes)
    return (
        1 + arithmetic(exprs_in(s.definitions)) * min(widest, 8) // 8 + traffic // _BYTES_PER_UNIT
    )


def work(s: Realize) -> Expr:
    return index.mul(point_cost(s), *[r.extent for r in s.domain])


@per_statement
def turn_work(loop: For | Parallel | While) -> Expr:
    """One turn of a loop, in terms of what is known before the loop starts."""
    unknown = bound_in((loop,))

    def size(extent: Expr) -> Expr:
        return index.maximum(extent, 0) if unknown.isdisjoint(extent.free) else index.of(_GUESS)

    def total(block: Block) -> Expr:
        parts = [*map(one, block)]
        fixed = sum([n for n in parts if type(n) is int])
        return index.add(fixed, *[n for n in parts if type(n) is not int])

    def one(s: Statement) -> Index:
        if type(s) is Realize and s.domain:
            points = [size(r.extent) for r in s.domain]
            return index.add(index.mul(point_cost(s), *points), 4 * _SCALAR)
        if isinstance(s, Parallel):
            return size(s.work)
        if type(s) is Extern:
            return s.routine.cost([[*map(size, window.extents)] for window in s.windows])
        if type(s) is For or type(s) is While:
            return index.mul(size(s.extent) if isinstance(s, For) else _GUESS, total(s.body))
        own = _scalar_work(s)
        return index.add(own, *map(total, blocks)) if (blocks := blocks_of(s)) else own

    return total(loop.body)


@per_statement
def _scalar_work(s: Statement) -> int:
    return _SCALAR * (1 + arithmetic(exprs_of(s)))
