import json
import subprocess
import sys
from pathlib import Path

from bench import measure, report, suite


def run_bench(*args):
    command = [sys.executable, "-m", "bench", *args]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)


def test_a_run_reports_each_figure():
    done = run_bench("multiply_add", "--scale", "0.001", "--seconds", "0.01", "--json")
    assert done.returncode == 0, done.stderr
    assert "fused, accel: 1/1 right, geomean" in done.stderr
    figures = json.loads(done.stdout)["workloads"]["multiply_add"]
    assert list(figures) == ["numpy", "accel"]
    for row in figures.values():
        assert row["failure"] is None
        assert min(row["median"], row["first_call"], row["samples"]) > 0


def test_an_unknown_name_lists_the_known_ones():
    done = run_bench("sofmax")
    assert done.returncode == 2
    assert "softmax" in done.stderr


def test_a_wrong_result_is_reported_and_not_timed(monkeypatch):
    monkeypatch.setitem(measure.CONTENDERS, "accel", lambda workload: lambda a, b, c: a * b)
    results = measure._check_and_time(suite.WORKLOADS["multiply_add"], 0.0001, 0)
    assert results["accel"].samples == 0
    assert "FAILED: AssertionError: result differs" in report.row("multiply_add", results)
    assert "0/1 right" in report.footer({"multiply_add": results})
