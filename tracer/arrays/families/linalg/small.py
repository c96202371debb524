"""Elimination on small real matrices as plain expressions, so that a stack fills the lanes.

Whether LAPACK finds a matrix singular rests on its own rounding. So a matrix that is anywhere near
that, or of an extreme size, gets a NaN in its result here, and the caller asks LAPACK for that one.
"""

from __future__ import annotations

from functools import reduce
from operator import and_, mul

import numpy as np

from tracer.ir.expansions.terms import Term, op, swapped_unless, where

Matrix = list[list[Term]]

_LEAST_PIVOT = 2.0**-16  # beside the largest element
_SAFE_SIZE = 2.0**100  # so that eight pivots can be multiplied


def _largest(values: list[Term]) -> Term:
    return reduce(lambda a, b: where(a < b, b, a), map(abs, values))


def _is_ordinary(size: Term) -> Term:
    return (size > 1 / _SAFE_SIZE) & (size < _SAFE_SIZE)


def _eliminated(given: Matrix) -> tuple[Matrix, Term, Term]:
    """Make the leading square an upper triangle.

    Gives the rows, the sign of the swaps, and whether the pivots are sound.
    """
    rows, order = [list(row) for row in given], len(given)
    size = _largest([x for row in rows for x in row[:order]])
    sign, tests = size.like(1), [_is_ordinary(size)]
    for k, top in enumerate(rows):
        for row in rows[k + 1 :]:
            stays = ~(abs(row[k]) > abs(top[k]))
            sign = where(stays, sign, -sign)
            for j in range(k, len(top)):
                top[j], row[j] = swapped_unless(stays, top[j], row[j])
        tests.append(abs(top[k]) > size * _LEAST_PIVOT)
        top[k] = where(tests[-1], top[k], 1)
        for row in rows[k + 1 :]:
            factor = row[k] * (1 / top[k])
            row[k + 1 :] = [x - factor * y for x, y in zip(row[k + 1 :], top[k + 1 :], strict=True)]
    return rows, sign, reduce(and_, tests)


def determinant(matrix: Matrix) -> Term:
    rows, sign, is_sound = _eliminated(matrix)
    return where(is_sound, reduce(mul, (row[k] for k, row in enumerate(rows)), sign), np.nan)


def solution(matrix: Matrix, right: Matrix) -> Matrix:
    rows, _, is_sound = _eliminated([a + b for a, b in zip(matrix, right, strict=True)])
    order = len(rows)
    found = [row[order:] for row in rows]
    for k in reversed(range(order)):
        found[k] = [x * (1 / rows[k][k]) for x in found[k]]
        for i in range(k):
            found[i] = [x - rows[i][k] * y for x, y in zip(found[i], found[k], strict=True)]
    found[0][0] = where(is_sound, found[0][0], np.nan)
    return found


def lower_factor(matrix: Matrix) -> Matrix:
    """Cholesky's. Only the lower triangle is read."""
    order = len(matrix)
    factor, tests = [[row[0].like(0)] * order for row in matrix], []
    for j in range(order):
        for i in range(j, order):
            terms = (factor[i][k] * factor[j][k] for k in range(j))
            rest = reduce(lambda a, b: a - b, terms, matrix[i][j])
            if i == j:
                tests.append(_is_ordinary(matrix[j][j]) & (rest > matrix[j][j] * _LEAST_PIVOT))
                factor[j][j] = op.sqrt(where(tests[-1], rest, 1))
            else:
                factor[i][j] = rest * (1 / factor[j][j])
    factor[-1][-1] = where(reduce(and_, tests), factor[-1][-1], np.nan)
    return factor
