"""Every op of the table, on every dtype, in a kernel and against NumPy."""

import itertools
import math

import numpy as np
import pytest

from lower.cuda import toolchain
from lower.cuda.pipeline import CudaProgram
from lower.cuda.plan import Variant
from lower.cuda.split import split_program
from lower.cuda.tasks import Launch
from lower.errors import NoCudaLowering
from lower.loops.ir import Load, Store
from tests.support.cuda.running import OnCuda, run_on
from tests.support.machines import DTYPES
from tests.support.operations import random_values, special_values
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, Sym, apply, const
from tracer.ir.ops import OPS
from tracer.ir.program import Exit, Parallel, Program

# Ours are libdevice's or are built on it, so the last bits may differ from NumPy's.
CLOSE = {op for op in OPS.values() if op.cost >= 20} - {
    OPS[name] for name in ("floor_divide", "remainder", "fmod", "gcd", "lcm")
}
CLOSE_FOR_COMPLEX = {OPS["absolute"], OPS["sign"], OPS["sqrt"]}
EXTREMES = {OPS[name] for name in ("maximum", "minimum", "fmax", "fmin")}
NOT_FOR_COMPLEX = ("power", "float_power", "tan", "arc")  # how their names begin


def cases_for(dtype):
    """The op, its operands (each a dtype, or a constant) and the result's dtype."""
    for op in OPS.values():
        loop = next((t for t in op.ufunc.types if t[0] == dtype.char), None)
        if loop and not (dtype.kind == "c" and op.name.startswith(NOT_FOR_COMPLEX)):
            yield op, [np.dtype(char) for char in loop[: op.ufunc.nin]], np.dtype(loop[-1])
    for goal in DTYPES:
        if goal != dtype:
            yield ops.CAST, [dtype], goal
            if goal.itemsize == dtype.itemsize and goal != BOOL and dtype.kind in "iuc":
                yield ops.BITCAST, [dtype], goal
    yield ops.WHERE, [BOOL, dtype, dtype], dtype
    if dtype.kind == "c":
        yield from ((op, [dtype], np.finfo(dtype).dtype) for op in (ops.REAL, ops.IMAG))
        yield ops.COMPLEX, [np.finfo(dtype).dtype] * 2, dtype
        yield from ((OPS["power"], [dtype, dtype.type(n)], dtype) for n in (0, 3, 5, -2))
    if dtype.kind in "iu":
        for op in ops.ADD_OVERFLOWS, ops.SUBTRACT_OVERFLOWS, ops.MULTIPLY_OVERFLOWS:
            yield op, [dtype, dtype], BOOL
        for name, number in itertools.product(("floor_divide", "remainder", "power"), (0, 7, 8)):
            yield OPS[name], [dtype, dtype.type(number)], dtype
    if dtype.kind in "iu" and dtype.itemsize == 8:
        other = np.dtype("u8" if dtype.kind == "i" else "i8")
        for name in "equal", "not_equal", "less", "less_equal", "greater", "greater_equal":
            yield OPS[name], [dtype, other], BOOL
    if dtype == INDEX:
        yield ops.QUOTIENT, [dtype, dtype], dtype


def operands_for(op, kinds):
    dtypes = [kind for kind in kinds if isinstance(kind, np.dtype)]
    grids = np.meshgrid(*map(special_values, dtypes))
    rng, count = np.random.default_rng(1), 2000
    arrays = [
        np.concatenate([grid.ravel(), random_values(dtype, rng, count)])[:count]
        for grid, dtype in zip(grids, dtypes, strict=True)
    ]
    if op is OPS["power"] and dtypes[0].kind == "i" and len(arrays) > 1:
        arrays[1] = np.maximum(arrays[1], 0)
    return arrays


def is_defined(op, operands, dtype):
    """C leaves open what a float that is out of range converts to, and so does NumPy."""
    x = operands[0]
    if op is ops.CAST and x.dtype.kind in "fc" and dtype.kind in "iu":
        return np.abs(x.real.astype(float)) < 2.0 ** (63 if dtype.itemsize == 8 else 31)
    if op is OPS["reciprocal"] and dtype.kind in "iu":
        return x != 0
    return np.ones(len(x), bool)


def agrees(op, want, got, first):
    if want.dtype.kind not in "fc":
        return want == got
    close = op in CLOSE or (first.kind == "c" and op in CLOSE_FOR_COMPLEX)
    limits = np.finfo(want.dtype)
    size = np.hypot(*[np.where(np.isfinite(part), part / 2, 0) for part in (want.real, want.imag)])
    slack = (8 * limits.eps * size + 4 * limits.smallest_subnormal) * close
    if op.name.startswith("logaddexp"):  # its two terms may cancel
        slack = slack + limits.eps
    result = True
    for a, b in (want.real, got.real), (want.imag, got.imag):
        same = (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= slack)
        signed = op not in EXTREMES and not (close and want.dtype.kind == "c")
        result &= same & ~(signed & (a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b)))
    return result


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_op_matches_numpy(dtype, device):
    cases, turn, body, arrays = list(cases_for(dtype)), Sym("turn"), [], {}

    def func_for(array):
        arrays[func := index.dense_func("a", array.dtype, [index.of(len(array))])] = array
        return func

    checks, loaded = [], {}
    for op, kinds, result in cases:
        operands, args = operands_for(op, kinds), []
        for array in operands:
            if (key := (array.dtype, array.tobytes())) not in loaded:
                loaded[key] = Sym("x", array.dtype)
                body.append(Load(loaded[key], func_for(array), turn))
            args.append(loaded[key])
        constants = kinds[len(args) :]
        value = apply(op, args + [const(c, dtype) for c in constants], result)
        body.append(Store(func_for(got := np.zeros(len(operands[0]), result)), turn, value))
        checks.append((op, operands + [np.full(len(got), c) for c in constants], got))
    turns = index.of(len(got))
    plan = split_program(
        Program(tuple(arrays), (), (Parallel(turn, turns, (*body,), turns), Exit(0)))
    )
    (kernel,) = (s.kernel(Variant()) for s in plan.body if isinstance(s, Launch))
    assert toolchain.binary(kernel).cubin
    run_on(device, CudaProgram(None, None, None, plan, (), frozenset()), [*arrays.values()], [])

    faults = []
    for op, operands, got in checks:
        with np.errstate(all="ignore"):
            want = ops.evaluate(op, operands, got.dtype)
            wrong = ~agrees(op, want, got, operands[0].dtype) & is_defined(op, operands, got.dtype)
        for k in np.flatnonzero(wrong)[:3]:
            faults.append(f"{op}{[x[k] for x in operands]} is {got[k]!r}, not {want[k]!r}")
    assert not faults, "\n".join(faults)


def test_the_math_modules_functions_are_libdevices(device):
    def f(x):
        out = np.empty_like(x)
        for i in range(len(x)):
            out[i] = math.erf(x[i]) + math.erfc(x[i] / 2) + math.lgamma(x[i])
        return out

    OnCuda(f, np.linspace(0.1, 9, 70)).check(device, by_norm=True)


@pytest.mark.parametrize(
    ("f", "dtype", "reason"),
    [
        (lambda x: np.arcsin(x), "c16", "arcsin of complex128"),
        (lambda x: x**x, "c16", "complex_power of complex128"),
    ],
)
def test_an_op_that_a_gpu_lacks_is_refused_by_name(f, dtype, reason):
    with pytest.raises(NoCudaLowering, match=reason):
        OnCuda(f, np.ones(100, dtype))


def test_a_ufunc_of_scipys_is_refused_by_name():
    erf = pytest.importorskip("scipy.special").erf
    with pytest.raises(NoCudaLowering, match="erf of float64"):
        OnCuda(lambda x: erf(x), np.ones(100))
