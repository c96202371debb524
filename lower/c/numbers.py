"""How NumPy's dtypes and constants are spelled in C."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from lower.c.errors import NoCForm
from tracer.ir.expr import DType

FLOAT, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_INEXACT = {"e": "float", "f": "float", "d": "double", "F": "float complex", "D": "double complex"}


def value_type(dtype: DType) -> str:
    """The type of a variable. A float16 is a float that is rounded after each operation."""
    if dtype.kind in "iu":
        return f"{dtype.name}_t"
    if dtype.kind == "b":
        return "bool"
    if dtype.char not in _INEXACT:
        raise NoCForm(f"{dtype} has no C form")
    return _INEXACT[dtype.char]


def stored_type(dtype: DType) -> str:
    """The type of an element in memory. NumPy takes any byte but 0 as true."""
    return {"?": "uint8_t", "e": "uint16_t"}.get(dtype.char) or value_type(dtype)


def suffix(dtype: DType) -> str:
    """What ends the name of a helper for this dtype."""
    return f"{dtype.kind}{8 * dtype.itemsize}"


def part_of(dtype: DType) -> DType:
    """The dtype of the real part."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def literal(value: Any) -> str:
    """A NumPy scalar, exactly."""
    dtype = value.dtype
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.kind == "u":
        return f"{value}u"
    if dtype.kind == "i":
        return "INT64_MIN" if int(value) == -(2**63) else str(value)
    if dtype.kind == "c":
        return f"complex_{suffix(dtype)}({literal(value.real)}, {literal(value.imag)})"
    number = float(value)
    if not math.isfinite(number):
        sign = "-" if math.copysign(1, number) < 0 else ""
        return sign + ("NAN" if math.isnan(number) else "INFINITY")
    if dtype == DOUBLE:
        return repr(number)
    short = repr(float(f"{number:.7g}"))
    return f"{short if float(np.float32(short)) == number else float(f'{number:.9g}')}f"
