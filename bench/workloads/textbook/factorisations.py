"""Dense factorisations and solvers."""

import math

import numpy as np
from numpy.linalg import norm

from .sizes import size


def jacobi_eigen(A, sweeps=6, tol=1e-12):
    A = np.array(A, dtype=float, copy=True)
    n = len(A)
    V = np.identity(n)
    for sweep in range(sweeps):
        off = math.sqrt(np.sum(np.tril(A, -1) ** 2))
        if off < tol:
            break
        for p in range(n - 1):
            for q in range(p + 1, n):
                if abs(A[p, q]) < 1e-300:
                    continue
                theta = (A[q, q] - A[p, p]) / (2 * A[p, q])
                t = math.copysign(1.0, theta) / (abs(theta) + math.hypot(theta, 1))
                c = 1 / math.sqrt(t**2 + 1)
                s = t * c
                R = np.array([[c, s], [-s, c]])
                A[:, [p, q]] = A[:, [p, q]] @ R
                A[[p, q], :] = R.T @ A[[p, q], :]
                V[:, p], V[:, q] = c * V[:, p] - s * V[:, q], s * V[:, p] + c * V[:, q]
    return A.diagonal().copy(), V


def jacobi_eigen_inputs(scale):
    n = size(60, scale, 2, 5)
    a = np.random.default_rng(1).normal(size=(n, n))
    return (a + a.T + np.diag(10.0 * np.arange(n)),)


def gauss_jordan_inverse(a):
    n, m = a.shape
    assert n == m, "matrix must be square"
    aug = np.hstack([a.astype(np.float64), np.eye(n)])
    det = 1.0
    for col in range(n):
        piv = col + int(np.argmax(np.abs(aug[col:, col])))
        if aug[piv, col] == 0:
            raise np.linalg.LinAlgError("singular matrix")
        if piv != col:
            aug[[col, piv]] = aug[[piv, col]]
            det = -det
        det *= aug[col, col]
        aug[col] /= aug[col, col]
        others = np.arange(n) != col
        aug[others] -= np.outer(aug[others, col], aug[col])
    return aug[:, n:], det


def gauss_jordan_inverse_inputs(scale):
    n = size(300, scale, 3, 6)
    return (np.random.default_rng(2).normal(size=(n, n)) / math.sqrt(n),)


def _givens(a, b):
    if b == 0:
        return 1.0, 0.0
    r = np.hypot(a, b)
    return a / r, b / r


def gmres(A, b, m, tol=1e-9):
    n = b.size
    Q = np.zeros((n, m + 1))
    H = np.zeros((m + 1, m))
    cs, sn = np.zeros(m), np.zeros(m)
    g = np.zeros(m + 1)
    g[0] = beta = norm(b)
    Q[:, 0] = b / beta
    residuals = []
    for k in range(m):
        w = A.dot(Q[:, k])
        for j in range(k + 1):
            H[j, k] = np.dot(Q[:, j], w)
            w = w - H[j, k] * Q[:, j]
        H[k + 1, k] = norm(w)
        Q[:, k + 1] = w / H[k + 1, k]
        for i in range(k):
            H[i, k], H[i + 1, k] = (
                cs[i] * H[i, k] + sn[i] * H[i + 1, k],
                -sn[i] * H[i, k] + cs[i] * H[i + 1, k],
            )
        cs[k], sn[k] = _givens(H[k, k], H[k + 1, k])
        H[k, k] = cs[k] * H[k, k] + sn[k] * H[k + 1, k]
        H[k + 1, k] = 0.0
        g[k + 1] = -sn[k] * g[k]
        g[k] *= cs[k]
        residuals.append(abs(g[k + 1]) / beta)
        if residuals[-1] < tol:
            break
    y = np.zeros(k + 1)
    for i in reversed(range(k + 1)):
        y[i] = (g[i] - H[i, i + 1 : k + 1] @ y[i + 1 :]) / H[i, i]
    return Q[:, : k + 1] @ y, np.array(residuals)


def gmres_inputs(scale):
    n = size(1500, scale, 2, 40)
    rng = np.random.default_rng(3)
    return 3 * np.eye(n) + rng.normal(size=(n, n)) / np.sqrt(n), rng.normal(size=n), 30


def blocked_cholesky(A, nb=8):
    n = A.shape[0]
    for k in range(0, n, nb):
        e = min(k + nb, n)
        D = A[k:e, k:e]
        for j in range(e - k):
            D[j, j] = np.sqrt(D[j, j] - D[j, :j] @ D[j, :j])
            D[j + 1 :, j] = (D[j + 1 :, j] - D[j + 1 :, :j] @ D[j, :j]) / D[j, j]
        if e < n:
            P = A[e:, k:e]
            for j in range(P.shape[1]):
                P[:, j] -= P[:, :j].dot(D[j, :j])
                P[:, j] /= D[j, j]
            A[e:, e:] -= P @ P.T
    A[np.triu_indices(n, 1)] = 0
    return 2 * np.log(np.diag(A)).sum()


def blocked_cholesky_inputs(scale):
    n = size(600, scale, 3, 19)
    a = np.random.default_rng(4).normal(size=(n, n))
    return (a @ a.T + n * np.eye(n),)


def simplex(c, A, b, max_iter=1000):
    """Maximise c x subject to A x <= b and x >= 0, for b >= 0."""
    m, n = A.shape
    T = np.block([[A, np.eye(m), b[:, None]], [-c, np.zeros(m + 1)]])
    basis = list(range(n, n + m))
    it = 0
    while (T[-1, :-1] < -1e-10).any() and it < max_iter:
        j = T[-1, :-1].argmin()
        column = T[:-1, j]
        ratios = np.full(m, np.inf)
        positive = column > 1e-12
        ratios[positive] = T[:-1, -1][positive] / column[positive]
        i = np.argmin(ratios)
        T[i] = T[i] / T[i, j]
        for r in range(m + 1):
            if r != i:
                T[r] -= T[r, j] * T[i]
        basis[i] = j
        it += 1
    x = np.zeros(n + m)
    x[basis] = T[:-1, -1]
    return x[:n], T[-1, -1], it


def simplex_inputs(scale):
    n = size(200, scale, 3, 8)
    rng = np.random.default_rng(5)
    return rng.random(n), rng.random((n - 2, n)), 1 + rng.random(n - 2)


def _soft(x, t):
    return np.sign(x) * max(abs(x) - t, 0)


def lasso_path(X, y, alphas, n_iter=20):
    n_samples, n_features = X.shape
    X = (X - X.mean(0)) / X.std(axis=0)
    w = np.zeros(n_features)
    r = y - np.mean(y)
    norms = np.einsum("ij,ij->j", X, X)
    coefs = []
    for alpha in alphas:
        for _ in range(n_iter):
            w_old = w.copy()
            for j, xj in enumerate(X.T):
                if w[j]:
                    r += w[j] * xj
                w[j] = _soft(xj @ r, alpha * n_samples) / norms[j]
                if w[j] != 0.0:
                    r -= w[j] * xj
            if np.allclose(w, w_old, atol=1e-6):
                break
        coefs.append(w.copy())
    coefs = np.column_stack(coefs)
    return {"coefs": coefs, "active": np.count_nonzero(coefs, axis=0)}


def lasso_path_inputs(scale):
    n = size(1000, scale, 2, 30)
    rng = np.random.default_rng(6)
    X = rng.normal(size=(n, n // 5))
    return X, X[:, :3] @ [2.0, -1.0, 0.5] + 0.1 * rng.normal(size=n), np.logspace(0, -2, 8)


WORKLOADS = [
    (jacobi_eigen, jacobi_eigen_inputs),
    (gauss_jordan_inverse, gauss_jordan_inverse_inputs),
    (gmres, gmres_inputs),
    (blocked_cholesky, blocked_cholesky_inputs),
    (simplex, simplex_inputs),
    (lasso_path, lasso_path_inputs),
]
