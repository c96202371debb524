"""Calls of NumPy's own inner loops."""

from __future__ import annotations

import re

from lower.cpu import numpy_loops
from lower.cpu.emit.frame import CALL, Frame
from lower.cpu.emit.storage import words
from lower.cpu.emit.values import Value, i64
from tracer.ir.expr import Expr
from tracer.ir.program import Extern

_LONG_WORK = 1 << 14  # products of dimensions below this end before the runtime could help


def _dimensions(s: Extern) -> list[Expr]:
    """The loop's extent, then each core dimension once, in the order of the signature."""
    operands = (*s.inputs, *s.outputs)
    core: dict[str, Expr] = {}
    groups = re.findall(r"\((.*?)\)", s.ufunc.signature or "")
    for operand, group in zip(operands, groups, strict=False):
        for name, extent in zip(re.findall(r"\w+", group), operand.extents[1:], strict=True):
            core.setdefault(name, extent)
    return [operands[0].extents[0], *core.values()]


def extern(frame: Frame, s: Extern) -> None:
    b, operands = frame.b, (*s.inputs, *s.outputs)
    symbol = numpy_loops.loop_symbol(s.ufunc, [x.func.dtype for x in operands])
    b.unit.definitions[symbol] = numpy_loops.declaration(symbol)
    b.unit.imports[symbol] = None

    dimensions = [frame.value(e) for e in _dimensions(s)]
    pointers, steps = [], []
    for x in operands:
        itemsize = x.func.dtype.itemsize
        pointers.append(b.offset(frame.data(x.func), itemsize, frame.value(x.offset)))
        steps.append([b.binary("mul", frame.value(e), itemsize) for e in x.strides])
    ordered = [row[0] for row in steps] + [step for row in steps for step in row[1:]]

    with b.when(b.compare("sgt", dimensions[0], 0)):
        work = i64(1)
        for dimension in dimensions:
            work = b.binary("mul", work, dimension)
        with b.when(b.compare("sge", work, _LONG_WORK)):
            b.runtime("accel_before_extern", CALL, work)
        record = Value("ptr", 1, f"@{symbol}")
        loop, data = b.load(record, "ptr"), b.load(b.offset(record, 8, 1), "ptr")
        arrays = words(b, pointers, "operands"), words(b, dimensions, "extents")
        before = b.runtime("accel_get_flags")
        b.call("void", loop.text, *arrays, words(b, ordered, "strides"), data)
        with b.when(b.compare("ne", before, 0), rarely=True):
            b.runtime("accel_set_flags", b.binary("or", before, b.runtime("accel_get_flags")))
