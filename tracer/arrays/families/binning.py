"""Finding where values fall: in bins and in segments."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import REDUCTIONS, check_all, fold, reduced_dtype
from tracer.arrays.families.searching import real_vector
from tracer.arrays.registry import implements, ufunc_method
from tracer.arrays.selecting.views import window
from tracer.arrays.values.arguments import MAX_EXTENT, as_array, same_extents, to_axis, to_extent
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.elements import FLOAT, cast_element
from tracer.arrays.values.layout import moving_ranks, order_of_ranks
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, cast, choose, const
from tracer.ir.index import AXES, ONE
from tracer.ir.ops import OPS, op_for
from tracer.traces.refusals import Unsupported


def weight_of(weights: Any, data: Array) -> Expr:
    if weights is None:
        return ONE
    array = as_array(weights)
    if array.dtype.kind == "c":
        raise Unsupported("complex weights")
    same_extents(array.extents, data.extents, "the weights and the data differ in shape")
    return cast(array.at(AXES[: array.ndim]), FLOAT)


@implements(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Array:
    builder, labels = current(), real_vector(x, "biu")
    if labels.dtype == np.uint64:
        raise Unsupported("bincount of uint64")
    least, weight = to_extent(minlength), weight_of(weights, labels)
    if weights is not None:
        builder.check(
            index.at_least(labels.count, 1), "a weighted bincount of nothing is of integers"
        )
    label = cast(labels.at(AXES[:1]), INDEX)
    low, high = (
        fold(name, OPS[name], labels.extents, label, [0], initial=index.of(start))
        for name, start in (("minimum", 0), ("maximum", -1))
    )
    lowest, highest = builder.let(low.at(())), builder.let(high.at(()))
    negative = raising(ValueError, "'list' argument must have no negative elements")
    builder.check(index.at_least(lowest, 0), negative)
    builder.check(index.at_least(MAX_EXTENT, highest), raising(MemoryError, "array is too big"))
    size = index.maximum(index.add(highest, 1), least)
    result = define("bincount", [size], const(0, weight.dtype))
    # The clamp keeps writes inside the result if another thread changes the labels.
    result.write(labels.extents, [index.clamp(label, 0, index.sub(size, 1))], weight, OPS["add"])
    return result


@ufunc_method("reduceat")
def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: Any = 0, dtype: Any = None) -> Array:
    builder, source, starts = current(), as_array(array), real_vector(indices, "iu")
    dtype, axis = reduced_dtype(ufunc, source, dtype), to_axis(axis, source.ndim)
    if ufunc not in REDUCTIONS or dtype == np.float16 or starts.dtype == np.uint64:
        raise Unsupported(f"this {ufunc.__name__}.reduceat")
    length, axes = source.extents[axis], AXES[: source.ndim]
    builder.check(index.at_least(length, 1), "reduceat along an empty axis")
    valid = define(
        "valid", starts.extents, index.within(cast(starts.at(AXES[:1]), INDEX), 0, length)
    )
    check_all(valid, raising(IndexError, f"index out-of-bounds in {ufunc.__name__}.reduceat"))

    def start(k: Expr) -> Expr:
        return index.clamp(cast(starts.at([k]), INDEX), 0, index.sub(length, 1))

    def given(position: Expr) -> Expr:
        return cast_element(source.at([*axes[:axis], position, *axes[axis + 1 :]]), dtype)

    extents = window(source, axis, 0, starts.count).extents
    ranks = moving_ranks(source, source.ndim)
    ranks[axis] = 0  # NumPy's iterator leaves this axis out
    order = order_of_ranks([ranks], source.ndim)
    result = define("reduceat", extents, given(start(axes[axis])), order)
    with builder.loop(starts.count) as k:
        second, following = builder.let(index.add(start(k), 1)), index.add(k, 1)
        end = builder.let(choose(index.less(following, starts.count), start(following), length))
        rest = window(source, axis, 0, index.maximum(index.sub(end, second), 0)).extents
        value = given(index.add(second, axes[axis]))
        result.write(rest, [*axes[:axis], k, *axes[axis + 1 :]], value, op_for(ufunc))
    return result
