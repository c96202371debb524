"""Cold kernels, their outlined nests, and the pieces in which a module is compiled."""

import re

import numpy as np
import pytest

from accel import kernel
from lower.cpu import jit
from lower.cpu.emit import emit
from lower.cpu.emit.temperature import is_hot
from lower.target import Target
from tests.support.compiled import Compiled, data
from tests.support.machines import ARM, HOST, kernels_are_cold
from tests.support.oracle import assert_same
from tracer.ir.program import For

WINDOWS = Target("x86_64-pc-windows-msvc-elf", "skylake-avx512", "+avx2,+fma,+avx512f")


def steps(u, limits):
    """A loop of tasks, whose nests carry scalars, leave it, return and raise."""
    total, best = 0.0, -1
    for step in range(len(limits)):
        u = np.exp(-u) + u.sum() / len(u)
        for k in range(len(limits)):
            total = total * 0.5 + u[k]
            if total > limits[step]:
                best = k
                break
            if limits[k] == 7:
                return u, total, -7
            if limits[k] == 8:
                raise KeyError("eight")
        else:
            continue
        if best == 2:
            break
    return u, total, best


def twice(a, b):
    for k in range(1, len(a)):
        a[k] = np.sin(a[k - 1]) + 1
    a[0] = a.sum()
    for k in range(1, len(b)):
        b[k] = np.sin(b[k - 1]) + 1


def pieces_of(function, *args, target=HOST):
    pieces = []
    with kernels_are_cold(True):
        loops = Compiled(function, *args, target=target).lowered.loops
        emit(loops, target, hand_over=lambda *piece: pieces.append(piece))
    return pieces


def outcome(function, *args):
    try:
        return function(*args)
    except KeyError as error:
        return error.args


def test_cold_and_optimised_kernels_give_the_same_bits_by_every_way_out():
    u, cases = data(5000), [[99.0] * 4, [0.0] * 4, [9.0, 9, 9, 9], [99, 7.0, 0], [99, 8.0, 0]]
    results = []
    for are_cold in True, False:
        with kernels_are_cold(are_cold):
            fast = kernel(steps, strict=True, cache=False)
            results.append([outcome(fast, u, np.array(limits)) for limits in cases])
    assert_same([outcome(steps, u, np.array(limits)) for limits in cases], results[0])
    assert_same(*results, exact=True)


def test_each_function_is_compiled_once_and_only_the_kernel_in_haste():
    pieces = pieces_of(twice, data(50), data(60))
    defined = [
        (n, level)
        for text, level in pieces
        for n in re.findall(r"define (?!int).*?@([\w.]+)", text)
    ]
    assert ("kernel", 0) in defined
    assert len(defined) == len(set(defined))
    assert [level for name, level in defined if name.startswith("nest")] == [2]


def relax(u, a):
    for _ in range(len(a)):
        u = u / (u * u).sum()
    return u


def scan(u, a):
    for x in a:
        if x > 0:
            continue
        u = u / (u * u).sum()
    return u


def solve_each(u, a):
    for k in range(1, len(a)):
        a[k] = np.linalg.det(np.array([[a[k - 1], 1.0], [2.0, a[k]]]))


@pytest.mark.parametrize(("function", "hot"), [(relax, False), (scan, True), (solve_each, True)])
def test_a_loop_is_cold_only_if_each_turn_makes_a_long_call(function, hot):
    assert is_hot(Compiled(function, data(5000), data(50)).loops(For)[0]) == hot


@pytest.mark.parametrize("target", [ARM, WINDOWS], ids=["arm", "windows"])
def test_pieces_compile_for_other_machines(target):
    pieces = pieces_of(steps, data(5000), data(4), target=target)
    assert all(jit.compile_object(text, target, level) for text, level in pieces)
    assert {level for _, level in pieces} == {0, 2}
