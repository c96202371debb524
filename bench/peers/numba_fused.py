"""The fused set as explicit loops, for numba."""

import math

import numpy as np
from numba import prange
from numba.extending import register_jitable

from bench.peers.porting import Ports
from bench.workloads import fused

port = Ports()
f32 = np.float32
BLOCKS = 16  # of rows, where each thread needs sums or a buffer of its own
TILE = 32

_density = register_jitable(inline="always")(fused.equation_of_state)


@register_jitable
def block(index, count):
    return np.int64(index) * count // BLOCKS, (np.int64(index) + 1) * count // BLOCKS


@port
def multiply_add(a, b, c):
    out = np.empty_like(a)
    for i in prange(a.size):
        out[i] = a[i] * b[i] + c[i]
    return out


@register_jitable
def _both_tails(x):
    t = 1.0 / (1.0 + 0.2316419 * abs(x))
    poly = 0.319381530 + t * (
        -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))
    )
    tail = math.exp(-x * x / 2) / math.sqrt(2 * math.pi) * t * poly
    return (1 - tail, tail) if x >= 0 else (tail, 1 - tail)


@port
def black_scholes(spot, strike, years, r, sigma, q):
    call, put, delta = np.empty_like(spot), np.empty_like(spot), np.empty_like(spot)
    for i in prange(spot.size):
        width = sigma[i] * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (r - q + 0.5 * sigma[i] ** 2) * years[i]) / width
        below1, above1 = _both_tails(d1)
        below2, above2 = _both_tails(d1 - width)
        carry, owed = math.exp(-q * years[i]), strike[i] * math.exp(-r * years[i])
        call[i] = spot[i] * carry * below1 - owed * below2
        put[i] = owed * above2 - spot[i] * carry * above1
        delta[i] = carry * below1
    return call, put, delta


@port
def haversine_matrix(stations, events):
    lat2, lon2 = np.radians(events[:, 0]), np.radians(events[:, 1])
    cos2 = np.cos(lat2)
    out = np.empty((len(stations), len(events)))
    for i in prange(len(stations)):
        lat1, lon1 = math.radians(stations[i, 0]), math.radians(stations[i, 1])
        cos1 = math.cos(lat1)
        for j in range(len(events)):
            a = math.sin((lat2[j] - lat1) / 2) ** 2
            a += cos1 * cos2[j] * math.sin((lon2[j] - lon1) / 2) ** 2
            out[i, j] = 2 * fused.EARTH_RADIUS_KM * math.atan2(math.sqrt(a), math.sqrt(1 - a))
    return out


@port
def equation_of_state(salt, temp, pres):
    out = np.empty_like(salt)
    for i in prange(salt.shape[0]):
        for j in range(salt.shape[1]):
            for k in range(salt.shape[2]):
                out[i, j, k] = _density(salt[i, j, k], temp[i, j, k], pres[0, 0, k])
    return out


@port
def gelu(x):
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        for j in range(x.shape[1]):
            v = x[i, j]
            inner = f32(2 * math.sqrt(2 / math.pi)) * (v + f32(0.044715) * v * v * v)
            out[i, j] = v / (f32(1) + math.exp(-inner))  # libm's exp is far quicker than its tanh
    return out


@port
def softmax(logits, temperature, axis):
    out, gain = np.empty_like(logits), f32(1 / temperature)
    for i in prange(logits.shape[0]):
        row, e = logits[i], out[i]
        top, total = row[0], f32(0)
        for j in range(row.size):
            top = max(top, row[j])
        for j in range(row.size):
            e[j] = math.exp((row[j] - top) * gain)
            total += e[j]
        for j in range(row.size):
            e[j] /= total
    return out


@port
def layer_norm(x, gamma, beta, eps):
    n = x.shape[-1]
    rows = x.reshape(-1, n)
    out = np.empty_like(rows)
    for i in prange(len(rows)):
        total = squares = f32(0)
        for j in range(n):
            total += rows[i, j]
        mean = total / f32(n)
        for j in range(n):
            squares += (rows[i, j] - mean) * (rows[i, j] - mean)
        gain = f32(1 / math.sqrt(squares / n + eps))
        for j in range(n):
            out[i, j] = gamma[j] * (rows[i, j] - mean) * gain + beta[j]
    return out.reshape(x.shape)


@port
def column_zscore(x):
    n, m = x.shape
    partial = np.empty((BLOCKS, m))
    for b in prange(BLOCKS):
        sums = np.zeros(m)
        for row in x[slice(*block(b, n))]:
            for j in range(m):
                sums[j] += row[j]
        partial[b] = sums
    mean = partial.sum(axis=0) / n
    for b in prange(BLOCKS):
        sums = np.zeros(m)
        for row in x[slice(*block(b, n))]:
            for j in range(m):
                sums[j] += (row[j] - mean[j]) ** 2
        partial[b] = sums
    std = np.sqrt(partial.sum(axis=0) / (n - 1))
    std[std < 1e-12] = 1.0
    out, gain = np.empty_like(x), 1 / std
    for i in prange(n):
        for j in range(m):
            out[i, j] = (x[i, j] - mean[j]) * gain[j]
    return out, mean, std


@port
def kmeans_assign(points, centers):
    labels, inertia = np.empty(len(points), np.int64), 0.0
    for i in prange(len(points)):
        nearest, least = 0, np.inf
        for c in range(len(centers)):
            d2 = 0.0
            for k in range(points.shape[1]):
                d2 += (points[i, k] - centers[c, k]) ** 2
            if d2 < least:
                nearest, least = c, d2
        labels[i] = nearest
        inertia += least
    return labels, inertia


@port
def gray_gamma(img, gamma, gain):
    out = np.empty(img.shape[:2], np.uint8)
    for i in prange(img.shape[0]):
        for j in range(img.shape[1]):
            gray = (0.299 * img[i, j, 0] + 0.587 * img[i, j, 1] + 0.114 * img[i, j, 2]) / 255.0
            out[i, j] = min(max(gain * 255 * gray ** (1 / gamma) + 0.5, 0.0), 255.0)
    return out


@register_jitable
def _binomial(a, b, c, d, e, out):
    for j in range(out.size):
        out[j] = (a[j] + e[j] + f32(4) * (b[j] + d[j]) + f32(6) * c[j]) * f32(1 / 16)


@port
def unsharp_mask(img, amount):
    h, w, c = img.shape
    rows = img.reshape(h, w * c)
    out = np.empty_like(rows)
    for b in prange(BLOCKS):
        down, blur = np.empty(w * c, f32), np.empty(w * c, f32)
        for i in range(*block(b, h)):
            blur[:] = rows[i]  # so the border is left as it is
            if 2 <= i < h - 2:
                _binomial(rows[i - 2], rows[i - 1], rows[i], rows[i + 1], rows[i + 2], down)
                inner = blur[2 * c : -2 * c]
                _binomial(down, down[c:], down[2 * c :], down[3 * c :], down[4 * c :], inner)
            row, sharp = rows[i], out[i]
            for j in range(w * c):
                sharp[j] = min(max(row[j] + f32(amount) * (row[j] - blur[j]), f32(0)), f32(1))
    return out.reshape(img.shape)


@register_jitable
def _box3(a, b, c, out):
    for j in range(out.size):
        left, middle = a[j] + b[j] + c[j], a[j + 1] + b[j + 1] + c[j + 1]
        out[j] = (left + middle + (a[j + 2] + b[j + 2] + c[j + 2])) / 9


@register_jitable
def _sobel(a, b, c, xx, yy, xy, edges):
    top = 0.0
    for j in range(edges.size):
        gx = (a[j + 2] + 2 * b[j + 2] + c[j + 2]) - (a[j] + 2 * b[j] + c[j])
        gy = (c[j] + 2 * c[j + 1] + c[j + 2]) - (a[j] + 2 * a[j + 1] + a[j + 2])
        xx[j], yy[j], xy[j] = gx * gx, gy * gy, gx * gy
    for j in range(edges.size):
        edges[j] = math.sqrt(xx[j] + yy[j])
        top = max(top, edges[j])
    return top


@register_jitable
def _harris_rows(img, k, start, stop, edges, response):
    """Slides down the image, keeping three rows of each stage. Returns the two maxima."""
    w = img.shape[1]
    g, products, s = np.empty((3, w - 2)), np.empty((3, 3, w - 4)), np.empty((3, w - 6))
    strongest, top = 0.0, -np.inf
    for i in range(start, stop + 4):
        _box3(img[i], img[i + 1], img[i + 2], g[i % 3])
        if i >= start + 2:
            p = products[i % 3]
            found = _sobel(g[(i - 2) % 3], g[(i - 1) % 3], g[i % 3], p[0], p[1], p[2], edges[i - 2])
            strongest = max(strongest, found)
        if i >= start + 4:
            for n in range(3):
                _box3(products[0, n], products[1, n], products[2, n], s[n])
            row = response[i - 4]
            for j in range(w - 6):
                row[j] = s[0, j] * s[1, j] - s[2, j] ** 2 - k * (s[0, j] + s[1, j]) ** 2
                top = max(top, row[j])
    return strongest, top


@port
def edges_and_corners(img, k, rel_threshold):
    h, w = img.shape
    edges, response = np.empty((h - 4, w - 4)), np.empty((h - 6, w - 6))
    maxima = np.empty((2, BLOCKS))
    for b in prange(BLOCKS):
        start, stop = block(b, h - 6)
        maxima[0, b], maxima[1, b] = _harris_rows(img, k, start, stop, edges, response)
    strongest, threshold = maxima[0].max(), rel_threshold * maxima[1].max()
    for i in prange(h - 4):
        for j in range(w - 4):
            edges[i, j] /= strongest
    corners = np.empty((h - 8, w - 8), np.bool_)
    for i in prange(h - 8):
        up, row, down = response[i], response[i + 1], response[i + 2]
        for j in range(w - 8):
            corners[i, j] = row[j + 1] > max(up[j + 1], down[j + 1], row[j], row[j + 2], threshold)
    return edges, response, corners


@port
def heat_step_3d(t, new, kappa, dt, dx, dy, dz):
    cx, cy, cz = kappa * dt / dx**2, kappa * dt / dy**2, kappa * dt / dz**2
    for i in prange(t.shape[0] - 2):
        for j in range(t.shape[1] - 2):
            for k in range(t.shape[2] - 2):
                here = t[i + 1, j + 1, k + 1]
                new[i + 1, j + 1, k + 1] = (
                    here
                    + cx * (t[i + 2, j + 1, k + 1] - 2 * here + t[i, j + 1, k + 1])
                    + cy * (t[i + 1, j + 2, k + 1] - 2 * here + t[i + 1, j, k + 1])
                    + cz * (t[i + 1, j + 1, k + 2] - 2 * here + t[i + 1, j + 1, k])
                )


@port
def mixed_layout(a, b, weight):
    n, m = a.shape
    out = np.empty_like(a)
    for tile in prange((n + TILE - 1) // TILE):
        for left in range(0, m, TILE):
            for i in range(tile * TILE, min(tile * TILE + TILE, n)):
                for j in range(left, min(left + TILE, m)):
                    w = weight[i, j]
                    out[i, j] = (a[i, j] + b[j, i]) * w + 0.5 * (1 - w) * a[i, j]
    return out


@port
def adam_step(param, grad, m, v, t, lr, betas, eps):
    beta1, beta2 = betas
    step, gain = f32(lr / (1 - beta1**t)), f32(1 / (1 - beta2**t))
    for i in prange(param.shape[0]):
        for j in range(param.shape[1]):
            g = grad[i, j]
            m[i, j] = first = f32(beta1) * m[i, j] + f32(1 - beta1) * g
            v[i, j] = second = f32(beta2) * v[i, j] + f32(1 - beta2) * g * g
            param[i, j] -= step * first / (math.sqrt(second * gain) + f32(eps))


@port
def oscillator_rhs(t, theta, omega, length, damping, coupling, g):
    n = theta.size
    out, drive = np.empty(2 * n), 0.3 * math.cos(1.7 * t)
    for i in range(n):
        torque = coupling * (theta[i - 1] - 2 * theta[i] + theta[i + 1 - n])
        friction = damping[i] * omega[i] * abs(omega[i])
        out[i] = omega[i]
        out[n + i] = -g / length[i] * math.sin(theta[i]) - friction + torque + drive
    return out
