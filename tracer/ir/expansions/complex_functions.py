"""Transcendental functions of a complex number. Accuracy is by the result's norm.

The tangents and the inverse functions are left out. NumPy's own are 3 to 5 ULP from the truth, so
no other formula stays within 4 ULP of them.
"""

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
    lost = [call(ops.MULTIPLY_ADD, v, v, -(v * v)) for v in (size, x, y)]
    excess = (size * size - x * x - y * y) + (lost[0] - lost[1] - lost[2])
    settled = size - excess / (2 * size)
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
