"""What calls of native routines cost, and when several may be under way at once."""

from __future__ import annotations

from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, all_of
from tracer.ir.program import Extern

_SMALL_MATRIX = 64 * 64  # elements; for more, BLAS may start threads of its own
_LEAST_BLAS_WORK = 1 << 13  # in one call; threads would spend shorter ones waiting for its lock


def routine_work(s: Extern) -> Expr:
    return s.routine.cost([window.extents for window in s.windows])


def keeps_to_one_thread(s: Extern) -> Expr:
    """The condition under which our threads may share such calls without crowding the cores."""
    if not s.routine.uses_blas:
        return TRUE
    sizes = (index.mul(*window.extents[len(s.stack) :]) for window in s.windows)
    return all_of(*(index.at_least(_SMALL_MATRIX, size) for size in sizes))


def gains_from_threads(s: Extern) -> Expr:
    """The condition under which it pays to share out the items of a stack."""
    if not s.routine.uses_blas:
        return TRUE
    least = index.mul(_LEAST_BLAS_WORK, *s.stack)
    return all_of(keeps_to_one_thread(s), index.at_least(routine_work(s), least))
