"""The routines of our own, in the native language. Each is built when a kernel first needs it.

Each is `i64 accel_<title>(ptr call, ...)` and gives a status, as the runtime's functions do.
"""

from __future__ import annotations

from functools import cache
from importlib import import_module

from lower.cpu import runtime
from lower.cpu.native import loader
from lower.locks import COMPILER

# For each family of rows, the modules that define them.
_MODULES = {"order": "keys sorting partitioning distinct", "draws": "guessing"}


@cache
def _native(name: str) -> loader.Native:
    family, _, title = name.partition(".")
    own = [import_module(f"{__name__}.{module}") for module in _MODULES[family].split()]
    return loader.Native(name, lambda: own, [f"accel_{title}"], level=1)


def prepare(name: str) -> None:
    """Have another thread make the code for `address`, unless it is there."""
    with COMPILER:
        _native(name).prepare(runtime.store(), runtime.threads() - 1)


def address(name: str) -> int:
    with COMPILER:
        return _native(name).load(runtime.store()).address(f"accel_{name.partition('.')[2]}")
