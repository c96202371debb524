"""Put `@kernel` on a NumPy function and get the same answers many times faster."""

from __future__ import annotations

from accel import threadpools as _threadpools
from accel.compare import Comparison, compare
from accel.config import get_host_target, set_num_threads
from accel.errors import FallbackError, FallbackWarning, GpuUnavailableError
from accel.kernel import CacheInfo, Kernel, clear_cache, kernel
from lower.errors import LayoutError
from lower.target import Target

__all__ = [
    "CacheInfo",
    "Comparison",
    "FallbackError",
    "FallbackWarning",
    "GpuUnavailableError",
    "Kernel",
    "LayoutError",
    "Target",
    "clear_cache",
    "compare",
    "get_host_target",
    "kernel",
    "set_num_threads",
]

_threadpools.announce()
