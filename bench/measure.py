"""Measuring one workload.

All contenders are timed in one process, which lasts from workload to workload because the peers are
slow to import. accel's first calls get new processes of their own.
"""

import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from accel.measuring.timing import Run, run_on_copy
from bench import roofline
from bench.contenders import (
    ACCEL,
    BASELINE,
    CONTENDERS,
    FAST_MATH,
    ONE_THREAD,
    PEER_SETS,
    PEERS,
    PORTED_SETS,
    Entry,
    Refused,
    configure_peers,
    import_peer,
)
from bench.sampling import Call, checked_call, peak_bytes, sample, summarise
from bench.suite import WORKLOADS, Workload

Figures = dict[str, Any]  # as they go into the JSON; times are in seconds


@dataclass(frozen=True)
class Settings:
    scale: float = 1.0
    seconds: float = 1.0
    peers: tuple[str, ...] = ()
    peer_cache: Path = Path("build/peer-cache")


class Worker:
    """A process to run functions in. If it dies, the next call starts another."""

    def __init__(self) -> None:
        self.pool: ProcessPoolExecutor | None = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        if self.pool:
            self.pool.shutdown()

    def run(self, cache: str, function: Callable[..., Any], *args: Any) -> Any:
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.pool.submit(_with_cache, cache, function, *args).result()
        except BrokenProcessPool:
            self.pool = None
            raise


def _with_cache(folder: str, function: Callable[..., Any], *args: Any) -> Any:
    os.environ["ACCEL_CACHE_DIR"] = folder
    return function(*args)


def new_cache() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="accel-bench-")


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:200]


def measure(worker: Worker, workload: Workload, settings: Settings) -> Figures:
    with new_cache() as cache:
        try:
            first = {}
            for kind in ("first_call", "cached_first_call"):
                with Worker() as fresh:
                    first[kind] = fresh.run(cache, _first_call, workload, settings.scale)
            row = worker.run(cache, check_and_time, workload, settings)
        except Exception as error:
            return {"set": workload.group, "contenders": {ACCEL: {"failure": describe(error)}}}
    row["contenders"][ACCEL].update(first)
    return row


def warm(worker: Worker, workload: Workload, settings: Settings) -> Figures:
    """Compile and check the peers, which fills their caches."""
    with new_cache() as cache:
        return worker.run(cache, _check_peers, workload, settings)


def _first_call(workload: Workload, scale: float) -> float:
    args = workload.inputs(scale)
    start = time.perf_counter()
    CONTENDERS[ACCEL](workload, args).call(*args)
    return time.perf_counter() - start


def _check_peers(workload: Workload, settings: Settings) -> Figures:
    args = workload.inputs(settings.scale)
    return _peers(workload, args, run_on_copy(workload.function, args, {}), settings)[0]


def check_and_time(workload: Workload, settings: Settings) -> Figures:
    args = workload.inputs(settings.scale)
    want = run_on_copy(workload.function, args, {})
    figures, entries = {BASELINE: {}}, {BASELINE: CONTENDERS[BASELINE](workload, args)}
    # accel is checked twice, as a warm call takes another path.
    has_ports = bool(settings.peers) and workload.group in PORTED_SETS
    for name, checks in ((ACCEL, 2), (ONE_THREAD, 1), *[(FAST_MATH, 1)] * has_ports):
        try:
            entry = CONTENDERS[name](workload, args)
            for _ in range(checks):
                checked_call(entry, args, want)
            figures[name], entries[name] = {}, entry
        except Exception as error:
            figures[name] = {"failure": describe(error)}
    peer_figures, peer_entries = _peers(workload, args, want, settings)
    figures, entries = figures | peer_figures, entries | peer_entries

    mutates = want.changed(args, {})
    calls = {name: Call(entry, args, mutates) for name, entry in entries.items()}
    for name, times in sample(calls, settings.seconds).items():
        figures[name].update(summarise(times))
    row = {"set": workload.group, "contenders": figures}
    if workload.name in roofline.MEMORY_BOUND:
        row["roofline"] = roofline.measure(workload.name, args, want.result, settings.scale)
    for name in [name for name in calls if name not in (ONE_THREAD, FAST_MATH)]:
        figures[name]["peak_bytes"] = peak_bytes(calls[name])
    return row


def _peers(
    workload: Workload, args: tuple[Any, ...], want: Run, settings: Settings
) -> tuple[Figures, dict[str, Entry]]:
    """Each peer's figures so far, and the entries of those that gave NumPy's answer."""
    figures, entries = {}, {}
    if not settings.peers or workload.group not in PEER_SETS:
        return figures, entries
    cache = settings.peer_cache / str(settings.scale)  # so that each scale's first run is cold
    configure_peers(cache)
    for name in (n for n in settings.peers if workload.group in PORTED_SETS or n == "numba"):
        # What its first attempt found. Only that shows the cold time, and a refusal is not cached.
        key = f"{name}-{version(PEERS[name])}-{workload.name}.json"
        note = cache / "notes" / key
        first = json.loads(note.read_text()) if note.exists() else {}
        if "refused" in first:
            figures[name] = first
            continue
        figures[name], entry = _try_peer(name, workload, args, want)
        if entry:
            entries[name] = entry
            if "first_call" in first:
                figures[name] |= first | {"cached_first_call": figures[name]["first_call"]}
        if not first and (entry or figures[name].get("refused", "no port") != "no port"):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps(figures[name]))
    return figures, entries


def _try_peer(
    name: str, workload: Workload, args: tuple[Any, ...], want: Run
) -> tuple[Figures, Entry | None]:
    entry = None
    try:
        with warnings.catch_warnings(action="ignore"):
            import_peer(name)
            start = time.perf_counter()
            entry = CONTENDERS[name](workload, args)
            seconds = time.perf_counter() - start
            seconds += checked_call(entry, args, want, exact_types=False)
    except Refused as error:
        return {"refused": str(error)}, None
    except Exception as error:
        refused = entry and not entry.port and not isinstance(error, AssertionError)
        return {"refused" if refused else "failure": describe(error)}, None
    return {"port": entry.port, "first_call": seconds}, entry


def small_call(seconds: float) -> Figures:
    """Median times of `a * b + c` on 8 elements."""
    workload, args = WORKLOADS["multiply_add"], tuple(np.random.default_rng(0).random((3, 8)))
    entries = {name: CONTENDERS[name](workload, args) for name in (BASELINE, ACCEL)}
    checked_call(entries[ACCEL], args, run_on_copy(workload.function, args, {}))
    samples = sample({name: Call(entry, args, False) for name, entry in entries.items()}, seconds)
    return {name: statistics.median(times) for name, times in samples.items()}


def import_seconds(repeats: int = 5) -> float:
    """What `import accel` adds to `import numpy`, in a new process."""
    script = "import numpy, time; t = time.perf_counter(); import accel"
    command = [sys.executable, "-c", f"{script}; print(time.perf_counter() - t)"]
    return statistics.median(float(subprocess.check_output(command)) for _ in range(repeats))
