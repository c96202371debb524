"""Checking and timing contenders on one set of arguments, in this process."""

import contextlib
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from accel.measuring.copying import faithful_copy
from accel.measuring.memory import resident_peak
from accel.measuring.timing import Run
from bench.contenders import Entry

_SHORTEST_SAMPLE = 1e-3  # seconds; quicker calls are timed in batches
_LARGEST_BATCH = 200
_LONG_CALL = 0.03  # seconds; waking threads and filling caches are lost in it
_LOOK, _LONGEST_PAUSE = 1e-3, 0.25


class Call:
    """An entry with its arguments. If the workload `mutates` them, each call gets new ones."""

    def __init__(self, entry: Entry, args: Sequence[Any], mutates: bool) -> None:
        self.entry, self.args, self.mutates = entry, args, mutates
        self.shared = None if mutates else entry.convert(args)

    def own_args(self) -> Sequence[Any]:
        return self.entry.convert(faithful_copy(self.args)) if self.mutates else self.shared

    def time(self, batch: int = 1) -> float:
        """Seconds for each call, freeing its result included."""
        call, calls = self.entry.call, [self.own_args() for _ in range(batch)]
        with self.entry.setting():
            start = time.perf_counter()
            for args in calls:
                call(*args)
            return (time.perf_counter() - start) / batch


def checked_call(
    entry: Entry, args: Sequence[Any], want: Run, exact_types: bool = True, copy: bool = True
) -> float:
    """The seconds that one call takes. Raises unless its result and its writes are NumPy's."""
    args = faithful_copy(args) if copy else args
    own = entry.convert(args)
    with entry.setting():
        start = time.perf_counter()
        result = entry.call(*own)
        seconds = time.perf_counter() - start
    result = entry.collect(result, args)
    got = Run(result if exact_types else typed_like(want.result, result), args, {}, seconds)
    if wrong := got.difference_from(want):
        raise AssertionError(wrong)
    return seconds


def typed_like(want: Any, got: Any) -> Any:
    """A peer's result in NumPy's containers and scalar types. Arrays keep their own dtypes."""
    if isinstance(want, tuple | list):
        return type(want)(typed_like(*pair) for pair in zip(want, got, strict=True))
    if isinstance(want, dict):
        return {key: typed_like(item, got[key]) for key, item in want.items()}
    if isinstance(want, np.ndarray):
        return np.asarray(got)
    return got if want is None else type(want)(np.asarray(got).item())


def wait_until_idle() -> None:
    """Thread pools spin after a call, BLAS's for longest, and would take a core from the next."""
    end = time.perf_counter() + _LONGEST_PAUSE
    while time.perf_counter() < end and _others_are_running():
        time.sleep(_LOOK)


def _others_are_running() -> bool:
    if tasks := list(Path("/proc/self/task").glob("*/stat")):
        running = 0
        for task in tasks:
            with contextlib.suppress(OSError):  # the thread has ended
                running += task.read_text().rpartition(") ")[2].startswith("R")
        return running > 1
    before = time.process_time()
    time.sleep(10 * _LOOK)
    return time.process_time() - before > 2 * _LOOK


def sample(calls: Mapping[str, Call], seconds: float) -> dict[str, list[float]]:
    """Times per call, taken in turns until each contender has had its share of the seconds."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    spent = dict.fromkeys(calls, 0.0)

    def needs_more(name: str) -> bool:
        times = samples[name]
        fewest = 3 if times and min(times) > _LONG_CALL else 7
        return len(times) < fewest or spent[name] < seconds / len(calls)

    while waiting := [name for name in calls if needs_more(name)]:
        for name in waiting:
            start, times = time.perf_counter(), samples[name]
            wait_until_idle()
            estimate = min(times, default=0.0)
            if estimate < _LONG_CALL:
                estimate = calls[name].time()  # a warm-up, unless it turns out not to need one
            if estimate > _LONG_CALL and not times:
                times.append(estimate)
            else:
                batch = min(int(_SHORTEST_SAMPLE / max(estimate, 1e-9)), _LARGEST_BATCH)
                times.append(calls[name].time(max(batch, 1)))
            spent[name] += time.perf_counter() - start
    return samples


def summarise(times: Sequence[float]) -> dict[str, Any]:
    """The spread is half the interquartile range, as a share of the median."""
    low, median, high = statistics.quantiles(times, method="inclusive")
    return {"median": median, "spread": (high - low) / 2 / median, "samples": len(times)}


def peak_bytes(call: Call) -> int | None:
    """What a call makes resident beyond its inputs, scratch memory included. Linux only."""
    args = call.own_args()
    with call.entry.setting():
        return resident_peak(lambda: call.entry.call(*args))
