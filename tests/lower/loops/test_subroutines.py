"""Parallel loops that repeat are built once."""

import itertools

import numpy as np

from accel import kernel
from lower import pipeline
from lower.context import Options
from lower.cpu.host import host_target
from lower.loops.ir import SharedParallel
from tests.support.oracle import assert_same
from tracer.ir.walk import find_all
from tracer.python import trace
from tracer.traces.trace import History


def network(x, layers):
    for w, b in layers:
        x = np.tanh(x @ w + b)
    return x


def layers(count):
    rng, widths = np.random.default_rng(0), [40 + 8 * (k % 3) for k in range(count + 1)]
    shapes = itertools.pairwise(widths)
    return rng.normal(size=(300, 40)), [
        (rng.normal(0, 0.1, s), rng.normal(size=s[1])) for s in shapes
    ]


def shared(function, *args):
    program = trace(function, args, {}, History()).program
    loops = pipeline.lower(program, host_target(), Options(subroutines=True)).loops
    return list(find_all(SharedParallel, loops.body))


def test_more_layers_take_no_more_subroutines():
    few, many = shared(network, *layers(4)), shared(network, *layers(8))
    assert len(many) > len(few)
    assert len({s.code for s in many}) == len({s.code for s in few})
    args = layers(8)
    assert_same(network(*args), kernel(network, strict=True)(*args), by_norm=True)


def test_each_call_has_its_own_strides_numbers_and_lengths():
    def f(arrays, factors):
        for x, factor in zip(arrays, factors, strict=True):
            x[1:] = np.where(x[1:].real > 3, x[1:], factor * 2)

    def arguments():
        whole = np.arange(90_000) % 7 + 1j
        arrays = whole[:20_001].copy(), whole[::3], whole[:5].copy(), whole[:30_000].copy()
        return arrays, (1j, 2 + 1j, 3j, 4 - 1j)

    calls = shared(f, *arguments())
    assert len(calls) == 3 and len({s.code for s in calls}) == 1  # all but the strided one
    ours, theirs = arguments(), arguments()
    kernel(f, strict=True)(*ours)
    f(*theirs)
    assert_same(theirs, ours, exact=True)
