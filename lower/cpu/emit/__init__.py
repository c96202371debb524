"""The loop IR as LLVM source, with explicit vectors that leave LLVM little to optimise.

From the top down:

- `statements`, with `storage`, `extern`, `draws` and `idle`; `frame` says what
  names and expressions mean.
- `memory`, `indices` and `shuffles`: addresses, and moving data between lanes.
- `operations` is the table of primitive ops. Its rows are in `integers`, `floats`, `halves` and
  `casts`. `library` takes the ops that have neither a row nor an expansion.
- `builder` writes instructions on `values`.
"""

from __future__ import annotations

from lower.analysis.draws import is_draw
from lower.cpu import abi
from lower.cpu.emit import statements
from lower.cpu.emit.builder import Unit
from lower.cpu.emit.frame import CALL, Frame, Survey
from lower.cpu.emit.indices import Sum
from lower.cpu.emit.memory import Access
from lower.cpu.emit.values import Value
from lower.target import Target
from tracer.ir.program import Program
from tracer.ir.walk import statements_in

__all__ = ["emit"]

_ARGUMENTS = Value("ptr", 1, "%arguments")


def emit(loops: Program, target: Target, fastmath: bool = False) -> abi.Module:
    """The module that defines `abi.KERNEL` for a program in the loop IR."""
    unit = Unit(target, fastmath)
    frame = Frame(unit, Survey(loops))
    _bind_arguments(frame, loops)
    if draws := [s for s in statements_in(loops.body) if is_draw(s)]:
        from lower.cpu.emit.draws import hold_locks  # it imports numpy.random

        hold_locks(frame, draws)
    statements.block(frame, loops.body)
    signature = f"i32 @{abi.KERNEL}({CALL}, {_ARGUMENTS}, {statements.RESULTS})"
    kernel = statements.finish(frame, signature)
    text = "\n".join((kernel, *unit.definitions.values(), ""))
    tasks = {name: unit.definitions[name] for name in unit.tasks.values()}
    return abi.Module(text, tuple(unit.imports), {abi.KERNEL: kernel, **tasks})


def _bind_arguments(frame: Frame, loops: Program) -> None:
    b = frame.b
    for position, func in enumerate(loops.inputs):
        frame.inputs[func] = b.offset(_ARGUMENTS, abi.CELL_BYTES, position)
        frame.bind(func, b.load(frame.inputs[func], "ptr"))
    for position, sym in enumerate(loops.parameters, len(loops.inputs)):
        cell = b.offset(_ARGUMENTS, abi.CELL_BYTES, position)
        frame.bind(sym, Access(b, cell, sym.dtype, Sum()).load())
