"""A scalar loop keeps in a register the element that its next turn reads."""

import math
import warnings

import numpy as np
import pytest

from accel import kernel
from tests.support.compiled import Compiled, data
from tracer.ir.expr import Read
from tracer.ir.program import For, Realize
from tracer.ir.walk import statements_in


def stores_from_a_cell(compiled):
    inside = {s for loop in compiled.scheduled(For) for s in statements_in(loop.body)}
    definitions = [d for s in inside if isinstance(s, Realize) for d in s.definitions]
    return sum(isinstance(d.value, Read) and not d.value.args for d in definitions if d.index)


def smooth(y, x):
    for i in range(1, len(x)):
        y[i] = y[i - 1] / 2 + x[i]


def backwards(y, x):
    for i in range(len(x) - 2, -1, -1):
        y[i] = x[i] - y[i + 1]


def both(y, x):
    for i in range(1, len(x)):
        y[i] = y[i - 1] / 2 + x[i - 1]
        x[i] = x[i - 1] - y[i] + y[i - 1]


def stops_early(y, x):
    for i in range(1, len(x)):
        if y[i - 1] > 20:
            break
        y[i] = y[i - 1] + x[i]


def skips_turns(y, x):
    for i in range(1, len(x)):
        if x[i] > 4:
            continue
        y[i] = y[i - 1] + x[i]


def writes_behind(y, x):
    for i in range(1, len(x)):
        y[i] = y[i - 1] / 2 + x[i]
        y[int(x[i]) % len(y)] = 1


def wraps_round(y, x):
    for i in range(len(x)):
        y[i] = y[i - 1] / 2 + x[i]


FORWARDED = {smooth: 1, backwards: 1, both: 2, stops_early: 1, skips_turns: 0, writes_behind: 0}


def pair(n, dtype=np.float64):
    return data(n, dtype=dtype), data(n, dtype=dtype, seed=1)


@pytest.mark.parametrize("f", FORWARDED)
def test_a_store_is_forwarded_only_if_each_turn_makes_it_and_nothing_undoes_it(f):
    compiled = Compiled(f, *pair(50)).check(pair(41), exact=True)
    assert stores_from_a_cell(compiled) == FORWARDED[f]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int16, np.int64])
@pytest.mark.parametrize("f", [*FORWARDED, wraps_round])
def test_short_loops_and_stores_that_round(f, dtype):
    compiled = kernel(f, strict=True)
    for n in 50, 2, 1, 0:
        want, got = pair(n, dtype), pair(n, dtype)
        f(*want)
        compiled(*got)
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("shift", [0, 1, 2])
def test_a_write_through_an_overlapping_argument_is_seen(shift):
    want, got = data(60), data(60)
    both(want[1:51], want[shift : shift + 50])
    kernel(both, strict=True)(got[1:51], got[shift : shift + 50])
    np.testing.assert_array_equal(got, want)


def test_the_index_is_not_computed_for_a_turn_that_never_runs():
    def f(y, x):
        for i in range(len(x)):
            if i > 0:
                x[i] = y[int(math.sqrt(i - 1))]
            y[int(math.sqrt(i))] = x[i] + 1

    want, got = pair(50), pair(50)
    f(*want)
    with warnings.catch_warnings(action="error"):
        kernel(f, strict=True)(*got)
    np.testing.assert_array_equal(got, want)


def test_two_updates_of_an_element_store_once_unless_another_read_may_see_the_first():
    def f(x, k):
        for i in range(1, len(x)):
            x[i] += x[i - 1]
            x[i] /= 3
        for i in range(len(x)):
            x[i] += 1
            x[i] *= x[k]

    compiled = Compiled(f, data(50), 7).check(exact=True)
    stores = [s for s in compiled.scheduled(Realize) if s.definitions[0].index]
    assert len(stores) == 1 + 2
