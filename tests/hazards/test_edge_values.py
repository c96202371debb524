"""Reductions, searches and warnings at the edges of their domains."""

import math
from math import inf, nan

import numpy as np

from tests.support.hazards.calls import compiled_for, right_for
from tests.support.hazards.data import positives, tiled


@right_for((positives(0, (300, 40), "f2"),), (np.ones((3000, 4), "f2"),), exact=True)
def test_float16_sums_round_each_row(x):
    return x.sum(axis=0)


@compiled_for(
    (np.array([inf, 1.0, 2]), np.array([0.0, 1, 2])),
    (np.array([1e308, 1.0, 2]), np.array([10.0, 1, 2])),
)
def test_dot_warns(a, b):
    return np.dot(a, b)


@right_for(
    (positives(0, (5, 5)), np.uint8(0)),
    (positives(0, (5, 5)), np.uint8(2)),
    (positives(0, (5, 5)), np.int8(-128)),
    (positives(0, (5, 5)), np.uint64(1)),
)
def test_triu_unsigned(a, k):
    return (np.triu(a, k), np.tril(a, k), np.eye(5, k=k), np.diag(a, k))


@right_for(
    (np.arange(5000.0), np.array([3.5, 70.0])),
    (positives(0, 5000), np.array([1.0, 1.5])),
    (np.arange(5000.0)[::-1].copy(), np.array([3.5, 70.0])),
)
def test_unsorted_table(t, k):
    return (np.searchsorted(t, k), np.searchsorted(t, k[0]), np.interp(k, t, t * 2))


@compiled_for(positives(0), -positives(0), np.zeros(0), positives(0, 1))
def test_mean_of_selection(x):
    return (x[x > 1].mean(), x[x > 1].std(), x[x > 1].var(ddof=1))


@compiled_for(np.array([nan, nan]), np.array([1.0, nan]), np.array([inf, nan]))
def test_all_nan(x):
    return (np.nanmax(x), np.nanmean(x), np.nanstd(x))


@right_for(positives(0), np.array([-0.0, -0.0]), np.array([-0.0]), np.zeros(0))
def test_negative_zero_sums(x):
    return (
        x.sum(),
        np.cumsum(x),
        x[:, None].sum(1),
        x @ np.ones_like(x),
        np.add.reduce(x[None], 0),
        x[None].mean(0),
    )


@compiled_for(np.array([1e308, 1e308, -1e308, -1e308] * 40))
def test_cumsum_overflow(x):
    return (np.cumsum(x), np.cumprod(x))


@right_for(np.array([1e200, 1e-200] * 300), np.array([0.0, 1e200, 1e200] * 100), np.full(400, 10.0))
def test_prod_order(x):
    return x.prod()


@compiled_for(
    (np.array([2**62] * 4),), (np.array([2**63 + 5] * 3, "u8"),), (np.array([True, True]),)
)
def test_int_mean(x):
    return (x.mean(), x.sum(), x.var(), np.average(x), x @ x, np.linalg.norm(x))


@right_for(np.array([True, False]), np.array([1, 2], "u1"), np.array([1, 2], "i1"))
def test_diff_types(x):
    return (
        np.diff(x),
        np.cumsum(x),
        np.outer(x, x),
        np.round(x),
        np.floor(x),
        np.sign(x),
        np.ptp(x),
    )


@compiled_for(
    (positives(0, 4), 1e-320),
    (positives(0, 4), -0.0),
    (positives(0, 4), 0.0),
    (positives(0, 4), nan),
)
def test_signed_zero_argument(x, k):
    return (x * k, 1 / np.float64(k), math.copysign(1, k))


@compiled_for(tiled([0.0, 1.0, -1.0]))
def test_errstate_leaves_earlier_lines_alone(x):
    t = 1 / x[0]
    with np.errstate(all="ignore"):
        u = t + 1 / x
    return u


@compiled_for(tiled([0.0, 1.0, -1.0]))
def test_errstate_covers_values_used_later(x):
    with np.errstate(all="ignore"):
        t = 1 / x[0]
        u = np.log(x)
        s = x[x <= 0]
        v = 1 / s
    return (t + x, u + 1, v.sum())


@compiled_for(tiled([0.0, 1.0, -1.0]))
def test_guarded_scalar_division(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        if x[i] > 0:
            out[i] = np.log(x[i]) + 1 / x[i]
        out[i] += 1 / x[i] if x[i] != 0 else 0
    return out


@compiled_for(tiled([nan, 1.0, inf]))
def test_quiet_nan_ops(x):
    return (
        x < 1,
        np.maximum(x, 1),
        x.max(),
        x.argmin(),
        np.clip(x, 0, 1),
        np.sign(x),
        np.floor(x),
        np.isclose(x, 1),
        np.abs(x),
        x.astype("f4"),
        np.where(x > 1, x, 0),
        np.isinf(x),
        x.astype(bool),
        np.allclose(x, x),
    )


@compiled_for(tiled([1e300, 1.0]))
def test_narrowing_warns(x):
    return x.astype("f4")


@compiled_for((np.arange(5), 0), (np.arange(5), 2))
def test_int_zero_division_warns(x, k):
    return (x // k, x[1] % k)


@right_for(
    (0.0, 1.0, 0.1),
    (1.0, 1.3, 0.1),
    (0.0, 1.0, -1.0),
    (0, 5, 2),
    (0.0, 1.0, 0.0),
    (0, nan, 1),
    (5, 0, -2),
    (np.float32(0), np.float32(1), np.float32(0.1)),
    exact=True,
)
def test_arange(a, b, c):
    return (np.arange(a, b, c), np.linspace(a, b, 7))


@compiled_for(
    *(np.array([np.inf, -np.inf, np.nan, -0.0, -3.0, -2.5, 0.75, 2.0**60], t) for t in "df"),
    exact=True,
)
def test_whole_and_fractional_parts(x):
    return np.modf(x)


@compiled_for(*((np.array([-128, -7, 0, 7, 127], np.int8), d) for d in (4, -1, 0)), exact=True)
def test_quotient_with_remainder(k, divisor):
    return np.divmod(k, divisor)
