"""How much memory a call needs, beyond what was in use before it."""

from __future__ import annotations

import contextlib
import ctypes
import re
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from lower.cpu import runtime


def peak_bytes(call: Callable[[], object]) -> int:
    """Python's tracing is exact, but does not see compiled code's scratch.

    The system sees that, unless the allocator had the pages already; the runtime keeps much of it.
    """
    traced = 0

    def traced_call() -> object:
        nonlocal traced
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        result = call()
        traced = max(tracemalloc.get_traced_memory()[1] - before, runtime.empty_cache())
        return result

    was_tracing = tracemalloc.is_tracing()
    if not was_tracing:
        tracemalloc.start()
    try:
        return max(resident_peak(traced_call) or 0, traced)
    finally:
        if not was_tracing:
            tracemalloc.stop()


def resident_peak(call: Callable[[], object]) -> int | None:
    """Make the call, and say how much memory it made resident. Only Linux can tell."""
    runtime.empty_cache()
    with contextlib.suppress(AttributeError, OSError, TypeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
        before = _high_water_mark()
    except OSError:
        before = None
    result = call()
    peak = None if before is None else max(_high_water_mark() - before, 0)
    del result
    return peak


def _high_water_mark() -> int:
    found = re.search(rb"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_bytes())
    if found is None:
        raise OSError("the system reports no high-water mark")
    return 1024 * int(found[1])


def format_bytes(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= 0.9995 * scale:
            return f"{size / scale:.3g} {unit}"
    return f"{size:.0f} B"
