"""Noting what NumPy's warnings call each of the user's operations; see `Trace.wording`.

A function that NumPy makes of several steps gets no words, since ours may take other steps.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracer.arrays import Array, Encoded, Method
from tracer.arrays.operators import UFUNCS, short_cut
from tracer.arrays.values.arguments import sample_of
from tracer.arrays.values.scalars import NOT_IN_PLACE, Scalar, is_number, type_of
from tracer.ir.expr import Apply, Sym, is_op
from tracer.ir.program import Allocate
from tracer.ir.rewrite import postorder
from tracer.ir.walk import exprs_of, statements_in
from tracer.python.state.walker import Walker


def call(w: Walker, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    words = None
    if isinstance(function, np.ufunc):
        name = function.__name__
        words = name if vars(np).get(name) is function else None
    elif isinstance(function, Method) and function.name == "astype":
        words = "cast"
    return _noting(w, words, w.arrays.call, function, args, kwargs)


def operate(w: Walker, function: Any, *operands: Any) -> Any:
    ufunc = UFUNCS.get(NOT_IN_PLACE.get(function, function))
    return _noting(
        w, ufunc and _of_operator(ufunc, operands), w.arrays.operate, function, *operands
    )


def set_item(w: Walker, array: Array, key: Any, value: Any) -> None:
    _noting(w, "cast", w.arrays.set_item, array, key, value)


def _of_operator(ufunc: np.ufunc, operands: Sequence[Any]) -> str | None:
    left, right = operands[0], operands[-1]
    if any(isinstance(x, Encoded) for x in operands):
        return None
    if all(map(is_number, operands)):
        kinds = [*map(type_of, operands)]
        if kinds == [complex, np.float64]:  # Python's own arithmetic
            return None
        common = np.result_type(*map(sample_of, operands)).type
        by_ufunc = common not in kinds or np.bool_ in (kinds[0], common)
        return ufunc.__name__ if by_ufunc else f"scalar {ufunc.__name__}"
    if ufunc is np.power and isinstance(left, Array) and is_number(right):
        if isinstance(right, Scalar):
            return None
        cut = right in (-1, 0.5, 2) and short_cut(left.dtype, type_of(right), right.real)
        ufunc = cut[0] if cut else ufunc
    return ufunc.__name__


def _noting(w: Walker, words: str | None, operation: Callable[..., Any], *args: Any) -> Any:
    if words is None or w.dialect or w.builder.has_encoded or w.is_in_tracer:
        return operation(*args)
    statements = w.builder.frame.statements
    length, start = len(statements), Sym("start").serial
    result = operation(*args)
    new = (s for s in statements_in(statements[length:]) if type(s) is not Allocate)
    roots = [e for s in new for e in exprs_of(s)]
    roots += [result.expr] if isinstance(result, Scalar) else []
    for e in postorder(roots, lambda e: e.serial > start):
        if isinstance(e, Apply) and is_op(e, "cast") == (words == "cast"):
            w.builder.wording[e] = words
    return result
