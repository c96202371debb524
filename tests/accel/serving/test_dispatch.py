"""Hits, misses, fallbacks, warnings and limits, through both entries."""

import gc
import sys
import threading
import traceback
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import accel
from accel import CacheInfo, FallbackError, FallbackWarning, kernel
from accel.serving import dispatch
from lower.cpu import jit
from tests.support.breaks import untraced_sort
from tracer.traces.refusals import Unsupported

pytestmark = pytest.mark.usefixtures("either_entry")
X = np.arange(1.0, 40.0)


def axpy(a, x, y):
    return a * x + y


def spectrum(x):
    y = x * 2
    return untraced_sort(y)


def logarithm(x):
    return np.log(x)


def recorded(f, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        f(*args)
    return [(w.category, str(w.message)) for w in caught]


def test_counts(cache_dir):
    fast, short = kernel(axpy), X[:20]
    assert fast.cache_info() == CacheInfo()
    fast(2.0, X, X), fast(3.0, short, short), fast(2.0, X.astype("f4"), X)
    assert fast.cache_info() == CacheInfo(hits=1, misses=2, compiles=2)
    other, uncached = kernel(axpy), kernel(axpy, cache=False)
    other(2.0, X, X), uncached(2.0, X, X)
    assert other.cache_info() == CacheInfo(misses=1, disk_hits=1)
    assert uncached.cache_info() == CacheInfo(misses=1, compiles=1)
    accel.clear_cache()
    other(2.0, X, X)
    assert other.cache_info() == CacheInfo(misses=1, compiles=1)


def test_cache_false_writes_nothing(cache_dir):
    kernel(axpy, cache=False)(2.0, X, X)
    assert not cache_dir.exists()


def test_variants_that_differ_only_in_requirements():
    fast = kernel(axpy, strict=True)
    for y in (X, X[:1], X[::-1]) * 2:
        assert_array_equal(fast(2.0, X, y), axpy(2.0, X, y))
    assert fast.cache_info()[:3] == (3, 3, 0)


def test_a_fallback_is_remembered():
    fast = kernel(spectrum)
    for _ in range(3):
        assert_array_equal(fast(X), spectrum(X))
    assert fast.cache_info()[:3] == (2, 1, 3)


def test_strict_names_the_reason_and_the_line():
    with pytest.raises(FallbackError, match="untraced_sort") as caught:
        kernel(spectrum, strict=True)(X)
    assert f"{__file__}:{spectrum.__code__.co_firstlineno + 2}" in str(caught.value)


@pytest.mark.parametrize("strict", [False, True])
def test_bad_input_raises_as_in_numpy_and_spoils_nothing(strict):
    fast = kernel(axpy, strict=strict)
    for _ in range(2):
        with pytest.raises(ValueError, match="broadcast") as caught:
            fast(2.0, X, X[:20])
        assert caught.value.__context__ is None
        assert traceback.extract_tb(caught.tb)[-1].name == "axpy"
        with pytest.raises(TypeError, match="missing 1 required"):
            fast(2.0, X)
    assert_array_equal(fast(2.0, X, X), 3 * X)
    assert fast.cache_info()[:3] == (2, 3, 4)


def test_a_wrong_forecast_of_an_error_is_a_fallback(monkeypatch):
    def trace(*_):
        raise Unsupported("mistaken", raises=True)

    monkeypatch.setattr(dispatch.walker, "trace", trace)
    assert_array_equal(kernel(axpy)(2.0, X, X), 3 * X)
    with pytest.raises(FallbackError, match="mistaken"):
        kernel(axpy, strict=True)(2.0, X, X)


def test_a_failed_check_reruns_in_numpy():
    fast = kernel(lambda x, index: x[index] * 2, strict=True)
    fast(X, np.arange(20))
    with pytest.raises(IndexError, match="index 39 is out of bounds"):
        fast(X, np.arange(20, 40))


@pytest.mark.parametrize(("module", "name"), [(dispatch.walker, "trace"), (jit, "job")])
def test_a_compiler_failure_warns_once(monkeypatch, module, name):
    kernel(axpy)(2.0, X, X)  # loads the runtime
    monkeypatch.setattr(module, name, lambda *_, **__: 1 / 0)
    fast = kernel(axpy, cache=False)
    with pytest.warns(FallbackWarning, match="ZeroDivisionError") as caught:
        for x in (X, X, X.astype("f4")):
            assert_array_equal(fast(2.0, x, x), 3 * x)
    assert len(caught) == 1
    assert fast.cache_info()[:3] == (1, 2, 3)
    with pytest.raises(FallbackError, match="ZeroDivisionError"):
        kernel(axpy, cache=False, strict=True)(2.0, X, X)


def test_the_recompile_limit():
    def labelled(x, label):
        return x * 2, label + "!"

    fast, strict = kernel(labelled), kernel(labelled, strict=True)
    with pytest.warns(FallbackWarning, match="recompile limit") as caught:
        for k in range(200):
            assert fast(X, str(k))[1] == f"{k}!"
    assert len(caught) == 1
    fast(X, "0")
    assert fast.cache_info().fallbacks == 200 - dispatch.MAX_VARIANTS
    with pytest.raises(FallbackError, match="recompile limit"):
        for k in range(200):
            strict(X, str(k))


def test_warnings_follow_the_error_state():
    fast, bad = kernel(logarithm, strict=True), X - 2
    for _ in range(2):
        assert recorded(fast, bad) == recorded(logarithm, bad)
        assert len(recorded(fast, bad)) == 2
        assert recorded(fast, X) == []
        for kind in ("divide", "invalid", "all"):
            with np.errstate(**{kind: "ignore"}):
                assert recorded(fast, bad) == recorded(logarithm, bad)
    assert fast.cache_info().fallbacks == 0


def test_a_warning_points_at_its_line():
    with pytest.warns(RuntimeWarning, match="overflow encountered in multiply") as caught:
        kernel(axpy, strict=True)(1e308, X, X)
    assert (caught[0].filename, caught[0].lineno) == (__file__, axpy.__code__.co_firstlineno + 1)


def test_stale_flags_are_not_reported():
    fast, large = kernel(logarithm, strict=True), 1e308
    for _ in range(2):
        assert recorded(lambda: (large * 10, fast(X))) == []


def test_stricter_error_states_run_in_numpy():
    fast, calls = kernel(axpy, strict=True), []
    fast(2.0, X, X)
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        fast(1e308, X, X)
    with np.errstate(over="call", call=lambda *args: calls.append(args)):
        fast(1e308, X, X)
    with np.errstate(under="warn"), pytest.warns(RuntimeWarning, match="underflow"):
        fast(1e-320, X / 7, X)
    assert len(calls) == 1
    assert fast.cache_info().fallbacks == 3


def test_a_warning_that_raises_stops_between_writes():
    def steps(before, x, after):
        before += 1
        after += np.log(x)

    fast = kernel(steps, strict=True)
    before, after = np.zeros(39), np.zeros(39)
    fast(before, X, after)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        fast(before, X, after)
        assert fast.cache_info().fallbacks == 0
        with pytest.raises(RuntimeWarning, match="divide by zero encountered in log"):
            fast(before, X - 1, after)
    assert_array_equal(before, 3)
    np.testing.assert_allclose(after, 2 * np.log(X), rtol=1e-14)


@pytest.mark.parametrize("function", [logarithm, spectrum])
def test_arguments_and_results_are_not_kept(function):
    fast = kernel(function)
    gc.disable()
    try:
        for _ in range(3):
            x = X.copy()
            references = weakref.ref(x), weakref.ref(fast(x))
            del x
            assert all(reference() is None for reference in references)
    finally:
        gc.enable()


def test_calls_leak_nothing():
    fast = kernel(lambda x, index: (x[index] * 2, x.sum()), strict=True)
    good, bad = np.arange(20), np.arange(20, 40)

    def calls(count):
        for _ in range(count):
            fast(X, good)
            with pytest.raises(IndexError):
                fast(X, bad)
        gc.collect()
        return sys.getallocatedblocks(), [sys.getrefcount(x) for x in (X, good, bad, X.dtype)]

    blocks, references = calls(200)
    blocks_after, references_after = calls(3000)
    assert references_after == pytest.approx(references, abs=100)  # other arrays share the dtype
    assert blocks_after - blocks < 1000


def test_too_large_an_array_raises_memory_error():
    fast = kernel(lambda x, n: np.ones((n, n)) * x[0], strict=True)
    for n in (20, 30):
        fast(X, n)
    with pytest.raises(MemoryError):
        fast(X, 2**27)
    assert fast(X, 20).shape == (20, 20)


def test_arrays_past_two_billion_elements():
    x = np.zeros(2**31 + 77, np.uint8)  # untouched pages take no memory
    x[[3, 2**31 + 5, -1]] = 1, 9, 2
    fast = kernel(lambda x: (x.max(), x[-100:] * 2, len(x)), strict=True)
    for _ in range(2):
        largest, tail, length = fast(x)
        assert (largest, length) == (9, 2**31 + 77)
        assert_array_equal(tail, x[-100:] * 2)


def test_sixteen_threads_call_and_compile():
    fast, barrier, right = kernel(axpy, strict=True, cache=False), threading.Barrier(16), []

    def work(k):
        x = np.full(50 if k < 8 else 100_000, k, ("f4", "f8", "i4", "i8")[k % 4])
        barrier.wait()
        right.append(all(np.array_equal(fast(x, x, x), axpy(x, x, x)) for _ in range(30)))

    threads = [threading.Thread(target=work, args=(k,)) for k in range(16)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert right == [True] * 16
    assert fast.cache_info() == CacheInfo(hits=16 * 30 - 4, misses=4, compiles=4)
