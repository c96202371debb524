"""The routines of our own, in the native language. They are built when a kernel first calls one.

Each is `i64 accel_<title>(ptr call, ...)` and gives a status, as the runtime's functions do.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module

from lower.cpu import jit, runtime
from lower.cpu.native import loader
from lower.cpu.runtime import state, storage
from lower.locks import COMPILER

# For each family of rows: the modules of its library, and the titles that those define.
_LIBRARIES = {
    "order": (
        "keys sorting partitioning distinct",
        "sort argsort select partition argpartition unique",
    ),
    "draws": ("guessing", "draw_in_parts"),
}


@cache
def _library(family: str) -> jit.Library:
    names, titles = map(str.split, _LIBRARIES[family])
    modules = state, storage, *(import_module(f"{__name__}.{name}") for name in names)
    exports = [f"accel_{title}" for title in titles]
    return loader.load(family, modules, exports, runtime.store(), level=1)


def address(name: str) -> int:
    family, _, title = name.partition(".")
    with COMPILER:
        return _library(family).address(f"accel_{title}")
