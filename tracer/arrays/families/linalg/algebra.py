"""Norms, traces, and the products that sum nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import amax, amin, is_set, sum_
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import asarray
from tracer.arrays.families.linalg.products import matmul
from tracer.arrays.registry import implements, numpy_accepts
from tracer.arrays.selecting.reshaping import reshaped
from tracer.arrays.selecting.views import diagonal, expand_dims, moveaxis, plane
from tracer.arrays.values.arguments import as_array, check_size, result_type, to_axes
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import broadcast
from tracer.arrays.values.elements import FLOAT, element, squared_size
from tracer.arrays.values.scalars import Scalar, is_number, static_int
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import cast, choose
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported

_MAX_MATRIX_POWER = 2**16


def _euclidean(x: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
    squares = elementwise("square", squared_size, x, keep_array=True)
    return apply_ufunc(np.sqrt, sum_(squares, axes if x.ndim else None, keepdims=keepdims))


def _vector_norm(x: Array, order: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if order is None or order == 2:
        return _euclidean(x, axes, keepdims)
    if isinstance(order, str):
        current().raises(f"invalid norm order {order!r} for vectors")
    size = apply_ufunc(np.absolute, x)
    if abs(order) == np.inf:
        return _extreme(size, order, axes, keepdims)
    if order in (0, 1):
        return sum_(
            size if order else apply_ufunc(np.not_equal, x, 0), axes, size.dtype, keepdims=keepdims
        )
    size **= order
    return sum_(size, axes, keepdims=keepdims) ** np.reciprocal(order, dtype=size.dtype)


def _extreme(size: Any, order: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if order < 0:
        return amin(size, axes, keepdims=keepdims)
    if not numpy_accepts(np.linalg.norm, (), np.inf):  # older versions have none for an empty array
        return amax(size, axes, keepdims=keepdims)
    return amax(size, axes, keepdims=keepdims, initial=0)


def _matrix_norm(x: Array, order: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    if order in (None, "fro", "f"):
        return _euclidean(x, axes, keepdims)
    if order not in (1, -1, np.inf, -np.inf):
        raise Unsupported("a matrix norm that needs singular values")
    sums = sum_(apply_ufunc(np.absolute, x), axes[abs(order) != 1], keepdims=True)
    return _extreme(sums, order, axes, keepdims)


def _inexact(x: Any) -> Array:
    array = as_array(x)
    if array.dtype == np.float16:
        raise Unsupported("a norm of float16, which NumPy rounds in different ways")
    return array if array.dtype.kind in "fc" else asarray(array, FLOAT)


def _static_order(order: Any) -> Any:
    if isinstance(order, Scalar):
        return current().specialise(order.expr) or static_int(order)
    if not (order is None or isinstance(order, str) or is_number(order)):
        raise Unsupported("this order of a norm")
    return order


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    array, order = _inexact(x), _static_order(ord)
    if isinstance(axis, list | Array):
        raise Unsupported("axes that are not given as a tuple")
    axes = to_axes(axis, array.ndim)
    if len(axes) == 1 or (axis is None and order is None):
        return _vector_norm(array, order, axes, is_set(keepdims))
    if len(axes) != 2:
        current().raises("improper number of dimensions to norm")
    return _matrix_norm(array, order, axes, is_set(keepdims))


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Any:
    array = _inexact(x)
    if not array.ndim:
        raise Unsupported("the norm of a number")
    return _vector_norm(array, _static_order(ord), to_axes(axis, array.ndim), is_set(keepdims))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: Any = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.trace, method="trace")
def trace(
    a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None, out: Any = None
) -> Any:
    return sum_(diagonal(a, offset, axis1, axis2), -1, dtype, out)


@implements(np.linalg.trace)
def _trace_of_stack(x: Any, /, *, offset: Any = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.linalg.diagonal)
def _diagonal_of_stack(x: Any, /, *, offset: Any = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    array, exponent = as_array(a), static_int(n)
    square = array.ndim > 1 and current().equate(*array.extents[-2:])
    if not (square and 0 < exponent <= _MAX_MATRIX_POWER):
        raise Unsupported("this matrix power")
    result, factor = None, array
    for bit in range(exponent.bit_length()):
        factor = matmul(factor, factor) if bit else factor
        if exponent >> bit & 1:
            result = factor if result is None else matmul(result, factor)
    return result


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    left, right = as_array(a), as_array(b)
    if not (left.ndim and right.ndim):
        return apply_ufunc(np.multiply, left, right)
    ndim = max(left.ndim, right.ndim)
    left, right = (expand_dims(x, range(ndim - x.ndim)) for x in (left, right))
    check_size([*left.extents, *right.extents])
    blocks = expand_dims(left, range(1, 2 * ndim, 2)), expand_dims(right, range(0, 2 * ndim, 2))
    extents = list(map(index.mul, left.extents, right.extents))
    return reshaped(apply_ufunc(np.multiply, *blocks), extents)


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: Any = -1, axisb: Any = -1, axisc: Any = -1, axis: Any = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    left, right = moveaxis(as_array(a), axisa, -1), moveaxis(as_array(b), axisb, -1)
    dtype = result_type(left, right)
    if dtype.kind == "b" or not all(current().equate(x.extents[-1], 3) for x in (left, right)):
        raise Unsupported("a cross product of other than three numbers")
    stack = broadcast(x.extents[:-1] for x in (left, right))
    u, v = (
        [cast(plane(x, x.ndim - 1, k).spread(len(stack)), dtype) for k in range(3)]
        for x in (left, right)
    )
    x, y, z = (
        element("subtract", element("multiply", u[i], v[j]), element("multiply", u[j], v[i]))
        for i, j in ((1, 2), (2, 0), (0, 1))
    )
    which = AXES[len(stack)]
    value = choose(index.less(which, 1), x, choose(index.less(which, 2), y, z))
    return moveaxis(define("cross", [*stack, index.of(3)], value), -1, axisc)


@implements(np.linalg.cross)
def _cross_along(x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    return cross(x1, x2, axis=axis)
