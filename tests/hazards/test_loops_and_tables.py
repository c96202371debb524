"""Counted loops, generators, solvers and searches, on calls that take their rare paths."""

import math

import numpy as np

from tests.support.hazards.calls import right_for
from tests.support.hazards.data import positives


@right_for((positives(0, 9), 5), (positives(0, 9), 0), (positives(0, 9), 12), (positives(0, 9), -2))
def test_counted_while_break(x, n):
    i = 0
    while i < n:
        i += 2
        if x[i] > 1.8:
            break
        x[i] = 0
    else:
        i = -i
    return i


@right_for((positives(0, 9), 5), (positives(0, 9), 0), (positives(0, 9), 8))
def test_counted_while_continue(x, n):
    i = 0
    k = 0
    while i <= n:
        k += 1
        if k == 3:
            continue
        x[i] = k
        i += 1
    return (i, k)


@right_for((np.array([5, 1, 1, 1, 1, 1, 1]),), (np.array([0, 1, 1]),))
def test_counted_while_limit_in_array(x):
    i = 0
    while i < x[0]:
        x[0] -= 1
        i += 1
    return i


@right_for((positives(0, 9),))
def test_counted_while_closure(x):
    i = 0
    g = lambda: i * 2
    while i < 9:
        x[i] = g()
        i += 1
        x[0] += g()
    return g()


def pairs(x):
    for i in range(len(x) - 1):
        x[i] += 1
        yield (x[i], x[i + 1])
        x[i] *= 2
    x[0] = -1


@right_for((positives(0, 9), 1.9), (positives(0, 9), 9.0), (positives(0, 1), 9.0))
def test_generator_interleaves(x, t):
    g = pairs(x)
    x += 0.1
    for a, b in g:
        x[-1] += a
        if b > t:
            break
    return x.sum()


@right_for((positives(0, 9),))
def test_generator_zip(x):
    return ([a[0] * b[1] for a, b in zip(pairs(x), pairs(x))], next(pairs(x)))


def guarded(x):
    try:
        yield 1
        yield 2
    finally:
        x += 1


@right_for((positives(0, 9),))
def test_generator_finally(x):
    for k in guarded(x):
        break
    return x * k


@right_for(
    (positives(0, 9),), (np.arange(9),), (np.array(1.5),), (positives(0, (3, 3)),), (np.zeros(0),)
)
def test_piecewise(x):
    return np.piecewise(x, [x < 1, x >= 0.7], [lambda v: v - v.mean(), 2.5, np.sqrt])


@right_for(
    (np.eye(3),),
    (np.ones((3, 3)),),
    (np.full((3, 3), np.nan),),
    (np.eye(3, dtype="f4") * 1e-30,),
    (np.eye(3, dtype=int) * 2,),
)
def test_solvers(a):
    a += 0
    return (np.linalg.det(a), np.linalg.solve(a, a[0]), np.linalg.inv(a), np.linalg.cholesky(a))


@right_for((positives(0, (3, 4)),), (positives(0, (3, 4)).T,), (positives(0, (3, 4))[:, ::2],))
def test_flat(a):
    a.flat[1] = 7
    a.flat[::2] = 3
    t = 0
    for v in a.flat:
        a[-1, -1] += v
        t += v
    return (t, a.flat[2:4], a.flat[-1])


@right_for(0.0, -1.0, 171.7, -170.5, 5, 0.5, 1e-320, math.inf, -math.inf, 23.0)
def test_gamma(v):
    return math.gamma(v)


@right_for(0.0, -1.0, 1e308, 1.0, 2.0, 0.5, math.inf, -2.5, 30.0)
def test_lgamma(v):
    return (math.lgamma(v), math.erfc(v), math.erf(v))


@right_for(
    (positives(0, 9), np.array([2, 3])),
    (positives(0, 9), np.array([2, 5])),
    (positives(0, 9), np.array([2, 2])),
)
def test_stretch_then_use(x, p):
    x += 1
    s = x[p[0] : p[1]]
    y = s * x[:3]
    s += 1
    return (
        y,
        s * 2,
        s.sum(),
        s[::-1] + s,
        np.concatenate([s, s]),
        np.cumsum(s),
        s[:, None] * s,
        s @ s,
        np.where(s > 0, s, 0),
    )


@right_for((np.arange(40.0), positives(0, 60) * 20), (positives(0, 40), positives(0, 60)))
def test_search_in_loop(t, u):
    out = np.zeros(len(u))
    c = np.cumsum(t)
    for i in range(len(u)):
        out[i] = np.searchsorted(t, u[i]) + np.interp(u[i], c, t)
    return out


@right_for((np.arange(40.0), positives(0, 60) * 20))
def test_table_changes_in_loop(t, u):
    out = np.zeros(len(u))
    t = t.copy()
    for i in range(len(u)):
        out[i] = np.searchsorted(t, u[i])
        t[i * 7 % 40] = u[i]
    return out


@right_for((np.arange(40000.0), positives(0, 6) * 20), (positives(0, 40000), positives(0, 6)))
def test_long_table(t, u):
    return (np.searchsorted(t, u) * 2 + 1, np.interp(u, t, t))
