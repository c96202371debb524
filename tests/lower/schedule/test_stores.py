"""An element that the function does not assign is never stored to.

The argument is a private mapping of a file. A page that has not been stored to goes on following
the file, so changing the file afterwards shows which pages were, even with their old values.
"""

import mmap
import sys
import tempfile

import numpy as np
import pytest

from tests.support.compiled import Compiled, data
from tests.support.machines import target_named
from tests.support.oracle import assert_same

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's copy on write")

PAGE, PAGES = mmap.PAGESIZE, 20


def stored_pages(run, dtype, shape=(-1,), skip=0):
    """The pages that `run(array)` stores to, and the array. It starts `skip` elements in."""
    start = data(PAGES * PAGE // np.dtype(dtype).itemsize, dtype=dtype)
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(start.tobytes())
        memory = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), dtype)
        run(memory[skip:].reshape(shape))
        result = memory.copy()
        file.seek(0)
        file.write(b"\xa5" * start.nbytes)
        follows = (memory.view(np.uint8).reshape(PAGES, PAGE) == 0xA5).all(axis=1)
    return np.flatnonzero(~follows).tolist(), result


def check(f, *others, dtype=np.float64, shape=(-1,), skip=0, later=(), **options):
    """`later` has the other arguments of more calls."""
    sample = np.ones(PAGES * PAGE // np.dtype(dtype).itemsize - skip, dtype).reshape(shape)
    compiled = Compiled(f, sample, *others, **options)
    for rest in (others, *later):
        want = stored_pages(lambda a, rest=rest: f(a, *rest), dtype, shape, skip)
        assert len(want[0]) < PAGES
        got = stored_pages(lambda a, rest=rest: compiled.run(a, *rest), dtype, shape, skip)
        assert_same(want, got)
    return compiled


def on_odd_pages(dtype=np.float64, skip=0):
    """A mask with long runs and scattered elements, and none on a page of an even number."""
    mask = np.random.default_rng(0).random((PAGES, PAGE // np.dtype(dtype).itemsize)) < 0.5
    mask[::2], mask[1], mask[:, [0, -1]] = False, True, (np.arange(PAGES) % 2 == 1)[:, None]
    return mask.ravel()[skip:]


def bump(a, mask):
    a[mask] += 1


@pytest.mark.parametrize("target", ["host", "avx2", "baseline"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64, np.complex128])
def test_a_vector_that_straddles_the_end_of_a_mask(dtype, target):
    check(bump, on_odd_pages(dtype, 3), dtype=dtype, skip=3, target=target_named(target))


def in_place_ufunc(a, mask):
    np.multiply(a, 3, out=a, where=mask)


def copyto(a, mask):
    np.copyto(a, -a, where=mask)


def putmask(a, mask):
    np.putmask(a, mask & (a > 0), 0.0)


def two_masks(a, mask):
    a[mask & (a > 4)] -= 1
    a[mask & (a < 2)] *= 2


def nan_to_num(a, mask):
    a[mask] = np.inf
    np.nan_to_num(a, copy=False)


def repeated(a, mask):
    for _ in range(20):
        a[mask] += 1


def through_a_swap(a, mask):
    b = a.copy()
    for _ in range(20):
        a[mask] += 1
        a, b = b, a


def branch_in_a_loop(a, mask):
    for i in range(len(a)):
        if mask[i]:
            a[i] += 1


def branch_in_a_recurrence(a, mask):
    for i in range(1, len(a)):
        previous = a[i - 1]
        if mask[i]:
            a[i] = previous


def conditional_sum(a, mask):
    for i in range(len(a)):
        for j in range(len(a) // 300):
            if mask[i] and mask[j + 500]:
                a[i] += j


@pytest.mark.parametrize(
    "f",
    [
        in_place_ufunc,
        copyto,
        putmask,
        two_masks,
        nan_to_num,
        repeated,
        through_a_swap,
        branch_in_a_loop,
        branch_in_a_recurrence,
        conditional_sum,
    ],
)
def test_masked_writes(f):
    check(f, on_odd_pages(skip=3), skip=3)


def test_an_erratic_store_takes_no_branch():
    compiled = Compiled(branch_in_a_recurrence, data(50), data(50) > 4).check()
    assert "store volatile" in compiled.llvm


def relax(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def relax_with_one_wall(u, steps):
    for k in range(steps):
        old = u.copy()
        u[1:-1] = 0.5 * (old[2:] + old[:-2])
        if k == 2:
            u[0, 1:] += old[1, 1:]


def relax_until(u, steps):
    while steps > 0:
        old = u.copy()
        u[1:-1] = 0.5 * (old[2:] + old[:-2])
        steps -= 1
        if steps == 0:
            break
        u[-1] = u[-2] + 1


@pytest.mark.parametrize("f", [relax, relax_with_one_wall, relax_until])
def test_rotating_buffers_leaves_the_border_alone(f):
    compiled = check(f, 5, shape=(PAGES, -1), later=[(steps,) for steps in (0, 1, 2, 3, 4, 6)])
    assert "swaps with a second buffer" in compiled.report


def test_time_tiles_leave_the_border_alone():
    compiled = check(relax, 8, shape=(PAGES, -1), later=[(4,), (7,), (12,)], tile=5)
    assert "several turns in each pass" in compiled.report


def test_rotating_buffers_under_a_mask():
    def f(u, mask, steps):
        for _ in range(steps):
            np.copyto(u[1:-1], 0.5 * (u[2:] + u[:-2]), where=mask[1:-1])

    check(f, on_odd_pages(), 5, later=[(on_odd_pages(), 4)])


def test_a_border_whose_assigned_part_moves():
    def f(u, steps):
        for k in range(steps):
            u[1:-1] = 0.5 * (u[2:] + u[:-2])
            u[0, k] = 9.0

    check(f, 5, shape=(PAGES, -1), later=[(4,)])


@pytest.mark.parametrize("target", ["host", "baseline"])
@pytest.mark.parametrize("part", ["real", "imag"])
def test_one_part_of_complex_elements(part, target):
    def real(z):
        z.real = 2.0

    def imag(z):
        z.imag = 2.0

    f = {"real": real, "imag": imag}[part]
    compiled = Compiled(f, np.ones(1, complex), target=target_named(target)).check()

    def on_the_seam(run):
        """The two parts of its one element lie on two pages."""
        return lambda a: run(a[PAGE // 8 - 1 : PAGE // 8 + 1].view(complex))

    want, got = (stored_pages(on_the_seam(run), np.float64) for run in (f, compiled.run))
    assert_same(want, got)
    Compiled(f, data(37, dtype=complex), target=target_named(target)).check()
