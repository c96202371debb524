"""CUDA's seeds: the register tile that a loop nest gets once its lanes have an axis.

A warp lies along that axis, and each thread holds a short run of it, so that a warp reads one
stretch of memory in wide accesses. The block's other warps go along the next axis out.
"""

from __future__ import annotations

from collections.abc import Mapping

from lower.analysis.accesses import SMALL, exprs_in
from lower.analysis.cost import arithmetic
from lower.cuda.emit.runs import WIDEST
from lower.cuda.plan import WARP
from lower.layout.register import RegisterLayout, local, spatial
from lower.layout.seeds import scalar_tile
from lower.layout.state import Layouts
from lower.layout.tensors import Nest, Transfer
from tracer.ir import index
from tracer.ir.expr import Sym

THREADS = 128
MAX_THREADS = 256
MAX_RUN = 4
_UNROLLED_COST = 160  # past this a nest waits for arithmetic, and wide accesses gain nothing
_MAX_TRANSPOSED_COST = 64


def seed_tile(nest: Nest, axis: Sym | None, layouts: Layouts) -> RegisterLayout:
    def along(sizes: Mapping[Sym, int]) -> list[int]:
        return [sizes.get(var, 1) for var in nest.axes]

    if axis is None or nest.scatters:
        return local(*along({}))
    if tiny := scalar_tile(nest):
        return tiny
    cost = 1 + arithmetic(exprs_in(nest.statement.definitions))
    if cost <= _MAX_TRANSPOSED_COST and (other := _transposed_axis(nest, axis, layouts)):
        return _square(len(nest.axes), nest.axes.index(axis), nest.axes.index(other))
    slots = {}
    # Short axes inside the lanes' own are unrolled: their elements are interleaved in memory.
    for var in nest.order[nest.order.index(axis) + 1 :]:
        size = index.static(nest.extents[var]) or 0
        if 0 < size <= SMALL and cost * size <= _UNROLLED_COST and var in nest.spreadable:
            slots[var], cost = size, cost * size
    others = [
        v for v in nest.large if v is not axis and v in nest.spreadable and _room(nest, v) > 1
    ]
    room = _room(nest, axis)
    width = min(room, WARP if others else THREADS)
    rows = {var: min(_room(nest, var), THREADS // width) for var in others[-1:]}
    run = min(_longest_run(nest, axis, layouts), room // width)
    while run > 1 and run * cost > _UNROLLED_COST:
        run //= 2
    lanes = spatial(*along(rows)) * spatial(*along({axis: width}))
    return local(*along(slots)) * lanes * local(*along({axis: run}))


def _room(nest: Nest, var: Sym) -> int:
    """The least power of two that is known to cover an extent, if any is small enough to matter."""
    room = THREADS * MAX_RUN
    while room > 1 and nest.facts.at_least(room // 2, nest.extents[var]):
        room //= 2
    return room


def _longest_run(nest: Nest, axis: Sym, layouts: Layouts) -> int:
    transfers = layouts.program.transfers[nest]
    sizes = [t.access.func.dtype.itemsize for t in transfers if layouts.contiguous(t) is axis]
    return min(MAX_RUN, WIDEST // max(sizes)) if sizes and not nest.conditional else 1


def _transposed_axis(nest: Nest, axis: Sym, layouts: Layouts) -> Sym | None:
    """A second axis for a square tile, if a large array is contiguous along that one."""
    if nest.conditional or nest.reduced or _room(nest, axis) < WARP:
        return None
    for t in layouts.program.transfers[nest]:
        other = layouts.contiguous(t)
        crosses = axis in t.access.free and not t.access.is_indirect
        if crosses and other and other is not axis and _room(nest, other) >= WARP:
            return other
    return None


def _square(rank: int, inner: int, outer: int) -> RegisterLayout:
    def along(axis: int, size: int) -> list[int]:
        return [size if k == axis else 1 for k in range(rank)]

    warps = MAX_THREADS // WARP
    rows = local(*along(outer, WARP // warps)) * spatial(*along(outer, warps))
    return rows * spatial(*along(inner, WARP))


def turn_tile(tile: RegisterLayout, transfer: Transfer, var: Sym) -> RegisterLayout | None:
    nest = transfer.nest
    sides, axis = [k for k, n in enumerate(tile.shape) if n > 1], nest.axes.index(var)
    spans = all(tile.shape[other] == 1 for other in nest.absent(transfer.access.free))
    if len(sides) != 2 or axis not in sides or not spans:
        return None
    both = [_square(len(tile.shape), *pair) for pair in (sides, sides[::-1])]
    return both[sides.index(axis)] if tile in both else None
