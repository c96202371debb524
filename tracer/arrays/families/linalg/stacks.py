"""Stacks of matrices as LAPACK's loops take them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tracer.arrays.computing.externs import call_routine, in_memory
from tracer.arrays.values.arguments import as_array, same_extents
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import FLOAT
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import DType, Expr, cast
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported

Extents: TypeAlias = Sequence[Expr]


def dtypes_for(*arrays: Array) -> tuple[DType, DType]:
    """Of the computation, which is always in double precision, and of the result."""
    if any(x.dtype == np.float16 for x in arrays):
        current().raises("array type float16 is unsupported in linalg")
    result = np.result_type(*(x.dtype if x.dtype.kind in "fc" else FLOAT for x in arrays))
    return np.result_type(result, FLOAT), result


def check_operand(array: Array) -> None:
    for extent in array.extents:
        current().check(index.at_least(extent, 1), "linear algebra on an array that may be empty")
    # NumPy lays out a result's stacking axes in the order of its operands'.
    ranks = [rank for rank in array.ranks[:-2] if rank]
    if ranks != sorted(ranks, reverse=True):
        raise Unsupported("linear algebra on a stack that is not in C order")


def as_matrices(a: Any, *, square: bool) -> Array:
    array = as_array(a)
    if array.ndim < 2:
        current().raises("the array must be at least two-dimensional")
    if square:
        message = "Last 2 dimensions of the array must be square"
        same_extents(array.extents[-1:], array.extents[-2:-1], message, np.linalg.LinAlgError)
    check_operand(array)
    return array


def prepared(a: Any, *, square: bool) -> tuple[Array, DType]:
    """The matrices as the loops take them, and the result's dtype."""
    array = as_matrices(a, square=square)
    work, dtype = dtypes_for(array)
    return in_memory(array, work), dtype


def run(
    name: str, stack: Extents, inputs: Sequence[Array], *outputs: tuple[Extents, DType]
) -> list[Array]:
    """Each output is given by its core extents and its dtype."""
    results = [empty(name, dtype, [*stack, *core]) for core, dtype in outputs]
    call_routine(f"lapack.{name}", *inputs, *results)
    return results


def narrowed(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype:
        return array
    return define("astype", array.extents, cast(array.at(AXES[: array.ndim]), dtype))


def named_like(function: Any, *parts: Any) -> Any:
    """The parts, in the kind of named tuple that this function of NumPy's returns."""
    return tuple.__new__(type(function(np.ones((1, 1)))), parts)
