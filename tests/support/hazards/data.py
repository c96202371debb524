"""Inputs for the cases, and ways to observe their results."""

import math

import numpy as np

N = 1037  # odd, so that both a vector loop and its remainder run
GRID = (37, 29)
SPECIALS = (0.0, -0.0, 1.0, -1.0, 2.5, -2.5, math.inf, -math.inf, math.nan)


def positives(seed, shape=N, dtype=np.float64):
    """Floats in [0.5, 2): sums of them are well conditioned in any order."""
    return np.random.default_rng(seed).uniform(0.5, 2.0, shape).astype(dtype)


def eighths(seed, shape=N, dtype=np.float64):
    """Multiples of 1/8 in [-8, 8]: sums and small products of them are exact."""
    return (np.random.default_rng(seed).integers(-64, 65, shape) / 8).astype(dtype)


def integers(seed, dtype, shape=N):
    """Integers from the whole range of the dtype."""
    info = np.iinfo(dtype)
    rng = np.random.default_rng(seed)
    return rng.integers(info.min, info.max, shape, dtype=dtype, endpoint=True)


def booleans(seed, shape=N):
    return np.random.default_rng(seed).random(shape) < 0.5


def tiled(values, dtype=np.float64):
    return np.resize(np.array(values, dtype=dtype), N)


def all_pairs(left, right, dtype=np.float64):
    """Two arrays that hold every combination of the values, many times over."""
    a, b = np.meshgrid(np.array(left, dtype=dtype), np.array(right, dtype=dtype))
    return np.resize(a, N), np.resize(b, N)


def bits_of(x):
    x = np.asarray(x)
    return x.view(f"u{x.itemsize}")


def layout_of(x):
    x = np.asarray(x)
    return x.strides, bool(x.flags.writeable)


def attempt(f, *args, **kwargs):
    """The result of the call, or the type name of what it raised."""
    expected = (ArithmeticError, LookupError, ValueError, TypeError, Warning)
    try:
        return f(*args, **kwargs)
    except expected as error:
        return type(error).__name__


def seeded(f, make):
    """Call f on make(0) and make(10); give each result with its arguments."""
    seen = []
    for seed in (0, 10):
        args = make(seed)
        seen.append((f(*args), args))
    return tuple(seen)


def both_ways(f, *arrays):
    """Call f on the arrays and on reversed copies, with float errors ignored."""
    with np.errstate(all="ignore"):
        return f(*arrays), f(*[a[::-1].copy() for a in arrays])
