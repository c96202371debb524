"""The part of a group that one block of threads computes.

Sizes are whole multiples of the seeds' register tiles. They may follow the extents, but never the
GPU at hand, so a sum is grouped in the same way on all of them.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import prod

from lower.analysis.accesses import (
    SMALL,
    accesses,
    crossed_axes,
    large_axes,
    may_regroup,
    memory_order,
    reduced_axes,
)
from lower.analysis.effects import effects
from lower.analysis.traversal import Place, inside_out
from lower.context import Context, TilePlan
from lower.cuda.plan import SHARED_BYTES, WARP
from lower.cuda.seeds import MAX_RUN, THREADS
from lower.schedule.tiles.halos import Group
from lower.schedule.tiles.nests import GroupNest
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Role, Sym, is_op, where
from tracer.ir.program import Block, If, Let, Parallel, Program, Statement
from tracer.ir.walk import copied

ACROSS_RECURRENCE = THREADS
_WARPS = THREADS // WARP
_ROW = WARP * MAX_RUN
_POINTS = 2048  # in a block, unless something asks for more
_LONG_ROW = 1024
_PARTS = 1024  # of a reduction: enough to fill a GPU, and few enough for one block to finish
_SCRATCH_BYTES = SHARED_BYTES * 3 // 4  # which leaves room for padding


def plan_tiles(
    nests: Sequence[GroupNest], extents: dict[Sym, Expr], group: Group | None, *_: object
) -> TilePlan:
    sizes = _tile_sizes(nests, extents, group.local if group else ())
    return TilePlan(sizes, "one for each block of threads")


def _tile_sizes(
    nests: Sequence[GroupNest], extents: dict[Sym, Expr], scratch: Collection[Func]
) -> dict[Sym, Expr]:
    """`extents` lists the tiled axes, outermost first."""
    anchor = max((nest.statement for nest in nests), key=lambda s: len(large_axes(s)))
    *outer, inner = extents
    sizes: dict[Sym, index.Index] = dict.fromkeys(extents, 1)
    whole = [r for r in anchor.domain if r.var in large_axes(anchor) and r.var not in extents]
    reduced = {
        v for n in nests for d in n.statement.definitions for v in reduced_axes(n.statement, d)
    }
    crossed = [var for var in extents if var in crossed_axes(anchor)]
    if whole:
        last = [var for var in memory_order(anchor) if var in large_axes(anchor)][-1]
        if not all(may_regroup(d) for d in anchor.definitions if d.combine):
            sizes[inner] = THREADS
        elif last is inner or crossed:
            sizes[inner] = WARP
        else:
            sizes[inner] = _rows_of(index.mul(*[r.extent for r in whole]))
    elif len(crossed) > 1:
        sizes |= dict.fromkeys(crossed, WARP)
    elif not outer:
        sizes[inner] = _part(extents[inner], _POINTS) if inner in reduced else _POINTS // 2
    elif inner in reduced and outer[-1] not in reduced:
        sizes |= {inner: _part(extents[inner], _POINTS), outer[-1]: _rows_of(extents[inner])}
    elif outer[-1] in reduced and inner not in reduced:
        sizes |= {inner: _ROW, outer[-1]: _part(extents[outer[-1]], WARP)}
    else:
        sizes |= _box(nests, list(extents), scratch)
    return {var: index.of(size) for var, size in sizes.items()}


def _part(extent: Expr, unit: int) -> Expr:
    return index.mul(index.maximum(index.ceil_quotient(extent, unit * _PARTS), 1), unit)


def _rows_of(length: Expr) -> Expr:
    """A long row gets a block to itself. Of shorter ones, each warp gets the same number."""
    each = index.clamp(index.quotient(_POINTS // _WARPS, length), 1, WARP)
    return where(index.at_least(length, _LONG_ROW), index.ONE, index.mul(each, _WARPS))


def single_out_long_rows(program: Program, context: Context) -> Program:
    """Lay out a grid twice if its tiles may be single rows: then all threads go along the row.

    Only the kernel that a call needs is ever compiled.
    """

    def change(block: Block, place: Place) -> Block:
        result: list[Statement] = []
        sizes = {s.sym for s in block if isinstance(s, Let) and _may_be_one_row(s)}
        for s in block:
            if isinstance(s, Parallel) and len(used := sizes & effects(s).syms) == 1:
                s = If(index.at_least(1, used.pop()), (s,), copied((s,)), line=s.line)
            result.append(s)
        return tuple(result)

    return inside_out(program, change)


def _may_be_one_row(s: Let) -> bool:
    return s.sym.role is Role.TILE_SIZE and is_op(s.value, "where") and s.value.args[1] is index.ONE


def _box(nests: Sequence[GroupNest], axes: list[Sym], scratch: Collection[Func]) -> dict[Sym, int]:
    """Rows as long as a warp's reach, cut down until what stencils leave fits in shared memory."""
    halos = {var: max(nest.halos[var][1] - nest.halos[var][0] for nest in nests) for var in axes}
    sizes = {var: max(2 * halos[var], 1) for var in axes}
    sizes |= {axes[-1]: _ROW, axes[-2]: _POINTS // _ROW}
    least = dict.fromkeys(axes, 1) | {axes[-1]: WARP, axes[-2]: _WARPS}
    point_bytes = {
        a.func: a.func.dtype.itemsize
        * prod(n for e in a.func.extents if (n := index.static(e)) and n <= SMALL)
        for nest in nests
        for a in accesses(nest.statement)
        if a.func in scratch
    }
    while sum(point_bytes.values()) * prod(sizes[v] + halos[v] for v in axes) > _SCRATCH_BYTES:
        if not (spare := [var for var in axes if sizes[var] > least[var]]):
            break
        # Along the axis on which that adds the least recomputation.
        sizes[min(spare, key=lambda var: halos[var] / sizes[var])] //= 2
    return sizes
