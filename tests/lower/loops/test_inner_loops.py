"""How the innermost loop runs: its tail, its pipeline, its searches and its hints to the caches."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

from accel import kernel
from lower.loops.ir import Assign, Prefetch
from tests.support.compiled import Compiled, data
from tests.support.machines import TARGETS, assert_identical, target_named
from tests.support.oracle import assert_same
from tracer.ir.program import Leave

WIDTHS = (9, 10, 15, 16, 17, 18, 31, 32, 33, 34, 35, 63, 65, 66, 67, 130)


def registers(compiled):
    return {s.register.name for s in compiled.loops(Assign)}


def check_natively(compiled, calls):
    for args in calls:
        theirs = [a.copy() for a in args]
        want = compiled.f(*theirs), theirs
        assert_same(want, (compiled.run(*args), list(args)), exact=True)


def stencil(a):
    return a[1:, :-1] + a[:-1, 1:]


def bordered(a):
    return np.pad(a, 1, mode="wrap") + a[0, 0]


def in_place(a):
    a[1:, 1:] += a[1:, 1:]


def counted(a):
    high = a[1:, 1:] > a[:-1, :-1]
    return high, np.count_nonzero(high), a[:, 1:].max(axis=1)


def column_sums(a):
    return a.sum(axis=0)


def transposed(a):
    return np.ascontiguousarray(a.T)


@pytest.mark.parametrize("name", ["host", "baseline"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("f", [stencil, bordered, in_place, counted, column_sums, transposed])
def test_rows_of_any_length_count_each_element_once(f, dtype, name):
    compiled = Compiled(f, data(11, 40, dtype=dtype), target=target_named(name))
    check_natively(compiled, [(data(11, n, dtype=dtype),) for n in WIDTHS])


def test_a_product_overlaps_its_last_tiles_along_both_axes():
    def f(a, b):
        return (a[:, :, None] * b[None]).sum(axis=1)

    compiled = Compiled(f, data(12, 20), data(20, 40))
    check_natively(compiled, [(data(m, 20), data(20, n)) for m in (2, 9, 13) for n in WIDTHS])


def slow_start(x, y):
    s = np.sqrt(x / y)
    return (((((s * 3 + 1) * s + 2) * s + 3) * s + 4) * s + 5) * s + x


@pytest.mark.parametrize("name", TARGETS)
def test_a_pipeline_computes_each_element_and_no_other(name):
    compiled = Compiled(slow_start, data(50), data(50, seed=1), target=TARGETS[name])
    assert "ahead" in registers(compiled)
    check_natively(compiled, [(data(n), data(n, seed=1)) for n in (2, 3, 4, 5, 8, *WIDTHS)])


def test_a_pipeline_in_place_reads_before_it_writes():
    def f(x, y):
        x[...] = slow_start(x, y)

    compiled = Compiled(f, data(50), data(50, seed=1))
    assert "ahead" in registers(compiled)
    check_natively(compiled, [(data(n), data(n, seed=1)) for n in WIDTHS])


@pytest.mark.parametrize("position", [0, 7, 40, 63])
def test_a_pipeline_warns_for_its_own_elements_only(position):
    k, x, y = kernel(slow_start, strict=True), data(80), data(80)
    y[64:] = 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        k(x[:64], y[:64])
        assert not caught
        y[position] = 0
        k(x[:64], y[:64])
    assert any("divide by zero" in str(w.message) for w in caught)


def test_a_short_step_is_not_pipelined():
    assert "ahead" not in registers(Compiled(lambda x, y: x / y + x, data(50), data(50)))


SEARCHES = {
    "argmax": lambda a: a.argmax(),
    "argmin of rows": lambda a: a.argmin(axis=1),
    "any": lambda a: (a > 8).any(),
    "all of rows": lambda a: (a < 9).all(axis=1),
}


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
@pytest.mark.parametrize("search", SEARCHES)
def test_a_search_ends_at_the_first_hit(search, dtype):
    compiled = Compiled(SEARCHES[search], data(3, 300, dtype=dtype))
    assert compiled.loops(Leave)
    calls = []
    for first in (0, 1, 15, 16, 63, 64, 127, 128, 255, 256, 298):
        a = np.ones((3, 300), dtype)
        a[1, first::37], a[2, 299 - first :: 5] = 9, 0
        if dtype is np.float32 and first % 2:
            a[1, first + 1 :: 50] = np.nan
        calls.append((a,))
    check_natively(compiled, [*calls, (np.ones((3, 300), dtype),)])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (1 / x > 0).any(),
        lambda x: (x > 1 / (np.arange(x.size) - 700)).any(),
        lambda x: (x > 100 // (np.arange(x.size) - 700)).any(),
    ],
)
def test_a_search_does_not_skip_what_may_warn(f):
    x = np.ones(5000)
    x[700] = 0
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert kernel(f, strict=True)(x)


def test_a_tile_of_several_nests_fetches_ahead():
    def f(x):
        e = np.exp(x - x.max(axis=1, keepdims=True))
        return e / e.sum(axis=1, keepdims=True)

    assert {s.func.name for s in Compiled(f, data(20, 70)).check().loops(Prefetch)} == {
        "x",
        "result",
    }


def test_nothing_is_fetched_from_a_place_that_is_not_yet_known():
    def f(x, starts, out):
        for i in range(len(out)):
            total = np.exp(x[starts[i] : starts[i] + 9]).sum()
            start = starts[i + 1]
            out[i] = (x[start : start + 9] * total).sum()

    Compiled(f, data(60), np.arange(41), data(40)).check()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_large_result_skips_the_caches_at_any_alignment(dtype):
    def f(x, out):
        out[:] = x + x

    target = replace(target_named("avx2"), l3_bytes=1)
    compiled = Compiled(
        f, data(500, dtype=dtype), data(500, dtype=dtype), target=target, large_bytes=1
    )
    assert "nontemporal" in compiled.llvm
    assert "sfence" in compiled.llvm
    for start in range(33):
        x, whole = data(500, dtype=dtype), np.zeros(540, dtype)
        compiled.run(x, whole[start : start + 500])
        assert_identical(np.pad(x + x, (start, 40 - start)), whole)


def test_only_rows_without_gaps_are_written_past_the_caches():
    def f(x, out):
        out[:, : x.shape[1]] = x - x.max(axis=1, keepdims=True)

    target = replace(target_named("avx2"), l3_bytes=1)
    compiled = Compiled(f, data(90, 21), data(90, 23), target=target, large_bytes=1)
    assert "nontemporal" in compiled.llvm
    check_natively(compiled, [(data(90, n), data(90, n + gap)) for n in WIDTHS for gap in (0, 2)])


@pytest.mark.parametrize("name", TARGETS)
def test_conversions_of_int64_round_as_numpy_does(name):
    def f(whole, real):
        return whole.astype(np.float64), real.astype(np.int64)

    rng = np.random.default_rng(0)
    edges = [0, 1, -1, 2**31, -(2**31), 2**32 - 1, 2**53 + 1, -(2**53) - 3, 2**63 - 1, -(2**63)]
    whole = np.r_[edges, rng.integers(-(2**63), 2**63, 502) >> rng.integers(0, 64, 502)]
    near = [2**31 - 0.5, 2**31, -(2**31), -(2**31) - 1.5, -0.0, -0.9, 1e18, -1e18]
    real = np.r_[np.repeat(near, 8), rng.normal(0, 1e4, 224), rng.normal(0, 2e9, 224)]
    check_natively(Compiled(f, whole, real, target=TARGETS[name]), [(whole, real)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_comparisons_that_fill_several_registers(dtype):
    def f(x, y):
        return ((x > y) & (x != 2)) ^ ~(y <= 1) | (x == y)

    values = np.array([np.nan, -np.inf, -0.0, 0.0, 1, 2, 3, np.inf], dtype)
    args = np.repeat(values, 8), np.tile(values, 8)
    check_natively(Compiled(f, *args, target=target_named("avx2")), [args])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("period", [8.0, -8.0, np.inf])
def test_a_remainder_that_mostly_stays_in_its_period(dtype, period):
    def f(x, periods):
        return x % periods, np.fmod(x, periods)

    x = data(400, dtype=dtype)
    x[[3, 70, 140, 210, 280, 399]] = [0.0, -0.0, 8, -1, 9, np.nan]
    args = x, np.full(400, period, dtype)
    check_natively(Compiled(f, *args), [args])


@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_both_halves_of_a_joined_array_run_unmasked(dtype):
    def f(x, y):
        return np.concatenate([x, y]) * 2, np.concatenate([y, x]).sum()

    sizes = (70, 90), (2, 200), (200, 2), (64, 64), (131, 67)
    calls = [(data(n, dtype=dtype), data(m, dtype=dtype, seed=1)) for n, m in sizes]
    check_natively(Compiled(f, *calls[0]), calls)


def escapes(c, counts):
    z, on = np.zeros_like(c), np.ones(c.shape, bool)
    for _ in range(12):
        z[on] = z[on] ** 2 + c[on]
        on &= np.abs(z) <= 2
        counts[on] += 1
        if not on.any():
            break
    return on


def halves(c, counts):
    x = c.real + 0
    done = x < -1
    while not done.all():
        x[~done] -= 0.25
        counts[~done] += 1
        done |= x < -1
    return x


@pytest.mark.parametrize("f", [escapes, halves])
def test_an_iteration_under_a_mask_runs_in_registers(f):
    def given(width):
        return data(3, width) / 4 - 1.5 + 1j * (data(3, width, seed=1) // 2 / 4), np.ones(
            (3, width)
        )

    compiled = Compiled(f, *given(21))
    assert "element" in registers(compiled)
    check_natively(compiled, map(given, WIDTHS))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_rare_call_leaves_the_loops_vectors_as_they_were(dtype):
    def f(x, w):
        return (w * np.minimum(x**-1.5, 9)).sum(), (w * np.exp(-x)).sum(), (x * (x < 9)).max()

    x, w = data(300, dtype=dtype), data(300, dtype=dtype, seed=1)
    x[5::37], x[11::41] = 0, np.finfo(dtype).max / 2
    with np.errstate(divide="ignore"):
        Compiled(f, x, w).check()


@pytest.mark.parametrize("divisor", [3.0, -0.7, 0.0, 5e-324, 1.7e308, np.inf, np.nan])
def test_fastmath_takes_a_reciprocal_only_if_that_is_a_normal_number(divisor):
    x = np.array([0, 1e-320, 1, 1e308, np.inf, np.nan, -2, 5] * 3)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(_fast_quotient(x, divisor), x / divisor, 1e-15, 1e-323)


@kernel(strict=True, fastmath=True)
def _fast_quotient(x, divisor):
    return x / divisor
