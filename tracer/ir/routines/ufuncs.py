"""The inner loops of NumPy's public ufuncs, `matmul` among them."""

from __future__ import annotations

import numpy as np

from tracer.ir import index
from tracer.ir.expr import Expr
from tracer.ir.routines.table import Shapes, loop_row


def _product_cost(shapes: Shapes) -> Expr:
    return index.mul(*shapes[0], shapes[1][-1])


MATMUL = loop_row(
    "ufuncs.matmul",
    np.matmul,
    cost=_product_cost,
    is_reentrant=True,
    uses_blas=True,
    gains_up_to=128**2,
)

# The most terms of a real product that BLAS is known to leave to the calling thread.
_BLAS = np.show_config("dicts")["Build Dependencies"]["blas"].get("name", "")
ONE_THREAD_TERMS = 2**19 - 1 if "openblas" in _BLAS else 0
