"""Passes that let more statements share a tile, and those that spare a loop its overhead."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

from accel import FallbackError, kernel
from lower.cpu.host import host_target
from tests.lowering.compiled import Compiled, data
from tests.lowering.test_loop_passes import in_loops
from tests.support import assert_same
from tracer.ir.expr import TRUE, is_op
from tracer.ir.program import Allocate, Check, For, Parallel, Realize, Take
from tracer.ir.rewrite import postorder


def chain(a):
    rows = a[:, :-2] * 3 + a[:, 1:-1] * 5 + a[:, 2:]
    both = rows[:-2] * 3 + rows[1:-1] * 5 + rows[2:] * 7
    return both[3:, 1:] * 3 - both[:-3, :-1] * 5 + both[1:-2, 1:] * 7 + rows[:-5, 1:]


def framed(a):
    rows = a[:, :-2] * 3 + a[:, 1:-1] * 5 + a[:, 2:] * 7
    out = a.copy()
    out[2:-2, 1:-1] += rows[:-4] * 3 + rows[2:-2] * 5 + rows[4:]
    return out


@pytest.mark.parametrize("tile", [None, 1, 5])
@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("f", [chain, framed])
def test_a_stencil_chain_slides_over_a_ring(f, channels, tile):
    shapes = [(70, 23), (9, 9), (33, 40)]
    calls = [(data(*shape, *channels),) for shape in shapes[: 1 if channels else None]]
    compiled = Compiled(f, *calls[0], tile=tile).check(*calls[1:], exact=True)
    assert "rows kept in a ring" in compiled.report


def test_long_rows_slide_in_parts():
    a = data(40, 30_011)
    assert_same(chain(a), kernel(chain, strict=True)(a), exact=True)


def tridiagonal(a, b, d):
    b, d = b.copy(), d * 2
    for k in range(1, d.shape[-1]):
        w = a[:, k] / b[:, k - 1]
        b[:, k] += w
        d[:, k] -= w * d[:, k - 1]
    x = np.empty_like(d)
    x[:, -1] = d[:, -1] / b[:, -1]
    for k in range(d.shape[-1] - 2, -1, -1):
        x[:, k] = (d[:, k] - x[:, k + 1]) / b[:, k]
    return x


@pytest.mark.parametrize("tile", [None, 3])
def test_sweeps_and_their_copies_go_through_a_tile_together(tile):
    calls = [[data(n, 11, seed=k) for k in range(3)] for n in (37, 9, 64)]
    compiled = Compiled(tridiagonal, *calls[0], tile=tile).check(*calls[1:], exact=True)
    (loop,) = compiled.scheduled(Parallel)
    assert {s.func.name for s in loop.body if isinstance(s, Allocate)} == {"b", "d"}


def test_a_neighbour_that_mixes_rows_stays_outside_the_tile():
    def f(a):
        before = a[::-1] * 2
        for k in range(1, a.shape[1]):
            before[:, k] += before[:, k - 1]
        return before[1:] - before[:-1], before

    Compiled(f, data(70, 12)).check(exact=True)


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


def test_the_positions_of_a_fixed_mask_are_found_once():
    def f(u, solid, steps):
        for _ in range(steps):
            u[:, solid] = u[:, solid][::-1] + 1

    compiled = Compiled(f, data(3, 9, 11), data(9, 11) > 4, 5).check(exact=True)
    steps = next(
        s
        for s in compiled.scheduled(For)
        if any(isinstance(t, Realize) and t.domain for t in s.body)
    )
    assert not any(isinstance(s, For) for s in steps.body)


def test_what_is_hoisted_keeps_the_order_of_its_versions():
    def f(x, out):
        for k in range(len(out)):
            t = np.sqrt(x)
            early = t[3]
            t[x > 2] = 0
            out[k] = early + t.sum() + t[k] + out[k - 1]
            t[k] = 1
            out[k] += t.max()

    Compiled(f, data(50), data(20)).check()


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


def sparse_product(values, columns, starts, x):
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):
        part = slice(starts[row], starts[row + 1])
        y[row] = np.dot(values[part], x[columns[part]])
    return y


def sparse_matrix():
    starts = np.r_[0, np.cumsum(np.arange(40) * 7 % 45)]
    columns = np.random.default_rng(0).integers(-30, 30, starts[-1])
    return data(starts[-1]), columns, starts, data(30)


def test_a_row_of_a_sparse_matrix_is_read_once():
    compiled = Compiled(sparse_product, *sparse_matrix()).check(exact=True)
    assert len([s for s in compiled.scheduled(Realize) if s.domain]) == 1


@pytest.mark.parametrize("column", [30, -31, 2**62, -(2**63)])
def test_a_check_that_waits_still_raises(column):
    values, columns, starts, x = sparse_matrix()
    columns[-3] = column
    with pytest.raises(IndexError):
        kernel(sparse_product, strict=True)(values, columns, starts, x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_masked_arithmetic_without_a_mask_stays_silent_outside_it(dtype):
    def f(x, y, used):
        y = y.copy()
        y[used] = y[used] * x[used] - x[used]
        return y, (x[used] * x[used]).sum()

    used = np.arange(90) % 3 == 0
    x = np.where(used, data(90), np.tile([np.inf, np.finfo(dtype).max], 45)).astype(dtype)
    y = np.where(used, 2, 0).astype(dtype)
    compiled = Compiled(f, x, y, used).check(exact=True)
    assert all(d.where is TRUE for s in compiled.scheduled(Realize) for d in s.definitions)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel(f, strict=True)(x, y, used)
    assert not caught


def test_an_even_function_is_computed_once_for_both_signs():
    def f(x):
        return np.exp(-abs(x)) + np.exp(-abs(-x))

    compiled = Compiled(f, data(30) - 4).check()
    values = [d.value for s in compiled.scheduled(Realize) for d in s.definitions]
    assert sum(is_op(e, "exp") for e in postorder(values)) == 1


def test_the_negative_of_an_unsigned_number_is_not_even():
    Compiled(lambda x: abs(-x), data(30, dtype=np.uint8)).check(exact=True)


def shifted_mask(flags, steps):
    mask = flags.copy()[:-1]
    for _ in range(steps):
        flags[1:][mask] = True
        mask = flags[:-1]


def joined_into_itself(x, steps):
    piece = x[:20].copy()
    for _ in range(steps):
        np.concatenate((piece[10:], piece[:10]), out=x[5:25])
        piece = x[:20]


@pytest.mark.parametrize(
    ("f", "array"), [(shifted_mask, np.arange(40) % 9 == 0), (joined_into_itself, np.arange(30.0))]
)
def test_an_overlap_through_a_rebound_name_is_left_to_numpy(f, array):
    want, got = array.copy(), array.copy()
    f(want, 3)
    with warnings.catch_warnings(action="ignore"):
        kernel(f)(got, 3)
    assert_same(want, got, exact=True)
    with pytest.raises(FallbackError, match="overlap"):
        kernel(f, strict=True)(array.copy(), 3)


def test_swapped_buffers_are_known_not_to_overlap():
    def f(u, steps):
        v = np.empty_like(u)
        for _ in range(steps):
            np.concatenate((u[3:], u[:3]), out=v)
            u, v = v, u
        return u + 0

    assert_same(f(data(30), 5), kernel(f, strict=True)(data(30), 5), exact=True)


def written_back(u, steps):
    a = u
    for _ in range(steps):
        a = a * 0.5 + 1
    u[:] = a


def columns_written_back(u, steps):
    grid = u.reshape(4, -1)
    for j in range(steps):
        column = grid[:, j]
        if column.sum() > 100:
            column = column / 2
        grid[:, j] = column


def spread_over_itself(u, steps):
    source = u[::-1][:10].copy()
    for _ in range(steps):
        u[:20:2] = source
        source = u[:10]


def masked_by_itself_at_first(u, steps):
    flags = mask = u > 9
    for step in range(steps):
        flags[mask] = False
        mask = u > step
    return flags


@pytest.mark.parametrize(
    "f", [written_back, columns_written_back, spread_over_itself, masked_by_itself_at_first]
)
def test_a_name_that_may_stand_for_its_target_still_compiles(f):
    want, got = np.arange(80.0), np.arange(80.0)
    results = f(want[::2], 3), kernel(f, strict=True)(got[::2], 3)
    assert_same((results[0], want), (results[1], got), exact=True)


def sweep_in_place(u, v, steps):
    for step in range(steps):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + v[1:-1, :-2]) / 4 + step


def sweep_into_new(u, v, steps):
    for _ in range(steps):
        new = u.copy()
        new[2:, 1:] += u[:-2, :-1] / 2 - v[2:, 1:]
        u = new
    return u


def sweep_and_swap(u, v, steps):
    first = u
    for step in range(steps):
        v[...] = u / 2 + step
        u, v = v, u
    return u - 1, first + 1


def sweep_along_a_line(u, v, steps):
    line = u[3].copy()
    for _ in range(steps):
        line[1:-1] = (line[2:] + line[:-2]) / 2
    return line


@pytest.mark.parametrize("tile", [3, 16])
@pytest.mark.parametrize("f", [sweep_in_place, sweep_into_new, sweep_and_swap, sweep_along_a_line])
def test_turns_of_a_sweep_share_a_pass(f, tile):
    calls = [(data(19, 23), data(19, 23, seed=1), steps) for steps in (7, 1, 3, 4, 5, 6, 11)]
    compiled = Compiled(f, *calls[0], tile=tile).check(*calls[1:], exact=True)
    assert "3 turns in each pass" in compiled.report
    assert len(in_loops(compiled, Parallel)) == 2


def test_a_sweep_that_reads_its_first_state_again_keeps_its_turns_apart():
    def f(u, v, steps):
        first = u
        for _ in range(steps):
            v[...] = u / 2 + first[::-1]
            u, v = v, u

    compiled = Compiled(f, data(19, 23), data(19, 23, seed=1), 8, tile=4).check(exact=True)
    assert "turns in each pass" not in compiled.report


def test_a_sweep_over_arrays_larger_than_the_cache():
    target = replace(host_target(), l3_bytes=40_000)
    calls = [(data(n, 61), data(n, 61, seed=1), 8) for n in (20, 90)]
    Compiled(sweep_in_place, *calls[0], target=target).check(calls[1], exact=True)
