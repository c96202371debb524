"""NumPy's loops around LAPACK. Their module is private."""

from __future__ import annotations

from importlib import import_module

from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.ir.routines.table import Shapes, loop_row

_LOOPS = import_module("numpy.linalg._umath_linalg")


def _cubic(shapes: Shapes) -> Expr:
    return index.mul(*shapes[0], shapes[0][-1])


for _name in ("solve", "solve1", "inv", "det", "slogdet", "cholesky_lo", "cholesky_up"):
    loop_row(f"lapack.{_name}", getattr(_LOOPS, _name), cost=_cubic, is_reentrant=True)
