"""Temporaries that are computed ahead of their loop."""

import numpy as np

from tests.support.compiled import Compiled, data
from tracer.ir.program import For, Realize


def test_the_positions_of_a_fixed_mask_are_found_once():
    def f(u, solid, steps):
        for _ in range(steps):
            u[:, solid] = u[:, solid][::-1] + 1

    compiled = Compiled(f, data(3, 9, 11), data(9, 11) > 4, 5).check(exact=True)
    steps = next(
        s
        for s in compiled.scheduled(For)
        if any(isinstance(t, Realize) and t.domain for t in s.body)
    )
    assert not any(isinstance(s, For) for s in steps.body)


def test_what_is_hoisted_keeps_the_order_of_its_versions():
    def f(x, out):
        for k in range(len(out)):
            t = np.sqrt(x)
            early = t[3]
            t[x > 2] = 0
            out[k] = early + t.sum() + t[k] + out[k - 1]
            t[k] = 1
            out[k] += t.max()

    Compiled(f, data(50), data(20)).check()
