"""Powers and roots."""

from __future__ import annotations

from lower.cpu.math import constants as c
from lower.cpu.math.code import Value, intrinsic, where
from lower.cpu.math.exponential import exp2_of_product, exp_of_sum, normal_limit
from lower.cpu.math.floats import (
    beyond,
    bias,
    by_precision,
    by_size,
    copysign,
    exact_product,
    fma,
    fraction_bits,
    is_abnormal,
    is_nan,
    is_negative,
    nearest,
    outside,
    polynomial,
    power_of_two,
    split,
    sqrt,
    zero_where,
)
from lower.cpu.math.logarithm import long_log, long_log2
from lower.cpu.math.rare import defer, return_unless, unless


def power(x: Value, y: Value) -> Value:
    y = unless(outside(abs(y), 0, by_precision(y, 2.0**40, 2.0**18)), y)
    size = abs(x)
    uses_tables = x.kind == "float" and x.code.target.has_masks
    result, exponent, is_extreme = (_power_by_tables if uses_tables else _power_by_series)(size, y)
    return_unless(is_abnormal(x) | is_extreme, result)

    is_fraction = _is_fraction(y)
    is_odd = _is_fraction(y * 0.5) & ~is_fraction
    vanishes = exponent < -(bias(x) + fraction_bits(x) + 3)  # in base 2 or base e
    stays = (x.equals(0) & (y > 0)) | (is_nan(x) & y.differs(0))
    defer((is_abnormal(size) | (is_negative(x) & is_fraction) | (is_extreme & ~vanishes)) & ~stays)
    result = where(stays, size, where(vanishes, x.like(0), result))
    return where(is_odd, copysign(result, x), result)


float_power = power


def _power_by_series(x: Value, y: Value) -> tuple[Value, Value, Value]:
    """The power, its logarithm, and whether that is too large either way for it to be right."""
    log, log_low = long_log(x)
    high, low = exact_product(log, y)
    is_extreme = abs(high) > normal_limit(x)
    return exp_of_sum(zero_where(is_extreme, high), fma(log_low, y, low)), high, is_extreme


def _power_by_tables(x: Value, y: Value) -> tuple[Value, Value, Value]:
    log, log_low = long_log2(x)
    exponent = (log + log_low) * y
    is_extreme = abs(exponent) > bias(x)
    y, estimate = zero_where(is_extreme, y), zero_where(is_extreme, exponent)
    return exp2_of_product(y, log, log_low, estimate), exponent, is_extreme


def cbrt(x: Value) -> Value:
    size = abs(x)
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
    root = copysign(root * power_of_two(count), x)
    return_unless(is_abnormal(size), root)

    stays = x.equals(0) | is_nan(x)
    defer(is_abnormal(size) & ~stays)
    return where(stays, x, root)


def hypot(x: Value, y: Value) -> Value:
    larger, smaller, _ = by_size(x, y)
    unusual = is_hard_to_square(larger) & larger.differs(0)
    result = norm(zero_where(unusual, larger), zero_where(unusual, smaller))
    return_unless(unusual, result)

    # An infinity beside a NaN overrides it, and on Windows a large number beside one overflows.
    stays = is_nan(larger) & ~beyond(smaller, by_precision(x, 2.0**500, 2.0**60))
    defer(unusual & ~stays)
    return where(stays, larger, result)


def norm(larger: Value, smaller: Value) -> Value:
    return sqrt(fma(larger, larger, smaller * smaller))


def is_hard_to_square(size: Value) -> Value:
    """Whether a magnitude is NaN, or its square would come near either end of the range."""
    limit = by_precision(size, 2.0**500, 2.0**60)
    return outside(size, 1 / limit, limit)


def _is_fraction(x: Value) -> Value:
    return intrinsic("trunc", x).differs(x)


def _power_of_sign(base: float, sign: Value) -> Value:
    """`base ** sign` for a sign of -1, 0 or 1: the parabola through those three points."""
    return polynomial(sign, (1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1))
