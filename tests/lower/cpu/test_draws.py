"""Compiled random draws: every engine and sampler, draws by tiles, the journal and the locks."""

import copy
import random
import signal
import threading
import warnings

import numpy as np
import pytest

import accel
from accel import kernel
from lower.c.errors import NoCForm
from tests.support.compiled import Compiled
from tests.support.oracle import assert_same
from tracer.ir.program import Allocate, Extern, Parallel
from tracer.ir.routines import draws
from tracer.ir.walk import statements_in

KINDS = [getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "SFC64", "Philox", "MT19937")]
UNFUSED = pytest.mark.skipif(not draws.rounds_each_step(), reason="these are breaks here")
WIDE_LONG = pytest.mark.skipif(np.dtype("l").itemsize < 8, reason="RandomState draws C longs")


def check(f, *args, calls=3):
    """The later calls go through the native entry."""
    fast, theirs, ours = kernel(f, strict=True), copy.deepcopy(args), copy.deepcopy(args)
    for _ in range(calls):
        assert_same((f(*theirs), theirs), (fast(*ours), ours), exact=True)
    return fast


@pytest.mark.parametrize("kind", KINDS)
def test_each_engine(kind):
    def f(g, seed, n):
        singles = np.empty((n, 3))
        for i in range(n):
            singles[i] = g.standard_normal(), g.integers(0, 3 * 2**29 + i), g.random()
        made = np.random.Generator(kind(seed))
        words = g.integers(2**64, size=n, dtype=np.uint64), g.random(n, np.float32)
        return singles, g.standard_exponential(n), words, g.poisson(3.0, 9), made.random(), made

    check(f, np.random.Generator(kind(1)), 2**40 + 3, 3001)


@pytest.mark.parametrize(
    "front", [np.random.Generator, pytest.param(np.random.RandomState, marks=WIDE_LONG)]
)
def test_integers_of_every_range(front):
    def f(g, ends, n):
        draw = g.integers if front is np.random.Generator else g.randint
        wide = np.empty((len(ends), n + 1), np.int64)
        for k in range(len(ends)):
            wide[k, :n], wide[k, n] = draw(-1, ends[k], n), draw(-1, ends[k])
        narrow = draw(-100, 29, n, np.int8), draw(0, 2**16, n, np.uint16), draw(0, 2, n, bool)
        return wide, narrow, draw(-5, 2**31, n, np.int32), draw(0, 200, dtype=np.uint8)

    ends = np.array([0, 1, 6, 3 * 2**30, 2**32 - 2, 2**32 - 1, 2**32, 3 * 2**61, 2**63 - 1])
    check(f, front(np.random.MT19937(1)), ends, 71)


def test_numpys_own_distributions():
    def f(g, p, n):
        return (
            (g.standard_normal(n, np.float32), g.standard_gamma(0.7, n, np.float32), g.f(2, 3)),
            (g.binomial(70, p), g.binomial(900, 0.3, n), g.hypergeometric(30, 40, 20, n)),
            (g.triangular(0, p, 1), g.standard_cauchy(n), g.lognormal(800, 1), g.zipf(2.0)),
        )

    with warnings.catch_warnings(action="error"):
        check(f, np.random.default_rng(1), np.repeat([0.0, 0.2, 0.9, 1.0], 3), 50)


@UNFUSED
@WIDE_LONG
def test_the_distributions_of_a_random_state():
    def f(g, a, n):
        return (
            (g.gamma(a - 0.001, 2, n), g.beta(a, a, n), g.beta(a, 2, n), g.f(a, 3, n)),
            (g.standard_t(a + 1, n), g.chisquare(a, n), g.wald(a, 2, n), g.lognormal(1, a, n)),
            (g.pareto(a, n), g.weibull(a - 0.001, n), g.power(a, n), g.rayleigh(a, n)),
            (g.geometric(a / 4, n), g.negative_binomial(a, 0.3, n), g.exponential(a, n)),
            (g.randn(n), g.standard_cauchy(n), g.randn(1200)),
        )

    fast = kernel(f, strict=True)
    ours, theirs = np.random.RandomState(1), np.random.RandomState(1)
    for a in 0.001, 0.6, 1.0, 1.001, 3.5:
        assert_same((f(theirs, a, 301), theirs), (fast(ours, a, 301), ours), exact=True)


@UNFUSED
@WIDE_LONG
def test_the_binomial_of_a_random_state():
    def f(g, trials, p):
        return g.binomial(trials, p, (len(trials), 4000))

    trials = np.array([[0], [9], [9], [60], [61], [300], [20_000], [10**12]])
    p = np.array([[0.3], [0.0], [1.0], [0.5], [0.5], [0.8], [0.4], [0.2]])
    check(f, np.random.RandomState(1), trials, p, calls=1)


def test_pythons_generator():
    def f(g, seed, n):
        out = np.empty((n, 4))
        for i in range(n):
            out[i] = g.random(), g.randrange(1 + i**6), g.getrandbits(i % 54), g.gauss(1, 2)
        g.seed(seed)
        return out, g.random(), random.Random(7).random()

    check(f, random.Random(1), -(2**40) - 5, 701)


def test_shuffles_and_choices():
    def f(g, x, p):
        g.shuffle(x)
        return g.permutation(len(p)), g.choice(len(p), 99, p=p), g.choice(x, 40, replace=False)

    check(f, np.random.default_rng(1), np.arange(5000).reshape(-1, 2), np.full(2500, 1 / 2500))


def in_tiles(compiled):
    """The routines that the tiles call, and how many arrays are stored whole."""
    tiled = {s for loop in compiled.scheduled(Parallel) for s in statements_in(loop.body)}
    whole = [s for s in compiled.lowered.scheduled.body if isinstance(s, Allocate)]
    routines = [s.routine.title for s in compiled.scheduled(Extern) if s in tiled]
    return sorted(routines), sum(s.func.name == "draw" for s in whole)


def hits(g, n):
    return (g.random(n) ** 2 + g.random(n) ** 2 < 1).sum()


def largest_of_rows(g, n):
    return g.standard_normal((n, 3)).max(axis=1)


def two_in_turn(g, n):
    return g.standard_normal(n) + g.poisson(2.0, n)


def only_the_start(g, n):
    return g.integers(0, 9, n)[:5000] * 2.0, g.random(n)


def with_neighbours(g, n):
    return np.diff(g.standard_normal(n))


@pytest.mark.parametrize(
    ("f", "routines", "stored"),
    [
        (hits, ["advance", "advance", "uniform", "uniform"], 0),
        (largest_of_rows, ["claim", "standard_normal", "unclaim"], 0),
        (two_in_turn, ["claim", "poisson", "unclaim"], 1),
        (only_the_start, ["advance", "claim", "scaled", "unclaim", "uniform"], 0),
        (with_neighbours, [], 1),
    ],
)
def test_a_large_draw_is_made_a_tile_at_a_time(f, routines, stored):
    compiled = Compiled(f, np.random.default_rng(1), 30_011)
    assert in_tiles(compiled) == (routines, stored)
    compiled.check((np.random.default_rng(2), 5000), exact=True)
    ours, theirs = np.random.default_rng(3), np.random.default_rng(3)
    assert_same((f(theirs, 400_003), theirs), (compiled.run(ours, 400_003), ours), exact=True)


def test_an_error_and_an_undoing_leave_numpys_state():
    def f(g, legacy, x):
        x[0] = g.random(20_000).max() + legacy.standard_exponential()
        return x[int(x[1])], int(x[2]) ** 3 % 7, g.random()

    def outcome(function, x):
        args = np.random.default_rng(1), np.random.RandomState(1), np.array(x)
        try:
            return function(*args), args
        except IndexError:
            return None, args

    fast = kernel(f, strict=True)
    for x in [0.0, 1, 2], [0.0, 9, 2], [0.0, 1, 1e30], [0.0, 1, 2]:
        assert_same(outcome(f, x), outcome(fast, x), exact=True)
    assert fast.cache_info().fallbacks >= 1


@pytest.mark.parametrize("action", ["always", "error"])
@pytest.mark.parametrize("is_argument", [True, False])
def test_a_warning_does_not_repeat_a_draw(action, is_argument):
    def outcome(wrap):
        rng = np.random.default_rng(1)
        f = wrap(lambda g: np.log((g if is_argument else rng).normal(size=9)).max() + 1)
        with warnings.catch_warnings(record=True, action=action) as caught:
            for _ in range(3):
                with pytest.raises(RuntimeWarning) if action == "error" else np.errstate():
                    f(rng)
        return [str(w.message) for w in caught], rng

    assert_same(outcome(lambda f: f), outcome(lambda f: kernel(f, strict=True)))


def _pairs(a, b, n):
    out = np.empty((2, n))
    for i in range(n):
        out[0, i], out[1, i] = a.random(), b.random()
    return out


pairs = kernel(_pairs, strict=True)


def test_a_call_waits_for_the_lock():
    a, b, done = np.random.default_rng(1), np.random.default_rng(2), []
    pairs(a, b, 5), pairs(a, b, 5)
    thread = threading.Thread(target=lambda: done.append(pairs(a, b, 5)))
    with b.bit_generator.lock:
        thread.start()
        thread.join(0.05)
        assert not done
        a.random()  # it does not hold one lock while it waits for another
    thread.join()
    assert done and b.bit_generator.lock.acquire(False)


@pytest.mark.parametrize("make", [np.random.default_rng, random.Random])
def test_threads_never_get_the_same_number(make):
    a, b, n, drawn = make(1), make(2), 150_000, []
    pairs(make(1), make(2), 5)

    def work(first, second):
        for _ in range(3):
            drawn.extend((pairs(first, second, n).ravel(), [first.random()]))

    threads = [threading.Thread(target=work, args=order) for order in ((a, b), (b, a))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    expected = pairs(make(1), make(2), 6 * n + 3)
    assert np.array_equal(np.sort(np.concatenate(drawn)), np.sort(expected.ravel()))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
def test_a_handler_may_draw_and_interrupt():
    def forever(g, n):
        while g.random() < n:
            pass

    def handler(*_):
        thread = threading.Thread(target=rng.random)
        thread.start()
        thread.join()
        raise TimeoutError

    rng, fast = np.random.default_rng(1), kernel(forever, strict=True)
    fast(rng, 0.5)
    before = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(TimeoutError):
            fast(rng, 2.0)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert fast(rng, 0.5) is None


def test_reports_and_other_back_ends():
    fast, rng = kernel(hits, strict=True), np.random.default_rng(1)
    report = fast.explain(rng, 50_000)
    assert "drawn a tile at a time" in str(report)
    with pytest.raises(NoCForm):
        report.code("c")
    assert accel.compare(hits, rng, 1000).matches
    assert_same(np.random.default_rng(1), rng)
