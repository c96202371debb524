"""macOS, on Apple silicon and x86-64."""

from __future__ import annotations

import ctypes
import os

from lower.cpu.native.words import Word, inline
from lower.cpu.system import posix

# On ARM, Apple's convention also departs from the standard one for arguments that are variadic,
# narrower than 32 bits, or past the eighth. Our code passes none of those to code that is not ours.
TRIPLE = f"{posix.MACHINE}-unknown-none-elf"
FEATURES = ("+reserve-x18",) if posix.MACHINE == "aarch64" else ()


def make_executable(pages: ctypes.Array[ctypes.c_char]) -> bool:
    if is_allowed := posix.protect_as_code(pages):
        ctypes.pythonapi.sys_icache_invalidate(pages, ctypes.c_size_t(len(pages)))
    return is_allowed


def describe_cpu() -> str:
    brand = _sysctl("machdep.cpu.brand_string").decode(errors="replace")
    return brand and f"{brand} {_number('hw.cpufamily')}"


def cache_sizes() -> dict[str, int]:
    if sharers := _number("hw.perflevel0.cpusperl2"):
        # Those of the fastest cores. A cluster of them shares its L2, which may be the last level.
        l1, l2, l3 = (_number(f"hw.perflevel0.{name}cachesize") for name in ("l1d", "l2", "l3"))
        sizes = l1, l2 // sharers, l3 or l2
    else:
        sizes = _number("hw.l1dcachesize"), _number("hw.l2cachesize"), _number("hw.l3cachesize")
    found = {f"l{level}_bytes": size for level, size in enumerate(sizes, 1)}
    found["line_bytes"] = _number("hw.cachelinesize")
    return {name: size for name, size in found.items() if size}


def usable_cores() -> int:
    """Efficiency cores are left out: a job would end only when the slowest had done its chunk."""
    levels = [f"hw.perflevel{number}" for number in range(_number("hw.nperflevels"))]
    fast = [level for level in levels if not _sysctl(f"{level}.name").startswith(b"Efficiency")]
    return sum(_number(f"{level}.logicalcpu") for level in fast) or os.cpu_count() or 1


def _sysctl(name: str) -> bytes:
    """Empty if this release has no such value."""
    value, size = ctypes.create_string_buffer(256), ctypes.c_size_t(256)
    failed = ctypes.pythonapi.sysctlbyname(
        name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return b"" if failed else value.raw[: size.value]


def _number(name: str) -> int:
    return int.from_bytes(_sysctl(name), "little")


# Native code


@inline
def ask_for_huge_pages(start: Word, size: Word) -> None:
    pass  # there are none


@inline
def current_core() -> Word:
    return -1


@inline
def move_off_core(core: Word) -> None:
    pass  # a thread has no say in where it runs
