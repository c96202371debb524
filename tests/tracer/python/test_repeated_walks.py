"""How often a loop's body is walked, and the guesses that save walks."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from accel import kernel
from tests.support.walking import agrees
from tracer.ir.printer import format_program
from tracer.python import trace
from tracer.python.interpret import statements
from tracer.traces.trace import History


@pytest.fixture
def walks(monkeypatch):
    """How often tracing a call walks the assignment to `mark`."""

    def count(function, *args):
        found, assign = Counter(), statements.assign

        def counted(w, target, value):
            found[getattr(target, "id", None)] += 1
            assign(w, target, value)

        monkeypatch.setattr(statements, "assign", counted)
        trace(function, args, {}, History())
        monkeypatch.undo()
        agrees(function, args)
        return found["mark"]

    return count


def three_lists(x):
    a, b, c = [], [], []
    for value in x:
        mark = value + 1
        a.append(value)
        b.append(mark)
        if value > 2:
            c.append(value * 2)
    return a, b, c


def nested(x):
    found = {"sums": []}
    for a in x:
        for b in x:
            for c in x:
                mark = a + b + c
                found["sums"].append(mark)
    return found


def late_tables(x):
    mark = x * 2
    first, second = {}, {}
    for value in mark:
        first[value] = 1
    for value in x:
        second[value] = value, "label"
        second[-value] = 3, None
    return first, second


def returns_its_arrays(x):
    mark = x * 2
    rows = []
    for value in x:
        rows.append(mark * value)
    return rows


def reads_its_log(x, state):
    for value in x:
        mark = value * 2
        state.log.append(mark)
    return sum(state.log)


@pytest.mark.parametrize(
    ("function", "most"),
    [(three_lists, 2), (nested, 2), (late_tables, 1), (returns_its_arrays, 1)],
)
def test_walks_are_few(walks, function, most):
    assert walks(function, np.arange(5.0)) == most


def test_a_list_from_outside_that_is_filled_and_read_takes_one_trace(walks):
    assert walks(reads_its_log, np.arange(5.0), SimpleNamespace(log=[])) == 2


def test_a_selection_that_was_changed_is_not_changed_twice():
    def f(x):
        picked = x[x > 1]
        table = {}
        picked *= 2
        for value in x:
            table[value] = 1
        return picked, table

    agrees(f, (np.arange(5.0),))


def test_a_loop_that_fails_with_the_lessons_of_another_is_walked_without():
    def step(x, state, counts):
        total = 0.0
        for value in x:
            if counts:
                state[0] += 1
            else:
                total += np.stack([x, x], axis=state[0]).sum() * value
        return total

    def f(x):
        return step(x, [0], True) + step(x, [0], False)

    agrees(f, (np.arange(40.0),))


def test_two_calls_on_one_line_do_not_learn_from_each_other():
    def total(x):
        found = 0
        for value in x:
            found = found + value
        return found

    def positive(x):
        return np.array([value for value in x if value > 0])

    def f(x, counts):
        return total(x), np.zeros(total(counts)), positive(x), positive(counts)

    agrees(f, (np.linspace(-1, 1, 40), np.arange(40)))


def test_a_list_that_gets_tags_forgets_its_earlier_buffer():
    def f(x):
        found = []
        for value in x:
            if value > 0:
                found.append(float(value))
        for value in x:
            if value > 2:
                found.append(1)
        return found

    agrees(f, (np.arange(40.0),))


def test_a_list_of_floats_that_gets_only_ints_makes_an_array_of_ints():
    def f(x):
        found = []
        for value in x:
            if value > 50:
                found.append(value)
            else:
                found.append(1)
        return np.array(found)

    agrees(f, (np.arange(40.0),), (np.arange(60.0),), (np.arange(0.0),))


def test_a_long_body_is_not_copied_for_a_number_that_becomes_an_array():
    def f(x, w, turns):
        mean = 0.0
        for _ in range(turns):
            for scale in 0.5, 0.7, 0.9, 1.1, 1.3:
                x = np.tanh(scale * x + 0.1) - 0.25 * x
                x = x / (1 + x * x)
            x = x @ w / x.sum()
            mean = 0.9 * mean + x
        return mean

    x, w = np.linspace(0, 1, 40).reshape(2, 20), np.eye(20)[::-1] + 0.01
    walked = agrees(f, (x, w, 0), (x, w, 1), (x, w, 3))
    assert format_program(walked.traces[-1].program).count("tanh(") == 5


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
