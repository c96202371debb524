import copy

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same, interpret
from tracer.traces.refusals import Unsupported


@pytest.fixture
def mapped(tmp_path):
    def make(name="data", mode="r+"):
        np.arange(1.0, 25).tofile(tmp_path / name)
        return np.memmap(tmp_path / name, float, mode, shape=(4, 6))

    return make


def assert_alike(want, got):
    assert_same(want, got)
    if isinstance(want, np.memmap):
        assert (got.filename, got.mode, got.offset) == (want.filename, want.mode, want.offset)
        assert (got.strides, got.flags.writeable) == (want.strides, want.flags.writeable)


def test_a_copy_owns_its_data_and_its_views_lie_in_it(mapped):
    def copies(m):
        new = m.copy()
        return new, new[1:], np.asarray(new)

    got, want = kernel(copies, strict=True)(mapped()), copies(mapped())
    assert [(type(a), a.flags.owndata) for a in got] == [(type(a), a.flags.owndata) for a in want]
    got[0][1, 0] = -1
    assert got[1][0, 0] == got[2][1, 0] == -1


def function_of(expression):
    return eval(f"lambda m, a: {expression}", {"np": np, "copy": copy})


TRACED = """
m; m * 2 + a; -m; m > 3; np.sqrt(m); m @ a.T; np.add.reduce(m); np.add.accumulate(m); m.sum()
m.sum(0); m.prod(0); m.mean(0); m.std(0); m.var(0); m.min(0); np.max(m, 0); np.amin(m, 0)
np.amax(m, 0); m.any(0); m.all(0); np.ptp(m, 0); m.cumsum(); m.cumprod(0); m.clip(2, 5); np.diff(m)
np.where(m > 3, m, m); np.outer(m, m); np.bincount(m[0].astype(int)); np.histogram(m, 3)[0]
np.pad(m, 1); np.concatenate([m, m]); np.stack([m, m]); np.vstack([m, m]); np.hstack([m, m])
np.column_stack([m, m]); np.broadcast_to(m, (2, 4, 6)); np.array(m); np.asarray(m); np.copy(m)
np.asarray(m)[1:]; np.ascontiguousarray(m); np.ascontiguousarray(m.T); np.asfortranarray(m)
np.asanyarray(m); np.atleast_1d(m); np.atleast_2d(m); m.real; m.astype(float, copy=False)
m[1:]; m[1]; m[1, 2]; m[::-1, ::2]; m[:0]; m[:0].T; m[:0].copy(); m[...]; m[None]; m[[0, 2]]
m[m > 3]; a[m > 3]; m.T; m.transpose(1, 0); m.swapaxes(0, 1); np.moveaxis(m, 0, 1); m.ravel()
m.reshape(2, 3, 4); m.T.reshape(-1); m.T.ravel(); m.flatten(); m.copy(); m.copy()[1:]; m.copy().T
m.astype(int); np.zeros_like(m); np.ones_like(m); np.full_like(m, 2); np.empty_like(m)[:0]
np.nansum(m, 0); np.nanmean(m, 0); np.nanstd(m, 0); np.nanmin(m, 0); np.nanmax(m, 0)
np.linalg.norm(m, axis=0); m[1, 2, ...]; m[1, 2, ...] + 1; m[:, ::2].reshape(-1); np.vstack(m)
np.piecewise(m, [m > 3], [1, 2]); np.apply_along_axis(np.sum, 0, m); np.vectorize(abs)(m)
np.roll(m, 1) + 1; np.roll(a, 1); np.add(a, 1, out=m.copy()); np.add(m, 1, out=a.copy())
"""
REFUSED = """
np.roll(m, 1); m.argmax(0); np.array(m, subok=True); np.zeros_like(m, subok=False); m.flat[2:5]
m.filename; m.astype(int, "K", "unsafe", False); np.roll(m, 1)[1:]; copy.copy(m); copy.deepcopy(m)
"""


def expressions(text):
    return [part.strip() for part in text.strip().replace("\n", ";").split(";")]


def test_results_have_numpys_classes(mapped):
    m, a = mapped(mode="r"), np.ones((4, 6))
    for expression in expressions(TRACED):
        f = function_of(expression)
        try:
            want, got = f(m, a), interpret(f, m, a)
            assert_alike(want, got)
            assert (got is m) == (want is m)
        except Exception as error:
            error.add_note(expression)
            raise


@pytest.mark.parametrize("expression", expressions(REFUSED))
def test_a_class_that_is_not_known_is_not_guessed(mapped, expression):
    with pytest.raises(Unsupported):
        interpret(function_of(expression), mapped(), np.ones((4, 6)))


def test_a_kernel_writes_to_the_file(mapped, tmp_path):
    @kernel(strict=True)
    def smooth(u, steps):
        total = np.zeros(u.shape[1])
        for _ in range(steps):
            u[1:-1] = (u[2:] + u[:-2]) ** 0.5
            total = total + u[1]
        return u, u[1:], total, np.array([row.max() for row in u]), np.stack([r * 2 for r in u])

    ours, numpys = mapped("ours"), mapped("numpys")
    for _ in range(3):
        got = smooth(ours, 5)
        assert_same(smooth.__wrapped__(numpys, 5), got)
        assert got[0] is ours and got[1].filename == ours.filename
    got[1][0, 0] = numpys[1, 0] = -1
    got[1].flush()
    assert_same(np.array(numpys).ravel(), np.fromfile(tmp_path / "ours"))
    assert smooth.cache_info().misses == 1
    with pytest.raises(ValueError, match="read-only"):
        kernel(smooth)(mapped(mode="r"), 1)


def test_one_kernel_tells_kinds_of_argument_apart(mapped):
    @kernel(strict=True)
    def f(x, y):
        kinds = type(x), x.__class__, isinstance(x, np.memmap), isinstance(y[1:], np.ndarray)
        return x * 2, x, kinds, x is y, np.asarray(x) is x

    m, a = mapped(), np.ones((4, 6))
    for args in [(m, a), (a, m), (m, m), (m, m[:]), (m.copy(), a), (a, a)] * 2:
        want, got = f.__wrapped__(*args), f(*args)
        assert_same(want[:2], got[:2])
        assert got[2:] == want[2:]


def test_views_of_strided_and_detached_memmaps(mapped):
    f, m = kernel(lambda x: x[1:]), mapped()
    for x in m, m[::2, ::2], m.copy(), m.T, m:
        assert_alike(x[1:], f(x))


def test_what_is_particular_to_memmaps_is_a_break(mapped):
    @kernel
    def f(m, steps):
        m[:] = m * 2 + 1
        m.flush()
        u = m
        for _ in range(steps):
            u = u[1:]
        return hasattr(m, "filename"), u, np.roll(m * m + m, 1), np.roll(m, 1), type(m[:0]).__name__

    ours, numpys = mapped("ours"), mapped("numpys")
    for _ in range(2):
        assert_same(f.__wrapped__(numpys, 2), f(ours, 2))
    assert f.cache_info().compiles + f.cache_info().disk_hits
