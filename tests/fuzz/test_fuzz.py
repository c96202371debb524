"""The quick, seeded run, and tests of the fuzzer's own parts."""

import sys

import numpy as np
import pytest

from accel import CacheInfo
from tests.fuzz.case import Case, load
from tests.fuzz.check import check, check_apart, describe
from tests.fuzz.generate import FAMILIES, generate
from tests.fuzz.grammar import parse
from tests.fuzz.inputs import Input
from tests.fuzz.reduce import reduce
from tests.fuzz.stages import STAGES

BATCHES, BATCH = 3, 10


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_programs_match_numpy_at_every_stage(batch):
    """`python -m tests.fuzz --family arrays SEED` reduces a failure."""
    compiled = 0
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        case = generate(seed)
        verdict = check(case)
        assert verdict.failure is None, describe(seed, case, verdict.failure)
        compiled += not verdict.declined
    assert compiled >= BATCH / 2


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "arrays"])
def test_kernels_of_each_family_match_numpy(family):
    compiled = 0
    for seed in range(2 + FAMILIES[family].share // 2):
        verdict = check(case := generate(seed, family), ["kernel"])
        assert verdict.failure is None, describe(seed, case, verdict.failure)
        compiled += verdict.ran_compiled
    assert compiled or FAMILIES[family].breaks == 1


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_always_gives_the_same_program(family):
    first, second = ([generate(seed, family) for seed in range(3)] for _ in range(2))
    assert first == second != second[::-1]


ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports peak memory")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("right", "wrong", "options", "kind"),
    [
        ("r = [a[1:]]", "r = [a[1:].copy()]", {}, "sharing"),
        ("r = a", "r = a[:]", {}, "sharing"),
        ("r = [[n]] * 2", "r = [[n], [n]]", {}, "sharing"),
        ("r = print(n)", "r = print(n, n)", {}, "output"),
        ("r = a // 0 * 0", "r = a % 0", {}, "RuntimeWarning: divide by zero"),
        ("r = a // 0", "r = a * 0", {"warnings": "error"}, "no RuntimeWarning"),
        ("r = a[1:] = 200", "r = a[1:] = 200\na[0] += 0", {"fenced": "a"}, "crash"),
        ("r = a[:-1] = 200", "r = a[:-1] = 200\na[-1] += 0", {"fenced": "a"}, "crash"),
        pytest.param(
            "r = 1",
            "r = int(np.ones(2**25 + 2**22)[0])",
            {"weighed": True},
            "memory",
            marks=ON_LINUX,
        ),
    ],
)
def test_each_kind_of_difference_is_noticed(right, wrong, options, kind, monkeypatch):
    def case_of(text):
        inputs = (Input("a", "int64", ("n",)),)
        return Case(parse(text), (), inputs, ({"n": 5},), **options).returning("r")

    for text, expected in (right, None), (wrong, kind):
        function = kernel_like(load(case_of(text).source)["f"])
        monkeypatch.setitem(STAGES, "kernel", lambda *_, function=function: function)
        (verdict,) = check_apart([(case_of(right), ["kernel"])])
        assert (verdict.failure and verdict.failure.kind) == expected


def kernel_like(function):
    function.cache_info = CacheInfo
    return function


def test_a_planted_fault_is_found_and_reduced(monkeypatch):
    def off_by_one(function, case):
        wrong = "def roll(a, shift, axis=None):\n    return np.roll(a, shift + 1, axis)\n"
        return load(wrong + case.source.replace("np.roll", "roll"))["f"]

    def fails(case):
        failure = check(case, ["planted"]).failure
        return failure is not None and failure.kind == "values"

    monkeypatch.setitem(STAGES, "planted", off_by_one)
    case = next(c for c in map(generate, range(500)) if len(c.body) > 4 and fails(c))
    small = reduce(case, fails, seconds=np.inf)
    assert fails(small)
    assert len(small.body) <= 2
