"""Diagonal and triangular matrices, and the positions in them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import is_set
from tracer.arrays.families.creation import arange, copied
from tracer.arrays.families.positions import nonzero
from tracer.arrays.families.sequential import accumulate
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.views import diagonal, flip
from tracer.arrays.values.arguments import (
    as_array,
    check_device,
    check_size,
    same_extents,
    to_dtype,
    to_extent,
    to_extents,
)
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import cast_element, convert
from tracer.arrays.values.layout import plain_order, result_order
from tracer.arrays.values.scalars import index_of, is_number, python_int, static_int, type_of
from tracer.building.builder import current
from tracer.building.lone import SMALL
from tracer.ir import index
from tracer.ir.expr import BOOL, INDEX, Expr, cast, choose, const, where
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported


def _offset(k: Any) -> Expr:
    return current().simplify(index.clamp(index_of(k), -(2**60), 2**60))


def _above(k: Any, ndim: int = 2) -> Expr:
    """How far an element of the last two axes lies above the k-th diagonal."""
    return index.sub(AXES[ndim - 1], index.add(AXES[ndim - 2], _offset(k)))


@implements(np.eye)
def eye(
    N: Any, M: Any = None, k: Any = 0, dtype: Any = None, order: Any = "C", *, device: Any = None
) -> Array:
    check_device(device)
    value = cast(index.equal(_above(k), 0), to_dtype(dtype))
    return define("eye", to_extents((N, N if M is None else M)), value, plain_order(order, 2))


@implements(np.identity)
def identity(n: Any, dtype: Any = None) -> Array:
    return eye(n, dtype=dtype)


@implements(np.tri)
def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
    return _triangle(N, M, k, upper=False, dtype=dtype)


def _in_triangle(k: Any, ndim: int, upper: bool) -> Expr:
    if issubclass(type_of(k), np.integer) and np.dtype(type_of(k)) != INDEX:
        raise Unsupported("a diagonal given as a NumPy integer in which NumPy's sums may wrap")
    return index.at_least(index.mul(_above(k, ndim), 1 if upper else -1), 0)


def _triangle(rows: Any, columns: Any, k: Any, *, upper: bool, dtype: Any = BOOL) -> Array:
    given = rows, rows if columns is None else columns
    for n in given:
        current().check(index.at_least(index_of(n), 0), "a triangle of negative size")
    return define("tri", to_extents(given), cast(_in_triangle(k, 2, upper), to_dtype(dtype)))


def _triangular_part(upper: bool) -> Callable[..., Array]:
    def part(m: Any, k: Any = 0) -> Array:
        array = as_array(m)
        if not array.ndim:
            current().raises("a number has no triangle")
        extents = array.extents * 2 if array.ndim == 1 else array.extents
        ndim = len(extents)
        mask = Array(index.dense_func("tri", BOOL, extents[-2:]))  # has a say in the memory order
        value = where(_in_triangle(k, ndim, upper), array.spread(ndim), const(0, array.dtype))
        return define(
            "triu" if upper else "tril", extents, value, result_order([mask, array], ndim)
        )

    return part


def _triangle_indices(upper: bool) -> Callable[..., tuple[Array, ...]]:
    def indices(n: Any, k: Any = 0, m: Any = None) -> tuple[Array, ...]:
        return tuple(map(copied, nonzero(_triangle(n, m, k, upper=upper))))

    return indices


def _indices_from(indices: Callable[..., tuple[Array, ...]]) -> Callable[..., tuple[Array, ...]]:
    def indices_from(arr: Any, k: Any = 0) -> tuple[Array, ...]:
        if not isinstance(arr, Array) or arr.ndim != 2:
            current().raises("input array must be 2-d")
        return indices(arr.shape[0], k, arr.shape[1])

    return indices_from


triu = implements(np.triu)(_triangular_part(upper=True))
tril = implements(np.tril)(_triangular_part(upper=False))
_of_indices = partial(implements, gains_up_to=16 * SMALL)  # their table of positions fits the cache
triu_indices = _of_indices(np.triu_indices)(_triangle_indices(upper=True))
tril_indices = _of_indices(np.tril_indices)(_triangle_indices(upper=False))
_of_indices(np.triu_indices_from)(_indices_from(triu_indices))
_of_indices(np.tril_indices_from)(_indices_from(tril_indices))


@implements(np.diag)
def diag(v: Any, k: Any = 0) -> Array:
    array = as_array(v)
    if array.ndim not in (1, 2):
        current().raises("input must be 1- or 2-d")
    return diagflat(array, k) if array.ndim == 1 else diagonal(array, k)


@implements(np.diagflat)
def diagflat(v: Any, k: Any = 0) -> Array:
    vector, offset = flattened(v), _offset(k)
    row, column = index.maximum(index.sub(0, offset), 0), index.maximum(offset, 0)
    size = to_extent(index.add(vector.count, row, column))
    check_size([size, size])
    result = define("diag", [size, size], const(0, vector.dtype))
    at = index.add(AXES[0], row), index.add(AXES[0], column)
    result.write(vector.extents, at, vector.at(AXES[:1]))
    return result


def _side(array: Any) -> Expr:
    message = "the array must have at least two dimensions, all of equal length"
    if not isinstance(array, Array) or array.ndim < 2:
        current().raises(message)
    same_extents(array.extents[1:], array.extents[:-1], message)
    return array.extents[0]


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: Any = False) -> None:
    if not isinstance(a, Array) or is_set(wrap):
        raise Unsupported("these arguments of fill_diagonal")
    length = current().simplify(index.minimum(*a.extents)) if a.ndim == 2 else _side(a)
    if is_number(val):
        value = convert(val, a.dtype)
    else:
        values = flattened(as_array(val, a.dtype))
        if values.func is a.func or not current().ensure(index.at_least(values.count, length)):
            raise Unsupported("a diagonal filled from itself, or from values that repeat")
        value = cast_element(values.at(AXES[:1]), a.dtype)
    a.write([length], [AXES[0]] * a.ndim, value)


@implements(np.diag_indices)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Array, ...]:
    return (arange(n),) * static_int(ndim)


@implements(np.diag_indices_from)
def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    return diag_indices(python_int(_side(arr)), arr.ndim)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Array:
    vector = as_array(x)
    if vector.ndim != 1:
        current().raises("x must be a one-dimensional array or sequence")
    dtype = np.promote_types(vector.dtype, INDEX)
    extents = to_extents((vector.count, vector.count if N is None else N))
    factor = choose(index.less(AXES[1], 1), const(1, dtype), cast(vector.at(AXES[:1]), dtype))
    powers: Array = accumulate(np.multiply, define("vander", extents, factor), 1)
    return powers if is_set(increasing) else copied(flip(powers, 1))
