"""Complex arithmetic, in the same steps as NumPy's loops."""

from __future__ import annotations

import math

import numpy as np

from lower.cuda.emit import floats
from lower.cuda.emit.code import Pair, Value


def _where(condition: Value, x: Pair, y: Pair) -> Pair:
    return Pair(x.real.where(condition, y.real), x.imag.where(condition, y.imag))


def _swapped_unless(condition: Value, x: Value, y: Value) -> Pair:
    return _where(condition, Pair(x, y), Pair(y, x))


def multiply(x: Pair, y: Pair) -> Pair:
    """NumPy fuses these on every CPU that can."""
    return Pair(
        x.real.math("fma", y.real, -(x.imag * y.imag)), x.real.math("fma", y.imag, x.imag * y.real)
    )


def _is_wide(z: Pair) -> Value:
    return z.real.math("fabs") >= z.imag.math("fabs")


def divide(x: Pair, y: Pair) -> Pair:
    """Smith's method."""
    wide = _is_wide(y)
    large, small = _swapped_unless(wide, *y)
    first, second = _swapped_unless(wide, *x)
    ratio = small / large
    scale = ratio.like(1) / (large + small * ratio)
    left, right = _swapped_unless(wide, second, first * ratio)
    usual = Pair((first + second * ratio) * scale, (left - right) * scale)
    return _where(is_nonzero(y), usual, Pair(x.real / 0, x.imag / 0))


def reciprocal(z: Pair) -> Pair:
    wide = _is_wide(z)
    large, small = _swapped_unless(wide, *z)
    ratio = small / large
    norm = large + small * ratio
    real, imag = _swapped_unless(wide, ratio.like(1), ratio)
    return Pair(real / norm, -imag / norm)


def absolute(z: Pair) -> Value:
    return z.real.math("hypot", z.imag)


def isnan(z: Pair) -> Value:
    return floats.isnan(z.real) | floats.isnan(z.imag)


def is_nonzero(z: Pair) -> Value:
    return z.real.ne(0) | z.imag.ne(0)


def equal(x: Pair, y: Pair) -> Value:
    return x.real.eq(y.real) & x.imag.eq(y.imag)


def less(or_equal: bool, x: Pair, y: Pair) -> Value:
    """By the real parts, and where those tie by the imaginary ones."""
    by_real = (x.real < y.real) & ~isnan(Pair(x.imag, y.imag))
    return by_real | (x.real.eq(y.real) & (x.imag <= y.imag if or_equal else x.imag < y.imag))


def extreme(greatest: bool, keeps_nan: bool, x: Pair, y: Pair) -> Pair:
    wins = less(True, y, x) if greatest else less(True, x, y)
    return _where(isnan(x if keeps_nan else y) | wins, x, y)


def exp(z: Pair) -> Pair:
    x, y = z
    # A product may be finite though exp(x) is not, so a large one is applied in halves.
    large = x > math.log(np.finfo(x.dtype).max) - 1
    size = x.unless(large, x * 0.5).math("exp")
    rest = size.where(large, 1)
    real, imag = y.math("cos") * size * rest, y.math("sin") * size * rest
    at_infinity = Pair(size, size.where(x < 0, math.nan).math("copysign", y))
    result = _where(floats.isinf(x) & ~floats.isfinite(y), at_infinity, Pair(real, imag))
    return Pair(result.real, result.imag.where(y.ne(0), y))


def _in_range(z: Pair) -> tuple[Pair, Value]:
    """`z` times the square of a power of two that keeps its size from the limits; that power."""
    limits, size = np.finfo(z.real.dtype), absolute(z)
    root = size.like(0.5).where(size > float(limits.max) / 4, 1)
    root = root.unless(size < float(limits.tiny) * 4, 2.0**limits.nmant)
    return Pair(z.real * (root * root), z.imag * (root * root)), root


def sqrt(z: Pair) -> Pair:
    scaled, root = _in_range(z)
    large = ((scaled.real.math("fabs") + absolute(scaled)) * 0.5).math("sqrt") / root
    small = (z.imag.math("fabs") / (large * 2)).where(large.ne(0), 0)
    # With an infinite real part, `large` is infinite even if the imaginary part is NaN.
    real, imag = _swapped_unless(z.real >= 0, large, small)
    infinite = floats.isinf(z.imag)
    real, imag = real.unless(infinite, math.inf), imag.unless(infinite, math.inf)
    return Pair(real, imag.math("copysign", z.imag))


def log(z: Pair) -> Pair:
    scaled, root = _in_range(z)
    size = absolute(scaled).math("log") - root.math("log") * 2
    large, small = _swapped_unless(_is_wide(z), *z)
    near_one = small.math("fma", small, (large - 1) * (large + 1)).math("log1p") * 0.5
    return Pair(size.unless(size.math("fabs") < 0.5, near_one), z.imag.math("atan2", z.real))
