"""What this machine offers: its instruction set, its caches and its share of the cores."""

from __future__ import annotations

import math
import os
from functools import cache
from importlib import import_module

from lower.target import Target

_CACHES = "/sys/devices/system/cpu/cpu0/cache"
_CPU_FACTS = ("vendor_id", "cpu family", "model", "stepping", "flags")  # Linux on x86
_UNITS = {"K": 1 << 10, "M": 1 << 20}


@cache
def host_target() -> Target:
    """The CPU that this process runs on."""
    from lower.cpu import llvm

    triple, cpu, features = llvm.describe_host()
    return Target(triple, cpu, features, **cache_sizes())


@cache
def identity() -> str:
    """Text that differs between any two hosts whose Targets do. It seldom needs LLVM."""
    first_core = _read("/proc/cpuinfo", 1 << 14).partition("\n\n")[0]
    facts = [line for line in first_core.splitlines() if line.split(":")[0].strip() in _CPU_FACTS]
    # Under valgrind and other emulators the kernel describes a CPU that the process does not see.
    seen = import_module("numpy._core._multiarray_umath").__cpu_features__
    if len(facts) < len(_CPU_FACTS):
        return repr(host_target())
    return repr((facts, seen, cache_sizes()))


def cache_sizes(folder: str = _CACHES) -> dict[str, int]:
    """Target's cache fields, for the levels that the system describes."""
    sizes = {}
    for index in range(4):
        level, kind, size = (_read(f"{folder}/index{index}/{n}") for n in ("level", "type", "size"))
        holds_data = level in ("1", "2", "3") and kind != "Instruction"
        if holds_data and size[:-1].isdigit() and int(size[:-1]):
            sizes[f"l{level}_bytes"] = int(size[:-1]) * _UNITS.get(size[-1], 1 << 10)
    return sizes


def usable_cores() -> int:
    """The cores that the affinity mask and the container's quota let this process keep busy."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, math.ceil(min(cores, cpu_quota())))


def cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> float:
    """The tightest quota, in cores, on this process's control group or one above it."""
    quotas = [math.inf]
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        parts = [part for part in path.split("/") if part]
        for depth in range(len(parts) + 1):
            folder = os.path.join(root, controllers, *parts[:depth])
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            words = " ".join(_read(f"{folder}/{name}") for name in files).split()
            if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
                quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def _read(path: str, limit: int = -1) -> str:
    try:
        with open(path) as file:
            return file.read(limit).strip()
    except (OSError, ValueError):
        return ""
