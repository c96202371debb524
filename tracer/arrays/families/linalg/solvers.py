"""Linear systems, determinants and Cholesky factors: by LAPACK, or in registers if small."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.externs import in_memory, is_ndarray_call
from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import any_, check_all, is_set
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.linalg import small
from tracer.arrays.families.linalg.stacks import (
    Extents,
    as_matrices,
    check_operand,
    dtypes_for,
    named_like,
    narrowed,
    prepared,
    run,
)
from tracer.arrays.registry import implements
from tracer.arrays.selecting.views import plane
from tracer.arrays.values.arguments import as_array, same_extents, unwrapped
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.broadcasting import broadcast
from tracer.arrays.values.elements import FLOAT, element, real_dtype
from tracer.arrays.values.scalars import expr_of
from tracer.arrays.values.short_axes import are_many, short_length
from tracer.building.builder import current, quietly
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import DType, Expr, cast, negation
from tracer.ir.index import AXES, ZERO
from tracer.ir.program import If
from tracer.traces.refusals import Unsupported

_LARGEST_IN_STACKS, _LARGEST_IN_LOOPS = 8, 4
_MOST_WRITTEN_OUT = 16  # elements of a solution; beyond that, its columns are an axis


def _has(name: str, test: Callable[[Expr], Expr], array: Array) -> Expr:
    return expr_of(any_(elementwise(name, test, array, keep_array=True)))


def _is_not_finite(e: Expr) -> Expr:
    return negation(element("isfinite", e))


def _check_regular(matrices: Array, result: Array) -> None:
    """A singular matrix gives NaNs, but so does one that holds a NaN. Its sign tells them apart."""
    builder, stack = current(), matrices.extents[:-2]
    has_nan = _has("isnan", partial(element, "isnan"), result)
    with builder.block() as body:
        with quietly():
            sign, _ = run("slogdet", stack, [matrices], ((), matrices.dtype), ((), FLOAT))
        is_regular = apply_ufunc(np.not_equal, sign, 0)
        check_all(is_regular, raising(np.linalg.LinAlgError, "Singular matrix"))
    builder.emit(If(has_nan, tuple(body)))


def _small_order(matrices: Array) -> int | None:
    """The order of the matrices, if they are worth code of their own."""
    if matrices.dtype != FLOAT or not is_ndarray_call():
        return None
    is_stack = are_many(matrices.extents[:-2])
    if not (is_stack or current().in_loop):
        return None
    return short_length(matrices.extents[-1], _LARGEST_IN_STACKS if is_stack else _LARGEST_IN_LOOPS)


def _terms(matrices: Array, rows: int, columns: int) -> small.Matrix:
    """The matrix at `AXES`."""
    item = AXES[: matrices.ndim - 2]
    return [
        [Term(matrices.at([*item, index.of(i), index.of(j)])) for j in range(columns)]
        for i in range(rows)
    ]


def _from_terms(name: str, stack: Extents, terms: small.Matrix) -> Array:
    result = empty(name, FLOAT, [*stack, index.of(len(terms)), index.of(len(terms[0]))])
    for i, row in enumerate(terms):
        for j, term in enumerate(row):
            result.write(stack, [*AXES[: len(stack)], index.of(i), index.of(j)], term.expr)
    return result


def _mended(result: Array, by_lapack: Callable[..., Array], *operands: Array) -> Array:
    """Compute anew, one at a time, those items of a stack that came out in doubt."""
    builder, stack = current(), operands[0].extents[:-2]
    is_in_doubt = _has("doubt", _is_not_finite, result)
    with builder.block() as body, builder.loops(stack) as turns:
        arrays = [result, *operands]
        for turn in turns:
            arrays = [plane(array, 0, turn) for array in arrays]
        goal, *items = arrays
        needs_it = _has("doubt", _is_not_finite, goal) if stack else is_in_doubt
        with builder.block() as again:
            copies = [define("item", x.extents, x.at(AXES[: x.ndim])) for x in items]
            point = AXES[: goal.ndim]
            goal.write(goal.extents, point, by_lapack(*copies).at(point))
        builder.emit(If(needs_it, tuple(again)))
    builder.emit(If(is_in_doubt, tuple(body)))
    return result


def _small_solution(
    matrices: Array, order: int, width: Expr, right: Callable[[Expr, Expr], Expr]
) -> Array:
    """`right(row, column)` is an element of the right-hand side at `AXES`."""
    stack, matrix = matrices.extents[:-2], _terms(matrices, order, order)
    count = index.static(current().resolve(width))
    is_written_out = count is not None and count * order <= _MOST_WRITTEN_OUT
    columns = [*map(index.of, range(count or 0))] if is_written_out else [AXES[len(stack)]]
    sides = [[Term(right(index.of(i), j)) for j in columns] for i in range(order)]
    found = small.solution(matrix, sides)
    if is_written_out:
        return _from_terms("solution", stack, found)
    result = empty("solution", FLOAT, [*stack, index.of(order), width])
    for i, (term,) in enumerate(found):
        plane(result, len(stack), i).write([*stack, width], AXES[: len(stack) + 1], term.expr)
    return result


def _spread(array: Array, stack: Extents, core: Extents, dtype: DType) -> Array:
    extents = [*stack, *core]
    if not stack:
        return in_memory(array, dtype)
    return define("operand", extents, cast(array.spread(len(extents)), dtype))


def _solve_by_lapack(matrices: Array, right: Array) -> Array:
    stack = matrices.extents[:-2]
    core = right.extents[len(stack) :]
    (result,) = run(
        "solve" if core[1:] else "solve1", stack, [matrices, right], (core, right.dtype)
    )
    _check_regular(matrices, result)
    return result


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    left, right = as_matrices(a, square=True), as_array(b)
    if not right.ndim:
        raise Unsupported("a right-hand side that is a number")
    check_operand(right)
    work, dtype = dtypes_for(left, right)
    core = right.extents[-2:]
    same_extents(left.extents[-1:], core[:1], "solve: the operands' dimensions do not match")
    stack = broadcast([left.extents[:-2], right.extents[:-2]])
    matrices = _spread(left, stack, left.extents[-2:], work)
    right = _spread(right, stack, core, work)
    is_narrow = not core[1:] or current().ensure(index.at_least(_LARGEST_IN_STACKS, core[1]))
    if not (is_narrow and (order := _small_order(matrices))):
        return narrowed(_solve_by_lapack(matrices, right), dtype)
    item, width = AXES[: len(stack)], index.mul(*core[1:])
    if current().hint(width) == 1:
        current().specialise(width)
    found = _small_solution(
        matrices, order, width, lambda i, j: right.at([*item, i, j][: right.ndim])
    )
    if not core[1:]:
        found = define("solution", right.extents, found.at([*AXES[: right.ndim], ZERO]))
    return narrowed(_mended(found, _solve_by_lapack, matrices, right), dtype)


def _inverse_by_lapack(matrices: Array) -> Array:
    stack, core = matrices.extents[:-2], matrices.extents[-2:]
    (result,) = run("inv", stack, [matrices], (core, matrices.dtype))
    _check_regular(matrices, result)
    return result


@implements(np.linalg.inv)
def inv(a: Any) -> Array:
    matrices, dtype = prepared(a, square=True)
    if not (order := _small_order(matrices)):
        return narrowed(_inverse_by_lapack(matrices), dtype)
    found = _small_solution(
        matrices, order, index.of(order), lambda i, j: cast(index.equal(i, j), FLOAT)
    )
    return narrowed(_mended(found, _inverse_by_lapack, matrices), dtype)


def _determinant_by_lapack(matrices: Array) -> Array:
    return run("det", matrices.extents[:-2], [matrices], ((), matrices.dtype))[0]


@implements(np.linalg.det)
def det(a: Any) -> Any:
    matrices, dtype = prepared(a, square=True)
    if not (order := _small_order(matrices)):
        return unwrapped(narrowed(_determinant_by_lapack(matrices), dtype))
    value = small.determinant(_terms(matrices, order, order))
    found = define("det", matrices.extents[:-2], value.expr)
    return unwrapped(narrowed(_mended(found, _determinant_by_lapack, matrices), dtype))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    matrices, dtype = prepared(a, square=True)
    sign, size = run(
        "slogdet", matrices.extents[:-2], [matrices], ((), matrices.dtype), ((), FLOAT)
    )
    parts = narrowed(sign, dtype), narrowed(size, real_dtype(dtype))
    return named_like(np.linalg.slogdet, *map(unwrapped, parts))


def _factor_by_lapack(upper: bool, matrices: Array) -> Array:
    name, corner = ("cholesky_up", (1, 0)) if upper else ("cholesky_lo", (0, 1))
    stack, core = matrices.extents[:-2], matrices.extents[-2:]
    (result,) = run(name, stack, [matrices], (core, matrices.dtype))
    # A failure fills the whole matrix with NaN, even the triangle that is otherwise zero.
    failure = raising(np.linalg.LinAlgError, "Matrix is not positive definite")
    check_all(result[(..., *corner)] == 0, failure)
    return result


def _transposed(matrix: small.Matrix) -> small.Matrix:
    return [list(column) for column in zip(*matrix, strict=True)]


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: Any = False) -> Array:
    matrices, dtype = prepared(a, square=True)
    if not current().ensure(index.at_least(matrices.extents[-1], 2)):
        raise Unsupported("the Cholesky factor of a single number")
    by_lapack = partial(_factor_by_lapack, upper := is_set(upper))
    if not (order := _small_order(matrices)):
        return narrowed(by_lapack(matrices), dtype)
    turned: Callable[[small.Matrix], small.Matrix] = _transposed if upper else list
    factor = turned(small.lower_factor(turned(_terms(matrices, order, order))))
    found = _from_terms("cholesky", matrices.extents[:-2], factor)
    return narrowed(_mended(found, by_lapack, matrices), dtype)
