"""Recurrences that run inside tiles of the other axes."""

import numpy as np
import pytest

from tests.support.compiled import Compiled, data
from tracer.ir.program import Allocate, Parallel


def tridiagonal(a, b, d):
    b, d = b.copy(), d * 2
    for k in range(1, d.shape[-1]):
        w = a[:, k] / b[:, k - 1]
        b[:, k] += w
        d[:, k] -= w * d[:, k - 1]
    x = np.empty_like(d)
    x[:, -1] = d[:, -1] / b[:, -1]
    for k in range(d.shape[-1] - 2, -1, -1):
        x[:, k] = (d[:, k] - x[:, k + 1]) / b[:, k]
    return x


@pytest.mark.parametrize("tile", [None, 3])
def test_sweeps_and_their_copies_go_through_a_tile_together(tile):
    calls = [[data(n, 11, seed=k) for k in range(3)] for n in (37, 9, 64)]
    compiled = Compiled(tridiagonal, *calls[0], tile=tile).check(*calls[1:], exact=True)
    (loop,) = compiled.scheduled(Parallel)
    assert {s.func.name for s in loop.body if isinstance(s, Allocate)} == {"b", "d"}


def test_a_neighbour_that_mixes_rows_stays_outside_the_tile():
    def f(a):
        before = a[::-1] * 2
        for k in range(1, a.shape[1]):
            before[:, k] += before[:, k - 1]
        return before[1:] - before[:-1], before

    Compiled(f, data(70, 12)).check(exact=True)
