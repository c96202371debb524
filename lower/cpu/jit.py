"""From LLVM source to object code, and from object code to addresses in this process."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol, Self

from lower.cpu import elf
from lower.locks import COMPILER
from lower.target import Target

_STACK_BYTES = 16 * 2**20  # code generation recurses


class Library(Protocol):
    """Loaded code. Keep it alive for as long as any thread may run that code."""

    def address(self, name: str) -> int: ...


def compile_object(text: str, target: Target, level: int = 2) -> bytes:
    """Object code, which may be loaded in any process."""
    with COMPILER:
        from lower.cpu import llvm

        return llvm.translate(text, target, level)


def assembly(text: str, target: Target, level: int = 2) -> str:
    with COMPILER:
        from lower.cpu import llvm

        return llvm.translate(text, target, level, assembly=True).decode()


def link(code: bytes, symbols: Mapping[str, int]) -> Library:
    """Load code whose undefined symbols are among these or in the C library."""
    return elf.Library(code, symbols)


class Workers:
    """Threads that compile objects while this one goes on with a `with` block, and then helps.

    They end with the block, so a fork, which waits for COMPILER, never meets them.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._waiting: deque[Callable[[], None]] = deque()
        self._threads: list[threading.Thread] = []

    def compile(self, text: str, target: Target, level: int = 2) -> Callable[[], bytes]:
        """A function that gives the object code, once the block has ended."""
        from lower.cpu import llvm

        made: list[bytes] = []

        def job() -> None:
            with suppress(Exception):  # it is raised where the code is asked for
                made.append(llvm.translate(text, target, level))

        self._waiting.append(job)
        if sum(thread.is_alive() for thread in self._threads) < self._most:
            self._start()
        return lambda: made[0] if made else compile_object(text, target, level)

    def _start(self) -> None:
        self._threads.append(threading.Thread(target=self._work, name="accel compiler"))
        usual = threading.stack_size(_STACK_BYTES)
        try:
            with suppress(RuntimeError):  # there may be no thread to be had
                self._threads[-1].start()
        finally:
            threading.stack_size(usual)

    def _work(self) -> None:
        with suppress(IndexError):
            while True:
                self._waiting.popleft()()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        try:
            if kind is None:
                self._work()
        finally:
            self._waiting.clear()
            for thread in filter(threading.Thread.is_alive, self._threads):
                thread.join()
