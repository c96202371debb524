"""`sort`, `argsort`, `lexsort` and the partitions. Ties fall as NumPy's own routines leave them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.externs import call_routine, require_ndarrays
from tracer.arrays.computing.reductions import check_all, fold
from tracer.arrays.families.creation import copied
from tracer.arrays.families.order import networks
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.views import moveaxis, permuted, plane
from tracer.arrays.values.arguments import as_array, same_extents, to_axis
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import ask_numpy, element
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import static_bool
from tracer.arrays.values.short_axes import are_many, short_length
from tracer.building.builder import current
from tracer.building.lone import SMALL
from tracer.ir import index, ops
from tracer.ir.expr import INDEX, Expr, apply, cast, choose, const, where
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.program import If
from tracer.traces.refusals import Unsupported

_LONGEST_NETWORK = 12
_MOST_KEYS = 16


def _is_stable(kind: Any, order: Any, stable: Any) -> bool:
    if order is not None or not (kind is None or type(kind) is str):
        raise Unsupported("these arguments of a sort")
    stable = None if stable is None else static_bool(stable)
    ask_numpy(np.sort, np.ones(1), kind=kind, stable=stable)
    if kind is not None and kind[0] in "hH":
        raise Unsupported("a heapsort, whose ties depend on the version of NumPy")
    return bool(stable) if kind is None else kind[0] in "sSmM"


def _along(a: Any, axis: Any) -> tuple[Array, int]:
    require_ndarrays("a sort")
    array = as_array(a)
    if not array.ndim:
        raise Unsupported("a sort of an array without dimensions")
    return (flattened(array), 0) if axis is None else (array, to_axis(axis, array.ndim))


def _is_contiguous(lines: Array) -> bool:
    """A `flattened` view, which is not affine, has steps that mean nothing."""
    is_affine = all(index.slope(e, AXES[lines.ndim - 1]) for e in lines.coordinates)
    return is_affine and not lines.lens and current().resolve(lines.steps[-1]) is ONE


def _contiguous(lines: Array) -> Array:
    last = lines.ndim - 1
    order = [*(dim for dim in order_like(lines) if dim != last), last]
    return define("lines", lines.extents, lines.at(AXES[: lines.ndim]), order)


def _sort_in_place(lines: Array, is_stable: bool) -> None:
    how = index.of(lines.dtype.num), index.of(int(is_stable))
    call_routine("order.sort", lines, current().resolve(lines.extents[-1]), *how)


def _sort_into(goal: Array, lines: Array, is_stable: bool) -> None:
    """Along the last axis. `goal` is new, or is `lines` itself."""
    point = AXES[: lines.ndim]
    if _is_contiguous(goal):
        if goal is not lines:
            goal.write(goal.extents, point, lines.at(point))
        _sort_in_place(goal, is_stable)
    else:
        _sort_in_place(scratch := _contiguous(lines), is_stable)
        goal.write(goal.extents, point, scratch.at(point))


def _has_negative_zero(array: Array) -> Expr:
    bits = np.dtype(f"i{array.dtype.itemsize}")
    value = apply(ops.BITCAST, (array.at(AXES[: array.ndim]),), bits)
    found = element("equal", value, np.iinfo(bits).min)
    anywhere = fold("any", ops.OPS["logical_or"], array.extents, found, range(array.ndim))
    return current().let(anywhere.at(()))


def _by_network(lines: Array, length: int, is_stable: bool) -> list[Expr]:
    """Each place of the sorted line. NumPy sorts instead if zeros could be told apart."""
    builder, values = current(), networks.elements_of(lines, length)
    ordered = networks.in_order(values)
    if lines.dtype.kind != "f":
        return ordered
    present, nan = networks.count_present(values), const(np.nan, lines.dtype)
    ordered = [where(element("greater", present, k), x, nan) for k, x in enumerate(ordered)]
    has_ties = _has_negative_zero(lines)
    needed = builder.let(where(has_ties, lines.extents[0], ZERO), always=True)
    spare = empty("sorted", lines.dtype, [index.maximum(needed, 0), *lines.extents[1:]])
    with builder.block() as body:
        _sort_into(spare, lines, is_stable)
    builder.emit(If(has_ties, tuple(body)))
    pairs = zip(networks.elements_of(spare, length), ordered, strict=True)
    # Ours stay outside the branch, where the places can share their comparisons.
    return [where(has_ties, choose(has_ties, numpys, nan), ours) for numpys, ours in pairs]


def sorted_along(array: Array, axis: int, is_stable: bool) -> Array:
    lines, length = moveaxis(array, axis, -1), None
    if array.dtype.char not in "?eFD" and are_many(lines.extents[:-1]):
        length = short_length(lines.extents[-1], _LONGEST_NETWORK)
    places = _by_network(lines, length, is_stable) if length else []
    result = empty("sort", array.dtype, array.extents, order_like(array))
    goal = moveaxis(result, axis, -1)
    for k, value in enumerate(places):
        plane(result, axis, k).write(goal.extents[:-1], AXES[: array.ndim - 1], value)
    if not places:
        _sort_into(goal, lines, is_stable)
    return result


@implements(np.sort)
def sort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    return sorted_along(*_along(a, axis), _is_stable(kind, order, stable))


def _updated(a: Any, axis: Any) -> tuple[Array, int]:
    if not isinstance(a, Array) or axis is None:
        raise Unsupported("this sort in place")
    array, dim = _along(a, axis)
    array.check_writeable()
    return array, dim


@implements(method="sort")
def _sort_method(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> None:
    lines = moveaxis(*_updated(a, axis), -1)
    _sort_into(lines, lines, _is_stable(kind, order, stable))


@implements(np.sort_complex)
def sort_complex(a: Any) -> Array:
    array = sort(a)
    dtype = ask_numpy(np.sort_complex, np.ones(1, array.dtype)).dtype
    return array if dtype == array.dtype else copied(array, dtype)


def order_of(lines: Array, is_stable: bool) -> Array:
    """`argsort` along the last axis."""
    lines = lines if _is_contiguous(lines) else _contiguous(lines)
    result, count = empty("argsort", INDEX, lines.extents), current().resolve(lines.extents[-1])
    how = index.of(lines.dtype.num), index.of(int(is_stable))
    call_routine("order.argsort", lines, result, count, *how, ZERO, count)
    return result


def _moved_back(order: Array, axis: int) -> Array:
    return order if axis == order.ndim - 1 else copied(moveaxis(order, -1, axis), order="C")


@implements(np.argsort, method="argsort")
def argsort(
    a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> Array:
    array, dim = _along(a, axis)
    return _moved_back(order_of(moveaxis(array, dim, -1), _is_stable(kind, order, stable)), dim)


def gathered(lines: Array, order: Array) -> Array:
    """Each line in an order that a sort has given, and that is therefore in range."""
    point = AXES[: lines.ndim]
    return define("gathered", lines.extents, lines.at([*point[:-1], order.at(point)]))


def lexical_order(keys: list[Array]) -> Array:
    """Along the last axis; the last key comes first."""
    order = order_of(keys[0], True)
    for key in keys[1:]:
        order = gathered(order, order_of(gathered(key, order), True))
    return order


@implements(np.lexsort)
def lexsort(keys: Any, axis: Any = -1) -> Array:
    if not isinstance(keys, tuple | list | Array) or axis is None:
        raise Unsupported("these arguments of lexsort")
    count = index.mul(*keys.extents[:1]) if isinstance(keys, Array) else len(keys)
    if not current().ensure(index.within(count, 1, _MOST_KEYS + 1)):
        raise Unsupported("a lexsort by no keys, or by many")
    arrays = [_along(key, axis)[0] for key in keys]
    for array in arrays[1:]:
        same_extents(array.extents, arrays[0].extents, "all keys need to be the same shape")
    dim = to_axis(axis, arrays[0].ndim)
    return _moved_back(lexical_order([moveaxis(array, dim, -1) for array in arrays]), dim)


def _partition(name: str, dense: Array, axis: int, kth: Any, *results: Array) -> None:
    """`dense` and the results are contiguous, in C order."""
    builder, ranks = current(), as_array(kth)
    if ranks.dtype.kind not in "iu" or ranks.dtype == np.uint64 or ranks.ndim > 1:
        raise Unsupported("these positions of a partition")
    extents = [builder.resolve(n) for n in dense.extents]
    shape = index.mul(*extents[:axis]), extents[axis], index.mul(*extents[axis + 1 :])
    builder.check(index.at_least(dense.count, 1), "a partition of nothing")
    rank = cast(ranks.at(AXES[: ranks.ndim]), INDEX)
    inside = index.within(rank, index.sub(0, shape[1]), shape[1])
    check_all(define("valid", ranks.extents, inside), "a partition at a position out of bounds")
    safe = define("kth", [ranks.count], where(inside, rank, ZERO))
    call_routine(name, dense, safe, *results, *shape, safe.count, index.of(dense.dtype.num))


def _check_partition_kind(kind: Any, order: Any) -> None:
    if type(kind) is not str or kind != "introselect" or order is not None:
        raise Unsupported("these arguments of a partition")


@implements(np.partition, gains_up_to=SMALL)
def partition(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> Array:
    _check_partition_kind(kind, order)
    array, dim = _along(a, axis)
    layout = order_like(array)
    result = define("partition", array.extents, array.at(AXES[: array.ndim]), layout)
    _partition("order.partition", permuted(result, layout), layout.index(dim), kth)
    return result


@implements(method="partition", gains_up_to=SMALL)
def _partition_method(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> None:
    array, dim = _updated(a, axis)
    point = AXES[: array.ndim]
    array.write(array.extents, point, partition(array, kth, dim, kind, order).at(point))


@implements(np.argpartition, method="argpartition", gains_up_to=SMALL)
def argpartition(
    a: Any, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None
) -> Array:
    _check_partition_kind(kind, order)
    array, dim = _along(a, axis)
    resolve = current().resolve
    steps, dense = map(resolve, array.steps), map(resolve, index.dense_strides(array.extents))
    if not _is_contiguous(array) or list(steps) != list(dense):
        array = copied(array, order="C")
    result = empty("argpartition", INDEX, array.extents)
    _partition("order.argpartition", array, dim, kth, result)
    return result
