"""Dense factorisations and solvers, written out in loops."""

import numpy as np

from .sizes import size


def lu_pivot(A, tol=1e-14):
    """Doolittle LU with partial pivoting; returns P, L, U and the determinant's sign."""
    A = np.array(A, dtype=float)
    n, m = A.shape
    assert n == m, "matrix must be square"
    piv = np.arange(n)
    sign = 1
    for k in range(n - 1):
        p = k + np.argmax(np.abs(A[k:, k]))
        if abs(A[p, k]) < tol:
            raise np.linalg.LinAlgError("singular matrix at column %d" % k)
        if p != k:
            A[[k, p]] = A[[p, k]]
            piv[k], piv[p] = piv[p], piv[k]
            sign = -sign
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= np.outer(A[k + 1 :, k], A[k, k + 1 :])
    L = np.tril(A, -1) + np.eye(n)
    U = np.triu(A)
    return np.eye(n)[piv], L, U, sign


def lu_pivot_inputs(scale):
    n = size(400, scale, 3)
    return (np.random.default_rng(1).normal(size=(n, n)),)


def cholesky_crout(A):
    A[0, 0] = np.sqrt(A[0, 0])
    for i in range(1, A.shape[0]):
        for j in range(i):
            A[i, j] -= np.dot(A[i, :j], A[j, :j])
            A[i, j] /= A[j, j]
        A[i, i] -= np.dot(A[i, :i], A[i, :i])
        A[i, i] = np.sqrt(A[i, i])
    A[np.triu_indices_from(A, k=1)] = 0.0


def cholesky_crout_inputs(scale):
    n = size(260, scale, 2)
    B = np.random.default_rng(2).normal(size=(n, n))
    return (B @ B.T + n * np.eye(n),)


def gram_schmidt(A):
    Q = np.zeros_like(A)
    R = np.zeros((A.shape[1], A.shape[1]), dtype=A.dtype)
    for k in range(A.shape[1]):
        R[k, k] = np.linalg.norm(A[:, k])
        Q[:, k] = A[:, k] / R[k, k]
        for j in range(k + 1, A.shape[1]):
            R[k, j] = Q[:, k].dot(A[:, j])
            A[:, j] -= Q[:, k] * R[k, j]
    return Q, R


def gram_schmidt_inputs(scale):
    return (np.random.default_rng(3).normal(size=(size(240, scale, 2, 8), size(160, scale, 2))),)


def _substitute(T, b, lower=True, unit_diagonal=False):
    n = len(b)
    x = np.zeros_like(b)
    rows = range(n) if lower else reversed(range(n))
    for i in rows:
        known = slice(0, i) if lower else slice(i + 1, n)
        x[i] = b[i] - T[i, known] @ x[known]
        if not unit_diagonal:
            x[i] /= T[i, i]
    return x


def lu_solve_many(LU, B):
    """Solve for each column of ``B`` with packed triangular factors."""
    X = np.empty(B.shape)
    for c, b in enumerate(B.T):
        y = _substitute(LU, b, unit_diagonal=True)
        X[:, c] = _substitute(LU, y, lower=False)
    return X


def lu_solve_many_inputs(scale):
    rng = np.random.default_rng(4)
    n = size(400, scale, 2)
    return rng.normal(size=(n, n)) / n + np.eye(n), rng.normal(size=(n, size(24, scale, 2)))


def durbin(r):
    y = np.empty_like(r)
    alpha = -r[0]
    beta = 1.0
    y[0] = -r[0]
    for k in range(1, r.shape[0]):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def durbin_inputs(scale):
    k = np.arange(1, size(3500, scale) + 1)
    return (0.6 * np.cos(0.3 * k) / (1 + 0.2 * k) ** 1.5,)


def syrk_trmm(alpha, beta, C, A, B):
    """C := alpha A A^T + beta C (lower half), then B := alpha C^T B with a unit diagonal."""
    for i in range(A.shape[0]):
        C[i, : i + 1] *= beta
        for k in range(A.shape[1]):
            C[i, : i + 1] += alpha * A[i, k] * A[: i + 1, k]
    for i in range(B.shape[0]):
        for j in range(B.shape[1]):
            B[i, j] += np.dot(C[i + 1 :, i], B[i + 1 :, j])
    B *= alpha


def syrk_trmm_inputs(scale):
    rng = np.random.default_rng(6)
    n, m = size(130, scale, 2), size(100, scale, 2)
    return 1.5, 1.2, rng.random((n, n)), rng.random((n, m)), rng.random((n, m))


def householder_qr(A):
    m, n = A.shape
    R = A.copy()
    Q = np.identity(m)
    for j in range(min(m - 1, n)):
        v = R[j:, j].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.sqrt(v @ v)
        R[j:, j:] -= 2.0 * v[:, None] * (v @ R[j:, j:])
        Q[:, j:] -= 2.0 * (Q[:, j:] @ v)[:, np.newaxis] * v
    return Q[:, :n], np.triu(R[:n])


def householder_qr_inputs(scale):
    return (np.random.default_rng(7).normal(size=(size(300, scale, 3, 6), size(200, scale, 3))),)


WORKLOADS = [
    (lu_pivot, lu_pivot_inputs),
    (cholesky_crout, cholesky_crout_inputs),
    (gram_schmidt, gram_schmidt_inputs),
    (lu_solve_many, lu_solve_many_inputs),
    (durbin, durbin_inputs),
    (syrk_trmm, syrk_trmm_inputs),
    (householder_qr, householder_qr_inputs),
]
