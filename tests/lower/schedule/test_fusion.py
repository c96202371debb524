"""What is inlined, grouped and buffered; each case also runs with tiny tiles."""

import numpy as np
import pytest

from lower.analysis.accesses import accesses, stride_along
from lower.loops.ir import Acquire, Memory
from tests.support.compiled import Compiled, data
from tracer.ir.program import Allocate, Parallel, Realize


def checked(f, *args, **tolerance):
    # Thousands of tiles are slow to interpret, and a few along each axis show as much.
    corners = [a[tuple(slice(9 + n % 2) for n in a.shape)].copy() for a in args]
    Compiled(f, *corners, tile=1).check(**tolerance)
    Compiled(f, *args, tile=5).check(**tolerance)
    return Compiled(f, *args).check(**tolerance)


def whole_temporaries(compiled):
    """Those that are neither results, partial results nor scratch for one tile."""
    results = {s.func for s in compiled.loops(Acquire) if s.memory is Memory.RESULT}
    outer = [s.func for s in compiled.lowered.scheduled.body if isinstance(s, Allocate)]
    return [f for f in outer if f.ndim and f not in results and not f.name.endswith("_parts")]


def test_results_that_share_costly_work_come_from_one_loop():
    def f(x, y):
        shared = np.exp(x) / y
        return shared + 1, shared * x, shared.max()

    compiled = checked(f, data(77), data(77, seed=1))
    assert len(compiled.scheduled(Parallel)[0].body[-1].definitions) == 3
    assert not whole_temporaries(compiled)


def test_passes_over_a_row_share_a_tile():
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    compiled = checked(softmax, data(11, 13, 41))
    assert len(compiled.scheduled(Parallel)) == 1
    assert not whole_temporaries(compiled)


def test_a_sum_down_the_columns_is_not_cut_into_strips_for_its_reader():
    compiled = checked(lambda a, b: np.sin(a).mean(axis=0) @ b, data(90, 44), data(44, 21))
    assert len(compiled.scheduled(Parallel)) > 1
    assert "summed a whole row at a time" in compiled.lowered.report()


def test_a_stencil_chain_is_computed_in_tiles_with_halos():
    def blur(a):
        rows = a[:-2] + a[1:-1] + a[2:]
        return (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) / 9

    compiled = checked(lambda a: blur(blur(blur(a))), data(15, 19), exact=True)
    assert len(compiled.scheduled(Parallel)) == 1
    assert len(compiled.scheduled(Realize)) > 1
    assert not whole_temporaries(compiled)


def test_a_result_that_is_read_at_a_shift_is_finished_first():
    def f(a):
        b = np.sqrt(a)
        return b, b[1:] - b[:-1]

    compiled = checked(f, data(31, 45), exact=True)
    assert "read at a shift" in compiled.report
    assert len(compiled.scheduled(Parallel)) == 2


def test_a_costly_operand_is_not_recomputed_along_a_broadcast():
    compiled = checked(lambda a, row: a * np.exp(row), data(31, 45), data(45))
    assert [f.ndim for f in whole_temporaries(compiled)] == [1]


def test_updates_of_arguments_fuse_in_order():
    def step(p, g, m):
        m *= 0.5
        m += g
        p -= m / 3
        g[:] = p + m

    compiled = checked(step, data(9, 31), data(9, 31, seed=1), data(9, 31, seed=2), exact=True)
    (nest,) = compiled.scheduled(Realize)
    assert (len(nest.domain), len(nest.definitions)) == (1, 3)


def test_a_value_is_not_inlined_past_a_write_to_its_operand():
    def f(x):
        doubled = x[::-1] * 2
        x[:] = 1
        return doubled + x

    checked(f, data(45), exact=True)


def test_a_broadcast_row_is_copied_instead_of_the_result():
    def relax(d):
        np.minimum(d, d[:, 3, None] + d[None, 3, :], out=d)

    compiled = checked(relax, data(31, 31), exact=True)
    assert {f.ndim for f in whole_temporaries(compiled)} == {1}


def test_an_update_of_a_temporary_becomes_a_piecewise_definition():
    def f(a):
        out = a * 2
        out[1:-1, 2:-2] += a[2:, 4:] - a[:-2, :-4]
        out[0] = 7
        return out / 3

    assert len(checked(f, data(31, 45), exact=True).scheduled(Realize)) == 1


def test_channels_collapse_into_their_row():
    compiled = checked(lambda img: img[:, 1:] - img[:, :-1], data(40, 45, 3), exact=True)
    assert [len(s.domain) for s in compiled.scheduled(Realize)] == [2]


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2), (1, 2)])
def test_reductions_across_tiles(axis):
    last = np.argmax if axis in (None, 1) else np.ndim  # the same for each axis, and slow
    checked(lambda x: (x.sum(axis), x.min(axis), last(x)), data(13, 11, 21), exact=True)


def test_a_product_keeps_its_order():
    x = np.random.default_rng(0).uniform(0.9, 1.1, (19, 301))
    checked(lambda x: (x.prod(axis=1), x.prod()), x, exact=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("exponent", [3, 4, 5, 6, 9, -2, -3, 1.5, -1.5, 2.5, -2.5, -0.5])
def test_constant_powers_stay_within_four_ulp(dtype, exponent):
    info = np.finfo(dtype)
    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, -2.0, info.max, info.tiny, info.smallest_subnormal]
    wide = np.exp2(rng.uniform(info.minexp, info.maxexp - 1, 20_000))
    x = np.concatenate([edges, wide, rng.uniform(1, 4, 200_000)]).astype(dtype)
    with np.errstate(all="ignore"):
        compiled = Compiled(lambda x: np.power(x, exponent), x)
        np.testing.assert_array_max_ulp(compiled.run(x), np.power(x, exponent), 4)


def test_a_reduction_that_is_written_twice_is_done_once():
    compiled = checked(lambda x: (x - x.mean(axis=0)) / x.std(axis=0), data(70, 31), by_norm=True)
    sums = [d for s in compiled.scheduled(Realize) for d in s.definitions if d.combine]
    assert sum(d.func.name.endswith("_parts") for d in sums) == 2


def test_equal_reductions_on_both_sides_of_a_write_stay_apart():
    def f(x):
        before = x.sum(axis=0)
        x[3] += 1
        return before - x.sum(axis=0)

    checked(f, data(70, 31), exact=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1"])
def test_narrow_counters_do_not_overflow(dtype):
    x = np.full((700, 4099), -128).astype("i1").astype(dtype)
    Compiled(lambda x: (x.sum(), x.sum(axis=0), np.roll(x, 3000, 1).sum(axis=1)), x).check()


def test_a_reduction_over_collapsed_axes_keeps_its_initial_value():
    def f(x, shift):
        e = np.exp(x - shift)
        return e, e.sum(axis=-1)

    checked(f, data(11, 13, 41), data(11, 13, 1))


def test_a_temporary_is_laid_out_like_its_operand():
    def f(a):
        t = np.empty(a.shape, order="F")
        t[:] = np.exp(a)
        return t.sum(axis=0) + t.sum(axis=1).max() * t[1:].max()

    assert "conversion" not in checked(f, data(31, 45)).report


def test_pairwise_forces_are_one_pass_over_packed_coordinates():
    def f(pos, mass):
        dx, dy = (pos[None, :, k] - pos[:, k, None] for k in range(2))
        weight = dx * dx + dy * dy + 1
        np.fill_diagonal(weight, 0)
        return (dx * weight) @ mass, (dy * weight) @ mass

    compiled = Compiled(f, data(37, 3), data(37)).check((data(20, 3), data(20)), exact=True)
    assert all(s.func.ndim == 1 for s in compiled.scheduled(Allocate))
    (pairs,) = (s for s in compiled.scheduled(Realize) if len(s.domain) == 2)
    along = pairs.domain[1].var
    assert all(stride_along(a.address, along) in (0, 1) for a in accesses(pairs))
