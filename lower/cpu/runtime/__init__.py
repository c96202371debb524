"""The runtime that `abi` describes: loading it, and the settings that Python may change."""

from __future__ import annotations

import ctypes
import os
import struct
from importlib import import_module
from types import ModuleType

from lower.cpu import abi, system
from lower.cpu.native import loader
from lower.cpu.runtime import shared
from lower.locks import COMPILER

_ALLOCATOR = tuple(f"accel_result_{name}" for name in ("malloc", "calloc", "realloc", "free"))
EXPORTS = (*abi.RUNTIME, *_ALLOCATOR, "accel_run", "accel_empty_cache", "accel_dismiss_workers")


def _modules() -> list[ModuleType]:
    names = "state storage lists journal pool run"
    return [import_module(f"{__name__}.{name}") for name in names.split()]


_NATIVE = loader.Native("runtime", _modules, EXPORTS, level=0)
_symbols: dict[str, int] = {}
_store = loader.Store()
_threads = ctypes.c_int64.from_address(shared.STATE_ADDRESS)  # Pool.threads
_chosen_threads: int | None = None


def store() -> loader.Store:
    """Where the native code that is built later is kept: where the runtime was last asked to be."""
    return _store


def prepare(store: loader.Store) -> None:
    """Have another thread make the code for `symbols`, unless it is there. Hold COMPILER."""
    global _store
    _store = store
    _NATIVE.prepare(store, threads() - 1)


def symbols() -> dict[str, int]:
    """The addresses of the runtime's functions. The first call loads it."""
    with COMPILER:
        if not _symbols:
            library = _NATIVE.load(_store)
            _register_allocator([library.address(name) for name in _ALLOCATOR])
            _symbols.update({name: library.address(name) for name in EXPORTS})
            set_threads(_chosen_threads)
    return _symbols


def _register_allocator(functions: list[int]) -> None:
    """Make NumPy's `PyDataMem_Handler`, followed by the name of its capsule. Results outlive us."""
    handler = struct.pack("127sB5P", b"accel", 1, 0, *functions)
    memory = loader.static_memory(len(handler) + 16)
    ctypes.memmove(memory, handler + b"mem_handler", len(handler) + len("mem_handler"))
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, *[ctypes.c_void_p] * 3)
    capsule = prototype(("PyCapsule_New", ctypes.pythonapi))(memory, memory + len(handler), None)
    ctypes.c_void_p.from_address(shared.HANDLER_ADDRESS).value = capsule


def set_threads(count: int | None) -> None:
    """Use at most this many threads, the caller included; None means the default."""
    global _chosen_threads
    _chosen_threads = count
    _threads.value = min(count or _default_threads(), shared.MAX_THREADS)


def threads() -> int:
    """The most that a call may use now."""
    return _threads.value or min(_default_threads(), shared.MAX_THREADS)


def _default_threads() -> int:
    """Process pools and batch systems share out cores by OMP_NUM_THREADS."""
    cores = system.usable_cores()
    return _count_in("ACCEL_NUM_THREADS") or min(_count_in("OMP_NUM_THREADS") or cores, cores)


def _count_in(variable: str) -> int:
    """OpenMP allows a list, with a count for each level of nesting."""
    text = os.environ.get(variable, "").partition(",")[0].strip()
    return int(text) if text.isdecimal() else 0


def empty_cache() -> int:
    """Free the scratch memory that is kept between calls, and say how many bytes that was."""
    return ctypes.PYFUNCTYPE(ctypes.c_int64)(_symbols["accel_empty_cache"])() if _symbols else 0


def _dismiss_workers() -> None:
    """Python warns when a process forks while it has other threads."""
    if _symbols:
        ctypes.PYFUNCTYPE(None)(_symbols["accel_dismiss_workers"])()


def _start_afresh() -> None:
    """A child has none of its parent's workers, and their locks may have been held."""
    threads = _threads.value
    ctypes.memset(shared.STATE_ADDRESS, 0, shared.STATE_BYTES)
    _threads.value = threads


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_dismiss_workers, after_in_child=_start_afresh)
