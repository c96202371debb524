"""Putting arrays together and taking them apart."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tracer.arrays.families.creation import array as new_array
from tracer.arrays.families.joining import concatenate
from tracer.arrays.registry import implements
from tracer.arrays.selecting.indexing import get_item
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.subscripts import to_position
from tracer.arrays.selecting.views import (
    alias,
    expand_dims,
    flip,
    moveaxis,
    read_only,
    swapaxes,
    window,
)
from tracer.arrays.values.arguments import (
    as_array,
    items_of,
    result_type,
    same_extents,
    to_axes,
    to_axis,
    to_extents,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import broadcast, stretched
from tracer.arrays.values.layout import order_like
from tracer.arrays.values.scalars import index_of, is_number, python_int, static_int, type_of
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.building.lone import FEW
from tracer.ir import index
from tracer.ir.expr import cast, choose
from tracer.ir.index import AXES, ONE, ZERO
from tracer.traces.refusals import Unsupported

_MAX_PIECES = 256
_MAX_COLUMNS = 8  # lowering unrolls an axis of up to this many elements


def at_least(value: Any, ndim: int) -> Array:
    """As `np.atleast_1d`, `2d` or `3d`."""
    array = as_array(value)
    if array.ndim >= ndim:
        return array
    if ndim == 3 and array.ndim:
        return expand_dims(array, (0, 2) if array.ndim == 1 else 2)
    return expand_dims(array, range(ndim - array.ndim))


def _each_at_least(ndim: int) -> Callable[..., Any]:
    def each(*arrays: Any) -> Any:
        results = tuple(at_least(array, ndim) for array in arrays)
        return results[0] if len(results) == 1 else results

    return each


for _ndim, _function in enumerate((np.atleast_1d, np.atleast_2d, np.atleast_3d), 1):
    implements(_function)(_each_at_least(_ndim))


def _few(array: Array) -> list[Any]:
    if array.ndim and not current().ensure(index.at_least(_MAX_PIECES, array.extents[0])):
        raise Unsupported(f"taking an array apart into more than {_MAX_PIECES} pieces")
    return list(array)


def _pieces(arrays: Any) -> list[Array]:
    if not isinstance(arrays, tuple | list | Array):
        raise Unsupported(f"stacking the items of {type_of(arrays).__name__}")
    pieces = [as_array(a) for a in (_few(arrays) if isinstance(arrays, Array) else arrays)]
    if not pieces:
        current().raises("need at least one array to stack")
    return pieces


def _side_by_side(pieces: list[Array], axis: int) -> Any:
    """`concatenate`. A few columns are interleaved by one Definition, in one pass."""
    first, dims = pieces[0], list(range(axis + 1))
    columns = all(p.ndim == axis + 1 and p.extents[axis] is ONE for p in pieces)
    if not (columns and len(pieces) <= _MAX_COLUMNS and all(order_like(p) == dims for p in pieces)):
        return concatenate(pieces, axis)
    for piece in pieces:
        same_extents(first.extents, piece.extents, "all input arrays must have the same shape")
    dtype = result_type(*pieces)
    *others, value = (cast(piece.at([*AXES[:axis], ZERO]), dtype) for piece in pieces)
    for k in reversed(range(len(others))):
        value = choose(index.less(AXES[axis], k + 1), others[k], value)
    return define("stack", [*first.extents[:axis], index.of(len(pieces))], value)


@implements(np.stack)
def stack(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    pieces = _pieces(arrays)
    axis = to_axis(axis, pieces[0].ndim + 1)
    pieces = [expand_dims(piece, axis) for piece in pieces]
    if out is None and dtype is None and casting == "same_kind":
        return _side_by_side(pieces, axis)
    return concatenate(pieces, axis, out, dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    return concatenate([at_least(p, 2) for p in _pieces(tup)], 0, dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    pieces = [at_least(piece, 1) for piece in _pieces(tup)]
    return concatenate(pieces, int(pieces[0].ndim > 1), dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Any) -> Any:
    return _side_by_side([at_least(piece, 3) for piece in _pieces(tup)], 2)


def as_column(array: Array) -> Array:
    return array if array.ndim > 1 else expand_dims(array, range(array.ndim, 2))


@implements(np.column_stack)
def column_stack(tup: Any) -> Any:
    return _side_by_side([as_column(piece) for piece in _pieces(tup)], 1)


@implements(np.block)
def block(arrays: Any) -> Any:
    """For a list of blocks, or a list of rows of them."""
    nested = type(arrays) is list and all(type(row) is list for row in arrays)
    rows = arrays if nested else [arrays]
    if not rows or any(
        type(r) is not list or any(isinstance(b, list | tuple) for b in r) for r in rows
    ):
        raise Unsupported("this nesting of blocks")
    rows = [_pieces(row) for row in rows]
    ndim = max(1 + nested, *(piece.ndim for row in rows for piece in row))
    if any(order_like(piece) != list(range(piece.ndim)) for row in rows for piece in row):
        raise Unsupported(
            "blocks that are not in C order, whose result's order depends on its size"
        )
    joined = [concatenate([expand_dims(p, range(ndim - p.ndim)) for p in row], -1) for row in rows]
    return concatenate(joined, -2) if nested else joined[0]


@implements(np.append)
def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((as_array(arr), as_array(values)), axis)


def _array_and_axis(value: Any, axis: Any) -> tuple[Array, int]:
    array = flattened(value) if axis is None else as_array(value)
    return array, to_axis(0 if axis is None else axis, array.ndim)


def _check_one_position(value: Any) -> None:
    if not is_number(value) or type_of(value) is bool:
        raise Unsupported("inserting or deleting at other than one position")


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Array:
    _check_one_position(obj)
    array, axis = _array_and_axis(arr, axis)
    position = to_position(obj, array.extents[axis], axis)
    length = index.sub(array.extents[axis], 1)
    before, after = (window(array, axis, start, length) for start in (0, 1))
    axes = AXES[: array.ndim]
    value = choose(index.less(AXES[axis], position), before.at(axes), after.at(axes))
    return define("delete", before.extents, value, order_like(array, "A"))


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    _check_one_position(obj)
    array, axis = _array_and_axis(arr, axis)
    length, given = array.extents[axis], index_of(obj)
    failure = raising(IndexError, "index {} is out of bounds for size {}", given, length)
    current().check(index.within(given, index.sub(0, length), index.add(length, 1)), failure)
    new = new_array(values, array.dtype, copy=None, ndmin=array.ndim)
    new = moveaxis(new, 0, axis)
    new = stretched(new, window(array, axis, 0, new.extents[axis]).extents)
    before, after = _cut(array, axis, [obj])
    order = "C" if order_like(array, "A") == list(range(array.ndim)) else "F"
    return new_array(concatenate((before, new, after), axis), order=order, copy=None)


def _cut(array: Array, axis: int, places: Sequence[Any]) -> list[Array]:
    spans = map(slice, [None, *places], [*places, None])
    return [get_item(array, (*[slice(None)] * axis, span)) for span in spans]


def _splitting(evenly: bool) -> Callable[..., list[Array]]:
    def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Array]:
        builder, array, given = current(), as_array(ary), indices_or_sections
        axis = to_axis(axis, array.ndim)
        if not is_number(given):
            return _cut(
                array, axis, _few(given) if isinstance(given, Array) else list(items_of(given))
            )
        count, length = static_int(given), array.extents[axis]
        if not 0 < count <= _MAX_PIECES:
            raise Unsupported(f"splitting into {count} sections")
        size, extra = index.quotient(length, count), index.remainder(length, count)
        if evenly:
            uneven = raising(ValueError, "array split does not result in an equal division")
            builder.check(index.equal(extra, 0), uneven)
            extra = index.ZERO
        starts = [
            index.add(index.mul(size, k), index.minimum(extra, k) if k else 0)
            for k in range(count + 1)
        ]
        return [window(array, axis, a, index.sub(b, a)) for a, b in pairwise(starts)]

    return split


split = implements(np.split)(_splitting(evenly=True))
array_split = implements(np.array_split)(_splitting(evenly=False))


@implements(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, int(as_array(ary).ndim > 1))


@implements(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    if as_array(ary).ndim < 2:
        current().raises("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


def _unstack_limit(x: Any, /, *, axis: Any = 0) -> int | None:
    """NumPy makes each view a little faster."""
    return 0 if len(_few(moveaxis(x, axis, 0))) > 4 * FEW else None


@implements(getattr(np, "unstack", None), gains_up_to=_unstack_limit)
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    return tuple(_few(moveaxis(x, axis, 0)))


@implements(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    array, turns = as_array(m), static_int(k) % 4
    pair = to_axes(axes, array.ndim)
    if axes is None or len(pair) != 2:
        current().raises("len(axes) must be 2")
    if turns % 2:
        return swapaxes(flip(array, pair[turns == 1]), *pair)
    return flip(array, pair) if turns else alias(array)


def _warning_of_writes(array: Array, like: Array) -> Array:
    view = alias(array)
    view.writeable = False if like.writeable is False else None
    return view


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: Any = False) -> tuple[Array, ...]:
    """NumPy warns of writes to a stretched result; here they send the call to NumPy."""
    arrays = [as_array(a) for a in args]
    extents = broadcast(array.extents for array in arrays)
    return tuple(
        a
        if list(map(current().resolve, a.extents)) == extents
        else _warning_of_writes(stretched(a, extents), a)
        for a in arrays
    )


@implements(np.broadcast_shapes)
def broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    return tuple(map(python_int, broadcast([to_extents(shape) for shape in args])))


@implements(np.from_dlpack)
def from_dlpack(x: Any, /) -> Array:
    """Older versions of NumPy give a read-only view."""
    if not (isinstance(x, Array) and x.writeable):
        raise Unsupported("from_dlpack of other than a writeable array")
    return alias(x) if np.from_dlpack(np.zeros(1)).flags.writeable else read_only(x)
