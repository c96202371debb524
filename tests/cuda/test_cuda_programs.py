"""Indexing, scans, products and control flow, through the host plan."""

import numpy as np
import pytest

from tests.support.compiled import data
from tests.support.cuda.on_host import HostDevice
from tests.support.cuda.running import OnCuda, Recording

rng = np.random.default_rng(0)
BINS = rng.integers(-50, 50, 3000)


def launched(f, *args, device):
    OnCuda(f, *args).check(device := Recording(device), exact=True)
    return device


def test_a_bad_index_raises_index_error_and_touches_nothing(device):
    def gather(out, a, where):
        out[0] = 1
        out[:] = a[where]

    out, bad = np.zeros(3000), BINS.copy()
    bad[2345] = 10**12
    compiled = OnCuda(gather, out, data(50), BINS).check(device)
    with pytest.raises(IndexError):
        compiled.run(device, out, data(50), bad)
    assert out.sum() == out[0] == 1


def assign(a, where, values):
    a[where] = values


def add_at(a, where, values):
    np.add.at(a, where, values)


@pytest.mark.parametrize(
    ("f", "dtype", "in_parallel"),
    [(assign, "f8", True), (add_at, "i8", True), (add_at, "f4", False), (add_at, "i1", False)],
)
def test_a_scatter_has_the_effect_of_numpys_order(f, dtype, in_parallel, device):
    values = (50 * rng.standard_normal(3000)).astype(dtype)
    device = launched(f, np.zeros(50, dtype), BINS, values, device=device)
    assert (device.grids[-1] > 1) == in_parallel


def test_masks_select_and_assign(device):
    def f(a):
        chosen = a[a > 5]
        a[a < 2] = chosen[0]
        return chosen, np.flatnonzero(a > 7)

    OnCuda(f, data(5000)).check(device, (data(100),), (np.full(3000, 7.5),), exact=True)


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_a_conditional_sum_into_an_argument(dtype, device):
    def f(a, out):
        for i in range(len(a)):
            for j in range(a.shape[1]):
                if a[i, j] > 7:
                    out[i] += a[i, j]

    OnCuda(f, (data(30, 200) + 1).astype(dtype), np.ones(30, dtype)).check(device, exact=True)


def test_scans_of_integers_run_in_chunks_and_those_of_floats_in_order(device):
    integers = rng.integers(-(2**62), 2**62, 140_001)
    assert max(launched(lambda a: np.cumsum(a), integers, device=device).grids) > 1000
    assert launched(lambda a: np.cumsum(a), rng.random(3000), device=device).grids == [1]
    launched(lambda a: np.maximum.accumulate(a, axis=1), rng.random((200, 30)), device=device)


def product(a, b):
    return a @ b + 1


def test_a_large_product_goes_to_the_library_if_there_is_one():
    args = data(40, 50), data(60, 50).T
    for has_matmul in True, False:
        device = launched(product, *args, device=HostDevice(has_matmul=has_matmul))
        assert device.matmuls == has_matmul


@pytest.mark.parametrize("dtype", ["i4", "f2"])
def test_products_that_no_library_does(dtype, device):
    launched(product, data(2, 40, 50, dtype=dtype), data(50, 33, dtype=dtype), device=device)


def test_a_time_loop_keeps_its_arrays_and_its_scalars_on_the_device(device):
    def f(a, steps):
        for _ in range(steps):
            a = np.roll(a, 1) - a.max()
            a[0] += a[7] * a[9]
        return a

    few, many = (launched(f, data(3000), steps, device=device) for steps in (10, 20))
    assert many.waits == few.waits


def test_a_loop_that_depends_on_the_data_is_driven_from_the_host(device):
    def f(a):
        turns = 0
        while a.max() > 1:
            a, turns = (a / 2 if turns % 2 else a - 0.25), turns + 1
        return a, turns

    launched(f, data(3000), device=device)


def test_a_serial_loop_is_one_launch_and_can_exit(device):
    def first_repeat(a):
        for i in range(len(a)):
            for j in range(i):
                if a[j] > a[i] + 7:
                    break
                if a[j] == a[i]:
                    return i * 1000 + j
        return -1

    compiled, device = OnCuda(first_repeat, data(300)), Recording(device)
    compiled.check(device, (np.arange(300.0),))
    assert len(device.kernels) <= 4


def test_independent_turns_of_a_users_loop_are_threads(device):
    def steps_to_one(starts):
        out = np.zeros(len(starts), np.int64)
        for i in range(len(starts)):
            n = starts[i]
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                out[i] += 1
        return out

    assert launched(steps_to_one, np.arange(1, 1000), device=device).grids[-1] == 8


def test_turns_whose_scratch_only_they_can_size(device):
    def f(a, ends):
        out = np.empty(len(ends))
        for i in range(len(ends)):
            roots = np.sqrt(a[: ends[i]])
            out[i] = (roots - roots.max()).min() + roots[0]
        return out

    launched(f, data(300), rng.integers(1, 300, 20), device=device)


def test_only_results_stay_allocated():
    def f(a):
        for _ in range(30):
            a = a[::-1] / a.max()
        return a

    class Counting(HostDevice):
        held = 0

        def allocate(self, size):
            self.held += 1
            return super().allocate(size)

        def free(self, memory):
            self.held -= 1
            super().free(memory)

    assert launched(f, data(3000), device=Counting()).held == 1


def test_a_list_refers_to_its_arrays(device):
    def f(x):
        rows = [row for row in x if row[0] > 0]
        for row in rows[::-1]:
            row += 1
        return np.concatenate(rows)

    OnCuda(f, data(40, 11)).check(device, exact=True)
