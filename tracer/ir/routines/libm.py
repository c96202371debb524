"""The C library's functions of doubles, for a result that must be the very one that `math` gets."""

from __future__ import annotations

import ctypes
import math
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module

import numpy as np

from tracer.ir.expr import DType
from tracer.ir.routines.table import Convention, per_element, row

# Where `math` finds them. On Windows a library does not lead to those that it uses.
_LIBRARY = "ucrtbase" if sys.platform == "win32" else getattr(math, "__file__", None)
UFUNCS: set[object] = set()  # made of them; unlike NumPy's own, these never clear a flag
# Positions in NumPy's table of C functions for ufuncs, which its ABI fixes.
_NEW_UFUNC, _LOOP_BY_OPERANDS = 1, {1: 5, 2: 15}
_NO_IDENTITY = -1
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int

_kept: list[object] = []  # a ufunc points at these without owning them


def address(name: str, dtypes: Sequence[DType] = ()) -> int:
    try:
        return ctypes.cast(getattr(ctypes.CDLL(_LIBRARY), name), ctypes.c_void_p).value or 0
    except (AttributeError, OSError) as error:
        raise LookupError(name) from error


@cache
def as_ufunc(name: str, operands: int) -> np.ufunc:
    """For a function from doubles to a double. Raises LookupError."""
    function = address(name)
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_POINTER), ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    table = open_capsule(import_module("numpy._core._multiarray_umath")._UFUNC_API, None)
    signature = ctypes.PYFUNCTYPE(
        ctypes.py_object, *[_POINTER] * 3, *[_INT] * 4, *[_POINTER] * 2, _INT
    )
    loops = (_POINTER * 1)(table[_LOOP_BY_OPERANDS[operands]])
    data = (_POINTER * 1)(function)
    types, label = bytes([np.dtype(float).num] * (operands + 1)), f"libm_{name}".encode()
    _kept.append((loops, data, types, label))
    new = signature(table[_NEW_UFUNC])
    result: np.ufunc = new(loops, data, types, 1, operands, 1, _NO_IDENTITY, label, None, 0)
    UFUNCS.add(result)
    return result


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
