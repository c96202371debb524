"""NumPy's ufuncs for datetime64 and timedelta64, on the counts of the unit that it chose."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.encodings.units import NAT
from tracer.arrays.values.elements import FLOAT
from tracer.ir.expansions.terms import Term, op, rarely, where
from tracer.ir.expr import FALSE, INDEX, const, is_op
from tracer.ir.index import AXES

_NAT = Term(const(NAT, INDEX))


def _is_missing(*counts: Term) -> Term:
    first, *others = (count == NAT for count in counts)
    return first | others[0] if others else first


def _propagating(name: str, a: Term, b: Term) -> Term:
    return where(_is_missing(a, b), _NAT, getattr(op, name)(a, b))


def _comparison(name: str, a: Term, b: Term) -> Term:
    """NaT is the least count, so only the lesser operand needs a test."""
    for k, operand in enumerate((a, b) if name != "not_equal" else ()):
        if is_op(operand.expr, "where") and operand.expr.args[1] is _NAT.expr:
            # It need not wait for the choice, which is often on the way to a branch.
            is_missing, _, count = map(Term, operand.expr.args)
            rest = _comparison(name, *((a, count) if k else (count, b)))
            if operand.expr.free.isdisjoint(AXES):
                return rarely(is_missing, Term(FALSE), rest)
            return ~is_missing & rest
    holds: Term = getattr(op, name)(a, b)
    lesser = b if name.startswith("greater") else a
    return holds | (a == NAT) if name == "not_equal" else holds & (lesser != NAT)


def _skipping(name: str, a: Term, b: Term) -> Term:
    return where(a == NAT, b, where(b == NAT, a, getattr(op, name)(a, b)))


def _by_float(name: str, a: Term, b: Term) -> Term:
    value = getattr(op, name)(a.to(FLOAT), where(a == NAT, b.like(1), b))
    is_finite = op.isfinite(value)
    return where(is_finite & (a != NAT), where(is_finite, value, 0).to(INDEX), _NAT)


def _by_int(a: Term, b: Term) -> Term:
    """It rounds towards zero, even for `//`."""
    size = abs(where(a == NAT, a.like(0), a)) // abs(b)
    return where((a == NAT) | (b == 0), _NAT, where((a < 0) != (b < 0), -size, size))


def _ratio(a: Term, b: Term) -> Term:
    return rarely(_is_missing(a, b), Term(const(np.nan, FLOAT)), a.to(FLOAT) / b.to(FLOAT))


def _remainder(a: Term, b: Term) -> Term:
    missing = _is_missing(a, b)
    return where(missing | (b == 0), _NAT, op.remainder(a, where(missing, b.like(1), b)))


def _times(a: Term, b: Term) -> Term:
    return where(a == NAT, _NAT, a * b)


_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")

# By the ufunc's name, and the kinds of its loop's inputs: `t` is either kind of time.
LOOPS: dict[tuple[str, str], Callable[..., Any]] = {
    **{
        (name, "tt"): partial(_propagating, name)
        for name in ("add", "subtract", "maximum", "minimum")
    },
    **{(name, "tt"): partial(_comparison, name) for name in _COMPARISONS},
    ("fmax", "tt"): partial(_skipping, "maximum"),
    ("fmin", "tt"): partial(_skipping, "minimum"),
    ("multiply", "ti"): _times,
    ("multiply", "it"): lambda a, b: _times(b, a),
    ("multiply", "tf"): partial(_by_float, "multiply"),
    ("multiply", "ft"): lambda a, b: _by_float("multiply", b, a),
    **{(name, "tf"): partial(_by_float, "divide") for name in ("divide", "floor_divide")},
    **{(name, "ti"): _by_int for name in ("divide", "floor_divide")},
    ("divide", "tt"): _ratio,
    ("floor_divide", "tt"): op.floor_divide,
    ("remainder", "tt"): _remainder,
    # NaT wraps round to itself.
    **{(name, "t"): getattr(op, name) for name in ("negative", "absolute", "positive")},
    **{(name, "t"): _is_missing for name in ("isnat", "isnan")},
    ("isfinite", "t"): lambda a: a != NAT,
}
