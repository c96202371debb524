"""Logarithms. Each writes its argument as `(1 + f) 2**n`, and log(1 + f) as `f + tail`."""

from __future__ import annotations

import numpy as np

from lower.cpu.math import constants as c
from lower.cpu.math.code import Value, intrinsic, where
from lower.cpu.math.floats import (
    beyond,
    bias,
    copysign,
    exact_product,
    exact_sum,
    fma,
    fraction_bits,
    is_abnormal,
    mantissa_bin,
    outside,
    polynomial,
    split,
)
from lower.cpu.math.rare import defer, return_unless, unless
from lower.cpu.math.tables import logarithms, look_up


def log(x: Value) -> Value:
    if x.kind == "float" or x.code.target.has_masks:
        return _mend(x, log_of_parts(*_reduce(x)))
    n, m, _ = split(x)
    inverse, entry = look_up("logarithms", mantissa_bin(x, 8), *logarithms())
    r, (ln2, ln2_low) = fma(m, inverse, -1), c.LN2_SHORT[x.kind]
    tail = fma(r * r, polynomial(r, c.LOG1P_FINE), n * ln2_low)
    return _mend(x, (fma(n, ln2, entry) + r) + tail)


def log2(x: Value) -> Value:
    n, f = _reduce(x)
    high, low = c.LOG2_E[x.kind]
    return _mend(x, n + fma(f, high, fma(_tail(f), high, f * low)))


def log10(x: Value) -> Value:
    n, f = _reduce(x)
    (high, low), (step, step_low) = c.LOG10_E[x.kind], c.LOG10_2[x.kind]
    fraction = fma(f, high, fma(_tail(f), high, fma(f, low, n * step_low)))
    return _mend(x, fma(n, step, fraction))


def log1p(x: Value) -> Value:
    just_above_minus_one = 2.0 ** -(fraction_bits(x) + 1) - 1
    y = unless(beyond(x, just_above_minus_one) | beyond(x, 2.0 ** (bias(x) - 2)), x)
    n, _, scale = split(y + 1)
    # Taking f from y itself keeps the bits that the sum with 1 lost.
    return copysign(log_of_parts(n, fma(y, scale, scale - 1)), x)


def log_of_parts(n: Value, f: Value) -> Value:
    ln2, ln2_low = c.LN2_SHORT[f.kind]
    return fma(n, ln2, f) + fma(n, ln2_low, _tail(f))


def long_log(x: Value) -> tuple[Value, Value]:
    """The logarithm of a positive normal number as a sum, good to ten more bits than `x` has."""
    n, m, _ = split(x)
    f, inverse = m - 1, 1 / (m + 1)
    # log(m) = 2 s + 2/3 s**3 + ..., where s = f / (2 + f). Those two terms need their low parts.
    s = f * inverse
    s_low = fma(-s, f, fma(s, -2, f)) * inverse
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    factor, factor_low = c.TWO_THIRDS[x.kind]
    ln2, ln2_low = c.LN2_SHORT[x.kind]

    whole = n * ln2
    linear = fma(s, 2, whole)
    linear_low = fma(s, 2, whole - linear)
    high = fma(cube, factor, linear)
    low = fma(cube, factor, linear - high) + fma(n, ln2_low, linear_low)
    low = fma(fma(square_low, s, cube_low), factor, low)
    low = fma(s_low, polynomial(square, (2, 2, 2)), low)
    low = fma(cube, fma(square, polynomial(square, c.LOG_RATIO_TAIL), factor_low), low)
    return exact_sum(high, low)


def long_log2(x: Value) -> tuple[Value, Value]:
    """Like `long_log` in base 2, by tables that fit in AVX-512's registers. For floats only."""
    n, m, _ = split(x)
    index = mantissa_bin(x, 5)
    (inverse,) = look_up("inverses", index, c.INVERSES[x.kind])
    entry, entry_low = look_up("logs", index, c.LOGS[x.kind], c.LOGS_LOW[x.kind])
    r, coarse = fma(m, inverse, -1), n + entry
    # log2(1 + r) = r (slope + slope_low)
    (first, first_low), rest = c.LOG2_E[x.kind], polynomial(r, c.LOG2_NEAR)
    slope = fma(r, rest, first)
    slope_low = fma(r, rest, first - slope) + first_low
    high = fma(r, slope, coarse)
    return high, fma(r, slope, coarse - high) + fma(r, slope_low, entry_low)


def _reduce(x: Value) -> tuple[Value, Value]:
    n, m, _ = split(x)
    return n, m - 1


def _mend(x: Value, result: Value) -> Value:
    return_unless(is_abnormal(x), result)
    real = np.finfo(f"f{x.width // 8}")
    least = float(real.smallest_subnormal)
    defer(~outside(x, least, float(real.tiny) - least))
    is_off_domain = outside(x, least, float(real.max))
    # -1/0 and 0/0 give the value and the flag for zero and for negative numbers.
    dividend = where(x.equals(0), x.like(-1), where(beyond(x, -0.0), x.like(0), x))
    quotient = intrinsic("fdiv", dividend, where(is_off_domain, x.like(0), 1), strict=True)
    return where(is_off_domain, quotient, result)


def _tail(f: Value) -> Value:
    if f.kind == "float":
        return f * f * polynomial(f, c.LOG1P)
    # For a double, a division costs less than the longer series. Note that 2 s = f - s f.
    s = f / (f + 2)
    square = s * s
    return s * fma(square, polynomial(square, c.LOG_RATIO), -f)
