"""Real floating-point numbers, in the same steps as NumPy's loops."""

from __future__ import annotations

import math

import numpy as np

from tracer.ir.expansions.table import emulates, expands
from tracer.ir.expansions.terms import Term, op, where

expands("fabs", "f")(lambda x: abs(x))
expands("reciprocal", "f")(lambda x: 1 / x)
expands("deg2rad radians", "f")(lambda x: x * (x.like(math.pi) / 180))
expands("rad2deg degrees", "f")(lambda x: x * (180 / x.like(math.pi)))
expands("isnan", "f")(lambda x: x != x)
expands("isinf", "f")(lambda x: abs(x) == math.inf)
expands("isfinite", "f")(lambda x: abs(x) < math.inf)
expands("signbit", "f")(lambda x: x.bits_as(np.dtype(f"i{x.dtype.itemsize}")) < 0)
expands("fmax", "f")(lambda x, y: where((y > x) | op.isnan(x), y, x))
expands("fmin", "f")(lambda x, y: where((y < x) | op.isnan(x), y, x))
emulates("float_power", "fc")(lambda x, y: op.power(x, y))


@expands("maximum", "f")
def maximum(x: Term, y: Term) -> Term:
    x, y = _constant_last(x, y)
    return where((y > x) | op.isnan(y), y, x)


@expands("minimum", "f")
def minimum(x: Term, y: Term) -> Term:
    x, y = _constant_last(x, y)
    return where((y < x) | op.isnan(y), y, x)


def _constant_last(x: Term, y: Term) -> tuple[Term, Term]:
    """So that the test for NaN folds away."""
    return (x, y) if x.constant is None else (y, x)


@expands("sign", "f")
def sign(x: Term) -> Term:
    return where(op.isnan(x), x, where(x == 0, 0, op.copysign(1, x)))


@expands("heaviside", "f")
def heaviside(x: Term, at_zero: Term) -> Term:
    return where(op.isnan(x), x, where(x == 0, at_zero, where(op.signbit(x), x.like(0), 1)))


def _wraps(rest: Term, y: Term) -> Term:
    return (rest != 0) & ((y < 0) ^ (rest < 0))


@emulates("remainder", "f")
def remainder(x: Term, y: Term) -> Term:
    rest = op.fmod(x, y)
    return where(rest == 0, op.copysign(0, y), where(_wraps(rest, y), rest + y, rest))


@emulates("floor_divide", "f")
def floor_divide(x: Term, y: Term) -> Term:
    rest = op.fmod(x, y)
    ratio = (x - rest) / y - _wraps(rest, y).to(x.dtype)
    whole = op.floor(ratio)
    whole = where(ratio - whole > 0.5, whole + 1, whole)
    return where(y == 0, x / y, where(ratio == 0, op.copysign(0, x / y), whole))


@emulates("logaddexp", "f")
def logaddexp(x: Term, y: Term) -> Term:
    return where(x == y, x + math.log(2), op.maximum(x, y) + op.log1p(op.exp(-abs(x - y))))


@emulates("logaddexp2", "f")
def logaddexp2(x: Term, y: Term) -> Term:
    rest = op.log1p(op.exp2(-abs(x - y))) * math.log2(math.e)
    return where(x == y, x + 1, op.maximum(x, y) + rest)


@emulates("spacing", "f")
def spacing(x: Term) -> Term:
    return op.nextafter(x, where(x < 0, x.like(-math.inf), math.inf)) - x


@emulates("spacing", "e")
def half_spacing(x: Term) -> Term:
    """Unlike that of wider floats, it is measured upwards."""
    return where(op.isfinite(x), op.nextafter(x, math.inf) - x, math.nan)


@emulates("nextafter", "e")
def half_nextafter(x: Term, y: Term) -> Term:
    bits = x.bits_as(np.dtype("u2"))
    moved = where((x < y) ^ (x < 0), bits + 1, bits - 1).bits_as(x.dtype)
    moved = where(x == 0, op.copysign(2.0**-24, y), moved)
    return where(op.isnan(x) | op.isnan(y), math.nan, where(x == y, x, moved))
