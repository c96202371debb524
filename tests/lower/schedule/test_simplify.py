"""Rewrites that must keep every value and every warning."""

import warnings

import numpy as np
import pytest

from accel import kernel
from tests.support.compiled import Compiled, data
from tracer.ir.expr import TRUE, is_op
from tracer.ir.program import Realize
from tracer.ir.rewrite import postorder


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_masked_arithmetic_without_a_mask_stays_silent_outside_it(dtype):
    def f(x, y, used):
        y = y.copy()
        y[used] = y[used] * x[used] - x[used]
        return y, (x[used] * x[used]).sum()

    used = np.arange(90) % 3 == 0
    x = np.where(used, data(90), np.tile([np.inf, np.finfo(dtype).max], 45)).astype(dtype)
    y = np.where(used, 2, 0).astype(dtype)
    compiled = Compiled(f, x, y, used).check(exact=True)
    assert all(d.where is TRUE for s in compiled.scheduled(Realize) for d in s.definitions)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel(f, strict=True)(x, y, used)
    assert not caught


def test_an_even_function_is_computed_once_for_both_signs():
    def f(x):
        return np.exp(-abs(x)) + np.exp(-abs(-x))

    compiled = Compiled(f, data(30) - 4).check()
    values = [d.value for s in compiled.scheduled(Realize) for d in s.definitions]
    assert sum(is_op(e, "exp") for e in postorder(values)) == 1


def test_the_negative_of_an_unsigned_number_is_not_even():
    Compiled(lambda x: abs(-x), data(30, dtype=np.uint8)).check(exact=True)
