"""What compiling leaves in memory. An exit would search all of it for cycles, several times."""

from __future__ import annotations

import atexit
import sys
from functools import cache

from accel import config
from lower.locks import COMPILER
from tracer.ir import expr


@cache
def forget_at_exit() -> None:
    atexit.register(forget)


def forget() -> None:
    """Empty the caches that have a size limit, since nothing can rely on what those hold."""
    if not COMPILER.acquire(blocking=False):  # a daemon thread is compiling
        return
    try:
        ours = [m for name, m in [*sys.modules.items()] if name.split(".")[0] in config.PACKAGES]
        for value in [value for module in ours if module for value in [*vars(module).values()]]:
            if type(value) is type(forget_at_exit) and value.cache_parameters()["maxsize"]:
                value.cache_clear()
        expr.sweep()
    finally:
        COMPILER.release()
