"""Complex arithmetic, in the same steps as NumPy's loops."""

from __future__ import annotations

import math
from itertools import accumulate

from tracer.ir import ops
from tracer.ir.expansions.table import emulates, expands
from tracer.ir.expansions.terms import Term, call, complex_of, op, rarely, swapped_unless, where
from tracer.ir.expr import INDEX

_NAN = complex(math.nan, math.nan)

expands("add", "c")(lambda x, y: complex_of(*map(op.add, x.parts, y.parts)))
expands("subtract", "c")(lambda x, y: complex_of(*map(op.subtract, x.parts, y.parts)))
expands("negative", "c")(lambda z: complex_of(*map(op.negative, z.parts)))
expands("rint", "c")(lambda z: complex_of(*map(op.rint, z.parts)))
expands("conjugate", "c")(lambda z: complex_of(z.parts[0], -z.parts[1]))
expands("isnan", "c")(lambda z: op.logical_or(*map(op.isnan, z.parts)))
expands("isinf", "c")(lambda z: op.logical_or(*map(op.isinf, z.parts)))
expands("isfinite", "c")(lambda z: op.logical_and(*map(op.isfinite, z.parts)))
expands("equal", "c")(lambda x, y: op.logical_and(*map(op.equal, x.parts, y.parts)))
expands("not_equal", "c")(lambda x, y: op.logical_or(*map(op.not_equal, x.parts, y.parts)))
expands("less", "c")(lambda x, y: _precedes(x, y, x.parts[1] < y.parts[1]))
expands("less_equal", "c")(lambda x, y: _precedes(x, y, x.parts[1] <= y.parts[1]))
expands("greater", "c")(lambda x, y: y < x)
expands("greater_equal", "c")(lambda x, y: y <= x)
expands("maximum", "c")(lambda x, y: where(op.isnan(x) | (y <= x), x, y))
expands("minimum", "c")(lambda x, y: where(op.isnan(x) | (x <= y), x, y))
expands("fmax", "c")(lambda x, y: where(op.isnan(y) | (y <= x), x, y))
expands("fmin", "c")(lambda x, y: where(op.isnan(y) | (x <= y), x, y))
emulates("absolute", "c")(lambda z: op.hypot(*z.parts))


def _precedes(x: Term, y: Term, by_imag: Term) -> Term:
    """By the real parts, and where those tie by the imaginary ones."""
    (a, b), (c, d) = x.parts, y.parts
    return ((a < c) & ~(op.isnan(b) | op.isnan(d))) | ((a == c) & by_imag)


@expands("multiply", "c")
def multiply(x: Term, y: Term) -> Term:
    (a, b), (c, d) = x.parts, y.parts
    return complex_of(call(ops.MULTIPLY_ADD, a, c, -(b * d)), call(ops.MULTIPLY_ADD, a, d, b * c))


def _smith(z: Term) -> tuple[Term, Term, Term]:
    """Whether the real part is the larger; the smaller over it; the squared size over it."""
    a, b = z.parts
    wide = abs(a) >= abs(b)
    large, small = swapped_unless(wide, a, b)
    ratio = small / large
    return wide, ratio, large + small * ratio


@expands("divide", "c")
def divide(x: Term, y: Term) -> Term:
    wide, ratio, norm = _smith(y)
    first, second = swapped_unless(wide, *x.parts)
    left, right = swapped_unless(wide, second, first * ratio)
    usual = complex_of((first + second * ratio) * (1 / norm), (left - right) * (1 / norm))
    # NumPy raises the invalid flag for a divisor that holds a NaN, and so does 0 / 0.
    special = complex_of(*[where(op.isnan(y), 0, part) / 0 for part in x.parts])
    return rarely(op.isnan(y) | (y == 0), special, usual)


@expands("reciprocal", "c")
def reciprocal(z: Term) -> Term:
    wide, ratio, norm = _smith(z)
    real, imag = swapped_unless(wide, 1, ratio)
    invalid = norm.like(0) / 0
    return rarely(op.isnan(z), complex_of(invalid, invalid), complex_of(real / norm, -imag / norm))


@emulates("sign", "c")
def sign(z: Term) -> Term:
    (a, b), size = z.parts, op.hypot(*z.parts)
    along_axis = where(
        op.isinf(a), complex_of(op.copysign(1, a), 0), complex_of(0, op.copysign(1, b))
    )
    at_infinity = where(op.isinf(a) & op.isinf(b), _NAN, along_axis)
    return where(op.isinf(size), at_infinity, where(size == 0, 0, complex_of(a / size, b / size)))


def _unfused_product(x: Term, y: Term) -> Term:
    (a, b), (c, d) = x.parts, y.parts
    return complex_of(a * c - b * d, a * d + b * c)


@emulates("power", "c")
def power(x: Term, y: Term) -> Term:
    """By repeated squaring for a whole exponent below 100. For a constant, only that is left."""
    n, imag = y.parts
    is_whole = (imag == 0) & (abs(n) < 100) & (n == op.trunc(n))
    digits = where(is_whole, abs(n), 0).to(INDEX)
    product, square = x.like(1), x
    for place in range(7):
        product = where(digits & (1 << place) != 0, _unfused_product(product, square), product)
        square = _unfused_product(square, square)
    product = where(n < 0, 1 / product, product)
    for small, value in enumerate(accumulate([x] * 3, _unfused_product), 1):
        product = where(n == small, value, product)  # these do not start from 1
    usual = where(is_whole, product, call(ops.COMPLEX_POWER, x, y))
    return where(y == 0, 1, where(x == 0, where(n > 0, x.like(0), _NAN), usual))
