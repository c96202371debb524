"""A call that is one operation goes to NumPy, unless compiled code would gain on it."""

import random

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same, trace_call
from tracer.ir.expr import TRUE

SMALL, LARGE = np.arange(10.0), np.arange(5000.0)


def joined(x):
    return np.concatenate([x[1:], x])


def copied_if_short(x):
    if len(x) < 4000:
        return x.copy()
    return x * 2 + 1


def copied_in_turns(x):
    for _ in range(len(x)):
        x = x.copy()
    return x


def drawn_among_other_work(x):
    for k in 1, 2, 3, 4, 5, 6, 7, 8:
        x = x * k + 1
    return x + random.gauss(0, 1)


@pytest.mark.parametrize(
    ("function", "x", "always_gains"),
    [
        (joined, LARGE, False),
        (lambda x: np.arcsinh(x), LARGE, False),
        (lambda mask: mask.any(), LARGE > 0, False),
        (lambda mask: mask.argmax(), LARGE > 0, False),
        (lambda x: np.argpartition(x, 3), LARGE, False),
        (lambda g: g.gamma(2.0, size=999), np.random.default_rng(0), False),
        (lambda g: g.multinomial(9, [0.5, 0.5]), np.random.default_rng(0), False),
        (lambda items: sorted(items), LARGE[:99].tolist(), False),
        (lambda items: sorted(items, key=abs), LARGE[:99].tolist(), True),
        (lambda g: g.multinomial(9, [0.5, 0.5], 99).mean(0), np.random.default_rng(0), True),
        (lambda x: np.gcd(x, 6), LARGE.astype(int), False),
        (lambda x: np.ediff1d(x), LARGE.reshape(50, 100).T, False),
        (lambda x: np.vecdot(x, x), LARGE, False),
        (lambda x: np.where(x), LARGE > 0, False),
        (lambda x: x.repeat(x), LARGE[:99].astype(int), False),
        (lambda x: np.correlate(x, x), LARGE, False),
        (lambda seed: np.random.default_rng(seed), 5, False),
        (lambda n: random.randint(0, n), 5, False),
        (lambda items: items.sort(), LARGE[:999].tolist(), False),
        (lambda items: random.shuffle(items), LARGE[:999].tolist(), False),
        (lambda mask: np.median(mask), LARGE > 0, False),
        (lambda a: a @ a.T, LARGE.reshape(50, 100), False),
        (lambda a: a[:, 0] @ a + 1, LARGE.reshape(50, 100), False),
        (lambda a: a[:, 0] @ (a + 1), LARGE.reshape(50, 100), True),
        (lambda x: np.exp(x[: sorted([4000, 9])[1]]), LARGE, True),
        (drawn_among_other_work, 0.5, True),
        (lambda x: x * random.gauss(0, 1), LARGE, True),
        (lambda x: np.convolve(x, x[:9]), LARGE, True),
        (lambda x: x / 3, LARGE, True),
        (lambda x: x.any(), LARGE, True),
        (lambda x: np.exp(x), LARGE, True),
        (lambda x: x // 3, LARGE.astype(int), True),
        (lambda x: joined(x).copy(), LARGE, True),
        (copied_if_short, LARGE[:3000], True),
        (copied_in_turns, LARGE, True),
    ],
)
def test_which_calls_may_be_left_to_numpy(function, x, always_gains):
    assert (trace_call(function, x).gains_if is TRUE) == always_gains


@pytest.mark.filterwarnings("error")
def test_each_size_is_served_alike_from_a_cold_cache_and_a_warm_one(cache_dir):
    for compiles in 1, 0:
        fast = kernel(joined)
        for x in SMALL, LARGE, SMALL, LARGE:
            assert_same(joined(x), fast(x), exact=True)
        assert fast.cache_info()[:4] == (2, 2, 2, compiles)
    strict = kernel(joined, strict=True)
    for x in SMALL, LARGE:
        assert_same(joined(x), strict(x), exact=True)
    assert strict.cache_info()[:3] == (1, 1, 0)


def test_a_light_operation_is_compiled_once_it_has_work_for_threads():
    fast = kernel(lambda x: x + 1, cache=False)
    for size, fallbacks in (50_000, 1), (300_000, 1), (100, 1), (60_000, 2), (400_000, 2):
        assert_same(np.full(size, 2.0), fast(np.ones(size)), exact=True)
        assert fast.cache_info().fallbacks == fallbacks
    assert fast.cache_info().compiles == 1


@pytest.mark.parametrize("draw", [lambda x: random.sample(x, 1)[0], lambda x: random.choice(x)])
def test_a_call_that_python_serves_is_not_guarded_by_what_the_library_holds(draw):
    fast = kernel(draw, cache=False)
    assert fast(LARGE.tolist()) in LARGE
    (variant,) = fast.dispatcher.variants
    assert "_randbelow" not in repr([getattr(g, "source", 0) for g in variant.guards.checks])


@pytest.mark.parametrize(
    ("function", "x", "is_shown"),
    [
        (lambda m: m.argmax() + m.argmin(), LARGE > 3000, lambda code: "parallel" not in code),
        (lambda a: a.T.ravel() * 2, LARGE.reshape(50, 100), lambda code: "a_n0*slot" in code),
    ],
)
def test_a_few_operations_are_done_in_numpys_way(function, x, is_shown):
    fast = kernel(function, strict=True)
    assert_same(function(x), fast(x), exact=True)
    assert is_shown(fast.explain(x).code("loops"))


def test_explain_says_so_before_the_call_and_after_it():
    fast = kernel(joined)
    before = fast.explain(LARGE).reason
    fast(LARGE)
    assert "single operation" in before
    assert fast.explain(LARGE).reason == before
    assert fast.cache_info().compiles == 0
    assert "joined" in fast.explain(LARGE).code("c")
