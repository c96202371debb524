"""What native code uses of the C library, on every system."""

from __future__ import annotations

from lower.cpu.native.words import Symbol

malloc = Symbol("malloc", "w>w")
calloc = Symbol("calloc", "ww>w")
free = Symbol("free", "w>")
memset = Symbol("memset", "wiw>w")
memcpy = Symbol("memcpy", "www>w")
memmove = Symbol("memmove", "www>w")
memcmp = Symbol("memcmp", "www>i")
