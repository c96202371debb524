"""Whole pipelines, each equal to NumPy bit for bit through LLVM and through C."""

import numpy as np
import pytest

from accel import Func, Var, get_host_target
from lower.loops.ir import Lanes
from tests.support.func_runs import assert_identical, check, statements, x, xi, xo, y, yi, yo
from tests.support.pipelines import BLUR_SCHEDULES, blur, equalisation, product
from tracer.ir.program import Allocate, For, Parallel, Realize
from tracer.ir.walk import statements_in


def test_gradient():
    x, y = Var("x"), Var("y")
    grad = Func("grad")
    grad[x, y] = x + y
    want = np.add(*np.indices((100, 200), np.int32))
    assert_identical(grad.realize(100, 200, target=get_host_target()), want)
    check(grad, want, c=True)
    assert "define" in grad.compile_to_llvm()


def scheduled_blur(name):
    rows, out, want = blur()
    BLUR_SCHEDULES[name](rows, out)
    return out, want


@pytest.mark.parametrize("name", BLUR_SCHEDULES)
def test_blur(name):
    out, want = scheduled_blur(name)
    check(out, want, c=True)
    for n, m in [(1, 1), (8, 16), (9, 17)]:
        assert_identical(out.realize(n, m), want[:n, :m])
    assert out._compiler.compiles + out._compiler.disk_hits == 1


def outline(block):
    """The loops by name, and where each Func is allocated."""
    found = []
    for s in block:
        if isinstance(s, For | Parallel):
            found.append((type(s).__name__, s.var.name, outline(s.body)))
        elif isinstance(s, Allocate):
            found.append(s.func.name)
    return found


@pytest.mark.parametrize(
    ("name", "loop", "lanes"),
    [
        ("strips", ("Parallel", "xo", ["rows"]), [16, 8]),
        ("by columns", ("Parallel", "y", ["rows"]), None),
        ("tiles", ("Parallel", "turn", ["rows"]), None),
    ],
)
def test_the_blur_has_the_loops_that_were_asked_for(name, loop, lanes):
    out, _ = scheduled_blur(name)
    assert outline(statements(out, Parallel)) == [loop]
    assert lanes is None or [s.count for s in statements(out, Lanes, "loops")] == lanes


def test_compute_root_keeps_a_producer_out_of_its_consumers_tiles():
    def writers(name):
        loops = statements(scheduled_blur(name)[0], Parallel)
        nests = [[s for s in statements_in(p.body) if isinstance(s, Realize)] for p in loops]
        return [[s.definitions[0].func.name for s in own] for own in nests]

    assert writers("automatic") == [["rows", "out"]]
    assert writers("root") == [["rows"], ["out"]]


def test_each_schedule_gives_other_code():
    funcs = [scheduled_blur(name)[0] for name in BLUR_SCHEDULES]
    assert len({f.compile_to_llvm() for f in funcs}) == len(funcs) == 5


def test_histogram_equalisation():
    check(*equalisation(), c=True)


@pytest.mark.parametrize(
    "schedule",
    [
        lambda c, k: c,
        lambda c, k: c.reorder(k, y).vectorize(y, 8),
        lambda c, k: (
            c.tile(x, y, xo, yo, xi, yi, 4, 16).reorder(k, xi, yi).unroll(xi).vectorize(yi)
        ),
    ],
)
def test_matrix_product(schedule):
    c, k, want = product()
    check(schedule(c, k), want, c=True)
