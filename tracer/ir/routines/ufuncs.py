"""The inner loops of NumPy's public ufuncs, `matmul` among them."""

from __future__ import annotations

import numpy as np

from tracer.ir import index, ops
from tracer.ir.expr import Expr
from tracer.ir.routines.table import Routine, Shapes, loop_row, per_element


def _product_cost(shapes: Shapes) -> Expr:
    return index.mul(*shapes[0], shapes[1][-1])


MATMUL = loop_row("ufuncs.matmul", np.matmul, cost=_product_cost, is_reentrant=True, uses_blas=True)
ELEMENTWISE: dict[np.ufunc, Routine] = {
    op.ufunc: loop_row(f"ufuncs.{name}", op.ufunc, cost=per_element(op.cost), is_reentrant=True)
    for name, op in ops.OPS.items()
    if op.ufunc is not None
}
