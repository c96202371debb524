"""Running work in other processes, which may fail, crash or hang."""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PASSED, FAILED, SKIPPED = "passed", "FAILED", "skipped"
UNFINISHED, NOT_RUN = "unfinished", "not run"  # when time was up
MARK = "outcome: "  # starts a worker's line of JSON

_NO_TESTS = 5  # pytest's exit status
_KEPT_CHARACTERS = 6000


class Outcome(NamedTuple):
    name: str
    status: str
    text: str = ""


class Jobs:
    """Each method gives up at `deadline`, on the monotonic clock."""

    worker = ("-m", "bench.gpu_check.worker")

    def __init__(self, scale: float, stand_in: bool) -> None:
        self._scale = scale
        self._environment = os.environ | {
            "ACCEL_TEST_GPU": "stand-in" if stand_in else "1",
            "PYTHONFAULTHANDLER": "1",
        }

    def work(self, part: str, names: list[str], deadline: float) -> list[Outcome]:
        """An outcome for each name, in order."""
        outcomes: list[Outcome] = []
        while (left := names[len(outcomes) :]) and time.monotonic() < deadline:
            status, output = self._run([*self.worker, part, str(self._scale), *left], deadline)
            lines = [line for line in output.splitlines() if line.startswith(MARK)]
            outcomes += [Outcome(*json.loads(line.removeprefix(MARK))) for line in lines]
            if len(lines) < len(left) and (status != 0 or not lines):
                said = output.rpartition(lines[-1])[2] if lines else output
                verdict = UNFINISHED if status is None else FAILED
                text = f"exit status {status}\n{said[-_KEPT_CHARACTERS:]}"
                outcomes.append(Outcome(left[len(lines)], verdict, text))
        return outcomes + [Outcome(name, NOT_RUN) for name in names[len(outcomes) :]]

    def test(self, file: str, deadline: float) -> Outcome:
        if time.monotonic() >= deadline:
            return Outcome(file, NOT_RUN)
        if not find_spec("pytest"):
            return Outcome(file, SKIPPED, "pytest is not installed")
        options = ["-q", "--tb=short", "-p", "no:cacheprovider"]
        status, output = self._run(["-m", "pytest", *options, f"tests/cuda/{file}"], deadline)
        if status == _NO_TESTS:
            return Outcome(file, SKIPPED, "none of them can run here on a GPU")
        if status == 0:
            return Outcome(file, PASSED, output.strip().rpartition("\n")[2])
        return Outcome(file, UNFINISHED if status is None else FAILED, output[-_KEPT_CHARACTERS:])

    def _run(self, arguments: list[str], deadline: float) -> tuple[int | None, str]:
        """The exit status, unless time ran out, and all that it printed."""
        # With a pipe, we would also wait for any process that it had started.
        with tempfile.TemporaryFile() as output:
            try:
                status = subprocess.run(
                    [sys.executable, "-u", *arguments],
                    cwd=ROOT,
                    env=self._environment,
                    stdout=output,
                    stderr=output,
                    timeout=deadline - time.monotonic(),
                ).returncode
            except subprocess.TimeoutExpired:
                status = None
            output.seek(0)
            return status, output.read().decode(errors="replace")
