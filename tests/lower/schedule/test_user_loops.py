"""Loops that the user wrote: vectorised and threaded if independent, and always in order."""

import math

import numpy as np
import pytest

from tests.support.compiled import Compiled, data
from tests.support.loop_nests import loop_nest
from tracer.ir.program import For, Parallel


def rough(*shape, seed=0):
    """Numbers whose sums depend on their order."""
    return np.random.default_rng(seed).uniform(-1, 1, shape)


def checked(f, *args):
    Compiled(f, *args, tile=3).check(exact=True)
    return Compiled(f, *args).check(exact=True)


def clipped_stencil(a, out):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            value = a[i - 1, j] + a[i + 1, j] - a[i, j - 1] * a[i, j + 1]
            if value < 0:
                value = value * value
            elif value > 0.5:
                continue
            out[i, j] = value


def product(a, b):
    c = np.zeros((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def row_norms(a, out):
    for i in range(a.shape[0]):
        total = 0.0
        for j in range(a.shape[1]):
            if a[i, j] > 0:
                total += a[i, j] * a[i, j]
        out[i, 0] = math.sqrt(total)


def swap(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j], b[i, j] = b[i, j], a[i, j] + 1


@pytest.mark.parametrize("f", [clipped_stencil, product, swap])
def test_an_independent_nest_becomes_array_code(f):
    compiled = checked(f, rough(21, 21), rough(21, 21, seed=1))
    assert "not vectorised" not in compiled.report
    assert compiled.scheduled(Parallel)
    assert all(tile.lanes > 1 for tile in compiled.tiles())


def test_sums_in_a_loop_keep_their_order():
    assert checked(row_norms, rough(21, 300), rough(21, 300)).scheduled(Parallel)


@pytest.mark.parametrize("shift", [-2, -1, 1, 2])
def test_a_loop_stays_scalar_if_it_reads_what_earlier_turns_wrote(shift):
    def f(x):
        for i in range(2, len(x) - 2):
            x[i] = 0.5 * x[i + shift] + x[i]

    compiled = checked(f, rough(70))
    assert bool(compiled.scheduled(Parallel)) == (shift > 0)


def test_turns_that_interleave_are_independent():
    def f(x):
        for i in range(1, len(x) - 1, 2):
            x[i] = x[i - 1] + x[i + 1]

    assert not checked(f, rough(71)).scheduled(For)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_recurrence_runs_inside_tiles(order):
    def f(a, b):
        for k in range(1, a.shape[1]):
            w = a[:, k] / (b[:, k - 1] + 3)
            b[:, k] -= w * a[:, k - 1]
            a[:, k] += w

    compiled = checked(f, *(np.asarray(rough(45, 17, seed=s), order=order) for s in (0, 1)))
    (tiles,) = compiled.scheduled(Parallel)
    assert any(isinstance(s, For) for s in tiles.body)


def test_irregular_rows_run_in_parallel():
    def f(values, starts):
        out = np.empty(len(starts) - 1)
        for row in range(len(out)):
            out[row] = values[starts[row] : starts[row + 1]].sum()
        return out

    starts = np.cumsum(np.random.default_rng(0).integers(0, 20, 50))
    compiled = checked(f, data(int(starts[-1])), starts)
    assert "run in parallel" in compiled.report


def test_rotating_buffers_need_no_copies():
    def f(u, steps):
        old, new = u.copy(), np.zeros_like(u)
        for _ in range(steps):
            new[1:-1] = old[2:] + old[:-2]
            old, new = new, old
        return old

    assert "buffered" not in checked(f, data(45), 5).report


def test_buffers_that_come_to_share_storage_are_buffered():
    def f(u, steps):
        old, new = u.copy(), np.zeros_like(u)
        for _ in range(steps):
            new[1:-1] = old[2:] + old[:-2]
            old = new
        return old

    assert "buffered" in checked(f, data(45), 5).report


def test_a_recurrence_with_branches_on_its_counter_runs_inside_tiles():
    def f(a, b):
        for k in range(a.shape[1]):
            weight = 2.0 if k % 3 else 0.5
            if k % 2:
                a[:, k] += weight * a[:, k - 1]
            else:
                b[:, k] -= a[:, k] * weight

    assert "inside tiles" in checked(f, rough(45, 17), rough(45, 17, seed=1)).report


def test_a_recurrence_whose_other_extents_grow():
    def f(a):
        for k in range(1, a.shape[1]):
            a[:, k] += a[:, :k].max(axis=1)

    assert "inside tiles" in checked(f, rough(45, 17)).report


def test_a_turn_that_fails_raises_after_the_writes_of_earlier_turns():
    def f(x, out):
        for i in range(len(x)):
            out[i] = math.sqrt(x[i])

    x, want, got = data(70), np.zeros(70), np.zeros(70)
    compiled = checked(f, x, want)
    assert compiled.scheduled(Parallel)
    x[41] = -1
    for run, out in ((f, want), (compiled.run, got)):
        with pytest.raises(ValueError, match=r"math domain|nonnegative"):
            run(x, out)
    np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("seed", range(40))
def test_random_loop_nests(seed):
    f, source, args = loop_nest(seed)
    print(source)
    with np.errstate(all="ignore"):
        Compiled(f, *args, tile=[None, 2][seed % 2]).check(exact=True)
