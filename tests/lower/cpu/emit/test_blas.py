"""BLAS keeps to one thread where our own have more to do, and is left as it was found."""

import ctypes
import threading

import numpy as np
import pytest

import accel
from lower.cpu import numpy_loops
from tracer.ir.routines.table import named


def fitted(a, b, x):
    return np.exp(x * np.linalg.solve(a, b)[0]).sum()


def test_the_limit_is_set_only_where_it_pays_and_is_safe(monkeypatch):
    try:
        symbols = [
            numpy_loops.routine_symbol(named(f"blas.{x}_threads"), ()) for x in ("get", "set")
        ]
    except LookupError:
        pytest.skip("NumPy has another BLAS")
    if accel.config.num_threads() == 1 or threading.active_count() > 1:
        pytest.skip("it takes a pool, and a Python with one thread")
    limits = []
    getter = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 2)
    setter = ctypes.CFUNCTYPE(None, ctypes.c_int)(limits.append)
    for symbol, function in zip(symbols, (getter, setter), strict=True):
        record = (ctypes.c_void_p * 2)(ctypes.cast(function, ctypes.c_void_p))
        monkeypatch.setitem(numpy_loops._records, symbol, record)
    fast, rng = accel.kernel(fitted, strict=True, cache=False), np.random.default_rng(0)
    a, b = rng.random((80, 80)) + 80 * np.eye(80), rng.random(80)

    def limits_for(size):
        x = rng.random(size)
        limits.clear()
        assert fast(a, b, x) == pytest.approx(fitted(a, b, x), rel=1e-12)
        return limits

    assert limits_for(1_000_000) == [1, 2]
    assert limits_for(1000) == []
    ended = threading.Event()
    (other := threading.Thread(target=ended.wait)).start()
    try:
        assert limits_for(1_000_000) == []
    finally:
        ended.set()
        other.join()
