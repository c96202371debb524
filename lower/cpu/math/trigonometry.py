"""Circular functions and their inverses."""

from __future__ import annotations

import math

from lower.cpu.math import constants as c
from lower.cpu.math import tables
from lower.cpu.math.code import Value, where
from lower.cpu.math.floats import (
    beyond,
    bias,
    bits_of,
    by_precision,
    by_size,
    copysign,
    exact_product,
    exact_sum,
    fence,
    flip_sign,
    fma,
    is_negative,
    nearest,
    polynomial,
    sqrt,
)
from lower.cpu.math.rare import defer, harmless, unless


def sin(x: Value) -> Value:
    return sin_and_cos(x)[0]


def cos(x: Value) -> Value:
    return sin_and_cos(x)[1]


def sin_and_cos(x: Value) -> tuple[Value, Value]:
    parts = tables.ROWS // 4 if x.kind == "double" and not x.code.target.has_masks else 1
    n, quadrant, r = _quadrants(x, parts)
    _, second, third = c.HALF_PI[x.kind]
    r = fma(n, -third, fma(n, -second, r))
    square = r * r
    if parts > 1:
        sin_n, cos_n = tables.look_up("circle", quadrant, *tables.circle())
        sin_r = fma(r * square, polynomial(square, c.SIN_FINE), r)
        cosm1_r = square * polynomial(square, (-1 / 2, 1 / 24, -1 / 720))
        return (
            flip_sign(sin_n + fma(cos_n, sin_r, sin_n * cosm1_r), x.bits()),
            cos_n + fma(-sin_n, sin_r, cos_n * cosm1_r),
        )
    sin_r = fma(r * square, polynomial(square, c.SIN), r)
    cos_r = fma(square, polynomial(square, c.COS), 1)
    odd, half_turn = quadrant << x.width - 1, quadrant << x.width - 2
    return (
        flip_sign(where(odd < 0, cos_r, sin_r), half_turn ^ x.bits()),
        flip_sign(where(odd < 0, sin_r, cos_r), half_turn ^ odd),
    )


def tan(x: Value) -> Value:
    """The slope and the reciprocal magnify roundings, so this carries what each one lost."""
    n, quadrant, r = _quadrants(x)
    _, second, third = c.HALF_PI[x.kind]
    shift, shift_low = exact_product(n, -second)
    r, r_low = exact_sum(r, shift)
    r_low += fma(n, -third, shift_low)
    square = r * r
    tail = fma(r * square, polynomial(square, c.TAN), fma(r_low, square, r_low))
    tan_r, tan_low = exact_sum(r, tail)

    is_odd = quadrant << x.width - 1 < 0
    divisor = fence(where(is_odd, tan_r, 1))
    inverse = -1 / divisor
    inverse = fma(inverse, fma(inverse, tan_low, fma(inverse, divisor, 1)), inverse)
    return flip_sign(where(is_odd, inverse, tan_r), x.bits())


def arcsin(x: Value) -> Value:
    is_near_one, root, square = _half_angle(x)
    angle = where(is_near_one, root * -2, abs(x))
    return copysign(_add_arcsin(where(is_near_one, x.like(1), 0), angle, square), x)


def arccos(x: Value) -> Value:
    is_near_one, root, square = _half_angle(x)
    angle = where(is_near_one, copysign(root + root, x), -x)
    quadrants = where(is_near_one, 1 - copysign(x.like(1), x), 1)
    return _add_arcsin(quadrants, angle, square)


def arctan(x: Value) -> Value:
    size = abs(x)
    is_shallow, is_steep = size.bits() < bits_of(0.5, x), size.bits() > bits_of(2, x)
    rise = where(is_shallow, size, where(is_steep, x.like(-1), size - 1))
    run = where(is_shallow, x.like(1), where(is_steep, size, size + 1))
    octants = where(is_shallow, x.like(0), where(is_steep, x.like(2), 1))
    return copysign(_add_arctan(octants, rise / run), x)


def arctan2(y: Value, x: Value) -> Value:
    larger, smaller, is_steep = by_size(x, y)
    rare = beyond(larger, 2.0 ** (bias(x) - 1))
    defer(rare)
    larger = fence(where(rare | larger.equals(0), x.like(1), larger))
    octants, ratio = _octants(larger, harmless(smaller, rare), is_steep)
    octants = where(is_negative(x), 4 - octants, octants)
    return copysign(_add_arctan(octants, flip_sign(ratio, x.bits())), y)


def _quadrants(x: Value, parts: int = 1) -> tuple[Value, Value, Value]:
    """The quarter turns in `|x|`, the count of their `parts`, and `|x|` less their leading term."""
    size = abs(x)
    # Three terms of pi are enough up to here.
    size = unless(beyond(size, by_precision(x, 2.0**40, 2.0**18)), size)
    n, quadrant = nearest(size, 2 / math.pi, 1 / parts)
    return n, quadrant, fma(n, -c.HALF_PI[x.kind][0], size)


def _half_angle(x: Value) -> tuple[Value, Value, Value]:
    """Whether `|x| > 1/2`, sin(arccos|x| / 2), and the square of that if so, or else of `x`."""
    size = abs(x)
    size = unless(beyond(size, 1), size)
    is_near_one = size.bits() > bits_of(0.5, x)
    square = where(is_near_one, fma(size, -0.5, 0.5), size * size)
    return is_near_one, sqrt(square), square


def _add_arcsin(quadrants: Value, angle: Value, square: Value) -> Value:
    """`quadrants pi/2 + k arcsin(s)`, given `angle = k s` and `square = s s`."""
    high, low, _ = c.HALF_PI[angle.kind]
    tail = fma(angle * square, polynomial(square, c.ARCSIN), quadrants * low)
    return fma(quadrants, high, angle) + tail


def _octants(larger: Value, smaller: Value, is_steep: Value) -> tuple[Value, Value]:
    """An angle of the first quadrant as `octants pi/4 + arctan(ratio)`, with `|ratio| <= 1/2`."""
    gap = larger - smaller
    is_diagonal = gap.bits() < smaller.bits()
    ratio = where(is_diagonal, -gap, smaller) / where(is_diagonal, larger + smaller, larger)
    octants = where(is_diagonal, gap.like(1), where(is_steep, gap.like(2), 0))
    return octants, where(is_steep, -ratio, ratio)


def _add_arctan(octants: Value, ratio: Value) -> Value:
    high, low, _ = c.HALF_PI[ratio.kind]
    square = ratio * ratio
    tail = fma(ratio * square, polynomial(square, c.ARCTAN), octants * (low / 2))
    return fma(octants, high / 2, ratio + tail)
