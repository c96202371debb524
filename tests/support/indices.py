"""Random integer expressions, and their values at all points at once."""

import functools
import math

import numpy as np

from tracer.ir import index, ops
from tracer.ir.expr import INDEX, Apply, Const, Poly, apply, cast, const, where

_DATA_OPS = (
    *("add", "subtract", "multiply", "floor_divide", "remainder", "minimum", "maximum"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "right_shift", "absolute"),
)


def every_point(ranges):
    """For each variable, its value at each point of the product of the ranges."""
    grids = np.meshgrid(*ranges.values(), indexing="ij")
    return {e: grid.ravel().astype(e.dtype) for e, grid in zip(ranges, grids, strict=True)}


def only(points, mask):
    return {e: values[mask] for e, values in points.items()}


def value(e, points):
    @functools.cache
    def of(e):
        if e in points:
            return points[e]
        if isinstance(e, Const):
            return e.value
        if isinstance(e, Poly):
            return sum(c * math.prod(map(of, atoms)) for atoms, c in e.terms)
        assert isinstance(e, Apply)
        return ops.evaluate(e.op, [of(a) for a in e.args], e.dtype)

    with np.errstate(all="ignore"):
        return np.broadcast_to(of(e), next(iter(points.values())).shape)


def random_index(rng, leaves, depth):
    """Sums, products, quotients, clamps and choices: what extents and indices are made of."""
    if depth <= 0:
        return rng.choice(leaves) if rng.random() < 0.8 else index.of(rng.randint(-3, 4))
    a, b = (random_index(rng, leaves, depth - rng.randint(1, 2)) for _ in range(2))
    k = rng.randint(2, 4)
    forms = (
        lambda: index.add(a, b),
        lambda: index.sub(a, b),
        lambda: index.add(a, rng.randint(-2, 2)),
        lambda: index.mul(a, rng.choice([b, b, k, -k])),
        lambda: index.minimum(a, b),
        lambda: index.maximum(a, b),
        lambda: index.quotient(a, rng.choice([b, k])),
        lambda: index.remainder(a, rng.choice([b, k])),
        lambda: where(index.at_least(rng.choice(leaves), 1), a, b),
    )
    return rng.choice(forms)()


def random_data(rng, leaves, depth):
    """NumPy's integer arithmetic in the leaves' dtype, in which it wraps."""
    dtype = leaves[0].dtype
    if depth <= 0:
        small = const(rng.randint(-4 if dtype.kind == "i" else 0, 7), dtype)
        return rng.choice([*leaves, *leaves, small, small])
    op = ops.OPS[name := rng.choice(_DATA_OPS)]
    count = 1 if name == "absolute" else 2
    operands = [random_data(rng, leaves, depth - rng.randint(1, 2)) for _ in range(count)]
    if rng.random() < 0.1:
        return where(index.at_least(cast(leaves[0], INDEX), 2), operands[0], operands[-1])
    return apply(op, operands, dtype)
