"""Every call into NVIDIA's driver. `cuda.bindings` makes them, and is imported on first use."""

from __future__ import annotations

import ctypes
import struct
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Protocol, Self

import numpy as np

from lower.cuda import toolchain
from lower.cuda.device import POINTER, KernelSource, Strided

CU_STREAM_LEGACY = 0x1
KEPT_SHARE = 4  # freed memory stays in our pool, up to one part in this many of the GPU's

# Each argument gets 8 bytes of its own.
_FORMATS = {POINTER: "Q", "int32": "i4x", "int64": "q", "float32": "f4x", "float64": "d"}


class DriverError(RuntimeError):
    pass


@cache
def _api() -> Any:
    try:
        from cuda.bindings import driver

        outcome = driver.cuInit(0)
    except (ImportError, RuntimeError) as error:
        raise DriverError(f"NVIDIA's driver cannot be loaded ({error})") from None
    _checked("cuInit", *outcome)
    return driver


def _call(name: str, *arguments: Any) -> Any:
    return _checked(name, *getattr(_api(), name)(*arguments))


def _checked(name: str, status: Any, result: Any = None) -> Any:
    if status:
        kind = MemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else DriverError
        raise kind(f"{name} failed with {status.name}")
    return result


def current_ordinal() -> int:
    """The GPU that this thread last chose, through any library; or else the first."""
    status, device = _api().cuCtxGetDevice()
    if status.name in ("CUDA_ERROR_INVALID_CONTEXT", "CUDA_ERROR_CONTEXT_IS_DESTROYED"):
        return 0
    return int(_checked("cuCtxGetDevice", status, device))


def ordinal_of(address: int) -> int:
    attribute = _api().CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(_call("cuPointerGetAttribute", attribute, address))


class Function:
    """A loaded kernel."""

    def __init__(self, image: bytes, kernel: KernelSource) -> None:
        library = _call("cuLibraryLoadData", image, None, None, 0, None, None, 0)
        # The driver takes a kernel in place of a function, and finds the context by the stream.
        handle = _call("cuLibraryGetKernel", library, kernel.name.encode())
        self._handle = _api().CUfunction(int(handle))
        self._layout = struct.Struct("=" + "".join(_FORMATS[kind] for kind in kernel.signature))
        self._idle: list[tuple[Any, Any]] = []  # buffers, since threads may launch it at once

    def _new_buffers(self) -> tuple[Any, Any]:
        values = ctypes.create_string_buffer(self._layout.size)
        start = ctypes.addressof(values)
        places = range(start, start + len(values), 8)
        return values, (ctypes.c_void_p * len(places))(*places)

    def launch(
        self, grid: int, block: int, shared_bytes: int, stream: int, arguments: Sequence[Any]
    ) -> None:
        try:
            values, places = self._idle.pop()
        except IndexError:
            values, places = self._new_buffers()
        self._layout.pack_into(values, 0, *arguments)
        shape = grid, 1, 1, block, 1, 1, shared_bytes
        _call("cuLaunchKernel", self._handle, *shape, stream, ctypes.addressof(places), 0)
        self._idle.append((values, places))


class Gpu:
    """One GPU, in its primary context, which CuPy, PyTorch and numba use too.

    Any of them may reset that context, as `numba.cuda.close()` does. So all that is kept here
    belongs to no context: the pool, and kernels as libraries. The context is current within a
    `with` block.
    """

    def __init__(self, ordinal: int) -> None:
        self._device = _call("cuDeviceGet", ordinal)
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.capability = major, minor
        _call("cuDevicePrimaryCtxRetain", self._device)  # for good, so that it lasts between calls
        with self:
            has_pools = self._attribute("MEMORY_POOLS_SUPPORTED")
            self._pool = self._new_pool(ordinal) if has_pools else None
        self._kernels: dict[tuple[bytes, str], Function] = {}

    def _attribute(self, name: str) -> int:
        attribute = getattr(_api().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_call("cuDeviceGetAttribute", attribute, self._device))

    def _new_pool(self, ordinal: int) -> Any:
        """The default pool gives its memory back at each wait, and is not ours to change."""
        api = _api()
        properties = api.CUmemPoolProps()
        properties.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = ordinal
        pool = _call("cuMemPoolCreate", properties)
        kept = api.cuuint64_t(_call("cuDeviceTotalMem", self._device) // KEPT_SHARE)
        threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        _call("cuMemPoolSetAttribute", pool, threshold, kept)
        return pool

    def __enter__(self) -> None:
        """Retaining the context starts it again after a reset."""
        _call("cuCtxPushCurrent", _call("cuDevicePrimaryCtxRetain", self._device))

    def __exit__(self, *_: object) -> None:
        _call("cuCtxPopCurrent")
        _call("cuDevicePrimaryCtxRelease", self._device)

    def function(self, image: bytes, kernel: KernelSource) -> Function:
        if (key := (image, kernel.name)) not in self._kernels:
            self._kernels[key] = Function(image, kernel)
        return self._kernels[key]

    def allocate(self, size: int, stream: int) -> Allocation:
        if self._pool is None:
            address, context = int(_call("cuMemAlloc", size)), _context_id()
        else:
            address, context = int(_call("cuMemAllocFromPoolAsync", size, self._pool, stream)), None
        memory = Allocation(address)
        memory.release = release = weakref.finalize(memory, self.release, address, stream, context)
        release.atexit = False
        return memory

    def release(self, address: int, stream: int, context: int | None) -> None:
        """The collector may call this from any thread, and after a fork or a fault."""
        with suppress(DriverError), self:
            if context is None:
                _call("cuMemFreeAsync", address, stream)
            elif context == _context_id():  # or else a reset has freed it
                _call("cuMemFree", address)


gpu = cache(Gpu)
_image = cache(toolchain.image)


def _context_id() -> int:
    return int(_call("cuCtxGetId", _call("cuCtxGetCurrent")))


class Lender(Protocol):
    """An array library. Its allocator is ordered by the stream that a call runs on."""

    def allocate(self, size: int) -> tuple[int, Any]:
        """An address, and the object that keeps the memory. Raises MemoryError."""

    def matmul(self, out: Strided, left: Strided, right: Strided) -> None: ...


class Allocation:
    def __init__(self, address: int, owner: Any = None) -> None:
        self.address = address
        self.owner = owner  # a Lender's object
        self.release: Callable[[], object] = lambda: None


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
        self.image_of: Callable[[Any, tuple[int, int]], bytes] = _image

    def __enter__(self) -> Self:
        self._gpu.__enter__()
        try:
            for other in self._others:
                _order(other, self._handle)
        except BaseException:
            self._gpu.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            for other in self._others:
                _order(self._handle, other)
        finally:
            self._gpu.__exit__()

    def allocate(self, size: int) -> Allocation:
        if size >= 2**63:
            raise MemoryError(f"cannot allocate {size} bytes on the GPU")
        size = max(size, 1)  # the driver refuses none
        if self._lender:
            return Allocation(*self._lender.allocate(size))
        return self._gpu.allocate(size, self._handle)

    def free(self, memory: Any) -> None:
        memory.owner = None
        memory.release()

    def copy_to_device(self, address: int, source: np.ndarray[Any, Any]) -> None:
        if source.nbytes:
            _call("cuMemcpyHtoDAsync", address, source.ctypes.data, source.nbytes, self._handle)
            self.synchronize()  # a source in pinned memory may not have been read yet

    def copy_to_host(self, destination: np.ndarray[Any, Any], address: int) -> None:
        if size := destination.nbytes:
            _call("cuMemcpyDtoHAsync", destination.ctypes.data, address, size, self._handle)
        self.synchronize()

    def copy_within_device(self, destination: int, source: int, size: int) -> None:
        _call("cuMemcpyDtoDAsync", destination, source, size, self._handle)

    def synchronize(self) -> None:
        _call("cuStreamSynchronize", self._handle)

    def load(self, kernel: KernelSource) -> Function:
        return self._gpu.function(self.image_of(kernel, self.capability), kernel)

    def launch(
        self, handle: Any, grid: int, block: int, shared_bytes: int, arguments: Sequence[Any]
    ) -> None:
        handle.launch(grid, block, shared_bytes, self._handle, arguments)

    def can_matmul(self, dtype: np.dtype[Any]) -> bool:
        return self._lender is not None and dtype.kind in "fc"

    def matmul(self, out: Strided, left: Strided, right: Strided) -> None:
        assert self._lender is not None
        self._lender.matmul(out, left, right)


def _order(first: int, then: int) -> None:
    """Make one stream wait for what another has been given so far. The host does not wait."""
    event = _call("cuEventCreate", _api().CUevent_flags.CU_EVENT_DISABLE_TIMING.value)
    try:
        _call("cuEventRecord", event, first)
        _call("cuStreamWaitEvent", then, event, 0)
    finally:
        _call("cuEventDestroy", event)
