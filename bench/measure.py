"""Measuring one workload. It gets new processes, so that first calls and peaks are its own."""

import contextlib
import ctypes
import multiprocessing
import os
import re
import statistics
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from accel.timing import Run, run_on_copy, time_in_turns
from bench.contenders import BASELINE, CONTENDERS
from bench.suite import Workload

_T = TypeVar("_T")
_WARM_UP_SCALE = 0.03


@dataclass(frozen=True)
class Measurement:
    """One contender on one workload. Times are in seconds."""

    median: float = 0.0
    spread: float = 0.0  # half the interquartile range, as a share of the median
    samples: int = 0
    first_call: float = 0.0  # in a new process with an empty cache, imports included
    peak_bytes: int | None = None  # resident during a call, beyond the inputs; Linux only
    failure: str | None = None


def measure(workload: Workload, scale: float, seconds: float) -> dict[str, Measurement]:
    with tempfile.TemporaryDirectory(prefix="accel-bench-") as cache:
        try:
            results = _in_new_process(cache, _check_and_time, workload, scale, seconds)
            for name, result in results.items():
                if result.failure is None:
                    peak = _in_new_process(cache, _peak_bytes, workload, scale, name)
                    results[name] = replace(result, peak_bytes=peak)
        except BrokenProcessPool:
            return dict.fromkeys(CONTENDERS, Measurement(failure="the process died"))
    return results


def _in_new_process(cache: str, function: Callable[..., _T], *args: Any) -> _T:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=_use_cache, initargs=(cache,)) as pool:
        return pool.submit(function, *args).result()


def _use_cache(folder: str) -> None:
    os.environ["ACCEL_CACHE_DIR"] = folder


def _check_and_time(workload: Workload, scale: float, seconds: float) -> dict[str, Measurement]:
    args = workload.inputs(scale)
    want = run_on_copy(workload.function, args, {})
    results, functions = {BASELINE: Measurement(first_call=want.seconds)}, {}
    for name, prepare in CONTENDERS.items():
        try:
            function = prepare(workload)
            if name != BASELINE:
                results[name] = Measurement(first_call=_checked_call(function, args, want))
                _checked_call(function, args, want)  # a warm call takes another path
            functions[name] = function
        except Exception as error:
            results[name] = Measurement(failure=f"{type(error).__name__}: {error}")
    mutates = want.changed(args, {})
    del want
    samples = time_in_turns(list(functions.values()), args, {}, mutates=mutates, seconds=seconds)
    for name, times in zip(functions, samples, strict=True):
        low, median, high = statistics.quantiles(times, method="inclusive")
        spread = (high - low) / 2 / median
        results[name] = replace(results[name], median=median, spread=spread, samples=len(times))
    return results


def _checked_call(function: Callable[..., Any], args: tuple[Any, ...], want: Run) -> float:
    got = run_on_copy(function, args, {})
    if wrong := got.difference_from(want):
        raise AssertionError(wrong)
    return got.seconds


def _peak_bytes(workload: Workload, scale: float, contender: str) -> int | None:
    # A small call loads the compiler first. A large one could leave scratch memory behind for the
    # measured call to use, and so hide it.
    function = CONTENDERS[contender](workload)
    function(*workload.inputs(scale * _WARM_UP_SCALE))
    args = workload.inputs(scale)
    with contextlib.suppress(AttributeError, OSError, TypeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets this process's high-water mark
        before = _high_water_mark()
    except OSError:
        return None
    function(*args)
    return max(_high_water_mark() - before, 0)


def _high_water_mark() -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    if found is None:
        raise OSError("the kernel reports no high-water mark")
    return 1024 * int(found[1])
