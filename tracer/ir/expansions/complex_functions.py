"""Transcendental functions of a complex number. Accuracy is by the result's norm."""

from __future__ import annotations

import math

import numpy as np

from tracer.ir import ops
from tracer.ir.expansions.table import emulates
from tracer.ir.expansions.terms import Term, call, complex_of, op, swapped_unless, where

emulates("exp2", "c")(lambda z: op.exp(_scaled(z, math.log(2))))
emulates("log2", "c")(lambda z: _scaled(op.log(z), math.log2(math.e)))
emulates("log10", "c")(lambda z: _scaled(op.log(z), math.log10(math.e)))
emulates("cos", "c")(lambda z: op.cosh(complex_of(-z.parts[1], z.parts[0])))
emulates("sin", "c")(lambda z: _mirrored(op.sinh(_mirrored(z))))
emulates("tan", "c")(lambda z: _mirrored(op.tanh(_mirrored(z))))
emulates("arcsinh", "c")(lambda z: _mirrored(op.arcsin(_mirrored(z))))
emulates("arctan", "c")(lambda z: _mirrored(op.arctanh(_mirrored(z))))


def _scaled(z: Term, factor: Term | float) -> Term:
    return complex_of(*[part * factor for part in z.parts])


def _mirrored(z: Term) -> Term:
    """With its parts exchanged, which turns an odd circular function into a hyperbolic one."""
    return complex_of(*z.parts[::-1])


def _exp_overflows(x: Term) -> Term:
    """A product may be finite though exp(x) is not, so such a factor is applied in halves."""
    return x > math.log(np.finfo(x.dtype).max) - 1


@emulates("exp", "c")
def exp(z: Term) -> Term:
    x, y = z.parts
    size = op.exp(where(_exp_overflows(x), x * 0.5, x))
    rest = where(_exp_overflows(x), size, 1)
    no_angle = op.isinf(x) & ~op.isfinite(y)
    real = where(no_angle, size, op.cos(y) * size * rest)
    imag = where(no_angle & (x < 0), op.copysign(0, y), op.sin(y) * size * rest)
    return complex_of(real, where(y == 0, y, imag))


@emulates("expm1", "c")
def expm1(z: Term) -> Term:
    x, y = z.parts
    half = op.sin(y / 2)
    return complex_of(op.expm1(x) * op.cos(y) - 2 * half * half, op.exp(x) * op.sin(y))


def _in_range(z: Term) -> tuple[Term, Term]:
    """`z` times the square of a power of two that keeps its size from the limits; that power."""
    limits, size = np.finfo(z.dtype), abs(z)
    root = where(size > float(limits.max) / 4, size.like(0.5), 1)
    root = where(size < float(limits.tiny) * 4, 2.0**limits.nmant, root)
    return _scaled(z, root * root), root


@emulates("sqrt", "c")
def sqrt(z: Term) -> Term:
    (x, y), (scaled, root) = z.parts, _in_range(z)
    large = op.sqrt((abs(scaled.parts[0]) + abs(scaled)) * 0.5) / root
    # With an infinite real part, `large` is infinite even if the imaginary part is NaN.
    parts = swapped_unless(x >= 0, large, where(large == 0, 0, abs(y) / (large * 2)))
    real, imag = (where(op.isinf(y), math.inf, part) for part in parts)
    return complex_of(real, op.copysign(imag, y))


@emulates("log", "c")
def log(z: Term) -> Term:
    (x, y), (scaled, root) = z.parts, _in_range(z)
    size = op.log(abs(scaled)) - op.log(root) * 2
    large, small = swapped_unless(abs(x) >= abs(y), x, y)
    near_one = op.log1p(call(ops.MULTIPLY_ADD, small, small, (large - 1) * (large + 1))) * 0.5
    return complex_of(where(abs(size) < 0.5, near_one, size), op.arctan2(y, x))


@emulates("log1p", "c")
def log1p(z: Term) -> Term:
    """NumPy rounds the size of 1 + z. Near 1 its last bit shows, so a Newton step settles that."""
    x, y = z.parts[0] + 1, z.parts[1]
    size = op.hypot(x, y)
    settled = size - ((size - x) * (size + x) - y * y) / (2 * size)
    return complex_of(op.log(where(abs(z) < 0.5, settled, size)), op.arctan2(y, x))


def _hyperbolic(z: Term, is_odd: bool) -> Term:
    """`sinh` or `cosh`."""
    x, y = z.parts
    half = op.exp(abs(x) * 0.5)

    def times_cosh(factor: Term) -> Term:
        product = where(_exp_overflows(abs(x)), factor * half * 0.5 * half, factor * op.cosh(x))
        return where(factor == 0, factor, product)

    def times_sinh(factor: Term) -> Term:
        is_plain = (factor != 0) & ~_exp_overflows(abs(x))
        product = where(is_plain, factor * op.sinh(x), times_cosh(factor) * op.copysign(1, x))
        return where((x == 0) & op.isnan(factor), x, product)

    first, second = (times_sinh, times_cosh) if is_odd else (times_cosh, times_sinh)
    real = where(op.isinf(x) & ~op.isfinite(y), math.inf, first(op.cos(y)))
    return complex_of(real, second(op.sin(y)))


emulates("sinh", "c")(lambda z: _hyperbolic(z, is_odd=True))
emulates("cosh", "c")(lambda z: _hyperbolic(z, is_odd=False))


@emulates("tanh", "c")
def tanh(z: Term) -> Term:
    x, y = z.parts
    sinh, sin, cos = op.sinh(x), op.sin(y), op.cos(y)
    norm = sinh * sinh + cos * cos
    is_flat = (abs(x) > 22) & (op.isfinite(y) | op.isinf(x))  # tanh(x) rounds to 1
    real = where(is_flat, op.copysign(1, x), sinh * op.cosh(x) / norm)
    fading = where(op.isfinite(y), 4 * sin * cos * op.exp(-2 * abs(x)), op.copysign(0, y))
    imag = where(is_flat, fading, sin * cos / norm)
    return complex_of(where(x == 0, x, real), where(y == 0, y, imag))


def _is_far(z: Term) -> Term:
    """Whether 1 is lost beside it."""
    return abs(z) > 1 / float(np.finfo(z.dtype).eps)


def _inverse_sine(z: Term) -> tuple[Term, Term, Term]:
    """By Kahan's method: the real parts of `arcsin` and `arccos`, and the former's other part."""
    x, y = z.parts
    (a, b), (c, d) = op.sqrt(complex_of(1 - x, -y)).parts, op.sqrt(complex_of(1 + x, y)).parts
    sine = op.arctan2(x, where(_is_far(z), abs(y), a * c - b * d))
    cosine = where(_is_far(z), op.arctan2(abs(y), x), 2 * op.arctan2(a, c))
    far = op.log(abs(_scaled(z, 0.5))) + math.log(4)
    imag = op.copysign(where(_is_far(z), far, op.arcsinh(a * d - b * c)), y)
    return where(x == 0, x, sine), where(x == 0, math.pi / 2, cosine), imag


@emulates("arcsin", "c")
def arcsin(z: Term) -> Term:
    real, _, imag = _inverse_sine(z)
    return complex_of(real, imag)


@emulates("arccos", "c")
def arccos(z: Term) -> Term:
    _, real, imag = _inverse_sine(z)
    return complex_of(real, -imag)


@emulates("arccosh", "c")
def arccosh(z: Term) -> Term:
    real, imag = op.arccos(z).parts
    return complex_of(abs(imag), op.copysign(real, z.parts[1]))


@emulates("arctanh", "c")
def arctanh(z: Term) -> Term:
    x, y = abs(z.parts[0]), z.parts[1]
    real = op.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) * 0.25
    at_pole = (x == 1) & (abs(y) < float(np.finfo(z.dtype).eps))  # where y * y may vanish
    real = where(at_pole, (math.log(2) - op.log(abs(y))) * 0.5, real)
    size = abs(_scaled(z, 0.5))
    real = where(op.isinf(z) | (x == 0), 0, where(_is_far(z), x / size / size * 0.25, real))
    angle = op.arctan2(2 * y, (1 - x) * (1 + x) - y * y) * 0.5
    imag = where(_is_far(z) & ~op.isnan(y), op.copysign(math.pi / 2, y), angle)
    return complex_of(op.copysign(real, z.parts[0]), imag)
