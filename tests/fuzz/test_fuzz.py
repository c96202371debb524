"""The quick, seeded run, and tests of the fuzzer's own parts."""

import numpy as np
import pytest

from tests.fuzz.case import load
from tests.fuzz.check import check, describe
from tests.fuzz.generate import generate
from tests.fuzz.reduce import reduce
from tests.fuzz.stages import STAGES

BATCHES, BATCH = 3, 10


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_programs_match_numpy_at_every_stage(batch):
    """`python -m tests.fuzz SEED` reduces a failure."""
    compiled = 0
    for seed in range(batch * BATCH, (batch + 1) * BATCH):
        case = generate(seed)
        verdict = check(case)
        assert verdict.failure is None, describe(seed, case, verdict.failure)
        compiled += not verdict.declined
    assert compiled >= BATCH / 2


def test_a_seed_always_gives_the_same_program():
    assert generate(5) == generate(5) != generate(6)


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
