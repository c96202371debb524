"""Realizing a Func along every path that the CPU has."""

import numpy as np

from accel import Var, get_host_target
from lower.context import Options
from lower.pipeline import lower
from tests.support.c_builds import load
from tracer.ir import interpreter
from tracer.ir.verifier import verify
from tracer.ir.walk import statements_in

x, y, xo, yo, xi, yi = map(Var, ["x", "y", "xo", "yo", "xi", "yi"])


def lowered(func):
    program = func._realizer().pipeline.program
    verify(program)
    return lower(program, get_host_target(), Options(verify=True))


def statements(func, kind, stage="scheduled"):
    return [s for s in statements_in(getattr(lowered(func), stage).body) if isinstance(s, kind)]


def assert_identical(got, want):
    assert type(got) is np.ndarray
    np.testing.assert_array_equal(got, want, strict=True)


def interpreted(func, shape):
    """After scheduling. The interpreter refuses any access outside a Func."""
    return interpreter.run(lowered(func).scheduled, *func._realizer().arguments(shape))[1][0]


def check(func, want, c=False):
    """Bit for bit, through the interpreter and LLVM, and through C if asked."""
    assert_identical(interpreted(func, want.shape), want)
    assert_identical(func.realize(*want.shape), want)
    if c:
        realizer = func._realizer()
        run = load(func.compile_to_c(), realizer.pipeline.program)
        code, (result,) = run(*realizer.arguments(want.shape))
        assert code == 0
        assert_identical(result, want)


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)
