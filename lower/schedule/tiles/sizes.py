"""Tile sizes, as expressions: they follow the extents at run time, but never the thread count."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod

from lower.analysis.accesses import (
    accesses,
    crossed_axes,
    large_axes,
    memory_order,
    reduced_axes,
    stride_along,
    variables,
)
from lower.analysis.cost import point_cost
from lower.analysis.products import BLOCK_ROWS, product_of, register_block
from lower.context import Context, TilePlan
from lower.schedule.tiles.halos import Group
from lower.schedule.tiles.nests import GroupNest
from lower.schedule.tiles.sliding import Ring, find_rings
from lower.target import Target
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Sym, where
from tracer.ir.program import Realize

_TILE_WORK = 1 << 15  # enough to hide the cost of starting a tile, yet fine enough to share out
_MOST_TILE_WORK = 1 << 19  # of a tile that needs little cache, so that there are enough to share
_MIN_POINTS = 512
_ROWS_PER_HALO = 8  # so at most an eighth is recomputed
_ROWS_PER_PARTIAL = 16
_ROWS_PER_RUN = 256  # at most so many share one partial result,
_RUNS = 32  # as long as there are so many runs to deal out
_TRANSPOSED_ROWS = 128
# The register blocks of a product, down and across. A panel is packed once for all the rows.
_BLOCKS_PER_TILE = (32, 4)
_BLOCKS_PER_STRIP = (16, 2)  # where one of the two axes stays whole
_ACCUMULATORS = 4  # vectors
_ROUNDING = 16  # so that whole vectors fill a tile


def plan_tiles(
    nests: Sequence[GroupNest],
    extents: dict[Sym, Expr],
    group: Group | None,
    context: Context,
    name: Callable[[Expr], Expr],
) -> TilePlan:
    """A size of at least 1 for each axis of `extents`, which lists them outermost first."""
    if group and (rings := find_rings(nests, list(extents), group)):
        kept = ", ".join(f"{ring.depth} of {func.name}" for func, ring in rings.items())
        sizes = _sliding_sizes(nests, extents, rings, context)
        return TilePlan(sizes, f"sliding, with rows kept in a ring: {kept}", rings)
    rule = "sized to stay in the cache" if len(nests) > 1 else "sized by work, for threads"
    if len(nests) > 1 and len(extents) == 1 and not any(nest.wrapper for nest in nests):
        ((var, extent),) = extents.items()
        if _sums_rows(nests, var):
            rows = index.quotient(_volume(nests, [var], context), BLOCK_ROWS)
            size = name(index.clamp(index.mul(index.maximum(rows, 1), BLOCK_ROWS), 1, extent))
            share = index.clamp(index.quotient(extent, _RUNS), _ROWS_PER_PARTIAL, _ROWS_PER_RUN)
            return TilePlan({var: size}, rule, run=name(index.ceil_quotient(share, size)))
    return TilePlan(_box_sizes(nests, extents, context, name), rule)


def evened(size: Expr, var: Sym, extent: Expr, nests: Sequence[GroupNest]) -> Expr:
    """A size that gives equal tiles, in fours: each thread then has the same part of every nest."""
    if any(product_of(nest.statement) for nest in nests):
        return size
    has_lanes = any(memory_order(nest.statement)[-1] is var for nest in nests)
    reduces = any(d.combine for nest in nests for d in nest.statement.definitions)
    step = _ROUNDING if has_lanes else BLOCK_ROWS if reduces else 1
    fours = index.mul(index.ceil_quotient(extent, index.mul(size, 4)), 4 * step)
    even = index.mul(index.ceil_quotient(extent, fours), step)
    return where(index.less(size, extent), even, size)


def _sums_rows(nests: Sequence[GroupNest], var: Sym) -> bool:
    """Whether partial results are as long as a row, so that few tiles can afford their own."""
    if any(nest.halos[var].width or product_of(nest.statement) for nest in nests):
        return False
    statements = [nest.statement for nest in nests]
    reductions = [(s, reduced_axes(s, d)) for s in statements for d in s.definitions]
    return any(var in axes and set(large_axes(s)).difference(axes) for s, axes in reductions)


def _box_sizes(
    nests: Sequence[GroupNest],
    extents: dict[Sym, Expr],
    context: Context,
    name: Callable[[Expr], Expr],
) -> dict[Sym, Expr]:
    axes = list(extents)
    block: dict[Sym, int] = {}
    least = {var: _least_size(nests, var) for var in axes}
    for nest in nests:
        block |= (own := register_block(nest.statement, context.target))
        blocks = _BLOCKS_PER_TILE if own.keys() <= least.keys() else _BLOCKS_PER_STRIP
        for (var, points), count in zip(own.items(), blocks, strict=False):
            if var in least:
                least[var] = max(least[var], points * count)
        if not own and (step := _step_across(nest.statement, axes, context.target)):
            block[axes[-1]] = step
            least[axes[-1]] = max(least[axes[-1]], step)
    room = name(_volume(nests, axes, context))
    if len(axes) == 1 and len(nests) == 1 and index.static(room) and not block:
        return {axes[0]: _rounded(room)}
    sizes: dict[Sym, Expr] = {}
    while axes:
        var = axes.pop()
        reserved = index.mul(*[least[outer] for outer in axes])
        size = index.maximum(index.quotient(room, reserved), least[var])
        if not sizes and axes:
            # Equal parts, since a sliver at the end of each row would be mostly halo and tail.
            parts = name(index.ceil_quotient(extents[var], size))
            size = index.add(index.ceil_quotient(extents[var], parts), _ROUNDING - 1)
        size = _rounded(name(size))
        if var in block:
            size = index.mul(index.ceil_quotient(size, block[var]), block[var])
        sizes[var] = name(index.clamp(size, 1, extents[var]))
        room = index.quotient(room, sizes[var])
    return sizes


def _step_across(s: Realize, axes: Sequence[Sym], target: Target) -> int | None:
    """The points that a reduction takes side by side, if its lanes lie along the innermost axis.

    Each point may be so much work that a tile sized by that alone would not fill them.
    """
    large, d = large_axes(s), s.definitions[0]
    if set(reduced_axes(s, d)).intersection(large) <= set(axes) or not d.combine:
        return None
    spanning = [a for a in accesses(s) if a.free.issuperset(large)]
    if not any(stride_along(a.address, axes[-1]) == 1 for a in spanning):
        return None
    return _ACCUMULATORS * target.vector_bits // 8 // d.func.dtype.itemsize


def _sliding_sizes(
    nests: Sequence[GroupNest], extents: dict[Sym, Expr], rings: dict[Func, Ring], context: Context
) -> dict[Sym, Expr]:
    """Rows as long as the rings have room for, in equal parts."""
    (down, height), (along, width) = extents.items()
    column = sum(
        ring.depth * func.dtype.itemsize * prod(n for n in map(index.static, func.extents) if n)
        for func, ring in rings.items()
    )
    longest = max(context.target.l2_bytes // 2 // column, _MIN_POINTS)
    part = index.ceil_quotient(width, index.ceil_quotient(width, longest))
    rows = index.maximum(index.quotient(_TILE_WORK, width), _least_size(nests, down))
    return {down: index.clamp(rows, 1, height), along: index.maximum(part, 1)}


def _rounded(size: Expr) -> Expr:
    whole = index.mul(index.quotient(size, _ROUNDING), _ROUNDING)
    return where(index.at_least(size, _ROUNDING), whole, size)


def _least_size(nests: Sequence[GroupNest], var: Sym) -> int:
    size = 1
    for nest in nests:
        s = nest.statement
        size = max(size, nest.halos[var].width * _ROWS_PER_HALO)
        if any(var in reduced_axes(s, d) and _keeps_an_axis(d.index) for d in s.definitions):
            size = max(size, _ROWS_PER_PARTIAL)
        if var in crossed_axes(s):
            size = max(size, _TRANSPOSED_ROWS)
    return size


def _keeps_an_axis(point: tuple[Expr, ...]) -> bool:
    return any(e.free for e in point)


def _volume(nests: Sequence[GroupNest], axes: Sequence[Sym], context: Context) -> Expr:
    """How many points of the tiled axes one tile should hold."""

    def per_point(nest: GroupNest, weight: int, used: frozenset[Sym] | None = None) -> Expr:
        whole = [r for r in nest.statement.domain if r.var not in axes]
        return index.mul(weight, *[r.extent for r in whole if used is None or r.var in used])

    if len(nests) == 1:
        cost = point_cost(nests[0].statement)
        points = max(_TILE_WORK // cost, _MIN_POINTS)
        if crossed_axes(nests[0].statement):
            points = max(points, 4 * _TRANSPOSED_ROWS**2)
        return index.quotient(points, per_point(nests[0], 1))
    # What one nest leaves for the next has to stay in the cache.
    footprints: dict[Func, Expr] = {}
    touches = [(nest, a) for nest in nests for a in accesses(nest.statement)]
    touches.sort(key=lambda t: -len(t[1].free.intersection(variables(t[0].statement))))
    for nest, a in touches:  # the widest access to each Func counts
        if a.func not in footprints and not a.free.isdisjoint(axes):
            footprints[a.func] = per_point(nest, a.func.dtype.itemsize, a.free)
    has_halos = any(low != high for nest in nests for low, high in nest.halos.values())
    budget = context.target.l2_bytes // (2 if has_halos and len(axes) > 1 else 16)
    fitting = index.quotient(budget, index.add(*footprints.values()))
    work = index.add(*[per_point(nest, point_cost(nest.statement)) for nest in nests])
    return index.minimum(fitting, index.quotient(_MOST_TILE_WORK * (1 + has_halos), work))
