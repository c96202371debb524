"""Objects from outside keep what other threads do to them, and what came before a MemoryError."""

import sys
import threading
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from accel import kernel

pytestmark = pytest.mark.usefixtures("either_entry")
X = np.linspace(0, 1, 30_000)  # enough for the GIL to be released
THREADS, CALLS = 3, 40


def on_threads(call):
    """`call(k)` for each k below THREADS * CALLS, with as many switches as can be."""
    start, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def work(first):
        start.wait()
        return [call(k) for k in range(first, THREADS * CALLS, THREADS)]

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return [result for part in pool.map(work, range(THREADS)) for result in part]
    finally:
        sys.setswitchinterval(interval)


def record(state, k, x):
    state.calls += 1
    state.time += 0.5
    state.few[1] -= 2
    state.counts[k % 50] += 1
    state.done[k] = np.tanh(x).sum() + k
    state.done.append(-1.0)


def test_no_update_is_lost():
    def new():
        done, counts = [0.0] * (THREADS * CALLS), Counter(dict.fromkeys(range(40), 0))
        return SimpleNamespace(calls=0, time=0.0, few=[0, 0], counts=counts, done=done)

    def loop(state, k, n, x):
        for key in range(k, k + n):
            record(state, key, x)

    fast, want, got = kernel(loop, strict=True), new(), new()
    for k in range(THREADS * CALLS):
        loop(want, k, 1, X)
    on_threads(lambda k: fast(got, k, 1, X))
    assert got.done == pytest.approx(want.done)
    assert vars(got) | {"done": 0} == vars(want) | {"done": 0}
    assert fast.cache_info().fallbacks == 0


@pytest.mark.parametrize("kind", [list, deque])
def test_no_item_is_taken_twice(kind):
    @kernel(strict=True)
    def take(jobs, n, x):
        job = -1
        for _ in range(n):
            job = jobs.pop()
        return job, np.tanh(x).sum()

    jobs = kind(range(THREADS * CALLS + 1))
    assert take(jobs, 1, X)[0] == THREADS * CALLS
    assert take.cache_info().fallbacks == 0
    assert sorted(on_threads(lambda _: take(jobs, 1, X)[0])) == list(range(THREADS * CALLS))


def test_what_came_before_a_memory_error_is_done_once():
    def grow(state, x, n):
        state.calls += 1
        x += 1
        big = np.ones(n)
        x += 10
        return big

    fast, state, x = kernel(grow, strict=True), SimpleNamespace(calls=0), np.zeros(4)
    for _ in range(2):
        fast(state, x, 5)
        with pytest.raises(MemoryError):
            fast(state, x, 2**56)
    assert (state.calls, x[0]) == (4, 24)
