"""Scripts from several fields, in the style of lecture notes and answers on forums."""

import itertools
import math
from collections import namedtuple

import numpy as np

from .sizes import size


def kalman_filter(zs, F, H, Q, R):
    n = F.shape[0]
    x, P = np.zeros(n), np.eye(n)
    means, loglik = [], 0.0
    for z in zs:
        x = F @ x
        P = F @ P
        P @= F.T
        P += Q
        if np.isnan(z).any():
            means.append(x)
            continue
        S = H @ P @ H.T + R
        K = P @ H.T @ np.linalg.inv(S)
        y = z - H @ x
        x = x + K @ y
        P = (np.eye(n) - K @ H) @ P
        loglik -= np.dot(0.5, y @ np.linalg.solve(S, y) + np.log(np.linalg.det(S)))
        means.append(x)
    return np.array(means), loglik


def kalman_filter_inputs(scale):
    zs = np.random.default_rng(50).normal(size=(size(1200, scale, 1, 40), 2)).cumsum(0)
    zs[7::13] = np.nan
    return zs, np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4), 0.01 * np.eye(4), np.eye(2)


def _norm_cdf(x):
    return 0.5 * math.erfc(-x / math.sqrt(2))


def implied_volatility(prices, spot, strikes, expiry, rate=0.02):
    vols = np.empty_like(prices)
    for idx, price in np.ndenumerate(prices):
        K, T = strikes[idx[1]], expiry[idx[0]]
        sigma = 0.3
        for _ in range(50):
            d1 = (math.log(spot / K) + (rate + sigma**2 / 2) * T) / (sigma * T**0.5)
            d2 = d1 - sigma * T**0.5
            diff = spot * _norm_cdf(d1) - K * math.exp(-rate * T) * _norm_cdf(d2) - price
            if abs(diff) < 1e-10:
                break
            sigma -= diff / (spot * math.exp(-d1 * d1 / 2) / math.sqrt(math.tau) * T**0.5)
        else:
            raise RuntimeError(f"no convergence at {idx}") from ArithmeticError(diff)
        vols[idx] = sigma
    return vols


def implied_volatility_inputs(scale):
    strikes = np.linspace(90, 110, size(60, scale, 2))
    expiry = np.linspace(0.5, 2, size(40, scale, 2))
    return 12 * np.sqrt(expiry)[:, None] + 0.5 * (100 - strikes), 100.0, strikes, expiry


def negative_binomial_fit(counts, rs):
    """Profile log-likelihood over a grid of dispersions."""
    mean = sum(counts) / len(counts)
    best_r, best = None, -math.inf
    for r in rs:
        p = r / (r + mean)
        terms = (math.lgamma(k + r) - math.lgamma(k + 1) + k * math.log1p(-p) for k in counts)
        total = sum(t / (1 + 0.001 * i) for i, t in enumerate(terms))
        total += len(counts) * (r * math.log(p) - math.log(math.gamma(r)))
        if total > best:
            best_r, best = r, total
    return best_r, best


def negative_binomial_fit_inputs(scale):
    counts = np.random.default_rng(52).negative_binomial(4, 0.3, size(500, scale))
    return counts, np.linspace(1, 9, 40)


def sph_density(x, mass, h):
    """Smoothed-particle density and a Tait pressure, with the cubic spline kernel."""
    r = np.linalg.norm(x[:, None] - x[None], axis=2)
    q = r / h
    W = np.piecewise(
        q,
        [q < 1, (q >= 1) & (q < 2)],
        [lambda q: 1 - 1.5 * q**2 + 0.75 * q**3, lambda q: 0.25 * (2 - q) ** 3, 0],
    )
    W.flat[:: len(x) + 1] = 1.0
    rho = np.dot(10 / (7 * np.pi * h**2), W) @ mass
    return rho, (rho / rho.mean()) ** 7 - 1


def sph_density_inputs(scale):
    rng = np.random.default_rng(53)
    n = size(900, scale, 2)
    return rng.random((n, 2)), rng.uniform(0.9, 1.1, n), 0.1


FLUID = {0, 2, 5}
NEIGHBOURS = [(-1, 0), (1, 0), (0, -1), (0, 1)]


def label_basins(cells):
    """Flood-fill the connected regions of fluid cells."""
    rows, cols = cells.shape
    labels = np.zeros_like(cells)
    current = 0
    for start in itertools.product(range(rows), range(cols)):
        if labels[start] or cells[start] not in FLUID:
            continue
        current += 1
        stack = [start]
        while stack:
            r, c = stack.pop()
            if not (0 <= r < rows and 0 <= c < cols) or labels[r, c]:
                continue
            if cells[r, c] in FLUID:
                labels[r, c] = current
                stack.extend((r + dr, c + dc) for dr, dc in NEIGHBOURS)
    return labels, np.bincount(labels.flat)[1:]


def label_basins_inputs(scale):
    n = size(180, scale, 2)
    return (np.random.default_rng(54).integers(0, 6, (n, n)),)


Mesh = namedtuple("Mesh", "points triangles")


def assemble_poisson(mesh, f):
    """Stiffness matrix and load vector for linear triangles."""
    n = len(mesh.points)
    K, b = np.zeros((n, n)), np.zeros(n)
    for tri in mesh.triangles:
        M = np.c_[np.ones(3), mesh.points[tri]]
        area = abs(np.linalg.det(M)) / 2
        grads = np.linalg.inv(M)[1:].T
        K[np.ix_(tri, tri)] += area * grads @ grads.T
        b[tri] += area / 3 * f[tri].mean()
    return K, b


def assemble_poisson_inputs(scale):
    rng, n = np.random.default_rng(55), size(26, scale, 2)
    points = np.indices((n, n)).reshape(2, -1).T + rng.uniform(-0.2, 0.2, (n * n, 2))
    corner = np.arange(n * n).reshape(n, n)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack([corner + np.array(t) for t in ([0, 1, n], [1, n + 1, n])])
    return Mesh(points, triangles), rng.random(n * n)


def _neighbour_pairs(n):
    for i in range(n):
        yield i, (i + 1) % n


def polygon_properties(polygons):
    out = np.zeros((len(polygons), 3))
    for row, poly in zip(out, polygons):
        cross = (
            poly[i, 0] * poly[j, 1] - poly[j, 0] * poly[i, 1]
            for i, j in _neighbour_pairs(len(poly))
        )
        sides = (math.dist(poly[i], poly[j]) for i, j in _neighbour_pairs(len(poly)))
        area = perimeter = 0.0
        for c, s in zip(cross, sides):
            area += c / 2
            perimeter += s
        row[:] = area, perimeter, 4 * math.pi * abs(area) / perimeter**2
    return out


def polygon_properties_inputs(scale):
    return (np.random.default_rng(56).normal(size=(size(300, scale), 40, 2)),)


def kmeans(X, k, n_iter=10):
    centres = X[:k].copy()
    labels = np.full(len(X), -1)
    for _ in range(n_iter):
        distances = np.array([np.sum((X - c) ** 2, axis=1) for c in centres])
        new_labels = np.argmin(distances, axis=0)
        if np.array_equal(labels, new_labels):
            break
        labels = new_labels
        for j in range(k):
            members = X[labels == j]
            if len(members) > 0:
                centres[j] = members.mean(axis=0)
    return centres, labels


def kmeans_inputs(scale):
    return np.random.default_rng(57).normal(size=(size(15000, scale), 4)), 8


def _smooth(u, f, h, sweeps):
    for _ in range(sweeps):
        u[1:-1, 1:-1] += 0.2 * h * h * _residual(u, f, h)[1:-1, 1:-1]


def _residual(u, f, h):
    r = np.zeros_like(u)
    around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
    r[1:-1, 1:-1] = f[1:-1, 1:-1] + (around - 4 * u[1:-1, 1:-1]) / h**2
    return r


def _v_cycle(u, f, h):
    _smooth(u, f, h, 3)
    if u.shape[0] > 5:
        coarse = _residual(u, f, h)[::2, ::2]
        e = _v_cycle(np.zeros_like(coarse), coarse, 2 * h)
        u[::2, ::2] += e
        u[1::2, ::2] += 0.5 * (e[:-1] + e[1:])
        u[::2, 1::2] += 0.5 * (e[:, :-1] + e[:, 1:])
        u[1::2, 1::2] += 0.25 * (e[:-1, :-1] + e[1:, :-1] + e[:-1, 1:] + e[1:, 1:])
    _smooth(u, f, h, 3)
    return u


def multigrid(f, cycles):
    u = np.zeros_like(f)
    for _ in range(cycles):
        u = _v_cycle(u, f, 1 / (len(f) - 1))
    return u


def multigrid_inputs(scale):
    n = 2 ** max(3, round(8 + np.log2(scale) / 2)) + 1
    return np.random.default_rng(58).normal(size=(n, n)), 8


def durand_kerner(coefficients, sweeps=40):
    """All roots of each monic polynomial, and the rightmost of them."""
    degree = coefficients.shape[1] - 1
    roots = np.tile((0.4 + 0.9j) ** np.arange(degree), (len(coefficients), 1))
    for p, z in zip(coefficients, roots):
        for _ in range(sweeps):
            gaps = np.subtract.outer(z, z)
            np.fill_diagonal(gaps, 1)
            z -= np.polyval(p, z) / gaps.prod(axis=1)
    rightmost = np.take_along_axis(roots, roots.argmax(axis=1)[:, None], axis=1)
    return roots, np.clip(rightmost.squeeze(1), -1, 1)


def durand_kerner_inputs(scale):
    rng, n = np.random.default_rng(59), size(60, scale, 1, 2)
    c = rng.normal(size=(n, 7)) + 1j * rng.normal(size=(n, 7))
    c[:, 0] = 1
    return (c,)


WORKLOADS = [
    (kalman_filter, kalman_filter_inputs),
    (implied_volatility, implied_volatility_inputs),
    (negative_binomial_fit, negative_binomial_fit_inputs),
    (sph_density, sph_density_inputs),
    (label_basins, label_basins_inputs),
    (assemble_poisson, assemble_poisson_inputs),
    (polygon_properties, polygon_properties_inputs),
    (kmeans, kmeans_inputs),
    (multigrid, multigrid_inputs),
    (durand_kerner, durand_kerner_inputs),
]
