"""The native sorts, on lines long enough to take each of their ways."""

import numpy as np
import pytest

import accel
from tests.support.oracle import assert_same


def lines(dtype, n):
    rng = np.random.default_rng(n)
    if np.dtype(dtype).kind == "f":
        wide = rng.normal(size=n)
        odd = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.5], n)
        close = np.r_[-1e30, 1 + rng.integers(0, 999, n - 1) * np.finfo(dtype).eps]
        special = [np.where(wide > 1, odd, wide), close]
    else:
        limits = np.iinfo(dtype)
        wide = rng.integers(limits.min, limits.max, n, endpoint=True)
        special = [np.r_[limits.min, limits.max - rng.integers(0, 999, n - 1)]]
    plain = [wide, rng.integers(-9, 9, n), np.sort(wide), np.sort(wide)[::-1], np.full(n, 3)]
    return [line.astype(dtype) for line in (*plain, *special)]


def ordered(x, k, q):
    whole = np.sort(x), np.sort(x, stable=True), np.argsort(x), np.argsort(x, stable=True)
    ends = x.argsort()[:k] + 0, x.argsort()[::-1][:k] + 0, x.argsort(stable=True)[-k:] + 0
    ranked = np.median(x), np.nanpercentile(x, q, method="lower") + 0
    return whole, ends, ranked, np.partition(x, k), np.argpartition(x, [k, -2])


@pytest.mark.parametrize("dtype", ["f8", "i8", "f4", "i4"])
def test_every_way_gives_numpys_order(dtype):
    fast, q = accel.kernel(ordered, strict=True, cache=False), np.array([90, 0, 33.3, 100, 33.3])
    for n in (9, 300, 40_000):
        for x in lines(dtype, n):
            with np.errstate(all="ignore"):
                assert_same(ordered(x, 7, q), fast(x, 7, q), exact=True)


def test_a_sort_in_place_is_undone_before_a_rerun():
    def f(x, i):
        x[::-1].sort()
        x[1:].sort()
        return np.partition(x, i)

    x = np.array([3.0, 1, 4, 1, 5, 9])
    with pytest.raises(ValueError, match="out of bounds"):
        accel.kernel(f, cache=False)(x, np.array([6]))
    assert x.tolist() == [9, 1, 1, 3, 4, 5]


@pytest.mark.parametrize("dtype", ["i8", "u1"])
def test_distinct_integers_are_numbered_by_hashing_or_by_sorting(dtype):
    def f(x):
        return np.unique(x, True, True, True), np.sort(x)

    fast, rng = accel.kernel(f, strict=True, cache=False), np.random.default_rng(0)
    for n in (0, 9, 300, 40_000):
        wide = rng.integers(-(2**63), 2**63, n + 1)
        for x in (wide[rng.integers(0, kinds + 1, n)] for kinds in (0, n // 40, n // 8, n)):
            assert_same(f(x.astype(dtype)), fast(x.astype(dtype)), exact=True)


@pytest.mark.parametrize("engine", [np.random.PCG64, np.random.PCG64DXSM])
def test_a_draw_in_parts_is_numpys_stream(engine):
    def f(rng, n):
        return rng.standard_normal(n), rng.random(dtype=np.float32), rng.standard_exponential(n)

    fast = accel.kernel(f, strict=True, cache=False)
    ours, numpys = (np.random.Generator(engine(3)) for _ in range(2))
    for n in (0, 50, 8191, *range(8192, 8300), 40_001, 300_000):
        assert_same(f(numpys, n), fast(ours, n), exact=True)
        assert ours.bit_generator.state == numpys.bit_generator.state
