"""numba's device arrays. They have no arithmetic of their own, so they act as NumPy's would."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from accel.interop.library import Ints, Library
from accel.interop.remote import Interface, remote
from lower.cuda import driver
from tracer import arrays
from tracer.ir.expr import DType


def _address(array: Any) -> int:
    return array.device_ctypes_pointer.value or 0


def _ordinal(address: int) -> int:
    return driver.ordinal_of(address) if address else driver.current_ordinal()


class NumbaArrays(Library):
    has_arithmetic = False

    def __init__(self, ordinal: int) -> None:
        self.name, self.gpu = f"numba on GPU {ordinal}", ordinal

    def view(self, array: Any) -> np.ndarray[Any, Any] | None:
        """Not by its interface, which names no strides if only broadcasting makes it strided."""
        if _ordinal(address := _address(array)) != self.gpu:
            return None
        return remote(address, array.dtype, array.shape, array.strides)

    def wrap(self, result: Any) -> Any:
        strides = tuple(step * result.dtype.itemsize for step in result.strides)
        interface = Interface(result.memory.address, result.dtype, result.extents, strides)
        return _array(interface, result.memory, _default_stream())

    def window(self, owner: Any, dtype: DType, start: int, shape: Ints, strides: Ints) -> Any:
        return _array(
            Interface(_address(owner) + start, dtype, shape, strides), owner, owner.stream
        )

    def stream(self, inputs: Sequence[Any]) -> driver.Stream:
        """The default stream, ordered both ways with the stream that each array names."""
        assert self.gpu is not None
        return driver.Stream(self.gpu, others=[int(array.stream) for array in inputs])

    def set_attribute(self, array: Any, name: str, value: Any) -> None:
        arrays.set_attribute(array, name, value)


@cache
def _default_stream() -> Any:
    """For a result to name in its interface, since its kernels may still be queued there."""
    from cuda.bindings.driver import CUstream
    from numba.cuda.cudadrv.driver import Stream

    class DefaultStream(Stream):  # type: ignore[misc]
        def __bool__(self) -> bool:
            return False  # as numba's 0 is, so that `copy_to_host` still waits

    return DefaultStream(CUstream(driver.CU_STREAM_LEGACY))


def _array(interface: Interface, owner: Any, stream: Any) -> Any:
    from numba import cuda

    array = cuda.from_cuda_array_interface(interface.__cuda_array_interface__, owner, sync=False)
    array.stream = stream
    return array


_library = cache(NumbaArrays)


def library_of(array: Any) -> NumbaArrays:
    return _library(_ordinal(_address(array)))
