"""Functions that are another spelling of an index array or a mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise, elementwise_into, unchanged
from tracer.arrays.computing.reductions import check_all, fold
from tracer.arrays.dispatch import call
from tracer.arrays.families.creation import asarray, copied, copyto
from tracer.arrays.registry import implements
from tracer.arrays.selecting.indexing import get_item, set_item
from tracer.arrays.selecting.reshaping import flattened, reshaped
from tracer.arrays.selecting.subscripts import wrapped
from tracer.arrays.selecting.views import expand_dims, plane
from tracer.arrays.values.arguments import as_array, items_of, to_axis, to_extents, unwrapped
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import ask_numpy, convert
from tracer.arrays.values.layout import is_contiguous
from tracer.arrays.values.scalars import index_of, is_number
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.building.lone import FEW, SMALL
from tracer.ir import index
from tracer.ir.expr import BOOL, INDEX, Expr, all_of, any_of, cast, where
from tracer.ir.index import AXES
from tracer.ir.ops import OPS
from tracer.traces.refusals import Unsupported


def _key_along(array: Any, positions: Any, axis: Any) -> tuple[Array, ...]:
    if not (isinstance(array, Array) and isinstance(positions, Array)):
        raise Unsupported("indexing along an axis with other than arrays")
    if positions.dtype.kind not in "iu" or positions.ndim != array.ndim:
        current().raises("indices must be integers, with as many dimensions as the array")
    axis, dims = to_axis(axis, array.ndim), range(array.ndim)

    def counter(dim: int) -> Array:
        line = define("arange", [array.extents[dim]], AXES[0])
        return expand_dims(line, [other for other in dims if other != dim])

    return tuple(positions if dim == axis else counter(dim) for dim in dims)


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: Any = ...) -> Any:
    if axis is ...:  # older versions have no default
        ask_numpy(np.take_along_axis, np.zeros(1), np.zeros(1, int))
        axis = -1
    array = flattened(arr) if axis is None else arr
    return get_item(array, _key_along(array, indices, 0 if axis is None else axis))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    if axis is None:
        raise Unsupported("put_along_axis without an axis")
    set_item(arr, _key_along(arr, indices, axis), values)


def _flags_for(condition: Any, extents: tuple[Expr, ...]) -> Array:
    flags = asarray(condition, BOOL)
    if flags.ndim != len(extents) or not all(map(current().equate, flags.extents, extents)):
        raise Unsupported("a condition of another shape than the array")
    return flags


@implements(np.compress)
def compress(condition: Any, a: Any, axis: Any = None) -> Array:
    array = flattened(a) if axis is None else as_array(a)
    axis = to_axis(0 if axis is None else axis, array.ndim)
    key = (*[slice(None)] * axis, _flags_for(condition, (array.extents[axis],)))
    return copied(get_item(array, key), order="C")


@implements(method="compress")
def _compress_method(a: Any, condition: Any, axis: Any = None) -> Array:
    return compress(condition, a, axis)


def _extract_limit(condition: Any, arr: Any) -> int | None:
    """NumPy finds the positions of booleans without a branch."""
    return SMALL if isinstance(condition, Array) and condition.dtype.kind == "b" else None


@implements(np.extract, gains_up_to=_extract_limit)
def extract(condition: Any, arr: Any) -> Array:
    return compress(flattened(condition), arr)


@implements(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    if not isinstance(a, Array):
        current().raises("putmask: first argument must be an array")
    flags = _flags_for(mask, a.extents)
    if is_number(values):
        elementwise_into(a, unchanged, convert(values, a.dtype), where=flags)
    elif (
        isinstance(values, Array)
        and values.ndim == a.ndim
        and all(map(current().equate, values.extents, a.extents))
    ):
        copyto(a, values, "safe", flags)
    else:
        raise Unsupported("putmask with values that repeat")


def _place_limit(arr: Any, mask: Any, vals: Any) -> int | None:
    """NumPy needs no table of positions."""
    return None if is_number(vals) else FEW


@implements(np.place, gains_up_to=_place_limit)
def place(arr: Any, mask: Any, vals: Any) -> None:
    if not isinstance(arr, Array):
        current().raises("argument 1 must be numpy.ndarray")
    flags = _flags_for(mask, arr.extents)
    if is_number(vals):
        return putmask(arr, flags, vals)
    if isinstance(vals, Array) and not np.can_cast(vals.dtype, arr.dtype):
        current().raises("the values cannot be cast safely")
    values = flattened(asarray(vals, arr.dtype))
    if any(current().effects.may_alias(given.func, arr.func) for given in (values, flags)):
        raise Unsupported("place with values or a mask that may be part of the array")
    count, last = index_of(call(np.count_nonzero, (flags,), {})), values.extents[0]
    has_values = any_of(index.at_least(0, count), index.at_least(last, 1))
    current().check(has_values, raising(ValueError, "Cannot insert from an empty array!"))
    in_turn = values.at([index.remainder(AXES[0], index.maximum(last, 1))])
    return set_item(arr, flags, define("placed", [index.maximum(count, 0)], in_turn))


def _integers(value: Any) -> Array:
    array = as_array(value)
    if array.dtype.kind not in "iu" or array.dtype == np.uint64:
        raise Unsupported("positions that are not integers of up to 63 bits")
    return array


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    flat, extents = _integers(indices), to_extents(shape)
    if not extents:
        raise Unsupported("positions in an array without dimensions")
    valid = elementwise(
        "valid", lambda e: index.within(cast(e, INDEX), 0, index.mul(*extents)), flat
    )
    check_all(valid, raising(ValueError, "an index is out of bounds for the shape"))
    # NumPy's results are the columns of one table.
    position = cast(flat.at(AXES[: flat.ndim]), INDEX)
    table = empty("coordinates", INDEX, [*flat.extents, index.of(len(extents))])
    columns = [plane(table, flat.ndim, dim) for dim in range(len(extents))]
    for column, extent in reversed(list(zip(columns, extents, strict=True))):
        column.write(flat.extents, AXES[: flat.ndim], index.remainder(position, extent))
        position = index.quotient(position, extent)
    return tuple(map(unwrapped, columns))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    coordinates, extents = [_integers(x) for x in items_of(multi_index)], to_extents(dims)
    if not 0 < len(coordinates) == len(extents) or is_number(multi_index):
        current().raises("multi_index must have an entry for each dimension")

    def valid(*at: Expr) -> Expr:
        return all_of(
            *(index.within(cast(e, INDEX), 0, n) for e, n in zip(at, extents, strict=True))
        )

    def flat(*at: Expr) -> Expr:
        return index.address([cast(e, INDEX) for e in at], index.dense_strides(extents))

    failure = raising(ValueError, "invalid entry in coordinates array")
    check_all(elementwise("valid", valid, *coordinates), failure)
    return elementwise("position", flat, *coordinates)


@implements(np.put, method="put")
def put(a: Any, ind: Any, v: Any, /) -> None:
    if not isinstance(a, Array) or not is_contiguous(a):
        raise Unsupported("put into other than a contiguous array")
    builder, positions = current(), flattened(_integers(ind))
    values = flattened(asarray(v, a.dtype))
    if not (builder.equate(values.count, positions.count) or builder.equate(values.count, 1)):
        raise Unsupported("put with values that repeat")
    a.check_writeable()
    builder.check(index.at_least(a.count, 1), "put into an empty array")
    # NumPy writes until it meets a position that is out of bounds.
    position, count = cast(positions.at(AXES[:1]), INDEX), positions.count
    valid = index.within(position, index.sub(0, a.count), a.count)
    stop = where(valid, count, AXES[0])
    done = builder.let(fold("put", OPS["minimum"], [count], stop, [0], initial=count).at(()))
    target = index.clamp(wrapped(position, a.count), 0, index.sub(a.count, 1))
    reshaped(a, [a.count]).write([index.clamp(done, 0, count)], [target], values.spread(1))
    failure = raising(IndexError, "an index is out of bounds for axis 0 with size {}", a.count)
    builder.check(index.at_least(done, count), failure)
