"""Every call into NVIDIA's driver. A test checks the prototypes and constants against cuda.h."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any, Protocol, Self

import numpy as np

from lower.cuda import toolchain
from lower.cuda.device import POINTER, KernelSource, Strided

CUDA_ERROR_OUT_OF_MEMORY = 2
CUDA_ERROR_INVALID_CONTEXT = 201
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115
CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9
CU_EVENT_DISABLE_TIMING = 0x2
CU_STREAM_LEGACY = 0x1

# Each returns a CUresult. A handle or a host pointer is a c_void_p, a device address a c_uint64.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "cuGetErrorName": (c_int, c_void_p),
    "cuInit": (c_uint,),
    "cuDeviceGet": (c_void_p, c_int),
    "cuDeviceGetAttribute": (c_void_p, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (c_void_p, c_int),
    "cuCtxGetDevice": (c_void_p,),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (c_void_p,),
    "cuPointerGetAttribute": (c_void_p, c_int, c_uint64),
    "cuMemAlloc_v2": (c_void_p, c_size_t),
    "cuMemFree_v2": (c_uint64,),
    "cuMemAllocAsync": (c_void_p, c_size_t, c_void_p),
    "cuMemFreeAsync": (c_uint64, c_void_p),
    "cuMemcpyHtoDAsync_v2": (c_uint64, c_void_p, c_size_t, c_void_p),
    "cuMemcpyDtoHAsync_v2": (c_void_p, c_uint64, c_size_t, c_void_p),
    "cuMemcpyDtoDAsync_v2": (c_uint64, c_uint64, c_size_t, c_void_p),
    "cuModuleLoadData": (c_void_p, c_void_p),
    "cuModuleGetFunction": (c_void_p, c_void_p, c_char_p),
    "cuLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
    "cuStreamSynchronize": (c_void_p,),
    "cuStreamWaitEvent": (c_void_p, c_void_p, c_uint),
    "cuEventCreate": (c_void_p, c_uint),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuEventDestroy_v2": (c_void_p,),
}
_ARGUMENTS: dict[str, Any] = {
    POINTER: c_uint64,
    "int32": ctypes.c_int32,
    "int64": ctypes.c_int64,
    "float32": ctypes.c_float,
    "float64": ctypes.c_double,
}


class DriverError(RuntimeError):
    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


def _open_library() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@cache
def _functions() -> dict[str, Any]:
    try:
        library = _open_library()
        functions = {name: getattr(library, name) for name in PROTOTYPES}
    except (OSError, AttributeError) as error:
        raise DriverError(f"NVIDIA's driver cannot be loaded ({error})") from None
    for name, function in functions.items():
        function.argtypes, function.restype = PROTOTYPES[name], c_int
    return functions


def _call(name: str, *arguments: Any) -> None:
    if code := _functions()[name](*arguments):
        words = c_char_p(b"an unknown error")
        _functions()["cuGetErrorName"](code, ctypes.byref(words))
        message = f"{name} failed with {(words.value or b'an unknown error').decode()}"
        raise (
            MemoryError(message) if code == CUDA_ERROR_OUT_OF_MEMORY else DriverError(message, code)
        )


def _get(kind: Any, name: str, *arguments: Any) -> int:
    """Call a function whose first parameter receives its result."""
    result = kind()
    _call(name, ctypes.byref(result), *arguments)
    return int(result.value or 0)


def current_ordinal() -> int:
    """The GPU that this thread last chose, through any library; or else the first."""
    _call("cuInit", 0)
    try:
        return _get(c_int, "cuCtxGetDevice")
    except DriverError as error:
        if error.code != CUDA_ERROR_INVALID_CONTEXT:
            raise
    return 0


def ordinal_of(address: int) -> int:
    return _get(c_int, "cuPointerGetAttribute", CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)


class Gpu:
    """One GPU, in its primary context, which CuPy, PyTorch and numba use too."""

    def __init__(self, ordinal: int) -> None:
        _call("cuInit", 0)
        device = _get(c_int, "cuDeviceGet", ordinal)
        major, minor, self.has_pools = (
            _get(c_int, "cuDeviceGetAttribute", attribute, device)
            for attribute in (
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED,
            )
        )
        self.capability = major, minor
        self.context = _get(c_void_p, "cuDevicePrimaryCtxRetain", device)
        self.functions: dict[tuple[bytes, str], int] = {}

    @contextmanager
    def current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            _get(c_void_p, "cuCtxPopCurrent_v2")

    def release(self, address: int, stream: int) -> None:
        """The collector may call this from any thread, and after a fork or a fault."""
        with suppress(DriverError), self.current():
            if self.has_pools:
                _call("cuMemFreeAsync", address, stream)
            else:
                _call("cuMemFree_v2", address)


gpu = cache(Gpu)


class Lender(Protocol):
    """An array library. Its allocator is ordered by the stream that a call runs on."""

    def allocate(self, size: int) -> tuple[int, Any]:
        """An address, and the object that keeps the memory."""

    def matmul(self, out: Strided, left: Strided, right: Strided) -> None: ...


class Allocation:
    def __init__(self, address: int, owner: Any = None) -> None:
        self.address = address
        self.owner = owner  # a Lender's object
        self.release: Callable[[], object] = lambda: None


def _compile(kernel: KernelSource, capability: tuple[int, int]) -> bytes:
    return toolchain.binary(kernel, capability).cubin


class Stream:
    """A Device, within a `with` block.

    Its work comes after all that the `others` streams were given before the block, and before all
    that they are given after it.
    """

    def __init__(
        self,
        ordinal: int,
        handle: int = CU_STREAM_LEGACY,
        others: Iterable[int] = (),
        lender: Lender | None = None,
    ) -> None:
        self._gpu = gpu(ordinal)
        self._handle = handle or CU_STREAM_LEGACY
        self._others = {other or CU_STREAM_LEGACY for other in others} - {self._handle}
        self._lender = lender
        self.capability = self._gpu.capability
        self.cubin_of: Callable[[Any, tuple[int, int]], bytes] = cache(_compile)

    def __enter__(self) -> Self:
        _call("cuCtxPushCurrent_v2", self._gpu.context)
        try:
            for other in self._others:
                _order(other, self._handle)
        except BaseException:
            _get(c_void_p, "cuCtxPopCurrent_v2")
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for other in self._others:
                _order(self._handle, other)
        finally:
            _get(c_void_p, "cuCtxPopCurrent_v2")

    def allocate(self, size: int) -> Allocation:
        if size >= 2**63:
            raise MemoryError(f"cannot allocate {size} bytes on the GPU")
        size = max(size, 1)  # the driver refuses none
        if self._lender:
            return Allocation(*self._lender.allocate(size))
        if self._gpu.has_pools:
            memory = Allocation(_get(c_uint64, "cuMemAllocAsync", size, self._handle))
        else:
            memory = Allocation(_get(c_uint64, "cuMemAlloc_v2", size))
        release = weakref.finalize(memory, self._gpu.release, memory.address, self._handle)
        release.atexit = False
        memory.release = release
        return memory

    def free(self, memory: Any) -> None:
        memory.owner = None
        memory.release()

    def copy_to_device(self, address: int, source: np.ndarray[Any, Any]) -> None:
        if source.nbytes:
            _call("cuMemcpyHtoDAsync_v2", address, source.ctypes.data, source.nbytes, self._handle)
            self.synchronize()  # a source in pinned memory may not have been read yet

    def copy_to_host(self, destination: np.ndarray[Any, Any], address: int) -> None:
        if size := destination.nbytes:
            _call("cuMemcpyDtoHAsync_v2", destination.ctypes.data, address, size, self._handle)
        self.synchronize()

    def copy_within_device(self, destination: int, source: int, size: int) -> None:
        _call("cuMemcpyDtoDAsync_v2", destination, source, size, self._handle)

    def synchronize(self) -> None:
        _call("cuStreamSynchronize", self._handle)

    def load(self, kernel: KernelSource) -> tuple[int, tuple[str, ...]]:
        key = self.cubin_of(kernel, self.capability), kernel.name
        if key not in self._gpu.functions:
            module = _get(c_void_p, "cuModuleLoadData", key[0])
            name = kernel.name.encode()
            self._gpu.functions[key] = _get(c_void_p, "cuModuleGetFunction", module, name)
        return self._gpu.functions[key], kernel.signature

    def launch(
        self, handle: Any, grid: int, block: int, shared_bytes: int, arguments: Sequence[Any]
    ) -> None:
        function, signature = handle
        values = [_ARGUMENTS[kind](x) for kind, x in zip(signature, arguments, strict=True)]
        places = (c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = grid, 1, 1, block, 1, 1
        _call("cuLaunchKernel", function, *shape, shared_bytes, self._handle, places, None)

    def can_matmul(self, dtype: np.dtype[Any]) -> bool:
        return self._lender is not None and dtype.kind in "fc"

    def matmul(self, out: Strided, left: Strided, right: Strided) -> None:
        assert self._lender is not None
        self._lender.matmul(out, left, right)


def _order(first: int, then: int) -> None:
    """Make one stream wait for what another has been given so far. The host does not wait."""
    event = _get(c_void_p, "cuEventCreate", CU_EVENT_DISABLE_TIMING)
    try:
        _call("cuEventRecord", event, first)
        _call("cuStreamWaitEvent", then, event, 0)
    finally:
        _call("cuEventDestroy_v2", event)
