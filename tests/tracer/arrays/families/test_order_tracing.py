import itertools

import numpy as np
import pytest

from tests.support.function_checks import assert_identical
from tests.support.oracle import assert_same, interpret
from tests.support.snippets import assert_raises_alike, cases
from tracer.arrays.families.order.networks import _exchanges

METHODS = """linear lower higher nearest midpoint inverted_cdf averaged_inverted_cdf
    interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased"""


@cases("""
    np.sort(odd), np.sort(odd, kind="stable"), np.sort(z), np.sort(m), np.sort(x16), np.sort(none)
    np.sort(A), np.sort(F), np.sort(S, 0), np.sort(P, 1), np.sort(T, None), np.sort(wide, 0)
    np.sort(z.imag), np.sort([h, 1, -h]), np.sort_complex(i8), np.sort(x[m[:]]), np.sort(hollow)
    np.argsort(odd), np.argsort(i8, stable=True), F.argsort(), S.argsort(0), np.argsort(P, None)
    np.argsort(P, 1), np.argsort(z), x.argsort()[::-1][:k], np.argsort(wide), np.argsort(F, None)
    x.sort(); A[1:, 2:].sort(); F.sort(); S.sort(0); z.real.sort(); i8[::-1].sort(); x
    np.lexsort((x, m)), np.lexsort(A), np.lexsort([F, M], 0), np.lexsort((odd,))
    np.partition(x, k), np.partition(F, [1, n], 0), np.partition(P, 2, 1), np.partition(S, 5, None)
    np.argpartition(odd, k), F.argpartition(n), T.argpartition(i[:2], 1), A.argpartition(3, None)
    S.partition(2); x.partition([k, 7]); x
    np.median(x), np.median(odd), np.median(i8[1:]), np.median(m), np.median(u64), np.median(x32)
    np.median(A, 0), np.median(P, 1), np.median(T, (0, 2), keepdims=True), np.median(F)
    np.median(A, 1, out=y[:4]), np.median([h, 2]), np.median(x[x > 0]), np.median(one)
    np.nanmedian(odd), np.nanmedian(odd.reshape(3, 4), 0), np.nanmedian(i32), np.nanmedian(T, 1)
    np.nanmedian(odd.reshape(12, 1), 1), np.nanmedian(odd[4:5]), np.nanpercentile(odd[4:5], 10)
    np.percentile(x, 30), np.percentile(i8, [0, 55, 100]), np.quantile(A, h, 0), np.quantile(odd, h)
    np.percentile(P, (10, 60.5), 1, keepdims=True), np.percentile(x32, [k])
    np.percentile(u8, point), np.quantile(x, [1.0])
    np.nanpercentile(odd[4:], 40), np.nanquantile(odd[4:].reshape(2, 4), [0.2, 1], 1)
    np.nanquantile(T, [h, 0.1], 1), np.nanpercentile(i32.reshape(3, 4), [5, 9], 0)
    np.unique(odd), np.unique(i8), np.unique(M), np.unique(none), np.unique(odd, equal_nan=False)
    np.unique(odd, True, True, True), np.unique(F // 1, False, True), np.unique(i64, 0, 0, 1)
    np.unique_all(odd), np.unique_inverse(M), np.unique_counts(i32), np.unique(none, 1, 1, 1)
    np.union1d(x, i), np.intersect1d(A, B), np.intersect1d(i32, i64, return_indices=True)
    np.setxor1d(odd, x), np.setxor1d(none, none), np.setdiff1d(x, y), np.setdiff1d(i8, T // 1)
    np.intersect1d(i, j, True), np.intersect1d(i, j, True, True), np.setxor1d(i, j, True)
    np.isin(odd, T), np.isin(F, T, invert=True), np.isin(i8, T.astype(int)), np.isin(u8, T > 0)
    np.isin(i64 * 2**58, (T * 4).astype(int) * 2**58), np.isin(k, T), np.isin(i, u8.repeat(3))
""")
def test_order_is_numpys(snippet):
    assert_identical(snippet)


@pytest.mark.skipif(np.__version__ == "2.0.0", reason="its inverse has another shape")
def test_unique_rows():
    assert_identical("np.unique(M[:, :2], True, True, True, 0), np.unique(abs(A[:2]) // 3, axis=1)")


@pytest.mark.parametrize("method", METHODS.split())
def test_each_method_of_quantiles(method):
    def f(x, q):
        return np.quantile(x, q, method=method), np.nanquantile(x[1:], q, method=method)

    x, q = np.random.default_rng(0).normal(size=10), np.r_[np.linspace(0, 1, 41), 1 / 3, 1 / 9]
    assert_same(f(x, q), interpret(f, x, q), exact=True)


@cases("""
    np.sort(A, 2)
    np.sort(x, kind="bubble")
    frozen.sort()
    np.percentile(x, big)
    np.percentile(x, y * 50)
    np.quantile(m, h)
    np.partition(x, i + 10)
    np.lexsort((x, w))
""")
def test_errors_are_numpys(snippet):
    assert_raises_alike(snippet)


@pytest.mark.parametrize("length", [*range(2, 14), 21, 25, 32])
def test_a_network_sorts(length):
    """A network that sorts all zeros and ones sorts anything. The long ones get a sample."""
    if length < 14:
        lines = np.array(list(itertools.product((0, 1), repeat=length))).T
    else:
        lines = np.random.default_rng(0).random((length, 5000))
    want = np.sort(lines, 0)
    for low, high in _exchanges(length):
        lines[[low, high]] = np.sort(lines[[low, high]], 0)
    assert (lines == want).all()


@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_many_short_lines_keep_nans_and_zeros(zero):
    def f(a):
        middles = np.median(a, 1), np.nanmedian(a[:, :4], 1), np.percentile(a + 0.0, 70, axis=1)
        return np.sort(a), np.sort(a.T, 0, stable=True), np.sort(a.view("i8")), middles

    a = np.random.default_rng(0).choice([zero, 0, 1, -2, np.nan, np.inf, -np.inf, 7], (99, 5))
    a[:, 0] = np.nan_to_num(a[:, 0])
    with np.errstate(all="ignore"):
        assert_same(f(a), interpret(f, a), exact=True)
