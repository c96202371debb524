"""Reductions of several steps: means, variances, counts, and the positions of extremes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.mapping import elementwise
from tracer.arrays.computing.reductions import (
    SINGLE,
    amax,
    amin,
    deliver,
    fold,
    is_set,
    reduce_array,
    reduced_axes,
    reduced_dtype,
    sum_,
    warns_unless_all,
)
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.families.creation import copied
from tracer.arrays.registry import implements
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.views import window
from tracer.arrays.values.arguments import MISSING, as_array, dtype_of, to_axis, to_dtype
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.broadcasting import stretched
from tracer.arrays.values.elements import FLOAT, element, squared_size
from tracer.arrays.values.layout import contiguity
from tracer.arrays.values.scalars import expr_of, is_number, scalar
from tracer.building.builder import current
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, DType, Expr, any_of, cast, const, negation, where
from tracer.ir.index import AXES, ZERO
from tracer.traces.refusals import Unsupported

EMPTY, NO_FREEDOM = "Mean of empty slice", "Degrees of freedom <= 0 for slice"
_NOWHERE = const(np.iinfo(INDEX).max, INDEX)
_BLOCK = 2048  # elements


def _population(array: Array, axes: Sequence[int], keepdims: bool, mask: Any) -> Any:
    """How many elements go into each result: an int64 number or Array."""
    if mask is True:
        return scalar(index.mul(*(array.extents[dim] for dim in axes)))
    return reduce_array(np.add, stretched(as_array(mask), array.extents), axes, INDEX, keepdims)


def _warns_of_few(message: str, count: Any, least: Any) -> None:
    """NumPy warns of too few elements by itself. Where that can be foreseen, let it."""
    builder = current()
    if is_number(count):
        low, high = expr_of(least), expr_of(count)
        if low.dtype == INDEX:
            enough = index.less(low, high)
        else:
            enough = element("less", cast(low, FLOAT), cast(high, FLOAT))
        if builder.certain and builder.is_fixed(enough) and not builder.ensure(enough):
            raise Unsupported("a statistic of too few elements, of which NumPy warns")
        if builder.prove(enough):
            return
    warns_unless_all(message, lambda: apply_ufunc(np.greater, count, least))


def _divided(total: Array, count: Any, dtype: DType | None = None) -> Array:
    common = np.result_type(total.dtype, dtype_of(count), 1.0)

    def divide(a: Expr, b: Expr) -> Expr:
        return cast(element("divide", cast(a, common), cast(b, common)), dtype or total.dtype)

    result: Array = elementwise("mean", divide, total, count, keep_array=True)
    return result


@implements(np.mean, method="mean")
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Any:
    array, keepdims, where = as_array(a), is_set(keepdims), True if where is MISSING else where
    axes = reduced_axes(axis, array.ndim)
    halves = dtype is None and array.dtype == np.float16
    if dtype is None:
        dtype = FLOAT if array.dtype.kind in "biu" else SINGLE if halves else None
    count = _population(array, axes, keepdims, where)
    _warns_of_few(EMPTY, count, 0)
    dtype = reduced_dtype(np.add, array, dtype)
    total = reduce_array(np.add, array, axes, dtype, keepdims, where=where)
    return deliver(_divided(total, count, array.dtype if halves else None), out)


@implements(np.var, method="var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = MISSING,
) -> Any:
    array, keepdims, where = as_array(a), is_set(keepdims), True if where is MISSING else where
    axes = reduced_axes(axis, array.ndim)
    if correction is not MISSING:
        if type(ddof) is not int or ddof:
            raise Unsupported("both ddof and correction")
        ddof = correction
    if dtype is None and array.dtype.kind in "biu":
        dtype = FLOAT
    if not is_number(ddof) or (dtype is not None and to_dtype(dtype).kind not in "fc"):
        raise Unsupported("a variance with this ddof or dtype")
    count = _population(array, axes, keepdims, where)
    _warns_of_few(NO_FREEDOM, count, ddof)
    if mean is None or mean is MISSING:
        total = reduce_array(
            np.add, array, axes, reduced_dtype(np.add, array, dtype), True, where=where
        )
        mean = _divided(total, _population(array, axes, True, where))
    deviations = apply_ufunc(np.subtract, array, mean)
    squares = elementwise("square", squared_size, deviations, keep_array=True)
    dtype = reduced_dtype(np.add, squares, dtype)
    total = reduce_array(np.add, squares, axes, dtype, keepdims, where=where)
    freedom = apply_ufunc(np.maximum, apply_ufunc(np.subtract, count, ddof), 0)
    return deliver(_divided(total, freedom), out)


@implements(np.std, method="std")
def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    **options: Any,
) -> Any:
    if not options.keys() <= {"where", "mean", "correction"}:
        raise Unsupported("these arguments of std")
    return apply_ufunc(np.sqrt, var(a, axis, dtype, out, ddof, keepdims, **options), out=out)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False) -> Any:
    array = as_array(a)
    high = amax(array, axis, out, keepdims)  # as in NumPy, where `out` may be part of the array
    return deliver(as_array(apply_ufunc(np.subtract, high, amin(array, axis, None, keepdims))), out)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    array = as_array(a)
    flags = array if array.dtype == BOOL else copied(array, BOOL)  # whose order the result takes
    count = sum_(flags, axis, INDEX, None, keepdims)
    if axis is None and not is_set(keepdims):  # older versions give a Python int
        return scalar(expr_of(count), type(np.count_nonzero(np.ones(1))))
    return count


def _position_of(
    ufunc: np.ufunc, /, a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False
) -> Any:
    array, keepdims = as_array(a), is_set(keepdims)
    axes = range(array.ndim) if axis is None else [to_axis(axis, array.ndim)]
    if len(axes) == array.ndim and not keepdims and _is_long_input(array):
        return deliver(_by_blocks(ufunc, flattened(array)), out)
    return deliver(_first_extreme(ufunc, array, axes, keepdims), out)


def _first_extreme(
    ufunc: np.ufunc, array: Array, axes: Sequence[int], keepdims: bool = False
) -> Array:
    """The least position at which the extreme occurs; if there is a NaN, that is the extreme."""
    extreme = reduce_array(ufunc, array, axes, array.dtype)  # which also checks for elements
    value = array.at(AXES[: array.ndim])
    if array.dtype == BOOL:  # it is known beforehand, unless all are alike
        found = value if ufunc is np.maximum else negation(value)
    else:
        kept = [AXES[dim] for dim in range(array.ndim) if dim not in axes]
        found = element("equal", value, extreme.at(kept))
    if array.dtype.kind in "fc":
        found = any_of(found, element("isnan", value))
    strides = index.dense_strides([array.extents[dim] for dim in axes])
    candidate = where(found, index.address([AXES[dim] for dim in axes], strides), _NOWHERE)
    least = fold("position", ops.OPS["minimum"], array.extents, candidate, axes, keepdims=keepdims)
    if array.dtype != BOOL:
        return least
    position = least.at(AXES[: least.ndim])
    return define(
        "position", least.extents, where(element("equal", position, _NOWHERE), ZERO, position)
    )


def _is_long_input(array: Array) -> bool:
    """Nothing would fuse with two passes over it, and the cache may not hold it between them."""
    builder = current()
    given = builder.effects.inputs.get(array.func)
    if not given or type(given.array) is not np.ndarray or builder.in_loop or array.dtype == BOOL:
        return False
    conditions = index.at_least(array.count, 4 * _BLOCK), contiguity(array, range(array.ndim))
    return all(map(builder.decide, conditions))


def _by_blocks(ufunc: np.ufunc, vector: Array) -> Array:
    """Finds the extreme of each block, and then searches one. The last overlaps its neighbour."""
    last = index.sub(vector.count, _BLOCK)

    def start_of(block: Expr) -> Expr:
        return index.minimum(index.mul(block, _BLOCK), last)

    extents = index.ceil_quotient(vector.count, _BLOCK), index.of(_BLOCK)
    value = vector.at([index.add(start_of(AXES[0]), AXES[1])])
    extremes = fold("extremes", ops.op_for(ufunc), extents, value, [1])
    block = current().let(_first_extreme(ufunc, extremes, [0]).at(()), "block")
    start = current().let(index.maximum(start_of(block), 0), "start", always=True)
    inside = _first_extreme(ufunc, window(vector, 0, start, extents[1]), [0])
    return define("position", (), index.add(start, current().let(inside.at(()))))


argmax = implements(np.argmax, method="argmax")(partial(_position_of, np.maximum))
argmin = implements(np.argmin, method="argmin")(partial(_position_of, np.minimum))
