"""What calls of native routines cost, and when several may be under way at once."""

from __future__ import annotations

from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, all_of
from tracer.ir.program import Extern

_SMALL_MATRIX = 64 * 64  # elements; for more, BLAS may start threads of its own


def routine_work(s: Extern) -> Expr:
    return s.routine.cost([window.extents for window in s.windows])


def keeps_to_one_thread(s: Extern) -> Expr:
    """The condition under which our threads may share such calls without crowding the cores."""
    if not s.routine.uses_blas:
        return TRUE
    sizes = (index.mul(*window.extents[len(s.stack) :]) for window in s.windows)
    return all_of(*(index.at_least(_SMALL_MATRIX, size) for size in sizes))
