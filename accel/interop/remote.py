"""Arrays on a GPU or in Dask, described for the tracer and for the CUDA Array Interface."""

from __future__ import annotations

from functools import lru_cache
from types import SimpleNamespace

import numpy as np

from accel.interop.library import Ints
from tracer.arrays.values.inputs import MAX_RANK, is_supported
from tracer.ir.expr import DType
from tracer.traces.dialect import Remote


class Interface:
    """Presents device memory to a library. It names no stream, so it asks for no waiting."""

    def __init__(self, address: int, dtype: DType, shape: Ints, strides: Ints | None) -> None:
        self.__cuda_array_interface__ = {
            "version": 3,
            "typestr": dtype.str,
            "shape": shape,
            "strides": strides,
            "data": (address if all(shape) else 0, False),
        }


@lru_cache(maxsize=256)  # allocators hand out the same addresses again and again
def remote(address: int, dtype: DType, shape: Ints, strides: Ints | None) -> Remote | None:
    """None if compiled code cannot take such an array. `strides` are in bytes."""
    if not is_supported(dtype) or len(shape) > MAX_RANK:
        return None
    if not all(shape):
        return np.empty(shape, dtype).view(Remote)
    # A GPU loads a complex number at once, so it needs more alignment than NumPy asks for.
    if not address or any(n % dtype.itemsize for n in (address, *(strides or ()))):
        return None
    interface = Interface(address, dtype, shape, strides).__cuda_array_interface__
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(Remote)
