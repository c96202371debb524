"""From a traced program to loaded code, by way of the caches. Call it while holding COMPILER."""

from __future__ import annotations

import contextlib
import gc
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from accel import config
from accel.caching import disk_cache
from accel.config import Options
from lower.cpu import host, jit, linking, runtime, workers
from lower.cpu.native.loader import Store
from lower.cpu.portable import Executable
from tracer.ir.program import Extern, Program
from tracer.ir.walk import find_all

if TYPE_CHECKING:
    from lower.pipeline import Lowered


def log_lowering(name: str, lowered: Lowered) -> None:
    if config.is_set("ACCEL_DEBUG"):
        for step, seconds in lowered.seconds:
            config.debug_time(name, step, seconds)
        config.debug(f"{name}: lowered to\n{lowered.report()}")


class _OnDisk(Store):
    def find(self, name: str) -> bytes | None:
        code: bytes | None = disk_cache.load(disk_cache.key(name, host.identity()))
        return code

    def keep(self, name: str, code: bytes) -> None:
        disk_cache.store(disk_cache.key(name, host.identity()), code)


class Compiler:
    """The code of one kernel and of its regions."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.store = _OnDisk() if options.cache else Store()  # for the runtime and its like
        self.compiles = 0
        self.disk_hits = 0
        self._loaded: dict[str, Executable] = {}
        self._identities: dict[Program, str] = {}

    def get_ready(self) -> None:
        """A trace is about to begin, which leaves the other cores time to compile the runtime."""
        from accel.caching import leftovers  # a cached call has none

        leftovers.forget_at_exit()
        if runtime.threads() > 1:
            runtime.prepare(self.store)

    def executable(self, program: Program, name: str) -> Executable:
        identity = self.identity(program)
        if not self.adopt(program, identity, name):
            self._loaded[identity] = self._compile(program, identity, name)
        return self._loaded[identity]

    def identity(self, program: Program) -> str:
        if program not in self._identities:
            from tracer.ir.digest import digest

            self._identities[program] = digest(program)
        return self._identities[program]

    def adopt(self, program: Program, identity: str, name: str) -> bool:
        """Whether there is code for the program with this digest, in memory or on disk."""
        if identity not in self._loaded:
            if not (executable := self._from_disk(program, identity)):
                return False
            config.debug(f"{name}: loaded from the disk cache")
            self._loaded[identity] = executable
        self._identities[program] = identity
        return True

    def _key(self, identity: str) -> str:
        return disk_cache.key(identity, host.identity(), f"fastmath={self.options.fastmath}")

    def _from_disk(self, program: Program, identity: str) -> Executable | None:
        if self.options.cache and (found := disk_cache.load(self._key(identity))):
            objects, imports = found
            runtime.prepare(self.store)
            with contextlib.suppress(LookupError, RuntimeError):  # it cannot be linked here
                library = linking.load(objects, imports)
                self.disk_hits += 1
                return Executable(library, program, imports)
        return None

    def _compile(self, program: Program, identity: str, name: str) -> Executable:
        start = time.perf_counter()
        objects, imports = self._make_objects(program, name)
        library = linking.load(objects, imports)
        workers.dismiss()
        self.compiles += 1
        config.debug(f"{name}: compiled in {time.perf_counter() - start:.3f} s")
        if self.options.cache:
            disk_cache.store(self._key(identity), (objects, imports))
        return Executable(library, program, imports)

    def _make_objects(self, program: Program, name: str) -> tuple[list[bytes], Sequence[str]]:
        """Other threads compile each piece of the module as soon as it is written."""
        from lower.cpu import numpy_loops

        target, spare_threads = host.host_target(), runtime.threads() - 1
        sizes: dict[workers.Job, int] = {}

        def hand_over(text: str, level: int) -> None:
            jobs.append(job := jit.job(text, target, level))
            sizes[workers.start(job, spare_threads)] = len(text) * (1 + 2 * level)

        with workers.at_work() as jobs:
            runtime.prepare(self.store)
            calls = find_all(Extern, program.body)
            numpy_loops.prepare(numpy_loops.routine_symbol(s.routine, s.dtypes) for s in calls)
            from lower import context
            from lower.cpu.emit import emit
            from lower.pipeline import lower

            options = context.Options(subroutines=True, outline_from=context.OUTLINE_FROM)
            lowered = lower(program, target, options)
            log_lowering(name, lowered)
            with config.timed(name, "emit"):
                module = emit(lowered.loops, target, self.options.fastmath, hand_over)
            numpy_loops.prepare(module.imports)  # lowering may have chosen others
            with config.timed(name, "LLVM"):
                workers.take_part(sorted(jobs, key=sizes.__getitem__, reverse=True))
                gc.collect(0)  # it is due, and the other threads are still at work
                return [job.result() for job in jobs], module.imports
