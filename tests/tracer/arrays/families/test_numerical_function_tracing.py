"""Grids, differences, binning, statistics that skip NaN, comparisons and signals."""

import warnings

import numpy as np
import pytest

import accel
from tests.support.function_checks import assert_identical
from tests.support.oracle import assert_same
from tests.support.snippets import assert_agrees, assert_raises_alike, cases


@cases("""
    np.linspace(0, 1), np.linspace(h, big, 7, False), np.linspace(s32, 9, 11), np.linspace(1, 1, k)
    np.linspace(0.1, h, 1), np.linspace(0, h, 0), np.linspace(0, 5e-324, 4), np.linspace(-0.0, 1, 1)
    np.linspace(n, 9, 8, dtype=int), np.linspace(0, h, 7, retstep=True), np.linspace(0, 2j, 5)
    np.linspace(w, 9, 7), np.linspace(x32, x32[::-1], k, axis=1), np.linspace(0, np.inf, k)
    np.linspace(x.min(), x.max(), len(x), dtype="f4"), np.linspace(i8[0], i8[1], 7)
    np.meshgrid(x, w), np.meshgrid(i8, w, F, indexing="ij"), np.meshgrid(x, w, w, sparse=True)
    np.meshgrid(x), np.meshgrid(one, h), [a + 0 for a in np.meshgrid(x, w, copy=False)]
    np.mgrid[:k, 2:9:3], np.mgrid[-1:1:7j, 0:k], np.mgrid[0:1:0.3, h:2], np.mgrid[0 : 1 : k * 1j]
    np.ogrid[:k, 5:0:-2], np.ogrid[0:1:1j, n:h:4j], np.mgrid[1:k], np.ogrid[0:1:0.1]
    np.r_[x, h, 1:k], np.r_[x32, 0, 0.1], np.r_[0:1:7j], np.r_[A, F], np.c_[x, y], np.c_[A, w[:4]]
    np.indices((2, k)), np.indices(A.shape, float), np.indices((2, k), sparse=True), x[np.s_[1:]]
    A[np.ix_([0, 2], i)], np.fromfunction(lambda r, c: r * 10 + c, (2, k), dtype=int)
    x.cumsum(), np.cumsum(F), np.cumsum(P, 1), i8.cumsum(), m.cumsum(), np.cumsum(h), none.cumsum()
    np.cumprod(x / 3), np.cumsum(x32 / 3), i8.cumprod(dtype="i1"), np.cumsum(x, out=y)
    np.diff(x), np.diff(F, axis=0), np.diff(P, 2), np.diff(m), np.diff(u8), np.diff(w, 7)
    np.diff(A, prepend=0), np.diff(x32, append=x32[:1]), np.diff(x, 0), np.diff(none)
    np.ediff1d(F), np.ediff1d(x, h, [1, 2])
    np.gradient(x), np.gradient(F, 0.3), np.gradient(i8, h), np.gradient(T, 0.1, k, axis=(2, 0))
    np.gradient(x32, 0.3, edge_order=2), np.gradient(x32, np.float64(0.3)), np.gradient(w[:2])
    np.gradient(x, abs(y).cumsum() + np.arange(12)), np.gradient(odd, np.arange(12) * 3)
    np.gradient(A, 0.7, np.arange(6.0) ** 2 / 3, edge_order=2)
    np.trapezoid(x), np.trapezoid(A, w), np.trapezoid(F, dx=h, axis=0), np.trapezoid(A, B)
    np.unwrap(x * 3), np.unwrap(F, axis=0, period=2.5), np.unwrap(x32, 4)
    np.bincount(u8), np.bincount(abs(i32), x / 3), np.bincount(m, minlength=k), np.bincount(i[:0])
    np.bincount(abs(j), minlength=9) / 2 + np.arange(9)
    np.add.reduceat(x, [0, 4, 4, 9, 2]), np.maximum.reduceat(P, abs(i), 1)
    np.add.reduceat(i8, [k]), np.multiply.reduceat(F, [1, 3]), np.add.reduceat(F, [0, 2], axis=1)
    np.histogram(x), np.histogram(F, k, (-2, 3)), np.histogram(x32, 7), np.histogram(i8, 5)
    np.histogram(odd, 4, (-1, 9)), np.histogram(x, 6, weights=y), np.histogram(one, density=True)
    np.histogram(odd, [-2.5, 0, 0, 1, 9]), np.histogram(i8, np.arange(-99, 99, 9), density=True)
    np.histogram(x32, 3, (0.1, h * 9)), np.histogram(none, 2, (0, 1)), np.histogram(x, [0, 1])
    t = abs(x).cumsum(); np.searchsorted(t, A * 9), t.searchsorted(t, "right"), t.searchsorted(h)
    np.searchsorted([0, 1, np.inf, np.nan], odd), np.searchsorted([0, 1, np.nan], odd, "right")
    np.searchsorted(none, x), np.searchsorted(one, i8), np.searchsorted(np.arange(big), u8 * 2)
    np.digitize(odd, [-1, 0, 1]), np.digitize(F, [3, 1, 1, 0], right=True), np.digitize(h, one)
    np.interp(odd, [-1, 0, 1, 3], w[:4] / 3), np.interp(F, np.arange(12) / 3, x, -9, h)
    np.interp(h, [0, 3], [1, 2]), np.interp(np.arange(24) / 2, np.arange(12), odd)
    np.interp(odd, [0, 1, 1, 2.5, 2.5], w[:5])
    np.average(A), np.average(A, 1, w + 9), np.average(i8, weights=u8), np.average(F, 0, B * B + 1)
    np.average(A, 0, returned=True), np.average(T, (2, 1), abs(A.T), True, keepdims=True)
    np.nansum(odd[4:]), np.nanprod(odd[4:]), np.nancumsum(odd), np.nancumprod(odd), np.nansum(i8)
    np.nanmax(odd), np.nanmin(odd[4:]), np.nanmax(odd[4:].reshape(-1, 1), 1), np.nanmin(i8)
    np.nanargmax(odd), np.nanargmin(odd.reshape(3, 4), 1), np.nanargmax(i8)
    np.nanmean(odd[4:]), np.nanmean(odd.reshape(-1, 6), 0), np.nanmean(x32), np.nanmean(i8)
    np.nan_to_num(odd), np.nan_to_num(odd.astype("f4"), nan=h, posinf=9), np.nan_to_num(i8)
    np.nan_to_num(odd, copy=False), np.nan_to_num(h), np.nan_to_num(z / x), np.nan_to_num(F)
    np.isposinf(odd), np.isneginf(odd), np.isposinf(i8), np.isreal(z), np.iscomplex(z), np.fix(x)
    np.isclose(odd, odd[:, None]), np.isclose(odd, odd, equal_nan=True), np.isclose(h, k)
    np.isclose(x32, 1.25), np.isclose(i8, u8, 0.5, 3), np.isclose(z, x, atol=2), np.isclose(1, F)
    np.allclose(x, x + 1e-9), np.allclose(x, y), np.allclose(none, 1), np.array_equal(x, w)
    np.array_equal(x, x + 0), np.array_equal(odd, odd), np.array_equal(odd, odd, equal_nan=True)
    np.isin(i8, [6, 12, -18]), np.isin(F, w, invert=True), np.isin(k, i), np.isin(x, h)
    np.select([x > 2, m], [x, y]), np.select([M, F > 0], [F, 1], h), np.select([m], [x32], 0.1)
    np.choose(abs(i), [w[:5], 0, j]), np.choose(M, (F, h))
    [np.convolve(x, w, mode) for mode in ("full", "same", "valid")], np.convolve(h, x)
    [np.convolve(w[:3], i8, mode) for mode in ("full", "same", "valid")], np.convolve(i8, i8)
    [np.correlate(w, z, mode) for mode in ("full", "same", "valid")], np.correlate(x, y)
    np.convolve(w, [np.inf, 1]), np.correlate(x, w, "same")
    np.polyval(w / 3, odd), np.polyval([1, 0, k], i8), np.polyval(x32, h), np.polyval(none, F)
    np.polyval(np.tile(x, 3), w / 7), np.polynomial.polynomial.polyval(x32, [1, 2, k])
    np.fft.fftfreq(7, 0.3), np.fft.fftfreq(len(x)), np.fft.rfftfreq(big, d=h), np.bartlett(9)
    np.fft.fftshift(Q), np.fft.ifftshift(Q), np.fft.fftshift(T, 0), np.fft.ifftshift(x)
""")
def test_is_identical_to_numpy(snippet):
    assert_identical(snippet)


@cases("""
    np.logspace(0, k, 7), np.logspace(n, h, 5, False, 2, "f4"), np.geomspace(h, big, 9)
    np.geomspace(n, -9, 4, endpoint=False), np.geomspace(s32, 9, 1)
    np.cov(A), np.cov(F, rowvar=False), np.cov(x, i8, ddof=0), np.cov(x), np.cov(z, x, bias=True)
    np.corrcoef(A), np.corrcoef(x, y), np.corrcoef(x)
    np.nanvar(odd[4:]), np.nanstd(odd[4:].reshape(2, 4), 1, ddof=1), np.nanstd(x32), np.nanvar(i8)
    np.nanvar(odd[4:].reshape(4, 2), 1, ddof=1, keepdims=True)
    np.angle(z), np.angle(x, deg=True), np.angle(1j), np.sinc(x / 7), np.sinc(x32 / 7), np.sinc(0)
    np.hanning(9), np.hamming(big), np.blackman(8)
""")
def test_agrees_with_numpy(snippet):
    assert_agrees(snippet)


@cases("""
    np.linspace(0, 1, n)
    np.linspace(0, 1, h)
    np.geomspace(0, h)
    np.meshgrid(x, y, indexing="yx")
    np.diff(point)
    np.gradient(one)
    np.gradient(x, w)
    np.gradient(A, 1, 2, 3)
    np.bincount(i)
    np.bincount(u8, w)
    np.add.reduceat(x, i)
    np.histogram(odd)
    np.histogram(x, 0)
    np.histogram(x, 4, (k, n))
    np.interp(x, w, y)
    np.average(x, weights=y * 0)
    np.average(A, weights=w)
    np.nanargmax(odd[4:5])
    np.select([x], [y])
    np.choose(i, [1, 2, 3])
    np.convolve(x, none)
    np.fft.fftfreq(0)
""")
def test_raises_as_numpy_does(snippet):
    assert_raises_alike(snippet)


def test_searches_in_tables_of_every_length():
    def f(x, table):
        return np.searchsorted(table, x), np.interp(x, table, table * table)

    fast, rng = accel.kernel(f, strict=True, cache=False), np.random.default_rng(0)
    for length in (2, 15, 16, 17, 1023, 1024, 1025, 40):
        table = np.sort(rng.normal(size=length)) if length % 2 else np.linspace(-2, 3, length)
        x = np.concatenate([table, rng.normal(size=100) * 2, [np.nan, np.inf, -1e300]])
        assert_same(f(x, table), fast(x, table), exact=True)


def test_a_table_that_is_not_sorted_is_left_to_numpy():
    def f(x, table):
        return np.searchsorted(table, x), np.interp(x, table, table * table)

    x, table = np.random.default_rng(0).normal(size=(2, 50))
    assert_same(f(x, table), accel.kernel(f, cache=False)(x, table), exact=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_histogram_of_values_on_and_beside_the_edges(dtype):
    def f(x):
        return np.histogram(x, 37, (0.1, 7.3))

    edges = np.linspace(0.1, 7.3, 38, dtype=dtype)
    x = np.concatenate([edges, np.nextafter(edges, -9), np.nextafter(edges, 9)])
    assert_same(f(x), accel.kernel(f, strict=True, cache=False)(x), exact=True)


@pytest.mark.parametrize("function", [np.nanmean, np.nanmax, np.nanstd])
def test_warns_only_of_a_slice_that_is_all_nan(function):
    fast = accel.kernel(lambda a: function(a, axis=1), strict=True, cache=False)
    a = np.ones((20, 30))
    a[:, ::2] = np.nan
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(fast(a)).all()
    a[7] = np.nan
    with pytest.warns(RuntimeWarning):
        assert np.isnan(fast(a)).sum() == 1


@pytest.mark.parametrize(
    "f", [lambda a: np.isclose(a, a), lambda a: np.interp(np.arange(80) / 2, np.arange(40), a)]
)
def test_is_as_silent_about_infinities_as_numpy(f):
    x = np.tile([np.inf, -np.inf, np.nan, 1.0], 10)
    fast = accel.kernel(f, strict=True, cache=False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_same(f(x), fast(x))
    assert not caught
