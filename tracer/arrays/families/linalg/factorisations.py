"""Eigenvalues, singular values and QR through LAPACK, and what NumPy builds on them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.externs import for_each, in_memory, require_ndarrays
from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import all_, amax, check_all, is_set
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.linalg.stacks import (
    as_matrices,
    check_operand,
    dtypes_for,
    named_like,
    narrowed,
    prepared,
    run,
)
from tracer.arrays.families.statistics import count_nonzero
from tracer.arrays.registry import implements
from tracer.arrays.selecting.views import expand_dims, matrix_transpose, plane
from tracer.arrays.values.arguments import MISSING, as_array, same_extents, unwrapped
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import FLOAT, convert, element, real_dtype
from tracer.arrays.values.scalars import expr_of, is_number, python_int
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import INDEX, DType, Expr, all_of, cast, const, where
from tracer.ir.index import AXES, ZERO
from tracer.traces.refusals import Unsupported

_RANK = np.dtype(np.intc)


def _prepared(a: Any, *, square: bool = False) -> tuple[Array, DType]:
    require_ndarrays("a factorisation")
    return prepared(a, square=square)


def _check_converged(values: Array) -> None:
    """A loop that fails leaves NaNs. Only NumPy can tell those from the NaNs that it passes on."""
    check_all(apply_ufunc(np.isfinite, values), "a factorisation that is not finite")


def _check_finite(array: Array) -> None:
    """LAPACK would complain aloud, and once more when NumPy runs the call."""
    is_finite = all_(apply_ufunc(np.isfinite, array))
    current().check(expr_of(is_finite), "a factorisation of numbers that are not finite")


def _least(array: Array) -> Expr:
    return current().simplify(index.minimum(*array.extents[-2:]))


def _triangle(name: Any) -> str:
    if type(name) is not str or name.upper() not in ("L", "U"):
        raise Unsupported("this triangle of a matrix")
    return "lo" if name.upper() == "L" else "up"


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Array:
    matrices, dtype = _prepared(a, square=True)
    stack, core = matrices.extents[:-2], matrices.extents[-2:]
    (values,) = run(f"eigvalsh_{_triangle(UPLO)}", stack, [matrices], (core[:1], FLOAT))
    _check_converged(values)
    return narrowed(values, real_dtype(dtype))


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    matrices, dtype = _prepared(a, square=True)
    stack, core = matrices.extents[:-2], matrices.extents[-2:]
    outputs = (core[:1], FLOAT), (core, matrices.dtype)
    values, vectors = run(f"eigh_{_triangle(UPLO)}", stack, [matrices], *outputs)
    _check_converged(values)
    return named_like(np.linalg.eigh, narrowed(values, real_dtype(dtype)), narrowed(vectors, dtype))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    if is_set(hermitian):
        raise Unsupported("singular values by way of eigenvalues")
    matrices, dtype = _prepared(a)
    _check_finite(matrices)
    stack, (m, n), k = matrices.extents[:-2], matrices.extents[-2:], _least(matrices)
    if not is_set(compute_uv):
        (values,) = run("svd", stack, [matrices], ([k], FLOAT))
        _check_converged(values)
        return narrowed(values, real_dtype(dtype))
    name, left, right = ("svd_f", m, n) if is_set(full_matrices) else ("svd_s", k, k)
    outputs = ([m, left], matrices.dtype), ([k], FLOAT), ([right, n], matrices.dtype)
    u, values, vh = run(name, stack, [matrices], *outputs)
    _check_converged(values)
    parts = narrowed(u, dtype), narrowed(values, real_dtype(dtype)), narrowed(vh, dtype)
    return named_like(np.linalg.svd, *parts)


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def _tolerance(given: Any) -> Array:
    """As NumPy keeps one: in an array, where a Python float is not weak."""
    return expand_dims(as_array(given), -1)


def _rounding(a: Array, dtype: DType) -> Any:
    return python_int(index.maximum(*a.extents[-2:])) * np.finfo(dtype).eps


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: Any = False, *, rtol: Any = None) -> Any:
    array = as_array(A)
    if array.ndim < 2 or not (tol is None or rtol is None):
        raise Unsupported("these arguments of matrix_rank")
    values = svd(array, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return count_nonzero(values > _tolerance(tol), -1)
    share = _rounding(array, values.dtype) if rtol is None else _tolerance(rtol)
    return count_nonzero(values > amax(values, -1, keepdims=True) * share, -1)


def _reciprocal_where(value: Expr, is_large: Expr) -> Expr:
    one, zero = const(1, value.dtype), const(0, value.dtype)
    return where(is_large, element("divide", one, where(is_large, value, one)), zero)


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: Any = False, *, rtol: Any = MISSING) -> Any:
    array = as_matrices(a, square=False)
    if rtol is not MISSING and (rcond is not None or array.dtype.kind not in "fc"):
        raise Unsupported("these arguments of pinv")
    if rcond is None:
        rcond = (
            1e-15 if rtol is MISSING else _rounding(array, array.dtype) if rtol is None else rtol
        )
    given = apply_ufunc(np.conjugate, array) if array.dtype.kind == "c" else array
    u, values, vh = svd(given, False, hermitian=hermitian)
    is_large = values > _tolerance(rcond) * amax(values, -1, keepdims=True)
    same_extents(is_large.extents, values.extents, "the tolerances do not match the stack")
    inverse = elementwise("inverse", _reciprocal_where, values, is_large)
    return matrix_transpose(vh) @ (inverse[..., None] * matrix_transpose(u))


@implements(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    if type(mode) is not str or mode not in ("reduced", "complete", "r"):
        raise Unsupported("this mode of qr")
    matrices, dtype = _prepared(a)
    stack, (m, n), k = matrices.extents[:-2], matrices.extents[-2:], _least(matrices)
    point, work = AXES[: matrices.ndim], matrices.dtype
    packed = define("reflectors", matrices.extents, matrices.at(point))
    (scales,) = run("qr_r_raw", stack, [packed], ([k], work))
    is_tall = mode == "complete" and current().decide(index.less(n, m))
    if is_tall is None:
        raise Unsupported("a complete QR of a matrix whose shape is known only at run time")
    rows = m if is_tall else k
    upper = where(index.at_least(point[-1], point[-2]), packed.at(point), const(0, work))
    r = define("r", [*stack, rows, n], cast(upper, dtype))
    if mode == "r":
        return r
    name = "qr_complete" if is_tall else "qr_reduced"
    (q,) = run(name, stack, [packed, scales], ([m, rows], work))
    return named_like(np.linalg.qr, narrowed(q, dtype), r)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    require_ndarrays("a factorisation")
    left, given = as_matrices(a, square=False), as_array(b)
    if left.ndim != 2 or given.ndim not in (1, 2) or not (rcond is None or is_number(rcond)):
        raise Unsupported("these arguments of lstsq")
    check_operand(right := given if given.ndim == 2 else expand_dims(given, 1))
    (m, n), width, (work, dtype) = left.extents, right.extents[1], dtypes_for(left, right)
    same_extents([m], right.extents[:1], "Incompatible dimensions", np.linalg.LinAlgError)
    operands = [in_memory(left, work), in_memory(right, work)]
    for operand in operands:
        _check_finite(operand)
    cutoff = convert(_rounding(left, FLOAT) if rcond is None else rcond, FLOAT)
    outputs = ([n, width], work), ([width], FLOAT), ((), _RANK), ([_least(left)], FLOAT)
    x, squares, rank, values = run("lstsq", (), [*operands, for_each(cutoff, ())], *outputs)
    _check_converged(values)
    x = x if given.ndim == 2 else plane(x, 1, 0)
    has_residuals = all_of(index.at_least(cast(rank.at(()), INDEX), n), index.less(n, m))
    count = index.clamp(current().let(where(has_residuals, width, ZERO)), 0, width)
    real = real_dtype(dtype)
    return (
        define("solution", x.extents, cast(x.at(AXES[: x.ndim]), dtype)),
        define("residuals", [count], cast(squares.at(AXES[:1]), real)),
        unwrapped(rank),
        narrowed(values, real),
    )
