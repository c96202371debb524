"""Every expansion, carried down to ops that have none, in the interpreter and against NumPy."""

import numpy as np
import pytest

from tests.support.machines import DTYPES, assert_identical
from tests.support.operations import EXTREMES, random_values, special_values
from tracer.ir import index, interpreter, ops
from tracer.ir.expansions import expand
from tracer.ir.expr import BOOL, Apply, Const, Sym, apply, cast, choose, const, read
from tracer.ir.ops import OPS
from tracer.ir.program import Definition, Exit, Program, Range, Realize
from tracer.ir.rewrite import postorder

MOST_ULP = 4


def expanded(op, args, dtypes, dtype):
    constants = [[a.value if isinstance(a, Const) else None] for a in args]
    expansion = expand(op, dtypes, constants)
    if expansion is None:
        return apply(op, args, dtype)
    args = [cast(a, held.dtype) for a, held in zip(args, expansion.parameters, strict=True)]
    result = expansion.compute(args, lambda c: c, expanded, lambda c, x, y: choose(c, x(), y()))
    return cast(result, dtype)


def interpreted(op, operands, dtype):
    """An operand that is a scalar becomes a constant."""
    arrays = [x for x in operands if x.ndim] + [np.empty(len(operands[0]), dtype)]
    axis, extent = index.AXES[0], index.of(len(arrays[0]))
    funcs = [index.dense_func("a", x.dtype, [extent]) for x in arrays]
    args = [read(func, [axis]) for func in funcs[:-1]]
    args += [const(x, x.dtype) for x in operands if not x.ndim]
    value = expanded(op, args, [x.dtype for x in operands], dtype)
    store = Realize((Range(axis, extent),), (Definition(funcs[-1], (axis,), value),))
    interpreter.run(Program(tuple(funcs), (), (store, Exit(0))), arrays, [])
    return arrays[-1]


def cases_for(dtype):
    for op in OPS.values():
        for types in op.ufunc.types:
            operands, results = (tuple(map(np.dtype, side)) for side in types.split("->"))
            if operands[0] == dtype and set(operands) <= set(DTYPES):
                yield op, operands, results[0]
    if dtype.kind in "iu":
        yield from ((op, (dtype,) * 2, BOOL) for op in (ops.ADD_OVERFLOWS, ops.SUBTRACT_OVERFLOWS))


def hard_complex_values(dtype, rng):
    """On the axes and the cuts, near the branch points, and where a step might overflow."""
    limits = np.finfo(dtype)
    sizes = [0, limits.tiny, 1e-9, 0.5, 1 - limits.eps, 1, 1 + limits.eps, 2, 25, 1e9]
    sizes += [np.log(limits.max) + 0.2, limits.max, np.inf]
    parts = np.array([*sizes, *(-float(x) for x in sizes), np.nan], limits.dtype)
    grid = ops.evaluate(ops.COMPLEX, [x.ravel() for x in np.meshgrid(parts, parts)], dtype)
    near = [[1, 1j] @ rng.standard_normal((2, 300)) * size for size in (0.01, 1, 10)]
    return np.concatenate([grid, *near, near[0] + 1, near[0] + 1j]).astype(dtype)


def operands_for(dtypes):
    rng = np.random.default_rng(1)
    grids = np.meshgrid(*map(special_values, dtypes))
    operands = [np.concatenate([x.ravel(), random_values(x.dtype, rng)]) for x in grids]
    if len(dtypes) == 1 and dtypes[0].kind == "c":
        return [np.concatenate([*operands, hard_complex_values(dtypes[0], rng)])]
    return operands


def assert_close(want, got, operands, name):
    """By the norm. Whatever is not finite is the same, and so is the side of a branch cut."""
    limits = np.finfo(want.dtype)
    finite = [np.where(np.isfinite(part), part / 2, 0) for part in (want.real, want.imag)]
    slack = 2 * MOST_ULP * limits.eps * np.hypot(*finite) + MOST_ULP * limits.smallest_subnormal
    if name.startswith("logaddexp"):  # its two terms may cancel
        slack = slack + limits.eps
    right = True
    for a, b in (want.real, got.real), (want.imag, got.imag):
        right &= (a == b) | (np.isnan(a) & np.isnan(b)) | (np.abs(a - b) <= slack)
        right &= ~((a == 0) & (b == 0) & np.isfinite(operands[0])) | (
            np.signbit(a) == np.signbit(b)
        )
    wrong = np.flatnonzero(~right)[:5]
    assert not wrong.size, (name, [x[wrong] for x in operands], want[wrong], got[wrong])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_expansions_match_numpy(dtype):
    cases = [case for case in cases_for(dtype) if expand(*case[:2])]
    assert cases
    for op, dtypes, result in cases:
        with np.errstate(all="ignore"):
            operands = operands_for(dtypes)
            want, got = ops.evaluate(op, operands, result), interpreted(op, operands, result)
            if op.name in EXTREMES and dtype.kind == "f":
                want, got = want + 0, got + 0  # the sign of a zero is left open
            uses_routines = dtype.kind == "c" or (dtype.kind == "f" and op.cost > OPS["exp"].cost)
            if uses_routines and not expand(op, dtypes, emulate=False):
                assert_close(want, got, operands, op.name)
            else:
                assert_identical(want, got, op.name)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 7, 99, -1, -2, -64])
@pytest.mark.parametrize("char", "FD")
def test_a_constant_whole_power_is_products_alone(char, exponent):
    dtype = np.dtype(char)
    value = expanded(OPS["power"], [Sym("z", dtype), const(exponent, dtype)], [dtype] * 2, dtype)
    assert ops.COMPLEX_POWER not in [e.op for e in postorder([value]) if isinstance(e, Apply)]
    with np.errstate(all="ignore"):
        operands = [*operands_for([dtype]), dtype.type(exponent)]
        want = np.power(operands[0], np.full_like(*operands))
        assert_identical(want, interpreted(OPS["power"], operands, dtype))


@pytest.mark.parametrize(
    ("name", "char"),
    [
        ("divide", "D"),
        ("multiply", "D"),
        ("maximum", "d"),
        ("floor_divide", "b"),
        ("remainder", "l"),
    ],
)
def test_folding_a_constant_operand_changes_nothing(name, char):
    op, dtype = OPS[name], np.dtype(char)
    with np.errstate(all="ignore"):
        (x,) = operands_for([dtype])
        for y in special_values(dtype):
            want, got = op.ufunc(x, np.full_like(x, y)), interpreted(op, [x, y], dtype)
            assert_identical(*((want + 0, got + 0) if name == "maximum" else (want, got)), y)
