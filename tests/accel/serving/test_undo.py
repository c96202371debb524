"""Where only Python can go on, a call's writes are undone and Python runs it."""

import ctypes
import mmap
import threading
import warnings

import numpy as np
import pytest

from accel import kernel
from accel.serving.reruns import ROUND
from tests.support.compiled import Compiled
from tracer.ir.program import Save

SORTED, UNSORTED = np.arange(5.0), np.array([0.0, 3, 1, 2, 4])


def then_search(write):
    """A function that makes these writes, and then needs Python if its table is not sorted."""

    def f(table, *args):
        write(*args)
        return np.searchsorted(table, np.full(2, args[0].real.sum()))[0]

    return f


def whole(a, b):
    a *= 2
    b += a


def windows(a, b):
    a[1:-1, 1:-1] += 1
    a[::3, ::-2] *= 3
    b[:, 2] -= a[:, 1]


def by_columns(a, b):
    for j in range(a.shape[1]):
        for i in range(1, a.shape[0]):
            a[i, j] += a[i - 1, j] + b[i, j]


def triangle(a, b):
    for i in range(1, min(a.shape)):
        a[i, :i] += a[i - 1, :i]


def masked(a, b):
    a[b.real > 20] += 7


def scattered(a, b):
    np.add.at(a[0], b[1].real.astype(int) % a.shape[1], 1)


def branches(a, b):
    for i in range(1, len(a)):
        if b[i, 0].real % 2:
            a[i, 0] += a[i - 1, 0]
        elif i > 3:
            b[i, 1] += 1


def until_large(a, b):
    for i in range(len(a)):
        a[i] += 1
        if a[i, 0].real > 30:
            break
    while b[0, 0].real < 9:
        b += 2


def swapping(a, b):
    spare = a.copy()
    for _ in range(len(a)):
        a[1:-1] = b[2:] + a[1:-1]
        a, b, spare = b, spare, a


def product(a, b):
    np.matmul(b[:4, :4], b[:4, :4], out=a[:4, :4])


WRITES = [whole, windows, by_columns, triangle, masked, scattered, branches, until_large, swapping]


def tables(dtype, shape=(23, 11)):
    a = (np.arange(np.prod(shape)) % 50).reshape(shape).astype(dtype)
    return a, a[::-1].copy()


def assert_like_python(function, *calls):
    """Twice, so that the native entry has its turn. Gives how many calls Python ran."""
    fast = kernel(function, strict=True)
    for make in calls * 2:
        want, got = make(), make()
        np.testing.assert_equal(fast(*got), function(*want))
        np.testing.assert_equal(got, want)
    return fast.cache_info().fallbacks


def assert_undone(write, make):
    calls = [lambda table=table: (table, *make()) for table in (SORTED, UNSORTED)]
    assert assert_like_python(then_search(write), *calls) == 2


@pytest.mark.parametrize("write", [*WRITES, product])
def test_every_kind_of_write(write):
    assert_undone(write, lambda: tables(float))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex64, np.complex128])
def test_single_elements_of_any_size(dtype):
    assert_undone(branches, lambda: tables(dtype))


def test_arguments_that_overlap_and_have_gaps():
    def make():
        base = tables(float, (46, 40))[0]
        return base[:-2:2, ::-3], base[2::2, ::-3]

    assert_undone(windows, make)
    assert_undone(branches, make)


def test_arrays_of_many_pages():
    assert_undone(masked, lambda: tables(float, (700, 300)))
    assert_undone(whole, lambda: tables(float, (700, 300)))


def factorial(x, n):
    product = 1
    for k in range(1, n):
        product *= k
        x += product % 7
    return product


def root(x, y):
    x += 1
    return y**0.5


def rounded(x, y):
    x += 1
    return round(float(x[0]) * y)


def has_nan(x, y):
    x += 1
    return float(x[0]) * y in [float(x[1]) * y]


def one_long(x, y):
    x += 1
    picked = x[: int(y)]
    return picked + x[:3], np.broadcast_to(picked, (2, len(picked))).sum()


@pytest.mark.parametrize(
    ("function", "usual", "rare"),
    [
        (factorial, 10, 60),
        (root, 2.0, -2.0),
        (rounded, 2.5, 1e300),
        (has_nan, 1.0, np.nan),
        (one_long, np.float64(3), np.float64(1)),
    ],
)
def test_what_only_python_can_do(function, usual, rare):
    assert_like_python(function, lambda: (np.arange(6.0), usual), lambda: (np.arange(6.0), rare))


def test_a_real_error_keeps_the_writes_before_it():
    def f(x, p):
        x += 1
        x **= p

    fast, p = kernel(f, strict=True), np.array([2, 2, -1, 2, 2])
    for run in (f, fast, fast):
        with pytest.raises(ValueError, match="negative integer powers"):
            run(x := np.arange(5), p)
        assert x.tolist() == [1, 4, 3, 4, 5]


def untouched():
    return np.frombuffer(mmap.mmap(-1, 1 << 28))


def is_mostly_untouched(array):
    """The system maps a page in when it is first read or written."""
    pages = np.zeros(array.nbytes // mmap.PAGESIZE, np.uint8)
    ctypes.CDLL(None).mincore(array.ctypes, ctypes.c_size_t(array.nbytes), pages.ctypes)
    return 0 < np.count_nonzero(pages & 1) < len(pages) // 20


def hop(table, a, i):
    for _ in range(len(a)):
        a[i] += 1
        if (i := 3 * i + 1) > 100:
            break
    a[-1] = 2
    return np.searchsorted(table, a[-1])


def test_a_few_writes_touch_no_more_of_a_large_array():
    fast = kernel(hop, strict=True)
    for table in (SORTED, UNSORTED) * 2:
        assert fast(table, a := untouched(), 5) == np.searchsorted(table, 2)
        assert (a[:200].nonzero()[0].tolist(), a[:200].sum()) == ([5, 16, 49], 3)
        assert is_mostly_untouched(a)


def test_a_rollback_leaves_other_elements_alone():
    def f(a, mask, n):
        product = 1
        for k in range(1, n):
            a[mask] += 1
            product *= 1 + (k > n - 80)
        return product

    def count_in_the_others():
        while not finished.is_set():
            a[1::2] += 1
            added.append(1)

    fast, a, added, finished = kernel(f, strict=True), np.zeros(2000), [], threading.Event()
    even = np.arange(2000) % 2 == 0
    fast(a.copy(), even, 5)
    (other := threading.Thread(target=count_in_the_others)).start()
    try:
        assert fast(a, even, 5000) == 2**79
    finally:
        finished.set()
        other.join()
    assert (a[::2] == 4999).all() and (a[1::2] == len(added)).all()


def test_a_warning_that_raises_is_undone_likewise():
    def f(a, y):
        a[3] += 1
        a[4] = np.log(a[3] - y)
        a[-1] = 5

    fast = kernel(f, strict=True)
    fast(np.ones(9), 0.0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(2):
            fast(a := untouched(), 0.0)
            assert (a[3], a[4], a[-1]) == (1, 0, 5)
            with pytest.raises(RuntimeWarning, match="in log"):
                fast(a := untouched(), 2.0)
            assert (a[3], a[4], a[-1]) == (1, 0, 0) and is_mostly_untouched(a)


def saves_in(write):
    lowered = Compiled(then_search(write), SORTED, *tables(float))
    outermost = [s for s in lowered.lowered.scheduled.body if isinstance(s, Save)]
    return len(outermost), len(lowered.scheduled(Save))


def test_regular_writes_are_saved_once_ahead_of_their_loops():
    assert saves_in(whole) == (2, 2)
    assert saves_in(by_columns) == (1, 1)


def test_only_writes_that_a_limit_follows_are_saved():
    def f(table, a, y):
        a[0] = np.searchsorted(table, y)
        a += 1 / y  # which can only raise

    assert not Compiled(f, SORTED, np.ones(9), 2.0).scheduled(Save)


@pytest.mark.parametrize(("share", "is_retired"), [(1, True), (4, False)])
def test_a_check_that_keeps_failing_ends_the_variant(share, is_retired):
    fast = kernel(root)
    for call in range(3 * ROUND * share):
        assert fast(x := np.zeros(3), y := 4.0 if call % share else -4.0) == y**0.5
        assert (x == 1).all()
    before = fast.cache_info().fallbacks
    assert fast(np.zeros(3), 4.0) == 2
    assert fast.cache_info().fallbacks - before == is_retired


def test_tensors_are_restored_too():
    def f(x, y):
        x[1:] += 1
        return y**0.5

    fast, x = kernel(f, strict=True), pytest.importorskip("torch").zeros(3)
    for y in (4.0, -4.0, 4.0, -4.0):
        assert fast(x, y) == y**0.5
    assert x.tolist() == [0, 4, 4]


def test_a_region_of_a_memmap_is_undone_alone(tmp_path, capsys):
    def f(x, y):
        x[::2] += 1
        print("once")
        x *= 3
        x[1:] += np.sqrt(x[:-1])
        return y**0.5

    fast, x = kernel(f), np.memmap(tmp_path / "x", float, "w+", shape=50_000)
    want = np.zeros(len(x))
    for y in (4.0, -4.0) * 3:
        assert fast(x, y) == f(want, y)
        np.testing.assert_array_equal(x, want)
    assert capsys.readouterr().out == "once\n" * 12
