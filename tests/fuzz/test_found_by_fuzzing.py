"""Reduced forms of programs that the fuzzer found to be wrong."""

import copy
import itertools
import warnings

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same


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


@pytest.mark.parametrize(("to", "step"), [(1, 2), (2, 1), (3, 2), (-1, -2), (-3, -1), (2, -1)])
def test_one_dimensional_copies_with_unequal_strides_go_in_numpys_order(to, step):
    def f(a, first, second):
        a[first::to][:6] = a[second::step][:6]
        np.copyto(a[second::to][:5], a[first::step][:5])

    fast = kernel(f, strict=True)
    for first, second in itertools.product(range(18, 30), repeat=2):
        want, got = np.arange(48.0), np.arange(48.0)
        f(want, first, second)
        fast(got, first, second)
        assert_same(want, got, exact=True)


def test_a_row_assigned_from_a_column_that_crosses_it():
    def f(m, other):
        for i in range(len(m)):
            m[i] = m[:, 1]
            other[i:, i] = other[i, i:]
            m, other = other, m

    check(f, np.arange(25.0).reshape(5, 5), np.arange(25.0, 50).reshape(5, 5))


def test_overlapping_arguments_with_unequal_strides():
    def f(a, b):
        a[:] = b

    want, got = np.arange(12.0), np.arange(12.0)
    f(want[::2], want[:6])
    kernel(f)(got[::2], got[:6])
    assert_same(want, got, exact=True)


def test_a_scatter_keeps_its_order_when_its_index_turns_out_constant():
    def f(a, values, k):
        np.add.at(a, np.full(len(values), k), values)
        return np.bincount(np.full(len(values), k), values)

    check(f, np.ones(3), np.random.default_rng(0).standard_normal(1000), 1)


def test_a_vectorised_loop_keeps_each_of_its_checks():
    def f(a, step, count):
        for i in range(count):
            a[0, i] += step  # the index is checked, and so is the conversion from float

    a = np.zeros((3, 2), np.int64)
    with pytest.raises(IndexError):
        kernel(f, strict=True)(a, np.uint64(1), 5)
    assert a.tolist() == [[1, 1], [0, 0], [0, 0]]


def test_arithmetic_on_a_numpy_bool_wraps_without_a_warning():
    def f(a, flag, byte):
        return a + (flag - byte)

    check(f, np.zeros(4, np.uint8), np.False_, np.uint8(1))


def test_a_python_remainder_that_is_never_reached_does_not_warn():
    def f(a, n):
        i = 0
        while i < n and a[max(n | 0, n) % n] > 1:
            i += 1

    check(f, np.ones(0), 0)


def test_a_temporary_of_one_row_written_at_a_run_time_position():
    def f(b, rows):
        a = np.ones_like(b)
        a[rows[0], 2:] = 5
        return a * b

    check(f, np.arange(20.0).reshape(1, 20), np.array([-1, 0]))


def test_counts_of_a_broadcast_array_have_the_order_of_its_copy():
    def f(a):
        return np.count_nonzero(a, axis=2)

    a = np.broadcast_to(np.arange(12.0).reshape(3, 4), (2, 3, 4))
    assert kernel(f, strict=True)(a).strides == f(a).strides


@pytest.mark.parametrize("zeros", [lambda a: a ^ a, lambda a: a - a, lambda a: a & ~a])
def test_integers_that_cancel_do_not_abort_llvm(zeros):
    check(lambda a, x: np.maximum(x, zeros(a)) + 0, np.arange(21, dtype="i2"), np.ones(21))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_comparing_nan_with_infinity_does_not_warn(dtype):
    def f(x):
        first = np.nan_to_num(x)[0]
        return first, np.where(x == np.inf, 1, x), np.where(np.isinf(x[0]), 2, x[0]), x != -np.inf

    check(f, np.array([np.nan, np.inf, -np.inf, 1] * 9, dtype))


def test_taking_from_no_rows_checks_no_index():
    def f(a, table, columns):
        a += 1
        return np.take(table, columns, axis=1)

    assert kernel(f)(np.ones(3), np.ones((0, 7)), np.array([9, 1])).shape == (0, 2)


@pytest.mark.parametrize(("narrow", "wide"), [("u1", "u2"), ("i2", "i4"), ("i4", "i8")])
def test_a_tail_of_one_narrowed_element_stays_in_its_slice(narrow, wide):
    def f(a, b):
        a[2:67] += b[:65]

    check(f, np.full(80, 77, narrow), np.arange(80, dtype=wide))


def test_many_items_of_two_types_are_not_traced_in_every_combination():
    def f(a):
        hits = [0] * len(a)
        for i in range(len(a)):
            if a[i] > 20:
                hits[i] = a[i]
        return np.array(hits)

    a = np.arange(23, dtype=np.float32)
    assert_same(f(a), kernel(f)(a), exact=True)
