"""Views that rearrange axes. None of them emits anything."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.registry import implements
from tracer.arrays.values.arguments import (
    as_array,
    items_of,
    same_extents,
    to_axes,
    to_axis,
    to_dtype,
    to_extents,
)
from tracer.arrays.values.array import Array
from tracer.arrays.values.broadcasting import stretched
from tracer.arrays.values.elements import real_dtype
from tracer.arrays.values.inputs import MAX_RANK
from tracer.arrays.values.scalars import (
    expr_of,
    index_of,
    is_number,
    is_python_number,
    scalar,
    type_of,
)
from tracer.building.builder import current
from tracer.ir import index, ops
from tracer.ir.expr import Expr, apply, const
from tracer.ir.index import AXES, ONE
from tracer.ir.ops import Op
from tracer.traces.guards import Gives, Holds
from tracer.traces.refusals import Unsupported


def alias(array: Array) -> Array:
    """Another ndarray object for the same elements."""
    return array.remap(array.extents, AXES[: array.ndim])


def read_only(array: Array) -> Array:
    view = alias(array)
    view.writeable = False
    return view


def permuted(array: Array, axes: Sequence[int]) -> Array:
    at = [AXES[axes.index(dim)] for dim in range(array.ndim)]
    return array.remap([array.extents[dim] for dim in axes], at)


def window(array: Array, axis: int, start: index.Index, extent: Expr) -> Array:
    """`extent` elements along an axis from `start`, which the caller knows to be in range."""
    extents, at = list(array.extents), list[Expr](AXES[: array.ndim])
    extents[axis], at[axis] = extent, index.add(start, AXES[axis])
    return array.remap(extents, at)


def plane(array: Array, axis: int, position: index.Index) -> Array:
    """The array without an axis, at a position that the caller knows to be in range."""
    extents = array.extents[:axis] + array.extents[axis + 1 :]
    return array.remap(extents, [*AXES[:axis], index.of(position), *AXES[axis : array.ndim - 1]])


def _array(value: Any) -> Array:
    if is_number(value):
        raise Unsupported("rearranging the axes of a number")
    return as_array(value)


@implements(np.transpose, attribute="T")
def transpose(a: Any, axes: Any = None) -> Any:
    if is_number(a) and not is_python_number(a) and axes is None:
        return a
    array = _array(a)
    order = range(array.ndim)[::-1] if axes is None else to_axes(axes, array.ndim)
    if len(order) != array.ndim:
        current().raises("axes don't match array")
    return permuted(array, order)


@implements(method="transpose")
def _transpose_method(a: Any, *axes: Any) -> Any:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, method="swapaxes")
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Array:
    array = _array(a)
    order = list(range(array.ndim))
    i, j = to_axis(axis1, array.ndim), to_axis(axis2, array.ndim)
    order[i], order[j] = j, i
    return permuted(array, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")
def matrix_transpose(x: Any, /) -> Array:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    array = _array(a)
    sources, places = (to_axes(tuple(items_of(x)), array.ndim) for x in (source, destination))
    if len(sources) != len(places):
        current().raises("source and destination must have the same number of elements")
    order = [dim for dim in range(array.ndim) if dim not in sources]
    for place, dim in sorted(zip(places, sources, strict=True)):
        order.insert(place, dim)
    return permuted(array, order)


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    array, given = as_array(a), tuple(items_of(axis))
    ndim = array.ndim + len(given)
    if ndim > MAX_RANK:
        raise Unsupported(f"an array of {ndim} dimensions")
    new = to_axes(given, ndim)
    kept = [dim for dim in range(ndim) if dim not in new]
    extents = [ONE if dim in new else array.extents[kept.index(dim)] for dim in range(ndim)]
    return array.remap(extents, [AXES[dim] for dim in kept])


def laid_along(vector: Array, axis: int, ndim: int) -> Array:
    """A vector with `ndim` axes, all but one of which have a single element."""
    return expand_dims(vector, [dim for dim in range(ndim) if dim != axis])


def is_single(extent: Expr) -> bool:
    return current().must_decide(index.equal(extent, 1), "an axis has one element")


@implements(np.squeeze, method="squeeze")
def squeeze(a: Any, axis: Any = None) -> Array:
    array = _array(a)
    if axis is None:
        axes = tuple(dim for dim, extent in enumerate(array.extents) if is_single(extent))
    else:
        axes = to_axes(axis, array.ndim)
    for dim in sorted(axes, reverse=True):
        same_extents(
            [array.extents[dim]], [ONE], "cannot squeeze out an axis of another size than one"
        )
        array = plane(array, dim, 0)
    return array


@implements(np.flip)
def flip(m: Any, axis: Any = None) -> Any:
    array = _array(m)
    if not array.ndim:
        return scalar(array.at(()))
    at = list[Expr](AXES[: array.ndim])
    for dim in to_axes(axis, array.ndim):
        at[dim] = index.sub(array.extents[dim], index.add(AXES[dim], 1))
    return array.remap(array.extents, at)


@implements(np.flipud)
def flipud(m: Any) -> Any:
    return flip(m, to_axis(0, _array(m).ndim))


@implements(np.fliplr)
def fliplr(m: Any) -> Any:
    return flip(m, to_axis(1, _array(m).ndim))


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: Any = False) -> Array:
    return read_only(stretched(as_array(array), to_extents(shape)))


@implements(np.diagonal, method="diagonal")
def diagonal(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Array:
    array, builder = _array(a), current()
    first, second = to_axes((axis1, axis2), array.ndim)
    shift = builder.simplify(index.clamp(index_of(offset), -(2**60), 2**60))
    row, column = index.maximum(index.sub(0, shift), 0), index.maximum(shift, 0)
    rows, columns = index.sub(array.extents[first], row), index.sub(array.extents[second], column)
    length = builder.simplify(index.maximum(index.minimum(rows, columns), 0))
    kept = [dim for dim in range(array.ndim) if dim not in (first, second)]
    at: dict[int, Expr] = dict(zip(kept, AXES, strict=False))
    at[first], at[second] = index.add(row, AXES[len(kept)]), index.add(column, AXES[len(kept)])
    extents = [*(array.extents[dim] for dim in kept), length]
    return read_only(array.remap(extents, [at[dim] for dim in range(array.ndim)]))


def _part(value: Any, lens: Op) -> Any:
    if not isinstance(value, Array):
        e = expr_of(value)
        return scalar(
            apply(lens, (e,), real_dtype(e.dtype)), float if is_python_number(value) else None
        )
    if value.lens and value.dtype != value.func.dtype:
        raise Unsupported("a part of an array that is viewed as complex")
    view = alias(value)
    view.lens, view.dtype = lens, real_dtype(value.dtype)
    return view


def _number_or_array(value: Any) -> tuple[Any, bool]:
    """The operand of `real` or `imag`, and whether it is complex."""
    if type_of(value) is bool:
        raise Unsupported("a part of a Python bool")
    if is_number(value):
        return value, issubclass(type_of(value), complex | np.complexfloating)
    array = as_array(value)
    return array, array.dtype.kind == "c"


@implements(np.real, attribute="real")
def real(val: Any) -> Any:
    value, is_complex = _number_or_array(val)
    return _part(value, ops.REAL) if is_complex else value


@implements(np.imag, attribute="imag")
def imag(val: Any) -> Any:
    value, is_complex = _number_or_array(val)
    if is_complex:
        return _part(value, ops.IMAG)
    if not isinstance(value, Array):
        return type_of(value)(0)
    return read_only(elementwise("imag", lambda e: const(0, e.dtype), value, keep_array=True))


def _require_plain_booleans() -> None:
    """Any byte but 0 is true, and compiled code reads it as 1. Only a view could tell."""
    builder = current()
    for given in builder.effects.inputs.values():
        if given.array.dtype.kind == "b" and type(given.array) is np.ndarray:
            is_plain = _has_plain_bytes(given.array)
            builder.guards.append(Holds((given.source,), Gives(_has_plain_bytes, is_plain)))
            if not is_plain:
                raise Unsupported("a view of booleans whose bytes are not all 0 or 1")


def _has_plain_bytes(booleans: Any) -> bool:
    return bool(booleans.view(np.uint8).max(initial=0) <= 1)


@implements(method="view")
def view(a: Any, dtype: Any = np.ndarray) -> Any:
    if isinstance(a, Array) and dtype is np.ndarray:
        return alias(a)
    if dtype is None:
        raise Unsupported("view(None)")
    wanted, own = to_dtype(dtype), a.dtype
    reinterprets = wanted.itemsize == own.itemsize and wanted.kind in "iuf" and own.kind != "c"
    if wanted != own and not reinterprets:
        raise Unsupported(f"a view of {own} as {wanted}")
    if own.kind == "b" and wanted != own:
        _require_plain_booleans()
    if not isinstance(a, Array):
        return a if wanted == own else scalar(apply(ops.BITCAST, (expr_of(a),), wanted))
    if a.lens not in (None, ops.BITCAST):
        raise Unsupported("a view of the parts of a complex array")
    result = alias(a)
    is_plain = wanted == a.func.dtype and not a.func.packing
    result.dtype, result.lens = wanted, None if is_plain else ops.BITCAST
    return result
