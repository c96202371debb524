"""Sliding windows: the stages of a stencil chain take turns, a row at a time.

A temporary then needs only the few rows that are still to be read, folded into a ring. So a tile
can hold long rows, which memory streams best, and still stay in the cache.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lower.analysis.accesses import TYPICAL, accesses, large_axes, reduced_axes, stride_order
from lower.analysis.pins import pins_of
from lower.schedule.tiles.collapse import collapse_axes
from lower.schedule.tiles.halos import Group
from lower.schedule.tiles.nests import GroupNest
from lower.schedule.tiles.tile_loop import Cut, Tiling
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Sym, all_of
from tracer.ir.program import Allocate, Block, For, If, Statement
from tracer.ir.redirect import Redirect
from tracer.ir.walk import with_axes_fixed


class Ring(NamedTuple):
    dim: int  # that is folded
    depth: int


def find_rings(nests: Sequence[GroupNest], axes: Sequence[Sym], group: Group) -> dict[Func, Ring]:
    """For each temporary, to slide along the first of two axes. Empty if that would not pay."""
    if len(axes) != 2 or any(pins_of(nest.statement) or nest.wrapper for nest in nests):
        return {}
    var, windows = axes[0], group.axes[axes[0]].windows
    offsets: defaultdict[Func, list[int]] = defaultdict(list)
    for nest in nests:
        s = nest.statement
        if any(reduced_axes(s, d) for d in s.definitions) or set(large_axes(s)) != set(axes):
            return {}  # a reduction would have to be finished in every row
        for a in (a for a in accesses(s) if a.func in group.local):
            shift = index.static(index.sub(a.index[windows[a.func][0]], var))
            assert shift is not None
            offsets[a.func].append(nest.halos[var][1] + shift)
    rings = {f: Ring(windows[f][0], max(rows) - min(rows) + 1) for f, rows in offsets.items()}
    return rings if any(ring.depth > 1 for ring in rings.values()) else {}


def slide(
    nests: Sequence[GroupNest], var: Sym, cut: Cut, rings: Mapping[Func, Ring], t: Tiling
) -> Block:
    """The nests of one tile, not yet cut along `var`, as a loop over the tile's rows.

    Each runs ahead by the upper end of its halo, so its rows are there when they are first read.
    """
    folded = {func: _folded(func, ring) for func, ring in rings.items()}

    def relocate(func: Func, point: tuple[Expr, ...]) -> tuple[Func, tuple[Expr, ...]]:
        dim, depth = rings[func]
        return folded[func], (*point[:dim], index.remainder(point[dim], depth), *point[dim + 1 :])

    redirect, step = Redirect(folded, relocate), Sym("row", guess=TYPICAL // 2)
    span = max(high - low for low, high in (nest.halos[var] for nest in nests))
    body: list[Statement] = []
    for nest in nests:
        s, (low, high) = redirect(nest.statement), nest.halos[var]
        (rows,) = (r.extent for r in s.domain if r.var is var)
        row = index.add(cut.start, step, high - span)
        s = collapse_axes(with_axes_fixed(s, {var: row}), t.facts)
        is_due = all_of(index.at_least(step, span - (high - low)), index.within(row, 0, rows))
        body.append(If(is_due, (s,), line=s.line))
    loop = For(step, index.add(cut.size, span), tuple(body), line=t.line)
    return *[Allocate(func, line=t.line) for func in folded.values()], loop


def _folded(func: Func, ring: Ring) -> Func:
    extents = (*func.extents[: ring.dim], index.of(ring.depth), *func.extents[ring.dim + 1 :])
    return index.dense_func(func.name, func.dtype, extents, stride_order(func))
