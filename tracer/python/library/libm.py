"""The C library's functions as ufuncs, for where a result must be the very one that `math` gets."""

from __future__ import annotations

import numpy as np

from tracer.ir.routines.libm import as_ufunc
from tracer.traces.refusals import Unsupported


def ufunc(name: str, operands: int = 1) -> np.ufunc:
    try:
        return as_ufunc(name, operands)
    except LookupError:
        raise Unsupported(f"the C library's {name} was not found") from None
