"""Stencil sweeps in place."""

import itertools
from math import pi, sin, sqrt

import numpy as np

from .sizes import size


def fast_sweeping(speed, sources, h, passes=2):
    ny, nx = speed.shape
    T = np.ones_like(speed) * 1e9
    for sy, sx in sources:
        T[sy, sx] = 0
    orders = [(range(ny), range(nx)), (range(ny), range(nx)[::-1]),
              (range(ny - 1, -1, -1), range(nx)), (range(ny)[::-1], range(nx)[::-1])]
    for _ in range(passes):
        for rows, cols in orders:
            for i, j in itertools.product(rows, cols):
                a = min(T[max(i - 1, 0), j], T[min(i + 1, ny - 1), j])
                b = min(T[i, j - 1] if j > 0 else np.inf, T[i, j + 1] if j < nx - 1 else np.inf)
                f = h / speed[i][j]
                if abs(a - b) >= f:
                    t = min(a, b) + f
                else:
                    t = (a + b + sqrt(2 * f * f - (a - b) ** 2)) / 2
                if t < T[i, j]:
                    T[i, j] = t
    return T


def fast_sweeping_inputs(scale):
    n = size(150, scale, 2, 9)
    return 1 + np.random.default_rng(1).random((n, n + 3)), [(1, 2), (n - 2, n // 2)], 1 / n


def deriche(alpha, img):
    k = (1.0 - np.exp(-alpha)) ** 2 / (1.0 + 2 * alpha * np.exp(-alpha) - np.exp(-2.0 * alpha))
    a1 = k
    a2 = k * np.exp(-alpha) * (alpha - 1.0)
    a3 = k * np.exp(-alpha) * (alpha + 1.0)
    a4 = -k * np.exp(-2.0 * alpha)
    b1, b2 = 2.0**-alpha, -np.exp(-2.0 * alpha)
    out = img
    for axis in (1, 0):
        x = np.moveaxis(out, axis, 0)
        y1, y2 = np.empty_like(x), np.empty_like(x)
        y1[0] = a1 * x[0]
        y1[1] = a1 * x[1] + a2 * x[0] + b1 * y1[0]
        for j in range(2, len(x)):
            y1[j] = a1 * x[j] + a2 * x[j - 1] + b1 * y1[j - 1] + b2 * y1[j - 2]
        y2[-1] = 0.0
        y2[-2] = a3 * x[-1]
        for j in range(x.shape[0] - 3, -1, -1):
            y2[j, ...] = a3 * x[j + 1] + a4 * x[j + 2] + b1 * y2[j + 1] + b2 * y2[j + 2]
        out = np.moveaxis(y1 + y2, 0, axis)
    return out


def deriche_inputs(scale):
    n = size(2000, scale, 2, 8)
    return 0.25, np.fromfunction(lambda i, j: ((313 * i + 991 * j) % 65536) / 65535.0, (n, n + 5))


def floyd_steinberg(image, levels=4):
    img = image.astype(np.float32) / 255
    h, w = img.shape[:2]
    weights = {(0, 1): 7 / 16, (1, -1): 3 / 16, (1, 0): 5 / 16, (1, 1): 1 / 16}
    for y in range(h):
        step = 1 if y % 2 == 0 else -1
        for x in range(w)[::step]:
            old = img[y, x].copy()
            new = np.round(old * (levels - 1)) / (levels - 1)
            img[y, x] = new
            err = old - new
            for (dy, dx), weight in weights.items():
                if 0 <= x + dx * step < w and y + dy < h:
                    img[y + dy, x + dx * step] += err * weight
    return (img.clip(0, 1) * 255).astype("uint8")


def floyd_steinberg_inputs(scale):
    n = size(150, scale, 2, 7)
    return (np.random.default_rng(3).integers(0, 256, (n, n + 2, 3), dtype=np.uint8),)


def heat_3d_ghosts(u, nsteps, dt, kappa=(1.0, 0.5, 0.25)):
    inner = (slice(1, -1),) * u.ndim
    probe = np.empty(nsteps // 5 + 1)
    probe.fill(np.nan)
    for n in range(nsteps):
        for ax in range(u.ndim):
            v = u.swapaxes(0, ax)
            v[0], v[-1] = v[1], v[-2]
        u[0] = sin(2 * pi * n * dt)
        lap = 0
        for ax, k in enumerate(kappa):
            lo, hi = list(inner), list(inner)
            lo[ax], hi[ax] = slice(None, -2), slice(2, None)
            lap += k * (u[tuple(lo)] - 2 * u[inner] + u[tuple(hi)])
        u[inner] += dt * lap
        if not n % 5:
            probe[n // 5] = u[tuple(s // 2 for s in u.shape)]
    return probe


def heat_3d_ghosts_inputs(scale):
    n = size(90, scale, 3, 6)
    return np.random.default_rng(4).random((n, n + 1, n + 2)), 40, 0.1


def sandpile(grid):
    topples = np.zeros(grid.shape, int)
    rounds = 0
    while grid.max() >= 4:
        spill, grid[:] = np.divmod(grid, 4)
        grid[1:] += spill[:-1]
        grid[:-1] += spill[1:]
        grid[:, 1:] += spill[:, :-1]
        grid[:, :-1] += spill[:, 1:]
        topples += spill > 0
        rounds += 1
    return rounds, topples, np.bincount(grid.ravel(), minlength=4)


def sandpile_inputs(scale):
    n = size(120, scale, 4, 7)
    return (np.random.default_rng(5).integers(0, 7, (n, n)),)


WORKLOADS = [
    (fast_sweeping, fast_sweeping_inputs),
    (deriche, deriche_inputs),
    (floyd_steinberg, floyd_steinberg_inputs),
    (heat_3d_ghosts, heat_3d_ghosts_inputs),
    (sandpile, sandpile_inputs),
]
