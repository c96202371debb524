"""Building blocks for float and double alike: polynomials, quiet tests, exponents and signs."""

from __future__ import annotations

import math
import struct

from lower.cpu.math.code import RARELY, Operand, Value, intrinsic, where
from lower.cpu.math.constants import Table


def by_precision(x: Value, double: float, single: float) -> float:
    return double if x.kind == "double" else single


def fraction_bits(x: Value) -> int:
    return 52 if x.width == 64 else 23


def bias(x: Value) -> int:
    return 1023 if x.width == 64 else 127


def bits_of(number: float, x: Value) -> int:
    """The bits of a number in the precision of `x`."""
    return int.from_bytes(struct.pack(">d" if x.width == 64 else ">f", number))


def fma(a: Value, b: Operand, c: Operand) -> Value:
    return intrinsic("fma", a, a.operand(b), a.operand(c))


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def fence(x: Value) -> Value:
    """Keeps LLVM from moving arithmetic ahead of a select, where it could raise a flag."""
    return intrinsic("arithmetic.fence", x)


def zero_where(condition: Value, x: Value) -> Value:
    return fence(where(condition, x.like(0), x))


def polynomial(x: Value, coefficients: Table | tuple[float, ...]) -> Value:
    """Coefficients come lowest first. Estrin's scheme keeps the chain of dependences short."""
    first, *rest = coefficients[x.kind] if isinstance(coefficients, dict) else coefficients
    terms, power = [x.operand(c) for c in rest], x
    while len(terms) > 4:
        pairs = [fma(power, high, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, power = pairs + terms[2 * len(pairs) :], power * power
    total = terms.pop()
    while terms:
        total = fma(total, power, terms.pop())
    # The largest term goes in last, so that it is rounded only once.
    return fma(total, x, first)


def exact_product(a: Value, b: Operand) -> tuple[Value, Value]:
    """A rounded product, and what the rounding lost."""
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """A rounded sum, and what the rounding lost. `larger` may also be zero."""
    total = larger + smaller
    return total, (larger - total) + smaller


def nearest(x: Value, factor: float, step: float = 1, offset: int = 0) -> tuple[Value, Value]:
    """The multiple of `step` nearest to `x * factor`, and an integer that counts it.

    The integer's low bits are `(multiple + offset) / step`. Its high bits mean nothing.
    """
    shifter = 1.5 * 2.0 ** fraction_bits(x) * step + offset
    shifted = x + shifter if factor == 1 else fma(x, factor, shifter)
    return shifted - shifter, shifted.bits()


def power_of_two(biased_exponent: Value) -> Value:
    return (biased_exponent << fraction_bits(biased_exponent)).as_float()


def split(x: Value) -> tuple[Value, Value, Value]:
    """For a positive normal `x`: `n`, `m` and `2**-n`, where `x = m 2**n` and `1/2 <= m*m < 2`.

    Any other `x` gives some such `n` and `m`, and no flag.
    """
    places = fraction_bits(x)
    moved = _from_root_half(x)
    exponent = moved & -1 << places
    if x.width == 64 and x.code.lanes > 1 and x.code.target.vector_bits == 256:
        # AVX2 cannot convert 64-bit integers, so write the exponent into the low bits of a float.
        shifter = 2.0**places + 2048
        n = (moved.shift_in_zeros(places) ^ bits_of(shifter, x)).as_float() - shifter
    else:
        n = (moved >> places).to_float()
    return n, (x.bits() - exponent).as_float(), (bits_of(1.0, x) - exponent).as_float()


def mantissa_bin(x: Value, bits: int) -> Value:
    """In its low bits: which of `2**bits` equal runs of floats holds the `m` that `split` gives."""
    return _from_root_half(x).shift_in_zeros(fraction_bits(x) - bits)


def _from_root_half(x: Value) -> Value:
    return x.bits() - bits_of(math.sqrt(0.5), x)


def is_nan(x: Value) -> Value:
    if x.code.target.triple.startswith("x86"):
        return x.code.value("i1", f"fcmp uno {x}, {x.text}")
    # LLVM would join two of those into one, which NEON makes of orderings, and so raises a flag.
    return exceeds(x, math.inf)


def exceeds(x: Value, limit: float) -> Value:
    """Whether `|x|` is above the limit, or is NaN."""
    return abs(x).bits() > bits_of(limit, x)


def is_negative(x: Value) -> Value:
    """Whether the sign bit is set."""
    return x.bits() < 0


def outside(x: Value, low: float, high: float) -> Value:
    """True for a NaN too, and quietly. The limits have one sign, and `low` is nearer to zero."""
    # `low` is moved to the least integer, since AVX2 has only signed comparisons.
    move = (1 << x.width - 1) - bits_of(low, x)
    return x.bits() + move > bits_of(high, x) + move


def is_abnormal(x: Value) -> Value:
    """Whether `x` is anything but a positive normal number."""
    largest = (2 - 2.0 ** -fraction_bits(x)) * 2.0 ** bias(x)
    return outside(x, 2.0 ** (1 - bias(x)), largest)


def beyond(x: Value, limit: float) -> Value:
    """`x > limit` for a positive limit, `x < limit` for a negative one; quietly false for a NaN."""
    # This much carries the NaNs, and only them, round to the other sign.
    turn = (1 << fraction_bits(x)) - 1
    turned, edge = x.bits() + turn, bits_of(limit, x) + turn
    return turned > edge if limit > 0 else turned.above(edge)


def clamp(x: Value, limit: float) -> Value:
    """`limit` in place of anything beyond it. A NaN stays."""
    # On a scalar a predicted branch, unlike a select, adds nothing to the latency.
    hint = f", {RARELY}" if x.code.lanes == 1 else ""
    return fence(x.code.value(x.kind, f"select {beyond(x, limit)}, {x.like(limit)}, {x}{hint}"))


def by_size(a: Value, b: Value) -> tuple[Value, Value, Value]:
    """The larger and the smaller magnitude, and whether the larger is `b`'s. A NaN is largest."""
    a, b = abs(a).bits(), abs(b).bits()
    return intrinsic("smax", a, b).as_float(), intrinsic("smin", a, b).as_float(), b > a


def copysign(x: Value, sign: Value) -> Value:
    return intrinsic("copysign", x, sign)


def flip_sign(x: Value, bits: Value) -> Value:
    """`-x` where the top bit of an integer is set."""
    return (x.bits() ^ bits & 1 << x.width - 1).as_float()
