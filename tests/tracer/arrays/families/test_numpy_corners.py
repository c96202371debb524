"""Corners in which NumPy's result follows from how it is written, and not from the mathematics."""

import itertools

import numpy as np
import pytest

from accel import kernel


@pytest.mark.parametrize("function", [np.dot, np.inner, np.vdot, np.matmul])
@pytest.mark.parametrize("shape", [(1,), (1, 1), (2,)])
def test_the_product_of_single_elements_keeps_numpys_zero(function, shape):
    a, b = np.full(shape, -0.0), np.ones(shape)
    got = kernel(lambda a, b: function(a, b), strict=True)(a, b)
    assert got.tobytes() == function(a, b).tobytes()


def test_a_dot_keeps_its_zero_in_the_turn_where_it_has_one_element():
    def heads(a, b):
        out = np.empty(len(a))
        for i in range(len(a)):
            out[i] = np.dot(a[:i], b[:i])
        return out

    a, b = np.full(50, -0.0), np.ones(50)
    assert kernel(heads, strict=True)(a, b).tobytes() == heads(a, b).tobytes()


@pytest.mark.parametrize("reps", [1, 2, (2, 1, 3)])
def test_tiles_of_an_empty_array_are_as_writeable_as_numpys(reps):
    tiled = kernel(lambda a: np.tile(a, reps), strict=True)
    for writeable in (False, True):
        a = np.zeros((0, 2))
        a.flags.writeable = writeable
        got, want = tiled(a), np.tile(a, reps)
        assert (got.shape, got.flags.writeable) == (want.shape, want.flags.writeable)


def test_an_optimised_einsum_has_numpys_memory_order():
    def chain(a, b, c):
        return np.einsum("ij,jk,kl->il", a, b, c, optimize=True)

    fast = kernel(chain, strict=True)
    for lengths in (3, 4, 5, 6), (6, 5, 4, 3), (3, 9, 2, 7):
        operands = [np.ones(shape) for shape in itertools.pairwise(lengths)]
        got, want = fast(*operands), chain(*operands)
        assert (got.strides, got.tolist()) == (want.strides, want.tolist())


def test_a_view_of_booleans_shows_their_bytes():
    doubled = kernel(lambda mask: mask.view(np.uint8) + np.int64(1))
    for raw in [0, 1, 1], [0, 2, 255], [1, 0, 0]:
        assert doubled(np.array(raw, np.uint8).view(bool)).tolist() == [n + 1 for n in raw]
    assert doubled.cache_info().fallbacks == 1


@pytest.mark.parametrize(
    "function",
    [lambda a: a + 1, lambda a: a.sum(), lambda a: a[1:], lambda a: a.astype(np.longlong) * 2],
)
def test_longlong_is_not_taken_for_long(function):
    fast = kernel(function)
    for code in "llqqlQ":
        a = np.ones(3, code)
        assert fast(a).dtype.type is function(a).dtype.type


def test_longlong_compiles_where_it_cannot_show():
    assert kernel(lambda a: (a / 2).sum(), strict=True)(np.ones(3, "q")) == 1.5
