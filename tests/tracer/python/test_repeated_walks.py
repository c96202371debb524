"""How often a loop's body is walked, and the guesses that save walks."""

import numpy as np
import pytest

from accel import kernel
from tracer.python import trace
from tracer.python.loops.repeating import RunTimeLoop
from tracer.traces.trace import History


def test_one_walk_finds_all_lists_that_grow(monkeypatch):
    def f(x):
        a, b, c = [], [], []
        for value in x:
            a.append(value)
            b.append(value + 1)
            c.append(value * 2)
        return a, b, c

    walks, attempt = [], RunTimeLoop._attempt
    monkeypatch.setattr(RunTimeLoop, "_attempt", lambda loop: walks.append(1) or attempt(loop))
    trace(f, (np.ones(50),), {}, History())
    assert len(walks) == 2


def skips_some(x):
    kept, all_of_them = [], []
    for value in x:
        all_of_them.append(value)
        if value > 3:
            continue
        kept.append(value)
    return kept, all_of_them


def reads_its_own(x):
    sums, lengths = [0.0], []
    for value in x:
        lengths.append(len(sums))
        sums.append(sums[-1] + float(value))
        if len(sums) < 4:
            sums.append(sums[-1])
    return sums, lengths


def gains_more_in_an_inner_loop(x):
    found = []
    for value in x:
        found.append(value)
        for k in range(int(value)):
            found.append(value + k)
    return found


@pytest.mark.parametrize("function", [skips_some, reads_its_own, gains_more_in_an_inner_loop])
def test_lists_that_only_seem_to_gain_the_same_in_each_turn(function):
    fast = kernel(function, strict=True)
    for x in np.arange(50.0) % 7, np.arange(41.0)[::-1] % 5:
        assert fast(x) == function(x)
