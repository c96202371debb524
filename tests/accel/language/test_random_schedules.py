"""A schedule is either refused with a ValueError or a LayoutError, or changes no bit."""

import os
import random

import numpy as np
import pytest

from accel import Func, Input, LayoutError, RDom, Var
from tests.support.func_runs import assert_identical, interpreted, noise, x, y
from tests.support.pipelines import blur, product
from tracer.language.funcs import pipeline_of
from tracer.language.loops import nests_of

SEEDS = range(*map(int, os.environ.get("ACCEL_TEST_SEEDS", "0:12").split(":")))


def chain():
    """Down, across and up again, from a wrapped image."""
    image = noise(9, 14)
    tiled, a, b, c = Input(image).wrap(), Func("a"), Func("b"), Func("c")
    a[x, y] = tiled[2 * x - 1, y] - tiled[2 * x, y + 3]
    b[x, y] = a[x, y - 2] * a[x + 1, 5 - y]
    c[x, y] = b[x // 2, y] + b[(x + 1) // 2, y + 1] + a[x, y]

    def at_a(i, j):
        return image[(2 * i - 1) % 9, j % 14] - image[2 * i % 9, (j + 3) % 14]

    def at_b(i, j):
        return at_a(i, j - 2) * at_a(i + 1, 5 - j)

    i, j = np.indices((11, 19))
    return c, at_b(i // 2, j) + at_b((i + 1) // 2, j + 1) + at_a(i, j)


def updates():
    """A scan, a histogram of each row and a convolution, in integers."""
    data = np.random.default_rng(0).integers(0, 256, (13, 21), np.uint8)
    source, scan, counts, out = Input(data), Func("scan"), Func("counts"), Func("out")
    r, s, (i, j) = RDom(range(1, 21)), RDom(21, name="s"), RDom(2, 3, name="w")
    scan[x, y] = source[x, y].astype(np.int32)
    scan[x, r] += scan[x, r - 1]
    counts[x, y] = np.int32(0)
    counts[x, scan[x, s] % 16] += 1
    out[x, y] = x - y
    out[x, y] += counts[x + i, y + j] * (i + 2 * j)
    bins = np.array([np.bincount(row % 16, minlength=16) for row in data.cumsum(1, int)])
    want = np.subtract(*np.indices((12, 14)))
    want += sum(bins[i : i + 12, j : j + 14] * (i + 2 * j) for i in range(2) for j in range(3))
    return out, want.astype(np.int32)


PIPELINES = [lambda: blur((13, 21))[1:], lambda: product(7, 19, 9)[::2], chain, updates]


def loops_of(func):
    return list({v: None for nest in nests_of(func, func.schedule.directives) for v in nest})


def change_something(func, users, rng):
    loops = loops_of(func)
    var, size = rng.choice(loops), rng.choice([None, 2, 4])
    match rng.randrange(9):
        case 0 | 1:
            func.split(var, Var(f"{var}o"), Var(f"{var}i"), rng.choice([1, 2, 3, 4, 8]))
        case 2:
            func.reorder(*rng.sample(loops, 2))
        case 3:
            func.vectorize(rng.choice(loops[-2:]), size)
        case 4:
            func.unroll(var, size and size - rng.randrange(2))
        case 5:
            func.parallel(var)
        case 6:
            func.compute_root()
        case _ if users:
            host = rng.choice(users)
            func.compute_at(host, rng.choice(loops_of(host)))


def schedule_at_random(out, rng):
    funcs = [f for f in pipeline_of(out) if isinstance(f, Func)]
    for func in reversed(funcs):
        users = [f for f in funcs if func in pipeline_of(f)[:-1]]
        for _ in range(rng.randrange(7)):
            before = func.schedule
            try:
                change_something(func, users, rng)
                out._realizer()
            except ValueError:
                func.schedule = before


@pytest.mark.parametrize("seed", SEEDS)
def test_no_schedule_changes_a_result(seed):
    out, want = PIPELINES[seed % len(PIPELINES)]()
    schedule_at_random(out, random.Random(seed))
    try:
        got = out.realize(want.shape)
    except LayoutError as error:
        assert "in order" in str(error)
        return
    assert_identical(got, want)
    assert_identical(interpreted(out, (5, 9)), want[:5, :9])
