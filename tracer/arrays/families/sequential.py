"""The methods of ufuncs that may have to go step by step: `accumulate`, `reduce` and `at`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import REDUCTIONS, deliver, is_set, reduced_dtype
from tracer.arrays.computing.ufuncs import check_origin, loop_dtypes, on_elements
from tracer.arrays.registry import ufunc_method
from tracer.arrays.selecting.indexing import check_bounds, parse, points_of
from tracer.arrays.selecting.views import expand_dims, plane
from tracer.arrays.values.arguments import MISSING, as_array, to_axis
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.broadcasting import fit
from tracer.arrays.values.elements import ask_numpy, cast_element, element
from tracer.arrays.values.layout import memory_order
from tracer.building.builder import current
from tracer.building.exit_values import raising
from tracer.ir import index, ops
from tracer.ir.expr import TRUE, DType, Expr, cast, const
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported


def _step(ufunc: np.ufunc, dtype: DType) -> Callable[[Expr, Expr], Expr]:
    check_origin(ufunc)
    loop = ask_numpy(ufunc.resolve_dtypes, (dtype, dtype, None))
    if any(part != dtype for part in loop) or (ufunc is np.power and dtype.kind == "i"):
        raise Unsupported(f"repeated {ufunc.__name__} of {dtype}")
    return partial(on_elements, ufunc, loop)


def scan(
    name: str, step: Callable[[Expr, Expr], Expr], array: Array, axis: int, dtype: DType
) -> Array:
    """Running results along an axis, in order: `step(previous result, element)`."""
    builder, length = current(), array.extents[axis]
    result = empty(name, dtype, array.extents, memory_order(array))
    extents, across = plane(array, axis, 0).extents, AXES[: array.ndim - 1]

    def given(position: index.Index) -> Expr:
        return cast_element(plane(array, axis, position).at(across), dtype)

    filled = index.at_least(length, 1)
    filled = TRUE if builder.ensure(filled) else filled
    plane(result, axis, 0).write(extents, across, given(0), where=filled)
    with builder.loop(index.sub(length, 1)) as previous:
        position = index.add(previous, 1)
        value = step(plane(result, axis, previous).at(across), given(position))
        plane(result, axis, position).write(extents, across, value)
    return result


@ufunc_method("accumulate")
def accumulate(
    ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    source = as_array(array)
    dtype = reduced_dtype(ufunc, source, dtype)
    name = f"{ufunc.__name__}_accumulate"
    return deliver(scan(name, _step(ufunc, dtype), source, to_axis(axis, source.ndim), dtype), out)


@ufunc_method("reduce")
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = MISSING,
    where: Any = True,
) -> Any:
    if ufunc in REDUCTIONS:
        return REDUCTIONS[ufunc](array, axis, dtype, out, keepdims, initial, where)
    builder, source = current(), as_array(array)
    if initial is not MISSING or where is not True or isinstance(axis, tuple) or axis is None:
        raise Unsupported(f"{ufunc.__name__}.reduce with these arguments")
    dtype, axis = reduced_dtype(ufunc, source, dtype), to_axis(axis, source.ndim)
    step, across, length = _step(ufunc, dtype), AXES[: source.ndim - 1], source.extents[axis]
    first = plane(source, axis, 0)
    if ufunc.identity is None:
        message = f"zero-size array to reduction operation {ufunc.__name__} which has no identity"
        builder.check(index.at_least(length, 1), raising(ValueError, message))
        start, done = cast_element(first.at(across), dtype), 1
    else:
        start, done = const(ufunc.identity, dtype), 0
    result = define(ufunc.__name__, first.extents, start, memory_order(first))
    with builder.loop(index.sub(length, done)) as turn:
        given = cast_element(plane(source, axis, index.add(turn, done)).at(across), dtype)
        result.write(result.extents, across, step(result.at(across), given))
    return deliver(expand_dims(result, axis) if is_set(keepdims) else result, out)


@ufunc_method("at")
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    builder = current()
    check_origin(ufunc)
    if not isinstance(a, Array) or ufunc.nout != 1 or ufunc.nin != (1 if b is None else 2):
        builder.raises(f"wrong arguments for {ufunc.__name__}.at")
    a.check_writeable()
    operands = [] if b is None else [as_array(b)]
    loop = loop_dtypes(ufunc, [a, *operands])
    if ufunc is np.power and loop[0].kind == "i":
        raise Unsupported("power.at of integers")
    subscript = parse(a, indices)
    view, points = subscript.view, points_of(subscript)
    for array in operands:
        fit(array, points.extents)
    check_bounds(view, points)
    values = [array.spread(len(points.extents)) for array in operands]

    op = ops.op_for(np.add if ufunc is np.subtract else ufunc)
    wraps = a.dtype.kind in "iu" and loop[0].kind in "iu" and op.name in ("add", "multiply")
    if op in ops.COMBINERS and (wraps or set(loop) == {a.dtype}) and not a.lens:
        value = cast(values[0], a.dtype)
        value = element("negative", value) if ufunc is np.subtract else value
        # A Definition whose index ignores an axis counts as a reduction and may be regrouped.
        if all(
            any(i in e.free for e in points.at) or n is index.ONE
            for i, n in zip(AXES, points.extents, strict=False)
        ):
            view.write(points.extents, points.at, value, op)
            return
    saved = [define("at", points.extents, e) for e in (*points.at, *values)]
    with builder.loops(points.extents) as turn:
        elements = [builder.let(array.at(turn)) for array in saved]
        position = elements[: view.ndim]
        result = on_elements(ufunc, loop, view.at(position), *elements[view.ndim :])
        view.write((), position, cast_element(result, a.dtype))
