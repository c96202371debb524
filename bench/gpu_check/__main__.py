"""The command: which jobs run, in which order and for how long, and the report on them."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from bench import gpu_check, options, suite
from bench.gpu_check import array_cases
from bench.gpu_check.jobs import FAILED, PASSED, ROOT, Jobs, Outcome

_PACKAGES = ("numpy", "llvmlite", "numba", "cuda-", "nvidia-", "cupy", "torch", "jax", "pytest")
_MOST_AT_ONCE = 8


class Report:
    """It is written again as each part ends, so an interrupted run keeps what it has."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts: dict[str, list[Outcome]] = {}

    def add(self, title: str, outcomes: list[Outcome]) -> None:
        self.parts[title] = outcomes
        print(f"{title}: {_tally(outcomes)}", flush=True)
        lines = [f"{title}: {_tally(outcomes)}" for title, outcomes in self.parts.items()]
        for title, outcomes in self.parts.items():
            lines += ["", f"== {title}"]
            for name, status, text in outcomes:
                lines.append(f"{status:11}{name:32}" + text.strip().replace("\n", "\n    "))
        self.path.write_text("\n".join(lines) + "\n", "utf-8")

    def count(self, status: str) -> int:
        return sum(o.status == status for outcomes in self.parts.values() for o in outcomes)


def _tally(outcomes: list[Outcome]) -> str:
    return ", ".join(f"{n} {status}" for status, n in Counter(o.status for o in outcomes).items())


def _installation() -> Outcome:
    found = sorted(f"{d.name} {d.version}" for d in metadata.distributions())
    lines = [f"Python {platform.python_version()} on {platform.platform()}"]
    lines += [line for line in found if line.lower().startswith(_PACKAGES)]
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv"]
        lines.append(subprocess.run(query, capture_output=True, text=True, timeout=30).stdout)
    return Outcome("installation", PASSED, "\n".join(lines))


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.gpu_check", description=gpu_check.__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["fused", "programs"], help="sets or workloads")
    add("--report", type=Path, default=Path("gpu-report.txt"), metavar="FILE")
    add("--minutes", type=options.positive, default=7.5, help="the most that it may take")
    add("--scale", type=options.positive, default=2.0, help="multiplies the work in each timing")
    add("--tests", nargs="*", metavar="FILE", help="run only these of tests/cuda")
    add("--stand-in", action="store_true", help="use no GPU, but the tests' stand-in for one")
    given = parser.parse_args()
    try:
        given.workloads = suite.select(given.names)
    except ValueError as error:
        parser.error(str(error))
    if not given.report.parent.is_dir():
        parser.error(f"there is no folder for {given.report}")
    return given


def main() -> int:
    given, start = _parse(), time.monotonic()
    report, jobs = Report(given.report), Jobs(given.scale, given.stand_in)

    def by(share: float) -> float:
        return start + share * 60 * given.minutes

    report.add("Machine", [_installation(), *jobs.work("machine", ["GPU"], by(0.2))])
    if report.count(PASSED) < 2:
        print(report.parts["Machine"][-1].text, file=sys.stderr)
        return 2

    names = [workload.name for workload in given.workloads]
    files = given.tests or sorted(path.name for path in ROOT.glob("tests/cuda/test_*.py"))
    at_once = min(os.cpu_count() or 1, _MOST_AT_ONCE)
    with ThreadPoolExecutor(at_once) as pool:
        shares = [names[k::at_once] for k in range(at_once)]
        checks = pool.map(lambda share: jobs.work("check", share, by(0.45)), shares)
        tests = pool.map(lambda file: jobs.test(file, by(0.45)), files)
        report.add("Workloads against NumPy", [outcome for share in checks for outcome in share])
        report.add("Tests", list(tests))

    # One at a time from here on, since these are timed.
    cases = [f"{library} {case}" for library in array_cases.LIBRARIES for case in array_cases.CASES]
    report.add("Each library's arrays", jobs.work("arrays", cases, by(0.6)))
    report.add("Speed", jobs.work("speed", names, by(0.82)))
    report.add("Speed beside the peers", jobs.work("peers", names, by(1)))
    print(f"The report is in {report.path}")
    return int(report.count(FAILED) > 0)


if __name__ == "__main__":
    sys.exit(main())
