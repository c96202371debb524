"""libcuda, as far as `lower.cuda.driver` uses it, over the GPU that runs on the host.

The real `cuda.bindings` loads it and calls it, and it refuses what the real driver would. A cubin
cannot run here, so each stands for the kernel that it was compiled from.
"""

import ctypes
import itertools
import subprocess
import tempfile
import threading
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache

import numpy as np

from lower.cuda import driver, toolchain
from lower.cuda.device import POINTER
from tests.support.cuda.on_host import HostDevice

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_CONTEXT = 1, 2, 100, 201
INVALID_HANDLE, NOT_FOUND, CONTEXT_IS_DESTROYED = 400, 500, 709
CONTEXT, TOTAL_BYTES = 0xC0, 16 << 30

# Each returns a CUresult. A handle or a host pointer is a c_void_p, a device address a c_uint64.
PROTOTYPES = {
    "cuInit": (c_uint,),
    "cuDeviceGet": (c_void_p, c_int),
    "cuDeviceGetAttribute": (c_void_p, c_int, c_int),
    "cuDeviceTotalMem": (c_void_p, c_int),
    "cuDevicePrimaryCtxRetain": (c_void_p, c_int),
    "cuDevicePrimaryCtxRelease": (c_int,),
    "cuCtxGetCurrent": (c_void_p,),
    "cuCtxGetDevice": (c_void_p,),
    "cuCtxGetId": (c_void_p, c_void_p),
    "cuCtxPushCurrent": (c_void_p,),
    "cuCtxPopCurrent": (c_void_p,),
    "cuPointerGetAttribute": (c_void_p, c_int, c_uint64),
    "cuMemAlloc": (c_void_p, c_size_t),
    "cuMemFree": (c_uint64,),
    "cuMemPoolCreate": (c_void_p, c_void_p),
    "cuMemPoolSetAttribute": (c_void_p, c_int, c_void_p),
    "cuMemAllocFromPoolAsync": (c_void_p, c_size_t, c_void_p, c_void_p),
    "cuMemFreeAsync": (c_uint64, c_void_p),
    "cuMemcpyHtoDAsync": (c_uint64, c_void_p, c_size_t, c_void_p),
    "cuMemcpyDtoHAsync": (c_void_p, c_uint64, c_size_t, c_void_p),
    "cuMemcpyDtoDAsync": (c_uint64, c_uint64, c_size_t, c_void_p),
    "cuLibraryLoadData": (c_void_p, c_void_p, *[c_void_p, c_void_p, c_uint] * 2),
    "cuLibraryGetKernel": (c_void_p, c_void_p, c_char_p),
    "cuLaunchKernel": (c_void_p, *[c_uint] * 7, c_void_p, c_void_p, c_void_p),
    "cuStreamSynchronize": (c_void_p,),
    "cuStreamWaitEvent": (c_void_p, c_void_p, c_uint),
    "cuEventCreate": (c_void_p, c_uint),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuEventDestroy": (c_void_p,),
}
_NEED_CONTEXT = ("cuMem", "cuLaunch", "cuStream", "cuEvent", "cuCtxGet", "cuCtxPop")

# The bindings ask this one function for the addresses of all the others.
_LIBRARY = """
int (*find)(const char *, void **);
int cuGetProcAddress_v2(const char *name, void **function) { return find(name, function); }
"""

KERNELS = {}  # by image
_installed = None


def install(monkeypatch):
    """A new FakeDriver in place of NVIDIA's. Kernels are really compiled, and run on the host."""
    _load_library()
    fake, compile_it, release = FakeDriver(), toolchain.image, driver.Gpu.release

    def image(kernel, *options):
        result = compile_it(kernel, *options)
        KERNELS[result] = kernel
        return result

    def release_if_installed(*arguments):
        if _installed is fake:  # the collector may come after the test
            release(*arguments)

    monkeypatch.setattr(f"{__name__}._installed", fake)
    monkeypatch.setattr(toolchain, "image", image)
    monkeypatch.setattr(driver.Gpu, "release", release_if_installed)
    monkeypatch.setattr(driver, "_api", cache(driver._api.__wrapped__))
    monkeypatch.setattr(driver, "gpu", cache(driver.Gpu))
    return fake


@cache
def _load_library():
    """Whoever asks for libcuda.so.1 from now on gets this one. The result keeps it working."""

    def forward(name):
        return lambda *arguments: _installed.call(name, *arguments) if _installed else NO_DEVICE

    functions = {
        name.encode(): ctypes.CFUNCTYPE(c_int, *parameters)(forward(name))
        for name, parameters in PROTOTYPES.items()
    }

    @ctypes.CFUNCTYPE(c_int, c_char_p, ctypes.POINTER(c_void_p))
    def find(name, out):
        out[0] = ctypes.cast(functions.get(name), c_void_p)
        return 0 if name in functions else NOT_FOUND

    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/libcuda.so.1"
        command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc", "-", "-o", path]
        subprocess.run(command, input=_LIBRARY, text=True, check=True)
        c_void_p.in_dll(ctypes.CDLL(path), "find").value = ctypes.cast(find, c_void_p).value
    return find


def _host_bytes(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class FakeDriver:
    """`log` holds the work given to streams: (what, stream), and ("wait", stream, for which)."""

    def __init__(self):
        self.device = HostDevice()
        self.has_gpu = self.has_pools = True
        self.capability = 9, 0
        self.log = []
        self.memory = {}  # by address
        self.objects = {}  # libraries, kernels, pools and events, by handle
        self.failures = []  # exceptions, which cannot pass through C
        self._handles = itertools.count(0x1000)
        self._thread = threading.local()
        self.retains, self._resets, self._is_active = 0, 0, False
        self._in_context = []  # the addresses that a reset takes away

    @property
    def contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    def call(self, name, *arguments):
        if name.startswith(_NEED_CONTEXT) and not (self.contexts and self._is_active):
            return CONTEXT_IS_DESTROYED if self.contexts else INVALID_CONTEXT
        try:
            return getattr(self, f"_{name}")(*arguments) or 0
        except BaseException as error:
            self.failures.append(error)
            return INVALID_VALUE

    def reset(self):
        """As `cuDevicePrimaryCtxReset` does."""
        self._resets, self._is_active = self._resets + 1, False
        while self._in_context:
            self.memory.pop(self._in_context.pop(), None)

    def _new(self, out, value):
        handle = c_void_p.from_address(out).value = next(self._handles)
        self.objects[handle] = value
        return handle

    def _cuInit(self, flags):
        return 0 if self.has_gpu else NO_DEVICE

    def _cuDeviceGet(self, out, ordinal):
        c_int.from_address(out).value = ordinal

    def _cuDeviceGetAttribute(self, out, attribute, device):
        major, minor = self.capability
        c_int.from_address(out).value = {75: major, 76: minor, 115: self.has_pools}[attribute]

    def _cuDeviceTotalMem(self, out, device):
        c_size_t.from_address(out).value = TOTAL_BYTES

    def _cuDevicePrimaryCtxRetain(self, out, device):
        self.retains, self._is_active = self.retains + 1, True
        c_void_p.from_address(out).value = CONTEXT

    def _cuDevicePrimaryCtxRelease(self, device):
        self.retains -= 1
        assert self.retains, "the context would have been destroyed"

    def _cuCtxGetCurrent(self, out):
        c_void_p.from_address(out).value = self.contexts[-1]

    def _cuCtxGetId(self, context, out):
        assert context == CONTEXT
        c_uint64.from_address(out).value = self._resets

    def _cuCtxGetDevice(self, out):
        c_int.from_address(out).value = 0

    def _cuCtxPushCurrent(self, context):
        assert context == CONTEXT
        self.contexts.append(context)

    def _cuCtxPopCurrent(self, out):
        c_void_p.from_address(out).value = self.contexts.pop()

    def _cuPointerGetAttribute(self, out, attribute, address):
        c_int.from_address(out).value = {9: 0}[attribute]

    def _cuMemAlloc(self, out, size):
        status = self._allocate(out, size)
        self._in_context.append(c_uint64.from_address(out).value)
        return status

    def _allocate(self, out, size):
        assert size
        try:
            memory = self.device.allocate(size)
        except MemoryError:
            return OUT_OF_MEMORY
        self.memory[memory.address] = memory
        c_uint64.from_address(out).value = memory.address

    def _cuMemFree(self, address):
        self.device.free(self.memory.pop(address))

    def _cuMemPoolCreate(self, out, properties):
        assert self.has_pools
        assert (c_int * 4).from_address(properties)[:] == [1, 0, 1, 0]  # on device 0, not shared
        self.kept_bytes = 0
        self._new(out, "pool")

    def _cuMemPoolSetAttribute(self, pool, attribute, value):
        assert (self.objects[pool], attribute) == ("pool", 4)
        self.kept_bytes = c_uint64.from_address(value).value

    def _cuMemAllocFromPoolAsync(self, out, size, pool, stream):
        assert self.objects[pool] == "pool"
        return self._allocate(out, size)

    def _cuMemFreeAsync(self, address, stream):
        self._cuMemFree(address)

    def _cuMemcpyHtoDAsync(self, address, source, size, stream):
        self.log.append(("upload", stream))
        self.device.copy_to_device(address, _host_bytes(source, size))

    def _cuMemcpyDtoHAsync(self, destination, address, size, stream):
        """The bytes arrive only when the stream is waited for."""
        self.log.append(("download", stream))
        self.device.copy_to_host(staged := np.empty(size, np.uint8), address)
        vars(self._thread).setdefault(stream, []).append((destination, staged))

    def _cuMemcpyDtoDAsync(self, destination, source, size, stream):
        self.device.copy_to_host(staged := np.empty(size, np.uint8), source)
        self.device.copy_to_device(destination, staged)

    def _cuStreamSynchronize(self, stream):
        for destination, staged in vars(self._thread).pop(stream, ()):
            _host_bytes(destination, staged.size)[:] = staged

    def _cuLibraryLoadData(self, out, image, *options):
        def is_there(cubin):  # byte by byte, since nothing says how long the image is
            return all(ctypes.string_at(image + k, 1)[0] == byte for k, byte in enumerate(cubin))

        self._new(out, KERNELS[next(filter(is_there, KERNELS))])

    def _cuLibraryGetKernel(self, out, library, name):
        assert name.decode() == self.objects[library].name
        self._new(out, self.device.load(self.objects[library]))

    def _cuLaunchKernel(self, function, grid, gy, gz, block, by, bz, shared, stream, places, extra):
        assert (gy, gz, by, bz, extra) == (1, 1, 1, 1, None)
        if function not in self.objects:
            return INVALID_HANDLE
        handle, arguments = self.objects[function], []
        for position, kind in enumerate(handle.kernel.signature):
            dtype = np.dtype(np.uint64 if kind == POINTER else kind)
            place = c_void_p.from_address(places + 8 * position).value
            arguments.append(_host_bytes(place, dtype.itemsize).view(dtype)[0])
        self.log.append(("launch", stream))
        self.device.launch(handle, grid, block, shared, arguments)

    def _cuEventCreate(self, out, flags):
        self._new(out, None)

    def _cuEventRecord(self, event, stream):
        self.objects[event] = stream

    def _cuStreamWaitEvent(self, stream, event, flags):
        self.log.append(("wait", stream, self.objects[event]))

    def _cuEventDestroy(self, event):
        del self.objects[event]
