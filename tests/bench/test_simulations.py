"""The `simulations` set at its smallest sizes, each program by the cheapest way to run it."""

import pytest

from accel import kernel
from bench.suite import WORKLOADS, select
from tests.support.oracle import assert_same
from tests.support.walking import Walked, outcome

TINY = 0.002
TOO_LONG_TO_INTERPRET = (
    "warehouse_robot",
    "film_ratings",
    "segregation",
    "rush_hour",
    "heart_rate",
    "house_prices",
)


@pytest.mark.parametrize("name", [w.name for w in select(["simulations"])])
def test_simulation_matches_numpy(name):
    function, args = WORKLOADS[name].function, WORKLOADS[name].inputs(TINY)
    ours = kernel(function, strict=True) if name in TOO_LONG_TO_INTERPRET else Walked(function)
    want = outcome(function, args)
    assert want[0] == "returned"
    assert_same(want, outcome(ours, args), by_norm=True)
    assert not isinstance(ours, Walked) or ours.reruns == 0
