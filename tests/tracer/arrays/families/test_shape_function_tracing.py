"""Stacking, splitting, padding, repeating, and special matrices."""

import numpy as np
import pytest

import accel
from tests.support.function_checks import assert_identical
from tests.support.oracle import assert_same
from tests.support.snippets import assert_raises_alike, cases


@cases("""
    np.stack([x, y]), np.stack((x, i8), -1), np.stack([F, F], 1), np.stack([h, k]), np.stack(A, 1)
    np.vstack([w, A]), np.vstack((h, k)), np.hstack([x, w, h]), np.hstack((F, F)), np.hstack(T)
    np.dstack([x, y]), np.dstack([A, F]), np.column_stack([w[:4], A]), np.column_stack((x, i8))
    np.block([[A, column], [w, h]]), np.block([x, k]), np.vstack([x, y], dtype="f4")
    np.append(x, 0), np.append(F, w), np.append(A, [w], 0), np.append(x32, h), np.append(i8, [])
    np.atleast_1d(h), np.atleast_1d(x), np.atleast_2d(x, A), np.atleast_3d(h, x, A, T)
    np.split(x, 3), np.split(A, [1, 4], 1), np.array_split(x, 5), np.array_split(w, 8)
    np.hsplit(A, k), np.vsplit(T, [5]), np.dsplit(T, 2), np.split(x, i), np.split(x, [n])
    np.delete(x, k), np.delete(F, -1, 1), np.delete(A, 7), np.delete(one, 0)
    np.insert(x, 0, h), np.insert(x, n, w), np.insert(A, 2, w, 0), np.insert(F, 6, w[:4], axis=1)
    [np.rot90(A, turns) for turns in (0, 1, 2, 3, -1)], np.rot90(T, 1, (2, 0))
    np.broadcast_shapes(A.shape, (3, 1, 1), 6), [a + 0 for a in np.broadcast_arrays(column, w)]
    np.broadcast_arrays(x, y), np.from_dlpack(S)
    np.pad(x, 2), np.pad(F, (1, k)), np.pad(T, ((0, 0), (1, 2), (0, 1))), np.pad(none, 1)
    np.pad(A, 1, constant_values=((1, 2), (3, 4))), np.pad(x32, 1, constant_values=(h, 0.1))
    np.pad(i8, [[2]], constant_values=2.7), np.pad(M, 1, constant_values=True), np.pad(S, 0)
    [np.pad(A, ((1, 2), (k, 0)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    [np.pad(w, (17, 8), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    [np.pad(column, 4, mode=mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    np.tile(x, 2), np.tile(w, (k, 1)), np.tile(F, (2, 3)), np.tile(F, 1), np.tile(h, (2, 0))
    np.tile(column, (2, 1, k)), np.tile(T, 2)[1, :, ::5] + 1
    np.repeat(x, 2), F.repeat(k, 0), np.repeat(F, 2), np.repeat(column, k, 1), np.repeat(h, 3)
    np.repeat(x, abs(i64)), np.repeat(F, [0, 2, 1, 3], axis=0), np.repeat(x, [2]), np.repeat(x, m)
    np.resize(x, (5, 4)), np.resize(F, k)
    v = np.lib.stride_tricks.sliding_window_view; v(x, k), v(A, (2, 3)), v(F, 2, 1).sum(-1)
    np.eye(k), np.eye(3, 5, n), np.eye(k, dtype=int, order="F"), np.identity(4, "f4"), np.eye(0)
    np.tri(k), np.tri(3, 5, -1, bool), np.triu(A), np.tril(F, 1), np.triu(P, n), np.tril(w)
    np.triu(np.outer(odd, odd), k=1), np.tril(M), np.triu(A, 99)
    np.diag(w), np.diag(i8, n), np.diag(A, 1), np.diagflat(F, k), np.diag(none)
    np.fill_diagonal(A, h); np.fill_diagonal(T[:, :3, :3], w); np.fill_diagonal(F.T, [1, 2, 3, 4])
    Q[np.diag_indices(5)] = 0; np.diag_indices_from(Q), np.diag_indices(k, 3)
    np.triu_indices(4, 1), np.tril_indices(k, 0, 5), A[np.triu_indices_from(A)]
    np.vander(w), np.vander(i8, k, True), np.vander(x32, 0)
    np.take_along_axis(A, A.argmax(1)[:, None], 1), np.take_along_axis(F, i, None)
    np.put_along_axis(A, i[None, :1], h, 0); np.take_along_axis(T, j[None, None], 2)
    np.compress(m, x), F.compress(w > 0, 1), np.extract(M, F)
    np.put(A, i, 7); y.put([0, n], [h, 9]); np.put(i8, k, 1)
    np.putmask(x, m, h); np.putmask(A, M, B)
    np.unravel_index(A.argmax(), A.shape), np.unravel_index(abs(i64), (3, 4, 2))
    np.ravel_multi_index((abs(i), abs(j)), (3, 5)), np.ravel_multi_index((1, k), A.shape)
""")
def test_is_identical_to_numpy(snippet):
    assert_identical(snippet)


@cases("""
    np.stack([x, w])
    np.stack([x, A])
    np.vstack([])
    np.split(x, 5)
    np.delete(x, 12)
    np.insert(x, 13, 0)
    np.pad(x, n)
    np.pad(none, 1, "wrap")
    np.pad(i8, 1, constant_values=big)
    np.tile(x, n)
    np.repeat(x, i64)
    np.repeat(x, abs(i))
    np.lib.stride_tricks.sliding_window_view(w, 7)
    np.eye(n)
    np.diag(T)
    np.fill_diagonal(T, 0)
    np.fill_diagonal(wide, 0)
    np.take_along_axis(w, i64, 0)
    np.unravel_index(big, A.shape)
    np.ravel_multi_index((i, j), (3, 5))
""")
def test_raises_as_numpy_does(snippet):
    assert_raises_alike(snippet)


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_one_kernel_pads_every_length_by_every_width(mode):
    def f(x, before, after):
        return np.pad(x, (before, after), mode)

    fast = accel.kernel(f, strict=True, cache=False)
    for length, before, after in [(20, 2, 3), (20, 0, 19), (20, 20, 1), (20, 21, 64), (2, 7, 0)]:
        x = np.arange(length) + 1.0
        assert_same(f(x, before, after), fast(x, before, after), exact=True)
