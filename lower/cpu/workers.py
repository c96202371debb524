"""Threads that make object code while Python goes on with other things.

Which thread does a job never shows in its result. A job never takes COMPILER, so whoever holds that
may wait for one. The threads end when no job is left, and a fork or an exit waits for them.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from lower.locks import COMPILER

_STACK_BYTES = 16 * 2**20  # code generation recurses
_SWITCH_SECONDS = 0.25e-3


class Job:
    """It is done by the first thread that gets to it, and again by the next if it raised."""

    def __init__(self, make: Callable[[], bytes], code: bytes | None = None) -> None:
        self._make, self.code = make, code
        self._lock = threading.RLock()  # a signal's handler may want the same code

    def result(self) -> bytes:
        with self._lock:
            if self.code is None:
                self.code = self._make()
            return self.code


_waiting: deque[Job] = deque()


class _Worker(threading.Thread):
    is_bystander = True  # see `tracer.traces.stores`
    has_work = True

    def run(self) -> None:
        while _waiting:
            with suppress(Exception):  # it is raised where the result is asked for
                _waiting.popleft().result()
        self.has_work = False


def _workers() -> list[_Worker]:
    return [t for t in threading.enumerate() if isinstance(t, _Worker) and t.is_alive()]


def start(job: Job, spare_threads: int) -> Job:
    """Leave it to another thread, if there is one to be had. Hold COMPILER."""
    if spare_threads > 0 and threading.main_thread().is_alive():  # or no exit would wait for it
        _waiting.append(job)
        if sum(worker.has_work for worker in _workers()) < spare_threads:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                _Worker(name="accel compiler", daemon=False).start()
            except RuntimeError:
                _withdraw(job)
            finally:
                threading.stack_size(usual)
    return job


def _withdraw(job: Job) -> bool:
    with suppress(ValueError):
        _waiting.remove(job)
        return True
    return False


def take_part(jobs: Sequence[Job]) -> None:
    """Do those that no other thread has begun, in this order."""
    for job in filter(_withdraw, jobs):
        job.result()


@contextmanager
def at_work() -> Iterator[list[Job]]:
    """For a block that keeps Python busy. The jobs in the list are dropped if it raises.

    A worker needs the GIL for a moment between LLVM's stages, and would wait 5 ms each time.
    """
    jobs: list[Job] = []
    usual = sys.getswitchinterval()
    try:
        sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
        yield jobs
    finally:
        sys.setswitchinterval(usual + 1e-7)  # it rounds down to microseconds
        for job in jobs:
            _withdraw(job)


def dismiss() -> None:
    """Wait for the threads to do all their jobs and end."""
    for worker in _workers():
        worker.join()


def _before_fork() -> None:
    COMPILER.acquire()
    dismiss()


if hasattr(os, "register_at_fork"):
    _release = COMPILER.release
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_release)
