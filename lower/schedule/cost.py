"""The cost model. Its unit is one vectorised addition on one element."""

from __future__ import annotations

from collections.abc import Iterable

from lower.schedule.accesses import accesses, exprs_in
from tracer.ir import index
from tracer.ir.expr import Apply, Choose, Expr, Read
from tracer.ir.program import Realize
from tracer.ir.rewrite import postorder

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
