"""Reductions."""

import numpy as np

from tests.support.hazards.cases import must_compile
from tests.support.hazards.data import N, attempt, booleans, eighths, integers, positives, seeded


@must_compile
def test_float32_sum_accuracy(wrap):
    """Sum and mean of ten million float32 values keep nearly all their digits."""

    def f(x):
        return (x * 0.5).sum(), x.mean()

    f = wrap(f)
    x = np.random.default_rng(0).random(10_000_000, dtype=np.float32)
    return f(x), f(np.full_like(x, 0.1))


@must_compile
def test_variance_with_large_mean(wrap):
    """var and std subtract the mean first, so a large offset does no harm."""

    def f(x):
        return x.var(), x.std(ddof=1)

    f = wrap(f)
    return seeded(f, lambda s: (eighths(s, 1024) + 2.0**30,))


@must_compile
def test_small_int_reductions_widen(wrap):
    """sum, prod and cumsum of small integers widen; max and any do not."""

    def f(x):
        return x.sum(), (x | 1).prod(), np.cumsum(x), x.max(), x.any()

    f = wrap(f)
    return tuple(f(integers(0, t)) for t in ("i1", "u1", "i4"))


@must_compile
def test_nan_in_reductions(wrap):
    """max and min spread a NaN from any position, and argmax points to the first."""

    def f(x):
        return x.max(), x.min(), x.argmax(), x.argmin(), np.nanmax(x), np.nansum(x)

    f = wrap(f)
    seen = []
    for places in ([], [0], [517], [N - 1], [900, 3]):
        x = positives(0)
        x[places] = np.nan
        seen.append(f(x))
    return tuple(seen)


@must_compile
def test_axis_and_keepdims(wrap):
    """Reductions take negative axes, tuples of axes and keepdims; a bad axis raises."""

    def f(x, axis):
        return x.sum(axis=axis), x.max(axis=axis, keepdims=True), x.mean(axis=axis)

    f = wrap(f)
    x = positives(0, (7, 11, 15))
    return tuple(attempt(f, x, axis) for axis in (0, -1, (0, 2), (), None, 3))


@must_compile
def test_reduction_keywords(wrap):
    """Reductions honour dtype=, where= and initial=."""

    def f(k, m):
        return k.sum(dtype=np.int8), k.sum(where=m), k.max(where=m, initial=-3)

    f = wrap(f)
    k = integers(0, np.int8)
    return f(k, booleans(1)), f(k, np.zeros(N, bool))


@must_compile
def test_empty_reductions(wrap):
    """An empty sum is 0 and an empty max raises ValueError."""

    def f(x):
        return x.sum(), x.prod(), x.all(), x.any()

    def g(x):
        return x[x > 0].max()

    f, g = wrap(f), wrap(g)
    x = positives(0)
    return f(x[:5]), f(x[:0]), g(x), attempt(g, -x)
