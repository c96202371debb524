"""Exponentials and hyperbolic functions. Each writes its argument as `n log(2) + r`, `r` small."""

from __future__ import annotations

import math

from lower.cpu.math import avx512, tables
from lower.cpu.math import constants as c
from lower.cpu.math.code import Value
from lower.cpu.math.floats import (
    beyond,
    bias,
    by_precision,
    clamp,
    copysign,
    exceeds,
    fma,
    fraction_bits,
    nearest,
    polynomial,
    power_of_two,
)
from lower.cpu.math.rare import confined, unless

_LOG2_E = 1 / math.log(2)


def exp_limits(x: Value) -> tuple[float, float]:
    """Below the first, exp is zero. Above the second, it is about to overflow."""
    return by_precision(x, -750, -106), by_precision(x, 709.7, 88.7)


def normal_limit(x: Value) -> float:
    """Up to this magnitude, exp is a normal number."""
    return by_precision(x, 708, 87)


def exp(x: Value) -> Value:
    is_normal = x.code.branches_away and x.code.lanes > 1
    x = unless(exceeds(x, normal_limit(x)), x) if is_normal else confined(x, *exp_limits(x))
    n, count = _steps(x, _LOG2_E)
    r = _remainder(x, n)
    return _assemble(fma(r * r, _series(r), r), n, count, is_normal)


def exp2(x: Value) -> Value:
    lowest, highest = (limit * _LOG2_E for limit in exp_limits(x))
    x = confined(x, lowest, highest)
    n, count = _steps(x, 1)
    r = (x - n) * math.log(2)
    return _assemble(fma(r * r, _series(r), r), n, count)


def exp_of_sum(high: Value, low: Value) -> Value:
    """exp(high + low), within `normal_limit`, so closely that a representable result is exact."""
    n, count = _steps(high, _LOG2_E)
    ln2, ln2_low = c.LN2[high.kind]
    high, low = fma(n, -ln2, high), fma(n, -ln2_low, low)
    entry = None
    if high.kind == "double":
        entry, error = _look_up(count, 2)
        low += error
    r = high + low
    expm1_r = high + fma(r * r, _series(r), low)
    return _assemble(expm1_r, n, count, not r.code.target.has_masks, entry)


def exp2_of_product(factor: Value, high: Value, low: Value, estimate: Value) -> Value:
    """`2 ** (factor (high + low))` for floats, given that exponent as a rounded `estimate`."""
    n, count = _steps(estimate, 1)
    r = fma(factor, low, fma(factor, high, -n))
    return _scale(fma(r, polynomial(r, c.EXP2), 1), n, count)


def expm1(x: Value) -> Value:
    y = confined(x, -40, by_precision(x, 709, 88))
    if x.kind == "double" and not x.code.target.has_masks:
        n, count = _steps(y, _LOG2_E)
        (entry, error), (ln2, ln2_low) = _look_up(count, 2), c.LN2[x.kind]
        r = fma(n, -ln2, y) + fma(n, -ln2_low, error)
        scale = _scale_normal(entry, _whole(count))
        return copysign(fma(scale, fma(r * r, polynomial(r, c.EXPM1_FINE), r), scale - 1), x)
    n, count = nearest(y, _LOG2_E, offset=bias(x))
    r, scale = _remainder(y, n), power_of_two(count)
    return copysign(fma(scale, fma(r * r, polynomial(r, c.EXPM1), r), scale - 1), x)


def sinh(x: Value) -> Value:
    sinh_n, cosh_n, sinh_r, coshm1_r = _hyperbolic_parts(x)
    return copysign(fma(sinh_n, coshm1_r, fma(cosh_n, sinh_r, sinh_n)), x)


def cosh(x: Value) -> Value:
    sinh_n, cosh_n, sinh_r, coshm1_r = _hyperbolic_parts(x)
    return cosh_n + fma(cosh_n, coshm1_r, sinh_n * sinh_r)


def tanh(x: Value) -> Value:
    """By the addition formula, with tanh(n log(2) / 2) = (2**n - 1) / (2**n + 1)."""
    size = clamp(abs(x), 20)
    n, count = nearest(size, 2 * _LOG2_E, offset=bias(x))
    # One part of log(2) is enough: as n grows, the result stops depending on r.
    r = fma(n, -math.log(2) / 2, size)
    square = r * r
    tanh_r = fma(r * square, polynomial(square, c.TANH), r)
    scale = power_of_two(count)
    less, more = scale - 1, scale + 1
    return copysign(fma(more, tanh_r, less) / fma(less, tanh_r, more), x)


def _hyperbolic_parts(x: Value) -> tuple[Value, Value, Value, Value]:
    """sinh and cosh of `n log(2)`, then sinh(r) and cosh(r) - 1, for the magnitude of `x`."""
    size = abs(x)
    size = unless(beyond(size, by_precision(x, 707, 86)), size)
    n, count = nearest(size, _LOG2_E, offset=bias(x) - 1)
    rising, falling = power_of_two(count), power_of_two(2 * (bias(x) - 1) - count)
    r = _remainder(size, n)
    square = r * r
    sinh_r = fma(r * square, polynomial(square, c.SINH), r)
    return rising - falling, rising + falling, sinh_r, square * polynomial(square, c.COSH)


def _remainder(x: Value, n: Value) -> Value:
    ln2, ln2_low = c.LN2[x.kind]
    return fma(n, -ln2_low, fma(n, -ln2, x))


def _parts(x: Value) -> int:
    """Of 1, in which `n` moves. Doubles shorten their series by a table with so many rows."""
    return 1 if x.width < 64 else 16 if x.code.target.has_masks else tables.ROWS


def _steps(x: Value, factor: float) -> tuple[Value, Value]:
    return nearest(x, factor, 1 / _parts(x))


def _whole(count: Value) -> Value:
    return count.shift_in_zeros(_parts(count).bit_length() - 1)


def _look_up(count: Value, columns: int) -> list[Value]:
    return tables.look_up("powers", count, *tables.powers_of_two(_parts(count))[:columns])


def _series(r: Value) -> Value:
    return polynomial(r, {1: c.EXP, 16: c.EXP_SIXTEENTH, tables.ROWS: c.EXP_FINE}[_parts(r)])


def _assemble(
    expm1_r: Value, n: Value, count: Value, is_normal: bool = False, entry: Value | None = None
) -> Value:
    """`(1 + expm1_r) * 2**n`, where `n` and `count` come from `_steps`."""
    if n.kind == "double":
        entry = entry or _look_up(count, 1)[0]
        mantissa, count = fma(entry, expm1_r, entry), _whole(count)
    else:
        mantissa = expm1_r + 1
    return _scale_normal(mantissa, count) if is_normal else _scale(mantissa, n, count)


def _scale_normal(mantissa: Value, count: Value) -> Value:
    """Adds to the exponent. That raises no flag, even where the result is not normal."""
    return (mantissa.bits() + (count << fraction_bits(count))).as_float()


def _scale(mantissa: Value, n: Value, count: Value) -> Value:
    if avx512.fills_registers(n):
        return avx512.scale(mantissa, n)
    # Two factors, because 2**n itself may be out of range when the product is not.
    places = fraction_bits(n)
    count += 2 * bias(n)
    half = count.shift_in_zeros(1) << places
    return mantissa * half.as_float() * ((count << places) - half).as_float()
