"""`accel info`: what kernels would run on, here."""

from __future__ import annotations

import os
import platform

from accel import config
from accel.caching import disk_cache
from accel.errors import GpuUnavailableError
from accel.measuring.memory import format_bytes
from accel.measuring.tables import Table
from accel.serving import gpu
from lower.cpu import host, system
from lower.cuda import driver

_PACKAGES = ("accel-kernel", "numpy", "llvmlite", "numba-cuda", "dask")


def describe_installation() -> Table:
    settings = [f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("ACCEL_")]
    rows = [
        ("CPU", _cpu()),
        ("Threads", f"{config.num_threads()} (usable cores: {system.usable_cores()})"),
        ("GPU", _gpu()),
        ("Python", f"{platform.python_version()} ({platform.python_implementation()})"),
        *((name, config.version_of(name) or "not installed") for name in _PACKAGES),
        ("Cache", _cache()),
        ("Settings", " ".join(settings) or "none"),
    ]
    return Table("accel", (), rows)


def _cpu() -> str:
    if reason := host.obstacle():
        return f"kernels run in NumPy: {reason}"
    target = config.get_host_target()
    caches = f"L1 {target.l1_bytes >> 10} KiB, L2 {target.l2_bytes >> 10} KiB"
    return f"{target.cpu} ({target.triple}), {target.vector_bits}-bit vectors, {caches}"


def _gpu() -> str:
    try:
        gpu.require_gpu()
    except GpuUnavailableError as error:
        return f"none; {error}"
    ordinal = driver.current_ordinal()
    return "CUDA device {}, compute capability {}.{}".format(
        ordinal, *driver.gpu(ordinal).capability
    )


def _cache() -> str:
    if (folder := disk_cache.folder()) is None:
        return "none, since this user has no home; set ACCEL_CACHE_DIR"
    count, size = disk_cache.usage()
    return f"{folder}: {count} files, {format_bytes(size)} of {format_bytes(disk_cache.MAX_BYTES)}"
