"""The C library's functions as ufuncs, for where a result must be the very one that `math` gets."""

from __future__ import annotations

import ctypes
from functools import cache
from importlib import import_module

import numpy as np

from tracer.arrays.registry import OWN_UFUNCS
from tracer.ir.routines.libm import UFUNCS, address
from tracer.traces.refusals import Unsupported

# Positions in NumPy's table of C functions for ufuncs, which its ABI fixes.
_NEW_UFUNC, _LOOP_BY_OPERANDS = 1, {1: 5, 2: 15}
_NO_IDENTITY = -1
_POINTER, _INT = ctypes.c_void_p, ctypes.c_int

_kept: list[object] = []  # a ufunc points at these without owning them


@cache
def ufunc(name: str, operands: int = 1) -> np.ufunc:
    """For a function from doubles to a double."""
    try:
        function = address(name)
    except LookupError:
        raise Unsupported(f"the C library's {name} was not found") from None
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
    OWN_UFUNCS.add(result)
    UFUNCS.add(result)
    return result
