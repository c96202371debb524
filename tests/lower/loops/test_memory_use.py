"""A call needs little more memory than NumPy does."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

from accel import kernel
from lower.cpu import runtime
from tests.support.compiled import Compiled, data
from tests.support.oracle import assert_same
from tracer.ir.program import Allocate, For

MIB = 1 << 20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def with_peak(f, *args):
    """The result, and how far the process grew on the way."""
    runtime.empty_cache()
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    return f(*args), resident("VmHWM") - before


def zeroed(compiled):
    return [s for s in compiled.scheduled(Allocate) if s.zeroed_from is not None]


# Arrays that are mostly left alone


def history(x, most):
    rows = np.zeros((most, len(x)))
    for i in range(most):
        x = x * 0.5
        rows[i] = x
        if x.max() < 0.1:
            break
    return rows[: i + 2].copy()


def returned(x, most):
    table = np.zeros((len(x), most), order="F")
    table[:, 3] = x
    return table[:, :5]


def like_another(x, most):
    table = np.zeros_like(x, shape=(most * len(x),), dtype=complex)
    table[(x * 8).astype(int)] += 1
    return table[:70]


def box_then_gather(x, most):
    table = np.zeros(most * 200)
    table[: len(x)] = x
    return table[(x * 50).astype(int)]


def start_of_an_empty_one(x, most):
    table = np.empty(most * 200)
    table[: len(x)] = x
    return np.cumsum(table[: len(x)])


def in_every_turn(x, most):
    total = x * 0
    for k in range(5):
        counts = np.zeros(most * 200)
        counts[(x * 8).astype(int) + k] += 1
        total += counts[: len(x)]
    return total


SPARSE = [history, returned, like_another, box_then_gather, start_of_an_empty_one, in_every_turn]


@on_linux
@pytest.mark.parametrize("f", SPARSE)
def test_untouched_pages_cost_nothing(f):
    x, fast = data(200), kernel(f, strict=True)
    assert_same(want := f(x, 50), fast(x, 50), exact=True)
    got, peak = with_peak(fast, x, 250_000)  # 400 MB or more
    assert np.array_equal(got, want)
    assert peak < 40 * MIB


@pytest.mark.parametrize("f", [history, returned, in_every_turn])
@pytest.mark.parametrize("large_bytes", [0, 200 * 50 * 8, 200 * 50 * 8 + 1])
def test_zeros_on_either_side_of_the_limit(f, large_bytes):
    assert zeroed(Compiled(f, data(200), 50, large_bytes=large_bytes).check(exact=True))


def test_zeros_that_are_overwritten_share_the_writers_pass():
    def f(u):
        inner, rows = np.zeros_like(u), np.zeros(u.shape)
        inner[1:-1, 1:-1] = u[2:, 1:-1] - u[:-2, 1:-1]
        for i in range(1, len(u)):
            rows[i] = rows[i - 1] + u[i]
        return inner, rows

    assert not zeroed(Compiled(f, data(30, 40)).check(exact=True))


def test_negative_zeros_are_written():
    def f(n):
        table = np.full(n, -0.0)
        table[0] = 1
        return table

    assert np.signbit(Compiled(f, 20, large_bytes=0).run(20)[1:]).all()


# Loops that become an axis


def folded_windows(x, out):
    width = len(x) - len(out)
    for i in range(len(out)):
        e = np.sqrt(x[i : i + width] * x[i]).round()
        out[i] = (e * e[::-1]).sum()


def summed_rows(a, out):
    for row in a:
        roots = np.sqrt(row * row)
        out += roots * roots[::-1]


@on_linux
def test_a_temporary_of_one_turn_is_not_kept_for_all():
    x, fast = data(14_000), kernel(folded_windows, strict=True)
    fast(x[:100], np.empty(60))
    _, peak = with_peak(fast, x, got := np.empty(10_000))  # all turns would take 320 MB
    folded_windows(x, want := np.empty(10_000))
    assert np.array_equal(got, want)
    assert peak < 64 * MIB


@pytest.mark.parametrize("large_bytes", [0, 3000])
@pytest.mark.parametrize(
    ("f", "args"),
    [(folded_windows, (data(100), np.empty(61))), (summed_rows, (data(33, 50), data(50)))],
)
def test_strips_of_turns(f, args, large_bytes):
    compiled = Compiled(f, *args, large_bytes=large_bytes).check(exact=True)
    assert [s.var.name for s in compiled.scheduled(For)] == ["strip"]


def test_an_error_in_a_later_strip_follows_the_earlier_writes():
    def f(a, out):
        for i in range(len(a)):
            e = np.sqrt(a[i] * a[i])
            if e[0] > 100:
                raise ValueError
            out[i] += (e * e[::-1]).sum()

    a, want, got = data(33, 50), np.zeros(33), np.zeros(33)
    compiled = Compiled(f, a, want, large_bytes=3000)
    assert "strip" in [s.var.name for s in compiled.scheduled(For)]
    a[20, 0] = 200
    for run, out in (f, want), (compiled.run, got):
        with pytest.raises(ValueError):
            run(a, out)
    assert np.array_equal(got, want)


# Arrays that change size


def shrinking(x):
    for k in range(12):
        x = x[x > k * 0.6]
    return x


def growing(x):
    y = x[:2].copy()
    for k in range(12):
        y = np.append(y, x[: len(x) // 12] + k)
    return y


@on_linux
@pytest.mark.parametrize("f", [shrinking, growing])
def test_old_sizes_are_not_kept(f):
    x, fast = np.tile(data(1000), 5000), kernel(f, strict=True)
    fast(x[:1000])
    got, peak = with_peak(fast, x)
    assert np.array_equal(got, f(x))
    assert peak < 3.8 * x.nbytes  # NumPy needs twice its size


@on_linux
def test_a_selection_of_bytes_needs_no_table_of_positions():
    def f(image):
        return image[image > 2]

    image, fast = np.tile(data(100, 100, dtype=np.uint8), (30, 50)), kernel(f, strict=True)
    fast(image[:50].copy())
    got, peak = with_peak(fast, image)
    assert np.array_equal(got, f(image))
    assert peak < 3 * image.nbytes


# Temporaries that could outlive their use


def one_loop_after_another(x, turns):
    for _ in range(turns):
        x = np.cumsum(x[::-1]) % 8
    for _ in range(turns):
        x = np.cumsum(x[::-1]) % 8
    y = x[::-1] + 1
    for _ in range(turns):
        y = np.cumsum(y[::-1]) % 8
    z = y[::-1] + 1
    while True:
        w = np.cumsum(z) % 8
        if w[0] >= turns - 2:
            break
        z = w + 1
    u = w[::-1] + 1
    for _ in range(turns):
        u = np.cumsum(u[::-1]) % 8
    return u.sum()


def unrolled_sum(x, turns):
    total = x
    for k in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12):
        total = total + np.cumsum(x + k)
    return total.sum()


def invariants(x, turns):
    total = 0.0
    for i in range(turns):
        for k in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12):
            total += np.cumsum(x + k)[i]
    return total


@on_linux
@pytest.mark.parametrize(
    ("f", "arrays"), [(one_loop_after_another, 3), (unrolled_sum, 7), (invariants, 5)]
)
def test_few_temporaries_are_in_memory_at_once(f, arrays):
    x, fast = np.tile(data(1000), 4500), kernel(f, strict=True)  # too large for malloc's own pool
    fast(x[:1000], 2)
    got, peak = with_peak(fast, x, 2)
    assert got == pytest.approx(f(x, 2), rel=1e-12)
    assert peak < (arrays + 0.5) * x.nbytes
