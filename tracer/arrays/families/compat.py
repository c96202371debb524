"""The array API standard's spellings, as `array_api_compat.numpy` wraps NumPy in them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import array_api_compat
import array_api_compat.numpy as xp
import numpy as np

from tracer.arrays.computing.reductions import is_set
from tracer.arrays.computing.ufuncs import apply_ufunc
from tracer.arrays.dispatch import call
from tracer.arrays.families import creation, differences, picking, pointwise, stacking, statistics
from tracer.arrays.registry import implements
from tracer.arrays.values.arguments import (
    as_array,
    check_device,
    dtype_of,
    operand,
    result_type,
    sample_of,
)
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import ask_numpy
from tracer.arrays.values.scalars import is_number, is_python_number, type_of
from tracer.traces.refusals import Unsupported

# These mean what NumPy's function of the same name does.
_ALIKE = """arange empty empty_like eye full full_like linspace ones ones_like zeros zeros_like
    permute_dims reshape nonzero matmul matrix_transpose tensordot asarray ceil floor trunc"""


def _wraps(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Which names are wrappers, and which are NumPy's own, depends on the versions of both."""
    found = ((getattr(xp, name, None), getattr(np, name, None)) for name in names)
    return implements(*(wrapper for wrapper, plain in found if wrapper is not plain))


def _forward(function: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: call(function, args, kwargs)


for _name in _ALIKE.split():
    _wraps(_name)(_forward(getattr(np, _name)))
_wraps("unstack")(stacking.unstack)
_wraps("cumulative_sum")(differences.cumulative_sum)
_wraps("cumulative_prod")(differences.cumulative_prod)


def _asks_about_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    def ask(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if not (
                value is None
                or is_number(value)
                or isinstance(value, Array | str | type | np.dtype)
            ):
                raise Unsupported(f"{function.__name__} of {type_of(value).__name__}")
        return ask_numpy(function, *map(sample_of, args), **kwargs)

    return ask


_QUESTIONS = """array_namespace device is_array_api_obj is_numpy_array is_torch_array is_cupy_array
    is_jax_array is_dask_array is_lazy_array"""
for _question in (
    *(getattr(xp, name) for name in ("finfo", "iinfo")),
    *(getattr(array_api_compat, n, None) for n in _QUESTIONS.split()),
):
    if _question not in (None, np.finfo, np.iinfo):
        implements(_question)(_asks_about_arrays(_question))


def _array(x: Any) -> Any:
    if not (isinstance(x, Array) or is_number(x)) or is_python_number(x):
        raise Unsupported(f"{type_of(x).__name__} where the array API expects an array")
    return x


@implements(array_api_compat.size)
def size(x: Any) -> Any:
    return call(np.size, (_array(x),), {})


@implements(array_api_compat.to_device)
def to_device(x: Any, device: Any, /) -> Any:
    check_device(device or "")
    return _array(x)


@_wraps("astype")
def astype(x: Any, dtype: Any, /, *, copy: Any = True, device: Any = None) -> Any:
    check_device(device)
    return creation.astype(_array(x), dtype, copy=copy)


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    def spread(x: Any, /, *, axis: Any = None, correction: Any = 0.0, keepdims: Any = False) -> Any:
        return function(x, axis, ddof=correction, keepdims=keepdims)

    return spread


_wraps("std")(_spread(statistics.std))
_wraps("var")(_spread(statistics.var))


@_wraps("count_nonzero")
def count_nonzero(x: Any, axis: Any = None, keepdims: Any = False) -> Array:
    result = statistics.count_nonzero(x, axis, keepdims=keepdims)
    return as_array(result) if axis is None and not is_set(keepdims) else result


@_wraps("take_along_axis")
def take_along_axis(x: Any, indices: Any, /, *, axis: Any = -1) -> Any:
    return picking.take_along_axis(x, indices, axis)


@_wraps("sign")
def sign(x: Any, /) -> Any:
    if dtype_of(_array(x)).kind != "c":
        return apply_ufunc(np.sign, x)
    return pointwise.where(x == 0, 0, x / abs(x))[()]


@_wraps("clip")
def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """Unlike NumPy's, it keeps the dtype of `x`."""
    dtype = dtype_of(_array(x))
    bounds = [None if bound is None else operand(bound) for bound in (min, max)]
    if dtype.kind == "f":
        bounds = [None if bound is None else creation.asarray(bound, dtype) for bound in bounds]
    if result_type(x, *(bound for bound in bounds if bound is not None)) != dtype:
        raise Unsupported("clip of integers to bounds of another dtype")
    result = x if min is None and max is None else pointwise.clip(x, *bounds)
    return (
        creation.copied(result, order="C")
        if isinstance(result, Array) and result.ndim
        else as_array(result)[()]
    )
