"""The sizes past which a program would take too long to compile."""

from __future__ import annotations

from lower.context import Context
from lower.errors import LimitError
from tracer.ir.program import For, Program, Realize, Take, While
from tracer.ir.walk import statements_in

MAX_REBINDINGS = 400  # any two of these arrays may be aliases, so their cost is quadratic
MAX_LOOPS = 1200  # each takes milliseconds, where an operation inside one takes a tenth of that


def limit_rebindings(program: Program, context: Context) -> Program:
    if sum(isinstance(s, Take) for s in statements_in(program.body)) > MAX_REBINDINGS:
        raise LimitError(f"more than {MAX_REBINDINGS:,} arrays are chosen by branches and loops")
    return program


def limit_loops(program: Program, context: Context) -> Program:
    count = sum(
        bool(s.domain) if isinstance(s, Realize) else isinstance(s, For | While)
        for s in statements_in(program.body)
    )
    if count > MAX_LOOPS:
        raise LimitError(f"more than {MAX_LOOPS:,} loops and array statements remain after fusion")
    return program
