"""`a < b` for the items of a heap or a sort, which takes no account of numbers' types."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracer.arrays.values.scalars import expr_of, is_number
from tracer.ir.expr import Expr, all_of, any_of, negation
from tracer.python.control import emitting, unions
from tracer.python.numbers.integers import holds, opposite
from tracer.python.state.objects import Union, real_type
from tracer.python.state.walker import Walker


def exact(w: Walker, value: Any) -> Expr | None:
    """A real number, if no comparison can round it."""
    if type(value := unions.narrow(w, value)) is Union:
        is_narrow = any(real_type(v) in (np.float16, np.float32) for _, v in value.options)
        value = None if is_narrow else value.common_value
    return expr_of(value) if is_number(value) and expr_of(value).dtype.kind != "c" else None


def _pairs(w: Walker, a: Any, b: Any) -> list[tuple[Any, Any]]:
    are_tuples = type(a) is type(b) is tuple and len(a) == len(b) > 0
    return [
        (exact(w, x), exact(w, y)) for x, y in (zip(a, b, strict=True) if are_tuples else [(a, b)])
    ]


def is_plain(w: Walker, a: Any, b: Any) -> bool:
    """Whether they are numbers of one dtype, or tuples of such pairs."""
    return all(x and y and x.dtype == y.dtype for x, y in _pairs(w, a, b))


def less(w: Walker, a: Any, b: Any) -> Expr:
    if not is_plain(w, a, b):
        return w.truth(w.operate(operator.lt, a, b))
    return _in_turn(w, _pairs(w, a, b))


def _in_turn(w: Walker, pairs: list[tuple[Expr, Expr]]) -> Expr:
    """Ties are rare, so a branch for them costs less than comparing every field."""
    (x, y), *rest = pairs
    if not rest:
        return holds("less", x, y)
    result = emitting.Cell(w, "is_less", holds("less", x, y))
    with emitting.when(w, negation(any_of(holds("less", x, y), holds("less", y, x)))):
        if x.dtype.kind == "f":  # in a tuple, a NaN matches itself by identity
            both = all_of(holds("isnan", x), holds("isnan", y))
            w.insist(opposite(both), "a comparison of tuples that hold NaN", protects=False)
        result.set(all_of(holds("equal", x, y), _in_turn(w, rest)))
    return result.get()
