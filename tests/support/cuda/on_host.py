"""A Device with no GPU: it runs on the CPU the LLVM module that numba-cuda generates for NVVM.

It catches accesses that are out of bounds, misaligned or after a free, host pointers, warps that
diverge around a shuffle, and launches that a driver would refuse. New memory holds junk, and a
missing barrier gives a wrong answer. It says nothing about NVVM, ptxas, libdevice's rounding, the
driver or speed.
"""

import ctypes
import mmap
import threading
import weakref
from dataclasses import dataclass
from functools import cache

import numpy as np

from lower.cpu import jit
from lower.cpu.host import host_target
from lower.cpu.native.translate import translate
from lower.cuda import toolchain
from lower.cuda.device import POINTER
from tests.support.cuda import host_llvm
from tests.support.cuda import host_threads as threads

PAGE = 1 << threads.PAGE_BITS
MEMORY_BYTES = 1 << 31  # the largest allocation
SHARED_BYTES = 48 * 1024  # what a block gets without asking for more
_NO_RESERVE = 0x4000
_FAULTS = {
    threads.OUT_OF_BOUNDS: "an access of {size} bytes at {address:#x} is out of bounds",
    threads.MISALIGNED: "an access of {size} bytes at {address:#x} is misaligned",
    threads.DIVERGED: "some lanes of a warp wait in a shuffle and others at a barrier",
}


class DeviceFault(BaseException):
    """What would have crashed a GPU or left its results undefined. No fallback may hide it."""


def _reserve(size):
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    return memory, ctypes.addressof(ctypes.c_char.from_buffer(memory))


class _Machine:
    """The process's one GPU. No address is used twice, and a gap follows each allocation."""

    def __init__(self):
        self.lock = threading.RLock()
        self.arena, self.base = _reserve(threads.ARENA_BYTES)
        self.bytes = np.frombuffer(self.arena, np.uint8)
        # For each page, where the allocation that owns it ends.
        self.ends = np.frombuffer(_reserve(threads.ARENA_BYTES // PAGE * 8)[0], np.int64)
        self.top = mmap.PAGESIZE
        self.contexts, contexts = _reserve((threads.MAX_THREADS + 2) * threads.CONTEXT_BYTES)
        self.state = np.zeros(threads.STATE_WORDS, np.int64)
        self.state[threads.ARENA] = self.base
        self.state[threads.ENDS] = self.ends.ctypes.data
        self.state[threads.CONTEXTS] = contexts
        self.state[threads.STACKS] = self.take(threads.MAX_THREADS * threads.STACK_BYTES)
        self.symbols = {"host_state": self.state.ctypes.data}
        target = host_target()
        text = translate([threads], threads.EXPORTS, target.triple)
        self.library = jit.link([jit.compile_object(text, target)], self.symbols)
        self.symbols |= {name: self.library.address(name) for name in threads.EXPORTS}
        self.run_grid = ctypes.CFUNCTYPE(ctypes.c_int64)(self.symbols["run_grid"])

    def take(self, size):
        with self.lock:
            address = self.base + self.top
            self.top += (-(-size // mmap.PAGESIZE) + 1) * mmap.PAGESIZE
            if self.top > threads.ARENA_BYTES:
                raise DeviceFault("this process has used up the addresses of the stand-in GPU")
        self.mark(address, size, address + size)
        return address

    def mark(self, address, size, end):
        first = (address - self.base) // PAGE
        self.ends[first : first - (-size // PAGE)] = end

    def release(self, address, size):
        self.mark(address, size, 0)
        if size:
            self.arena.madvise(mmap.MADV_DONTNEED, address - self.base, size)

    def window(self, address, size):
        offset = address - self.base
        inside = 0 <= offset < threads.ARENA_BYTES and address + size <= self.ends[offset // PAGE]
        if size and not inside:
            raise DeviceFault(_FAULTS[threads.OUT_OF_BOUNDS].format(address=address, size=size))
        return self.bytes[offset : offset + size]


_machine = cache(_Machine)


class HostMemory:
    def __init__(self, size):
        self.size = size
        self.address = _machine().take(size)
        _machine().window(self.address, size)[:] = threads.JUNK
        self.release = weakref.finalize(self, _machine().release, self.address, size)
        self.release.atexit = False


@dataclass(frozen=True)
class Source:
    """A kernel written by hand."""

    name: str
    source: str
    threads: int
    signature: tuple[str, ...]


class HostKernel:
    """`text` is its LLVM module, which a test may have tampered with."""

    def __init__(self, kernel, text):
        machine = _machine()
        self.kernel = kernel
        sizes = host_llvm.shared_arrays(text)
        self.static_bytes = sum(sizes.values())
        # Each static array, and then the dynamic one, is an allocation of its own.
        addresses = {name: machine.take(size) for name, size in sizes.items() if size}
        self.dynamic = machine.take(SHARED_BYTES)
        self.shared = min(addresses.values(), default=self.dynamic)
        addresses = {name: addresses.get(name, self.dynamic) for name in sizes}
        code = jit.compile_object(host_llvm.for_host(text, kernel, addresses), host_target(), 0)
        self.library = jit.link([code], machine.symbols)


@cache
def _loaded(kernel):
    return HostKernel(kernel, toolchain.llvm(kernel))


def view(array):
    """The NumPy array that a Strided stands for."""
    address, dtype, extents, strides = array
    if 0 in extents:
        return np.empty(extents, dtype)
    steps = [stride * dtype.itemsize for stride in strides]
    reaches = [(extent - 1) * step for extent, step in zip(extents, steps, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    size = sum(map(abs, reaches)) + dtype.itemsize
    return np.ndarray(extents, dtype, _machine().window(address - before, size), before, steps)


class HostDevice:
    """`launches` and `matmuls` record what it was asked for."""

    capability = (9, 0)

    def __init__(self, backwards=False, has_matmul=True):
        self.backwards = backwards  # the order of threads in the next launch's first block
        self.has_matmul = has_matmul
        self.launches = []  # (kernel, grid)
        self.matmuls = 0
        self.live = weakref.WeakSet()  # allocations

    def allocate(self, size):
        if size > MEMORY_BYTES:
            raise MemoryError(f"cannot allocate {size} bytes on the device")
        memory = HostMemory(size)
        self.live.add(memory)
        return memory

    def free(self, memory):
        if not memory.release.alive:
            raise DeviceFault("memory is freed twice")
        self.live.discard(memory)
        memory.release()

    def copy_to_device(self, address, source):
        _machine().window(address, source.nbytes)[:] = _raw(source)

    def copy_to_host(self, destination, address):
        _raw(destination)[:] = _machine().window(address, destination.nbytes)

    def load(self, kernel):
        return _loaded(Source(kernel.name, kernel.source, kernel.threads, kernel.signature))

    def launch(self, handle, grid, block, shared_bytes, arguments):
        machine, kernel = _machine(), handle.kernel
        if not (0 < grid < 2**31 and 0 < block <= min(kernel.threads, threads.MAX_THREADS)):
            raise DeviceFault(f"{kernel.name} cannot run {grid} blocks of {block} threads")
        if handle.static_bytes + shared_bytes > SHARED_BYTES:
            raise DeviceFault(f"{kernel.name} asks for too much shared memory")
        cells = np.zeros((len(arguments), 1), np.int64)
        for cell, kind, value in zip(cells, kernel.signature, arguments, strict=True):
            # A Python int that does not fit raises here, where a NumPy one would wrap.
            exact = value if kind.startswith("float") else int(value)
            cell.view(np.uint64 if kind == POINTER else kind)[0] = exact
        self.launches.append((kernel, grid))
        with machine.lock:
            machine.mark(handle.dynamic, SHARED_BYTES, handle.dynamic + shared_bytes)
            state = machine.state
            state[[threads.BLOCKS, threads.THREADS]] = grid, block
            state[threads.ENTRY] = handle.library.address(host_llvm.ENTRY)
            state[threads.ARGUMENTS] = cells.ctypes.data
            state[threads.DYNAMIC_BYTES] = shared_bytes
            state[threads.SHARED] = handle.shared
            state[threads.SHARED_BYTES] = handle.dynamic + shared_bytes - handle.shared
            state[[threads.BACKWARDS, threads.FAULT]] = self.backwards, 0
            self.backwards = not self.backwards
            if fault := machine.run_grid():
                address, size = state[[threads.FAULT_ADDRESS, threads.FAULT_BYTES]]
                where = (
                    f"{kernel.name}, block {state[threads.BLOCK]}, thread {state[threads.THREAD]}"
                )
                raise DeviceFault(f"{where}: {_FAULTS[fault].format(address=address, size=size)}")

    def can_matmul(self, dtype):
        return self.has_matmul and dtype.kind in "fc"

    def matmul(self, out, left, right):
        self.matmuls += 1
        with np.errstate(all="ignore"):
            np.matmul(view(left), view(right), out=view(out))


def _raw(array):
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise DeviceFault("only contiguous arrays can be copied")
    return array.reshape(-1, order="A").view(np.uint8)
