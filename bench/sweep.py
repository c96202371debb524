"""Time accel against NumPy from 8 elements, or a workload's least, to ten times the usual size."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np

from accel.measuring.timing import Run, format_seconds, run_on_copy
from bench import measure, options, report, targets
from bench.contenders import ACCEL, BASELINE, CONTENDERS
from bench.measure import Figures
from bench.sampling import Call, checked_call, sample
from bench.suite import Workload

SCALES = (4.7e-7, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0)  # the first gives the longest 8 elements
_SECONDS = 0.02  # of samples at each size
_LONG_CALL = 0.03  # seconds; from here on, one call of each settles a clear win
_CLEAR_WIN = 1.5


def sweep(workload: Workload, scales: Sequence[float]) -> list[Figures]:
    """One kernel serves all the sizes, smallest first, as it would in a program."""
    entries = {name: CONTENDERS[name](workload, ()) for name in (BASELINE, ACCEL)}
    points, sizes, mutates = [], None, True
    for scale in sorted(scales):
        # Copies would triple the memory of the largest size, so it trusts what the others showed.
        copy = mutates or scale <= 1
        try:
            args = workload.inputs(scale)
            if sizes == (sizes := list(_sizes(args))):
                continue
            want = (run_on_copy if copy else _run)(workload.function, args, {})
        except (ArithmeticError, LookupError, ValueError):  # the workload has no such size
            continue
        mutates = want.changed(args, {})
        arrays = [
            math.prod(size) for size in _sizes((args, want.result)) if isinstance(size, tuple)
        ]
        point = {"scale": scale, "elements": max(arrays or sizes or [1])}
        try:
            seconds = checked_call(entries[ACCEL], args, want, copy=copy)
            if want.seconds > max(_LONG_CALL, _CLEAR_WIN * seconds):
                point |= {BASELINE: want.seconds, ACCEL: seconds}
            else:
                calls = {name: Call(entry, args, mutates) for name, entry in entries.items()}
                point |= {name: median(times) for name, times in sample(calls, _SECONDS).items()}
        except Exception as error:
            point["failure"] = measure.describe(error)
        points.append(point)
        args = want = calls = None  # before the next size is made
    return points


def _run(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Run:
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return Run(result, args, kwargs, time.perf_counter() - start)


def _sizes(value: Any) -> Iterator[int | tuple[int, ...]]:
    """The shapes and the counts in a value, which tell one size of a workload from another."""
    if isinstance(value, np.ndarray | int):
        yield getattr(value, "shape", value)
    elif isinstance(value, tuple | list):
        for part in value:
            yield from _sizes(part)
    elif isinstance(value, dict):
        yield from _sizes(list(value.values()))
    elif hasattr(value, "__dict__") and not callable(value):
        yield from _sizes(vars(value))


def _line(name: str, points: list[Figures]) -> str:
    cells = []
    for p in points:
        if "failure" in p:
            cells.append(f"{p['elements']}: FAILED {p['failure']}")
        elif targets.is_slow(p):
            times = " against ".join(format_seconds(p[who]) for who in (ACCEL, BASELINE))
            cells.append(f"{p['elements']}: SLOW {times}")
        else:
            cells.append(f"{p['elements']}: {p[BASELINE] / p[ACCEL]:.1f}x")
    return f"{name:{report.NAME_WIDTH}}{'  '.join(cells)}"


def main() -> int:
    parser = options.new_parser("python -m bench.sweep", __doc__)
    parser.add_argument("--smallest", type=options.positive, default=SCALES[0], help="scale")
    parser.add_argument("--largest", type=options.positive, default=SCALES[-1], help="scale")
    given = options.parse(parser)
    out = options.table_stream(given)
    scales = [scale for scale in SCALES if given.smallest <= scale <= given.largest]
    results = {"machine": report.machine(), "sweep": {}}
    print("Elements in the largest array, and the speed-up over NumPy.\n", file=out)
    with measure.Worker() as worker, measure.new_cache() as cache:
        for workload in given.workloads:
            try:
                points = worker.run(cache, sweep, workload, scales)
            except Exception as error:
                points = [{"scale": 0, "elements": 0, "failure": measure.describe(error)}]
            results["sweep"][workload.name] = {str(point["scale"]): point for point in points}
            print(_line(workload.name, points), file=out, flush=True)
            options.save(given, results, final=False)
    print(f"\n{targets.sweep(results)}", file=out)
    options.save(given, results)
    return int(any("failure" in p for row in results["sweep"].values() for p in row.values()))


if __name__ == "__main__":
    sys.exit(main())
