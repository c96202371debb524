"""Short vectors that go round a loop in registers."""

import numpy as np

from accel import kernel
from tests.support.compiled import Compiled, in_loops
from tests.support.oracle import assert_same
from tracer.ir.program import Take


def euler(y, steps):
    for _ in range(steps):
        y = y + 0.25 * np.array([y[1], -y[0], y[2]])
    return y


def short(*values):
    return np.array(values, float)


def test_a_short_vector_is_carried_by_value():
    def f(y, steps):
        return euler(np.array([y[0], y[1], y[2]]), steps)

    compiled = Compiled(f, short(1, 2, 3), 9).check((short(1, 2, 3), 1), exact=True)
    assert not in_loops(compiled, Take)


def test_a_loop_of_no_turns_hands_back_the_same_array():
    def f(y, steps):
        first = np.array([y[0], y[1], y[2]])
        return first, euler(first, steps[0])

    k = kernel(f, strict=True)
    for steps in (np.array([0, 0]), np.array([3, 0])):
        got = k(short(1, 2, 3), steps)
        assert_same(f(short(1, 2, 3), steps), got, exact=True)
        assert (got[0] is got[1]) == (steps[0] == 0)


def test_a_carried_vector_that_is_written_keeps_its_storage():
    def f(x, steps):
        first = y = np.array([x[0], x[1]])
        for _ in range(steps):
            y[0] += 1
            y = y * 2
        return first, y

    Compiled(f, short(1, 2), 4).check(exact=True)
