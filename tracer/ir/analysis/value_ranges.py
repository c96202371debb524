"""The least and greatest value of an integer expression, as numbers: one rule for each op."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeAlias

import numpy as np

from tracer.ir.expr import Apply, Choose, Const, DType, Expr, Poly, is_op
from tracer.ir.rewrite import postorder

Ends: TypeAlias = tuple[int, int]  # both are included


@cache
def of_dtype(dtype: DType) -> Ends:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def spanning(ranges: Iterable[Ends]) -> Ends:
    lows, highs = zip(*ranges, strict=True)
    return min(lows), max(highs)


def _corners(function: Callable[[int, int], int], a: Ends, b: Ends) -> Ends:
    """For a function that is monotonic in each operand while the other is fixed."""
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


def _bitwise(a: Ends, b: Ends) -> Ends:
    top = 1 << max(-a[0], a[1], -b[0], b[1]).bit_length()
    return 0 if min(a[0], b[0]) >= 0 else -top, top - 1


def _and(a: Ends, b: Ends) -> Ends:
    masks = [high for low, high in (a, b) if low >= 0]
    return (0, min(masks)) if masks else _bitwise(a, b)


_RULES: dict[str, Callable[..., Ends | None]] = {
    "cast": lambda a: a,
    "absolute": lambda a: (0, max(-a[0], a[1])),
    "add": lambda a, b: _corners(operator.add, a, b),
    "subtract": lambda a, b: _corners(operator.sub, a, b),
    "multiply": lambda a, b: _corners(operator.mul, a, b),
    "minimum": lambda a, b: _corners(min, a, b),
    "maximum": lambda a, b: _corners(max, a, b),
    "quotient": lambda a, b: _corners(lambda x, y: x // max(y, 1), a, b),
    "floor_divide": lambda a, b: _corners(operator.floordiv, a, b) if b[0] > 0 else None,
    "remainder": lambda a, b: (min(b[0] + 1, 0), max(b[1] - 1, 0)),
    "right_shift": lambda a, b: _corners(operator.rshift, a, b) if b[0] >= 0 else None,
    "bitwise_and": _and,
    "bitwise_or": _bitwise,
    "bitwise_xor": _bitwise,
}


def unwrapped(e: Expr, of: Callable[[Expr], Ends]) -> Ends | None:
    """A node's range if it did not wrap, given those of its operands. None if no rule tells."""
    if isinstance(e, Const):
        return int(e.value), int(e.value)
    if isinstance(e, Poly):
        low = high = 0
        for atoms, coefficient in e.terms:
            term = coefficient, coefficient
            for atom in atoms:
                term = _corners(operator.mul, term, of(atom))
            low, high = low + term[0], high + term[1]
        return low, high
    if isinstance(e, Choose) or is_op(e, "where"):
        return spanning(map(of, e.args[1:]))
    if isinstance(e, Apply) and all(a.dtype.kind in "biu" for a in e.args) and e.op.name in _RULES:
        return _RULES[e.op.name](*map(of, e.args))
    return None


def wrapped(ends: Ends | None, dtype: DType) -> Ends:
    """A range that does not fit its dtype says nothing."""
    low, high = of_dtype(dtype)
    fits = ends is not None and dtype.kind != "b" and low <= ends[0] and ends[1] <= high
    return ends if ends and fits else (low, high)


def value_range(root: Expr) -> Ends:
    """What an integer can be, whatever the data and the Syms."""
    found: dict[Expr, Ends] = {}
    for e in postorder([root], lambda e: e.dtype.kind in "biu"):
        found[e] = wrapped(unwrapped(e, found.__getitem__), e.dtype)
    return found[root]
