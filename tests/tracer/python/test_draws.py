"""Random draws give the library's bits and leave its state. The interpreter runs them here."""

import itertools
import random

import numpy as np
import pytest

from tests.fuzz.case import load
from tests.support.oracle import assert_same
from tests.support.walking import Walked, agrees
from tracer.ir.routines import draws
from tracer.python.draws import distributions, methods, recipes
from tracer.traces.refusals import Unsupported

GRID, CHANCES, ROW = np.arange(12.0).reshape(4, 3), np.array([0.1, 0, 0.5, 0.4]), np.arange(1.0, 5)
MODERN, LEGACY, PYTHONS = np.random.default_rng(1), np.random.RandomState(1), random.Random(1)


def function_of(body):
    *before, last = body.split("; ")
    lines = "".join(f"    {line}\n" for line in (*before, f"return {last}"))
    return load(f"import random\n\ndef f(g, x, p, v, n):\n{lines}")["f"]


def check(body, generator, *counts, **options):
    calls = [(generator, GRID, CHANCES, ROW, n) for n in counts or (4,)]
    return agrees(function_of(body), *calls, exact=True, **options)


SHARED = [
    "g.random(), g.random(()), g.random(0), g.normal(size=(2, n)), g.exponential(n), g.poisson()",
    "g.normal(v, p), g.normal(x, 2, (2, 4, 3)), g.uniform(-v, v), g.uniform(high=n, size=3)",
    "g.poisson(x), g.binomial(n, p), g.binomial([1, 90], 0.5), g.gamma(v[:, None], 2, (4, 5))",
    "g.triangular(0, p, 1), g.geometric(p[0]), g.normal(np.float32(0.1), np.array(2))",
    "g.choice(n), g.choice(v), g.choice([-1, 1], n), g.choice(range(n), (2, 2))",
    "g.choice(v, p=p), g.choice(n, (2, n), p=p), g.choice(3, p=[0.2, 0.3, 0.5])",
    "g.choice(n, 3, replace=False), g.choice(v, 3, False, p), g.choice(v, replace=False)",
    "g.permutation(n), g.permutation(x), g.permutation([1, 2, 3]), g.permutation(0)",
    "g.shuffle(v), g.shuffle(x), g.shuffle(x.T[::-1]), g.shuffle(x[:, :0]), g.random()",
    "items = [1, 2, 3]; g.shuffle(items); items",
    "g.dirichlet(v), g.dirichlet(v, n)",
    "draw = g.normal; [draw() for _ in range(n)]",
]


@pytest.mark.parametrize("generator", [MODERN, LEGACY], ids=["Generator", "RandomState"])
@pytest.mark.parametrize("body", SHARED)
def test_methods_of_both(body, generator):
    check(body, generator)


@pytest.mark.parametrize(
    "body",
    [
        "g.integers(n), g.integers(n, dtype=int), g.integers(1, 6, n, endpoint=True)",
        "g.integers(2**64, dtype=np.uint64), g.integers(-(2**63), 2**63), g.integers(n, n + 1)",
        "g.integers(-3, n, 7, np.int8), g.integers(2, dtype=bool), g.integers(5, 0, 0)",
        "g.integers([0, 1], [5, 9], (3, 2)), g.integers(v.astype(np.int32), dtype=np.uint32)",
        "g.random(out=x) is x, g.standard_normal(n, np.float32), g.random(dtype=np.float32)",
        "g.multinomial(n, p), g.multinomial(90, [0.5, 0.5], 3)",
        "g.standard_gamma(v, dtype=np.float32), g.hypergeometric(n, 5, 3)",
        "g.choice(x), g.choice(x, 2, axis=1), g.shuffle(x, axis=1), g.permutation(x, axis=-1)",
        "g.choice(10_001, 201, replace=False), g.choice(9, 4, replace=False, shuffle=False)",
        "np.random.default_rng(g).random(), np.random.Generator(g.bit_generator).random()",
    ],
)
def test_methods_of_a_generator(body):
    check(body, MODERN)


def test_methods_of_a_random_state():
    check("g.rand(), g.randn(n, 2), g.randint(n), g.randint(0, 1e3), g.randint(0, [3, 4])", LEGACY)
    check("g.randn(); g.seed(n); g.randn(), g.randint(2, size=n, dtype=bool)", LEGACY, 4, 5, -1)


@pytest.mark.parametrize(
    "body",
    [
        "g.random(), g.uniform(1, n), g.randint(1, n), g.randrange(1, 100, n)",
        "g.getrandbits(n), g.getrandbits(64), g.getrandbits(0), g.randrange(2**40)",
        "g.choice([1, 2, 3]), g.choice(v), g.choice([(0, 1), (1, 0)]), g.shuffle(v)",
        "a = list(range(n)); g.shuffle(a); a, g.sample(range(100), n), g.sample(a, 2)",
        "g.choices([1, 2, 3], k=n), g.choices([1, 2, 3], [0.1, 0.2, 0.5])",
        "[g.gauss(0, 1) for _ in range(n + 1)], g.lognormvariate(0, 1), g.expovariate(2)",
        "g.triangular(0, n, 1), g.betavariate(0.5, n), g.weibullvariate(1, 2)",
        "g.gauss(); g.seed(-n); g.gauss(), g.paretovariate(2), g.vonmisesvariate(1, 2)",
    ],
)
def test_methods_of_pythons_generator(body):
    check(body, PYTHONS)


@pytest.mark.parametrize(
    "draw",
    [
        *("g.normal(0, n - 1.0)", "g.exponential(-0.0 if n < 1 else 1.0)", "g.gamma(v - 4 + n)"),
        *("g.uniform(1, n)", "g.uniform(0, np.inf if n < 1 else 1.0)", "g.beta(n, 1)"),
        *("g.integers(n)", "g.integers(0, 200 - 30 * n, dtype=np.int8)", "g.random(n - 1)"),
        *("g.binomial(3, 4 - n)", "g.poisson(np.nan if n < 1 else 1.0)", "g.choice(n)"),
        *("g.choice(4, p=p * n / 4)", "g.choice(n + 1, 3, False)", "g.choice(4, 4 - n, False, p)"),
    ],
)
def test_bad_parameters_raise_after_the_earlier_draws_and_before_their_own(draw):
    check(f"n = int(v[n] // 4 * 4); x[0] = g.random(); {draw}", MODERN, 3, 0)


def test_an_undone_call_draws_once():
    body = "x[0] = g.normal(size=3); g.random(), int(v[0] * n) ** 40 > 0, g.dirichlet(v / n)"
    assert check(body, LEGACY, 2, 90, may_rerun=True).reruns == 1


@pytest.mark.parametrize(
    "made",
    [
        *("np.random.default_rng(n)", "np.random.default_rng([7, n])", "np.random.RandomState(n)"),
        *("np.random.default_rng(2**100)", "np.random.Generator(np.random.MT19937(n))"),
        *("np.random.RandomState(np.random.SFC64(n))", "random.Random(n)"),
    ],
)
def test_a_generator_that_is_made_can_be_returned(made):
    check(f"rng = {made}; rng.random(), rng", MODERN, 4, 5, -1)


def test_a_returned_generator_spawns_as_numpys_does():
    def f(seed):
        rng = np.random.default_rng(seed)
        return rng.random(), rng

    assert_same(f(3)[1].spawn(2), Walked(f)(3)[1].spawn(2))


def test_generators_cross_loops_and_branches():
    class Walker:
        def __init__(self, seed):
            self.rng, self.position = np.random.default_rng(seed), 0.0

    def f(a, b, n):
        walker, rng = Walker(n), np.random.default_rng(0)
        for i in range(n):
            walker.position += walker.rng.normal() + (a if i % 2 else b).random() + rng.random()
            if walker.position > 1:
                rng = np.random.default_rng(i)
        return walker.position, rng, walker.rng

    agrees(f, (MODERN, np.random.default_rng(2), 5), exact=True)


def test_generators_without_a_seed_differ():
    def f():
        return [np.random.default_rng().random() for _ in range(3)], np.random.default_rng()

    walked = Walked(f)
    (first, rng), (second, _) = walked(), walked()
    assert len({*first, *second}) == 6 and len(walked.traces) == 1
    assert_same(np.random.default_rng(rng.bit_generator.seed_seq.entropy), rng)


def test_generators_that_share_their_state():
    def f(a, b):
        return a.random(), b.random(), a.random()

    walked = Walked(f)
    for pair in (
        lambda: (np.random.default_rng(1), np.random.default_rng(2)),
        lambda: (rng := np.random.default_rng(1), rng),
        lambda: (rng := np.random.default_rng(1), np.random.RandomState(rng.bit_generator)),
        lambda: (np.random.default_rng(3), np.random.default_rng(4)),
    ):
        assert walked(*pair()) == f(*pair())


def test_the_global_generators(monkeypatch):
    def f(seed):
        np.random.seed(seed)
        random.seed(seed)
        return np.random.randn(), np.random.ranf(2), random.gauss(0, 1), random.random()

    def outcome(function):
        np.random.set_bit_generator(np.random.MT19937(0))
        result = function(5), np.random.randn(), random.gauss(0, 1)
        return result, np.random.get_bit_generator().seed_seq

    before = np.random.get_bit_generator(), random.getstate()
    try:
        assert_same(outcome(f), outcome(Walked(f)), exact=True)
    finally:
        np.random.set_bit_generator(before[0])
        random.setstate(before[1])


def test_a_patched_method_is_seen():
    rng, walked = random.Random(1), Walked(lambda g: g.uniform(0, 2))
    walked(rng)
    rng.random = lambda: 0.25
    with pytest.raises(Unsupported):
        walked(rng)


def test_a_size_that_is_a_bool_is_left_to_numpy():
    with pytest.raises(Unsupported, match="bool"):
        check("g.random(n > 2)", MODERN)


def test_subclasses_are_refused():
    class Front(np.random.Generator):
        pass

    class Source(np.random.PCG64):
        pass

    for rng in Front(np.random.PCG64(1)), np.random.Generator(Source(1)), random.SystemRandom():
        with pytest.raises(Unsupported):
            Walked(lambda g: g.random())(rng)


def test_what_this_numpy_does_differently_is_refused(monkeypatch):
    monkeypatch.setattr(draws.MODERN["gamma"], "is_sound", lambda: False)
    monkeypatch.setattr(recipes, "_FEW_ITEMS", 20_000)
    monkeypatch.setattr(methods, "_follows", methods._follows.__wrapped__)
    for body in "g.gamma(2.0)", "g.choice(n)":
        with pytest.raises(Unsupported, match="in its own way"):
            check(body, MODERN)


def test_a_numpy_that_rounds_once_has_its_own_functions_called(monkeypatch):
    monkeypatch.setattr(draws, "rounds_each_step", lambda: False)
    walked = check("g.normal(v, 2), g.uniform(1, n, 3), g.normal(0, 2)", MODERN)
    assert "fused_uniform" in repr(walked.traces[0].program)


def test_every_distribution_has_a_sampler():
    for name in (*distributions.REAL, *distributions.DISCRETE):
        assert name in ("normal", "uniform", "exponential") or draws.MODERN[name].is_sound()


def test_repeat():
    def f(x, n):
        return [x + item for item in itertools.repeat(2, n)]

    agrees(f, (1.5, 3), (2.5, 0), (2.5, -1))


@pytest.mark.parametrize(
    "body", ["g.choice(v, ())", "g.choice(4, [], p=p)", "g.permutation(v, 0.0)"]
)
def test_odd_sizes_and_axes_are_left_to_numpy(body):
    with pytest.raises(Unsupported, match="with these arguments"):
        check(body, MODERN)
