"""Powers and roots."""

from __future__ import annotations

from lower.cpu.math import constants as c
from lower.cpu.math.code import Value, intrinsic, where
from lower.cpu.math.exponential import exp_limits, exp_of_sum
from lower.cpu.math.floats import (
    beyond,
    bias,
    by_precision,
    by_size,
    copysign,
    exact_product,
    fence,
    fma,
    is_abnormal,
    is_nan,
    is_negative,
    nearest,
    outside,
    polynomial,
    power_of_two,
    split,
    sqrt,
)
from lower.cpu.math.logarithm import long_log
from lower.cpu.math.rare import defer, harmless, unless


def power(x: Value, y: Value) -> Value:
    y = unless(outside(abs(y), 0, 2.0**64), y)
    size = abs(x)
    is_fraction = _is_fraction(y)
    is_odd = _is_fraction(y * 0.5) & ~is_fraction
    # Zeros and NaNs are common in data, and for most exponents they are their own powers.
    stays = (x.equals(0) & (y > 0)) | (is_nan(x) & y.differs(0))
    defer((is_abnormal(size) | (is_negative(x) & is_fraction)) & ~stays)

    log, log_low = long_log(size)
    high, low = exact_product(log, y)
    low = fma(log_low, y, low)
    lowest, highest = exp_limits(x)
    defer((high > highest) & ~stays)
    is_extreme = (high < lowest) | (high > highest)
    high = fence(where(is_extreme, high.like(lowest), high))
    low = fence(where(is_extreme, low.like(0), low))
    result = where(stays, size, exp_of_sum(high, low))
    return where(is_odd, copysign(result, x), result)


float_power = power


def cbrt(x: Value) -> Value:
    size = abs(x)
    stays = x.equals(0) | is_nan(x)
    defer(is_abnormal(size) & ~stays)
    n, m, _ = split(size)
    thirds, count = nearest(n, 1 / 3, offset=bias(x))
    spare = fma(thirds, -3, n)
    reduced = m * _power_of_sign(2, spare)

    inverse = polynomial(m - 1, c.INVERSE_CBRT["float"]) * _power_of_sign(2 ** (-1 / 3), spare)
    if x.kind == "double":
        error = fma(reduced * inverse, inverse * inverse, -1)
        inverse = fma(error, inverse * (-1 / 3), inverse)
    # A last step of Newton's method, on an exact residual, so that perfect cubes come out whole.
    slope = inverse * inverse
    root = reduced * slope
    square, square_low = exact_product(root, root)
    residual = fma(square_low, root, fma(square, root, -reduced))
    root = fma(residual, slope * (-1 / 3), root)
    return where(stays, x, copysign(root * power_of_two(count), x))


def hypot(x: Value, y: Value) -> Value:
    larger, smaller, _ = by_size(x, y)
    # The smaller one matters beside a NaN, which an infinity overrides.
    rare = (is_hard_to_square(larger) & larger.differs(0) & ~is_nan(larger)) | beyond(
        smaller, _square_limit(x)
    )
    defer(rare)
    return norm(harmless(larger, rare), harmless(smaller, rare))


def norm(larger: Value, smaller: Value) -> Value:
    return sqrt(fma(larger, larger, smaller * smaller))


def is_hard_to_square(size: Value) -> Value:
    """Whether a magnitude is NaN, or its square would come near either end of the range."""
    return outside(size, 1 / _square_limit(size), _square_limit(size))


def _square_limit(x: Value) -> float:
    return by_precision(x, 2.0**500, 2.0**60)


def _is_fraction(x: Value) -> Value:
    return intrinsic("trunc", x).differs(x)


def _power_of_sign(base: float, sign: Value) -> Value:
    """`base ** sign` for a sign of -1, 0 or 1: the parabola through those three points."""
    return polynomial(sign, (1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1))
