"""Conversions of floats, and the rounding of float16."""

from __future__ import annotations

import numpy as np

from lower.cuda.emit.code import F64, I32, I64, U32, U64, Value
from tracer.ir.expr import DType

_I16, _U16 = np.dtype("i2"), np.dtype("u2")


def ldexp(x: Value, exponent: Value) -> Value:
    limited = exponent.to(I64).with_("smaller", 1 << 16).with_("larger", -1 << 16)
    return x.math("ldexp", limited.to(I32))


def to_integer(x: Value, goal: DType) -> Value:
    """As x86 does it, so that -1.0 wraps round and what is out of range has a definite value."""

    def truncated(v: Value, dtype: DType) -> Value:
        lowest = np.iinfo(dtype).min
        return v.to(dtype).where(v.math("fabs") < -float(lowest), lowest)

    signed = I64 if goal.itemsize == 8 else I32
    if goal not in (U32, U64):
        return truncated(x, signed).to(goal)
    top_bit = 1 << (8 * goal.itemsize - 1)
    return (
        truncated(x, signed).unless(x >= top_bit, truncated(x - top_bit, signed) ^ top_bit).to(goal)
    )


# float16


def half_from_bits(bits: Value) -> Value:
    x = bits.code.library("half2float", np.dtype("f4"), bits.to(_I16))
    bits.code.known["half bits", x.name] = bits
    return x


def half_bits(x: Value) -> Value:
    """Round a float32 or a float64 to the nearest float16."""
    if bits := x.code.known.get(("half bits", x.name)):
        assert isinstance(bits, Value)
        return bits
    if x.dtype == F64:
        # The last bit of the float32 tells of those that it lost, so rounding twice does no harm.
        lost, exact = (1 << 29) - 1, x.bits_as(I64)
        x = ((exact | ((exact & lost) + lost)) & ~lost).bits_as(F64).to(np.dtype("f4"))
    return x.code.library("float2half_rn", _I16, x).to(_U16)


def rounded_to_half(x: Value) -> Value:
    return half_from_bits(half_bits(x))
