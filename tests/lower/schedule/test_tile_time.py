"""Turns of a sweep that share a pass over memory."""

from dataclasses import replace

import pytest

from lower.cpu.host import host_target
from tests.support.compiled import Compiled, data, in_loops
from tracer.ir.program import Parallel


def sweep_in_place(u, v, steps):
    for step in range(steps):
        u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + v[1:-1, :-2]) / 4 + step


def sweep_into_new(u, v, steps):
    for _ in range(steps):
        new = u.copy()
        new[2:, 1:] += u[:-2, :-1] / 2 - v[2:, 1:]
        u = new
    return u


def sweep_and_swap(u, v, steps):
    first = u
    for step in range(steps):
        v[...] = u / 2 + step
        u, v = v, u
    return u - 1, first + 1


def sweep_along_a_line(u, v, steps):
    line = u[3].copy()
    for _ in range(steps):
        line[1:-1] = (line[2:] + line[:-2]) / 2
    return line


@pytest.mark.parametrize("f", [sweep_in_place, sweep_into_new, sweep_and_swap, sweep_along_a_line])
def test_turns_of_a_sweep_share_a_pass(f):
    calls = [(data(33, 23), data(33, 23, seed=1), steps) for steps in (7, 0, 1, 2)]
    compiled = Compiled(f, *calls[0], tile=3).check(*calls[1:], exact=True)
    assert "several turns in each pass" in compiled.report
    assert len(in_loops(compiled, Parallel)) == 1


def test_a_sweep_that_reads_its_first_state_again_keeps_its_turns_apart():
    def f(u, v, steps):
        first = u
        for _ in range(steps):
            v[...] = u / 2 + first[::-1]
            u, v = v, u

    compiled = Compiled(f, data(19, 23), data(19, 23, seed=1), 8, tile=4).check(exact=True)
    assert "turns in each pass" not in compiled.report


def test_a_sweep_over_arrays_larger_than_the_cache():
    target = replace(host_target(), l2_bytes=40_000)
    calls = [(data(n, 61), data(n, 61, seed=1), 8) for n in (20, 90)]
    Compiled(sweep_in_place, *calls[0], target=target).check(calls[1], exact=True)
