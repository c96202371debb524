"""Every row of the op table, on every dtype that it accepts, against NumPy."""

import numpy as np
import pytest

from lower.c import emit
from tests.support import operations as inline
from tests.support.c_builds import load
from tests.support.machines import DTYPES, HOST, assert_identical
from tests.support.operations import Case, batch, random_values, special_values
from tracer.ir import ops
from tracer.ir.ops import OPS

SEVERAL_RESULTS = [ops.op_for(ufunc, k) for ufunc in (np.divmod, np.modf, np.frexp) for k in (0, 1)]
EXACT = {"nextafter", "spacing", "ldexp", "sqrt", *inline.DIVISIONS}
MOST_ULP = 4


def cases_for(dtype):
    cases = dict.fromkeys(inline.cases_for(dtype))
    for op in (*OPS.values(), *SEVERAL_RESULTS):
        for types in op.ufunc.types:
            operands, results = (tuple(map(np.dtype, side)) for side in types.split("->"))
            if operands[0] == dtype and all(d in DTYPES for d in (*operands, *results)):
                cases[Case(op, operands, results[op.output])] = None
    return [case for case in cases if not case.uniform]


def operands_for(case):
    rng = np.random.default_rng(1)
    choices = [special_values(dtype) for dtype in case.dtypes]
    grids = np.meshgrid(*choices)
    operands = [
        np.concatenate([grid.ravel(), random_values(grid.dtype, rng, 300)]) for grid in grids
    ]
    if case.constant is not None:
        operands[-1][:] = case.constant
    if case.op.name == "power" and case.dtype.kind == "i":
        operands[1] = np.maximum(operands[1], 0)
    return operands


def is_exact(case):
    kind = case.dtypes[0].kind
    if kind not in "fc" or case.op in SEVERAL_RESULTS:
        return True
    if kind == "c" and case.op.name in ("absolute", "sign", "sqrt"):
        return False
    return case.op.cost < OPS["exp"].cost or case.op.name in EXACT


def check(case, operands, want, got):
    name, kind = case.op.name, case.dtypes[0].kind
    kept = slice(None)
    if case.op is ops.CAST and kind in "fc" and case.dtype.kind in "iu":
        kept = inline.is_valid_cast(operands[0], case.dtype)
    elif name == "reciprocal" and kind in "iu":
        kept = operands[0] != 0  # NumPy casts an infinity
    elif name in inline.EXTREMES and kind == "f":
        want, got = want + 0, got + 0  # the sign of a zero is left open
    elif not is_exact(case):
        error = np.abs(want.astype(complex) - got)
        kept = ~(error <= MOST_ULP * np.spacing(np.abs(want))) | (want == 0)
    assert_identical(want[kept], got[kept], (str(case), [x[kept] for x in operands]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_operations_match_numpy(dtype):
    cases = cases_for(dtype)
    loops, keys = batch(cases, 2)
    run = load(emit(loops, HOST), loops)
    unused = {key: np.empty(0, key[1]) for key in keys}
    for which, case in enumerate(cases):
        with np.errstate(all="ignore"):
            operands = operands_for(case)
            want = ops.evaluate(case.op, operands, case.dtype)
            got = np.empty_like(want)
            arrays = unused | {(k, x.dtype): x for k, x in enumerate(operands)}
            arrays["out", got.dtype] = got
            assert run([arrays[key] for key in keys], [which, len(got)]) == (0, ())
            check(case, operands, want, got)


def test_every_half_and_every_tie_between_two():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    ordered = halves[:0x7C00].astype(np.float64)
    ties = np.append((ordered[:-1] + ordered[1:]) / 2, 65520.0)
    doubles = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    for x, goal in (halves, doubles.dtype), (doubles, halves.dtype):
        loops, _ = batch([Case(ops.CAST, (x.dtype,), goal)], 1)
        got = np.empty(len(x), goal)
        load(emit(loops, HOST), loops)([x, got], [0, len(x)])
        with np.errstate(all="ignore"):
            assert_identical(x.astype(goal), got)
