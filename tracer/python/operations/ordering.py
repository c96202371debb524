"""`a < b` for the items of a heap or a sort, with no branch where they are numbers or tuples."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracer.arrays.values.scalars import expr_of, is_number
from tracer.ir.expr import FALSE, Expr, all_of, any_of
from tracer.python.control import unions
from tracer.python.numbers.integers import holds, opposite
from tracer.python.state.objects import Union, real_type
from tracer.python.state.walker import Walker


def exact(w: Walker, value: Any) -> Expr | None:
    """A real number, if no comparison can round it."""
    if type(value := unions.narrow(w, value)) is Union:
        is_narrow = any(real_type(v) in (np.float16, np.float32) for _, v in value.options)
        value = None if is_narrow else value.common_value
    return expr_of(value) if is_number(value) and expr_of(value).dtype.kind != "c" else None


def less(w: Walker, a: Any, b: Any) -> Expr:
    are_tuples = type(a) is type(b) is tuple and len(a) == len(b)
    columns = zip(a, b, strict=True) if are_tuples else [(a, b)]
    pairs = [(exact(w, x), exact(w, y)) for x, y in columns]
    result: Expr = FALSE
    alike = [(x, y) for x, y in pairs if x and y and x.dtype == y.dtype]
    if len(alike) < len(pairs):
        return w.truth(w.operate(operator.lt, a, b))
    for position, (x, y) in enumerate(reversed(alike)):
        if position and x.dtype.kind == "f":  # in a tuple, a NaN matches itself by identity
            both = all_of(holds("isnan", x), holds("isnan", y))
            w.insist(opposite(both), "a comparison of tuples that hold NaN", protects=False)
        result = any_of(holds("less", x, y), all_of(holds("equal", x, y), result))
    return result
