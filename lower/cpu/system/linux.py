"""Linux, on x86-64 and AArch64."""

from __future__ import annotations

import math
import os

from lower.cpu.native.words import Symbol, Word, inline, stack
from lower.cpu.system import posix

TRIPLE = f"{posix.MACHINE}-unknown-linux-gnu"
FEATURES = ()

_CACHES = "/sys/devices/system/cpu/cpu0/cache"
_X86_FACTS = ("vendor_id", "cpu family", "model", "stepping", "flags")
_ARM_FACTS = ("CPU implementer", "CPU variant", "CPU part", "Features")
_UNITS = {"K": 1 << 10, "M": 1 << 20}

# The kernel brings the instruction cache up to date when a page first becomes executable.
make_executable = posix.protect_as_code


def describe_cpu() -> str:
    first_core = _read("/proc/cpuinfo", 1 << 14).partition("\n\n")[0]
    lines = {line.split(":")[0].strip(): line for line in first_core.splitlines()}
    for facts in _X86_FACTS, _ARM_FACTS:
        if all(fact in lines for fact in facts):
            return "\n".join(lines[fact] for fact in facts)
    return ""


def cache_sizes(folder: str = _CACHES) -> dict[str, int]:
    sizes = {}
    for index in range(4):
        level, kind, size = (_read(f"{folder}/index{index}/{n}") for n in ("level", "type", "size"))
        holds_data = level in ("1", "2", "3") and kind != "Instruction"
        if holds_data and size[:-1].isdigit() and int(size[:-1]):
            sizes[f"l{level}_bytes"] = int(size[:-1]) * _UNITS.get(size[-1], 1 << 10)
    return sizes


def usable_cores() -> int:
    """Within the affinity mask and the container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)  # other kinds of Unix come here too
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, math.ceil(min(cores, cpu_quota())))


def cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> float:
    """The tightest quota, in cores, on this process's control group or one above it."""
    quotas = [math.inf]
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # In version 1 the folder is "cpu", or has a link of that name.
        top = os.path.join(root, "cpu") if controllers else root
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        parts = [part for part in path.split("/") if part]
        for depth in range(len(parts) + 1):
            folder = os.path.join(top, *parts[:depth])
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


# Native code

madvise = Symbol("madvise", "wwi>i")
sched_getcpu = Symbol("sched_getcpu", ">i")
sched_getaffinity = Symbol("sched_getaffinity", "iww>i")
sched_setaffinity = Symbol("sched_setaffinity", "iww>i")
MADV_HUGEPAGE = 14
MASK_BYTES = 128


@inline
def ask_for_huge_pages(start: Word, size: Word) -> None:
    madvise(start, size, MADV_HUGEPAGE)


@inline
def current_core() -> Word:
    return sched_getcpu()


def move_off_core(core: Word) -> None:
    """Taking a core out of the affinity mask moves the thread at once. It is then put back."""
    mask = stack(MASK_BYTES)
    if core < 0 or sched_getcpu() != core or sched_getaffinity(0, MASK_BYTES, mask):
        return
    allowed = mask[core // 64]
    mask[core // 64] = allowed & ~(1 << core % 64)
    if not sched_setaffinity(0, MASK_BYTES, mask):
        mask[core // 64] = allowed
        sched_setaffinity(0, MASK_BYTES, mask)
