"""Memory order: which one NumPy gives a result, and whether an array is contiguous."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.arrays.values.array import Array
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import Expr, all_of, any_of
from tracer.ir.index import ONE
from tracer.traces.refusals import Unsupported

_IN_C_ORDER = [tuple(range(ndim, 0, -1)) for ndim in range(len(index.AXES) + 1)]  # ranks


def moving_ranks(array: Array, ndim: int) -> list[int]:
    """The array's ranks when it is broadcast to `ndim` axes; 0 where it does not move."""
    resolve = current().resolve
    pairs = zip(array.extents, array.ranks, strict=True)
    return [0] * (ndim - array.ndim) + [0 if resolve(n) is ONE else rank for n, rank in pairs]


def order_of_ranks(operands: Sequence[Sequence[int]], ndim: int) -> list[int]:
    """The axes, outermost first, as NumPy's iterator sorts them: C order wins a conflict."""
    inner_first = list(reversed(range(ndim)))
    for k in range(1, ndim):
        axis, place = inner_first[k], k
        for j in reversed(range(k)):
            other = inner_first[j]
            votes = [r[other] > r[axis] for r in operands if r[axis] and r[other]]
            if votes and not all(votes):
                break
            if votes:
                place = j
        inner_first.insert(place, inner_first.pop(k))
    return inner_first[::-1]


def result_order(operands: Sequence[Any], ndim: int) -> list[int]:
    """The order of a ufunc's result. Operands that are not Arrays have no say."""
    if ndim < 2:
        return list(range(ndim))
    arrays = [a for a in operands if isinstance(a, Array)]
    if all(a.ranks == _IN_C_ORDER[a.ndim] for a in arrays):
        return list(range(ndim))
    return order_of_ranks([moving_ranks(a, ndim) for a in arrays], ndim)


def joined_order(pieces: Sequence[Array]) -> list[int]:
    """The order of a concatenation. NumPy sorts from the outermost axis here."""
    ndim = pieces[0].ndim
    flipped = [[-rank for rank in reversed(moving_ranks(piece, ndim))] for piece in pieces]
    return [ndim - 1 - dim for dim in reversed(order_of_ranks(flipped, ndim))]


def memory_order(array: Array) -> list[int]:
    return result_order([array], array.ndim)


def order_like(array: Array, order: Any = "K") -> list[int]:
    """The order of a copy, by NumPy's `order` keyword."""
    if order in (None, "K", "k"):
        resolve, ranks = current().resolve, array.ranks
        moving = [d for d, n in enumerate(array.extents) if resolve(n) is not ONE]
        by_rank = iter(sorted(moving, key=lambda d: -ranks[d]))
        return [next(by_rank) if d in moving else d for d in range(array.ndim)]
    if order in ("A", "a"):
        order = "F" if is_contiguous(array, "F") and not is_contiguous(array, "C") else "C"
    return plain_order(order, array.ndim)


def plain_order(order: Any, ndim: int) -> list[int]:
    if order not in (None, "C", "c", "F", "f"):
        raise Unsupported("this memory order")
    return list(reversed(range(ndim)) if order in ("F", "f") else range(ndim))


def contiguity(array: Array, order: Sequence[int]) -> Expr:
    """The condition that the array has no gaps when its axes are taken in this order."""
    scale = array.func.dtype.itemsize // array.dtype.itemsize
    dense = index.dense_strides(array.extents, order)
    fits = [
        any_of(index.at_least(1, extent), index.equal(index.mul(step, scale), wanted))
        for extent, step, wanted in zip(array.extents, array.steps, dense, strict=True)
    ]
    return any_of(all_of(*fits), *(index.at_least(0, extent) for extent in array.extents))


def is_contiguous(array: Array, order: str = "C") -> bool:
    condition = contiguity(array, plain_order(order, array.ndim))
    return current().must_decide(condition, "an array is contiguous")
