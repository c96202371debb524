"""The functions of `math` that NumPy has no loop for."""

import math

import numpy as np
import pytest

import accel
from tests.support.oracle import assert_same

RNG = np.random.default_rng(0)
SPECIAL = [1e-300, -1e-25, 1, 2, 23, 24, 0.5, -0.5, 139.9, 171.6, -170.5, -199.5, -200.5, -201.5]
VALUES = np.r_[SPECIAL, np.inf, np.nan, RNG.uniform(-6, 6, 2000), RNG.uniform(-190, 171, 2000)]


def mapping(function):
    def apply_in_place(x):
        for k in range(len(x)):
            x[k] = function(x[k])

    return apply_in_place


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("function", [math.erf, math.erfc, math.gamma, math.lgamma])
def test_values_and_errors_are_pythons(function):
    plain = mapping(function)
    fast = accel.kernel(plain, strict=True, cache=False)
    want, got = VALUES.copy(), VALUES.copy()
    plain(want)
    fast(got)
    assert_same(want, got)
    for value in (0.0, -0.0, -3.0, -np.inf, 171.7, 250.0, 1e308, 5e-324):
        outcomes = []
        for run in plain, fast:
            x = np.array([3.0, value, 4.0])
            try:
                outcomes.append((run(x), x))
            except (ValueError, OverflowError) as error:
                outcomes.append((type(error).__name__, x))
        assert_same(*outcomes)
