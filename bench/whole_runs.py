"""Time whole runs of a script, each in a new process: plain, decorated, and under `--auto`.

Each workload is scaled until its calls take NumPy the given time. A run includes Python's start,
all imports, making the inputs, and compiling. Each figure is from the median of several runs.
Those in brackets leave out what every run spends on importing the workload's own libraries and
making its inputs.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median_low
from typing import NamedTuple

from bench import options, suite

ROOT = Path(__file__).parent.parent
_MOST_SCALE = 10  # for the sake of memory; beyond it the script calls again
_SCRIPT = """\
import time
start = time.perf_counter()
from {module} import {name} as function, {inputs} as inputs
calls = [inputs({scale}) for _ in range({calls})]
print(time.perf_counter() - start)
{decorate}
for args in calls:
    function(*args)
"""
_DECORATE = "from accel import kernel\nfunction = kernel(function)"


class Run(NamedTuple):
    seconds: float
    without_setup: float


def measure(workload: suite.Workload, seconds: float, auto: bool, repeats: int) -> dict[str, Run]:
    factor = seconds / _seconds_of(workload, 1.0)
    scale = min(factor, _MOST_SCALE)
    factor = scale * seconds / _seconds_of(workload, scale)  # work grows only about linearly
    calls = int(factor // _MOST_SCALE) + 1
    names = {"module": workload.function.__module__, "inputs": workload.inputs.__name__}
    parts = {**names, "name": workload.name, "scale": factor / calls, "calls": calls}
    with tempfile.TemporaryDirectory(prefix="accel-bench-") as scratch:
        plain, decorated = Path(scratch, "plain.py"), Path(scratch, "decorated.py")
        plain.write_text(_SCRIPT.format(**parts, decorate=""))
        decorated.write_text(_SCRIPT.format(**parts, decorate=_DECORATE))
        ways: dict[str, tuple[list[str | Path], str]] = {
            "NumPy": ([plain], "none"),
            "empty cache": ([decorated], "cache"),
            "warm cache": ([decorated], "cache"),
        }
        if auto:
            ways["--auto"] = ["-m", "accel", "run", "--auto", plain], "auto"
        rounds = [
            {way: _run(argv, f"{scratch}/{cache}{k}") for way, (argv, cache) in ways.items()}
            for k in range(repeats)
        ]
    return {way: median_low(runs[way] for runs in rounds) for way in ways}


def _seconds_of(workload: suite.Workload, scale: float) -> float:
    args = workload.inputs(scale)
    start = time.perf_counter()
    workload.function(*args)
    return time.perf_counter() - start


def _run(argv: list[str | Path], cache: str) -> Run:
    settings = os.environ | {"ACCEL_CACHE_DIR": cache, "PYTHONPATH": str(ROOT)}
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *argv], env=settings, capture_output=True, check=True)
    seconds = time.perf_counter() - start
    return Run(seconds, seconds - float(done.stdout.split()[0]))


def speedups(runs: dict[str, Run]) -> dict[str, tuple[float, float]]:
    whole, own = runs["NumPy"]
    return {way: (whole / run[0], own / run[1]) for way, run in runs.items() if way != "NumPy"}


def _row(name: str, figures: dict[str, tuple[float, float]]) -> str:
    return f"{name:22}" + "".join(
        f"  {way} {a:5.2f}x ({b:5.2f}x)" for way, (a, b) in figures.items()
    )


def main() -> int:
    parser = options.new_parser("python -m bench.whole_runs", __doc__)
    parser.add_argument("--seconds", type=options.positive, default=1.0, help="of NumPy, for each")
    parser.add_argument("--auto", action="store_true", help="also run the plain script under that")
    parser.add_argument("--repeats", type=int, choices=range(1, 10), default=3, metavar="N")
    parser.set_defaults(names=["applications"])
    given = options.parse(parser)
    out, rows = options.table_stream(given), {}
    for workload in given.workloads:
        rows[workload.name] = measure(workload, given.seconds, given.auto, given.repeats)
        print(_row(workload.name, speedups(rows[workload.name])), file=out, flush=True)
    gains = [speedups(runs) for runs in rows.values()]
    means = {
        way: (geometric_mean(g[way][0] for g in gains), geometric_mean(g[way][1] for g in gains))
        for way in gains[0]
    }
    print(_row("geomean", means), file=out)
    if given.auto:
        share = means["--auto"][0] / means["empty cache"][0]
        print(f"--auto gives {share:.0%} of the decorated speed-up, from an empty cache", file=out)
    options.save(given, {"seconds": given.seconds, "workloads": rows, "geomeans": means})
    return 0


if __name__ == "__main__":
    sys.exit(main())
