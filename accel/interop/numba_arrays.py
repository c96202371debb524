"""numba's device arrays. They have no arithmetic of their own, so they act as NumPy's would."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from accel.interop.library import Ints, Library
from accel.interop.remote import Interface, described_by
from lower.cuda import driver
from tracer import arrays
from tracer.ir.expr import DType


def _ordinal(array: Any) -> int:
    address = array.__cuda_array_interface__["data"][0]
    return driver.ordinal_of(address) if address else driver.current_ordinal()


class NumbaArrays(Library):
    has_arithmetic = False

    def __init__(self, ordinal: int) -> None:
        self.name, self.gpu = f"numba on GPU {ordinal}", ordinal

    def view(self, array: Any) -> np.ndarray[Any, Any] | None:
        if _ordinal(array) != self.gpu:
            return None
        # Its interface names no strides if it is contiguous but for broadcast axes.
        return described_by(array.__cuda_array_interface__ | {"strides": array.strides})

    def wrap(self, result: Any) -> Any:
        strides = tuple(step * result.dtype.itemsize for step in result.strides)
        interface = Interface(result.memory.address, result.dtype, result.extents, strides)
        return _array(interface, result.memory, _default_stream())

    def window(self, owner: Any, dtype: DType, start: int, shape: Ints, strides: Ints) -> Any:
        address = owner.__cuda_array_interface__["data"][0] + start
        return _array(Interface(address, dtype, shape, strides), owner, owner.stream)

    def stream(self, inputs: Sequence[Any]) -> driver.Stream:
        """The default stream, ordered both ways with the stream that each array names."""
        named = (array.__cuda_array_interface__.get("stream") for array in inputs)
        assert self.gpu is not None
        return driver.Stream(self.gpu, others=[handle for handle in named if handle is not None])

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
    return _library(_ordinal(array))
