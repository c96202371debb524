"""Time accel against NumPy from 8 elements, or a workload's least, to ten times the usual size."""

import statistics
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from accel.timing import Run, format_seconds, run_on_copy
from bench import measure, options, report, targets
from bench.contenders import ACCEL, BASELINE, CONTENDERS, Entry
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
    points, sizes = [], None
    for scale in sorted(scales):
        try:
            args = workload.inputs(scale)
            if sizes == (sizes := _sizes(args)):
                continue
            want = run_on_copy(workload.function, args, {})
        except (ArithmeticError, LookupError, ValueError):  # the workload has no such size
            continue
        point = {"scale": scale, "elements": _elements((*args, *_parts(want.result)))}
        try:
            point |= _time(entries, args, want)
        except Exception as error:
            point["failure"] = measure.describe(error)
        points.append(point)
        del args, want
    return points


def _time(entries: dict[str, Entry], args: Sequence[Any], want: Run) -> Figures:
    seconds = checked_call(entries[ACCEL], args, want)
    if want.seconds > max(_LONG_CALL, _CLEAR_WIN * seconds):
        return {BASELINE: want.seconds, ACCEL: seconds}
    mutates = want.changed(args, {})
    samples = sample(
        {name: Call(entry, args, mutates) for name, entry in entries.items()}, _SECONDS
    )
    return {name: statistics.median(times) for name, times in samples.items()}


def _parts(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _sizes(args: Sequence[Any]) -> list[Any]:
    """What tells one size from another. An object may hide its size, so it equals no other."""
    numbers = (
        a for a in args if not isinstance(a, float | dict | list | tuple) and not callable(a)
    )
    return [a if isinstance(a, int) else getattr(a, "shape", object()) for a in numbers]


def _elements(values: Sequence[Any]) -> int:
    return max((value.size for value in values if isinstance(value, np.ndarray)), default=1)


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
