import numpy as np
import pytest

from tests.support.function_checks import assert_identical
from tests.support.oracle import assert_same, interpret
from tests.support.snippets import assert_raises_alike, cases


@cases("""
    np.fft.fft(x), np.fft.ifft(z), np.fft.rfft(x), np.fft.rfft(x[1:]), np.fft.irfft(z)
    np.fft.fft(i8, 5), np.fft.ifft(m, 17, norm="ortho"), np.fft.irfft(x, k), np.fft.rfft(z.imag)
    np.fft.fft(x32), np.fft.ifft(x32), np.fft.rfft(x32, norm="forward"), np.fft.irfft(x32, 7)
    np.fft.fft(F), np.fft.rfft(S, axis=0), np.fft.ifft(P, 5, 1), np.fft.fft(wide), np.fft.fft(one)
    np.fft.hfft(z), np.fft.ihfft(x, norm="ortho"), np.fft.fft([h, 1]), np.fft.fft(y, out=z)
    np.fft.fft2(A), np.fft.ifft2(F, (3, 8)), np.fft.fftn(P), np.fft.ifftn(T, (2, -1), (2, 0))
    np.fft.rfft2(T), np.fft.irfft2(A), np.fft.irfftn(T, (3, 4, 9), (0, 1, 2)), np.fft.rfftn(S)
    np.fft.rfft(x[x > 0]), np.fft.rfft(x[x < 2]), np.fft.rfft(x[x < 1]), np.fft.ifft(z, out=z)
""")
def test_transforms_have_numpys_bits(snippet):
    assert_identical(snippet)


@cases("""
    np.fft.rfft(z)
    np.fft.fft(x, n)
    np.fft.fft(A, axis=2)
    np.fft.fft(y, out=z[1:])
""")
def test_errors_are_numpys(snippet):
    assert_raises_alike(snippet)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_scipys_transforms(dtype):
    fft = pytest.importorskip("scipy.fft")

    def f(a):
        z = fft.fftn(a)
        lines = fft.fft(a), fft.ifft(a, 5, 0), fft.rfft(a, norm="ortho"), fft.irfft(z, workers=-1)
        planes = fft.ifft2(z, (3, 7)), fft.ifftn(a), fft.rfftn(a), fft.irfftn(z, (4, 5))
        return lines, planes, fft.fftshift(z), fft.rfftfreq(len(a))

    a = (np.random.default_rng(0).normal(size=(6, 5, 4)) * 9).astype(dtype).T
    want, got = f(a), interpret(f, a)
    assert_same(want, got, by_norm=True)
    assert [x.strides for x in want[0] + want[1]] == [x.strides for x in got[0] + got[1]]


@pytest.mark.parametrize("shape", [(4,), (5,), (4, 3), (2, 4)])
def test_the_real_points_of_scipys_spectra_have_its_angles(shape):
    fft = pytest.importorskip("scipy.fft")

    def f(a):
        return np.angle(fft.fftn(a)), np.angle(fft.ifftn(a)), np.angle(fft.fft(a))

    a = -np.random.default_rng(0).random(shape)
    assert_same(f(a), interpret(f, a), by_norm=True)
