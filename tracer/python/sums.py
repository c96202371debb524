"""The builtin `sum` since Python 3.12, which keeps the rounding error of a run of Python floats."""

from __future__ import annotations

import operator
import sys
from typing import Any

from tracer.ir.expr import all_of, choose, const, where
from tracer.python import branches, builtins, numbers, operators, unions
from tracer.python.integers import FLOAT, compute, holds
from tracer.python.objects import Union, real_type
from tracer.python.walker import Walker
from tracer.trace import Unsupported
from tracer.values import expr_of, scalar

_INTS_ARE_COMPENSATED = _COMPLEX_IS_COMPENSATED = sys.version_info >= (3, 14)


class _AnotherKind(Unsupported):
    """The sum has to be traced again, with a compensation."""


def compensated_sum(w: Walker, iterable: Any, start: Any) -> Any:
    """Most sums are of NumPy's values or of ints, and are tried without the bookkeeping first."""

    def plain(total: Any, item: Any) -> Any:
        if _may_be(w, total, float) and _may_be(w, item, float, int, bool):
            raise _AnotherKind("a sum of Python floats")
        if _COMPLEX_IS_COMPENSATED and _may_be(w, total, complex):
            raise Unsupported("a sum of Python complex numbers")
        return operators.binary(w, operator.add, total, item)

    def step(state: Any, item: Any) -> Any:
        total, error, exact = state
        return branches.for_each_type(w, lambda: _add(w, total, error, exact, item))

    point = w.save()
    try:
        return builtins.fold(w, iterable, start, plain)
    except _AnotherKind:
        w.restore(point)
    total, error, _ = builtins.fold(w, iterable, (start, 0.0, True), step)
    return branches.for_each_type(w, lambda: _corrected(w, unions.single(w, total), error))


def _may_be(w: Walker, value: Any, *kinds: type) -> bool:
    options = unions.options(w, value) if type(value) is Union else [(None, value)]
    return any(real_type(option) in kinds for _, option in options)


def _add(w: Walker, total: Any, error: Any, exact: Any, item: Any) -> tuple[Any, Any, Any]:
    """One step of Neumaier's method. After any other type, `exact` is false for good."""
    total, item = unions.single(w, total), unions.single(w, item)
    if not {real_type(total), real_type(item)} <= {bool, int, float}:
        return operators.binary(w, operator.add, _corrected(w, total, error), item), 0.0, False
    after = operators.binary(w, operator.add, total, item)
    if real_type(total) is not float or not (real_type(item) is float or _INTS_ARE_COMPENSATED):
        return after, error, exact
    a, b, rounded = (numbers.as_inexact(w, number) for number in (total, item, after))
    first = holds("greater_equal", compute("absolute", a), compute("absolute", b))
    lost = compute("add", compute("subtract", where(first, a, b), rounded), where(first, b, a))
    lost = choose(all_of(expr_of(exact), holds("isfinite", rounded)), lost, const(0, FLOAT))
    return after, scalar(compute("add", expr_of(error), lost), float), exact


def _corrected(w: Walker, total: Any, error: Any) -> Any:
    if real_type(total) is not float:
        return total
    plain, lost = expr_of(total), expr_of(error)
    return scalar(where(holds("equal", lost, 0), plain, compute("add", plain, lost)), float)
