"""`while` loops that count, and loops whose first or last turn is special."""

import numpy as np
import pytest

from tests.support.walking import agrees
from tracer.ir.program import For, If, While

CALLS = [(np.random.default_rng(n).normal(size=n),) for n in (40, 41, 42, 1, 0)]


def rising(x):
    i = 1
    while i < len(x):
        x[i] += x[i - 1]
        i += 3
    return i


def falling_with_the_step_first(x):
    i, total = len(x), 0.0
    while i >= 1:
        i = i - 1
        if x[i] < 0:
            continue
        total += float(x[i]) * i
    return i, total


def searching(x):
    i = 0
    while i <= x.size - 1:
        if x[i] > 1.9:
            break
        i += 1
    else:
        x[:] = i
    return i


def nested(x):
    i = j = 0
    while i < x.shape[0]:
        j = i + 1
        while j < x.shape[0]:
            x[j] -= 0.01 * x[i]
            j += 2
        i += 1
    return i, j


def limit_moves(x):
    i, n = 0, len(x)
    while i < n:
        if x[i] < 0:
            n -= 1
        i += 1
    return i, n


def step_is_skipped(x):
    i = 0
    while i < len(x):
        if x[i] < 0:
            x[i] = -x[i]
            continue
        i += 1
    return i


def helper_moves_the_counter(x):
    def skip():
        nonlocal i
        i += 2

    i = 0
    while i < len(x):
        if x[i] < 0:
            skip()
        i += 1
    return i


def list_grows(x):
    i, queue = 0, [0]
    while i < len(queue):
        if queue[i] < len(x):
            queue.append(queue[i] + 1)
        i += 1
    return i


@pytest.mark.parametrize("function", [rising, falling_with_the_step_first, searching, nested])
def test_a_while_that_counts_becomes_a_for(function):
    assert agrees(function, CALLS[0]).count(While) == 0
    agrees(function, *CALLS)


@pytest.mark.parametrize(
    "function", [limit_moves, step_is_skipped, helper_moves_the_counter, list_grows]
)
def test_one_that_only_seems_to_count_stays_a_while(function):
    assert agrees(function, CALLS[0]).count(While) == 1
    agrees(function, *CALLS)


def test_branches_on_the_first_and_last_turn_leave_the_loop():
    def smooth(a):
        for k in range(a.shape[2]):
            total = a[..., k]
            if k > 0:
                total = total + a[..., k - 1]
            if k < a.shape[2] - 1:
                total = total + a[..., k + 1]
            a[..., k] = total / 3
        return k, total

    calls = [(np.random.default_rng(n).normal(size=(5, 6, n)),) for n in (20, 3, 2, 1)]
    walked = agrees(smooth, calls[0], exact=True)
    assert (walked.count(For), walked.count(If)) == (1, 0)
    agrees(smooth, *calls, exact=True)


def test_a_short_nest_over_the_corners_of_cells_is_unrolled():
    def corners(a):
        total = np.zeros_like(a)[1:, 1:]
        for i in range(2):
            for j in range(2):
                total += a[i : -1 + i or None, j : -1 + j or None]
        return total

    walked = agrees(corners, (np.random.default_rng(0).normal(size=(20, 30)),), exact=True)
    assert (walked.count(For), walked.count(If)) == (0, 0)
