"""Matrix products as plain reductions, for when no library on the device can do them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lower.errors import NoCudaLowering
from tracer.ir import index
from tracer.ir.expr import Func, apply, cast, const, read
from tracer.ir.index import AXES
from tracer.ir.ops import OPS
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    Extern,
    Hold,
    Program,
    Range,
    Realize,
    Slot,
    Statement,
    Take,
)
from tracer.ir.walk import map_blocks

_IN_LIBRARIES = "fdFD"


def expand_products(program: Program, library: bool) -> Program:
    def visit(block: Block) -> Block:
        result: list[Statement] = []
        for s in block:
            if not isinstance(s, Extern):
                result.append(map_blocks(s, visit))
            elif s.routine.ufunc is not np.matmul:
                raise NoCudaLowering(f"{s.routine.title} has no GPU version")
            else:
                result += (
                    [s]
                    if library and s.outputs[0].func.dtype.char in _IN_LIBRARIES
                    else _product(s)
                )
        return tuple(result)

    return replace(program, body=visit(program.body))


def _product(s: Extern) -> list[Statement]:
    result: list[Statement] = []
    windows = []
    for o in (*s.inputs, *s.outputs):
        windows.append(Func(o.func.name, o.func.dtype, o.extents, o.strides))
        result += [Hold(slot := Slot("operand"), o.func, o.offset), Take(windows[-1], slot)]
    left, right, out = windows
    batch, row, column, inner = AXES[:4]
    point = batch, row, column
    domain = tuple(map(Range, point, out.extents))
    dtype = np.dtype("f4") if out.dtype.char == "e" else out.dtype  # as NumPy adds them up
    total = index.dense_func(out.name, dtype, out.extents)
    factors = read(left, (batch, row, inner)), read(right, (batch, inner, column))
    term = apply(OPS["multiply"], [cast(x, dtype) for x in factors], dtype)
    steps = [
        (domain, Definition(total, point, const(0, dtype))),
        ((*domain, Range(inner, left.extents[-1])), Definition(total, point, term, OPS["add"])),
        (domain, Definition(out, point, cast(read(total, point), out.dtype))),
    ]
    return [*result, Allocate(total), *[Realize(axes, (d,), line=s.line) for axes, d in steps]]
