"""What native code uses of the C library."""

from __future__ import annotations

import os
import sys
import time

from lower.cpu.native.words import Symbol

malloc = Symbol("malloc", "w>w")
calloc = Symbol("calloc", "ww>w")
free = Symbol("free", "w>")
memset = Symbol("memset", "wiw>w")
memcpy = Symbol("memcpy", "www>w")
memcmp = Symbol("memcmp", "www>i")
madvise = Symbol("madvise", "wwi>i")
clock_gettime = Symbol("clock_gettime", "iw>i")
usleep = Symbol("usleep", "i>i")
sched_yield = Symbol("sched_yield", ">i")
fetestexcept = Symbol("fetestexcept", "i>i")
feclearexcept = Symbol("feclearexcept", "i>i")
feraiseexcept = Symbol("feraiseexcept", "i>i")
pthread_create = Symbol("pthread_create", "wwww>i")
pthread_join = Symbol("pthread_join", "ww>i")
pthread_mutex_init = Symbol("pthread_mutex_init", "ww>i")
pthread_mutex_lock = Symbol("pthread_mutex_lock", "w>i")
pthread_mutex_unlock = Symbol("pthread_mutex_unlock", "w>i")
pthread_cond_init = Symbol("pthread_cond_init", "ww>i")
pthread_cond_wait = Symbol("pthread_cond_wait", "ww>i")
pthread_cond_signal = Symbol("pthread_cond_signal", "w>i")

CLOCK_MONOTONIC = getattr(time, "CLOCK_MONOTONIC", 1)
MADV_HUGEPAGE = 14 if sys.platform == "linux" else 0  # elsewhere 0 is the default advice

# <fenv.h>: invalid is bit 0; divide, overflow and underflow follow each other from this bit on.
FE_DIVIDE_BIT = 2 if hasattr(os, "uname") and os.uname().machine == "x86_64" else 1
