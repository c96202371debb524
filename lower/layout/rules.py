"""Layout rules. A rule only proposes: the driver keeps what it says about unknown tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from lower.analysis.accesses import is_small, stride_order
from lower.layout.pins import unrolled_as_asked
from lower.layout.register import RegisterLayout
from lower.layout.seeds import default_axis, spans_nest, wanted_axis
from lower.layout.shared import SharedLayout
from lower.layout.state import Layouts
from lower.layout.tensors import (
    Elementwise,
    Instruction,
    Layout,
    Load,
    Nest,
    Reduce,
    Store,
    Tensor,
    Transfer,
    Value,
)
from tracer.ir import index
from tracer.ir.expr import Sym
from tracer.ir.records import record

Proposal: TypeAlias = dict[Tensor, Layout]


def fitted(layout: RegisterLayout, value: Value) -> RegisterLayout:
    return layout.reduce(value.nest.absent(value.expr.free))


def transfer_layout(transfer: Transfer, layouts: Layouts) -> RegisterLayout | None:
    """The nest's own layout, unless its tile is square so that this access can be contiguous."""
    nest = transfer.nest
    tile = layouts.register(nest)
    if tile is None or isinstance(transfer, Reduce) or nest in layouts.pinned:
        return tile
    if (axis := layouts.contiguous(transfer)) and not nest.conditional:
        return layouts.context.machine.turn_tile(tile, transfer, axis) or tile
    return tile


def _towards(operands: tuple[Value, ...], layout: RegisterLayout, layouts: Layouts) -> Proposal:
    """The layout for each operand, but for loads that would rather keep one of their own."""
    proposal: Proposal = {}
    for value in operands:
        load = layouts.program.loads.get(value)
        if load is None or transfer_layout(load, layouts) in (layout, None):
            proposal[value] = fitted(layout, value)
    return proposal


def operands_follow_result(i: Elementwise | Load, layouts: Layouts) -> Proposal:
    layout = layouts.register(i.result)
    return _towards(i.operands, layout, layouts) if layout else {}


def result_follows_operand(i: Elementwise, layouts: Layouts) -> Proposal:
    """Only from an operand of full shape: a broadcast one says nothing about the other axes."""
    full = i.nest.absent(i.result.expr.free)
    known = [v for v in i.operands if v in layouts.known and i.nest.absent(v.expr.free) == full]
    if not known:
        return {}
    found = [layouts.known[v] for v in known]
    return {i.result: layouts.known[i.nest] if layouts.known[i.nest] in found else found[0]}


def reduction_follows_tile(i: Reduce, layouts: Layouts) -> Proposal:
    """Lanes along a reduced axis all end up holding the result."""
    tile = layouts.register(i.nest)
    return {i.result: tile.reduce(i.nest.absent(i.access.free))} if tile else {}


def load_follows_tile(i: Load, layouts: Layouts) -> Proposal:
    layout = transfer_layout(i, layouts)
    waiting = i.shared and i.access.func not in layouts.known
    return {i.result: fitted(layout, i.result)} if layout and not waiting else {}


def operands_follow_store(i: Store, layouts: Layouts) -> Proposal:
    layout = transfer_layout(i, layouts)
    return _towards(i.operands, layout, layouts) if layout else {}


def _seed(nest: Nest, axis: Sym | None, layouts: Layouts) -> RegisterLayout:
    return unrolled_as_asked(nest, layouts.context.machine.seed_tile(nest, axis, layouts))


def tile_from_access(i: Transfer, layouts: Layouts) -> Proposal:
    """The seed: lanes go along the axis on which this access is contiguous."""
    if i.nest in layouts.known or (i.shared and not spans_nest(i)):
        return {}
    wanted = wanted_axis(i, layouts)
    return {i.nest: _seed(i.nest, wanted[0], layouts)} if wanted else {}


def scratch_from_accessor(i: Transfer, layouts: Layouts) -> Proposal:
    """The dimension that the lanes run along goes innermost."""
    tile, func = layouts.register(i.nest), i.access.func
    if not i.shared or tile is None or func in layouts.known:
        return {}
    others = (t for ts in layouts.program.transfers.values() for t in ts if t.access.func is func)
    if i.access.is_indirect and not all(t.access.is_indirect for t in others):
        return {}  # a gather costs the same in any order
    order = stride_order(func)
    if tile.spatial and (axis := tile.spatial[-1].axis) is not None:
        slopes = [index.slope(e, i.nest.axes[axis]) for e in i.access.index]
        if slopes.count(index.ONE) == 1 and None not in slopes:
            order.append(order.pop(order.index(slopes.index(index.ONE))))
    padded = len(order) > 1 and not is_small(func.extents[order[-1]])
    unit = layouts.context.machine.row_bytes // func.dtype.itemsize if padded else 1
    return {func: SharedLayout(tuple(order), unit)}


def default_tile(i: Store, layouts: Layouts) -> Proposal:
    nest = i.nest
    return {} if nest in layouts.known else {nest: _seed(nest, default_axis(nest), layouts)}


@record(frozen=True)
class Rule:
    applies_to: type[Instruction] | tuple[type[Instruction], ...]
    propose: Callable[[Any, Layouts], Proposal]
    seeds: bool = False  # it needs no known layout, and competes with others by bytes moved
    last_resort: bool = False


# By priority.
RULES = (
    Rule(Store, operands_follow_store),
    Rule((Elementwise, Load), operands_follow_result),
    Rule(Load, load_follows_tile),
    Rule(Elementwise, result_follows_operand),
    Rule(Reduce, reduction_follows_tile),
    Rule(Transfer, tile_from_access, seeds=True),
    Rule(Transfer, scratch_from_accessor),
    Rule(Store, default_tile, last_resort=True),
)
