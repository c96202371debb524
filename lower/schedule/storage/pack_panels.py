"""Running a product panel by panel, from a copy of its operand that lies as the lanes read it.

A panel is a few vectors wide, whatever the operand's strides. The last one is filled up with
copies of its last column, so no block needs a mask and none can raise a new floating-point error.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from lower.analysis.accesses import accesses, as_regular, extent_of, stride_along, window
from lower.analysis.products import (
    LEAST_WINDOW,
    Product,
    block_rows,
    panel_width,
    product_of,
    unslid,
)
from lower.context import Context
from lower.notes import Remark
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Expr, Func, Sym, all_of, read, where
from tracer.ir.program import Allocate, Block, Definition, For, If, Let, Range, Realize, Statement
from tracer.ir.rewrite import rewriter, substituter
from tracer.ir.walk import map_operands, with_axes_fixed

_DEPTH = 256  # of a panel that stays in the first-level cache
_MOST_BLOCKS = 64  # along the depth; their sums are added one by one, so the error grows with them


@on_statements(Realize, product_of)
def pack_panels(s: Realize, facts: Facts, aliases: Aliases, context: Context) -> Block:
    product = product_of(s)
    assert product is not None
    context.notes.append(Remark(s.line, "the product runs in register blocks, panel by panel"))
    width = panel_width(s, context.target)
    if not product.slide:
        return _by_panels(s, product, width)
    fills, started = _with_fills_apart(s, product)
    panels = _by_panels(unslid(started, *product.slide), product, width)
    least = 1 if context.options.tile else LEAST_WINDOW
    is_long = index.at_least(extent_of(s, product.slide[0]), least)
    return (If(is_long, (*fills, *panels), (s,), line=s.line),)


def _with_fills_apart(s: Realize, product: Product) -> tuple[list[Realize], Realize]:
    kept = tuple(r for r in s.domain if r.var is not product.depth)
    starts = [Definition(d.func, d.index, d.initial) for d in s.definitions if d.initial]
    rest = replace(s, definitions=tuple(replace(d, initial=None) for d in s.definitions))
    return [Realize(kept, (d,), line=s.line) for d in starts], rest


def _by_panels(s: Realize, product: Product, width: int) -> Block:
    for r in s.domain:
        if r.var not in (product.rows, product.columns, product.depth):  # a stack of products
            counter = Sym("matrix")
            one = with_axes_fixed(s, {r.var: counter})
            limits = tuple(map(substituter({r.var: counter}), product.limits))
            body = _by_panels(one, product._replace(limits=limits), width)
            return (For(counter, r.extent, body, line=s.line),)

    kept = tuple(r for r in s.domain if r.var is not product.depth)
    fills, s = _with_fills_apart(s, product)
    step, block, depth = Sym("panel_depth"), Sym("block"), Sym("depth")
    terms, start = extent_of(s, product.depth), index.mul(block, step)
    part, product = _window(s, product, product.depth, start, depth)
    copies, part = _with_rows_copied(part, product)
    panel, used, total = Sym("panel"), Sym("columns"), extent_of(s, product.columns)
    first = index.mul(panel, width)
    one_panel = (
        Let(used, index.minimum(index.sub(total, first), width), line=s.line),
        *_one_panel(*_window(part, product, product.columns, first, used), width),
    )
    one_block = (
        Let(depth, index.minimum(index.sub(terms, start), step), line=s.line),
        *copies,
        For(panel, index.ceil_quotient(total, width), one_panel, line=s.line),
    )
    blocks = (
        Let(step, index.maximum(index.quotient(terms, _MOST_BLOCKS), _DEPTH), line=s.line),
        For(block, index.ceil_quotient(terms, step), one_block, line=s.line),
    )
    return *fills, If(all_of(*[index.at_least(r.extent, 1) for r in kept]), blocks, line=s.line)


def _window(
    s: Realize, product: Product, var: Sym, start: Expr, length: Expr
) -> tuple[Realize, Product]:
    limits = tuple(map(substituter({var: index.add(var, start)}), product.limits))
    return window(s, var, start, length), product._replace(limits=limits)


def _with_rows_copied(s: Realize, product: Product) -> tuple[Block, Realize]:
    """An operand that is walked across its rows would take a cache line for each term."""
    i, k = product.rows, product.depth
    crosswise = [a for a in accesses(s) if {i, k} <= a.free and stride_along(a.address, k) != 1]
    if not crosswise or product.is_ragged or product.limits[1:]:  # it might read beyond the terms
        return (), s
    domain = tuple(Range(var, extent_of(s, var)) for var in (i, k))
    copies: list[Statement] = []
    swaps: dict[Expr, Expr] = {}
    for a in crosswise:
        rows = index.dense_func("rows", a.func.dtype, [r.extent for r in domain])
        swaps[element := read(a.func, a.index)] = read(rows, (i, k))
        copy = Realize(domain, (Definition(rows, (i, k), element),), line=s.line)
        if product.limits:
            axis, first, _, _, end = _segments(s, product)
            copy = window(copy, axis, first, index.sub(end, first))
        copies += Allocate(rows, line=s.line), as_regular(copy)
    return tuple(copies), map_operands(s, rewriter(lambda e: swaps.get(e, e)))


def _segments(s: Realize, product: Product) -> tuple[Sym, Expr, Expr, Expr, Expr]:
    """The axis that the limits bound, and four places along it.

    From the first to the last there are some terms, and between the other two none is missing.
    """
    axis, other = (product.depth, product.rows) if product.is_ragged else product[:2]
    extent, last = extent_of(s, axis), index.sub(extent_of(s, other), 1)
    first, low, high, end = index.ZERO, index.ZERO, extent, extent
    for limit in product.limits:
        slope, rest = index.split(limit, axis)
        ends = [substituter({other: place})(rest) for place in (index.ZERO, last)]
        least, most = index.minimum(*ends), index.maximum(*ends)
        if slope is index.ONE:
            first, low = (
                index.maximum(a, index.sub(0, b)) for a, b in ((first, most), (low, least))
            )
        else:
            high, end = (index.minimum(a, index.add(b, 1)) for a, b in ((high, least), (end, most)))
    return axis, first, low, high, end


def _one_panel(s: Realize, product: Product, width: int) -> Block:
    if not product.limits:
        return _packed(s, product, width)
    if not product.is_ragged:
        whole = product._replace(limits=())
        return _by_segments(s, product, block_rows(s), lambda part: _packed(part, whole, width))
    axis, first, _, _, end = _segments(s, product)
    start, depth = Sym("start"), Sym("depth")
    used = _window(s, product, axis, start, depth)
    return Let(start, first), Let(depth, index.sub(end, start)), *_packed(*used, width)


def _by_row_blocks(s: Realize, product: Product) -> Block:
    """The rows of a register block have all terms in common but a few at either end."""
    block, used, height = Sym("rows"), Sym("height"), extent_of(s, product.rows)
    first = index.mul(block, rows := block_rows(s))
    body = (
        Let(used, index.minimum(index.sub(height, first), rows)),
        *_by_segments(*_window(s, product, product.rows, first, used), 1, lambda part: (part,)),
    )
    return (For(block, index.ceil_quotient(height, rows), body, line=s.line),)


def _by_segments(
    s: Realize, product: Product, step: int, dense: Callable[[Realize], Block]
) -> Block:
    """Where an edge crosses the nest, it runs as it was, masked. The rest has whole steps."""
    axis, first, low, high, end = _segments(s, product)
    start, length, side, origin, count = map(Sym, ("start", "length", "side", "origin", "length"))
    whole = index.quotient(index.maximum(index.sub(high, start), 0), step)
    unmasked = replace(s, definitions=tuple(replace(d, where=TRUE) for d in s.definitions))
    is_before, stop = index.less(side, 1), index.add(start, length)
    sides = (
        Let(origin, where(is_before, first, stop)),
        Let(count, index.sub(where(is_before, index.minimum(start, end), end), origin)),
        window(s, axis, origin, count),
        If(is_before, dense(window(unmasked, axis, start, length))),
    )
    return (
        Let(start, low),
        Let(length, index.mul(whole, step)),
        For(side, index.of(2), sides, line=s.line),
    )


def _packed(s: Realize, product: Product, width: int) -> Block:
    i, j, k, line = product.rows, product.columns, product.depth, s.line
    height, used, depth = (extent_of(s, var) for var in (i, j, k))
    rows, terms, across = Range(i, height), Range(k, depth), Range(j, index.of(width))

    def copied_in(scratch: Func, outer: Range, value: Expr) -> Block:
        spare = Range(j, index.sub(width, used))
        last = read(scratch, (outer.var, index.sub(used, 1)))
        padding = Definition(scratch, (outer.var, index.add(j, used)), last)
        copy = Definition(scratch, (outer.var, j), value)
        return (
            Realize((outer, Range(j, used)), (copy,), line=line),
            If(index.less(used, width), (Realize((outer, spare), (padding,), line=line),)),
        )

    operands = [read(a.func, a.index) for a in accesses(s) if {j, k} <= a.free and not a.writes]
    panels = {e: index.dense_func("panel", e.dtype, (depth, across.extent)) for e in operands}
    sums = {
        d: index.dense_func(d.func.name, d.func.dtype, (height, across.extent))
        for d in s.definitions
    }
    clamp = substituter({j: index.minimum(j, index.sub(used, 1))})
    swaps = {clamp(e): read(panel, (k, j)) for e, panel in panels.items()}
    from_panels = rewriter(lambda e: swaps.get(e, e))
    updates = tuple(
        replace(d, func=total, index=(i, j), value=from_panels(clamp(d.value)), regular=True)
        for d, total in sums.items()
    )
    kernel = Realize((rows, terms, across), updates, line=line)
    results = tuple(Definition(d.func, d.index, read(sums[d], (i, j)), regular=True) for d in sums)
    body = (
        *(Allocate(func, line=line) for func in (*panels.values(), *sums.values())),
        *(t for d, total in sums.items() for t in copied_in(total, rows, read(d.func, d.index))),
        *(t for e, panel in panels.items() for t in copied_in(panel, terms, e)),
        *(_by_row_blocks(kernel, product) if product.limits else (kernel,)),
        Realize((rows, Range(j, used)), results, line=line),
    )
    return (If(all_of(index.at_least(height, 1), index.at_least(depth, 1)), body, line=line),)
