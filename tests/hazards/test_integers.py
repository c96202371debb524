"""Integers and booleans."""

import numpy as np

from tests.support.hazards.cases import must_compile
from tests.support.hazards.data import (
    N,
    all_pairs,
    attempt,
    booleans,
    both_ways,
    integers,
    positives,
    seeded,
    tiled,
)


@must_compile
def test_int_wraparound(wrap):
    """Integer intermediates wrap at their own width, not at the machine's."""

    def f(a, b):
        return (a + b) // 2, (a * b) >> 1, (a - b) / 2

    f = wrap(f)
    return tuple(f(integers(0, t), integers(1, t)) for t in ("u1", "i2", "i4", "i8"))


@must_compile
def test_signed_overflow_is_defined(wrap):
    """x + 1 > x is false at the top of the range, and abs of the minimum is negative."""

    def f(x):
        return x + 1 > x, np.abs(x) >= 0, -x, x * 2 // 2

    f = wrap(f)
    narrow = tiled([2**31 - 1, -(2**31), 0, 5, -5], np.int32)
    wide = tiled([2**63 - 1, -(2**63), 0, 5, -5], np.int64)
    return f(narrow), f(wide)


@must_compile
def test_int_floor_division_signs(wrap):
    """// rounds down, % takes the divisor's sign, and fmod the dividend's."""

    def f(a, b):
        return a // b, a % b, np.fmod(a, b), a // 4, a % 4, a % -8

    f = wrap(f)
    return both_ways(f, *all_pairs([-135, -8, -1, 0, 7, 8], [-4, -3, 3, 360], np.int64))


@must_compile
def test_int_division_by_zero(wrap):
    """Integer // and % by zero give zero rather than a trap."""

    def f(a, b):
        return a // b, a % b, a % 0, a / b

    f = wrap(f)
    return both_ways(f, *all_pairs([-7, 0, 7], [0, 2, -2], np.int32))


@must_compile
def test_int_min_by_minus_one(wrap):
    """The most negative integer divided by -1 wraps, with remainder zero."""

    def f(a, b):
        return a // b, np.remainder(a, b), np.divmod(a, b)

    f = wrap(f)
    with np.errstate(all="ignore"):
        return tuple(f(*all_pairs([np.iinfo(t).min, 9], [-1, 2], t)) for t in ("i1", "i4", "i8"))


@must_compile
def test_shift_past_width(wrap):
    """A shift by the width or more gives zero, or -1 for a negative right shift."""

    def f(a, n):
        return a << n, a >> n, a << 70

    f = wrap(f)
    counts = [0, 1, 7, 8, 31, 32, 33, 63, 64, 65, 100]
    signed = [f(*all_pairs([-99, -1, 1, 99], counts, t)) for t in ("i1", "i4", "i8")]
    return (*signed, f(*all_pairs([1, 2**63], counts, np.uint64)))


@must_compile
def test_negative_int_power(wrap):
    """An integer to a negative integer power raises ValueError, on any call."""

    def f(a, p):
        return a**p

    f = wrap(f)
    a, good = np.arange(N) % 9 + 1, np.arange(N) % 4
    bad = good.copy()
    bad[-1] = -1
    return f(a, good), attempt(f, a, bad), f(a, 2), attempt(f, a, -1)


@must_compile
def test_int_power_is_exact(wrap):
    """Integer powers are exact modulo 2**64 and never pass through floats."""

    def f(a, p):
        return a**p, a**39, 2**p

    f = wrap(f)
    return both_ways(f, *all_pairs([0, 1, -1, 3, -7], [0, 1, 35, 39, 64], np.int64))


@must_compile
def test_bool_arithmetic(wrap):
    """On booleans + is or, * is and, ~ is not, and a sum counts."""

    def f(a, b):
        return a + b, a * b, ~a, (a + b) * 3, a + 1, (a + b).sum()

    f = wrap(f)
    return seeded(f, lambda s: (booleans(s), booleans(s + 1)))


@must_compile
def test_invalid_operand_types(wrap):
    """Subtracting booleans and and-ing floats raise TypeError."""

    def f(a, b):
        return (a - b) & b

    f = wrap(f)
    makers = (lambda s: integers(s, np.int16), booleans, positives)
    return tuple(attempt(f, make(0), make(1)) for make in makers)
