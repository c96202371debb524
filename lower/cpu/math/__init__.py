"""LLVM functions for the ufuncs that are more than a few instructions.

A routine takes and gives `lanes` elements, a power of two from 1 to 64: scalars for one lane, else
vectors. A bool is an i1. A float16 travels as a float that is already rounded to half. A complex
operand is two arguments in a row, and a complex result is a struct of two. Every lane must hold
real data, because every lane raises its floating-point flags.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from lower.cpu.math.code import Routine
from lower.cpu.math.delegate import delegate
from lower.cpu.math.inline import is_inline
from lower.target import Target
from tracer.ir.ops import Op

__all__ = ["Routine", "is_inline", "routine"]


def routine(
    op: Op, arg_dtypes: Sequence[np.dtype[Any]], dtype: np.dtype[Any], lanes: int, target: Target
) -> Routine:
    """The function for an op. Unless `is_inline`, it calls NumPy's loop and is `noinline`."""
    return delegate(op, tuple(arg_dtypes), dtype, lanes, target)
