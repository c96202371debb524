"""Functions that take another way once their operands are long."""

import numpy as np
import pytest

from accel import kernel
from tests.support.compiled import Compiled, data
from tests.support.oracle import assert_same
from tracer.ir.program import Allocate

RNG = np.random.default_rng(0)


def check(f, *calls):
    fast = kernel(f, strict=True)
    for args in calls:
        assert_same(f(*args), fast(*args), exact=True)
    assert fast.cache_info().fallbacks == 0


@pytest.mark.parametrize("mode", ["full", "same"])
def test_the_ends_of_a_wide_convolution(mode):
    calls = [(data(n), data(width)) for n, width in ((300, 128), (300, 161), (200, 199))]
    calls[0][1][[0, -1]] = np.inf  # so padding with zeros would show
    check(lambda x, taps: np.convolve(x, taps, mode), *calls)


def test_interpolating_many_keys_in_any_order():
    knots = np.sort(RNG.integers(0, 300, 500)) / 4  # some twice
    keys = np.r_[RNG.integers(-20, 620, 5000) / 8, np.nan, np.inf, -np.inf]
    orders = keys, np.sort(keys), np.sort(keys)[::-1].copy()
    check(lambda x, xp, fp: np.interp(x, xp, fp, -1.0), *((x, knots, data(500)) for x in orders))


@pytest.mark.parametrize("side", ["left", "right"])
def test_one_key_in_any_table(side):
    def f(keys, table):
        return np.array([np.searchsorted(table, key, side) for key in keys])

    keys = np.r_[np.arange(-1, 65) / 8, np.nan]
    tables = [np.sort(np.r_[data(n), np.nan]) for n in (15, 16, 50, 62)]
    check(f, *((keys, table) for table in tables))
    assert_same(f(keys, data(50)), kernel(f)(keys, data(50)), exact=True)


@pytest.mark.parametrize("shape", [(70_001,), (500, 150)])
def test_selections_of_any_density(shape):
    masks = [RNG.random(shape) < density for density in (0, 0.001, 0.02, 0.5, 1)]
    masks[1].flat[[0, -1]] = True
    check(lambda x, mask: (x[mask], np.nonzero(mask)), *((data(*shape), mask) for mask in masks))


def test_a_selection_is_packed_by_the_bits_of_its_mask():
    calls = [(data(n), data(n, seed=1) > 6) for n in (300, 2, 128, 129, 257)]
    compiled = Compiled(lambda x, mask: x[mask], *calls[0]).check(*calls[1:], exact=True)
    assert "ctpop" in compiled.llvm


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_the_first_extreme_of_a_long_input(dtype):
    calls = [(np.ones(9000, dtype),), (np.zeros(8192, dtype),)]
    for places in [0], [2047, 2048], [2048, 8999], [6952, 7000], [8191, 8192], [8999]:
        calls += [(np.ones(9000, dtype),), (np.zeros(9000, dtype),)]
        calls[-2][0][places], calls[-1][0][places] = 0, 1
    if dtype is np.float32:
        calls.append((calls[2][0].copy(),))
        calls[-1][0][[5000, 8999]] = np.nan
    check(lambda x: (x.argmax(), x[::-1].argmin(), x[:8192].reshape(64, 128).argmin()), *calls)


def test_work_on_a_selection_is_done_for_the_chosen_elements_only():
    def f(x, y, mask):
        chosen = np.sqrt(x[mask]) + y[mask]
        x[:] = -1
        return chosen * 2, y[mask]

    x, y = data(1000), data(1000, seed=1)
    masks = [RNG.random(1000) < density for density in (0, 0.01, 0.5, 0.99, 1)]
    compiled = Compiled(f, x, y, masks[1]).check(*[(x, y, mask) for mask in masks], exact=True)
    assert not {"sqrt", "chosen", "multiply"} & {s.func.name for s in compiled.scheduled(Allocate)}
