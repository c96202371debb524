"""Weighted means and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import check_all, is_set, sum_
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import asarray, copied
from tracer.arrays.families.joining import concatenate
from tracer.arrays.families.linalg.products import conjugated, dot
from tracer.arrays.families.pointwise import clip
from tracer.arrays.families.stacking import at_least
from tracer.arrays.families.statistics import mean
from tracer.arrays.registry import implements
from tracer.arrays.selecting.views import diagonal, imag, real, squeeze, transpose
from tracer.arrays.values.arguments import (
    MISSING,
    as_array,
    dtype_of,
    same_extents,
    to_axes,
    to_dtype,
)
from tracer.arrays.values.array import Array
from tracer.arrays.values.broadcasting import stretched
from tracer.arrays.values.elements import FLOAT
from tracer.arrays.values.scalars import index_of, scalar
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import cast
from tracer.ir.index import AXES, ONE
from tracer.traces.refusals import Unsupported


def _aligned(weights: Array, array: Array, axes: tuple[int, ...] | None) -> Array:
    """Weights have the array's shape, or else the extents of the axes that are averaged."""
    if weights.ndim == array.ndim and (axes is None or axes == tuple(range(array.ndim))):
        same_extents(
            weights.extents,
            array.extents,
            "the shapes differ",
            TypeError if axes is None else ValueError,
        )
        return weights
    if weights.ndim == array.ndim and all(map(current().equate, weights.extents, array.extents)):
        return weights
    if axes is None:
        current().raises("axis must be specified when shapes of a and weights differ")
    if weights.ndim == array.ndim:
        raise Unsupported("weights of another shape, but as many dimensions")
    same_extents(weights.extents, [array.extents[dim] for dim in axes], "inconsistent weights")
    extents = [n if dim in axes else ONE for dim, n in enumerate(array.extents)]
    return weights.remap(extents, [AXES[dim] for dim in axes])


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = MISSING
) -> Any:
    array = as_array(a)
    axes = None if axis is None else to_axes(axis, array.ndim)
    if weights is None:
        result = mean(array, axes, keepdims=keepdims)
        count = index.mul(*(array.extents[dim] for dim in to_axes(axes, array.ndim)))
        total = scalar(cast(count, dtype_of(result)))
        if isinstance(result, Array):
            current().check(
                index.at_least(result.count, 1), raising(ZeroDivisionError, "division by zero")
            )
    else:
        weights = _aligned(as_array(weights), array, axes)
        dtype = np.result_type(array.dtype, weights.dtype, *[FLOAT] * (array.dtype.kind in "biu"))
        total = sum_(weights, axes, dtype, keepdims=keepdims)
        check_all(
            total != 0, raising(ZeroDivisionError, "Weights sum to zero, can't be normalized")
        )
        products = apply_ufunc(np.multiply, array, weights, dtype=dtype)
        result = apply_ufunc(np.divide, sum_(products, axes, keepdims=keepdims), total)
    if not is_set(returned):
        return result
    if isinstance(result, Array) and not (
        isinstance(total, Array) and total.extents == result.extents
    ):
        total = copied(stretched(as_array(total), result.extents), order="C")
    return result, total


def _variables(data: Array, rowvar: bool) -> Array:
    """A row for each variable."""
    if data.ndim > 2:
        current().raises("the data has more than 2 dimensions")
    if rowvar or data.ndim < 2:
        return at_least(data, 2)
    current().check(index.at_least(data.extents[0], 2), "a covariance of one observation")
    result: Array = transpose(data)
    return result


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    *,
    dtype: Any = None,
) -> Array:
    given = [_variables(as_array(x), is_set(rowvar)) for x in (m, y) if x is not None]
    dtype = to_dtype(dtype, np.result_type(FLOAT, *(x.dtype for x in given)))
    if dtype.kind not in "fc":
        raise Unsupported("a covariance of integer dtype")
    given = [asarray(x, dtype) for x in given]
    data = given[0] if y is None else concatenate(given)
    lost = int(not is_set(bias)) if ddof is None else index.clamp(index_of(ddof), -(2**60), 2**60)
    freedom = index.sub(data.extents[1], lost)
    for count in (freedom, *data.extents):
        current().check(
            index.at_least(count, 1), "a covariance of too few elements, of which NumPy warns"
        )
    centred = data - mean(data, 1, keepdims=True)
    result = dot(centred, conjugated(transpose(centred)))
    result *= apply_ufunc(np.divide, 1, scalar(freedom))
    return squeeze(result)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return apply_ufunc(np.divide, c, c)
    deviations = apply_ufunc(np.sqrt, real(diagonal(c)))
    result = c / deviations[:, None] / deviations
    for part in (real(result), imag(result)) if result.dtype.kind == "c" else (result,):
        clip(part, -1, 1, part)
    return result
