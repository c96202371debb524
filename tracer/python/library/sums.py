"""Sums that keep their rounding errors: `math.fsum`, and the builtin `sum` since Python 3.12."""

from __future__ import annotations

import operator
import sys
from functools import partial
from typing import Any

from tracer.arrays.values.scalars import expr_of, scalar
from tracer.ir.expansions import terms
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import INDEX, all_of, choose, const, where
from tracer.python.control import branches, unions
from tracer.python.library import coercions
from tracer.python.loops import iteration
from tracer.python.numbers import integers
from tracer.python.numbers.integers import FLOAT, compute, holds
from tracer.python.operations import arithmetic, operators
from tracer.python.state.objects import real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

_INTS_ARE_COMPENSATED = _COMPLEX_IS_COMPENSATED = sys.version_info >= (3, 14)


class _AnotherKind(Unsupported):
    """The sum has to be traced again, with a compensation."""


def exact_sum(w: Walker, iterable: Any, /) -> Any:
    """`math.fsum`, from a sum with twice the digits and a bound on what even that has lost."""

    def step(state: Any, item: Any) -> Any:
        total, error, doubt = (Term(expr_of(part)) for part in state)
        number = coercions.on_number(w, item, partial(arithmetic.to_float, w))
        total, lost = _sum_and_error(total, Term(expr_of(number)))
        error, lost = _sum_and_error(error, lost)
        return tuple([scalar(part.expr, float) for part in (total, error, doubt + abs(lost))])

    state = iteration.fold(w, iterable, (0.0, 0.0, 0.0), step)
    total, error, doubt = (Term(expr_of(part)) for part in state)
    margin = terms.where(doubt == 0, 0, 2 * doubt + abs(error) * 2.0**-51)
    low, high = total + (error - margin), total + (error + margin)
    w.insist((terms.op.isfinite(low) & (low == high)).expr, "a sum that needs more than 106 bits")
    return scalar(low.expr, float)


def _sum_and_error(a: Term, b: Term) -> tuple[Term, Term]:
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)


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
        return iteration.fold(w, iterable, start, plain)
    except _AnotherKind:
        w.restore(point)
    total, error, _ = iteration.fold(w, iterable, (start, 0.0, not _may_be(w, start, bool)), step)
    return branches.for_each_type(w, lambda: _corrected(w, unions.single(w, total), error))


def _may_be(w: Walker, value: Any, *kinds: type) -> bool:
    return any(real_type(option) in kinds for _, option in unions.options(w, value))


def _add(w: Walker, total: Any, error: Any, exact: Any, item: Any) -> tuple[Any, Any, Any]:
    """One step of Neumaier's method. After any other type, `exact` is false for good."""
    total, item = unions.single(w, total), unions.single(w, item)
    if not {real_type(total), real_type(item)} <= {bool, int, float}:
        return operators.binary(w, operator.add, _corrected(w, total, error), item), 0.0, False
    after = operators.binary(w, operator.add, total, item)
    for number in (item, after):
        if real_type(number) is int:
            integers.exactly(w, number, INDEX)  # at a larger one, Python stops compensating
    if real_type(total) is not float or not (real_type(item) is float or _INTS_ARE_COMPENSATED):
        return after, error, exact
    a, b, rounded = (arithmetic.as_inexact(w, number) for number in (total, item, after))
    first = holds("greater_equal", compute("absolute", a), compute("absolute", b))
    lost = compute("add", compute("subtract", where(first, a, b), rounded), where(first, b, a))
    lost = choose(all_of(expr_of(exact), holds("isfinite", rounded)), lost, const(0, FLOAT))
    return after, scalar(compute("add", expr_of(error), lost), float), exact


def _corrected(w: Walker, total: Any, error: Any) -> Any:
    if real_type(total) is not float:
        return total
    plain, lost = expr_of(total), expr_of(error)
    return scalar(where(holds("equal", lost, 0), plain, compute("add", plain, lost)), float)
