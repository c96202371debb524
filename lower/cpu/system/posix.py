"""What Linux and macOS have in common."""

from __future__ import annotations

import ctypes
import mmap
import os
import stat
import time

from lower.cpu.native.words import NULL, Symbol, Word, inline, stack

MACHINE = os.uname().machine.replace("arm64", "aarch64")


def libraries() -> tuple[ctypes.CDLL, ...]:
    return (ctypes.pythonapi,)  # it stands for the whole process


def map_pages(size: int) -> ctypes.Array[ctypes.c_char]:
    return (ctypes.c_char * size).from_buffer(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE))


def protect_as_code(pages: ctypes.Array[ctypes.c_char]) -> bool:
    size = ctypes.c_size_t(len(pages))
    return not ctypes.pythonapi.mprotect(pages, size, mmap.PROT_READ | mmap.PROT_EXEC)


def is_private(path: str, status: os.stat_result) -> bool:
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


# Native code

clock_gettime = Symbol("clock_gettime", "iw>i")
usleep = Symbol("usleep", "i>i")
sched_yield = Symbol("sched_yield", ">i")
fetestexcept = Symbol("fetestexcept", "i>i")
feclearexcept = Symbol("feclearexcept", "i>i")
feraiseexcept = Symbol("feraiseexcept", "i>i")
pthread_attr_init = Symbol("pthread_attr_init", "w>i")
pthread_attr_setstacksize = Symbol("pthread_attr_setstacksize", "ww>i")
pthread_attr_destroy = Symbol("pthread_attr_destroy", "w>i")
pthread_create = Symbol("pthread_create", "wwww>i")
pthread_join = Symbol("pthread_join", "ww>i")
pthread_mutex_init = Symbol("pthread_mutex_init", "ww>i")
pthread_mutex_lock = Symbol("pthread_mutex_lock", "w>i")
pthread_mutex_unlock = Symbol("pthread_mutex_unlock", "w>i")
pthread_cond_init = Symbol("pthread_cond_init", "ww>i")
pthread_cond_wait = Symbol("pthread_cond_wait", "ww>i")
pthread_cond_signal = Symbol("pthread_cond_signal", "w>i")

CLOCK_MONOTONIC = time.CLOCK_MONOTONIC
STACK_BYTES = 8 << 20  # macOS would give a thread 512 KiB, and musl 128
CONDITION = 64  # its offset in a monitor, after the largest mutex: macOS's

# <fenv.h>: invalid is bit 0; divide, overflow and underflow follow each other from this bit on.
FE_DIVIDE_BIT = 2 if MACHINE == "x86_64" else 1
FE_ALL = 1 | 7 << FE_DIVIDE_BIT


def nanoseconds() -> Word:
    now = stack(16)
    clock_gettime(CLOCK_MONOTONIC, now)
    return now[0] * 1_000_000_000 + now[1]


@inline
def read_flags() -> Word:
    raised = fetestexcept(FE_ALL)
    return raised >> FE_DIVIDE_BIT | (raised & 1) << 3


@inline
def write_flags(flags: Word) -> None:
    wanted = (flags & 7) << FE_DIVIDE_BIT | flags >> 3
    raised = fetestexcept(FE_ALL)  # seven times cheaper than changing them
    if raised & ~wanted:
        feclearexcept(raised & ~wanted)
    if wanted & ~raised:
        feraiseexcept(wanted & ~raised)


def start_thread(function: Word, argument: Word) -> Word:
    handle = stack(8)
    attributes = stack(64)
    pthread_attr_init(attributes)
    pthread_attr_setstacksize(attributes, STACK_BYTES)
    failed = pthread_create(handle, attributes, function, argument)
    pthread_attr_destroy(attributes)
    return NULL if failed else handle[0]


@inline
def join_thread(handle: Word) -> None:
    pthread_join(handle, NULL)


@inline
def yield_core() -> None:
    sched_yield()


@inline
def nap() -> None:
    usleep(50)


@inline
def create_monitor(monitor: Word) -> None:
    pthread_mutex_init(monitor, NULL)
    pthread_cond_init(monitor + CONDITION, NULL)


@inline
def enter_monitor(monitor: Word) -> None:
    pthread_mutex_lock(monitor)


@inline
def leave_monitor(monitor: Word) -> None:
    pthread_mutex_unlock(monitor)


@inline
def wait_in_monitor(monitor: Word) -> None:
    pthread_cond_wait(monitor + CONDITION, monitor)


@inline
def signal_monitor(monitor: Word) -> None:
    pthread_cond_signal(monitor + CONDITION)
