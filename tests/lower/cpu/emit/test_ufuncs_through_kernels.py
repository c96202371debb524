"""Every ufunc of the op table on every dtype that it accepts, through the whole compiler."""

import warnings

import numpy as np
import pytest

from accel import kernel
from tests.support.machines import DTYPES, assert_identical
from tests.support.operations import EXTREMES, random_values, special_values
from tracer.ir.ops import OPS

LENGTHS = (2, 7, 8, 9, 15, 17, 33, 63, 64, 65, 129)
MAX_ULP = 4
EXACT_COST = 8  # an op that costs more may be a transcendental
EXACT_ANYWAY = ("floor_divide", "remainder", "fmod")


def ufuncs_for(dtype):
    """Those with a loop of their own for the dtype; a negative integer power is an error."""
    return tuple(
        op.ufunc
        for op in OPS.values()
        if any(types.startswith(dtype.char * op.ufunc.nin + "-") for types in op.ufunc.types)
        and not (op.name == "power" and dtype.kind == "i")
    )


def apply_all(ufuncs):
    def results(x, y):
        return [ufunc(x) if ufunc.nin == 1 else ufunc(x, y) for ufunc in ufuncs]

    return results


def assert_agrees(ufunc, x, want, got):
    name, kind = ufunc.__name__, x.dtype.kind
    exact = name in EXACT_ANYWAY or OPS[name].cost <= EXACT_COST
    if name in EXTREMES and kind == "f":
        want, got = want + 0, got + 0  # the sign of a zero is left open
    if want.dtype.kind not in "fc" or (exact and kind != "c"):
        assert_identical(want, got, name)
        return
    finite = np.isfinite(want)
    assert_identical(want[~finite], got[~finite], name)
    want, got = want[finite], got[finite]
    assert np.all(np.abs(want - got) <= MAX_ULP * np.spacing(np.abs(want))), name


def warned(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = function(*args)
    return results, {str(warning.message).split()[0] for warning in caught}


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_ufunc(dtype):
    ufuncs, rng = ufuncs_for(dtype), np.random.default_rng(5)
    plain = apply_all(ufuncs)
    compiled = kernel(strict=True)(plain)
    special = [grid.ravel() for grid in np.meshgrid(*[special_values(dtype)] * 2)]
    random = [[random_values(dtype, rng, n) for _ in "xy"] for n in LENGTHS]
    ones = [np.ones(11, dtype)] * 2
    for x, y in (special, *random, ones):
        (wanted, expected_warnings), (results, found) = warned(plain, x, y), warned(compiled, x, y)
        assert found == expected_warnings
        for ufunc, want, got in zip(ufuncs, wanted, results, strict=True):
            with np.errstate(all="ignore"):
                assert_agrees(ufunc, x, want, got)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sine_and_cosine_of_one_angle(dtype):
    def rotation(angle):
        return np.cos(angle), np.sin(angle)

    compiled, angle = kernel(strict=True)(rotation), np.linspace(-9, 9, 37, dtype=dtype)
    for ufunc, got in zip((np.cos, np.sin), compiled(angle), strict=True):
        assert_agrees(ufunc, angle, ufunc(angle), got)


@pytest.mark.parametrize("period", [7, 1, 0, -3, 2**61, 2**61 + 1, 2**63 - 1, -(2**63)])
def test_remainders_near_and_far_from_one_period(period):
    wrap = kernel(lambda x, n: x % n, strict=True)
    near = np.arange(-7, 14).repeat(8)
    with np.errstate(all="ignore"):
        multiples = (np.arange(-3, 4) * np.int64(period))[:, None] + np.arange(-1, 2).repeat(8)
        for x in near, multiples.ravel(), np.array([2**63 - 1, -(2**63)]).repeat(9):
            np.testing.assert_array_equal(wrap(x, np.int64(period)), x % np.int64(period))
