"""Small matrices, on which SciPy spends longer checking than computing."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from tracer.python.equivalents import only_if
from tracer.python.scipy_equivalents import reals

_LARGEST = 32
_WORST_CONDITION = 1e12  # SciPy warns at about 1e16


def _matrix(a: Any) -> Any:
    a = reals(a)
    only_if(a.ndim == 2 and 0 < a.shape[0] == a.shape[1] <= _LARGEST)
    only_if(np.isfinite(a).all())
    return a


def _right_side(a: Any, b: Any) -> Any:
    b = reals(b)
    only_if(0 < b.ndim <= 2 and len(b) == len(a) and b.size > 0)
    only_if(np.isfinite(b).all())
    return b


def _ordered(result: Any, name: str) -> Any:
    return np.asfortranarray(result) if _IS_FORTRAN[name] else np.ascontiguousarray(result)


def _check_condition(a: Any, inverse: Any) -> None:
    with np.errstate(all="ignore"):
        only_if(np.abs(a).sum() * np.abs(inverse).sum() < _WORST_CONDITION)


def inv(a: Any, *, check_finite: bool = True) -> Any:
    try:
        inverse = np.linalg.inv(a := _matrix(a))
    except np.linalg.LinAlgError:
        only_if(False)
    _check_condition(a, inverse)
    return _ordered(inverse, "inv")


def solve(a: Any, b: Any, *, check_finite: bool = True) -> Any:
    b = _right_side(a := _matrix(a), b)
    try:  # one factorisation gives the inverse too
        both = np.linalg.solve(a, np.column_stack((np.eye(len(a)), b)))
    except np.linalg.LinAlgError:
        only_if(False)
    _check_condition(a, both[:, : len(a)])
    return _ordered((both[:, len(a) :] if b.ndim == 2 else both[:, -1]).copy(), "solve")


def det(a: Any, *, check_finite: bool = True) -> Any:
    with np.errstate(all="ignore"):
        return _DETERMINANT(np.linalg.det(_matrix(a)))


def cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    a = _matrix(a)
    try:
        factor = np.linalg.cholesky(a) if lower else np.linalg.cholesky(a.T).T
    except np.linalg.LinAlgError:
        only_if(False)
    return _ordered(factor, "cholesky")


def cho_factor(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    is_factor = np.tri(len(a := _matrix(a)), dtype=bool)
    both = np.where(is_factor if lower else is_factor.T, cholesky(a, lower), a * _KEEPS_THE_REST)
    return _ordered(both, "cho_factor"), lower


def solve_triangular(a: Any, b: Any, *, lower: bool = False, check_finite: bool = True) -> Any:
    x = _right_side(a := _matrix(a), b).copy()
    only_if(a.diagonal().all())
    with np.errstate(all="ignore"):
        for k in range(len(a)):
            row = k if lower else len(a) - 1 - k
            for j in range(k):
                column = j if lower else len(a) - 1 - j
                x[row] -= a[row, column] * x[column]
            x[row] /= a[row, row]
    return _ordered(x, "solve_triangular")


def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    factor = _matrix(factor) if lower else _matrix(factor).T
    x = solve_triangular(factor.T, solve_triangular(factor, b, lower=True))
    return _ordered(x, "cho_solve")


def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    only_if(np.isfinite(a := reals(a)).all())
    only_if(a.size > 0 and ord is None)
    with np.errstate(all="ignore"):
        length = np.linalg.norm(a, None, axis, keepdims)
    only_if(np.all(length < 1e140) and (np.all(length > 1e-140) or not a.any()))
    return _LENGTH(length) if a.ndim == 1 and axis is None and not keepdims else length


# These have changed between releases of SciPy.
_SAMPLE = np.array([[4.0, 1.0], [1.0, 3.0]])
_IS_FORTRAN = {
    name: not result.flags.c_contiguous
    for name, result in {
        "inv": linalg.inv(_SAMPLE),
        "solve": linalg.solve(_SAMPLE, _SAMPLE),
        "cholesky": linalg.cholesky(_SAMPLE),
        "cho_factor": linalg.cho_factor(_SAMPLE)[0],
        "solve_triangular": linalg.solve_triangular(_SAMPLE, _SAMPLE),
        "cho_solve": linalg.cho_solve((_SAMPLE, False), _SAMPLE),
    }.items()
}
_KEEPS_THE_REST = bool(linalg.cho_factor(_SAMPLE)[0][1, 0])
_DETERMINANT, _LENGTH = type(linalg.det(_SAMPLE)), type(linalg.norm(_SAMPLE[0]))

EQUIVALENTS = {
    getattr(linalg, f.__name__): f
    for f in (inv, solve, det, cholesky, cho_factor, solve_triangular, cho_solve, norm)
}
