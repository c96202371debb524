"""What this machine offers: its instruction set and caches, or why it cannot run our code."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module

from lower.cpu import system
from lower.cpu.native import probe
from lower.target import Target


@cache
def host_target() -> Target:
    """The CPU that this process runs on."""
    from lower.cpu import llvm

    cpu, features = llvm.describe_host()
    features = ",".join(filter(None, [features, *system.FEATURES]))
    return Target(system.TRIPLE, cpu, features, **system.cache_sizes())


@cache
def identity() -> str:
    """Text that differs between any two hosts whose Targets do. It seldom needs LLVM."""
    if not (cpu := system.describe_cpu()):
        return repr(host_target())
    # Under valgrind and other emulators the system describes a CPU that the process does not see.
    seen = import_module("numpy._core._multiarray_umath").__cpu_features__
    return repr((system.TRIPLE, cpu, seen, system.cache_sizes()))


@cache
def obstacle() -> str | None:
    """Why this process can run no compiled code, if it cannot."""
    if not system.IS_KNOWN:
        bits = sys.maxsize.bit_length() + 1
        return (
            f"accel cannot compile for this platform ({bits}-bit {sys.platform}, {system.MACHINE})"
        )
    if not probe.arrays_are_as_declared():
        return "accel needs CPython's usual layout of objects, which a free-threaded build lacks"
    if not system.make_executable(system.map_pages(1)):
        return "the system does not let this process make memory executable"
    return None
