"""Compiling stops when it cannot pay, and starts again when it can."""

import io
import sys
import threading

import numpy as np
import pytest

from accel import FallbackWarning, kernel
from accel.serving import budget, dispatch, progress
from tests.support.oracle import assert_same


def keyed(x, options):
    for name in options:
        x = x * 2 + len(name)
    return x


def chain(x):
    for k in (1, 2, 3, 4.0):
        x = x * k + 1
    return x


def test_a_value_that_keeps_changing_is_named_once_and_no_longer_traced():
    fast, x = kernel(keyed), np.ones(5)
    with pytest.warns(FallbackWarning, match="options keeps changing") as caught:
        for count in range(1, 30):
            options = dict.fromkeys(map(str, range(count)))
            assert_same(keyed(x, options), fast(x, options), exact=True)
    assert len(caught) == 1
    assert fast.cache_info().misses == 3
    assert fast.cache_info().fallbacks == 27


@pytest.mark.parametrize(
    "limit", ["accel.serving.budget.FREE", "tracer.traces.effort.FREE_TRACING"]
)
def test_a_larger_call_is_compiled_though_a_small_one_was_not(limit, monkeypatch):
    monkeypatch.setattr(limit, 12)
    monkeypatch.setattr(budget, "CALLS_FORESEEN", 30)
    fast = kernel(chain)
    with pytest.warns(FallbackWarning, match="far longer than its calls"):
        for size in 5, 6, 300_000:
            assert_same(chain(np.ones(size)), fast(np.ones(size)), exact=True)
    assert fast.cache_info()[:3] == (1, 2, 2)
    assert "far longer" not in str(fast.explain(np.ones(300_000)))
    strict = kernel(chain, strict=True)
    assert_same(chain(np.ones(5)), strict(np.ones(5)), exact=True)


def test_many_small_calls_pay_after_the_same_count_with_any_cache(cache_dir, monkeypatch):
    monkeypatch.setattr(budget, "FREE", 0)

    def calls_in_numpy():
        fast, x = kernel(chain), np.ones(1000)
        with pytest.warns(FallbackWarning):
            for _ in range(3000):
                fast(x)
        assert_same(chain(x), fast(x), exact=True)
        return fast.cache_info().fallbacks

    assert 100 < calls_in_numpy() == calls_in_numpy() < 3000


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.was_written = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.was_written.set()


def test_a_long_compile_shows_one_line_and_ctrl_c_ends_it(monkeypatch):
    def interrupted(*_):
        assert terminal.was_written.wait(60)
        raise KeyboardInterrupt

    fast, terminal = kernel(chain), Terminal()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(progress, "SECONDS", 0.001)
        patch.setattr(sys, "stderr", terminal)
        patch.setattr(dispatch, "_trace", interrupted)
        fast(np.ones(5))
    *lines, blank, rest = terminal.getvalue().split("\r")
    assert "accel: compiling chain" in lines[-1] and "\n" not in terminal.getvalue()
    assert (blank, rest) == (" " * len(lines[-1]), "")
    assert not any(thread.name == "accel progress" for thread in threading.enumerate())
    assert_same(chain(np.ones(5)), fast(np.ones(5)), exact=True)
    assert fast.cache_info().fallbacks == 0
