"""Floating-point operations that libdevice lacks, or defines otherwise than NumPy."""

from __future__ import annotations

import math

import numpy as np

from lower.cuda.emit.code import F64, I32, I64, U32, U64, Value
from tracer.ir.expr import DType

_I16, _U16 = np.dtype("i2"), np.dtype("u2")


def bits_of(x: Value) -> Value:
    return x.bits_as(I64 if x.dtype == F64 else I32)


def isnan(x: Value) -> Value:
    return x.ne(x)


def isinf(x: Value) -> Value:
    return x.math("fabs").eq(math.inf)


def isfinite(x: Value) -> Value:
    return x.math("fabs") < math.inf


def signed_as(size: float, x: Value) -> Value:
    return x.like(size).math("copysign", x)


def sign(x: Value) -> Value:
    return signed_as(1, x).where(x.ne(0), 0).unless(isnan(x), x)


def heaviside(x: Value, at_zero: Value) -> Value:
    return (x > 0).to(x.dtype).unless(x.eq(0), at_zero).unless(isnan(x), x)


def extreme(greatest: bool, keeps_nan: bool, x: Value, y: Value) -> Value:
    if x.constant is not None:
        x, y = y, x
    return y.where((y > x if greatest else y < x) | isnan(y if keeps_nan else x), x)


def _needs_wrapping(rest: Value, y: Value) -> Value:
    return rest.ne(0) & ((y < 0) ^ (rest < 0))


def remainder(x: Value, y: Value) -> Value:
    rest = x.math("fmod", y)
    return rest.unless(_needs_wrapping(rest, y), rest + y).where(rest.ne(0), signed_as(0, y))


def floor_divide(x: Value, y: Value) -> Value:
    """In the steps of NumPy's `npy_divmod`."""
    rest = x.math("fmod", y)
    ratio = (x - rest) / y - _needs_wrapping(rest, y).to(x.dtype)
    whole = ratio.math("floor")
    whole = whole.unless(ratio - whole > 0.5, whole + 1)
    return whole.where(ratio.ne(0), signed_as(0, x / y)).where(y.ne(0), x / y)


def log_of_sum(base_two: bool, x: Value, y: Value) -> Value:
    """`logaddexp` or `logaddexp2`."""
    gap = x - y
    rest = (-gap.math("fabs")).math("exp2" if base_two else "exp").math("log1p")
    total = x.where(gap > 0, y) + (rest * math.log2(math.e) if base_two else rest)
    return total.unless(x.eq(y), x + (1 if base_two else math.log(2)))


def ldexp(x: Value, exponent: Value) -> Value:
    limited = exponent.to(I64).with_("smaller", 1 << 16).with_("larger", -1 << 16)
    return x.math("ldexp", limited.to(I32))


def spacing(x: Value) -> Value:
    outwards = x.like(-math.inf).where(x < 0, math.inf)
    return x.math("nextafter", outwards) - x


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
        lost, exact = (1 << 29) - 1, bits_of(x)
        x = ((exact | ((exact & lost) + lost)) & ~lost).bits_as(F64).to(np.dtype("f4"))
    return x.code.library("float2half_rn", _I16, x).to(_U16)


def rounded_to_half(x: Value) -> Value:
    return half_from_bits(half_bits(x))


def half_nextafter(x: Value, y: Value) -> Value:
    bits = half_bits(x)
    moved = (bits + 1).where((x < y) ^ (x < 0), bits - 1)
    moved = moved.unless(x.eq(0), (half_bits(y) & 0x8000) | 1)
    return half_from_bits(moved).unless(x.eq(y), x).unless(isnan(x) | isnan(y), math.nan)


def half_spacing(x: Value) -> Value:
    """Unlike that of wider floats, it is measured upwards."""
    return (half_nextafter(x, x.like(math.inf)) - x).where(isfinite(x), math.nan)
