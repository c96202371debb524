"""Runs of statements that repeat become procedures."""

import copy

import numpy as np
import pytest

from accel import kernel
from lower.analysis.calls import procedure_calls
from lower.context import OUTLINE_FROM
from lower.schedule.repeats.runs import Repeat, find_repeats
from tests.support.compiled import Compiled, data
from tests.support.oracle import assert_same


def calls_in(f, *args, outline_from=0, **tolerance):
    """How often each procedure is called. The interpreter and the code agree with NumPy."""
    compiled = Compiled(f, *args, outline_from=outline_from).check(**tolerance)
    calls = [procedure for _, procedure in procedure_calls(compiled.lowered.scheduled.body)]
    return [calls.count(procedure) for procedure in dict.fromkeys(calls)]


def normalised(x, gain):
    centred = x - x.mean(axis=1, keepdims=True)
    return gain * centred / np.sqrt((centred**2).mean(axis=1, keepdims=True) + 1e-5)


def block(x, up, down, gain):
    hidden = normalised(x, gain) @ up
    return x + (0.5 * hidden * (1 + np.tanh(0.8 * hidden))) @ down


def network(x, layers):
    for layer in layers:
        x = block(x, **layer)
    return x


def layers(count):
    def layer(k):
        up, down = data(24, 30 + k, seed=k) / 50, data(30 + k, 24, seed=k) / 50
        return {"up": up, "down": down, "gain": data(24, seed=k)}

    return data(40, 24), [layer(k) for k in range(count)]


def test_the_longest_repeat_comes_first_and_may_leave_out_a_run():
    tokens = [ord(c) for c in "xabcdefyabcdefzabcdwabcdef."]
    best, *_ = find_repeats(tokens, 3, lambda r: (len(r.starts) - 1) * r.length**2)
    assert best == Repeat((1, 8, 20), 6)


def test_like_layers_are_compiled_once():
    assert calls_in(network, *layers(6), outline_from=OUTLINE_FROM, by_norm=True) == [6]
    few, many = (Compiled(network, *layers(n), outline_from=OUTLINE_FROM).llvm for n in (6, 12))
    assert few.count("\ndefine ") == many.count("\ndefine ")


def test_a_kernel_has_more_layers_than_could_be_compiled_one_by_one(monkeypatch):
    monkeypatch.setattr("lower.limits.MAX_LOOPS", 20)
    args = layers(9)
    assert_same(network(*args), kernel(network, strict=True, cache=False)(*args), by_norm=True)


def slope(u):
    step = u[1:] - u[:-1]
    return np.concatenate([step, step[:1]]) / (1 + abs(u).max())


def test_a_helper_is_shared_between_blocks_whatever_stands_between_its_calls():
    def f(u, steps):
        first = slope(u)
        for _ in range(steps):
            half = slope(u + first)
            u = u - slope(np.minimum(half, u) * 2)
        return u, first

    assert 3 in calls_in(f, data(50), 3)


def test_numbers_and_positions_that_differ_become_parameters():
    def f(table):
        total = table[0] * 1.0
        for k, factor in (1, 0.5), (3, -0.0), (2, 3.0):
            total = (total + table[k] * factor) ** 2 / (1 + total.sum()) - 0.25
        return total

    assert calls_in(f, data(4, 30), by_norm=True) == [3]


def test_an_exponent_stays_a_constant():
    def f(x):
        return [((x + 1) ** power * 2 - x).max() for power in (3.0, 0.5, 3.0, 0.5)]

    lowered = Compiled(f, data(30), outline_from=0).check().lowered
    assert all(len(procedure.program.parameters) == 1 for procedure in lowered.procedures)


def test_numbers_and_quiet_arrays_are_handed_back():
    def stats(x):
        with np.errstate(divide="ignore"):
            inverse = 1 / (x - x[0])
        return inverse, float((x * 2 + 1).sum()), (x > 2).any()

    def f(a, b, c):
        return stats(a), stats(b), stats(c)

    assert calls_in(f, data(20), data(21), data(22)) == [3]


def test_a_helper_with_a_loop_that_swaps_arrays():
    def relaxed(x, turns):
        u = x * 2
        for _ in range(turns):
            u = u * 0.5 + x[::-1]
        return (u * u).sum()

    def f(a, b, c, turns):
        return relaxed(a, turns) + relaxed(b, turns) + relaxed(c, turns)

    assert calls_in(f, data(20), data(21), data(22), 9) == [3]


def smear(out, x):
    out[1:] += x[:-1] * 0.5
    out[:-1] -= x[1:] * 0.25
    out *= 1 + (x > 3).any()


def test_arrays_that_overlap_stay_out_of_a_procedure():
    def f(a, b, c):
        smear(a, b)
        smear(b, c)
        smear(c, c)

    assert calls_in(f, data(20), data(20, seed=1), data(20, seed=2))
    whole = data(30)
    ours, theirs = whole.copy(), whole.copy()
    Compiled(f, ours[:20], ours[5:25], ours[10:], outline_from=0).run(
        ours[:20], ours[5:25], ours[10:]
    )
    f(theirs[:20], theirs[5:25], theirs[10:])
    assert_same(theirs, ours, exact=True)


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr("lower.context.OUTLINE_FROM", 0)
    return lambda f: kernel(f, strict=True, cache=False)


def test_an_error_in_a_procedure_is_numpys(eager):
    def f(x, a, b, c):
        return [(x[where] * 2 + 1).sum() for where in (a, b, c)]

    good, bad = np.arange(9), np.arange(9) * 3
    assert calls_in(f, data(10), good, good[::-1].copy(), good + 1) == [3]
    compiled = eager(f)
    compiled(data(10), good, good + 0, good + 1)
    with pytest.raises(IndexError):
        compiled(data(10), good, bad, good + 1)


@pytest.mark.parametrize("part", [np.s_[:], np.s_[2:5]])
def test_a_call_that_python_takes_over_has_written_once(eager, part):
    def f(arrays, n):
        for a in arrays:
            a[part] += (a * 2 + 1).max()
        return 2 ** int(arrays[-1][3]) + n

    compiled = eager(f)
    for start in 0.0, 100.0:
        ours = [np.full(8 + k, start) for k in range(3)]
        theirs = copy.deepcopy(ours)
        assert compiled(ours, 1) == f(theirs, 1)
        assert_same(theirs, ours, exact=True)
    assert compiled.cache_info().fallbacks == 1


def swapped(u, v, turns):
    for _ in range(turns):
        v[1:-1] = 0.5 * (u[2:] + u[:-2])
        u, v = v, u
    return ((u - u.mean()) ** 2).sum()


def chosen(u, v, turns):
    if u[0] > turns:
        v = v * 2
    v += u[::-1]
    return ((v - v.mean()) ** 2).sum()


@pytest.mark.parametrize("helper", [swapped, chosen])
def test_a_write_to_what_a_loop_or_a_branch_has_chosen_is_the_callers_too(eager, helper):
    def f(us, vs, turns):
        old = [v * 2 for v in vs]
        sums = [helper(u, v, turns) for u, v in zip([*us, vs[0]], [*vs, vs[0]], strict=True)]
        return sums, [each + 1 for each in old], 2 ** int(us[0][0] * 0 + turns)

    compiled = eager(f)
    for turns in 5, 101:  # Python takes over the second call at its end
        ours = [[data(20, seed=3 * j + k) for k in range(3)] for j in range(2)]
        theirs = copy.deepcopy(ours)
        assert_same(f(*theirs, turns), compiled(*ours, turns))
        assert_same(theirs, ours, exact=True)


def test_an_array_from_an_earlier_quiet_block_is_not_a_runs_own():
    def f(a, b, c):
        with np.errstate(all="ignore"):
            logs = [np.log(x) for x in (a, b, c)]
        return [(x - x.mean()) / (x * x).sum() for x in logs]

    assert 3 in calls_in(f, data(20), data(21), data(22), by_norm=True)


def test_a_large_array_of_zeros_stays_blank():
    def marked(x):
        blank = np.zeros((len(x), len(x)))
        blank[0] = x * 2 + x.sum()
        return blank

    def f(a, b, c):
        return marked(a), marked(b), marked(c)

    scheduled = Compiled(f, data(20), data(21), data(22), outline_from=0).check().lowered.scheduled
    assert sum(getattr(s, "zeroed_from", None) is not None for s in scheduled.body) == 3


def test_what_would_fuse_or_run_on_threads_is_left_alone():
    def bell(x):
        for _ in range(8):
            x = x * (1 - x) + 0.125
        return x

    def pointwise(x):
        return bell(x) + bell(x + 1) + bell(x + 2) + bell(x + 3)

    def rows(table, layers):
        out = np.empty(len(table))
        for k in range(len(table)):
            out[k] = network(table[k], layers).sum()
        return out

    assert not calls_in(pointwise, data(30) / 64, outline_from=OUTLINE_FROM)
    assert not calls_in(
        rows, data(9, 10, 24), layers(5)[1], outline_from=OUTLINE_FROM, by_norm=True
    )


def test_explain_tells_of_shared_code_once():
    text = kernel(network).explain(*layers(6)).full()
    assert "a call of the shared code G, H, I, J, K" in text
    assert text.count("a call of NumPy's matmul") == 2
    assert text.count("compiled once for A, B") == 5
