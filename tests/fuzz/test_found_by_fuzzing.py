"""Reduced forms of programs that the fuzzer found to be wrong."""

import copy
import warnings

import numpy as np

from accel import kernel
from tests.support import assert_same


def check(f, *args):
    """The same result and writes as NumPy, compiled whole, and no warning."""
    wanted, found = copy.deepcopy(args), copy.deepcopy(args)
    want = f(*wanted)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = kernel(f, strict=True)(*found)
    assert_same((want, wanted), (got, found), exact=True)
    assert [str(w.message) for w in caught] == []


def test_huge_limits_do_not_overflow_in_a_proof():
    def f(x, n, k):
        return np.roll(np.maximum(np.arange(n), x), k)

    check(f, np.array([0.5, -1.0]), 2, 2)


def test_a_reduction_over_collapsed_axes_keeps_its_initial_value():
    def f(a, b):
        return a @ b

    check(f, np.arange(8).reshape(2, 2, 2), np.arange(4).reshape(2, 2))


def test_widening_one_float16_ignores_the_rest_of_its_register():
    def f(a, b, flag):
        for i in range(1, len(a)):
            a[i] += np.where(flag, a[i - 1], b[i])

    signalling_halves = np.full(5, 0x3FF0_7C01_7C01_7C01).view(np.float64)
    check(f, signalling_halves, np.ones(5, np.float16), np.True_)
