import re

import numpy as np
import pytest

from accel import clear_cache, kernel
from lower.pipeline import PASSES

GAIN = 2.0
a = np.ones((20, 30))


def shift(x):
    return x + 1


def scale(x, by, mode="fast", axis=0):
    return shift(x).sum(axis=axis) * by * GAIN * len(mode)


def accumulate(x, y):
    x += y


@pytest.fixture
def log(monkeypatch, capsys):
    monkeypatch.setenv("ACCEL_DEBUG", "1")
    return lambda: capsys.readouterr().err


def reasons(log):
    return re.findall("traced again, since (.*)", log())


def test_each_pass_is_logged_with_its_time(log):
    kernel(shift, cache=False)(a)
    steps = re.findall(r"^accel: shift: +\d+\.\d ms  (\w+)$", log(), re.MULTILINE)
    passes = [run.__name__.lstrip("_") for run in PASSES]
    assert steps == ["trace", *passes, "build_loops", "emit", "LLVM"]


def test_a_disk_hit_is_logged_and_a_hit_is_not(log, cache_dir):
    clear_cache()
    kernel(shift)(a)
    f = kernel(shift)
    f(a)
    assert log().count("loaded from the disk cache") == 1
    f(np.ones((40, 50)))
    assert log() == ""


def test_nothing_is_logged_by_default(monkeypatch, capsys):
    monkeypatch.delenv("ACCEL_DEBUG", raising=False)
    f = kernel(shift)
    f(a), f(a[0])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        ((a.astype("f4"), 2.0, "fast", 0), "x is float32, not float64"),
        ((a[0], 2.0, "fast", 0), "x is 1-D, not 2-D"),
        ((a.T, 2.0, "fast", 0), "x is in F order, not in C order"),
        ((a[:, ::2], 2.0, "fast", 0), "x is strided, not in C order"),
        ((a[:1], 2.0, "fast", 0), "x.shape is (1, 30), but the code needs x.shape[0] >= 2"),
        ((a, 2, "fast", 0), "by is int, not float"),
        ((a, 2.0, "slow", 0), "mode is 'slow', not 'fast'"),
        ((a, 2.0, "fast", 1), "axis is 1, but the code needs axis == 0"),
        ((a, 2.0), "the call has 2 positional arguments, not 4 positional arguments"),
    ],
)
def test_a_recompile_names_what_changed(log, args, reason):
    f = kernel(scale, strict=True)
    f(a, 2.0, "fast", 0)
    f(*args)
    assert reasons(log) == [reason]


def test_a_changed_global_or_helper_is_named(log, monkeypatch):
    f = kernel(scale, strict=True)
    f(a, 2.0)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    f(a, 2.0)
    monkeypatch.setitem(globals(), "shift", lambda x: x - 1)
    f(a, 2.0)
    assert reasons(log) == ["GAIN is 3.0, not 2.0", "shift is another object"]


def test_overlap_is_named(log):
    f, b = kernel(accumulate, strict=True), np.ones(50)
    f(b[:20], b[30:])
    f(b[:20], b[10:30])
    assert reasons(log) == ["x and y overlap now"]


def test_the_nearest_variant_is_the_one_compared_with(log):
    f = kernel(scale, strict=True)
    f(a, 2.0, "fast")
    f(a.astype("f4"), 2, "slow")
    log()
    f(a, 2.0, "slow")
    f(a.astype("i4"), 2.0, "fast")
    assert reasons(log) == ["mode is 'slow', not 'fast'", "x is int32, not float64"]
