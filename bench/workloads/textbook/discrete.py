"""Dynamic programming, and scalar loops in the style written for Numba."""

import math

import numpy as np

from .sizes import size


def _match(b1, b2):
    if b1 + b2 == 3:
        return 1
    else:
        return 0


def nussinov(seq):
    N = len(seq)
    table = np.zeros((N, N), np.int32)
    for i in range(N - 1, -1, -1):
        for j in range(i + 1, N):
            if j - 1 >= 0:
                table[i, j] = max(table[i, j], table[i, j - 1])
            if i + 1 < N:
                table[i, j] = max(table[i, j], table[i + 1, j])
            if j - 1 >= 0 and i + 1 < N:
                bonus = _match(seq[i], seq[j]) if i < j - 1 else 0
                table[i, j] = max(table[i, j], table[i + 1, j - 1] + bonus)
            for k in range(i + 1, j):
                table[i, j] = max(table[i, j], table[i, k] + table[k + 1, j])
    return table


def nussinov_inputs(scale):
    return (np.random.default_rng(20).integers(0, 4, size(75, scale, 3), dtype=np.int32),)


def knapsack(values, weights, capacity):
    n = len(values)
    best = np.zeros(capacity + 1, dtype=np.int64)
    keep = np.zeros((n, capacity + 1), dtype=bool)
    for i, (v, w) in enumerate(zip(values, weights)):
        if w > capacity:
            continue
        candidate = best[:-w] + v
        keep[i, w:] = candidate > best[w:]
        best[w:] = np.maximum(best[w:], candidate)
    chosen = []
    room = capacity
    for i in reversed(range(n)):
        if keep[i, room]:
            chosen.append(i)
            room -= weights[i]
    return int(best[-1]), np.array(chosen[::-1])


def knapsack_inputs(scale):
    rng = np.random.default_rng(21)
    n = size(900, scale, 2)
    return rng.integers(1, 1000, n), rng.integers(1, 200, n), size(25000, scale, 2)


def dtw(s, t, window=None):
    n, m = len(s), len(t)
    w = max(n, m) if window is None else max(window, abs(n - m))
    D = np.full((n + 1, m + 1), np.inf)
    D[0][0] = 0
    for i in range(1, n + 1):
        for j in range(max(1, i - w), min(m, i + w) + 1):
            cost = np.sum((s[i - 1] - t[j - 1]) ** 2)
            D[i][j] = cost + min([D[i - 1][j], D[i][j - 1], D[i - 1][j - 1]])
    i, j, length = n, m, 1
    while (i, j) != (1, 1):
        move = np.argmin((D[i - 1, j - 1], D[i - 1, j], D[i, j - 1]))
        if move in (0, 1):
            i -= 1
        if move in (0, 2):
            j -= 1
        length += 1
    return math.sqrt(D[n, m]), length


def dtw_inputs(scale):
    rng = np.random.default_rng(22)
    n = size(200, scale, 1, 8)
    return rng.normal(size=(n, 3)).cumsum(0), rng.normal(size=(n + 3, 3)).cumsum(0), 25


def viterbi(obs, start_p, trans_p, emit_p):
    T, K = obs.size, trans_p.shape[0]
    log_trans, log_emit = np.log(trans_p), np.log(emit_p)
    back = np.empty((T, K), dtype=np.intp)
    delta = np.log(start_p) + log_emit[:, obs[0]]
    for t in range(1, T):
        scores = delta[:, None] + log_trans
        back[t] = scores.argmax(axis=0)
        delta = scores[back[t], np.arange(K)] + log_emit[:, obs[t]]
    path = np.zeros(T, dtype=int)
    path[-1] = delta.argmax()
    for t in range(T - 1)[::-1]:
        path[t] = back[t + 1, path[t + 1]]
    return path, delta.max()


def viterbi_inputs(scale):
    rng = np.random.default_rng(23)
    obs = rng.integers(0, 12, size(3500, scale))
    start = rng.dirichlet(np.ones(40))
    return obs, start, rng.dirichlet(np.ones(40), 40), rng.dirichlet(np.ones(12), 40)


def _sift_down(a, start, end):
    root = start
    while 2 * root + 1 <= end:
        child = 2 * root + 1
        if child + 1 <= end and a[child] < a[child + 1]:
            child += 1
        if a[root] >= a[child]:
            return
        a[root], a[child] = a[child], a[root]
        root = child


def heapsort(a):
    count = a.shape[0]
    start = (count - 2) // 2
    while start >= 0:
        _sift_down(a, start, count - 1)
        start -= 1
    end = count - 1
    while end > 0:
        a[end], a[0] = a[0], a[end]
        end -= 1
        _sift_down(a, 0, end)


def heapsort_inputs(scale):
    return (np.random.default_rng(24).random(size(5000, scale)),)


def pair_distribution(pos, box, nbins):
    """Radial distribution function and Lennard-Jones energy under the minimum-image rule."""
    n = pos.shape[0]
    hist = np.zeros(nbins)
    dr = 0.5 * box / nbins
    energy = 0
    i = 0
    while i < n - 1:
        j = i + 1
        while j < n:
            r2 = 0.0
            k = 0
            while k < 3:
                d = pos[i, k] - pos[j, k]
                d -= box * round(d / box)
                r2 += d * d
                k += 1
            if r2 < (0.5 * box) ** 2:
                hist[int(math.sqrt(r2) / dr)] += 2
                inv6 = 1.0 / (r2 + 0.5) ** 3
                energy += 4 * inv6 * (inv6 - 1)
            j += 1
        i += 1
    b = 0
    while b < nbins:
        hist[b] /= 4.0 / 3.0 * math.pi * ((b + 1) ** 3 - b**3) * dr**3 * n * n / box**3
        b = b + 1
    return hist, energy


def pair_distribution_inputs(scale):
    return np.random.default_rng(25).uniform(0, 8, (size(180, scale, 2), 3)), 8.0, 40


WORKLOADS = [
    (nussinov, nussinov_inputs),
    (knapsack, knapsack_inputs),
    (dtw, dtw_inputs),
    (viterbi, viterbi_inputs),
    (heapsort, heapsort_inputs),
    (pair_distribution, pair_distribution_inputs),
]
