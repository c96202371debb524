"""The routines of our own, in the native language. They are built when a kernel first calls one.

Each is `i64 accel_<title>(ptr call, ...)` and gives a status, as the runtime's functions do.
"""

from __future__ import annotations

from functools import cache

from lower.cpu import jit, runtime
from lower.cpu.native import loader
from lower.cpu.routines import keys, partitioning, sorting
from lower.cpu.runtime import state, storage
from lower.locks import COMPILER

_MODULES = (state, storage, keys, sorting, partitioning)
_EXPORTS = ("accel_sort", "accel_argsort", "accel_select", "accel_partition", "accel_argpartition")


@cache
def _library() -> jit.Library:
    return loader.load("routines", _MODULES, _EXPORTS, runtime.store(), level=1)


def address(title: str) -> int:
    with COMPILER:
        return _library().address(f"accel_{title}")
