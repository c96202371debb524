"""The benchmark's workloads, unmodified, at small sizes."""

import copy

import pytest

from accel import kernel
from bench.suite import WORKLOADS
from tests.support.oracle import assert_same

SMALL, LARGER = 0.025, 0.04  # no extent that grows is so short that it would be specialised on
SLOW_TO_COMPILE = ("general", "applications")
LEAST_THAT_PAYS = {"train_surrogate": 0.1}  # a smaller call is too short for its compile time


def outcome(function, args):
    args = copy.deepcopy(args)
    return function(*args), args


@pytest.mark.filterwarnings("error::accel.FallbackWarning")
@pytest.mark.parametrize("name", [n for n, w in WORKLOADS.items() if w.group != "simulations"])
def test_workload_matches_numpy_cold_and_warm_at_two_sizes(name, cache_dir):
    workload = WORKLOADS[name]
    fast = kernel(workload.function, strict=workload.compiles_whole)
    compiles = []
    for scale in (SMALL,) if workload.group in SLOW_TO_COMPILE else (LARGER, SMALL):
        args = workload.inputs(max(scale, LEAST_THAT_PAYS.get(name, 0)))
        want = outcome(workload.function, args)
        for _ in range(2):
            assert_same(want, outcome(fast, args), by_norm=True)
        compiles.append(fast.cache_info().compiles)
    assert compiles[0] > 0 or workload.group in SLOW_TO_COMPILE
    if workload.group == "fused":
        assert compiles == [1, 1], "a new size was compiled again"
        assert fast.cache_info().fallbacks == 0
