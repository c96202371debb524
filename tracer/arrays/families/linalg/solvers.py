"""Linear systems, determinants and Cholesky factors, through NumPy's own LAPACK loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import any_, check_all, is_set
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.registry import implements
from tracer.arrays.values.arguments import as_array, same_extents, unwrapped
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.broadcasting import broadcast
from tracer.arrays.values.elements import FLOAT, element, real_dtype
from tracer.arrays.values.scalars import expr_of
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import DType, Expr, cast
from tracer.ir.index import AXES, ZERO
from tracer.ir.program import ERROR_KINDS, Extern, If, Operand, Quiet
from tracer.ir.routines.table import named
from tracer.traces.refusals import Unsupported

_Extents = Sequence[Expr]


def _dtypes(*arrays: Array) -> tuple[DType, DType]:
    """Of the computation, which is always in double precision, and of the result."""
    if any(x.dtype == np.float16 for x in arrays):
        current().raises("array type float16 is unsupported in linalg")
    result = np.result_type(*(x.dtype if x.dtype.kind in "fc" else FLOAT for x in arrays))
    return np.result_type(result, FLOAT), result


def _square(a: Any) -> Array:
    array = as_array(a)
    if array.ndim < 2:
        current().raises("the array must be at least two-dimensional")
    message = "Last 2 dimensions of the array must be square"
    same_extents(array.extents[-1:], array.extents[-2:-1], message, np.linalg.LinAlgError)
    _check_not_empty(array)
    return array


def _check_not_empty(array: Array) -> None:
    for extent in array.extents:
        current().check(index.at_least(extent, 1), "linear algebra on an array that may be empty")


def _dense(array: Array, extents: _Extents, dtype: DType) -> Array:
    return define("operand", extents, cast(array.spread(len(extents)), dtype))


def _run(
    name: str, stack: _Extents, inputs: Sequence[Array], *outputs: tuple[_Extents, DType]
) -> list[Array]:
    """Call a loop on dense operands. Each output is given by its core extents and its dtype."""

    def operand(array: Array) -> Operand:
        core = array.extents[len(stack) :]
        extents = (index.mul(*stack), *core)
        return Operand(array.func, ZERO, extents, tuple(index.dense_strides(extents)))

    results = [empty(name, dtype, [*stack, *core]) for core, dtype in outputs]
    current().emit(Extern(named(f"lapack.{name}"), tuple(map(operand, (*inputs, *results)))))
    return results


def _run_quietly(
    name: str, stack: _Extents, inputs: Sequence[Array], *outputs: tuple[_Extents, DType]
) -> list[Array]:
    """NumPy turns the loop's `invalid` flag into a LinAlgError, and ignores the others."""
    results = _run(name, stack, inputs, *outputs)
    statements = current().frame.statements
    statements[-1] = Quiet(ERROR_KINDS, (statements[-1],), line=statements[-1].line)
    return results


def _check_regular(matrices: Array, result: Array) -> None:
    """A singular matrix gives NaNs, but so does one that holds a NaN. Its sign tells them apart."""
    builder, stack = current(), matrices.extents[:-2]
    has_nan = expr_of(any_(elementwise("isnan", lambda e: element("isnan", e), result)))
    with builder.block() as body:
        sign, _ = _run_quietly("slogdet", stack, [matrices], ((), matrices.dtype), ((), FLOAT))
        is_regular = apply_ufunc(np.not_equal, sign, 0)
        check_all(is_regular, raising(np.linalg.LinAlgError, "Singular matrix"))
    builder.emit(If(has_nan, tuple(body)))


def _as(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    return define("astype", array.extents, cast(array.at(AXES[: array.ndim]), dtype))


def _refuse_stack_orders(*arrays: Array) -> None:
    """NumPy lays out a result's stacking axes in the order of its operands'."""
    for array in arrays:
        ranks = [rank for rank in array.ranks[:-2] if rank]
        if ranks != sorted(ranks, reverse=True):
            raise Unsupported("linear algebra on a stack that is not in C order")


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    left, right = _square(a), as_array(b)
    if not right.ndim:
        raise Unsupported("a right-hand side that is a number")
    _check_not_empty(right)
    _refuse_stack_orders(left, right)
    work, dtype = _dtypes(left, right)
    core = right.extents[-2:]
    same_extents(left.extents[-1:], core[:1], "solve: the operands' dimensions do not match")
    stack = broadcast([left.extents[:-2], right.extents[:-2]])
    matrices = _dense(left, [*stack, *left.extents[-2:]], work)
    operands = matrices, _dense(right, [*stack, *core], work)
    (result,) = _run_quietly("solve" if len(core) > 1 else "solve1", stack, operands, (core, work))
    _check_regular(matrices, result)
    return _as(result, dtype)


def _prepared(a: Any) -> tuple[Array, _Extents, DType]:
    """The matrices as the loops take them, the extents of their stack, and the result's dtype."""
    array = _square(a)
    _refuse_stack_orders(array)
    work, dtype = _dtypes(array)
    return _dense(array, array.extents, work), array.extents[:-2], dtype


@implements(np.linalg.inv)
def inv(a: Any) -> Array:
    matrices, stack, dtype = _prepared(a)
    (result,) = _run_quietly("inv", stack, [matrices], (matrices.extents[-2:], matrices.dtype))
    _check_regular(matrices, result)
    return _as(result, dtype)


@implements(np.linalg.det)
def det(a: Any) -> Any:
    matrices, stack, dtype = _prepared(a)
    (result,) = _run("det", stack, [matrices], ((), matrices.dtype))
    return unwrapped(_as(result, dtype))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    matrices, stack, dtype = _prepared(a)
    sign, size = _run("slogdet", stack, [matrices], ((), matrices.dtype), ((), FLOAT))
    parts = unwrapped(_as(sign, dtype)), unwrapped(_as(size, real_dtype(dtype)))
    return tuple.__new__(type(np.linalg.slogdet(np.ones((1, 1)))), parts)


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Array:
    matrices, stack, dtype = _prepared(a)
    if not current().ensure(index.at_least(matrices.extents[-1], 2)):
        raise Unsupported("the Cholesky factor of a single number")
    name, corner = ("cholesky_up", (1, 0)) if is_set(upper) else ("cholesky_lo", (0, 1))
    (result,) = _run_quietly(name, stack, [matrices], (matrices.extents[-2:], matrices.dtype))
    # A failure fills the whole matrix with NaN, even the triangle that is otherwise zero.
    failure = raising(np.linalg.LinAlgError, "Matrix is not positive definite")
    check_all(result[(..., *corner)] == 0, failure)
    return _as(result, dtype)
