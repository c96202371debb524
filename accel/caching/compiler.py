"""From a traced program to loaded code, by way of the caches. Call it while holding COMPILER."""

from __future__ import annotations

import contextlib
import gc
import io
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from accel import config
from accel.caching import disk_cache
from accel.config import Options
from lower.cpu import abi, host, jit, runtime
from lower.cpu.linking import LoadedPieces, Piece
from lower.cpu.portable import Executable
from tracer.ir.program import Program

if TYPE_CHECKING:
    from lower.pipeline import Lowered


def log_lowering(name: str, lowered: Lowered) -> None:
    if config.is_set("ACCEL_DEBUG"):
        for step, seconds in lowered.seconds:
            config.debug_time(name, step, seconds)
        config.debug(f"{name}: lowered to\n{lowered.report()}")


def _runtime_key(part: str) -> str:
    return disk_cache.key(part, host.identity())


class Compiler:
    """The code of one kernel and of its regions."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.compiles = 0
        self.disk_hits = 0
        self._loaded: dict[str, Executable] = {}
        self._identities: dict[Program, str] = {}

    def executable(self, program: Program, name: str) -> Executable:
        identity = self.identity(program)
        if not self.adopt(program, identity, name):
            self._loaded[identity] = Executable(self._compile(program, identity, name), program)
        return self._loaded[identity]

    def identity(self, program: Program) -> str:
        if program not in self._identities:
            from tracer.ir.digest import digest

            self._identities[program] = digest(program)
        return self._identities[program]

    def adopt(self, program: Program, identity: str, name: str) -> bool:
        """Whether there is code for the program with this digest, in memory or on disk."""
        if identity not in self._loaded:
            if not (library := self._from_disk(identity)):
                return False
            config.debug(f"{name}: loaded from the disk cache")
            self._loaded[identity] = Executable(library, program)
        self._identities[program] = identity
        return True

    def keep(self, name: str, compile_it: Callable[[], bytes]) -> bytes:
        """The object code of a part of the runtime."""
        if not self.options.cache:
            return compile_it()
        key = _runtime_key(name)
        if found := disk_cache.load(key):
            return found[0]
        code = compile_it()
        disk_cache.store(key, code, {})
        return code

    def _key(self, identity: str) -> str:
        return disk_cache.key(identity, host.identity(), f"fastmath={self.options.fastmath}")

    def _from_disk(self, identity: str) -> jit.Library | None:
        if self.options.cache and (found := disk_cache.load(self._key(identity))):
            code, meta = found
            runtime.symbols(self.keep)
            with contextlib.suppress(LookupError, RuntimeError):  # it cannot be linked here
                objects = io.BytesIO(code)
                pieces = [Piece(objects.read(size), names) for size, names in meta["pieces"]]
                library = LoadedPieces(pieces, meta["imports"])
                self.disk_hits += 1
                return library
        return None

    def _lacks_runtime(self) -> bool:
        if runtime.is_loaded():
            return False
        return not (self.options.cache and disk_cache.load(_runtime_key(runtime.NAME)))

    def _compile(self, program: Program, identity: str, name: str) -> jit.Library:
        start, spare_threads = time.perf_counter(), runtime.threads() - 1
        target = host.host_target()
        shared: list[tuple[Callable[[], bytes], Sequence[str]]] = []

        def hand_over(text: str, tasks: Sequence[str]) -> None:
            shared.append((workers.compile(text, target), tasks))

        with jit.Workers(max(spare_threads, 1)) as workers:
            runtime_code = runtime.build(workers) if self._lacks_runtime() else None
            from lower.cpu.emit import emit
            from lower.pipeline import lower

            lowered = lower(program, target)
            log_lowering(name, lowered)
            with config.timed(name, "emit"):
                sharing = hand_over if spare_threads else None
                module = emit(lowered.loops, target, self.options.fastmath, sharing)
            with config.timed(name, "LLVM"):
                main = Piece(jit.compile_object(module.text, target), [abi.KERNEL])
            gc.collect(0)  # it is due, and the other threads are still at work
        runtime.symbols(self.keep, runtime_code)
        pieces = [*[Piece(code(), tasks) for code, tasks in shared], main]
        library = LoadedPieces(pieces, module.imports)
        self.compiles += 1
        config.debug(f"{name}: compiled in {time.perf_counter() - start:.3f} s")
        if self.options.cache:
            meta = {"imports": module.imports, "pieces": [(len(c), names) for c, names in pieces]}
            disk_cache.store(self._key(identity), b"".join([p.code for p in pieces]), meta)
        return library
