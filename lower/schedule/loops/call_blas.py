"""Handing a product to BLAS, where the cost model expects that to be the faster."""

from __future__ import annotations

from lower.analysis.accesses import Access, covering_axes, extent_of
from lower.analysis.products import prefers_blas, product_of
from lower.context import Context
from lower.notes import Remark
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Read, Sym, const, is_op
from tracer.ir.program import Block, Extern, Operand, Realize
from tracer.ir.rewrite import substitute
from tracer.ir.routines.table import named


@on_statements(Realize, lambda s: s.definitions[0].is_dot and product_of(s), serial=True)
def call_blas(s: Realize, facts: Facts, aliases: Aliases, context: Context) -> Block | None:
    (d,), product = s.definitions, product_of(s)
    assert product is not None
    is_whole = d.initial is const(0, d.func.dtype) and covering_axes(s.domain, d) is not None
    if product.limits or len(s.domain) > 3 or not (is_whole and is_op(d.value, "multiply")):
        return None
    reads = [Access(e.func, e.args) for e in d.value.args if isinstance(e, Read)]
    if len(reads) < 2 or not prefers_blas(s, product, context.target):
        return None
    i, j, k = product.rows, product.columns, product.depth
    left, right = sorted(reads, key=lambda a: j in a.free)
    places = (left, i, k), (right, k, j), (Access(d.func, d.index), i, j)
    matrices = [m for a, *axes in places if (m := _matrix(s, a, axes, facts))]
    if len(matrices) < 3 or not aliases.of(d.func).isdisjoint(d.value.funcs):
        return None
    context.notes.append(Remark(s.line, "the product is one call of BLAS"))
    return (Extern(named("ufuncs.matmul"), tuple(matrices), line=s.line),)


def _matrix(s: Realize, a: Access, axes: list[Sym], facts: Facts) -> Operand | None:
    """A stack of one, if BLAS can take it as it lies: with contiguous rows or columns."""
    down, across = (index.slope(a.address, var) for var in axes)
    if down is None or across is None or not (down.free | across.free).isdisjoint(axes):
        return None
    height, width = (facts.simplify(index.maximum(extent_of(s, var), 0)) for var in axes)
    by_rows = across is index.ONE and facts.at_least(down, width)
    if not (by_rows or (down is index.ONE and facts.at_least(across, height))):
        return None
    start = substitute(a.address, dict.fromkeys(axes, index.ZERO))
    return Operand(a.func, start, (index.ONE, height, width), (index.ZERO, down, across))
