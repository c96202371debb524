"""The fuzzer's programs as C. `python -m tests.lower.c.test_c_fuzz FIRST LAST` runs more."""

import sys

from lower.c import NoCForm, emit
from tests.fuzz import forcing, stages
from tests.fuzz.check import check, describe
from tests.fuzz.generate import generate
from tests.support.c_builds import load

PROGRAMS = 10


def built(program, case):
    loops, target = forcing.lower(program, case.forced)
    try:
        return load(emit(loops, target), loops)
    except NoCForm as refusal:
        raise stages.Declined(str(refusal)) from None


def test_random_programs_match_numpy(monkeypatch):
    monkeypatch.setitem(stages.STAGES, "c", stages._through(built))
    compiled = 0
    for seed in range(PROGRAMS):
        verdict = check(case := generate(seed), ["c"])
        assert verdict.failure is None, describe(seed, case, verdict.failure)
        compiled += not verdict.declined
    assert compiled >= PROGRAMS / 2


if __name__ == "__main__":
    stages.STAGES["c"] = stages._through(built)
    for seed in range(*map(int, sys.argv[1:])):
        verdict = check(case := generate(seed), ["c"])
        print(
            describe(seed, case, verdict.failure) if verdict.failure else (seed, verdict.declined)
        )
