"""Pipelines, each with what NumPy makes of it."""

import numpy as np

from accel import Func, Input, RDom
from tests.support.func_runs import noise, x, xi, xo, y, yi, yo


def blur(shape=(37, 45)):
    image = noise(*shape)
    edge = Input(image, "image").clamp()
    rows, out = Func("rows"), Func("out")
    rows[x, y] = (edge[x, y - 1] + edge[x, y] + edge[x, y + 1]) / 3
    out[x, y] = (rows[x - 1, y] + rows[x, y] + rows[x + 1, y]) / 3
    padded = np.pad(image, 1, "edge")
    along = (padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]) / 3
    return rows, out, (along[:-2] + along[1:-1] + along[2:]) / 3


BLUR_SCHEDULES = {
    "automatic": lambda rows, out: None,
    "root": lambda rows, out: (rows.compute_root(), out.vectorize(y, 4)),
    "by columns": lambda rows, out: (out.reorder(y, x).unroll(x, 2), rows.compute_at(out, y)),
    "strips": lambda rows, out: (
        out.split(x, xo, xi, 8).parallel(xo).vectorize(y, 8),
        rows.compute_at(out, xo).vectorize(y, 16),
    ),
    "tiles": lambda rows, out: (
        out.tile(x, y, xo, yo, xi, yi, 4, 16).parallel(xo).parallel(yo).vectorize(yi).unroll(xi),
        rows.compute_at(out, yo),
    ),
}


def equalisation():
    image = np.random.default_rng(0).binomial(255, 0.3, (41, 33)).astype(np.uint8)
    pixels = Input(image, "pixels")
    histogram, cdf, out = Func("histogram"), Func("cdf"), Func("out")
    i, j = RDom(*image.shape)
    histogram[x] = 0
    histogram[pixels[i, j]] += 1
    k = RDom(range(1, 256), name="k")
    cdf[x] = histogram[x]
    cdf[k] += cdf[k - 1]
    out[x, y] = (cdf[pixels[x, y]] * 255 // image.size).astype(np.uint8)
    table = np.bincount(image.ravel(), minlength=256).cumsum()
    return out, (table[image] * 255 // image.size).astype(np.uint8)


def product(n=23, m=37, depth=41):
    left, right = noise(n, depth), noise(depth, m)
    a, b, c, k = Input(left, "a"), Input(right, "b"), Func("c"), RDom(depth, name="k")
    c[x, y] = np.float32(0)
    c[x, y] += a[x, k] * b[k, y]
    in_order = (left[:, :, None] * right).cumsum(axis=1)[:, -1]
    np.testing.assert_allclose(in_order, left @ right, atol=1e-4)
    return c, k, in_order
