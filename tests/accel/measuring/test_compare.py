import functools
import importlib
import io
import random
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import accel
from accel import kernel
from accel.measuring.matching import largest_error
from tests.support.breaks import untraced_sort

x = np.linspace(0, 1, 1000)


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(importlib.import_module("accel.compare"), "_SECONDS", 0)


def test_it_checks_and_times_a_kernel_or_a_plain_function():
    def f(x, *, function):
        return np.exp(x) * function

    for subject in f, kernel(f):
        c = accel.compare(subject, x, function=2.0)
        assert (c.matches, c.fell_back) == (True, False)
        assert c.speedup == c.numpy_seconds / c.kernel_seconds
        assert "f: matches NumPy" in str(c)


def test_it_works_on_copies_that_still_overlap():
    def f(a, b):
        a += 1
        return 1 // int(b[0])  # zero, unless the write to `a` reached it

    memory = np.zeros(9)
    assert accel.compare(f, memory[:-1], memory[1:]).matches
    assert not memory.any()


def test_it_reports_a_difference_in_an_argument():
    calls = []

    def unrepeatable(a):
        calls.append(None)
        a[2] = len(untraced_sort(np.zeros(len(calls))))

    c = accel.compare(unrepeatable, np.zeros(4))
    assert (c.matches, c.fell_back) == (False, True)
    assert "args[0] differs in 1 elements: [2] is 2.0, expected 1.0" in str(c)
    assert (c.max_error, c.max_relative_error) == (2.0, 2.0)  # the third call wrote 3.0


def test_both_see_the_same_random_numbers_and_the_state_is_put_back():
    np.random.seed(1)
    assert accel.compare(lambda x: x * 2 + np.random.random(x.size), x).matches
    assert np.random.random() == np.random.RandomState(1).random()


def test_generators_that_the_function_can_see_are_rewound_too():
    modern, legacy = np.random.default_rng(1), np.random.RandomState(2)
    own = random.Random(3)

    def noisy(x, own=own):
        return x * modern.random() + legacy.normal() + own.random() + random.random()

    assert accel.compare(noisy, x).matches
    assert modern.random() == np.random.default_rng(1).random()


def test_the_plain_side_uses_no_kernel():
    warm, cold = kernel(lambda x: x * 2), kernel(lambda x: x + 1)
    warm(x)
    c = accel.compare(lambda x: warm(cold(x)), x)
    assert (c.matches, c.fell_back) == (True, False)
    assert (warm.cache_info().hits, cold.cache_info().misses) == (0, 0)
    warm(x), cold(x)  # both are kernels again
    assert (warm.cache_info().hits, cold.cache_info().misses) == (1, 1)


def test_dask_arrays_are_refused_since_only_graphs_would_be_timed():
    with pytest.raises(TypeError, match="only builds a graph"):
        accel.compare(lambda p: p["x"] + 1, {"x": da.ones(10)})


def test_copies_of_memmaps_overlap_and_compile_as_the_originals_do(tmp_path):
    def shift(a, b):
        a += 1
        return a[1:], 1 // int(b[0])

    mapped = np.memmap(tmp_path / "data", float, "w+", shape=9)
    c = accel.compare(shift, mapped[:-1], mapped[1:])
    assert (c.matches, c.fell_back) == (True, False)
    assert not mapped.any()


def test_a_method_runs_on_a_copy_of_its_object():
    class Counter:
        def __init__(self):
            self.total = np.zeros(1000)

        @kernel
        def add(self, x):
            self.total[:] += x

    counter = Counter()
    assert accel.compare(counter.add, x).matches
    assert not counter.total.any()


class Walk:
    def __init__(self):
        self.at, self.steps = np.zeros(1000), 0

    def step(self, x):
        self.at += x
        self.steps += 1
        return self.at.sum()

    __call__ = step


@pytest.mark.parametrize(
    "callable_of",
    [
        lambda walk: walk.step,
        lambda walk: walk,
        lambda walk: kernel(walk.step),
        lambda walk: kernel(walk),
        lambda walk: functools.partial(Walk.step, walk),
        lambda walk: functools.partial(kernel(lambda x, to: np.add(to, x, out=to)), to=walk.at),
        lambda walk: functools.partial(walk.at.put, np.arange(1000)),
    ],
)
def test_what_a_callable_holds_is_copied(callable_of):
    walk = Walk()
    assert accel.compare(callable_of(walk), x).matches
    assert (walk.at.any(), walk.steps) == (False, 0)


def test_an_error_of_the_plain_function_is_raised():
    with pytest.raises(ValueError, match="broadcast"):
        accel.compare(lambda a, b: a + b, x, x[:3])


EXAMPLE = accel.Comparison("f[x]<y>", 3e-3, 1e-3, 0.1, False, 24e6, 8e6, 2e-16, 1e-16, None, False)


def test_the_table_in_a_terminal_and_in_a_notebook():
    assert [" ".join(line.split()) for line in str(EXAMPLE).splitlines() if "─" not in line] == [
        "f[x]<y>: matches NumPy",
        "NumPy @kernel",
        "time per call 3 ms 1 ms",
        "speed-up 3.00x",
        "first call 100 ms",
        "calls to break even 50",
        "peak memory 24 MB 8 MB",
        "largest error 2e-16",
        "largest relative error 1e-16",
    ]
    page = EXAMPLE._repr_html_()
    assert "<caption>f[x]&lt;y&gt;: matches NumPy</caption>" in page
    assert page.count("<tr>") == 8 and ">3.00x</td>" in page


def test_calls_to_break_even():
    assert 0.1 + 49 * 1e-3 <= 50 * 3e-3 and EXAMPLE.calls_to_break_even == 50
    assert EXAMPLE._replace(first_call_seconds=5e-4).calls_to_break_even == 1
    slower = EXAMPLE._replace(kernel_seconds=4e-3)
    assert slower.calls_to_break_even is None and "never" in str(slower)


def test_the_first_call_of_a_warm_kernel_is_made_again(cache_dir):
    f = kernel(lambda x: x * 3 + 1, strict=True)
    assert not accel.compare(f, x).from_disk
    assert accel.compare(f, x).from_disk
    assert f.cache_info().misses == 1


def test_peak_memory_counts_temporaries_and_results():
    big = np.ones(1_000_000)
    c = accel.compare(lambda x: np.where(x > 0, x * 2, x + 1), big)
    assert c.numpy_peak_bytes >= 3 * big.nbytes
    assert big.nbytes <= c.kernel_peak_bytes < 2 * big.nbytes
    assert not tracemalloc.is_tracing()


def test_peak_memory_counts_scratch():
    big = np.ones(1_000_000)
    c = accel.compare(kernel(lambda x: (x.cumsum()[::-1] * x).cumsum()[-1], strict=True), big)
    assert c.kernel_peak_bytes >= 0.9 * big.nbytes


@pytest.mark.parametrize(
    ("want", "got", "error"),
    [
        ([np.array([1.0, 4.0]), 2], [np.array([1.5, 4.0]), 2], (0.5, 0.125)),
        (np.array([np.nan, np.inf, 1]), np.array([np.nan, np.inf, 1]), (0, 0)),
        (np.array([1.0, 2]), np.array([np.nan, 2]), (np.inf, np.inf)),
        (np.uint8([1, 4]), np.uint8([3, 4]), (2, 0.5)),
        (np.int64(2**62), np.int64(2**62 + 1), (1, 2.0**-62)),
        ({"z": 4j}, {"z": 3 + 0j}, (5, 1.25)),
        (pd.Series([2.0, 1.0]), pd.Series([2.0, 0.0]), (1, 0.5)),
    ],
)
def test_the_largest_error(want, got, error):
    assert largest_error(want, got) == error


def test_a_file_and_a_data_frame_are_left_untouched(tmp_path):
    def bump(mapped, frame):
        mapped += 1
        frame["a"] += 1
        return frame * 2

    mapped, frame = np.memmap(tmp_path / "data", float, "w+", shape=9), pd.DataFrame({"a": [1.0]})
    assert accel.compare(bump, mapped, frame).matches
    assert not mapped.any() and frame["a"].tolist() == [1.0]


def test_progress_shows_only_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    for stream in Terminal(), io.StringIO():
        monkeypatch.setattr(sys, "stderr", stream)
        accel.compare(lambda x: x * 3 + 1, x)
        assert ("timing" in stream.getvalue()) == stream.isatty()
