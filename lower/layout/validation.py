"""Conversions where inferred layouts disagree, and the check that the result can be executed."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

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
    if isinstance(i, Elementwise | Load):
        return layouts.settled(i.result)
    assert isinstance(i, Store)
    return transfer_layout(i, layouts) or layouts.settled(i.nest)


def _uncovered(i: Instruction, layouts: Layouts) -> Iterator[tuple[Value, RegisterLayout]]:
    """Operands of full shape that lie in other lanes. Broadcast ones are simply loaded again."""
    needed, tile = working_layout(i, layouts), layouts.settled(i.nest)
    for value in i.operands:
        have = layouts.settled(value)
        if have is not needed and have.shape == tile.shape and not have.covers(needed):
            yield value, needed


def insert_conversions(layouts: Layouts) -> None:
    found = {pair for i in layouts.program.instructions for pair in _uncovered(i, layouts)}
    for i in layouts.program.instructions if found else ():
        if isinstance(i, Elementwise | Load):
            layouts.conversions |= {pair: None for pair in found if pair[0] == i.result}


def _check_instruction(i: Instruction, layouts: Layouts) -> str | None:
    have, tile = working_layout(i, layouts), layouts.settled(i.nest)
    if isinstance(i, Elementwise | Load) and have is not tile:
        if (have.shape, have.lanes) != (fitted(tile, i.result).shape, tile.lanes):
            return f"{have.summary} does not fit {tile.summary}"
    elif isinstance(i, Reduce):
        reduced = have.reduce(i.nest.absent(i.access.free))
        if layouts.register(i.result) != reduced:
            return f"the result of a reduction must be laid out as {reduced.summary}"
    if any(pair not in layouts.conversions for pair in _uncovered(i, layouts)):
        return "a lane lacks an operand of an element that it holds"
    return None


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
        tile = layouts.settled(nest)
        if fault := _check_tile(nest, tile, layouts):
            stores = [t for t in layouts.program.transfers[nest] if isinstance(t, Store)]
            raise _error(stores[-1], f"{tile.summary} is not valid: {fault}")
    for i in layouts.program.instructions if layouts.program.loads else ():
        if fault := _check_instruction(i, layouts):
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
