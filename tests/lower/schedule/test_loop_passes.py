"""Passes that make the turns of a sequential loop cheaper."""

import math
import warnings

import numpy as np
import pytest

from accel import Func, Input, RDom, Var, kernel
from lower.loops.ir import Combine
from tests.support.compiled import Compiled, data, in_loops
from tests.support.machines import TARGETS
from tracer.ir.program import For, If, Parallel, Take


def from_a_copy(u, v, steps):
    for _ in range(steps):
        old = u.copy()
        u[1:-1, 1:-1] = (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + v[1:-1, 1:-1]) / 4
        u[:, -1] = u[:, -2] + old[:, 0]


def from_itself(u, v, steps):
    for step in range(steps):
        u[0] = step
        u[1:, :-2] += u[:-1, 2:] * v[1:, 1:-1] / 64


def until_it_settles(u, v, steps):
    w = u * 2
    while True:
        old = w.copy()
        w[1:-1, 1:] = (old[2:, 1:] + old[:-2, :-1]) / 2
        steps -= 1
        if steps <= 0 or np.abs(w - old).max() < 0.01:
            break
    return w


def coupled(u, v, steps):
    for _ in range(steps):
        un, vn = u.copy(), v.copy()
        u[1:-1, 1:-1] = (un[2:, 1:-1] + vn[1:-1, :-2]) / 2
        v[1:-1, 1:-1] = (vn[:-2, 1:-1] - un[1:-1, 2:]) / 2


@pytest.mark.parametrize("f", [from_a_copy, from_itself, until_it_settles, coupled])
def test_a_sweep_swaps_buffers_and_makes_one_pass(f):
    calls = [(data(n, 23), data(n, 23, seed=1), steps) for n, steps in [(19, 5), (19, 4), (11, 1)]]
    compiled = Compiled(f, *calls[0]).check(*calls[1:], exact=True)
    assert in_loops(compiled, Take)
    assert len([s for s in in_loops(compiled, Parallel) if len(s.work.terms[-1][0]) > 1]) <= 2


def test_an_error_finds_an_argument_up_to_date():
    def f(u, steps):
        for step in range(steps):
            u[1:] = u[:-1] * 2
            if step == 2:
                raise KeyError

    want, got = data(40), data(40)
    for run, u in ((f, want), (kernel(f, strict=True), got)):
        with pytest.raises(KeyError):
            run(u, 9)
    np.testing.assert_array_equal(got, want)


def test_an_array_under_two_names_keeps_its_storage():
    def f(u, same, steps):
        total = 0.0
        for _ in range(steps):
            u[1:] = u[:-1] * 2
            total += same[5]
        return total

    want, got = data(40), data(40)
    assert kernel(f, strict=True)(got, got[1:], 7) == f(want, want[1:], 7)
    np.testing.assert_array_equal(got, want)


def test_a_reduction_that_no_turn_changes_is_done_once():
    def f(x, out):
        for i in range(len(out)):
            out[i] = x[i] / x.sum()

    assert not Compiled(f, data(50), data(40)).check(exact=True).scheduled(For)


def test_a_reduction_that_a_turn_changes_stays_in_the_loop():
    def f(x):
        for i in range(len(x)):
            x[i] = x.max() - i

    assert in_loops(Compiled(f, data(50)).check(exact=True), Parallel)


def test_a_loop_of_no_turns_computes_nothing_ahead():
    @kernel(strict=True)
    def f(x, counts):
        total = 1.0
        for _ in range(counts[0]):
            total *= np.log(x).sum()
        return total

    with np.errstate(all="warn", under="ignore"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert f(-data(50), np.array([0, 0])) == 1.0
    assert not caught


def test_a_short_branch_on_data_runs_both_arms():
    def f(a, b):
        table = np.zeros((len(a) + 1, len(b) + 1), int)
        for i in range(len(a)):
            for j in range(len(b)):
                if a[i] == b[j]:
                    table[i + 1, j + 1] = table[i, j] + 1
                else:
                    table[i + 1, j + 1] = max(table[i, j + 1], table[i + 1, j])
        return table

    compiled = Compiled(f, data(20, dtype="u1"), data(23, dtype="u1")).check(exact=True)
    assert all(s.condition.op.name == "nonnegative" for s in in_loops(compiled, If))


def test_a_branch_that_guards_an_access_stays():
    def f(a, out):
        for i in range(1, len(a)):
            if a[i] < len(out) and a[i] >= 0:
                out[a[i]] += out[0]

    assert in_loops(Compiled(f, data(30, dtype=int) * 3, data(9, dtype=int)).check(exact=True), If)


@pytest.mark.parametrize("target", TARGETS)
def test_finished_elements_are_skipped(target):
    def f(c, turns):
        z, counts, active = np.zeros_like(c), np.zeros(len(c), int), c.real < 9
        for _ in range(turns):
            z[active] = z[active] ** 2 + c[active]
            active[np.abs(z) > 2] = False
            counts[active] += 1
            if not active.any():
                break
        return counts

    compiled = Compiled(f, np.linspace(-2.5, 1, 301) + 0.3j, 12, target=TARGETS[target])
    assert "busy" in [s.sym.name for s in compiled.check(exact=True).loops(Combine)]


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("compare", [np.greater, np.less_equal])
def test_a_modulus_is_compared_as_its_root_would_be(dtype, compare):
    edges = [0, 3, 4, 5, -5, 1e-30, 1e30, np.inf, -np.inf, np.nan]
    z = np.array([complex(x, y) for x in edges for y in edges], dtype)
    ring = np.exp(1j * np.linspace(0, 7, 200)) * np.linspace(4.9999, 5.0001, 200)
    z = np.concatenate([z, ring.astype(dtype)])
    moduli = kernel(lambda z: np.abs(z), strict=True)(z)
    got = kernel(lambda z: compare(np.abs(z), 5), strict=True)(z)
    np.testing.assert_array_equal(got, compare(moduli, 5))


def test_a_dot_of_flattened_arrays_joins_its_producer():
    def f(p):
        q = p[1:] - p[:-1]
        return q, q.ravel() @ q.ravel()

    assert len(Compiled(f, data(30, 21)).check(exact=True).scheduled(Parallel)) == 1


def in_one_untiled_turn(total, dtype):
    """Inside a parallel loop a reduction has no tiles to keep its partial sums short."""

    def f(repeats, *arrays):
        out = np.zeros(len(repeats), dtype)
        for i in range(len(repeats)):
            for _ in range(repeats[i]):
                out[i] += total(i, *arrays)
        return out

    return f, np.array([1] + [0] * 15)


@pytest.mark.parametrize("target", TARGETS)
def test_narrow_counters_are_emptied_in_the_lanes_that_a_tail_leaves_idle(target):
    f, repeats = in_one_untiled_turn(lambda i, a, b: (a[i:, None, ::2] <= b).sum(), int)
    calls = [
        (repeats, np.zeros((40, 2 * n), "u1"), np.ones((rows, n), "u1"))
        for n, rows in [(129, 15), (65, 15), (257, 15), (257, 10)]
    ]
    Compiled(f, *calls[0], target=TARGETS[target]).check(*calls[1:], exact=True)


@pytest.mark.parametrize("columns", [13, 21])
def test_a_sum_of_rows_shorter_than_a_tile_stays_accurate(columns):
    f, repeats = in_one_untiled_turn(lambda i, x: x[i:, 1:].sum(), "f4")
    x = np.full((50_000, columns), 0.1, "f4")
    got = kernel(f, strict=True)(repeats, x)[0]
    np.testing.assert_allclose(got, x[:, 1:].sum(dtype="f8"), rtol=1e-6)


def test_a_parallel_turn_that_has_failed_does_not_loop_for_ever():
    @kernel(strict=True)
    def halvings(a):
        out = np.zeros(len(a), int)
        for i in range(len(a)):
            root = math.sqrt(a[i])
            while not root < 1:
                root /= 2
                out[i] += 1
        return out

    a = np.arange(40.0)
    assert halvings(a)[-1] == 3
    a[7] = -1
    with pytest.raises(ValueError, match=r"domain|nonnegative"):
        halvings(a)


@pytest.mark.parametrize("through_another", [False, True])
def test_a_strided_operand_can_be_computed_inside_its_reader(through_another):
    matrix, row = data(60, 50), data(100)
    x, outer, inner, r = Var("x"), Var("outer"), Var("inner"), RDom(50)
    tripled, total, last = Func("tripled"), Func("total"), Func("last")
    tripled[x] = (Input(row)[x] * 24).astype(int)
    total[x] = 0
    total[x] += Input((matrix * 8).astype(int))[x, r] * tripled[2 * r]
    if through_another:
        last[x] = total[x]
    else:
        last = total
    last.split(x, outer, inner, 8)
    tripled.compute_at(last, outer)
    np.testing.assert_array_equal(last.realize(60), matrix * 8 @ (row[::2] * 24))


def test_an_array_that_only_one_branch_makes_is_not_read_ahead():
    def f(b, c, flags):
        if flags[0] > 0:
            b = (c[:-3, :].T[:, :, None] < c[0]).astype(np.int64)
        b[2, 1, -2] = 5
        total = 0
        for i in range(0, 3, 2):
            while total < 9 and b[i, -1 - i, i] > 0:
                total += 1
        return total

    b, c = data(20, 16, 19, dtype=int), data(19, 23)
    Compiled(f, b, c, np.zeros(2)).check((b, c, np.ones(2)), exact=True)
