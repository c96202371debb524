import cmath
import itertools
import math
import operator

import numpy as np
import pytest

from tests.support.walking import agrees
from tracer.ir.program import Check

INTS = (0, 1, -1, 7, -12, 2**31, 2**53 + 1, 2**63 - 1, -(2**63))
FLOATS = (0.0, -0.0, 2.5, -3.0, 2.0**53, 1e300, math.inf, math.nan)
BINARY = "add sub mul truediv floordiv mod lt le eq ne and_ or_ xor rshift".split()  # noqa: SIM905

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("name", BINARY)
def test_operators(name):
    function = getattr(operator, name)
    values = (*INTS, *FLOATS, True)
    agrees(
        lambda a, b: function(a, b), *itertools.product(values, values), may_rerun=True, exact=True
    )


@pytest.mark.parametrize("name", BINARY)
def test_operators_on_values_from_data(name):
    function = getattr(operator, name)
    calls = [(np.array(pair),) for pair in itertools.product(INTS, INTS)]
    agrees(lambda x: function(int(x[0]), int(x[1])), *calls, may_rerun=True, exact=True)


@pytest.mark.parametrize("name", BINARY)
def test_operators_on_ints_with_the_top_bit(name):
    function = getattr(operator, name)
    unsigned = [np.array([n], np.uint64) for n in (0, 5, 2**63 + 3, 2**64 - 1)]
    calls = [(u, np.array([n])) for u in unsigned for n in (-7, 0, 3, 2**63 - 1)]
    agrees(lambda u, x: function(int(u[0]), int(x[0])), *calls, may_rerun=True, exact=True)
    agrees(lambda u, x: function(int(x[0]), int(u[0]) % 64), *calls, may_rerun=True, exact=True)


def test_powers_and_shifts():
    small = (0, 1, -1, 2, -3, 5, 62, 63, 70)
    for f in (lambda a, b: a**b, lambda a, b: a << b, lambda a, b: (2**b, (-1) ** b, a**3)):
        agrees(f, *itertools.product(small, small), may_rerun=True)
    agrees(lambda a, b: a**b, *itertools.product(FLOATS, (*FLOATS, 2, -1)), may_rerun=True)


@pytest.mark.parametrize(
    "function",
    [
        abs,
        operator.neg,
        operator.invert,
        int,
        float,
        bool,
        round,
        math.floor,
        math.ceil,
        math.isnan,
    ],
)
def test_conversions(function):
    values = (*INTS, *FLOATS, 0.5, 1.5, True, np.float32(2.5), np.uint8(200))
    agrees(lambda a: function(a), *((value,) for value in values), may_rerun=True, exact=True)


@pytest.mark.parametrize(
    "name",
    "sqrt log log2 log1p sin tan acos atanh acosh exp expm1 cosh tanh degrees modf".split(),  # noqa: SIM905
)
def test_math_and_its_domains(name):
    function = getattr(math, name)
    values = (*FLOATS, 0.5, 1.0, -1.0, 709.7, 709.8, -math.inf, 3, np.float32(0.25))
    agrees(lambda x: function(x), *((value,) for value in values))


@pytest.mark.parametrize("name", ["atan2", "pow", "fmod", "copysign", "hypot", "isclose", "log"])
def test_math_of_two(name):
    function = getattr(math, name)
    agrees(lambda x, y: function(x, y), *itertools.product(FLOATS, FLOATS))


def test_complex():
    def f(z, x):
        w = z * z + complex(x, 1) / z - 1j
        return w, abs(w), w.real, w.conjugate(), cmath.exp(1j * x), w == z, z**2

    agrees(f, (1 + 2j, 0.5), (0j, 1.0), (-3 + 0.5j, 2))


def test_min_and_max_keep_the_type_and_the_order():
    values = (1, 1.0, np.float32(1), 2.5, math.nan, np.int64(-3))
    agrees(lambda a, b: (min(a, b), max(a, b, 0)), *itertools.product(values, values), exact=True)


def xorshift(state, n):
    total = 0.0
    for _ in range(n):
        state ^= (state << 13) & 0xFFFFFFFFFFFFFFFF
        state ^= state >> 7
        state = (state ^ (state << 17)) % 2**64
        total += state / 2**64 + (state >> 11) * 2.0**-53 + state % 10
    return state, total


def lcg(state, n):
    for _ in range(n):
        state = state * 6364136223846793005
        state += 1442695040888963407
        state &= 2**48 - 1
    return state


def modular_power(base, n):
    result = 1
    while n:
        if n & 1:
            result = result * base % 1_000_000_007
        base, n = base * base % 1_000_000_007, n >> 1
    return result, math.gcd(result, 360), divmod(result, -7)


@pytest.mark.parametrize("function", [xorshift, lcg, modular_power])
def test_masked_arithmetic_stays_native(function):
    agrees(function, (88172645, 40), (1, 9), exact=True)


def test_an_int_that_outgrows_64_bits():
    def factorial(n, out):
        total = 1
        for k in range(2, n + 1):
            total *= k
            if out is not None:
                out[0] = k
        return total

    assert agrees(factorial, (20, None), (25, None), may_rerun=True).reruns == 1
    assert agrees(factorial, (25, np.zeros(1)), may_rerun=True).reruns == 1


def test_index_arithmetic_and_counting_need_no_checks():
    def f(x, rows, columns):
        count = 0
        for i in range(rows):
            for j in range(columns):
                if x[i * columns + j] > x[(i + 1) % rows]:
                    count += 1
        return count

    assert agrees(f, (np.arange(12.0), 3, 4)).count(Check) == 0
