"""Windows on x64."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import weakref
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_uint32, c_void_p
from functools import cache

from lower.cpu.native.words import NULL, Symbol, Word, inline, read_mxcsr, stack, write_mxcsr

# That of this Python, which may be emulated on another.
MACHINE = "x86_64" if "AMD64" in sys.version else "aarch64" if "ARM64" in sys.version else "x86"
TRIPLE = "x86_64-pc-windows-msvc-elf"
FEATURES = ()

_MEM_COMMIT_AND_RESERVE, _MEM_RELEASE = 0x3000, 0x8000
_PAGE_READWRITE, _PAGE_EXECUTE_READ = 0x04, 0x20
_THIS_PROCESS, _ITS_TOKEN = c_void_p(-1), c_void_p(-4)
_RELATION_CACHE, _INSTRUCTION_CACHE = 2, 1

_OWNER_AND_ACCESS_LIST, _TOKEN_USER = 0x5, 1
_ALLOWS, _INHERIT_ONLY = 0, 0x08
# To write or add data, delete children, change the list or the owner, or write in general.
_WRITE_RIGHTS = 0x2 | 0x4 | 0x40 | 0x40000 | 0x80000 | 0x10000000 | 0x40000000
_TRUSTED = {(5, 18), (5, 32, 544), (3, 4)}  # the system, administrators, whoever is the owner
_APP_CONTAINERS = 15  # their entries only narrow what a user may do

_library = cache(ctypes.CDLL)


def libraries() -> tuple[ctypes.CDLL, ...]:
    return ctypes.pythonapi, *map(_library, ("ucrtbase", "kernel32", "ntdll"))


def map_pages(size: int) -> ctypes.Array[ctypes.c_char]:
    """Not through `mmap`, whose views can never become executable."""
    kernel32 = _library("kernel32")
    kernel32.VirtualAlloc.restype = c_void_p
    start = kernel32.VirtualAlloc(None, c_size_t(size), _MEM_COMMIT_AND_RESERVE, _PAGE_READWRITE)
    if not start:
        raise MemoryError
    pages = (ctypes.c_char * size).from_address(start)
    release = weakref.finalize(pages, kernel32.VirtualFree, c_void_p(start), None, _MEM_RELEASE)
    release.atexit = False  # other threads may still be running the code
    return pages


def make_executable(pages: ctypes.Array[ctypes.c_char]) -> bool:
    kernel32, size = _library("kernel32"), c_size_t(len(pages))
    if not kernel32.VirtualProtect(pages, size, _PAGE_EXECUTE_READ, byref(c_uint32())):
        return False
    return bool(kernel32.FlushInstructionCache(_THIS_PROCESS, pages, size))


def describe_cpu() -> str:
    return os.environ.get("PROCESSOR_IDENTIFIER", "")  # its vendor, family, model and stepping


def cache_sizes() -> dict[str, int]:
    describe, size = _library("kernel32").GetLogicalProcessorInformation, c_uint32()
    describe(None, byref(size))
    records = ctypes.create_string_buffer(size.value)
    if not describe(records, byref(size)):
        return {}
    sizes: dict[str, int] = {}
    for relation, level, count, kind in struct.iter_unpack("<8xI4xB3xII4x", records):
        if relation == _RELATION_CACHE and kind != _INSTRUCTION_CACHE and level <= 3 and count:
            sizes.setdefault(f"l{level}_bytes", count)  # the first core is of the fastest kind
    return sizes


def usable_cores() -> int:
    """A mask covers one group of 64 cores, so only one that leaves some out is a limit."""
    ours, every = c_size_t(), c_size_t()
    _library("kernel32").GetProcessAffinityMask(_THIS_PROCESS, byref(ours), byref(every))
    return (ours.value != every.value and ours.value.bit_count()) or os.cpu_count() or 1


def is_private(path: str, status: os.stat_result) -> bool:
    advapi32, size = _library("advapi32"), c_uint32()
    advapi32.GetFileSecurityW(path, _OWNER_AND_ACCESS_LIST, None, 0, byref(size))
    descriptor = ctypes.create_string_buffer(size.value)
    if not advapi32.GetFileSecurityW(path, _OWNER_AND_ACCESS_LIST, descriptor, size, byref(size)):
        return False
    trusted = {*_TRUSTED, _user()}
    return all(who in trusted or who[0] == _APP_CONTAINERS for who in writers(descriptor.raw))


def writers(descriptor: bytes) -> Iterator[tuple[int, ...]]:
    """The owner in a self-relative security descriptor, and all whom it allows to write."""
    owner, access_list = struct.unpack_from("<4xI8xI", descriptor)
    if not (owner and access_list):
        yield 1, 0  # everyone
        return
    yield _identifier(descriptor, owner)
    (count,), entry = struct.unpack_from("<4xH", descriptor, access_list), access_list + 8
    for _ in range(count):
        kind, flags, size, rights = struct.unpack_from("<BBHI", descriptor, entry)
        if kind == _ALLOWS and rights & _WRITE_RIGHTS and not flags & _INHERIT_ONLY:
            yield _identifier(descriptor, entry + 8)
        entry += size


def _identifier(data: bytes, start: int) -> tuple[int, ...]:
    """S-1-5-32-544 is (5, 32, 544)."""
    authority = int.from_bytes(data[start + 2 : start + 8], "big")
    return authority, *struct.unpack_from(f"<{data[start + 1]}I", data, start + 8)


@cache
def _user() -> tuple[int, ...]:
    """The identifier comes after a pointer to it and a word of attributes."""
    user = ctypes.create_string_buffer(128)
    read = _library("advapi32").GetTokenInformation
    read(_ITS_TOKEN, _TOKEN_USER, user, len(user), byref(c_uint32()))
    return _identifier(user.raw, 16)


# Native code

QueryPerformanceCounter = Symbol("QueryPerformanceCounter", "w>i")
QueryPerformanceFrequency = Symbol("QueryPerformanceFrequency", "w>i")
CreateThread = Symbol("CreateThread", "wwwwiw>w")
WaitForSingleObject = Symbol("WaitForSingleObject", "wi>i")
CloseHandle = Symbol("CloseHandle", "w>i")
SwitchToThread = Symbol("SwitchToThread", ">i")
Sleep = Symbol("Sleep", "i>")
AcquireSRWLockExclusive = Symbol("AcquireSRWLockExclusive", "w>")
ReleaseSRWLockExclusive = Symbol("ReleaseSRWLockExclusive", "w>")
SleepConditionVariableSRW = Symbol("SleepConditionVariableSRW", "wwii>i")
WakeConditionVariable = Symbol("WakeConditionVariable", "w>")

INFINITE = -1
STACK_BYTES, ONLY_RESERVED = 8 << 20, 0x10000
CONDITION = 8  # its offset in a monitor
# In the register: invalid is bit 0; divide, overflow and underflow are bits 2 to 4.
MXCSR_FLAGS = 0b11101


def nanoseconds() -> Word:
    clock = stack(16)
    QueryPerformanceCounter(clock)
    QueryPerformanceFrequency(clock + 8)
    return clock[0] // clock[1] * 1_000_000_000 + clock[0] % clock[1] * 1_000_000_000 // clock[1]


def read_flags() -> Word:
    """Microsoft's `feraiseexcept` exists only in a header, so these two use the register."""
    raised = read_mxcsr() & MXCSR_FLAGS
    return raised >> 2 | (raised & 1) << 3


def write_flags(flags: Word) -> None:
    before = read_mxcsr()
    after = before & ~MXCSR_FLAGS | (flags & 7) << 2 | flags >> 3
    if after != before:
        write_mxcsr(after)


@inline
def ask_for_huge_pages(start: Word, size: Word) -> None:
    pass  # they take a privilege that users lack


@inline
def current_core() -> Word:
    return -1


@inline
def move_off_core(core: Word) -> None:
    pass  # a woken thread is given an idle core


@inline
def start_thread(function: Word, argument: Word) -> Word:
    return CreateThread(NULL, STACK_BYTES, function, argument, ONLY_RESERVED, NULL)


@inline
def join_thread(handle: Word) -> None:
    WaitForSingleObject(handle, INFINITE)
    CloseHandle(handle)


@inline
def yield_core() -> None:
    SwitchToThread()


@inline
def nap() -> None:
    Sleep(0)  # any longer sleep lasts a tick of 15 ms


@inline
def create_monitor(monitor: Word) -> None:
    monitor[0] = 0
    monitor[1] = 0


@inline
def enter_monitor(monitor: Word) -> None:
    AcquireSRWLockExclusive(monitor)


@inline
def leave_monitor(monitor: Word) -> None:
    ReleaseSRWLockExclusive(monitor)


@inline
def wait_in_monitor(monitor: Word) -> None:
    SleepConditionVariableSRW(monitor + CONDITION, monitor, INFINITE, 0)


@inline
def signal_monitor(monitor: Word) -> None:
    WakeConditionVariable(monitor + CONDITION)
