"""Whether compiling a region can beat the NumPy calls that it replaces."""

from __future__ import annotations

from tracer.ir.expr import Const
from tracer.ir.program import Extern, For, Program, Realize, While
from tracer.ir.walk import statements_in

# About this many reads and writes of single elements cost NumPy what a call costs us.
_SCALAR_STEPS = 24


def pays(program: Program) -> bool:
    """It loops, or makes several passes over arrays, or is a long stretch of scalar code."""
    passes = steps = 0
    for statement in statements_in(program.body):
        if isinstance(statement, For | While):
            return True
        if isinstance(statement, Realize) and statement.domain:
            # Filling an array, as at the start of a sum, is not work that fusion saves.
            passes += any(not isinstance(d.value, Const) for d in statement.definitions)
        else:
            passes += isinstance(statement, Extern)
            steps += isinstance(statement, Realize)
    return passes > 1 or steps >= _SCALAR_STEPS
