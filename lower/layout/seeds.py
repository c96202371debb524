"""Seeds: the axis that a loop nest's lanes go along, and the register tile that it then gets.

The choice of axis serves every target. The tiles here are the CPU's; a GPU brings its own.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from lower.analysis.accesses import (
    SMALL,
    accesses,
    exprs_in,
    is_small,
    narrow_term,
    stride_along,
    typical,
)
from lower.analysis.cost import arithmetic, node_cost
from lower.analysis.masks import given
from lower.analysis.products import BLOCK_ROWS, BLOCK_VECTORS, block_rows, product_of
from lower.layout.register import RegisterLayout, lanes_along, local
from lower.layout.searches import sought
from lower.layout.state import Layouts
from lower.layout.tensors import Nest, Transfer
from lower.target import Target
from tracer.ir import index
from tracer.ir.expr import TRUE, Apply, DType, Expr, Read, Role, Sym, is_op
from tracer.ir.program import Definition
from tracer.ir.rewrite import postorder

MAX_LANES = 64  # on a CPU, where a mask must fit in one word
_SCALAR_COST = 96  # a tiny nest that costs no more than this in all is written out as scalars
_ROW = 8  # elements
_UNROLLED_COST = 48  # the arithmetic that one step of a loop may grow to by unrolling
_MAX_TRANSPOSED_LANES = 16
_MAX_TRANSPOSED_COST = 64
_MAX_REGISTERS_PER_VALUE = 4
_PRODUCT_COST = 4
_ROUTINE_COST = 20
_MAX_INTERLEAVED = 64  # nodes; a longer body has independent work of its own
_DEEP = 16  # operations in a chain that leaves the processor waiting
_MAX_DEEP = 200  # nodes
_MAX_PACKED = 24  # nodes


def _lane_bytes(dtype: DType) -> int:
    return 4 if dtype.char == "e" else dtype.itemsize // (2 if dtype.kind == "c" else 1)


def _lane_count(nest: Nest, axis: Sym, layouts: Layouts) -> int:
    """Fills a vector with the type that most of the work is done in."""
    target, hit = layouts.context.target, sought(nest)
    given = nest.statement.definitions
    definitions = tuple([replace(d, value=e) if (e := hit or narrow_term(d)) else d for d in given])
    nodes = postorder(exprs_in(definitions), lambda e: axis in e.free)
    data = [e.dtype for e in nodes if e.funcs or e.dtype.kind in "fc"]
    sizes = sorted(_lane_bytes(t) for t in data if t.kind != "b") or [1]
    stored = [_lane_bytes(d.value.dtype) for d in (given if hit else definitions)]
    usual = sizes[len(sizes) // 2] if data else max(stored)
    size = max(usual, max(sizes + stored) // _MAX_REGISTERS_PER_VALUE)
    lanes = target.vector_bits // 8 // size
    registers = _registers_per_call(nodes, target)
    if target.vector_bits == 256 and size >= 4 and not hit:
        registers = max(registers, _registers_with_avx2(definitions, nodes, size))
    if registers > 1 and _waits_for_divider(definitions, nodes):
        registers = 1
    lanes = min(lanes * registers, MAX_LANES)
    extent = index.static(nest.extents[axis])
    return lanes if extent is None else min(lanes, 1 << max(extent - 1, 0).bit_length())


def _waits_for_divider(definitions: tuple[Definition, ...], nodes: list[Expr]) -> bool:
    """Then a short step is best, since the next one can start while this one is still waiting."""
    if not any(is_op(e, "sqrt") for e in nodes):
        return False
    usual = given({e: TRUE for e in nodes if is_op(e, "usually")})
    costs = [node_cost(e) for e in postorder(map(usual, exprs_in(definitions)))]
    return max(costs) < _ROUTINE_COST and sum(costs) <= 4 * sum(n for n in costs if n > 1)


def _registers_per_call(nodes: list[Expr], target: Target) -> int:
    """Two registers side by side hide a routine's latency; NumPy's own loops want longer blocks."""
    costly = [e for e in nodes if isinstance(e, Apply) and e.op.cost >= _ROUTINE_COST]
    calls = [e for e in costly if _is_call(e, target)]
    has_few_registers = target.triple.startswith("x86") and target.vector_bits < 256
    if not calls or has_few_registers or len(nodes) > _MAX_INTERLEAVED:
        return 1
    inline = all(target.has_routine(e.op, e.args[0].dtype) for e in calls)
    if inline or len(nodes) > _MAX_INTERLEAVED // 4:
        return 2
    return 8 if target.has_masks else 4


def _is_call(e: Apply, target: Target) -> bool:
    if e.dtype.kind == "c":
        return target.has_routine(e.op, e.dtype)
    return e.dtype.kind == "f" and not e.op.divides


def _registers_with_avx2(definitions: tuple[Definition, ...], nodes: list[Expr], size: int) -> int:
    """Its processors see less far ahead, and turn comparisons into bytes best in bulk."""
    loads = [e for e in nodes if isinstance(e, Read)]
    if all(d.value.dtype.kind == "b" for d in definitions) and len(nodes) <= _MAX_PACKED:
        return 1 if any(e.dtype.itemsize < size for e in loads) else size // 2
    is_deep = max(d.value.height for d in definitions) >= _DEEP
    is_float = any(d.value.dtype.kind in "fc" for d in definitions)
    is_lean = len(loads) <= SMALL and len(nodes) <= _MAX_DEEP
    return 2 if is_deep and is_float and is_lean else 1


def scalar_tile(nest: Nest) -> RegisterLayout | None:
    """All of a tiny nest in the slots of one lane, so that small arrays can live in registers."""
    sizes = [index.static(extent) or 0 for extent in nest.extents.values()]
    if 0 in sizes:
        return None
    cost = 1 + arithmetic(exprs_in(nest.statement.definitions))
    in_any_order = len(nest.spreadable) == len(sizes) and not nest.scatters
    return local(*sizes) if in_any_order and 0 < prod(sizes) * cost <= _SCALAR_COST else None


def _is_row(nest: Nest) -> bool:
    """Whole vectors, of arrays that stay in memory anyway."""
    sizes = [index.static(extent) or 1 for extent in nest.extents.values()]
    if len(sizes) != 1 or sizes[0] % _ROW or nest.reduced:
        return False
    (axis,) = nest.axes
    along = [a for a in accesses(nest.statement) if axis in a.free]
    are_large = all(index.static(index.mul(*a.func.extents)) is None for a in along)
    return are_large and all(stride_along(a.address, axis) == 1 for a in along)


def spans_nest(transfer: Transfer) -> bool:
    return transfer.access.free.issuperset(transfer.nest.large)


def wanted_axis(transfer: Transfer, layouts: Layouts) -> tuple[Sym, bool] | None:
    """The axis along which lanes would access memory best, and whether that is contiguous."""
    nest, address = transfer.nest, layouts.address(transfer)
    if address is None:
        return None
    axes = [var for var in nest.large or nest.axes if var in nest.spreadable]
    strides = {var: n for var in axes if (n := stride_along(address, var)) and n <= SMALL}
    best = min(strides, key=strides.__getitem__, default=None)
    return None if best is None else (best, strides[best] == 1)


def seed_strength(transfer: Transfer, layouts: Layouts) -> tuple[int, ...]:
    """Ties between seeds go by bytes moved, so a small or strided operand cannot set the layout."""
    nest = transfer.nest
    if not (wanted := wanted_axis(transfer, layouts)):
        return ()
    axis, contiguous = wanted
    moved = _bytes_along(axis, nest, layouts)
    depth = nest.order.index(axis)
    rank = len(transfer.access.free.intersection(nest.large))
    # Strided lanes do best on an outer axis, where the inner loops use each vector many times.
    return rank, contiguous, moved, depth if contiguous else -depth


def _bytes_along(axis: Sym, nest: Nest, layouts: Layouts) -> int:
    """In the accesses that are contiguous along it. That changes only as layouts become known."""
    if (key := (nest, axis, len(layouts.known))) not in layouts.bytes_along:
        transfers = layouts.program.transfers[nest]
        allies = (t.access for t in transfers if spans_nest(t) and layouts.contiguous(t) is axis)
        sizes = {(a.func, a.writes): a.func.dtype.itemsize for a in allies}
        layouts.bytes_along[key] = sum(sizes.values())
    return layouts.bytes_along[key]


def default_axis(nest: Nest) -> Sym | None:
    candidates = [var for var in nest.large if var in nest.spreadable]
    by_size = sorted(nest.spreadable, key=lambda var: typical(nest.extents[var]))
    return next(reversed(candidates or by_size), None)


def seed_tile(nest: Nest, axis: Sym | None, layouts: Layouts) -> RegisterLayout:
    shape = dict.fromkeys(nest.axes, 1)
    tiny = None if _is_row(nest) else scalar_tile(nest)
    if tiny or axis is None or _counts_tiles(nest, nest.axes):
        return tiny or local(*shape.values())
    if _is_ragged_gather(nest, axis):
        return local(*shape.values())
    lanes = shape[axis] = _lane_count(nest, axis, layouts)
    cost = 1 + arithmetic(exprs_in(nest.statement.definitions))
    if other := _transposed_axis(nest, axis, lanes, cost, layouts):
        shape[other] = lanes
    elif not nest.scatters:
        # Short axes inside the lanes' own are unrolled: their elements are interleaved in memory.
        inner = nest.order[nest.order.index(axis) + 1 :]
        if nest.reduced and not any(_interleaves(nest, var, axis, layouts) for var in inner):
            inner = []  # accumulators are better spent on the large axes
        for var in inner:
            size = index.static(nest.extents[var]) or 0
            if 0 < size <= SMALL and cost * size <= 4 * _UNROLLED_COST and var in nest.spreadable:
                shape[var], cost = size, cost * size
        shape[axis] *= _unrolling(nest, axis, lanes, cost)
        is_light = prod(shape.values()) == 4 * lanes or product_of(nest.statement)
        if is_light and (row := _sharing_axis(nest, axis, layouts)):
            fills = (index.static(nest.extents[axis]) or MAX_LANES + 1) > lanes
            rows = block_rows(nest.statement) if product_of(nest.statement) else BLOCK_ROWS
            shape[row], shape[axis] = rows, BLOCK_VECTORS * lanes if fills else lanes
    return lanes_along(nest.axes.index(axis), lanes, tuple(shape.values()))


def turn_tile(tile: RegisterLayout, transfer: Transfer, axis: Sym) -> RegisterLayout | None:
    """The same tile with its lanes along this axis, if it is square and the access spans it."""
    axes = transfer.nest.axes
    wide = [var for var, n in zip(axes, tile.shape, strict=True) if n == tile.lanes]
    if len(wide) == 2 and axis in wide and transfer.access.free.issuperset(wide):
        return lanes_along(axes.index(axis), tile.lanes, tile.shape)
    return None


def _is_ragged_gather(nest: Nest, axis: Sym) -> bool:
    """A row of a sparse matrix: mostly short, and its lanes would be loaded one by one anyway."""
    if nest.axes[1:] or not any(is_op(e, "where") for e in postorder([nest.extents[axis]])):
        return False
    gathers = any(a.is_indirect for a in accesses(nest.statement))
    return gathers and arithmetic(exprs_in(nest.statement.definitions)) <= _UNROLLED_COST // 2


def _interleaves(nest: Nest, var: Sym, axis: Sym, layouts: Layouts) -> bool:
    addresses = [layouts.address(t) or t.access.address for t in layouts.program.transfers[nest]]
    return any(0 < (stride_along(e, var) or 0) < (stride_along(e, axis) or 0) for e in addresses)


def _sharing_axis(nest: Nest, axis: Sym, layouts: Layouts) -> Sym | None:
    """In a product, rows of accumulators that can all use one vector load."""
    if not nest.reduced or nest.conditional:
        return None
    if axis in nest.reduced and arithmetic(exprs_in(nest.statement.definitions)) > _PRODUCT_COST:
        return None  # its code would be doubled
    rows = [var for var in nest.large if var is not axis and var not in nest.reduced]
    loads = [t.access.free for t in layouts.program.transfers[nest] if not t.access.writes]
    vectors = [free for free in loads if axis in free and not free.isdisjoint(nest.reduced)]
    return next((var for var in reversed(rows) if any(var not in free for free in vectors)), None)


def _counts_tiles(nest: Nest, axes: list[Sym]) -> bool:
    """Along such axes, short code matters more than fast code."""
    extents = [nest.extents[var] for var in axes]
    return all(e.free and all(sym.role is Role.TILE_COUNT for sym in e.free) for e in extents)


def _unrolling(nest: Nest, axis: Sym, lanes: int, cost: int) -> int:
    """Accumulators need several independent chains; other loops only shed their overhead."""
    most = 4 if nest.reduced else 1 if nest.conditional else 2
    if nest.reduced and _counts_tiles(nest, nest.reduced):
        return 1
    if (extent := index.static(nest.extents[axis])) is not None:
        most = min(most, extent // lanes)
    budget = _UNROLLED_COST if nest.reduced else _UNROLLED_COST // 3
    return next((n for n in (4, 2) if n <= most and n * cost <= budget), 1)


def _transposed_axis(nest: Nest, axis: Sym, lanes: int, cost: int, layouts: Layouts) -> Sym | None:
    """A second axis for a square tile, if a large array is contiguous along that one."""
    if nest.conditional or nest.scatters or is_small(nest.extents[axis]):
        return None
    if lanes > _MAX_TRANSPOSED_LANES or cost > _MAX_TRANSPOSED_COST:
        return None
    for transfer in layouts.program.transfers[nest]:
        other = layouts.contiguous(transfer)
        if other is not axis and axis in transfer.access.free and other in nest.large:
            gathers = any(isinstance(e, Read) for e in postorder(transfer.access.index))
            if other in nest.spreadable and not gathers:
                return other
    return None
