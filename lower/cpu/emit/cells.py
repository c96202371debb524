"""The cells in which a kernel or a procedure gets its arguments, and a kernel gives results."""

from __future__ import annotations

from lower.cpu import abi
from lower.cpu.emit import casts
from lower.cpu.emit.frame import Frame
from lower.cpu.emit.indices import Sum
from lower.cpu.emit.memory import Access
from lower.cpu.emit.values import Value
from tracer.ir.expr import Expr
from tracer.ir.program import Program

ARGUMENTS = Value("ptr", 1, "%arguments")


def bind_arguments(frame: Frame, loops: Program) -> list[Value]:
    """Gives the cells of the inputs."""
    b = frame.b
    cells = [b.offset(ARGUMENTS, abi.CELL_BYTES, k) for k in range(len(loops.inputs))]
    for func, cell in zip(loops.inputs, cells, strict=True):
        frame.bind(func, b.load(cell, "ptr"))
    for position, sym in enumerate(loops.parameters, len(cells)):
        cell = b.offset(ARGUMENTS, abi.CELL_BYTES, position)
        frame.bind(sym, Access(b, cell, sym.dtype, Sum()).load())
    return cells


def store_number(frame: Frame, cell: Value, number: Expr) -> None:
    b = frame.b
    for k, part in enumerate(casts.to_stored(b, frame.number(number), number.dtype)):
        b.store(b.offset(cell, part.bits // 8, k), part)
