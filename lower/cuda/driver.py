"""Every call into NVIDIA's driver. `cuda.bindings` makes them, and is imported on first use."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, Protocol, Self

import numpy as np

from lower.cuda import toolchain
from lower.cuda.device import POINTER, KernelSource, Strided

CU_STREAM_LEGACY = 0x1
KEPT_SHARE = 4  # freed memory stays in our pool, up to one part in this many of the GPU's

_ARGUMENTS: dict[str, Any] = {
    POINTER: ctypes.c_uint64,
    "int32": ctypes.c_int32,
    "int64": ctypes.c_int64,
    "float32": ctypes.c_float,
    "float64": ctypes.c_double,
}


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
    if status.value:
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


class Gpu:
    """One GPU, in its primary context, which CuPy, PyTorch and numba use too.

    Any of them may reset that context, as `numba.cuda.close()` does. So all that is kept here
    belongs to no context: the pool, and kernels as libraries.
    """

    def __init__(self, ordinal: int) -> None:
        self._device = _call("cuDeviceGet", ordinal)
        major, minor = (self._attribute(f"COMPUTE_CAPABILITY_{n}") for n in ("MAJOR", "MINOR"))
        self.capability = major, minor
        _call("cuDevicePrimaryCtxRetain", self._device)  # for good, so that it lasts between calls
        with self.current():
            has_pools = self._attribute("MEMORY_POOLS_SUPPORTED")
            self._pool = self._new_pool(ordinal) if has_pools else None
        self._kernels: dict[tuple[bytes, str], Any] = {}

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

    @contextmanager
    def current(self) -> Iterator[None]:
        """Retaining the context starts it again after a reset. What follows needs it current."""
        context = _call("cuDevicePrimaryCtxRetain", self._device)
        try:
            _call("cuCtxPushCurrent", context)
            try:
                yield
            finally:
                _call("cuCtxPopCurrent")
        finally:
            _call("cuDevicePrimaryCtxRelease", self._device)

    def function(self, image: bytes, name: str) -> Any:
        if (image, name) not in self._kernels:
            library = _call("cuLibraryLoadData", image, None, None, 0, None, None, 0)
            self._kernels[image, name] = _call("cuLibraryGetKernel", library, name.encode())
        return _call("cuKernelGetFunction", self._kernels[image, name])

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
        with suppress(DriverError), self.current():
            if context is None:
                _call("cuMemFreeAsync", address, stream)
            elif context == _context_id():  # or else a reset has freed it
                _call("cuMemFree", address)


gpu = cache(Gpu)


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
        self.image_of: Callable[[Any, tuple[int, int]], bytes] = cache(toolchain.image)

    def __enter__(self) -> Self:
        with ExitStack() as entered:
            entered.enter_context(self._gpu.current())
            for other in self._others:
                _order(other, self._handle)
            self._entered = entered.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._entered:
            for other in self._others:
                _order(self._handle, other)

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

    def load(self, kernel: KernelSource) -> tuple[Any, tuple[str, ...]]:
        image = self.image_of(kernel, self.capability)
        return self._gpu.function(image, kernel.name), kernel.signature

    def launch(
        self, handle: Any, grid: int, block: int, shared_bytes: int, arguments: Sequence[Any]
    ) -> None:
        function, signature = handle
        values = [_ARGUMENTS[kind](x) for kind, x in zip(signature, arguments, strict=True)]
        places = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = grid, 1, 1, block, 1, 1, shared_bytes
        _call("cuLaunchKernel", function, *shape, self._handle, ctypes.addressof(places), 0)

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
