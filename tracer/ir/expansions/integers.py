"""Integers and booleans, and what is the same for every kind of number."""

from __future__ import annotations

import numpy as np

from tracer.ir import ops
from tracer.ir.expansions.table import Formula, emulates, expands
from tracer.ir.expansions.terms import Term, call, op, where
from tracer.ir.expr import BOOL, FALSE, TRUE

expands("usually", "b")(lambda x: x)
expands("positive", "iufc")(lambda x: x)
expands("conjugate real", "biuf")(lambda x: x)
expands("floor ceil trunc rint", "biu")(lambda x: x)
expands("absolute", "bu")(lambda x: x)
expands("imag", "biuf")(lambda x: x.like(0))
expands("square", "iufc")(lambda x: x * x)
expands("isnan isinf", "biu")(lambda x: Term(FALSE))
expands("isfinite", "biu")(lambda x: Term(TRUE))
expands("fmax", "biu")(lambda x, y: op.maximum(x, y))
expands("fmin", "biu")(lambda x, y: op.minimum(x, y))

expands("add maximum logical_or", "b")(lambda x, y: op.bitwise_or(x, y))
expands("multiply minimum logical_and", "b")(lambda x, y: op.bitwise_and(x, y))
expands("logical_or", "iufc")(lambda x, y: x.to(BOOL) | y.to(BOOL))
expands("logical_and", "iufc")(lambda x, y: x.to(BOOL) & y.to(BOOL))
expands("logical_xor", "biufc")(lambda x, y: x.to(BOOL) ^ y.to(BOOL))
expands("logical_not", "biufc")(lambda x: ~x.to(BOOL))

expands("sign", "i")(lambda x: op.maximum(op.minimum(x, 1), -1))
expands("sign", "u")(lambda x: op.minimum(x, 1))
expands("absolute", "i")(lambda x: where(x < 0, -x, x))
expands("bitwise_count", "i")(lambda x: op.bitwise_count(_magnitude(x)))
expands("add_overflows", "i")(lambda x, y: ((x + y) ^ x) & ((x + y) ^ y) < 0)
expands("add_overflows", "u")(lambda x, y: x + y < x)
expands("subtract_overflows", "i")(lambda x, y: (x ^ y) & (x ^ (x - y)) < 0)
expands("subtract_overflows", "u")(lambda x, y: x < y)


def _unsigned(x: Term) -> Term:
    return x.to(np.dtype(f"u{x.dtype.itemsize}"))


def _magnitude(x: Term) -> Term:
    return _unsigned(abs(x))


def _mixed(relation: ops.Op) -> Formula:
    """An int64 against a uint64, either way round. A negative one is the smaller."""

    def compare(x: Term, y: Term) -> Term:
        signed = x if x.dtype.kind == "i" else y
        as_unsigned = call(relation, _unsigned(x), _unsigned(y))
        holds_if_negative = relation.function(signed is y, signed is x)
        return (signed < 0) | as_unsigned if holds_if_negative else (signed >= 0) & as_unsigned

    return compare


for _name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    expands(_name, "m")(_mixed(ops.OPS[_name]))


# All division comes down to `floor_divide` of unsigned integers. Division by zero gives 0.


def _truncated(x: Term, y: Term) -> Term:
    whole = (_magnitude(x) // _magnitude(y)).to(x.dtype)
    return where((x ^ y) < 0, -whole, whole)


@emulates("floor_divide", "i")
def floor_divide(x: Term, y: Term) -> Term:
    if y.constant is not None and y.constant > 0:
        return call(ops.QUOTIENT, x, y)
    whole = _truncated(x, y)
    return whole - (((x ^ y) < 0) & (x != whole * y) & (y != 0)).to(x.dtype)


emulates("remainder", "iu")(lambda x, y: where(y == 0, 0, x - x // y * y))
emulates("fmod", "i")(lambda x, y: where(y == 0, 0, x - _truncated(x, y) * y))
emulates("fmod", "u")(lambda x, y: op.remainder(x, y))
emulates("gcd", "i")(lambda x, y: op.gcd(_magnitude(x), _magnitude(y)).to(x.dtype))


@emulates("lcm", "iu")
def lcm(x: Term, y: Term) -> Term:
    a, b = _magnitude(x), _magnitude(y)
    return (a // op.gcd(a, b) * b).to(x.dtype)


@emulates("reciprocal", "iu")
def reciprocal(x: Term) -> Term:
    """NumPy divides in floating point, so that of 0 is what an infinity converts to."""
    with np.errstate(all="ignore"):
        of_zero = int(np.reciprocal(x.dtype.type(0)))
    return where(x == 0, of_zero, where(abs(x) == 1, x, 0))
