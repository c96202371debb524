"""A container that changes while it is iterated over, if only in the last turn."""

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import agrees, outcome


def gains_a_key(x):
    d = {"a": 1, "b": 2}
    for key in d:
        if key == "b":
            d["c"] = x[0]
    return d


def loses_a_key(x):
    d = {"a": 1, "b": 2}
    for _, value in d.items():
        if value == 2:
            del d["a"]
    return d


def changes_before_the_first_turn(x):
    d = {"a": 1.0}
    numbered = enumerate(d)
    d["b"] = x[0]
    return [key for _, key in numbered]


def grows_under_enumerate(x):
    todo, total = [x[0], x[1]], 0.0
    for k, value in enumerate(todo):
        total += value
        if k == 1:
            todo.append(x[2])
    return total


def grows_under_zip_and_map(x):
    todo, total = [1.0], 0.0
    for a, b in zip(map(abs, todo), (2.0, 3.0), strict=False):
        total += a * b
        todo.append(x[2])
    return total


@pytest.mark.parametrize(
    "f",
    [
        gains_a_key,
        loses_a_key,
        changes_before_the_first_turn,
        grows_under_enumerate,
        grows_under_zip_and_map,
    ],
)
def test_it_ends_as_in_python(f):
    args = (np.arange(1.0, 5.0),)
    assert_same(outcome(f, args), outcome(kernel(f), args))


def test_a_change_before_a_break_compiles():
    def f(x):
        d = {"a": x[0], "b": x[1]}
        for key in d:
            d[key] += 1
        for key in d:
            del d[key]
            break
        return d

    agrees(f, (np.arange(3.0),))
