"""Recursion as a loop with a stack: Python's results and errors, from one trace."""

import sys

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import agrees, outcome
from tracer.ir.program import While

SHUFFLED = np.random.default_rng(0).permutation(13)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, ackermann(m, n - 1) if n else 1)


def female(n):
    return n - male(female(n - 1)) if n else 1


def male(n):
    return n - female(male(n - 1)) if n else 0


def integral(f, a, b, tolerance):
    middle = (a + b) / 2
    coarse, fine = f(middle) * (b - a), (f((a + middle) / 2) + f((middle + b) / 2)) * (b - a) / 2
    if abs(coarse - fine) < tolerance:
        return fine, 1
    (left, m), (right, n) = (
        integral(f, *ends, tolerance / 2) for ends in ((a, middle), (middle, b))
    )
    return left + right, m + n


def area(b):
    return integral(lambda x: x**4, 0, b, 0.05)


def find(parent, i):
    if parent[i] != i:
        parent[i] = find(parent, parent[i])
    return parent[i]


def roots(k):
    parent = np.minimum(k, np.arange(len(k)))
    return [find(parent, i) for i in range(len(k) - 1, -1, -1)], parent


def quicksort(a, low=0, high=None):
    high = len(a) - 1 if high is None else high
    if low < high:
        split = low
        for j in range(low, high):
            if a[j] < a[high]:
                a[split], a[j] = a[j], a[split]
                split += 1
        a[split], a[high] = a[high], a[split]
        quicksort(a, low, split - 1)
        quicksort(a, split + 1, high)


def merge_sort(a):
    if len(a) < 2:
        return a.copy()
    left, right = merge_sort(a[: len(a) // 2]), merge_sort(a[len(a) // 2 :])
    out, i, j = np.empty_like(a), 0, 0
    while i + j < len(a):
        if j == len(right) or (i < len(left) and left[i] <= right[j]):
            out[i + j], i = left[i], i + 1
        else:
            out[i + j], j = right[j], j + 1
    return out


def queens(n):
    board, boards, tried = np.zeros(n, int), [], 0

    def place(row):
        nonlocal tried
        if row == n:
            boards.append(board.copy())
            return 1
        found = 0
        for column in range(n):
            tried += 1
            if all(abs(board[r] - column) not in (0, row - r) for r in range(row)):
                board[row] = column
                found += place(row + 1)
        return found

    return place(0), tried, boards


def own_arrays(k, i=0):
    """Each level has a buffer, which the next one writes to, and a loop around its call."""
    mine, turn = np.full(3, i), 0
    while turn < k[i] % 3 and i < 4:
        mine = mine + own_arrays(k, i + 1) * turn
        turn += 1
    return mine


def walk_off(k, i):
    k[i] += 20
    return walk_off(k, i + 3) + 1


def caught_outside(k):
    try:
        return walk_off(k, k[0] % 2)
    except IndexError as error:
        return str(error)


def caught_inside(k, i):
    try:
        step = 12 // int(k[i])
    except ZeroDivisionError:
        step = -1
    return step + (caught_inside(k, i - 1) if i else 0)


CASES = [
    (fibonacci, [(9,), (5,), (1,)]),
    (is_even, [(30,), (7,)]),
    (ackermann, [(2, 2), (1, 5)]),
    (female, [(5,), (4,)]),
    (area, [(2.0,), (1.5,)]),
    (roots, [(SHUFFLED,), (SHUFFLED[::-1].copy(),)]),
    (quicksort, [(SHUFFLED,), (SHUFFLED % 4,)]),
    (merge_sort, [(np.tile(SHUFFLED, 2),), (SHUFFLED * 2,)]),
    (queens, [(4,)]),
    (own_arrays, [(np.array([2, 1, 2, 5, 2, 0]),)]),
    (caught_outside, [(SHUFFLED,)]),
    (caught_inside, [(SHUFFLED, 12), (SHUFFLED, 5)]),
    (walk_off, [(SHUFFLED, 1)]),
]


@pytest.mark.parametrize(("function", "calls"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_agrees_with_python(function, calls):
    walked = agrees(function, *calls)
    assert walked.count(While)
    assert len(walked.traces) == 1


@pytest.mark.parametrize(("function", "calls"), CASES[::4], ids=[f.__name__ for f, _ in CASES[::4]])
def test_compiled(function, calls):
    compiled = kernel(function, strict=True)
    for args in calls:
        assert_same(outcome(function, args), outcome(compiled, args))


def test_a_short_recursion_over_constants_stays_in_line():
    def chebyshev(x, n=4):
        return x**n if n < 2 else 2 * x * chebyshev(x, n - 1) - chebyshev(x, n - 2)

    assert not agrees(chebyshev, (np.linspace(-1, 1, 5),)).count(While)


def test_a_handler_in_an_outer_level_is_left_to_python():
    def deepest(k, i):
        k[i] += 1
        try:
            return deepest(k, i + 2) if k[i] > 0 else -1
        except IndexError:
            return i

    assert agrees(deepest, (SHUFFLED, 0), (SHUFFLED - 9, 0), may_rerun=True).reruns == 1


def test_levels_that_share_an_object_are_not_given_copies():
    def outer(k, i, tally=None):
        mine = {"seen": 0}
        if tally is not None:
            tally["seen"] += 1
        if i:
            outer(k, i - 1, mine)
        return mine["seen"]

    agrees(outer, (SHUFFLED, 3))


def test_the_recursion_limit_holds():
    def descend(marks, n):
        marks[0] += 1
        return descend(marks, n - 1) + 1 if n else 0

    compiled, limit = kernel(descend, strict=True), sys.getrecursionlimit()
    marks = np.zeros(1, int)
    assert compiled(marks, limit - 150) == limit - 150
    with pytest.raises(RecursionError):
        compiled(marks, limit)
    sys.setrecursionlimit(300_000)
    try:
        assert compiled(marks, 250_000) == 250_000
    finally:
        sys.setrecursionlimit(limit)
    assert compiled.cache_info().fallbacks == 0
