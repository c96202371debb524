"""The array API standard's spellings, as `array_api_compat.numpy` wraps NumPy in them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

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
    to_axis,
)
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import ask_numpy
from tracer.arrays.values.scalars import is_number, is_python_number, type_of
from tracer.building.builder import current
from tracer.traces.refusals import Unsupported

# These mean what NumPy's function of the same name does.
_ALIKE = """arange empty empty_like eye full full_like linspace ones ones_like zeros zeros_like
    permute_dims reshape nonzero matmul matrix_transpose tensordot asarray ceil floor trunc"""

_UNIQUES = ("unique_all", "unique_counts", "unique_inverse")
_QUESTIONS = """array_namespace device is_array_api_obj is_numpy_array is_torch_array is_cupy_array
    is_jax_array is_dask_array is_lazy_array is_pydata_sparse_array is_writeable_array
    is_numpy_namespace is_torch_namespace is_cupy_namespace is_jax_namespace is_dask_namespace
    is_array_api_strict_namespace is_pydata_sparse_namespace is_ndonnx_namespace"""


@cache
def enter(package: str) -> None:
    """Add to the registry the functions of one copy of array_api_compat."""
    compat, xp = import_module(package), import_module(f"{package}.numpy")
    wrappers = {
        **{name: _forward(getattr(np, name)) for name in _ALIKE.split()},
        **{f.__name__: f for f in (astype, count_nonzero, take_along_axis, sign, clip)},
        "sort": sort,
        "argsort": argsort,
        "unique_values": lambda x, /: call(np.unique, (_array(x),), {"equal_nan": False}),
        **{name: _retupled(getattr(np, name), getattr(xp, name)) for name in _UNIQUES},
        "unstack": stacking.unstack,
        "cumulative_sum": differences.cumulative_sum,
        "cumulative_prod": differences.cumulative_prod,
        "std": _spread(statistics.std),
        "var": _spread(statistics.var),
        "finfo": _asks_about_arrays(xp.finfo),
        "iinfo": _asks_about_arrays(xp.iinfo),
    }
    for name, implementation in wrappers.items():
        # Which names are wrappers, and which are NumPy's own, depends on the versions of both.
        if (wrapper := getattr(xp, name, None)) is not getattr(np, name, None):
            implements(wrapper)(implementation)
    for question in filter(None, (getattr(compat, name, None) for name in _QUESTIONS.split())):
        implements(question, inspect.unwrap(question))(_asks_about_arrays(question))
    implements(compat.size)(size)
    implements(compat.to_device)(to_device)


def _forward(function: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: call(function, args, kwargs)


def _retupled(function: Any, wrapper: Any) -> Callable[..., Any]:
    """The wrapper has a named tuple of its own."""
    return lambda x, /: tuple.__new__(type(wrapper(np.ones(1))), call(function, (_array(x),), {}))


def _asks_about_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    def ask(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if not (
                value is None
                or is_number(value)
                or isinstance(value, Array | str | type | np.dtype | ModuleType)
            ):
                raise Unsupported(f"{function.__name__} of {type_of(value).__name__}")
        if function.__name__ == "is_writeable_array" and not all(map(_is_new, args)):
            raise Unsupported("whether an array from outside is writeable")
        return ask_numpy(function, *map(sample_of, args), **kwargs)

    return ask


def _is_new(x: Any) -> bool:
    effects = current().effects
    is_own = isinstance(x, Array) and x.func not in effects.inputs and x.func not in effects.taken
    return is_number(x) or bool(is_own and x.writeable)


def _array(x: Any) -> Any:
    if not (isinstance(x, Array) or is_number(x)) or is_python_number(x):
        raise Unsupported(f"{type_of(x).__name__} where the array API expects an array")
    return x


def size(x: Any) -> Any:
    return call(np.size, (_array(x),), {})


def to_device(x: Any, device: Any, /) -> Any:
    check_device(device or "")
    return _array(x)


def astype(x: Any, dtype: Any, /, *, copy: Any = True, device: Any = None) -> Any:
    check_device(device)
    return creation.astype(_array(x), dtype, copy=copy)


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    def spread(x: Any, /, *, axis: Any = None, correction: Any = 0.0, keepdims: Any = False) -> Any:
        return function(x, axis, ddof=correction, keepdims=keepdims)

    return spread


def count_nonzero(x: Any, axis: Any = None, keepdims: Any = False) -> Array:
    result = statistics.count_nonzero(x, axis, keepdims=keepdims)
    return as_array(result) if axis is None and not is_set(keepdims) else result


def take_along_axis(x: Any, indices: Any, /, *, axis: Any = -1) -> Any:
    return picking.take_along_axis(x, indices, axis)


def sign(x: Any, /) -> Any:
    if dtype_of(_array(x)).kind != "c":
        return apply_ufunc(np.sign, x)
    return pointwise.where(x == 0, 0, x / abs(x))[()]


def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """Unlike NumPy's, it keeps the dtype of `x`."""
    dtype = dtype_of(_array(x))
    bounds = [None if bound is None else operand(bound) for bound in (min, max)]
    if dtype.kind == "f":
        bounds = [None if bound is None else creation.asarray(bound, dtype) for bound in bounds]
    if result_type(x, *(bound for bound in bounds if bound is not None)) != dtype:
        raise Unsupported("clip of integers to bounds of another dtype")
    result = x if min is None and max is None else pointwise.clip(x, *bounds)
    if isinstance(result, Array) and result.ndim:
        return creation.copied(result, order="C")
    return as_array(result)[()]


def sort(x: Any, /, *, axis: Any = -1, descending: Any = False, stable: Any = True) -> Any:
    result = call(np.sort, (_array(x), axis, "stable" if is_set(stable) else None), {})
    return call(np.flip, (result, axis), {}) if is_set(descending) else result


def argsort(x: Any, /, *, axis: Any = -1, descending: Any = False, stable: Any = True) -> Any:
    if is_set(descending):
        reversed_order = argsort(call(np.flip, (x, axis), {}), axis=axis, stable=stable)
        return x.shape[to_axis(axis, x.ndim)] - 1 - call(np.flip, (reversed_order, axis), {})
    return call(np.argsort, (_array(x), axis, "stable" if is_set(stable) else None), {})
