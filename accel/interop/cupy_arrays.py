"""CuPy's arrays. From version 14 they promote as NumPy's do, but nothing gives a scalar."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import array_api_compat
import array_api_compat.cupy as compat
import array_api_compat.numpy as numpy_compat
import cupy
import numpy as np

from accel.interop.library import Ints, Library, has_array, leaves
from accel.interop.remote import Interface, remote
from lower.cuda import driver
from lower.cuda.device import Strided
from tracer import arrays
from tracer.arrays import Array, Method
from tracer.arrays.families.creation import copied
from tracer.arrays.values.arguments import as_array
from tracer.arrays.values.layout import memory_order
from tracer.arrays.values.scalars import is_number, is_python_number
from tracer.ir.expr import DType
from tracer.traces.dialect import CONSTANT_TYPES
from tracer.traces.refusals import Unsupported, Why

# Besides the ufuncs, these mean what NumPy's functions of the same names do.
_CREATION = """arange array asarray ascontiguousarray empty eye full identity linspace ones zeros"""
_ON_ARRAYS = """all amax amin any argmax argmin around astype broadcast_to clip concat concatenate
    copy count_nonzero cumprod cumsum diag diagonal diff dot einsum empty_like expand_dims flip
    full_like hstack imag inner matmul matrix_transpose max mean meshgrid min moveaxis ndim
    ones_like outer pad permute_dims prod ravel real repeat reshape roll round shape size squeeze
    stack std sum swapaxes take take_along_axis tensordot tile trace transpose tril triu var vstack
    where zeros_like finfo iinfo result_type"""
_ATTRIBUTES = """T all any argmax argmin astype clip conj conjugate copy cumprod cumsum diagonal dot
    dtype fill flatten imag item itemsize mT max mean min nbytes ndim prod ravel real repeat reshape
    round shape size squeeze std sum swapaxes take trace transpose var"""
_UFUNCS = [name for name, value in vars(np).items() if isinstance(value, np.ufunc)]
# CuPy takes floor(x / y), so 1.0 // 0.1 is 10, where NumPy has 9.
_FLOORED = (
    *(np.floor_divide, np.remainder, np.divmod, divmod),
    *(operator.floordiv, operator.ifloordiv, operator.mod, operator.imod),
)
CONSTANT_TYPES.add(cupy.cuda.Device)


class CupyArrays(Library):
    array_type = cupy.ndarray
    warns = False

    def __init__(self, ordinal: int) -> None:
        self.name, self.gpu = f"cupy on GPU {ordinal}", ordinal
        names = [*_UFUNCS, *_ON_ARRAYS.split()]
        # NumPy's own functions hand a call on to CuPy's, if they are given one of its arrays.
        self._handed_on = {id(getattr(np, n, None)) for n in names if hasattr(cupy, n)}
        self._functions = {
            id(function): (function, getattr(numpys, name))
            for theirs, numpys in ((compat, numpy_compat), (cupy, np))
            for name in (*names, *_CREATION.split())
            if (function := getattr(theirs, name, None)) and hasattr(numpys, name)
        }
        self._namespaces = {
            id(array_api_compat.array_namespace): compat,
            id(cupy.get_array_module): cupy,
        }

    def view(self, array: Any) -> np.ndarray[Any, Any] | None:
        if not array.device.id == self.gpu == cupy.cuda.runtime.getDevice():
            return None
        return remote(array.data.ptr, array.dtype, array.shape, array.strides)

    def wrap(self, result: Any) -> Any:
        strides = tuple(step * result.dtype.itemsize for step in result.strides)
        return cupy.ndarray(result.extents, result.dtype, result.memory.owner, strides)

    def window(self, owner: Any, dtype: DType, start: int, shape: Ints, strides: Ints) -> Any:
        return cupy.ndarray(shape, dtype, owner.data + start, strides)

    def stream(self, inputs: Sequence[Any]) -> driver.Stream:
        """CuPy's current stream, which is the one that its arrays' interface names."""
        assert self.gpu is not None
        return driver.Stream(self.gpu, cupy.cuda.get_current_stream().ptr, lender=self)

    def allocate(self, size: int) -> tuple[int, Any]:
        pointer = cupy.cuda.alloc(size)
        return pointer.ptr, pointer

    def matmul(self, out: Strided, left: Strided, right: Strided) -> None:
        cupy.matmul(_array(left), _array(right), out=_array(out))

    def knows(self, value: Any) -> bool:
        return id(value) in self._functions or id(value) in self._namespaces

    def implementation(self, function: Any) -> Callable[..., Any] | None:
        return self.call if self.knows(function) else arrays.implementation(function)

    def call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if id(function) in self._namespaces:
            if kwargs or not has_array(args) or not all(map(_is_operand, args)):
                raise Unsupported(f"{function.__name__} with these arguments")
            return self._namespaces[id(function)]
        if self.knows(function):
            function = self._functions[id(function)][1]
        elif isinstance(function, Method) and has_array(function):
            return _as_cupy_gives(arrays.call(function, args, kwargs))
        elif not (id(function) in self._handed_on and has_array((args, kwargs))):
            return self.on_numbers(arrays.call, function, args, kwargs)
        if isinstance(kwargs.get("device"), cupy.cuda.Device) and kwargs["device"].id == self.gpu:
            kwargs = kwargs | {"device": None}
        if isinstance(function, np.ufunc):
            return self._ufunc(
                function, lambda: arrays.call(function, args, kwargs), (*args, *kwargs.values())
            )
        return _as_cupy_gives(arrays.call(function, args, kwargs))

    def attribute(self, value: Any, name: str) -> Any:
        if not isinstance(value, Array):
            return self.on_numbers(arrays.attribute, value, name)
        if name == "device":
            return cupy.cuda.Device(self.gpu)
        if name not in _ATTRIBUTES.split():
            raise Unsupported(f"cupy.ndarray.{name} cannot be traced", Why.CALL)
        return _as_cupy_gives(arrays.attribute(value, name))

    def operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not has_array(operands):
            return self.on_numbers(arrays.operate, function, *operands)
        return self._ufunc(function, lambda: arrays.operate(function, *operands), operands)

    def _ufunc(self, function: Any, apply: Callable[[], Any], operands: Sequence[Any]) -> Any:
        """It takes no lists, and a new result is in C order."""
        if not all(map(_is_operand, operands)):
            raise Unsupported("an operand that is neither an array of CuPy's nor a number")
        result = _as_cupy_gives(apply())
        if function in _FLOORED and any(x.dtype.kind == "f" for x in leaves(result)):
            raise Unsupported("CuPy's // or % of floats, which it rounds in a way of its own")
        is_new = isinstance(result, Array) and not any(result is x for x in operands)
        if is_new and result.ndim > 1 and memory_order(result) != sorted(range(result.ndim)):
            return copied(result, order="C")
        return result

    def get_item(self, value: Any, key: Any) -> Any:
        if not isinstance(value, Array):
            return self.on_numbers(arrays.get_item, value, key)
        parts = key if type(key) is tuple else (key,)
        is_basic = not any(isinstance(part, Array | list) or part is ... for part in parts)
        return _as_cupy_gives(arrays.get_item(value, (*parts, ...) if is_basic else key))

    def set_item(self, array: Any, key: Any, value: Any) -> None:
        if not _is_operand(value):
            raise Unsupported("assigning a sequence to an array of CuPy's")
        arrays.set_item(array, key, value)


def _is_operand(value: Any) -> bool:
    return isinstance(value, Array) or is_number(value)


def _as_cupy_gives(result: Any) -> Any:
    if type(result) is tuple and not all(map(is_python_number, leaves(result))):
        return tuple(map(_as_cupy_gives, result))
    return as_array(result) if is_number(result) and not is_python_number(result) else result


def _array(array: Strided) -> Any:
    address, dtype, extents, strides = array
    return cupy.asarray(
        Interface(address, dtype, extents, tuple(s * dtype.itemsize for s in strides))
    )


_library = cache(CupyArrays)


def library_of(array: Any) -> CupyArrays | None:
    is_served = int(cupy.__version__.partition(".")[0]) >= 14 and not cupy.cuda.runtime.is_hip
    return _library(array.device.id) if is_served else None
