"""Dynamic programming."""

import math
from collections import namedtuple

import numpy as np

from .sizes import size

Scoring = namedtuple("Scoring", "match mismatch gap_open gap_extend")
STOP, DIAG, UP, LEFT = range(4)


def smith_waterman(a, b, scoring):
    n, m = len(a), len(b)
    H, E, F = (np.zeros((n + 1, m + 1), dtype=np.int32) for _ in range(3))
    move = np.zeros(H.shape, np.int8)
    for i, x in enumerate(a, 1):
        for j, y in enumerate(b, start=1):
            E[i, j] = max(E[i, j - 1] - scoring.gap_extend, H[i, j - 1] - scoring.gap_open)
            F[i, j] = max(F[i - 1, j] - scoring.gap_extend, H[i - 1, j] - scoring.gap_open)
            options = [0, H[i - 1, j - 1] + (scoring.match if x == y else scoring.mismatch), F[i, j], E[i, j]]
            H[i, j] = best = max(options)
            move[i, j] = options.index(best)
    i, j = np.unravel_index(H.argmax(), H.shape)
    score, path = H[i, j], []
    while move[i, j] != STOP:
        path.append((i - 1, j - 1))
        d = move[i, j]
        if d in (DIAG, UP):
            i -= 1
        if d in (DIAG, LEFT):
            j -= 1
    return score, np.array(path[::-1])


def smith_waterman_inputs(scale):
    n = size(300, scale, 2, 14)
    rng = np.random.default_rng(1)
    return rng.integers(0, 4, n, dtype=np.uint8), rng.integers(0, 4, n + 4, dtype=np.uint8), Scoring(3, -2, 4, 1)


def matrix_chain(p):
    n = len(p) - 1
    cost = [[0] * n for _ in range(n)]
    split = -np.ones((n, n), dtype=int)
    for length in range(2, n + 1):
        for i in range(n - length + 1):
            j = i + length - 1
            cost[i][j], split[i, j] = min(
                (cost[i][k] + cost[k + 1][j] + p[i] * p[k + 1] * p[j + 1], k) for k in range(i, j)
            )
    return cost[0][-1], split


def matrix_chain_inputs(scale):
    return (np.random.default_rng(2).integers(2, 60, size(100, scale, 3, 9)),)


def _logsumexp(a, axis=None):
    top = np.max(a, axis=axis, keepdims=True)
    return np.squeeze(top, axis=axis) + np.log(np.exp(a - top).sum(axis))


def baum_welch(obs, start, trans, emit, n_iter):
    T, K = obs.shape[0], start.shape[0]
    history = []
    for _ in range(n_iter):
        logA, logB = np.log(trans), np.log(emit[:, obs].T)
        alpha, beta = np.empty((T, K)), np.zeros((T, K))
        alpha[0] = np.log(start) + logB[0]
        for t in range(1, T):
            alpha[t] = _logsumexp(alpha[t - 1][:, np.newaxis] + logA, 0) + logB[t]
        for t in range(T - 1)[::-1]:
            beta[t] = np.logaddexp.reduce(logA + logB[t + 1] + beta[t + 1], axis=1)
        ll = _logsumexp(alpha[-1])
        history += [float(ll)]
        gamma = np.exp(alpha + beta - ll)
        xi = np.exp(alpha[:-1, :, None] + logA + (logB + beta)[1:, None, :] - ll)
        start = gamma[0]
        trans = xi.sum(0)
        trans /= trans.sum(1).reshape(-1, 1)
        emit = np.stack([gamma[obs == s].sum(axis=0) for s in range(emit.shape[1])], axis=1)
        emit /= gamma.sum(0)[:, None]
    return trans, emit, history


def baum_welch_inputs(scale):
    rng = np.random.default_rng(3)
    return (rng.integers(0, 5, size(3000, scale, 1, 40)), rng.dirichlet(np.ones(4)),
            rng.dirichlet(np.ones(4), 4), rng.dirichlet(np.ones(5), 4), 4)


def american_option(S0, K, r, sigma, T, N, kind="put"):
    dt = T / N
    u = math.exp(sigma * math.sqrt(dt))
    d = 1 / u
    q = (math.exp(r * dt) - d) / (u - d)
    if not 0 < q < 1:
        raise ValueError(f"no risk-neutral measure: q = {q:.3f}")
    payoff = {"call": lambda s: np.maximum(s - K, 0), "put": lambda s: np.maximum(K - s, 0)}[kind.lower()]
    S = S0 * d ** np.arange(N, -1, -1) * u ** np.arange(0, N + 1)
    V = payoff(S)
    boundary = np.full(N, np.nan)
    for i in range(N - 1, -1, -1):
        S = S[:-1] * u
        hold = math.exp(-r * dt) * (q * V[1:] + (1 - q) * V[:-1])
        exercise = payoff(S) > hold
        V = np.where(exercise, payoff(S), hold)
        if exercise.any():
            boundary[i] = S[exercise].max()
    return V.item(), boundary


def american_option_inputs(scale):
    return 100.0, 105.0, 0.05, 0.3, 1.0, size(4000, scale, 2, 20)


class Economy:
    beta = 0.9

    def __init__(self, n, gamma=2.0):
        self.gamma = gamma
        self.grid = np.linspace(0.01, 8, n)
        self.income = np.array([0.5, 1.0, 1.5])
        self.P = np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]])
        self.r = 0.03

    @property
    def R(self):
        return 1 + self.r

    def utility(self, c):
        return np.log(c) if self.gamma == 1 else c ** (1 - self.gamma) / (1 - self.gamma)


def value_iteration(model, tol=1e-4, max_iter=500):
    a, z, a_next = np.meshgrid(model.grid, model.income, model.grid, indexing="ij", sparse=True)
    c = model.R * a + z - a_next
    U = np.full_like(c, -np.inf)
    U[c > 0] = model.utility(c[c > 0])
    v = np.zeros(c.shape[:2])
    for it in range(max_iter):
        Q = U + model.beta * (model.P @ v.T)[None]
        policy = Q.argmax(axis=-1)
        v_new = np.take_along_axis(Q, policy[..., None], axis=-1)[..., 0]
        error, v = np.abs(v_new - v).max(), v_new
        if error < tol:
            break
    else:
        raise RuntimeError("no convergence")
    return v, model.grid[policy], it + 1


def value_iteration_inputs(scale):
    return (Economy(size(500, scale, 2, 12)),)


WORKLOADS = [
    (smith_waterman, smith_waterman_inputs),
    (matrix_chain, matrix_chain_inputs),
    (baum_welch, baum_welch_inputs),
    (american_option, american_option_inputs),
    (value_iteration, value_iteration_inputs),
]
