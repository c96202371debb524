import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import accel
from accel import kernel
from accel.cli import main
from accel.serving.dispatch import Dispatcher

HEAD = "import sys\nimport numpy as np\nfrom accel import kernel\nx = np.arange(1.0, 101)\n"


@pytest.fixture
def script(tmp_path):
    def write(source):
        path = tmp_path / "job.py"
        path.write_text(HEAD + textwrap.dedent(source).lstrip("\n"))
        return str(path)

    return write


@pytest.fixture
def command(monkeypatch, capsys, cache_dir):
    """Runs the command in this process. Gives its status, stdout, and stderr's lines as cells."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    for owner, name in (sys, "argv"), (sys, "path"):
        monkeypatch.setattr(owner, name, list(getattr(owner, name)))
    monkeypatch.setattr(sys, "excepthook", sys.__excepthook__)
    monkeypatch.setattr(Dispatcher, "observer", None)
    monkeypatch.setattr("tracer.regions.breaks.Tally.clock", None)
    monkeypatch.setattr("accel.config.before_serving", [])

    def run(*argv):
        try:
            status = main(argv)
        except SystemExit as leaving:
            status = leaving.code
        out, err = capsys.readouterr()
        return status, out, [re.split(r"\s{2,}", line.strip()) for line in err.splitlines()]

    return run


def row(lines, name):
    """A kernel's row in the first table, by column."""
    header = next(line for line in lines if line[0] == "kernel")
    return dict(zip(header, next(c for c in lines if c[0].startswith(f"{name} (")), strict=True))


def test_a_script_sees_what_it_would_under_python(script, tmp_path):
    (tmp_path / "beside.py").write_text("VALUE = 7")
    path = script("""
        import atexit, os, pickle, beside
        class Point: pass
        atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Point()))).__name__))
        print(__name__, __file__, __spec__, sys.argv, sys.path[0], beside.VALUE, input())
        print(kernel(lambda x: (x * 2).sum())(x), "rich" in sys.modules, flush=True)
        if os.fork() == 0:
            sys.exit(0)
        os.wait()
        sys.exit(5)
    """)
    plain, ours = (
        subprocess.run(
            [sys.executable, *launcher, path, "--verify", "-h", "--", "z"],
            input="typed",
            capture_output=True,
            text=True,
            timeout=120,
        )
        for launcher in ([], ["-m", "accel", "run"])
    )
    assert (ours.returncode, ours.stdout) == (5, plain.stdout)
    assert "10100.0 False" in ours.stdout
    assert ours.stderr.count("Kernels") == 1 and "verified" not in ours.stderr


def test_the_report_counts_calls_and_names_fallbacks(command, script):
    path = script("""
        @kernel
        def whole(x):
            return x * 2 + 1

        @kernel
        def split(x):
            y = np.trim_zeros(x * 2 + 1)
            return (y.real * 3 + 1).sum()

        @kernel
        def unused(x): ...

        for _ in range(30):
            whole(x), split(x)
        whole(x.astype(int))
        with np.errstate(all="raise"):
            whole(x)
    """)
    status, out, lines = command("run", path)
    assert (status, out) == (0, "")
    columns = "kernel", "calls", "compiles", "loaded", "fallbacks"
    assert [row(lines, "whole")[c] for c in columns] == ["whole (job.py:5)", "32", "2", "0", "1"]
    assert [row(lines, "split")[c] for c in ("calls", "fallbacks")] == ["30", "30"]
    assert re.fullmatch(r"[\d.]+ m?s", row(lines, "split")["time"])
    reasons = {(*line[:2], line[5]): line[6] for line in lines if len(line) == 7}
    assert "trim_zeros" in reasons["split", "job.py:11", "y = np.trim_zeros(x * 2 + 1)"]
    assert "np.errstate" in reasons["whole", "job.py:5", "@kernel"]
    assert not any("unused" in line[0] for line in lines)
    assert [row(command("run", path)[2], "whole")[c] for c in columns[2:4]] == ["0", "2"]


def test_closures_share_a_row_and_counts_outlive_clear_cache(command, script):
    path = script("""
        import accel
        for k in range(3):
            kernel(lambda x: x * 2 + 1)(x)
            accel.clear_cache()
    """)
    found = row(command("run", path)[2], "<lambda>")
    assert (found["calls"], found["compiles"]) == ("3", "3")


def test_verify_repeats_no_side_effect(command, script):
    path = script("""
        seen, total = [], np.zeros(100)

        @kernel
        def inner(x):
            return x * 2 + 1

        @kernel
        def step(x, rng):
            x += inner(x) * 2
            print("step")
            seen.append(rng.bytes(1))
            return (x * x + 1).sum()

        @kernel
        def accumulate(x):
            total[:] += x * 2

        rng = np.random.default_rng(0)
        print(step(x, rng), accumulate(x), seen, rng.random(), x.sum(), total.sum())
    """)
    _, unverified, _ = command("run", path)
    status, out, lines = command("run", "--verify", path)
    assert (status, out) == (0, unverified) and out.count("step") == 1
    assert row(lines, "step")["verified"] == "2 of 2"
    assert row(lines, "accumulate")["verified"] == "0 of 1"
    why = "it writes to total, which is not an argument"
    assert ["accumulate", "job.py:18", "not checked", why] in lines
    assert not any("inner" in line[0] for line in lines)


def test_verify_finds_a_miscompilation(command, script, monkeypatch):
    from tracer.arrays.dispatch import load_all
    from tracer.arrays.registry import FUNCTIONS

    load_all()
    monkeypatch.setitem(FUNCTIONS, np.cumsum, FUNCTIONS[np.cumprod])
    path = script("""
        @kernel
        def returns(x):
            return np.cumsum(x)

        @kernel
        def writes(x):
            x[:] = np.cumsum(x)

        returns(x[:3]), writes(x[:3])
    """)
    status, _, lines = command("run", "--verify", path)
    assert status == 3
    where = "differs in 1 elements: [1] is 2.0, expected 3.0"
    assert ["returns", "job.py:5", "DIFFERS", f"result {where}"] in lines
    assert ["writes", "job.py:9", "DIFFERS", f"args[0] {where}"] in lines


def test_verify_with_errors_and_arguments_that_cannot_be_copied(command, script):
    path = script("""
        import threading

        @kernel
        def locked(x, lock):
            return x * 2 + 1

        @kernel
        def refuses(x):
            x += 1
            assert x[0] < 0

        locked(x, threading.Lock())
        refuses(x)
    """)
    status, _, lines = command("run", "--verify", path)
    assert status == 1 and ["AssertionError"] in lines
    assert [row(lines, name)["verified"] for name in ("locked", "refuses")] == ["0 of 1", "1 of 1"]
    assert any("cannot be copied" in line[-1] for line in lines)


def test_dask_arrays_stay_lazy_and_their_fallbacks_have_lines(command, script):
    path = script("""
        import dask.array as da

        @kernel
        def fused(x):
            return x * 2 + 1

        @kernel
        def loud(x):
            print(x.shape)

        never = da.ones(8, chunks=4).map_blocks(lambda block: sys.exit(9), meta=x[:0])
        fused(never), loud(never)
    """)
    status, _, lines = command("run", "--verify", path)
    assert status == 0 and ["loud", "job.py:13", "1"] in [line[:3] for line in lines]
    assert ["fused", "job.py:7", "not checked", "that would compute its Dask arrays"] in lines


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("pass", 0, "accel: no kernel was called"),
        ("sys.exit()", 0, "accel: no kernel was called"),
        ("sys.exit('no luck')", 1, "no luck"),
        ("1 / 0", 1, "ZeroDivisionError: division by zero"),
        ("def", 1, "SyntaxError: invalid syntax"),
        ("raise KeyboardInterrupt", 130, "KeyboardInterrupt"),
    ],
)
def test_the_exit_status_is_the_scripts(command, script, source, status, message):
    found, _, lines = command("run", script(source))
    assert found == status and [message] in lines
    assert not any("run.py" in line[0] for line in lines)


def test_bad_usage_gets_one_line_and_status_2(command, tmp_path):
    missing = tmp_path / "absent.py"
    message = f"accel: cannot read {missing}: No such file or directory"
    assert command("run", str(missing)) == (2, "", [[message]])
    assert command("run", str(tmp_path))[::2] == (
        2,
        [[f"accel: cannot read {tmp_path}: Is a directory"]],
    )
    assert command("run")[0] == command()[0] == command("cache")[0] == command("frob")[0] == 2


@pytest.mark.parametrize(
    ("argv", "word"),
    [((), "info"), (("run",), "--verify"), (("cache",), "clear"), (("info",), "threads")],
)
def test_help(command, argv, word):
    status, out, _ = command(*argv, "--help")
    assert status == 0 and word in out


def test_info_and_cache_clear(command, cache_dir):
    kernel(lambda x: x * 5 + 1, strict=True)(np.ones(9))
    count = len(os.listdir(cache_dir))
    (cache_dir / "mine.txt").touch()
    status, out, _ = command("info")
    facts = dict(line.split(None, 1) for line in out.splitlines()[1:])
    assert status == 0 and facts["numpy"] == np.__version__
    assert facts["CPU"].startswith(accel.get_host_target().cpu) and int(facts["Threads"].split()[0])
    assert facts["Cache"].startswith(f"{cache_dir}: {count} files") and facts["GPU"]

    status, out, _ = command("cache", "clear")
    assert status == 0 and out.startswith(f"Removed {count} files")
    assert os.listdir(cache_dir) == ["mine.txt"]
    assert command("cache", "clear")[:2] == (0, "The cache is empty.\n")


def test_a_cache_that_cannot_be_cleared_is_an_error(command, cache_dir):
    (cache_dir / ("0" * 64 + ".accel")).mkdir(parents=True)
    message = f"accel: cannot remove 1 of the 1 files in {cache_dir}"
    assert command("cache", "clear") == (1, "", [[message]])
