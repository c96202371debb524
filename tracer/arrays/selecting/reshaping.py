"""`reshape` and `ravel`: a view exactly where NumPy gives one, and otherwise a copy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tracer.arrays.registry import implements
from tracer.arrays.selecting.views import is_single, permuted, transpose
from tracer.arrays.values.arguments import as_array, check_size, items_of, same_extents, to_extent
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.layout import is_contiguous, order_like
from tracer.arrays.values.scalars import index_of, is_number, static_bool
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.building.view_or_copy import UNDECIDED
from tracer.ir import index
from tracer.ir.expr import Expr, all_of
from tracer.ir.index import AXES, ONE, ZERO
from tracer.traces.refusals import Unsupported

_WRONG_SIZE = "cannot reshape the array into that shape"
_Groups = list[tuple[list[int], list[int]]]  # old axes, and the new axes with as many elements


def _groups(
    old: Sequence[Expr], new: Sequence[Expr], same: Callable[[Expr, Expr], bool]
) -> _Groups:
    """Split both shapes, less their axes of one element, wherever the sizes so far are the same."""
    left, right = ([d for d, n in enumerate(shape) if not same(n, ONE)] for shape in (old, new))
    groups: _Groups = []

    def size(shape: Sequence[Expr], dims: list[int]) -> Expr:
        return index.mul(*(shape[d] for d in dims))

    def take(direction: int) -> bool:
        for i in range(1, len(left) + 1):
            for j in range(1, len(right) + 1):
                ours, theirs = sorted(left[::direction][:i]), sorted(right[::direction][:j])
                last = (i == len(left), j == len(right))
                if last[0] == last[1] and same(size(old, ours), size(new, theirs)):
                    groups.append((ours, theirs))
                    left[:] = [d for d in left if d not in ours]
                    right[:] = [d for d in right if d not in theirs]
                    return True
        return False

    while len(left) > 1 and len(right) > 1 and (take(1) or take(-1)):
        pass
    return [*groups, (left, right)] if left else groups


def _identical(a: Expr, b: Expr) -> bool:
    return current().resolve(a) is current().resolve(b)


def _equal(a: Expr, b: Expr) -> bool:
    return is_single(a) if b is ONE else _decided(index.equal(a, b))


class _Undecided(Unsupported):
    pass


def _decided(condition: Expr) -> bool:
    outcome = current().decide(condition)
    if outcome is None:
        raise _Undecided(UNDECIDED)
    return outcome


def _mergeable(array: Array, groups: _Groups) -> Expr:
    return all_of(
        *(
            index.equal(array.steps[outer], index.mul(array.steps[inner], array.extents[inner]))
            for dims, _ in groups
            for outer, inner in pairwise(dims)
        )
    )


def _regrouped(array: Array, extents: Sequence[Expr], groups: _Groups) -> Array:
    at, steps = [ZERO] * array.ndim, [ONE] * len(extents)
    for old, new in groups:
        strides = index.dense_strides([extents[d] for d in new])
        position = index.address([AXES[d] for d in new], strides)
        for dim in reversed(old[1:]):
            extent = array.extents[dim]
            at[dim], position = index.remainder(position, extent), index.quotient(position, extent)
        at[old[0]] = position
        for dim, stride in zip(new, strides, strict=True):
            steps[dim] = index.mul(stride, array.steps[old[-1]])
    moved = {dim for _, new in groups for dim in new}
    for dim in reversed(range(len(extents) - 1)):
        if dim not in moved:
            steps[dim] = index.mul(steps[dim + 1], extents[dim + 1])
    return array.remap(extents, at, steps)


def _copy(array: Array) -> Array:
    return define("copy", array.extents, array.at(AXES[: array.ndim]))


def reshaped(array: Array, extents: Sequence[Expr], copy: bool | None = None) -> Array:
    """The elements in C order under extents of the same size."""
    try:
        return _view_or_copy(array, extents, copy)
    except _Undecided:
        effects = current().effects
        # With more dimensions, a view could also differ from a copy in its memory order.
        if copy is not None or len(extents) > 1 or array.func in effects.view_or_copy:
            raise
        dense = _copy(array)
        effects.view_or_copy[dense.func] = array.func
        return _regrouped(dense, extents, _groups(dense.extents, extents, _identical))


def _view_or_copy(array: Array, extents: Sequence[Expr], copy: bool | None) -> Array:
    builder = current()
    array = _copy(array) if copy else array
    source = array if array.reshaped is None else array.reshaped
    groups = _groups(source.extents, extents, _identical)
    if not builder.ensure(_mergeable(source, groups)):
        source = array
        if _decided(index.at_least(array.count, 1)):
            groups = _groups(array.extents, extents, _equal)
            if not _decided(_mergeable(array, groups)):
                if copy is False:
                    builder.raises("unable to avoid creating a copy while reshaping")
                source = _copy(array)
        else:
            groups = _groups(array.extents, extents, _identical)
    result = _regrouped(source, extents, groups)
    result.reshaped = source
    return result


def _wanted_extents(array: Array, shape: Any) -> list[Expr]:
    builder, given = current(), list(items_of(shape))
    unknown = [k for k, n in enumerate(given) if builder.ensure(index.less(index_of(n), 0))]
    if len(unknown) > 1:
        builder.raises("can only specify one unknown dimension")
    for k, n in enumerate(given):
        if k not in unknown:
            builder.check(index.at_least(index_of(n), 0), "a reshape to a computed length of -1")
    extents = [ONE if k in unknown else to_extent(n) for k, n in enumerate(given)]
    left, divisors = list(map(builder.resolve, array.extents)), []
    for extent in extents:
        if extent in left:
            left.remove(extent)
        elif extent is not ONE:
            divisors.append(extent)
    if divisors:
        check_size(extents)
    if unknown:
        builder.check(index.at_least(index.mul(*extents), 1), raising(ValueError, _WRONG_SIZE))
        extents[unknown[0]] = index.quotient(index.mul(*left), index.mul(*divisors))
        builder.assume(index.at_least(extents[unknown[0]], 0))
        if not divisors:
            extents[unknown[0]] = index.mul(*left)
    same_extents([array.count], [index.mul(*extents)], _WRONG_SIZE)
    return extents


def _is_fortran(array: Array, order: Any) -> bool:
    if order in ("K", "k"):
        current().raises("order 'K' is not permitted for reshaping")
    is_reordered = order is not None and order_like(array, order) != list(range(array.ndim))
    return is_reordered or order in ("F", "f")


@implements(np.reshape)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: Any = None) -> Array:
    if is_number(a) and not list(items_of(shape)):
        raise Unsupported("reshaping a number to no dimensions")
    array = as_array(a)
    extents = _wanted_extents(array, shape)
    copy = None if copy is None else static_bool(copy)
    if _is_fortran(array, order):
        result: Array = transpose(reshaped(transpose(array), extents[::-1], copy))
        return result
    return reshaped(array, extents, copy)


@implements(method="reshape")
def _reshape_method(a: Any, first: Any, *rest: Any, order: Any = "C", copy: Any = None) -> Array:
    return reshape(a, (first, *rest) if rest else first, order, copy=copy)


def flattened(value: Any) -> Array:
    """The elements in C order, only to be read at once: this never copies, whatever the strides."""
    array = as_array(value)
    if array.ndim == 1:
        return array
    extents = [array.count]
    return _regrouped(array, extents, _groups(array.extents, extents, _identical))


def _in_order(array: Array, order: Any) -> Array:
    if order in ("K", "k") and array.ndim > 1 and (not all(array.ranks) or current().effects.taken):
        raise Unsupported("the memory order of an array that is broadcast or carried round a loop")
    axes = order_like(array, order or "C")
    return array if axes == sorted(axes) else permuted(array, axes)


@implements(method="flatten")
def flatten(a: Any, order: Any = "C") -> Array:
    flat = flattened(_in_order(as_array(a), order))
    return define("flatten", flat.extents, flat.at(AXES[:1]))


@implements(np.ravel, method="ravel")
def ravel(a: Any, order: Any = "C") -> Array:
    array = _in_order(as_array(a), order)
    return reshaped(array, [array.count]) if is_contiguous(array) else flatten(array)
