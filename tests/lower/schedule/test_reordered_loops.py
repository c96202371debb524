"""Loops whose turns are reordered: the answers stay, and the work divides among threads."""

import signal
import threading

import numpy as np
import pytest

import accel
from lower.analysis.products import BLOCK_ROWS, panel_width, product_of
from lower.cpu import runtime
from lower.notes import Tiled
from tests.support.compiled import Compiled, data
from tests.support.oracle import assert_same, run_trace
from tests.support.reordered_loops import KINDS, check_reordered, outcome, reordered_loop
from tests.support.schedules import Schedule
from tracer.ir.program import For, Realize

# Seeds whose loops are reordered.
SEEDS = {
    "sweep": (1,),
    "ring": (3,),
    "table": (0, 2),
    "recurrence": (0, 1, 2, 4),
    "product": (1, 2),
    "totals": (0, 5, 18),
    "window": (0, 1),
    "iteration": (1, 5),
    "index set": (3, 8),
    "histograms": (0, 1, 2),
}


@pytest.mark.parametrize("kind", KINDS)
def test_random_loops_in_the_interpreter(kind):
    """`python -m tests.support.reordered_loops` runs more of them."""
    assert any([check_reordered(kind, seed) for seed in SEEDS[kind]])


@pytest.mark.parametrize("kind", KINDS)
def test_a_random_loop_in_machine_code(kind):
    f, _, args = reordered_loop(kind, SEEDS[kind][0])
    compiled = Compiled(f, *args, tile=3)
    assert KINDS[kind][1] in compiled.report
    assert_same(outcome(f, args), outcome(compiled.run, args), by_norm=True)


def product_by_loops(a, b):
    c = np.zeros((len(a), b.shape[1]))
    for i in range(len(a)):
        for j in range(b.shape[1]):
            for k in range(len(b)):
                c[i, j] += a[i, k] * b[k, j]
    return c


def min_plus(a, b):
    return (a[:, :, None] + b).min(axis=1)


@pytest.mark.parametrize(("f", "oracle"), [(product_by_loops, np.matmul), (min_plus, min_plus)])
def test_the_tile_of_a_product_holds_whole_register_blocks(f, oracle):
    compiled = Compiled(f, data(150, 600), data(600, 70))
    assert_same(oracle(*compiled.args), compiled.run(*compiled.args), exact=True)
    (nest,) = (s for s in compiled.scheduled(Realize) if product_of(s))
    assert any(tile.shape.count(BLOCK_ROWS) and tile.slots == 8 for tile in compiled.tiles())
    tiling = next(note for note in compiled.lowered.notes if isinstance(note, Tiled))
    schedule = Schedule(compiled, np.zeros((500, 500)), np.zeros((500, 500)))
    rows, columns = map(schedule.value, tiling.sizes)
    assert rows % BLOCK_ROWS == columns % panel_width(nest, compiled.target) == 0


def test_a_triangle_raises_no_error_for_terms_outside_it():
    def f(a, b):
        c = np.zeros((len(a), len(a)))
        for i in range(len(a)):
            c[i, : i + 1] = b[: i + 1] @ a[i]
        return c

    a, b = data(45, 19), data(45, 19, seed=1)
    a[17], b[18:] = 1e200, 1e200
    compiled = Compiled(f, a, b)
    assert "panel by panel" in compiled.report
    flags = []

    def run(_, *given):
        code, values, raised = compiled._native(*given)
        flags.append(raised)
        return code, values

    assert_same(f(a, b), run_trace(compiled.trace, (a, b), run=run), by_norm=True)
    assert flags == [0]


def acoustics(p, vx, vy, steps):
    for step in range(steps):
        vx[:, 1:] -= 0.4 * (p[:, 1:] - p[:, :-1])
        vy[1:] -= 0.4 * (p[1:] - p[:-1])
        p[:-1, :-1] -= 0.4 * (vx[:-1, 1:] - vx[:-1, :-1] + vy[1:, :-1] - vy[:-1, :-1])
        p[0] *= 0.9
        p[1, 1] += step


def drift(u, steps):
    for _ in range(steps):
        u[...] = 0.5 * (np.roll(u, 1, 0) + np.roll(u, -1, 0))


@pytest.mark.parametrize(("f", "fields"), [(acoustics, 3), (drift, 1)])
def test_a_time_loop_divides_among_threads_with_no_more_barriers(f, fields):
    compiled = Compiled(f, *[data(40, 50) for _ in range(fields)], 3)
    args = *[np.empty((400, 2000)) for _ in range(fields)], 9
    few, many = (Schedule(compiled, *args, threads=threads) for threads in (8, 64))
    assert len(few.regions) == len(many.regions) <= 3  # the loop, and copies before and after
    assert few.serial_nests == many.serial_nests == 0
    assert min(few.share_of_time_at_work(), many.share_of_time_at_work()) > 0.8


def test_a_time_loop_gives_the_same_bits_on_any_number_of_threads():
    compiled, u = Compiled(drift, data(40, 50), 3), data(300, 900)
    try:
        for threads in (1, 3, 16):
            runtime.set_threads(threads)
            assert_same(outcome(drift, (u, 9)), outcome(compiled.run, (u, 9)), exact=True)
    finally:
        runtime.set_threads(None)
    compiled.check(*[(data(rows, 50), 4) for rows in (9, 10)], exact=True)


def test_a_signal_ends_a_time_loop():
    def count_up(u, v, steps):
        for _ in range(steps):
            v[...] = np.roll(u, 1, 0) + 1
            u[...] = np.roll(v, -1, 0)

    u, v = np.zeros((200, 500)), np.zeros((200, 500))
    compiled = Compiled(count_up, u.copy(), v.copy(), 3).check(exact=True)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        compiled.run(u, v, 10**9)
    assert u.min() > 0


def shift_down(a):
    for i in range(a.shape[1] - 1):
        a[0, i] = a[0, i + 1] * 2


def down_the_columns(a):
    for j in range(a.shape[1]):
        for i in range(1, a.shape[0]):
            a[i, j] += a[i - 1, j]


@pytest.mark.parametrize("f", [shift_down, down_the_columns])
def test_an_anti_dependence_or_a_wrong_order_of_loops_leaves_no_scalar_work(f):
    compiled = Compiled(f, data(30, 50)).check(exact=True)
    assert all(s.domain for s in compiled.scheduled(Realize))
    assert all(tile.lanes > 1 for tile in compiled.tiles())


def relax(a):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            a[i, j] = 0.25 * (a[i - 1, j] + a[i, j - 1] + a[i + 1, j] + a[i, j + 1])


def test_the_diagonals_of_a_wide_table_go_to_threads():
    compiled = Compiled(relax, data(20, 30))
    schedule = Schedule(compiled, np.empty((3000, 4500)))
    assert sum(schedule.regions) / len(schedule.regions) > 7
    wide = data(70, 900)
    assert_same(outcome(relax, (wide,)), outcome(compiled.run, (wide,)), exact=True)


def test_the_loops_over_a_table_change_places_to_follow_memory():
    compiled = Compiled(relax, np.asfortranarray(data(20, 30))).check(exact=True)
    (inner,) = (s for s in compiled.scheduled(For) if s.var.name == "time")
    stores = [s.definitions[0] for s in inner.body if isinstance(s, Realize)]
    assert [inner.var in d.index[0].free for d in stores if d.func.ndim] == [True] * 4


def test_independent_solves_go_to_threads():
    def f(a, b, shifts):
        peaks = np.empty(len(shifts))
        for k, shift in enumerate(shifts):
            peaks[k] = np.linalg.solve(a + shift * np.eye(len(a)), b).max()
        return peaks

    compiled = Compiled(f, data(20, 20), data(20), 100 + data(50))
    assert "run in parallel" in compiled.report
    assert_same(f(*compiled.args), compiled.run(*compiled.args))


@pytest.mark.parametrize("count", [lambda counts, i: counts[i], lambda counts, i: 3**i])
def test_no_turn_runs_ahead_of_an_error_if_it_may_be_endless(count):
    def f(counts, budget):
        total = 0.0
        for i in range(len(counts)):
            part = 0.0
            for _ in range(count(counts, i)):
                part = 0.5 * part + 1
            budget -= 1
            total += part / budget
        return total

    counts, kernel = np.array([5, 3, 1, 10**17] * 9), accel.kernel(f, strict=True)
    assert "runs ahead" not in str(kernel.explain(counts, 3))
    assert kernel(counts[:3], 9) == f(counts[:3], 9)
    with pytest.raises(ZeroDivisionError):
        kernel(counts, 3)


@pytest.mark.parametrize(("failing", "endless"), [(49_000, 50_000), (10, 11), (60_000, 60_001)])
def test_an_error_stops_an_endless_turn_on_another_thread(failing, endless):
    def f(starts, weights):
        steps = np.sin(np.arange(40 * len(starts)))[::40] * 0  # the next job would run backward
        for i in range(len(starts)):
            n, count = int(starts[i]), 0
            if weights[i] == 0:
                raise ValueError
            while n != 1:
                n, count = 3 * n + 1 if n % 2 else n // 2, count + 1
            steps[i] = count
        return steps

    starts, weights, kernel = np.full(100_000, 3), np.ones(100_000), accel.kernel(f, strict=True)
    try:
        runtime.set_threads(2)
        assert (kernel(starts, weights) == 7).all()
        weights[failing], starts[endless:] = 0, 0
        with pytest.raises(ValueError):
            kernel(starts, weights)
    finally:
        runtime.set_threads(None)


def test_an_array_with_short_rows_is_kept_as_planes_during_a_loop():
    def f(u, steps):
        for _ in range(steps):
            u[:, :, 2] = u[:, ::-1, 5]
            u *= np.array([1, 2, 1, 0.5, 1, 2, 1])

    compiled = Compiled(f, data(18, 19, 7), 3).check((data(18, 19, 7), 0), by_norm=True)
    assert "plane by plane" in compiled.report
