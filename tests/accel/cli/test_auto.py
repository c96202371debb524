"""`accel run` on scripts that have no decorator, and its shares of the time."""

import ast
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from accel.cli.auto.forecast import forecast
from accel.cli.auto.watching import HOT

SOLVER = '''
import numpy as np

def rate(u):
    return u[2:] - 2 * u[1:-1] + u[:-2]

class Rod:
    def __init__(self, n):
        self.u = np.arange(n) % 7.0

    def step(self, *, dt=0.25):
        """One step."""
        self.u[1:-1] += dt * rate(self.u)

def countdown(n):
    return n and countdown(n - 1)

def settle(u, steps, where):
    for _ in range(steps):
        u[1:-1] += 0.25 * rate(u)
    print("settled")
    return {"total": u[:3].sum()}[where]
'''
JOB = """
import pickle, sys, traceback
from solver import *

rod = Rod(5000)
for _ in range(400):
    rod.step()
print(rod.u[:4], countdown(900), Rod.step.__doc__, pickle.loads(pickle.dumps(rate)) is rate)
print(settle(rod.u, 300, "total"), __name__, sys.argv[1:])
try:
    settle(rod.u, 1, "absent")
except KeyError:
    traceback.print_exc(file=sys.stdout)
settle(rod.u, 1, "absent")
"""
# With a fiftieth of the usual threshold, so that the scripts can be short.
ACCEL = (
    "import sys, accel.cli, accel.cli.auto.watching as w; w.HOT /= 50; sys.exit(accel.cli.main())"
)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    (tmp_path / "job.py").write_text(JOB)

    def run(*argv):
        options = {"capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([sys.executable, *argv], cwd=tmp_path, **options)

    return run


def rows(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


@pytest.mark.parametrize("target", [["job.py"], ["-m", "job"]])
def test_auto_compiles_the_outermost_hot_functions_and_changes_no_output(run, target):
    plain, ours = run(*target, "-x"), run("-c", ACCEL, "run", "--auto", "--verify", *target, "-x")
    assert (ours.returncode, ours.stdout) == (plain.returncode, plain.stdout)
    errors, _, report = ours.stderr.partition("\nKernels\n")
    assert errors.splitlines() == [
        line for line in plain.stderr.splitlines() if "runpy" not in line
    ]
    kernels = {row[0].split()[0]: row for row in rows(report) if row[0].endswith(")")}
    assert set(kernels) == {"Rod.step", "settle"}
    assert kernels["settle"][1] == "3" and kernels["Rod.step"][-2:] == ["0", "1 of 1"]


def test_a_script_without_kernels_gets_advice(run):
    found = rows(run("-c", ACCEL, "run", "job.py").stderr)
    assert ["Rod.step (solver.py:11)", "yes"] in found
    assert ["settle (solver.py:18)", "no: solver.py:21: print cannot be traced"] in found
    assert not any(row[0].startswith(("rate", "countdown")) for row in found)


def test_a_cold_script_loads_nothing_and_gets_its_plain_code_back(run, tmp_path):
    (tmp_path / "cold.py").write_text(
        "import sys\ndef f(n): return n + 1\nfor n in range(999): f(n)\n"
        "print(f.__code__.co_names, 'numpy' in sys.modules)"
    )
    done = run("-m", "accel", "run", "--auto", "cold.py")
    assert (done.stdout, done.stderr) == ("() False\n", "")


def test_breaks_are_counted_and_sorted_by_their_time(run, tmp_path):
    source = """
    import time, numpy as np, accel

    def pause():
        time.sleep(0.002)

    @accel.kernel
    def f(x, steps):
        for step in range(steps):
            print(end="")
            x = x * 2 + 1
            if step % 4 == 0:
                pause()
            if x[0] < 0:
                print("never")
        return x

    for _ in range(3):
        f(np.ones(9), 8)
    print(f.explain(np.ones(9), 8))
    """
    (tmp_path / "paused.py").write_text(textwrap.dedent(source))
    done = run("-m", "accel", "run", "paused.py")
    found = [row for row in rows(done.stderr) if row[0] == "f"]
    assert [row[1:3] for row in found] == [["paused.py:5", "6"], ["paused.py:10", "24"]]
    assert re.fullmatch(r"\d+%", found[0][4])
    assert re.search(r"line 10.*\(24 times so far\)", done.stdout) and "line 15" not in done.stdout


@pytest.mark.parametrize(
    ("body", "is_hot"),
    [
        ("return a * 2 + 1", False),
        ("for _ in range(n): a = a * 2 + 1", True),
        ("for row in a: row *= 2", False),
        ("h, w = a.shape\n for i in range(h):\n  for j in range(w): a[i, j] += 1", False),
        ("u = np.zeros((n, 2 * n))\n for _ in range(99): u = u * 2 + 1", True),
        ("return [g(a) for _ in range(n // 2)]", True),
        ("return sum(k * k for k in range(n))", False),
    ],
)
def test_a_single_call_is_judged_by_its_loops_and_sizes(body, is_hot):
    f, g = ast.parse(f"def f(a, n):\n {body}\ndef g(x): return x * x + 1").body
    work = forecast(f, {}, (np.empty((700, 900)), 2000), {}, {"g": [(g, {})]})
    assert (work > HOT) == is_hot


def test_only_decorated_functions_warn_of_fallbacks(run, tmp_path):
    source = """
    import numpy as np
    import accel, lower.cpu.host

    lower.cpu.host.obstacle = lambda: "no code may run here"

    @accel.kernel
    def chosen(x):
        return x * x + 1

    def found(x):
        for _ in range(1000):
            x = x * 0.5 + 1
        return x

    print(chosen(found(np.ones(5000)))[0])
    """
    (tmp_path / "both.py").write_text(textwrap.dedent(source))
    done = run("-c", ACCEL, "run", "--auto", "both.py")
    assert done.stdout == "5.0\n"
    assert re.findall(r"FallbackWarning: (\w+)", done.stderr) == ["chosen"]
    assert "found runs in NumPy" in done.stderr  # in the report
