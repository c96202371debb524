"""Short axes with constant indices."""

import numpy as np

from tests.support.compiled import Compiled, data
from tracer.ir.program import Allocate, Check


def test_an_update_from_a_stack_of_planes_stores_no_stack():
    def f(u):
        total, goal = u.sum(axis=0), np.empty_like(u)
        for k, weight in enumerate([0.5, 0.25, 0.125]):
            goal[k] = total * weight
        u += (goal - u) / 2

    compiled = Compiled(f, data(3, 40, 41)).check(exact=True)
    assert "goal" not in {s.func.name for s in compiled.scheduled(Allocate)}


def test_a_constant_table_of_indices_needs_no_check():
    def f(x):
        return x[[2, 0, -2]] * 2

    assert not Compiled(f, data(3, 5000)).check(exact=True).scheduled(Check)


def test_a_table_that_is_written_later_is_read_afresh():
    def f(x, where):
        table = np.array([1.0, 2.0, 3.0])
        first = x * table[1]
        table[where[0]] = 7.0
        for k in range(len(x)):
            table[0] += table[1] * x[k]
        return first, x * table[0] + table[1]

    Compiled(f, data(30), np.array([1, 0])).check((data(30), np.array([2, 0])), exact=True)
