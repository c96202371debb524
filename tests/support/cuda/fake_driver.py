"""libcuda, as far as `lower.cuda.driver` uses it, over the GPU that runs on the host.

Its functions are called through C's conventions, and refuse what the real ones would. A cubin
cannot run here, so each stands for the kernel that it was compiled from.
"""

import ctypes
import itertools
import threading
from ctypes import c_char_p, c_int, c_uint64, c_void_p

import numpy as np

from lower.cuda import driver
from lower.cuda.device import POINTER
from tests.support.cuda.on_host import HostDevice

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_CONTEXT = 1, 2, 100, 201
_NAMES = {
    INVALID_VALUE: b"CUDA_ERROR_INVALID_VALUE",
    OUT_OF_MEMORY: b"CUDA_ERROR_OUT_OF_MEMORY",
    NO_DEVICE: b"CUDA_ERROR_NO_DEVICE",
    INVALID_CONTEXT: b"CUDA_ERROR_INVALID_CONTEXT",
}
_NEED_CONTEXT = ("cuMem", "cuModule", "cuLaunch", "cuStream", "cuEvent", "cuCtxGet", "cuCtxPop")
CONTEXT = 0xC0

KERNELS = {}  # by cubin


def _host_bytes(address, size):
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))


class FakeDriver:
    """`log` holds the work given to streams: (what, stream), and ("wait", stream, for which)."""

    def __init__(self):
        self.device = HostDevice()
        self.has_gpu = self.has_pools = True
        self.log = []
        self.memory = {}  # by address
        self.objects = {}  # modules, functions and events, by handle
        self.failures = []  # exceptions, which cannot pass through C
        self._handles = itertools.count(0x1000)
        self._thread = threading.local()
        for name, parameters in driver.PROTOTYPES.items():
            setattr(self, name, ctypes.CFUNCTYPE(c_int, *parameters)(self._guarded(name)))

    @property
    def contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    def _guarded(self, name):
        function = getattr(self, "_" + name.removesuffix("_v2"))

        def call(*arguments):
            if name.startswith(_NEED_CONTEXT) and not self.contexts:
                return INVALID_CONTEXT
            try:
                return function(*arguments) or 0
            except BaseException as error:
                self.failures.append(error)
                return INVALID_VALUE

        return call

    def _new(self, out, value):
        handle = c_void_p.from_address(out).value = next(self._handles)
        self.objects[handle] = value

    def _cuGetErrorName(self, code, out):
        c_char_p.from_address(out).value = _NAMES[code]

    def _cuInit(self, flags):
        return 0 if self.has_gpu else NO_DEVICE

    def _cuDeviceGet(self, out, ordinal):
        c_int.from_address(out).value = ordinal

    def _cuDeviceGetAttribute(self, out, attribute, device):
        c_int.from_address(out).value = {75: 9, 76: 0, 115: self.has_pools}[attribute]

    def _cuDevicePrimaryCtxRetain(self, out, device):
        c_void_p.from_address(out).value = CONTEXT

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
        assert size
        try:
            memory = self.device.allocate(size)
        except MemoryError:
            return OUT_OF_MEMORY
        self.memory[memory.address] = memory
        c_uint64.from_address(out).value = memory.address

    def _cuMemFree(self, address):
        self.device.free(self.memory.pop(address))

    def _cuMemAllocAsync(self, out, size, stream):
        assert self.has_pools
        return self._cuMemAlloc(out, size)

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

    def _cuModuleLoadData(self, out, image):
        def is_there(cubin):  # byte by byte, since nothing says how long the image is
            return all(ctypes.string_at(image + k, 1)[0] == byte for k, byte in enumerate(cubin))

        self._new(out, KERNELS[next(filter(is_there, KERNELS))])

    def _cuModuleGetFunction(self, out, module, name):
        assert name.decode() == self.objects[module].name
        self._new(out, self.device.load(self.objects[module]))

    def _cuLaunchKernel(self, function, grid, gy, gz, block, by, bz, shared, stream, places, extra):
        assert (gy, gz, by, bz, extra) == (1, 1, 1, 1, None)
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
