"""Masks and index arrays, read and written."""

import pytest

from tests.support.snippets import assert_agrees, assert_raises_alike, cases


@cases("""
    x[i], x[j], x[[0, -1]], x[[]], A[i], A[:, j]
    A[i, j], A[i[:, None], j], A[1, j], A[i, -1], x[range(3)]
    T[i, :, j], T[:, i, j], T[0, :, j], T[i, None, j]
    T[..., i], T[i, ..., 0], T[None, i], T[1:, j, ::2]
    P[i], P[:, i], P[:, :, i], F[i], F[:, i]
    S[j], x[(A > 0).astype(int).T], A[np.array(1)], A[np.array(1), 2]
    A[np.arange(4), j[:4]], Q[np.arange(5), np.arange(5)], x[np.arange(12)[::-1]]
    x[np.arange(3) - 1], x[u8 % 12]
    none[i[:0]], hollow[:, i], A[i[:0, None], i + 50]
    x.take(i), np.take(F, j, axis=1), np.take(A, 7)
    x[i] = w[:5]; y[i] += 1; A[i, j] = h; B[:, j] = column; None
    T[i, :, j] = Q[:, :4]; F[[0, 1]] = w; i8[i] = s64; None
    i[i.copy()] = j; x[j] = x[:5]; None
    np.add.at(x, i, 1); np.add.at(A, (i, j), w[:5]); np.subtract.at(y, j, h); None
    np.maximum.at(B, i, w); np.add.at(u8, i, 200); None
    np.add.at(x32, i, 0.1); np.divide.at(x, i, 2); np.negative.at(y, j); None
    np.add.at(i8, i, 1.5); np.add.at(A, 1, w); None
    x[m], x[x > 0] * 2, A[M], F[M], A[:, w > 0]
    A[column[:, 0] > 0], T[:, M], T[1, M], T[0, :, w > 0], x[x > 99]
    x[m].size, len(x[m]), A[:, w > 0].shape, x[m][0]
    x[m][::-1], x[m][:, None] * w, T[:, M][[2, 0]], x[m].copy()
    x[m].sum(), x[m].mean(), x[m].std(ddof=1), x[m].max()
    A[M].var(), (x[m] * y[m]).sum(), x[m].argmax(), x[x > 99].sum()
    T[:, M].sum(1), T[:, M].sum(0), T[:, M].mean()
    T[:, M].max(1, keepdims=True), A[:, w > 0].std(axis=1)
    x[m] - x[m].mean(), np.where(x[m] > 0, y[m], 0), x[m].astype(int)
    x[m] + one, A[:, w > 0] * column, x[m] + np.arange(m.sum())
    x[m] = 0; y[y > 0] *= -1; A[M] = B[M] ** 2; None
    F[:, w > 0] = column; T[:, M] += 1; odd[m] = one; None
    x[x > 0] = np.sqrt(x[x > 0]); A[M] = np.arange(M.sum()); None
    y[m] = y[m][::-1]; B[column[:, 0] > 0] = w; None
    y += 1; w[:] = odd[odd == 9]; y * odd[odd == 9], x[x > -99] + y
    a = x[m]; x[:] = 0; m[:] = False; a + 1
    a = x[m]; m[:] = m[::-1]; y[m] = a; a * x[m]
    a = x[x > 0]; x[:] = x[::-1]; y[x > 0] = a; None
    a = x[m]; b = a; a += 1; a[0] = 9; a *= 2; b, a.sum()
    a = x[m]; b = a + 1; a[:] = 0; a, b
    m[m] = x[m] > 0; i64[i64 > 0] **= 2; i32[i32 >= 0] = 2 ** i32[i32 >= 0]; None
    A[column[:, 0] > 0, 1], A[[0], w > 0], x[[True, False] * 6], T[[1], M]
    np.nonzero(A), np.where(m), np.flatnonzero(F), np.argwhere(M), x[np.where(m)], A[M.nonzero()]
""")
def test_agrees_with_numpy(snippet):
    assert_agrees(snippet)


@pytest.mark.parametrize(
    "snippet",
    [
        """
        a = x[m]
        for _ in range(k):
            y[m] += a
            a += 1
        return a
        """,
        """
        a = x[m]
        if x[0] < 99:
            a *= 2
        y[m] = a
        return a
        """,
        """
        for _ in range(k):
            x[m] += y[m]
            m[x > 2] = False
        return x[m]
        """,
    ],
)
def test_selections_across_control_flow(snippet):
    assert_agrees(snippet)


@cases("""
    x[i + 10]
    x[[12]]
    none[i]
    x[x]
    A[i, j[:3]]
    w[m]
    x[one > 0]
    y += 1; a = x[i - 12]; y += 1; a
    y += 1; x[i + 10] = 0; None
    y += 1; np.add.at(x, i + 10, 1); None
    y += 1; x[m] = w[:2]; None
    y += 1; x[x > 99].max()
    y += 1; x[x > -99] + y[m]
""")
def test_raises_as_numpy_does(snippet):
    assert_raises_alike(snippet)
