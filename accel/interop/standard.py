"""Rules for the rest of the array API standard: reductions, shapes, creation and questions."""

from __future__ import annotations

from typing import Any

import numpy as np

from accel.interop import elementwise
from accel.interop.asking import QUESTION, Asked, Rule, converted
from accel.interop.elementwise import numpy
from accel.interop.library import has_array, leaves
from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.values.arguments import as_array
from tracer.arrays.values.scalars import index_of, static_bool, type_of
from tracer.building.builder import current
from tracer.ir import index
from tracer.traces.refusals import Unsupported


def checked_axis(axis: Any) -> Any:
    if isinstance(axis, tuple | list) and not axis:
        raise Unsupported("a reduction over no axes")
    if type_of(axis) is bool or has_array(axis):
        raise Unsupported("this kind of axis")
    return tuple(axis) if isinstance(axis, list) else axis


def reduction(function: Any, in_result_dtype: bool = False) -> Rule:
    def reduce(asked: Asked, x: Any, /, axis: Any = None, keepdims: Any = False) -> Any:
        named = {"dtype": asked.dtype} if in_result_dtype else {}
        return numpy(function, x, axis=checked_axis(axis), keepdims=keepdims, **named)

    return Rule(reduce)


def spread(function: Any, default_correction: int = 0, working: Any = None) -> Rule:
    """`var` or `std`, worked out in the `working` dtype."""

    def reduce(
        asked: Asked,
        x: Any,
        /,
        axis: Any = None,
        *,
        correction: Any = default_correction,
        keepdims: Any = False,
    ) -> Any:
        if correction is None:
            raise Unsupported("a correction of None")
        x = converted(x, np.dtype(working or asked.dtype))
        result = numpy(function, x, axis=checked_axis(axis), ddof=correction, keepdims=keepdims)
        return converted(as_array(result), asked.dtype)

    return Rule(reduce)


def scan(function: Any, working: Any = None) -> Rule:
    """Floats are accumulated in the `working` dtype."""

    def run(asked: Asked, x: Any, /, axis: Any = None) -> Any:
        dtype = working if working and asked.dtype.kind == "f" else asked.dtype
        result = numpy(function, converted(x, asked.dtype), axis=checked_axis(axis), dtype=dtype)
        return converted(result, asked.dtype)

    return Rule(run)


def _astype(asked: Asked, x: Any, dtype: Any = None, /, *, copy: Any = True) -> Any:
    return numpy(np.astype, x, asked.dtype, copy=copy)


def asarray(asked: Asked, value: Any, /, *, copy: Any = None) -> Any:
    if isinstance(value, Array):
        return numpy(np.astype, value, asked.dtype, copy=copy is not None and static_bool(copy))
    if has_array(value):
        raise Unsupported("an array made from a list of arrays")
    for number in leaves(value):
        converted(number, asked.dtype)
    return numpy(np.array, value, asked.dtype)


def _sized(function: Any) -> Rule:
    return Rule(lambda asked, shape: numpy(function, shape, dtype=asked.dtype), takes_shape=True)


def _like(function: Any) -> Rule:
    return Rule(lambda asked, x, /: numpy(function, x, dtype=asked.dtype))


def _full(asked: Asked, shape: Any, fill_value: Any) -> Any:
    return numpy(np.full, shape, converted(fill_value, asked.dtype), asked.dtype)


def _full_like(asked: Asked, x: Any, /, fill_value: Any) -> Any:
    return numpy(np.full_like, x, converted(fill_value, asked.dtype), asked.dtype)


def arange(asked: Asked, start: Any, /, stop: Any = None, step: Any = 1) -> Any:
    """Of integers only: each library has its own way to round the others."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    if any(type_of(bound) is not int for bound in bounds):
        raise Unsupported("arange of numbers that are not integers")
    for bound in bounds:
        converted(bound, asked.dtype)
    if asked.dtype == np.float32:
        elementwise.insist(tuple(abs(bound) <= 2**23 for bound in bounds), "an inexact arange")
    return converted(numpy(np.arange, *bounds), asked.dtype)


def reshape(asked: Asked, x: Any, /, shape: Any, *, copy: Any = None) -> Any:
    if copy is not None:
        raise Unsupported("reshape with a copy argument")
    for extent in leaves(shape):  # NumPy alone takes any negative number for -1
        current().check(index.at_least(index_of(extent), -1), "a shape that may be negative")
    return numpy(np.reshape, x, shape)


def _joining(function: Any) -> Rule:
    def join(asked: Asked, pieces: Any, /, axis: Any = 0) -> Any:
        return numpy(function, [converted(piece, asked.dtype) for piece in pieces], axis=axis)

    return Rule(join)


def _attribute(name: str) -> Rule:
    return Rule(lambda asked, x, /: arrays.attribute(x, name))


PROPERTIES: dict[str, Rule] = {
    **{name: _attribute(name) for name in ("shape", "ndim", "T", "mT")},
    **dict.fromkeys(("dtype", "device"), QUESTION),
}
SIZE = _attribute("size")

RULES: dict[str, Rule] = {
    **elementwise.RULES,
    **dict.fromkeys(("finfo", "iinfo", "isdtype", "result_type", "can_cast"), QUESTION),
    **{name: reduction(getattr(np, name), True) for name in ("sum", "prod", "mean")},
    **{
        name: reduction(getattr(np, name))
        for name in ("max", "min", "argmax", "argmin", "any", "all", "count_nonzero")
    },
    "var": spread(np.var),
    "std": spread(np.std),
    "cumulative_sum": scan(np.cumsum),
    "cumulative_prod": scan(np.cumprod),
    "astype": Rule(_astype),
    "asarray": Rule(asarray),
    **{name: _sized(getattr(np, name)) for name in ("zeros", "ones", "empty")},
    **{name: _like(getattr(np, name)) for name in ("zeros_like", "ones_like", "empty_like")},
    "full": Rule(_full, takes_shape=True),
    "full_like": Rule(_full_like),
    "arange": Rule(arange, takes_shape=True),
    "reshape": Rule(reshape, takes_shape=True),
    "broadcast_to": Rule(lambda _, x, /, shape: numpy(np.broadcast_to, x, shape), takes_shape=True),
    "expand_dims": Rule(lambda _, x, /, axis: numpy(np.expand_dims, x, axis)),
    "squeeze": Rule(lambda _, x, /, axis: numpy(np.squeeze, x, axis)),
    "permute_dims": Rule(lambda _, x, /, axes: numpy(np.transpose, x, axes)),
    "moveaxis": Rule(lambda _, x, source, to, /: numpy(np.moveaxis, x, source, to)),
    "matrix_transpose": PROPERTIES["mT"],
    "flip": Rule(lambda _, x, /, axis=None: numpy(np.flip, x, checked_axis(axis))),
    "roll": Rule(lambda _, x, /, shift, axis=None: numpy(np.roll, x, shift, checked_axis(axis))),
    "concat": _joining(np.concatenate),
    "stack": _joining(np.stack),
    "diff": Rule(lambda _, x, /, n=1, axis=-1: numpy(np.diff, x, n, axis)),
    "take": Rule(lambda _, x, indices, /, *, axis=None: numpy(np.take, x, indices, axis=axis)),
}
