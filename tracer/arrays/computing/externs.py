"""Calls of native routines on traced arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import cast_element
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import DType, Expr
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.program import Extern, Operand
from tracer.ir.routines.table import READ, Convention, Routine, named
from tracer.traces.dialect import Remote
from tracer.traces.refusals import Unsupported, Why

_MANY = 16  # items along an axis, which is enough to share out


def routine(name: str) -> Routine:
    try:
        return named(name)
    except LookupError:
        raise Unsupported(f"this NumPy hides its {name.partition('.')[2]}", Why.CALL) from None


def is_ndarray_call() -> bool:
    builder = current()
    is_remote = any(type(given.array) is Remote for given in builder.effects.inputs.values())
    return not is_remote and builder.array_type in (None, np.ndarray)


def require_ndarrays(what: str) -> None:
    """Other libraries have routines of their own, with other ties and on other devices."""
    if not is_ndarray_call():
        raise Unsupported(f"{what} of another library's array", Why.CALL)


def in_memory(array: Array, dtype: DType) -> Array:
    """The array itself if its storage holds elements of this dtype, or else a copy."""
    if array.dtype == dtype and not array.lens:
        return array
    return define("operand", array.extents, cast_element(array.at(AXES[: array.ndim]), dtype))


def for_each(value: Expr, stack: Sequence[Expr]) -> Array:
    """One number in memory, as an operand for every item of a stack."""
    return define("operand", (), value).remap(stack, ())


def call_routine(name: str, *arguments: Array | Expr) -> None:
    """The arrays start with the axes of one stack, over which the call is repeated."""
    builder, row = current(), routine(name)
    arrays = [x for x in arguments if isinstance(x, Array)]
    rank = arrays[0].ndim - row.cores[0] if row.cores else 0
    stack = _stack_axes(arrays[[use == READ for use in row.uses].index(False)], rank)
    extents = [builder.resolve(arrays[0].extents[dim]) for dim in stack]

    def window(array: Array) -> Operand:
        shape = (*extents, *map(builder.resolve, array.extents[rank:]))
        steps = (*(array.steps[dim] for dim in stack), *array.steps[rank:])
        if not stack and row.convention is Convention.LOOP:
            shape, steps = (ONE, *shape), (ZERO, *steps)
        return Operand(array.func, array.offset, shape, steps)

    builder.emit(Extern(row, tuple(window(x) if isinstance(x, Array) else x for x in arguments)))


def _stack_axes(array: Array, rank: int) -> list[int]:
    """In the order of memory, but that the first, which lowering cuts into blocks, is long."""
    builder = current()
    axes = [dim for dim in range(rank) if builder.resolve(array.extents[dim]) is not ONE]
    axes.sort(key=lambda dim: -array.ranks[dim])

    def length(dim: int) -> int:
        hint = builder.hint(index.minimum(array.extents[dim], _MANY))
        return _MANY if hint is None else int(hint)

    first = max(axes, key=length, default=None)
    return sorted(axes, key=lambda dim: dim != first)
