"""The loop IR as LLVM source, with explicit vectors that leave LLVM little to optimise."""

from __future__ import annotations

from lower.analysis.draws import is_draw
from lower.cpu import abi
from lower.cpu.emit import statements
from lower.cpu.emit.builder import Unit
from lower.cpu.emit.cells import ARGUMENTS, bind_arguments
from lower.cpu.emit.frame import CALL, Frame, Survey
from lower.cpu.emit.temperature import is_mostly_cold
from lower.cpu.pieces import HandOver, Pieces
from lower.target import Target
from tracer.ir.expr import FALSE
from tracer.ir.program import Program
from tracer.ir.walk import statements_in

__all__ = ["emit"]


def emit(
    loops: Program, target: Target, fastmath: bool = False, hand_over: HandOver | None = None
) -> abi.Module:
    """The module that defines `abi.KERNEL` for a program in the loop IR.

    `hand_over` gets the same in pieces, each as soon as it is written.
    """
    unit = Unit(target, fastmath)
    if pieces := hand_over and Pieces(unit.definitions, hand_over):
        unit.on_define = pieces.add
    frame = Frame(unit, Survey(loops))
    frame.b.is_cold = is_mostly_cold(loops)
    frame.inputs = dict(zip(loops.inputs, bind_arguments(frame, loops), strict=True))
    is_saved = None if loops.is_saved is FALSE else frame.value(loops.is_saved)
    if draws := [s for s in statements_in(loops.body) if is_draw(s)]:
        from lower.cpu.emit.draws import hold_locks  # it imports numpy.random

        hold_locks(frame, draws)
    statements.block(frame, loops.body)
    signature = f"i32 @{abi.KERNEL}({CALL}, {ARGUMENTS}, {statements.RESULTS})"
    kernel = statements.finish(frame, signature, is_saved)
    text = "\n".join((kernel, *unit.definitions.values(), ""))
    if pieces:
        unit.definitions[abi.KERNEL] = kernel
        pieces.add(abi.KERNEL)
        pieces.finish()
    return abi.Module(text, tuple(unit.imports))
