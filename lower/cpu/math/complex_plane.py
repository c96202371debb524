"""Functions of a complex number, given as its two parts. Accuracy is by the result's norm."""

from __future__ import annotations

from lower.cpu.math import exponential, floats
from lower.cpu.math.code import Value, where
from lower.cpu.math.floats import by_size, copysign, exact_product, exact_sum, fence, fma, is_nan
from lower.cpu.math.logarithm import log_of_parts
from lower.cpu.math.powers import hypot, is_hard_to_square, norm
from lower.cpu.math.rare import defer, harmless, return_unless
from lower.cpu.math.trigonometry import arctan2, sin_and_cos

absolute = hypot


def exp(x: Value, y: Value) -> tuple[Value, Value]:
    defer(is_nan(x) | is_nan(y))
    sin, cos = sin_and_cos(y)
    return_unless(x.differs(0), cos, sin)  # most are phases
    size = exponential.exp(x)
    return size * cos, size * sin


def log(x: Value, y: Value) -> tuple[Value, Value]:
    larger, smaller, _ = by_size(x, y)
    rare = is_hard_to_square(larger)
    defer(rare)
    larger, smaller = harmless(larger, rare, 1), harmless(smaller, rare)
    # Near the unit circle, the logarithm lies in the bits that rounding the squares would lose.
    first, first_low = exact_product(larger, larger)
    second, second_low = exact_product(smaller, smaller)
    square, square_low = exact_sum(first, second)
    n, m, scale = floats.split(square)
    f = fma(square_low + (first_low + second_low), scale, m - 1)
    return log_of_parts(n, f) * 0.5, arctan2(y, x)


def sqrt(x: Value, y: Value) -> tuple[Value, Value]:
    larger, smaller, _ = by_size(x, y)
    is_zero = larger.equals(0)
    rare = is_hard_to_square(larger) & ~is_zero
    defer(rare)
    size = norm(harmless(larger, rare), harmless(smaller, rare))
    major = floats.sqrt((size + harmless(abs(x), rare)) * 0.5)
    minor = abs(y) / fence(where(rare | is_zero, x.like(1), major + major))
    is_left = floats.is_negative(x)
    return where(is_left, minor, major), copysign(where(is_left, major, minor), y)
