"""What library code leans on: bundled array API helpers, caches, `np.place` and `.shape =`."""

import functools
import math
import threading

import numpy as np
import pytest
from scipy._lib import _array_api as scipys

from tests.support.walking import Walked, agrees
from tracer.traces.refusals import Unsupported

X = np.array([0.5, -1.0, 2.0, 3.5, -0.25, 1.0])
Y = np.linspace(-2, 3, 12)
SCALE = 2


def test_the_helpers_that_scipy_bundles():
    def f(x):
        xp = scipys.array_namespace(x)
        x = scipys._asarray(x, dtype=xp.float64, xp=xp)
        y = xp.astype(scipys.xp_copy(x, xp=xp), xp.float32)
        if scipys.is_numpy(xp) and not scipys.is_complex(x, xp):
            y = xp.clip(y, 0, 2) + xp.ones(x.shape, dtype=y.dtype)
        return xp.std(y, correction=1), scipys.xp_ravel(xp.asarray(y)), scipys.xp_size(x)

    agrees(f, (X,), (Y,))


def test_settings_that_each_thread_has_for_itself():
    local = threading.local()

    def f(x):
        if not hasattr(local, "scale"):
            local.scale = 2.0
        return x[0] * local.scale

    walked, results = Walked(f), []
    local.scale = 4.0
    thread = threading.Thread(target=lambda: results.extend([walked(X), local.scale]))
    thread.start(), thread.join()
    assert [walked(X), *results] == [2.0, 1.0, 2.0]


def test_a_cached_helper_gives_its_own_objects():
    @functools.lru_cache(maxsize=8)
    def window(n, *, power=1.0):
        return np.hanning(n) ** power

    def f(x, power):
        return x * window(len(x), power=power), window(len(x), power=power)

    walked = Walked(f)
    assert walked(X, 2.0)[1] is window(6, power=2.0)
    window(6, power=2.0)[:] = 3
    assert walked(X, 2.0)[0].tolist() == (3 * X).tolist()
    agrees(f, (X, 2.0), (Y, 2.0), (Y, 0.5))


def test_a_cached_helper_of_ints_in_a_loop():
    @functools.cache
    def weight(i, j):
        return math.sqrt(i + 1) * (j + 2)

    agrees(lambda x: sum(weight(k, 3) * v for k, v in enumerate(x)), (X,), (Y,))


@functools.cache
def scaled(k):
    return k * SCALE


@functools.cache
def noted(k, log=[]):  # noqa: B006
    log.append(k)


@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sum(scaled(k) for k in range(int(x[3]))),  # its entries may be stale
        lambda x: noted(1),
        lambda x: fibonacci(len(x)),
    ],
)
def test_caches_that_matter_are_left_to_python(f):
    with pytest.raises(Unsupported, match="cache"):
        Walked(f)(X)
    assert noted.cache_info().misses == 0


@pytest.mark.parametrize("values", [7, X[:2], Y, np.arange(3), X[:0], [1, 2.5], X + 0j])
def test_place(values):
    def f(a, values):
        np.place(a, a > 0.7, values)

    agrees(f, (X, values), (Y.reshape(3, 4).T, values), (-abs(X), values))


def test_setting_a_shape():
    def f(x):
        a = b = x * 2
        a.shape = (-1, 2)
        rows = x[:]
        rows.shape = (2, len(x) // 2)
        rows[1] = 0
        total = 0.0
        for k in range(len(x)):
            c = x + k
            c.shape = 3, -1
            total += c[1, 1]
        return b, a is b, total

    agrees(f, (X,), (Y,), (Y[:7],))


def given(x):
    x.shape = 2, -1


def on_one_path(x):
    a = x * 2
    if x[0] > 0:
        a.shape = 2, -1
    return a


@pytest.mark.parametrize("f", [given, on_one_path])
def test_setting_a_shape_that_others_see_is_a_break(f):
    with pytest.raises(Unsupported, match="shape"):
        Walked(f)(X)
