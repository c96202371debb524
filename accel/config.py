"""Options of a kernel, and settings of the process."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from lower.locks import COMPILER
from lower.target import Target

if TYPE_CHECKING:
    from tracer.ir.schedule import Pin

Device: TypeAlias = Literal["auto", "cpu", "cuda"]

# Our own. A wheel's build rewrites the modules' names, since there the other two lie in `accel`.
PACKAGES = tuple(sorted({m.partition(".")[0] for m in (__name__, "lower.locks", "tracer.ir")}))
_TOP = os.path.dirname(os.path.dirname(__file__))
FOLDERS = tuple(os.path.join(_TOP, name, "") for name in PACKAGES)

# For `accel run`.
before_serving: list[Callable[[], None]] = []  # each is called once, before a kernel's first call


class Options(NamedTuple):
    strict: bool = False
    device: Device = "auto"
    fastmath: bool = False
    cache: bool = True
    schedule: tuple[Pin, ...] = ()
    is_automatic: bool = False  # nobody asked for this kernel, so it gives no FallbackWarning


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")


def debug(message: str) -> None:
    if is_set("ACCEL_DEBUG"):
        print(f"accel: {message}", file=sys.stderr)


def debug_time(name: str, step: str, seconds: float) -> None:
    debug(f"{name}: {seconds * 1000:7.1f} ms  {step}")


@contextlib.contextmanager
def timed(name: str, step: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        debug_time(name, step, time.perf_counter() - start)


def debug_exception() -> None:
    """Show the exception that is being handled."""
    if is_set("ACCEL_DEBUG"):
        sys.excepthook(*sys.exc_info())


def get_host_target() -> Target:
    """The CPU that kernels are compiled for."""
    with COMPILER:
        from lower.cpu.host import host_target

        return host_target()


def set_num_threads(count: int | None) -> None:
    """Let each call use at most `count` threads, the calling one included.

    None restores the default: ACCEL_NUM_THREADS, or else one for each core that the process may
    use, up to OMP_NUM_THREADS. Results do not depend on the count.
    """
    if count is not None and operator.index(count) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {count}")
    with COMPILER:
        from lower.cpu import runtime

        runtime.set_threads(None if count is None else operator.index(count))


def num_threads() -> int:
    """The most threads that a call may use now."""
    with COMPILER:
        from lower.cpu import runtime

        return runtime.threads()


@functools.cache
def version_of(distribution: str) -> str | None:
    """None if it is not installed."""
    from importlib import metadata

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
