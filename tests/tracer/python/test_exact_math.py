"""Where Python's `math` and `round` round only once, a kernel gives the same bits."""

import itertools
import math

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import agrees

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def same_bits(formula, *columns):
    def f(*columns):
        out = np.empty(len(columns[0]))
        for i in range(len(out)):
            out[i] = formula(*[column[i].item() for column in columns])
        return out

    assert_same(f(*columns), kernel(f, strict=True)(*columns), exact=True)


def test_distances():
    rng = np.random.default_rng(0)
    scales = 2.0 ** rng.integers(-1000, 1000, 2000)
    lattice = np.arange(1.0, 2001.0) * [[1], [2], [2]]
    odd = (0.0, -0.0, 5e-324, 1.5e308, -3.0, math.inf, math.nan)
    special = np.array([*itertools.product(odd, repeat=3)]).T
    points = np.hstack([rng.normal(size=(3, 2000)) * scales, lattice, lattice / 10, special])
    same_bits(lambda x, y, z: math.dist((0, 0, z), (x, y, 0)), *points)
    same_bits(math.hypot, *points[:2])


@pytest.mark.parametrize("places", [0, 2, 9, 22])
def test_rounding_to_decimal_places(places):
    rng = np.random.default_rng(places)
    halves = (np.arange(-500, 500) + 0.5) / 10.0**places
    spread = rng.normal(size=2000) * 10.0 ** rng.integers(-2, 19, 2000) / 10.0**places
    x = np.concatenate([halves, spread, [0.0, -0.0, -1e-300, 1e308, math.inf, math.nan]])
    same_bits(lambda v: round(v, places), x)


def test_rounding_goes_by_the_type():
    values = (2.675, np.float64(2.675), np.float32(0.25), 15, True, np.int8(15), 1j, np.True_)
    agrees(lambda x: round(x, 2), *((value,) for value in values), exact=True)
    agrees(lambda z: round(z[0] * 2, 1), (np.array([1.26 + 1j, 2]),))


def test_logarithms_and_roots_of_exact_powers():
    pairs = [(b**k, b) for b in range(2, 400) for k in range(1, 53) if b**k < 2**53]
    powers, bases = np.array(pairs).T
    same_bits(math.log, powers, bases)
    same_bits(lambda n, b: math.log(n) / math.log(b) + math.cbrt(n), powers, bases)


def test_a_last_bit_that_decides_a_whole_number():
    def counts(n, base):
        levels = math.log(n) / math.log(base)
        return math.ceil(levels) + 100 * int(levels) + 0.5 * (levels % 1 == 0) + 1e4 * int(n**0.2)

    pairs = [(b**k, b) for b in range(2, 200) for k in range(-9, 53) if b**k < 2**53]
    same_bits(counts, *np.array(pairs, float).T)
    same_bits(
        lambda d: int(2 * math.cos(d)) + 9 * int(math.tan(d)), np.radians(np.arange(0, 90, 15))
    )
    same_bits(lambda k: 10.0**k, np.arange(-300, 300))


def test_a_rounded_angle_has_a_c_form():
    f = kernel(lambda y: int(math.atan2(y, 2.0) + math.asin(y) + math.acos(y) + math.atan(y)))
    assert "atan2(" in f.explain(0.5).code("c")


def test_a_length_from_a_logarithm():
    def f(x):
        return np.arange(int(math.log(float(len(x))) / math.log(5)) + 1) * x[0]

    fast = kernel(f, strict=True)
    for x in (np.ones(5**k) for k in range(1, 7)):
        assert_same(f(x), fast(x))


def test_common_divisors():
    calls = [(np.array(v),) for v in ([12, -18, 8], [0, 0, 0], [-(2**63), 2**62, 0])]
    agrees(lambda x: (math.gcd(x[0], x[1], x[2]), math.gcd(x[1])), *calls, exact=True)


def test_sums_and_products():
    def f(x, n):
        items = [float(v) for v in x]
        mixed = sum((n, 0.1, n, 1e16, 1.0, -1e16))
        return math.fsum(x), sum(items), sum(items, True), mixed, math.prod(items[:9])

    x = np.random.default_rng(0).normal(size=100) * 10.0 ** (np.arange(100) % 7)
    calls = (x, 3), (x - x.mean(), 0), (np.full(40, 0.1), 1), (np.full(40, -0.0), 1)
    agrees(f, *calls, exact=True)
    assert_same(f(x, 3), kernel(f, strict=True)(x, 3), exact=True)
    hard = [1e100, 1.0, 2.0**-53, -1e100, 1e-100], [1e308, 1e308, -1e308], [math.inf, 1, -math.inf]
    agrees(f, (x, 2**62), *((np.array(v), 1) for v in hard), may_rerun=True, exact=True)
