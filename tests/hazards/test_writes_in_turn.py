"""Writes that a later read of the same statement or turn sees, under another name."""

import numpy as np
import pytest

from tests.support.hazards.calls import compiled_for, right_for
from tests.support.snippets import function_of

X = np.random.default_rng(0).normal(size=50)
SQUARE = np.random.default_rng(1).normal(size=(20, 20))
DATA = {"x": X, "A": SQUARE, "m": X > 0}


@pytest.mark.parametrize(
    "statement",
    [
        "x[m] = x[: m.sum()]",
        "m[1:][m[:-1]] = True",
        "m[::-1][m] = False",
        "np.copyto(m[1:], True, where=m[:-1])",
        "np.copyto(x[::2], x[:25], where=m[:25])",
        "x.view(np.int64)[::2] = x[:25] ",
        "np.concatenate([x[25:], x[:25]], out=x)",
        "np.stack([A[1], A[0]], out=A[:2])",
        "np.ptp(A, axis=0, out=A[0])",
    ],
)
def test_overlaps_that_numpy_does_not_buffer(statement):
    function, names = function_of(f"{statement}\nreturn None")
    right_for(tuple(DATA[name] for name in names), exact=True)(function)()


@compiled_for(SQUARE, exact=True)
def test_the_items_of_a_list_are_assigned_in_turn(a):
    a[:2] = a[1], a[0]
    state = a[2:4]
    for _ in range(len(a)):
        position, velocity = state
        state[:] = velocity, position + 1
    a[4:6, :2] = [[a[5, 0, ...], 1], a[4, :2]]


@compiled_for(SQUARE > 1.2, exact=True)
def test_one_row_or_column_masks_another(reach):
    for i in range(len(reach)):
        for j in range(len(reach)):
            if reach[i, j]:
                reach[i][reach[j]] = True
                reach[:, i][reach[:, j]] = j % 2


@compiled_for(X, exact=True)
def test_a_name_becomes_an_alias_at_the_end_of_a_turn(x):
    counts, total = np.arange(len(x)), 0
    latest = counts.copy()
    for _ in range(len(x)):
        total += latest[0]
        counts[0] += 1
        total += 2 * latest[0]
        latest = counts
    return total


@compiled_for(X, exact=True)
def test_a_shrinking_view_writes_a_position(x):
    positions, total = np.arange(len(x)), 0.0
    rest = positions
    for _ in range(len(x) - 1):
        total += x[positions[0]]
        rest[0] += 1
        total += 2 * x[positions[0]]
        rest = rest[:-1]
    return total


@compiled_for(X, exact=True)
def test_a_name_is_an_alias_on_some_turns(x):
    a = x * 2
    b = a + 1
    for value in x:
        b[:2] = a[1, ...], a[0, ...]
        b[::2] = a[:25]
        a += x
        b = b + 1 if value > 1 else a
    return a


@compiled_for(X, exact=True)
def test_a_carried_mask_and_value_are_not_taken_for_the_target(x):
    active = x[1:] > 0
    values = x[1:][active]
    for _ in range(len(x)):
        x[1:][active] = values
        active = active & (x[:-1] < 1)
        values = x[1:][active] * 0.9
