"""`python -m bench.gpu_check`, end to end against the stand-in driver."""

import subprocess
import sys
import time

from bench.gpu_check.jobs import FAILED, MARK, NOT_RUN, PASSED, UNFINISHED, Jobs
from tests.support import ROOT


def test_a_whole_run_writes_one_report(tmp_path):
    report = tmp_path / "report.txt"
    options = ["--stand-in", "--scale=1e-4", f"--report={report}", "--tests", "test_gpu_undo.py"]
    command = [sys.executable, "-m", "bench.gpu_check", "multiply_add", *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    text = report.read_text()
    assert done.returncode == 0, done.stderr + text
    assert text.splitlines()[:5] == [
        "Machine: 2 passed",
        "Workloads against NumPy: 1 passed",
        "Tests: 1 passed",
        "Each library's arrays: 12 passed",
        "Speed: 1 passed",
    ]


def test_it_goes_on_past_failures_and_crashes_and_ends_in_time():
    script = f"""if True:
        import json, os, sys, time
        for name in sys.argv[3:]:
            if name == "crashes":
                os._exit(9)
            time.sleep(60 * (name == "hangs"))
            print({MARK!r} + json.dumps([name, {FAILED!r} if name == "fails" else {PASSED!r}]))
            if name == "fails":
                break
    """
    jobs, names = Jobs(1, stand_in=True), ["a", "fails", "b", "crashes", "c", "hangs", "d"]
    jobs.worker = "-Sc", script
    outcomes = jobs.work("part", names, time.monotonic() + 4)
    assert [outcome.name for outcome in outcomes] == names
    statuses = [outcome.status for outcome in outcomes]
    assert statuses == [PASSED, FAILED, PASSED, FAILED, PASSED, UNFINISHED, NOT_RUN]
