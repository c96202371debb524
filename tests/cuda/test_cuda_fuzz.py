"""The fuzzer's programs as kernels. `python -m tests.cuda.test_cuda_fuzz FIRST LAST` runs more."""

import functools
import random
import sys

import pytest

from lower.context import Options
from lower.cuda.pipeline import lower_for_cuda
from lower.errors import NoCudaLowering
from tests.fuzz import stages
from tests.fuzz.check import check, describe
from tests.fuzz.generate import generate
from tests.support.cuda.on_host import HostDevice
from tests.support.cuda.running import run_on


def on_cuda(device):
    def prepare(program, case):
        rng = random.Random(case.forced)
        forced = {"tile": rng.choice([None, None, 3, 16, 200]), "inline": rng.random() < 0.8}
        try:
            lowered = lower_for_cuda(program, Options(verify=True, **forced if case.forced else {}))
        except NoCudaLowering as refusal:
            raise stages.Declined(str(refusal)) from None
        return functools.partial(run_on, device, lowered)

    return stages._through(prepare)


@pytest.mark.parametrize("first", range(0, 20, 10))
def test_random_programs_match_numpy(first, device, monkeypatch):
    monkeypatch.setitem(stages.STAGES, "cuda", on_cuda(device))
    compiled = 0
    for seed in range(first, first + 10):
        verdict = check(case := generate(seed), ["cuda"])
        assert verdict.failure is None, describe(seed, case, verdict.failure)
        compiled += not verdict.declined
    assert compiled >= 5


if __name__ == "__main__":
    stages.STAGES["cuda"] = on_cuda(HostDevice())
    for seed in range(*map(int, sys.argv[1:])):
        verdict = check(case := generate(seed), ["cuda"])
        print(
            describe(seed, case, verdict.failure) if verdict.failure else (seed, verdict.declined)
        )
