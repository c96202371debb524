"""The C library's functions of doubles, for a result that must be the very one that `math` gets."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Sequence
from functools import partial

from tracer.ir.expr import DType
from tracer.ir.routines.table import Convention, per_element, row

# Where `math` finds them. On Windows a library does not lead to those that it uses.
_LIBRARY = "ucrtbase" if sys.platform == "win32" else getattr(math, "__file__", None)
UFUNCS: set[object] = set()  # made of them; unlike NumPy's own, these never clear a flag


def address(name: str, dtypes: Sequence[DType] = ()) -> int:
    try:
        return ctypes.cast(getattr(ctypes.CDLL(_LIBRARY), name), ctypes.c_void_p).value or 0
    except (AttributeError, OSError) as error:
        raise LookupError(name) from error


ROWS = {
    name: row(
        f"libm.{name}",
        Convention.C,
        "=vv" if name == "pow" else "=v",
        locate=partial(address, name),
        cost=per_element(100),
        is_reentrant=True,
    )
    for name in ("acos", "cos", "exp", "log", "log2", "pow", "sin")
}
