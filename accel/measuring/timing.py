"""Timing several functions on one call, in turns, so that a busy machine slows all alike."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from time import perf_counter
from typing import Any, NamedTuple

from accel.measuring.copying import faithful_copy
from accel.measuring.matching import difference, largest_error

_SHORTEST_SAMPLE = 1e-3  # seconds; quicker calls are timed in batches
_LARGEST_BATCH = 200
_FEWEST_ROUNDS = 5


class Run(NamedTuple):
    result: Any
    args: Sequence[Any]  # as the call left them
    kwargs: Mapping[str, Any]
    seconds: float

    def difference_from(self, want: Run) -> str | None:
        return (
            difference(want.result, self.result)
            or difference(want.args, self.args, "args")
            or difference(want.kwargs, self.kwargs, "kwargs")
        )

    def error_from(self, want: Run) -> tuple[float, float]:
        """The largest, in the result or an argument: absolute and relative."""
        return largest_error(want[:3], self[:3])

    def changed(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether the call changed its copies of these arguments."""
        return difference((args, kwargs), (self.args, self.kwargs), exact=True) is not None


def run_on_copy(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Run:
    args, kwargs = faithful_copy((args, kwargs))
    start = perf_counter()
    result = function(*args, **kwargs)
    return Run(result, args, kwargs, perf_counter() - start)


def time_in_turns(
    functions: Sequence[Callable[..., Any]],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    mutates: bool,
    seconds: float,
    around_first: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> list[list[float]]:
    """Samples of each function's time per call. If it `mutates`, every call gets a new copy."""
    samples: list[list[float]] = [[] for _ in functions]
    shared = None if mutates else faithful_copy((args, kwargs))
    end = perf_counter() + seconds
    while len(samples[0]) < _FEWEST_ROUNDS or perf_counter() < end:
        for function, times in zip(functions, samples, strict=True):
            batch = int(_SHORTEST_SAMPLE / max(times[-1], 1e-9)) if times else 1
            batch = max(1, min(batch, _LARGEST_BATCH))
            calls = [shared or faithful_copy((args, kwargs)) for _ in range(batch)]
            with around_first() if times is samples[0] else nullcontext():
                start = perf_counter()
                for positional, keywords in calls:
                    function(*positional, **keywords)
                times.append((perf_counter() - start) / batch)
    return samples


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"
