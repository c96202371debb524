"""Views, reshapes, creation calls and piecewise arrays."""

import numpy as np
import pytest

from tests.support.oracle import interpret
from tests.support.snippets import assert_agrees, assert_raises_alike, cases


@cases("""
    x, x[2:9], x[::-1], x[-3:], x[5:2], x[:100]
    x[-100:3], x[8:1:-3], x[1::k], x[::n], x[:n], x[k:-k]
    A[1], A[:, -1], A[..., None], A[None, 1, ::2], A[1, 2]
    A[-1, n], A[k], A[1, 2, ...], A[()], A[1][2]
    S, S[1:], S.T, S[::-1, ::2], S[2], F[1:, 2], wide[1:], frozen[::2], hollow[:, 1], none[:]
    x[i[0] : i[0] + 4], x[i[2] :], x[: j[3]], x[j[2] : i[0]], x[j[2] :: -1], x[i[2]], A[i[0], j[3]]
    x[i[0] : i[0] + 1] * w, x[i[0] : j[2] + 5] + w, x[j[0] : j[2]] * y[j[0] : j[2]]
    T.T, T.transpose(1, 0, 2), np.transpose(T, (2, 0, 1))
    T.swapaxes(0, -1), np.moveaxis(T, 0, -1), T.mT
    np.expand_dims(A, (0, 2)), column.squeeze(), np.squeeze(A), np.squeeze(column, 1), A.view(), x.T
    np.flip(T), np.flip(A, 1), np.flipud(A)
    np.fliplr(A), np.broadcast_to(w, (k, 6)), np.broadcast_to(h, 3)
    Q.diagonal(), A.diagonal(1), A.diagonal(n)
    np.diagonal(T, 0, 2, 0), A.diagonal(9), Q.diagonal() * 2
    A.reshape(-1), A.reshape(6, 4), A.reshape(2, 2, -1)
    T.reshape(-1, 6), T.reshape(3, -1), x.reshape(k, -1)
    A.reshape(-1) + 1, A.reshape(6, 4) + 1, A.reshape(2, 2, -1) + 1
    T.reshape(-1, 6) + 1, T.reshape(4, 18).T + 1
    F.reshape(-1), F.reshape(2, 2, 6), F.reshape(4, 3, 2)
    P.reshape(12, 6), P.reshape(3, 24), S.reshape(-1)
    F.reshape(2, 2, 6) + 1, P.reshape(12, 6) + 1, A[:, ::2].reshape(-1)
    A[:, :3].reshape(-1), A[::2].reshape(2, 3, 2)
    F.reshape(6, 4, order="F"), A.reshape(-1, order="F")
    F.reshape(-1, order="A"), np.reshape(x, (1, -1, 1))
    A.ravel().reshape(A.shape), one.reshape(()), point.reshape(1, 1)
    hollow.reshape(6, 0), hollow.reshape(-1, 3)
    A.ravel(), F.ravel(), F.ravel("F"), P.ravel("K")
    x[::2].ravel(), A.flatten(), F.flatten("F"), point.ravel()
    A.ravel()[::5] = 0; F.ravel()[:] = 0; T.reshape(6, -1)[1] += 1; P.reshape(12, 6)[5] = 7; None
    a = x * 2; a, a, a[1:], a[::-1], a.reshape(3, 4).T, np.asarray(a), np.array(a), np.asarray(x)
    A.shape, A.size, A.ndim, len(A), A.nbytes
    A.itemsize, A.strides, S.strides, F.T.strides, x[0].shape
    A.flags.c_contiguous, F.flags.c_contiguous, F.flags["F"]
    S.flags.forc, A[:1].flags.f_contiguous, A[:, :3].flags.c_contiguous
    np.shape(A), np.ndim(h), np.size(A, 1)
    np.isscalar(x[0]), np.iscomplexobj(z), np.result_type(x32, h) == np.float32
    x + np.finfo(x.dtype).eps, np.iinfo(i8.dtype).max
    A[1:] = A[:-1]; x[:] = x[::-1]; B[...] = w; F[:, 1] = 3; None
    T[0] = column; y[:3] = [1, h, k]; S[1] = w[None]; None
    x[::2].fill(k); np.copyto(A, w); np.copyto(B, 0, where=M); point[...] = 1; point[()] += 1; None
    np.zeros(k), np.ones((k, 2), int), np.zeros(A.shape, order="F")
    np.zeros(()), np.full((2, k), h), np.full(2, True)
    np.zeros_like(P), np.ones_like(F, "f4"), np.full_like(i8, 2.7)
    np.zeros_like(S), np.zeros_like(A, shape=k), np.ones_like(h)
    np.full((4, 6), w), np.full(3, x32[0]), np.zeros(i[0])
    np.zeros((i[0], k)), np.empty((0, k)), np.ndarray((k, 0))
    P.copy(), np.copy(P), P.copy("K"), F.copy("A")
    np.array(F), np.ascontiguousarray(F), np.ascontiguousarray(A), np.asfortranarray(A)
    np.array([1, 2]), np.array([[h, k], [x[0], True]]), np.array([x, y])
    np.array([x32[0], 1.0]), np.array([]), np.array(k)
    np.array([w, range(6)], "f4"), np.asarray((s32, s32)), np.array(x, ndmin=2)
    np.array(range(2, 9, 3)), np.asarray(x, "f4")
    np.arange(k), np.arange(2, 11, k), np.arange(9, n, n), np.arange(n)
    np.arange(len(x), dtype="f4"), np.arange(j[2]), np.arange(j[0], j[2])
    np.arange(0, 1, 0.1), np.arange(h, k), np.arange(k, 0, -h)
    np.arange(0.1, 2, 0.3, dtype="f4"), np.arange(big, dtype="u1"), np.arange(k, step=2)
    np.concatenate((x, w)), np.concatenate([A, column], 1)
    np.concatenate((F, F)), np.concatenate((i8, x32, [1]))
    np.concatenate((A, F), axis=None), np.concatenate(T, axis=-1)
    np.concatenate((w, w), out=x), np.concatenate((hollow, A))
    np.concatenate([F[:, None], F[:, None]], 1), np.concatenate((P, P[:1])), np.concatenate((F, A))
    np.concatenate([F[None]] * 2), np.concatenate([F[..., None]] * 2, 2)
    np.roll(x, 1), np.roll(x, -14), np.roll(x, k), np.roll(x, n)
    np.roll(x, i[2]), np.roll(none, 2), np.roll(x, 0), np.roll(one, 3)
    np.roll(F, 2), np.roll(F, 1, 0), np.roll(T, (1, -2), (0, 2))
    np.roll(A, 1, (0, 1)), np.roll(A, (1, 2), 1)
""")
def test_agrees_with_numpy(snippet):
    assert_agrees(snippet)


@cases("""
    x[12]
    x[-13]
    x[big]
    x[2**70]
    x[h]
    x[0, 0]
    x[::0]
    y += 1; x[i64.max()]
    y += 1; x[i64.min() * 2**58]
    y += 1; x[: i[0]] + w
    y += 1; np.zeros(i[2])
    x.reshape(5, -1)
    x.reshape(5, 2)
    A.transpose(0, 0)
    A.squeeze(0)
    x[:5] = w; None
    np.broadcast_to(x, (2, 12))[0] = 1; None
    np.zeros(n)
    np.zeros((2**40, 2**40))
    np.array([x, w])
    np.array([big], "u1")
    np.concatenate((A, Q))
    np.concatenate((x, A))
""")
def test_raises_as_numpy_does(snippet):
    assert_raises_alike(snippet)


@pytest.mark.parametrize("first", ["one", "x", "np.zeros(1)", "x[:1]"])
def test_a_carried_array_may_start_by_broadcasting(first):
    assert_agrees(f"""
        a = b = {first}
        for _ in range(k):
            y += a * b
            a, b = a + y, a
        return a, b
    """)


@pytest.mark.parametrize("first", ["x", "x[::-1]", "x * 2", "(x * 2)[1:]"])
@pytest.mark.parametrize("step", ["a[1:]", "a[::2]", "a", "y", "a + 1"])
def test_a_carried_array_keeps_its_storage_and_identity(first, step):
    assert_agrees(f"""
        a = {first}
        for _ in range(k):
            a[0] += 1
            a = {step}
        return a, a[1:]
    """)


@pytest.mark.parametrize("key", [np.s_[:], np.s_[::2, ::-1], np.s_[1:, 2:]])
def test_a_returned_view_has_numpys_base(key):
    def f(a):
        return a[1:].T

    owner = np.ones((6, 8))
    assert interpret(f, owner[key]).base is owner
    assert interpret(f, owner).base is owner


def test_slices_with_every_kind_of_bound():
    def from_arguments(x, start, stop, step):
        return x[start:stop:step]

    def from_data(x, bounds, step):
        return x[bounds[0] : bounds[1] : step]

    x, limits = np.arange(5.0), (-(2**63), -6, -5, -1, 0, 2, 5, 2**63 - 1)
    for start in limits:
        for stop in limits:
            for step in (1, -2):
                want = x[start:stop:step].tolist()
                assert interpret(from_arguments, x, start, stop, step).tolist() == want
                assert interpret(from_data, x, np.array([start, stop]), step).tolist() == want
