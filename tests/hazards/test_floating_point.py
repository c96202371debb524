"""Floating point."""

import math

import numpy as np

from tests.support.hazards.cases import must_compile
from tests.support.hazards.data import (
    SPECIALS,
    N,
    all_pairs,
    attempt,
    bits_of,
    both_ways,
    positives,
    seeded,
    tiled,
)


@must_compile
def test_no_fused_multiply_add(wrap):
    """A product is rounded before it is added, so a*b - c*d is 0 for equal products."""

    def f(a, b, c, d):
        return a * b - c * d, a * b - c * d >= 0

    f = wrap(f)
    a, b = positives(0), positives(1)
    return both_ways(f, a, b, b.copy(), a.copy())


@must_compile
def test_no_reassociation(wrap):
    """Additions happen in the order written, as compensated sums require."""

    def f(a, b):
        s = a + b
        return (s - a) - b, (b + 1e16) - 1e16, (b + 1e16) + -1e16

    f = wrap(f)
    return seeded(f, lambda s: (positives(s) * 1e12, positives(s + 1)))


@must_compile
def test_division_is_not_reciprocal(wrap):
    """Division by a constant and sqrt are correctly rounded to the last bit."""

    def f(x):
        return x / 3.0, x / 49, 1 / np.sqrt(x)

    f = wrap(f)
    return tuple(bits_of(r) for t in ("f8", "f4") for r in f(positives(0, N, t)))


@must_compile
def test_no_algebraic_identities(wrap):
    """x*0, x-x, x/x, x+0 and 0-x are not constants or no-ops for special values."""

    def f(x):
        same = x
        return x * 0.0, x - same, x / same, x + 0.0, 0.0 - x, -x, x == same

    f = wrap(f)
    return both_ways(f, tiled(SPECIALS))


@must_compile
def test_intermediate_overflow(wrap):
    """An intermediate that overflows or underflows stays so in the result."""

    def f(x):
        return np.sqrt(np.abs(x * x)), np.log(np.exp(x)), x * 1e30 * 1e-30

    f = wrap(f)
    return both_ways(f, tiled([3e38, -3e38, 200.0, -200.0, 4.0], np.float32))


@must_compile
def test_nan_in_maximum_and_clip(wrap):
    """maximum, minimum and clip spread NaN from either side; fmax and fmin skip it."""

    def f(a, b):
        return (
            np.maximum(a, b),
            np.minimum(a, b),
            np.fmax(a, b),
            np.fmin(a, b),
            np.clip(a, -1.5, 1.5),
            np.clip(a, b, 1.5),
        )

    f = wrap(f)
    values = (1.0, -2.0, 3.0, math.inf, -math.inf, math.nan)
    return both_ways(f, *all_pairs(values, values))


@must_compile
def test_clip_with_crossed_bounds(wrap):
    """With the bounds crossed clip gives the upper one, and None means unbounded."""

    def f(x, low, high):
        return np.clip(x, low, high)

    f = wrap(f)
    x = positives(0)
    return f(x, 0.8, 1.2), f(x, 1.2, 0.8), f(x, None, 1.2), f(x, 0.8, None)


@must_compile
def test_sign_of_specials(wrap):
    """sign, abs, copysign and signbit treat NaN and both zeros in their own ways."""

    def f(x, y):
        return np.sign(x), np.abs(x), np.copysign(x, y), np.signbit(y), 1.0 / x

    f = wrap(f)
    return both_ways(f, *all_pairs(SPECIALS, SPECIALS[:-1]))


@must_compile
def test_nan_in_conditions(wrap):
    """NaN is truthy, fails every ordering, and stays out of an unchosen branch."""

    def f(x):
        return (
            ~(x < 1),
            x >= 1,
            np.where(x, 1, 0),
            np.where(x > 0, np.log(x), -0.0),
            np.logical_not(x),
        )

    f = wrap(f)
    return both_ways(f, tiled(SPECIALS))


@must_compile
def test_power_special_values(wrap):
    """Float powers follow C's table for negative bases, zeros, infinities and NaN."""

    def f(a, b):
        return a**b, a**0, a**2, a**3, a**-1

    f = wrap(f)
    return both_ways(f, *all_pairs(SPECIALS, (*SPECIALS, 3.0, -3.0)))


@must_compile
def test_trig_of_huge_arguments(wrap):
    """sin, cos and tan stay accurate at 1e22 and next to multiples of pi."""

    def f(x):
        return np.sin(x), np.cos(x), np.tan(x)

    f = wrap(f)
    double = tiled([1e22, -1e300, 1e9, math.pi, math.pi / 2, -0.0, math.inf])
    return both_ways(f, double), both_ways(f, tiled([1e22, 3e38, 1e6], "f4"))


@must_compile
def test_exp_and_log_edges(wrap):
    """exp, log, expm1, log1p and tanh are right at the edges of their ranges."""

    def f(x):
        return np.exp(x), np.log(x), np.expm1(x), np.log1p(x), np.tanh(x)

    f = wrap(f)
    edges = (*SPECIALS, 709.7, 709.8, -708.0, -746.0, 1e-18, 1 + 2**-40, 1e308)
    return both_ways(f, tiled(edges))


@must_compile
def test_denormals(wrap):
    """Subnormal inputs and results are not flushed, during the call or after it."""

    def f(x):
        return x * 0.5, x + x, np.sqrt(x), x > 0, np.log(x)

    f = wrap(f)
    seen = []
    for t in (np.float64, np.float32):
        x = np.arange(1, N + 1).astype(f"u{np.dtype(t).itemsize}").view(t)
        half, twice, root, positive, log = f(x)
        seen.append((bits_of(half), bits_of(twice), bits_of(root), positive, log))
        seen.append(bits_of(x * 3))
    return tuple(seen)


@must_compile
def test_round_half_to_even(wrap):
    """Rounding sends halves to the even neighbour and keeps the sign of zero."""

    def f(x):
        return np.rint(x), np.round(x), np.round(x, 2), np.ceil(x), np.trunc(x)

    f = wrap(f)
    values = (0.5, 1.5, 2.5, -0.5, -0.2, 2.675, 0.125, 0.5 - 2**-54, 2.0**52 + 1, 1e300)
    return both_ways(f, tiled(values))


@must_compile
def test_complex_abs_and_division_range(wrap):
    """Complex abs and division do not overflow or underflow on the way."""

    def f(a, b):
        return np.abs(a), a / b

    f = wrap(f)
    a = tiled([3e200 + 4e200j, 3e-200 - 4e-200j, 1 + 2j], np.complex128)
    b = tiled([1e200 + 1e200j, 1e-200 + 1e-200j, 3 - 4j], np.complex128)
    return both_ways(f, a, b)


@must_compile
def test_complex_zero_and_branch_cut(wrap):
    """Complex division by zero does not raise, and sqrt reads the sign of zero."""

    def f(z):
        return (1 + 2j) / z, np.sqrt(z), np.conj(z), z.real * z.imag

    f = wrap(f)
    return both_ways(f, tiled([0j, complex(-4, 0.0), complex(-4, -0.0), 3 + 4j], "c16"))


@must_compile
def test_numpy_scalar_division_by_zero(wrap):
    """A NumPy scalar divides by zero to inf where a Python float raises."""

    def f(x, d):
        return x * (1.0 / d), 1.0 / x.min()

    f = wrap(f)
    x = np.arange(N, dtype=np.float64)
    with np.errstate(all="ignore"):
        return f(x + 1, 2.0), f(x, 2.0), attempt(f, x, 0.0), f(x, np.float64(0))
