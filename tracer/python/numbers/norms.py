"""`math.hypot` and `math.dist`, which round only once, so that distances that are equal tie.

A length that lies halfway between two floats goes by the errors of the error terms. To get Python's
bits there too, those are added up in the groups and the order that CPython uses.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Sequence

from tracer.ir.expansions.terms import Term, op, rarely, where
from tracer.ir.expr import INDEX, Expr
from tracer.python.numbers.rounding import exact_product, halves, power_of_two

_SPLITS_IN_TWO = sys.version_info >= (3, 12)


def norm(coordinates: Sequence[Expr]) -> Expr:
    sizes = [abs(Term(x)) for x in coordinates]
    largest = functools.reduce(op.maximum, sizes)
    if len(sizes) == 1:
        return largest.expr
    exponent = op.maximum(largest.bits_as(INDEX) >> 52, 1) - 1023
    scale = power_of_two(1 - exponent)  # in two steps, since a quarter of it may be subnormal
    length = _root_of_squares([x * scale * 0.25 for x in sizes]) * 2 * power_of_two(exponent)
    is_infinite = functools.reduce(operator.or_, map(op.isinf, sizes))  # which outweighs a NaN
    is_usual = op.isfinite(largest) & (largest > 0)
    return rarely(is_usual, length, where(is_infinite, math.inf, largest)).expr


def _root_of_squares(sizes: Sequence[Term]) -> Term:
    """Of numbers below 1: the root of an accurate sum, and one step of Newton's method."""
    total = sizes[0].like(1)  # so that it outweighs each term, and its rounding error is plain
    errors: dict[int, Term] = {}

    def add(x: Term, *, negated: bool = False) -> None:
        nonlocal total
        for group, (piece, is_minor) in enumerate(_square(x)):
            lost = -piece if negated else piece
            if not is_minor or (negated and not _SPLITS_IN_TWO):
                before, total = total, total + lost
                lost += before - total
            errors[group] = errors[group] + lost if group in errors else lost

    def value() -> Term:
        return total - 1 + functools.reduce(operator.add, errors.values())

    for x in sizes:
        add(x)
    root = op.sqrt(value())
    add(root, negated=True)
    return root + value() / (2 * root)


def _square(x: Term) -> list[tuple[Term, bool]]:
    """Pieces whose sum it is exactly, and whether each is too small to go into the total."""
    if _SPLITS_IN_TWO:
        return [*zip(exact_product(x, x), (False, True), strict=True)]
    high, low = halves(x)
    return [(high * high, False), (2 * high * low, False), (low * low, True)]
