"""Python's ints near 2**53, 2**63 and 2**64, in the interpreter and compiled. None reruns."""

import itertools
import math
import operator
import random
import sys

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import agrees, outcome
from tracer.ir.program import Check

MASK = 2**64 - 1
_random = random.Random(1)
UNSIGNED = [0, 1, 3, 2**32 - 1, 2**32 + 1, 2**53 + 1, 2**63 - 1, 2**63, 2**63 + 2**32 - 1, MASK]
UNSIGNED += [_random.getrandbits(bits) for bits in (20, 33, 47, 55, 62, 63, 64, 64)]
SIGNED = [u - 2**64 * (u >= 2**63) for u in UNSIGNED] + [-3, -(2**53) - 1]
WORDS = {np.uint64: UNSIGNED, np.int64: SIGNED}


def compiled_agrees(function, *calls):
    agrees(function, *calls, exact=True)
    fast = kernel(function, strict=True)
    for args in calls:
        assert_same(outcome(function, args), outcome(fast, args), exact=True)


def on_all_pairs(formula, dtype):
    """Store the formula's value for every pair of words, of each pair of dtypes."""

    def f(x, y, out):
        for i in range(len(x)):
            out[i] = formula(int(x[i]), int(y[i]))

    for first, second in itertools.product(WORDS, WORDS):
        x, y = zip(*itertools.product(WORDS[first], WORDS[second]), strict=True)
        args = np.array(x, first), np.array(y, second), np.zeros(len(x), dtype)
        agrees(f, tuple(array[::9].copy() for array in args), exact=True)
        assert_same(outcome(f, args), outcome(kernel(f, strict=True), args), exact=True)


FORMULAS = {
    "mersenne": (lambda a, b: (a * b + 12345) % (2**61 - 1), np.int64),
    "small modulus": (lambda a, b: (a * b - a) % 1_000_000_007, np.int64),
    "top bit modulus": (lambda a, b: (a * b) % (2**64 - 59), np.uint64),
    "any modulus": (lambda a, b: (a * a - b) % (b & MASK | 1), np.uint64),
    "three factors": (lambda a, b: a * b * 31 % (2**62 + 135), np.int64),
    "upper half": (lambda a, b: (a * b >> 64) & MASK, np.uint64),
    "folded": (lambda a, b: ((a * b >> 67) ^ (a * b)) % 2**64, np.uint64),
    "scaled": (lambda a, b: (a * b // (10**18 + 9)) & MASK, np.uint64),
    "quotient": (lambda a, b: a / (b or 1), float),
    "by a large constant": (lambda a, b: a / 10**25 + 3**30 / (b or 7), float),
    "with a float": (lambda a, b: (a < float(b)) + 2 * (float(b) == a) + 4 * (a <= b / 1), int),
    "extremes": (lambda a, b: max(a, b) % 1009 - min(a, b, 2**70) % 997, int),
    "bits": (lambda a, b: a.bit_length() + 100 * b.bit_count() + math.isqrt(a & MASK), int),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formulas_on_words(name):
    on_all_pairs(*FORMULAS[name])


def test_differences_of_unsigned_words():
    def f(x, gaps, sizes, signs):
        for i in range(len(x)):
            for j in range(len(x)):
                a, b = int(x[i]), x[j].item()
                gaps[i, j] = (a - b) / 3 + 0.5 * (a - b)
                sizes[i, j] = a - b if a > b else b - a
                signs[i, j] = (a - b < -5) + (abs(a - b) > 2**63) + (a >> 60) - 8

    x = np.array(UNSIGNED[::2], np.uint64)
    compiled_agrees(f, (x, *(np.zeros((len(x), len(x)), t) for t in (float, np.uint64, int))))


@pytest.mark.parametrize(
    "table",
    [(3, 2**63 + 1, MASK, 2**53 + 1), (-1, 2**63 + 1, MASK, -(2**63)), (-5, 2**53 + 1, 1, 2)],
)
def test_tables_keep_every_bit(table):
    def f(picks):
        h, low = 0, 0
        for k in picks:
            h, low = (h ^ table[k]) & MASK, low + table[k] % 1000 + (table[k] < 0)
        return h, low

    compiled_agrees(f, (np.arange(41) % 4,), (np.arange(42) % 3,))


def test_a_sentinel_beside_unsigned_words():
    def f(x, wanted):
        found = -1
        for word in x:
            if int(word) % 4 == wanted:
                found = int(word)
        return found < 0, found % 1001

    compiled_agrees(f, *((np.array(UNSIGNED[:10], np.uint64), k) for k in (3, 2, 0)))


def test_a_state_with_the_top_bit_is_a_parameter():
    def step(state):
        return (state * 6364136223846793005 + 1) & MASK, state - 2**63

    calls = [(state,) for state in (*UNSIGNED, *SIGNED, 2**64)]
    compiled_agrees(step, *calls[:-1])
    assert len(agrees(step, *calls, may_rerun=True).traces) == 4


def test_reading_a_word_as_signed():
    def f(x, out):
        for i in range(len(x)):
            word = int(x[i])
            out[i] = word - 2**64 if word >= 2**63 else word

    agrees(f, (np.array(UNSIGNED, np.uint64), np.zeros(len(UNSIGNED), int)))


def test_the_high_bits_of_a_masked_state_are_plain_ints():
    def f(state, n):
        draws, walk = [], 0
        for _ in range(n):
            state = (state * 6364136223846793005 + 1442695040888963407) & MASK
            draws.append(state >> 60)
            walk += state % 3 - 1
        return np.diff(draws), walk, np.full(2, state >> 1), (state >> 32 << 32) | 5

    compiled_agrees(f, (12345, 40), (7, 41))


def test_lists_of_unsigned_words():
    def f(x, y):
        words, pairs, gaps = [1], [], []
        for k in range(len(x)):
            words.append(int(x[k]))
            pairs.append((k, int(x[k])))
            gaps.append(int(y[k]) - int(y[k - 1]))
        small = [int(word) for word in y]
        return words, pairs, np.array(words, np.uint64), np.array(gaps), np.diff(small)

    compiled_agrees(f, (np.array(UNSIGNED * 3, np.uint64), np.arange(54, dtype=np.uint64) % 7))


@pytest.mark.parametrize("words", [[1, 2], [1, 2**63], [2**63, MASK]])
def test_an_array_of_ints_has_the_dtype_that_their_values_give(words):
    x = np.array(words * 20, np.uint64)
    agrees(lambda x: np.array([int(word) for word in x]), (x,), may_rerun=True, exact=True)


def test_numpy_converts_a_long_int_to_its_own_dtype():
    def f(x, y):
        a, b = int(x[0]), int(x[1])
        return np.uint64(a - b), x + (a - b), y * (b - a), y[0] - y[1] * round(y[0] / y[1])

    agrees(f, (np.array([MASK, 5], np.uint64), np.array([1e30, 0.7])), exact=True)


def test_results_of_several_words():
    def f(x):
        a, b = int(x[0]), int(x[1])
        return a - b, [a * b, -a], a + b >> 1, a << 70

    compiled_agrees(f, *((np.array(x, np.uint64),) for x in ([3, MASK], [MASK, MASK], [0, 1])))


def test_reciprocals_of_powers_and_factorials():
    def f(out):
        factorial = 1
        for n in range(1, len(out)):
            factorial *= min(n, 20) if n <= 20 else 1
            out[n] = 1 / factorial, 3 / 2**n, 0.7 * 2**n, 2**n > 1e20

    compiled_agrees(f, (np.zeros((90, 4)),))


def test_powers_under_a_modulus():
    def f(base, exponent, modulus):
        return pow(base, exponent, modulus), base * exponent % modulus

    calls = [(3, 1000, 1009), (-(2**62), 2**40 + 1, 2**63 - 25), (5, 0, 1), (5, 3, -7), (2, 2, 0)]
    compiled_agrees(f, *calls)


def test_a_modular_hash_needs_no_check():
    def f(data, out):
        h = 0
        for i in range(len(data)):
            out[i] = h = (h * 1_000_000_007 + int(data[i])) % (2**61 - 1)

    assert agrees(f, (np.arange(40), np.zeros(40, int))).count(Check) == 0


def test_a_test_on_an_int_spares_the_check_of_its_next_step():
    def f(x, n, step):
        i, down = int(x[0]), int(x[1])
        while i < n and not down <= 0:
            i, down = i + step, down - 1
        return i, down

    assert agrees(f, (np.array([3, 50]), 40, 7), (np.array([-9, 2]), 5, 0)).count(Check) == 0
    edges = (np.array([2**63 - 2, 5]), 2**63 - 1, 7), (np.array([-(2**63), 5]), 40, -7)
    agrees(f, (np.array([3, 50]), 40, 7), *edges, may_rerun=True)


def test_an_index_beyond_int64_raises_as_in_numpy():
    calls = [(np.array([k, 1], np.uint64),) for k in (1, 2**62, 2**63)]
    agrees(lambda x: x[int(x[0])], *calls)


def test_maxsize_as_a_bound():
    def f(x, limit):
        x[1:limit] -= min(limit, 1)
        for turn in range(limit):
            x *= 0.5
            if x.max() < 0.001:
                for k, down in enumerate(range(turn, -(10**30), -2)):
                    if down < 0:
                        return turn, k, x[:limit].sum(), x[-limit:limit:2]
        return -1

    compiled_agrees(f, *((np.full(9, 3.0), limit) for limit in (100, sys.maxsize, 2**62, 3)))


def test_rounding_huge_floats():
    def f(x):
        for i in range(len(x)):
            x[i] = round(x[i])
            x[i] += 0.5 * math.floor(x[i] / 3) + float(int(x[i]))

    values = (1e20, -0.2, 2.0**63, math.nan, -math.inf)
    compiled_agrees(f, *((np.array([1.5, value, 2.5]),) for value in values))


@pytest.mark.parametrize("name", ["lt", "le", "eq", "ne", "gt", "ge"])
def test_constants_compare_exactly_with_floats(name):
    compare = getattr(operator, name)

    def f(y):
        return [compare(a, y) for a in (2**53 + 1, MASK, 10**400)], compare(y, -(2**70) - 1)

    floats = (2.0**53, 2.0**64, -(2.0**70), math.inf, math.nan)
    agrees(f, *((y,) for y in floats), exact=True)
