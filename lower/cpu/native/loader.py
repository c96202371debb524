"""Compile and link native modules. They stay loaded until the process ends."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from types import ModuleType

from lower.cpu import elf, jit, workers
from lower.cpu.host import host_target, obstacle
from lower.cpu.native.words import FINDERS


class Store:
    """Where object code is kept for other processes, by name. This one keeps none."""

    def find(self, name: str) -> bytes | None:
        return None

    def keep(self, name: str, code: bytes) -> None:
        """Any thread may call it."""


class Native:
    """Some native modules as one library. Use it while holding COMPILER."""

    def __init__(
        self,
        name: str,
        modules: Callable[[], Sequence[ModuleType]],
        exports: Sequence[str],
        level: int,
    ) -> None:
        """`modules` imports those that define the exports. Only a compile needs them."""
        self._name, self._modules, self._exports, self._level = name, modules, exports, level
        self._job: workers.Job | None = None
        self._library: jit.Library | None = None

    def prepare(self, store: Store, spare_threads: int = 0) -> workers.Job:
        """Find its code, or have that compiled while this thread goes on."""
        if self._job is None:
            if reason := obstacle():
                raise RuntimeError(reason)
            code = store.find(self._name)
            self._job = workers.Job(bytes, code) if code else self._start(store, spare_threads)
        return self._job

    def _start(self, store: Store, spare_threads: int) -> workers.Job:
        from lower.cpu.native.translate import translate

        target = host_target()
        job = jit.job(translate(self._modules(), self._exports, target.triple), target, self._level)

        def make() -> bytes:
            store.keep(self._name, job.result())
            return job.result()

        return workers.start(workers.Job(make), spare_threads)

    def load(self, store: Store) -> jit.Library:
        if self._library is None:
            self._library = elf.Library([self.prepare(store).result()], _find)
            keep_forever(self._library)
        return self._library


def _find(name: str) -> int | None:
    return FINDERS[name]() if name in FINDERS else None


def keep_forever(value: object) -> None:
    """Workers and daemon threads outlive the interpreter's clean-up of modules."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def static_memory(size: int) -> int:
    """The address of zeroed memory that starts a cache line and is never freed."""
    memory = ctypes.create_string_buffer(size + 128)
    keep_forever(memory)
    return (ctypes.addressof(memory) + 127) & -128
