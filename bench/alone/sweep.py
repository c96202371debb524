"""Time each supported function alone in a kernel, and list those that are slower than NumPy.

Every core screens cases, on one thread each. What looks like a loss there is timed again, with
the machine to itself.
"""

import argparse
import fnmatch
import functools
import math
import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from accel import FallbackError, kernel
from bench.alone.cases import OPERANDS, Case, Function, arguments_for, caller, cases_of, rows
from tracer.building.lone import THREADED

# The first is compiled for. The time of each shows whether the next would take too long.
SIZES = (1000, 8, 30_000, 1_000_000, 10_000_000)
SLACK, OVERHEAD = 1.1, 1e-6  # the contract's
_SAMPLE = 50e-6  # seconds
_SPIN = 0.2  # seconds
_SHORT = 0.006  # seconds: the longest call for all but the first of the operands


class Timing(NamedTuple):
    case: Case
    size: int
    theirs: float
    ours: float
    is_compiled: bool

    @property
    def is_loss(self) -> bool:
        return self.ours > SLACK * self.theirs + OVERHEAD

    def __str__(self) -> str:
        row = ", ".join((*self.case, str(self.size), "compiled" if self.is_compiled else "NumPy"))
        times = f"{self.ours * 1e6:.1f} us against {self.theirs * 1e6:.1f}"
        return f"{row}: {self.theirs / self.ours:.2f}x, {times}" + ", a loss" * self.is_loss


def _sample(call: Function, args: Sequence[Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call(*args)
    return (time.perf_counter() - start) / repeats


def _race(best: Timing, plain: Function, fast: Any, args: Sequence[Any], seconds: float) -> Timing:
    """They take turns for as long as it looks like a loss, up to about so many seconds."""
    end = time.perf_counter() + max(seconds, 3 * min(best.ours, 2 * best.theirs))
    while best.is_loss and time.perf_counter() < end:
        repeats = max(1, int(_SAMPLE / best.theirs))
        ours, theirs = _sample(fast, args, repeats), _sample(plain, args, repeats)
        best = best._replace(ours=min(ours, best.ours), theirs=min(theirs, best.theirs))
    return best


def _undisturbed(best: Timing, fast: Any, args: Sequence[Any]) -> Timing:
    """BLAS's threads spin after NumPy's turn, on the cores that the kernel wants."""
    end = time.perf_counter() + _SPIN + 3 * best.ours
    while best.is_loss and time.perf_counter() < end:
        best = best._replace(ours=min(best.ours, _sample(fast, args, int(_SAMPLE / best.ours) + 1)))
    return best


def _is_left_to_numpy(fast: Any) -> bool:
    delegates = [getattr(variant, "delegate", None) for variant in fast.dispatcher.variants]
    return fast.dispatcher.plain in delegates


def timings(
    case: Case, sizes: Sequence[int], strict: bool, longest: float, seconds: float
) -> Iterator[Timing]:
    if not (arguments := arguments_for(case)):
        return
    plain, pace = caller(case), 0.0
    fast = kernel(plain, strict=strict)
    for size in sizes:
        if size > sizes[0] and pace * size > longest:
            return
        args, before = arguments(size), fast.cache_info()
        try:
            ours = _sample(fast, args)
        except (ArithmeticError, LookupError, ValueError, TypeError, FallbackError):
            continue
        is_compiled = fast.cache_info().fallbacks == before.fallbacks
        if size > sizes[0] and not is_compiled and _is_left_to_numpy(fast):
            if size >= THREADED:
                return
            pace = min(pace, ours / size)
            continue  # NumPy would be timed against itself
        # The first calls of a short function are slow, which would hide a loss.
        theirs = _sample(plain, args)
        for _ in range(3 if theirs < _SHORT / 3 else 0):
            theirs = min(theirs, _sample(plain, args, max(1, int(_SAMPLE / theirs))))
        if fast.cache_info().misses != before.misses:
            ours = _sample(fast, args)
        best = _race(Timing(case, size, theirs, ours, is_compiled), plain, fast, args, seconds)
        if seconds > _SHORT and is_compiled:
            best = _undisturbed(best, fast, args)
        pace = best.theirs / size if size >= sizes[0] else pace
        yield best


def _warm_up() -> None:
    """A process serves its first calls in Python."""
    warnings.simplefilter("ignore")
    _sample(kernel(lambda n: n), [1], 50)


def _start_worker() -> None:
    _warm_up()
    rows()  # loads the libraries whose threads are to be limited
    threadpool_limits(1)


def _screen(given: Any, name: str) -> list[Timing]:
    found: list[Timing] = []
    for case in (case for case in cases_of(name) if case.operands in given.operands):
        longest = given.longest if case.operands == OPERANDS[0] else _SHORT
        found += timings(case, given.sizes, given.strict, longest, 0.004)
    return found


def _confirmed(suspect: Timing, given: Any) -> Timing:
    sizes = [*dict.fromkeys((given.sizes[0], suspect.size))]
    found = timings(suspect.case, sizes, given.strict, math.inf, 0.1)
    return next((timing for timing in found if timing.size == suspect.size), suspect)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.alone", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these functions, as in 'fft.*'")
    parser.add_argument("--part", default="1/1", help="only one of so many parts of the functions")
    parser.add_argument("--operands", nargs="+", default=OPERANDS, metavar="DTYPE:ORDER")
    parser.add_argument("--sizes", nargs="+", default=SIZES, type=int)
    parser.add_argument("--longest", type=float, default=0.1, help="seconds that NumPy may take")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--strict", action="store_true", help="compile what NumPy would be left")
    parser.add_argument("--all", action="store_true", help="list the wins too, on one thread")
    given, start = parser.parse_args(), time.perf_counter()
    part, parts = map(int, given.part.split("/"))
    names = [n for n in rows() if any(fnmatch.fnmatchcase(n, x) for x in given.names or "*")]
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("ACCEL_CACHE_DIR", cache)
        with multiprocessing.get_context("spawn").Pool(given.jobs, _start_worker) as pool:
            screened = pool.imap(functools.partial(_screen, given), names[part - 1 :: parts])
            found = [timing for group in screened for timing in group]
        _warm_up()
        suspects, losses = sum(timing.is_loss for timing in found), 0
        for timing in (_confirmed(t, given) if t.is_loss else t for t in found):
            losses += timing.is_loss
            if timing.is_loss or given.all:
                print(timing, flush=True)
    compiled, seconds = sum(t.is_compiled for t in found), time.perf_counter() - start
    counts = f"{len(found)} cases, {compiled} of them compiled and {suspects} timed again"
    print(f"{losses} losses in {counts}; {seconds:.0f} s")
    return losses > 0
