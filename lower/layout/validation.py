"""Conversions where inferred layouts disagree, and the check that the result can be executed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from lower.analysis.pins import error_at, refusal
from lower.errors import LayoutError
from lower.layout.pins import register_pin
from lower.layout.register import RegisterLayout
from lower.layout.rules import fitted, transfer_layout
from lower.layout.state import Layouts
from lower.layout.tensors import Elementwise, Instruction, Load, Nest, Reduce, Store, Value
from tracer.ir.expr import Apply


def working_layout(i: Instruction, layouts: Layouts) -> RegisterLayout:
    """The layout in which an instruction runs, and so needs its operands."""
    if isinstance(i, Store):
        layout = transfer_layout(i, layouts)
    else:
        assert isinstance(i, Elementwise | Load)
        layout = layouts.register(i.result)
    assert layout is not None
    return layout


def _uncovered(i: Instruction, layouts: Layouts) -> Iterator[tuple[Value, RegisterLayout]]:
    """Operands of full shape that lie in other lanes. Broadcast ones are simply loaded again."""
    needed = working_layout(i, layouts)
    tile = layouts.register(i.nest)
    for value in i.operands:
        have = layouts.register(value)
        assert have is not None and tile is not None
        if have is not needed and have.shape == tile.shape and not have.covers(needed):
            yield value, needed


def insert_conversions(layouts: Layouts) -> None:
    found = {pair for i in layouts.program.instructions for pair in _uncovered(i, layouts)}
    for i in layouts.program.instructions if found else ():
        if isinstance(i, Elementwise | Load):
            layouts.conversions |= {pair: None for pair in found if pair[0] == i.result}


def _check_operands(i: Instruction, layouts: Layouts) -> str | None:
    if any(pair not in layouts.conversions for pair in _uncovered(i, layouts)):
        return "a lane lacks an operand of an element that it holds"
    return None


def _check_result(i: Elementwise | Load, layouts: Layouts) -> str | None:
    have, tile = layouts.register(i.result), layouts.register(i.nest)
    assert have is not None and tile is not None
    if have is not tile and (have.shape, have.lanes) != (fitted(tile, i.result).shape, tile.lanes):
        return f"{have.summary} does not fit {tile.summary}"
    return _check_operands(i, layouts)


def _check_reduction(i: Reduce, layouts: Layouts) -> str | None:
    reduced = working_layout(i, layouts).reduce(i.nest.absent(i.access.free))
    if layouts.register(i.result) != reduced:
        return f"the result of a reduction must be laid out as {reduced.summary}"
    return _check_operands(i, layouts)


_CHECKS: dict[type[Instruction], Callable[[Any, Layouts], str | None]] = {
    Elementwise: _check_result,
    Load: _check_result,
    Store: _check_operands,
    Reduce: _check_reduction,
}


def _check_tile(nest: Nest, tile: RegisterLayout, layouts: Layouts) -> str | None:
    if tile.lanes > layouts.context.machine.max_lanes or tile.lanes & (tile.lanes - 1):
        return f"{tile.lanes} lanes do not make a vector"
    if any(
        n > 1 and var not in nest.spreadable for var, n in zip(nest.axes, tile.shape, strict=True)
    ):
        return "it spreads an axis whose points must run in order"
    if nest.conditional and any(value.nest is nest for value, _ in layouts.conversions):
        return "a conversion cannot run while lanes are idle"
    if nest in layouts.pinned:
        owned = [
            tile.element(lane, slot) for slot in range(tile.slots) for lane in range(tile.lanes)
        ]
        elements = list(product(*map(range, tile.shape)))
        if (owned if nest.scatters else sorted(owned)) != elements:
            return "each element needs exactly one owner" + ", in order" * nest.scatters
    return None


def validate(layouts: Layouts) -> None:
    for nest in layouts.program.nests:
        tile = layouts.register(nest)
        assert tile is not None
        if fault := _check_tile(nest, tile, layouts):
            stores = [t for t in layouts.program.transfers[nest] if isinstance(t, Store)]
            raise _error(stores[-1], f"{tile.summary} is not valid: {fault}")
    for i in layouts.program.instructions:
        if fault := _CHECKS[type(i)](i, layouts):
            raise _error(i, fault)


def _error(i: Instruction, fault: str) -> LayoutError:
    """It names the instruction, what that reads, and any pin."""
    if isinstance(i, Store):
        d = i.definition
        what = f"the {d.combine.name} reduction" if d.combine else "the store"
        what, read = f"{what} into {d.func.name}", d.value.funcs
    else:
        assert isinstance(i, Elementwise | Load)
        e = i.result.expr
        what, read = e.op.name if isinstance(e, Apply) else "the load", e.funcs
    what += f" from {', '.join(sorted({f.name for f in read}))}" if read else ""
    pin = register_pin(i.nest)
    if pin:
        return refusal(pin, f"in {what}, {fault}")
    return error_at(i.nest.statement.line, f"in {what}, {fault}")
