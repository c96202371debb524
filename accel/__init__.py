"""Put `@kernel` on a NumPy function and get the same answers many times faster."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from accel.calling import threadpools as _threadpools
from accel.compare import Comparison, compare
from accel.config import get_host_target, set_num_threads
from accel.errors import FallbackError, FallbackWarning, GpuUnavailableError
from accel.kernel import CacheInfo, Kernel, clear_cache, kernel
from lower.errors import LayoutError
from lower.locks import COMPILER as _COMPILER
from lower.target import Target

if TYPE_CHECKING:
    from accel.language.funcs import Func, Input, Param, RDom, Var
    from lower.layout.register import RegisterLayout, local, spatial
    from lower.layout.shared import SharedLayout

# These need NumPy and the IR, so each is imported when it is first used.
_LAZY = {
    **dict.fromkeys(("Func", "Input", "Param", "RDom", "Var"), "accel.language.funcs"),
    **dict.fromkeys(("RegisterLayout", "local", "spatial"), "lower.layout.register"),
    "SharedLayout": "lower.layout.shared",
}

__all__ = [
    "CacheInfo",
    "Comparison",
    "FallbackError",
    "FallbackWarning",
    "Func",
    "GpuUnavailableError",
    "Input",
    "Kernel",
    "LayoutError",
    "Param",
    "RDom",
    "RegisterLayout",
    "SharedLayout",
    "Target",
    "Var",
    "clear_cache",
    "compare",
    "get_host_target",
    "kernel",
    "local",
    "set_num_threads",
    "spatial",
]

_threadpools.announce()

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _COMPILER:
            return getattr(importlib.import_module(_LAZY[name]), name)

    def __dir__():
        return sorted({*globals(), *_LAZY})
