"""Random chains of operations under random masks: LLVM combines instructions across them."""

from functools import cache

import numpy as np
import pytest

from lower.cpu import abi
from lower.loops.ir import Load, Store
from tests.support.machines import (
    DTYPES,
    array,
    assert_identical,
    each_element,
    load,
    program,
    target_named,
)
from tests.support.operations import EXTREMES, by_numpy, cases_for, random_values, special_values
from tracer.ir import ops
from tracer.ir.expr import BOOL, Sym, apply, const
from tracer.ir.program import If

COUNT = 101


@cache
def definite_cases():
    """Those whose result NumPy defines to the bit on every CPU, whatever the operands."""

    def is_definite(case):
        kind = case.dtypes[0].kind
        if case.op is ops.CAST:
            return kind not in "fc" or case.dtype.kind not in "iu"
        if kind == "c" and case.op.name in ("multiply", "square"):
            return False
        if kind == "f" and case.op.name in (*EXTREMES, "signbit", "copysign"):
            return False
        return case.op.name not in ("power", "bitcast") and not case.uniform

    return [case for dtype in DTYPES for case in cases_for(dtype) if is_definite(case)]


def chain(seed, lanes):
    """A program, its inputs, what the outputs must become, and the flags that it may raise."""
    rng = np.random.default_rng(seed)
    dtypes = {BOOL, *rng.choice(DTYPES, 3)}
    cases = [case for case in definite_cases() if dtypes >= {*case.dtypes, case.dtype}]
    chosen, active = rng.random(COUNT) < 0.7, Sym("active", BOOL)
    inputs, values, flags = {}, [], 0
    for dtype in 2 * sorted(dtypes, key=str):
        data = random_values(dtype, rng, COUNT)
        data[~chosen] = rng.choice(special_values(dtype), COUNT)[~chosen]
        inputs[sym := Sym("x", dtype)] = array("data", dtype), data
        values.append((sym, data[chosen]))

    def operand(dtype):
        if rng.random() < 0.15:
            number = rng.choice(special_values(dtype))
            return const(number, dtype), np.full(chosen.sum(), number)
        recent = [pair for pair in values if pair[0].dtype == dtype][-4:]
        return recent[rng.integers(len(recent))]

    for case in rng.choice(cases, 30):
        args, operands = zip(*map(operand, case.dtypes), strict=True)
        result, raised = by_numpy(case, list(operands))
        values.append((apply(case.op, args, case.dtype), result))
        flags |= raised
    outputs = [(array("out", e.dtype), e, want) for e, want in values[-12:]]
    mask, n = array("mask", BOOL), Sym("n")

    def body(position):
        yield from (Load(sym, func, position) for sym, (func, _) in inputs.items())
        yield Load(active, mask, position)
        yield If(active, tuple(Store(func, position, e) for func, e, _ in outputs))

    funcs = [mask, *(func for func, _ in inputs.values()), *(func for func, _, _ in outputs)]
    loops = program(funcs, [n], each_element(n, lanes, body))
    return loops, [chosen, *(x for _, x in inputs.values())], [x for _, _, x in outputs], flags


def check_chain(seed, target):
    loops, inputs, wanted, allowed = chain(seed, 2 ** (seed % 7))
    outputs = [np.zeros(COUNT, want.dtype) for want in wanted]
    _, _, flags = load(loops, target)([*inputs, *outputs], [COUNT])
    for want, got in zip(wanted, outputs, strict=True):
        assert_identical(want, got[inputs[0]], seed)
        assert not got[~inputs[0]].any()
    assert not flags & ~allowed & ~abi.FLAG_BITS["under"], (seed, flags, allowed)


@pytest.mark.parametrize("seed", range(14))
@pytest.mark.parametrize("machine", ["host", "avx2", "baseline"])
def test_chains_match_numpy_and_raise_no_flag_of_their_own(machine, seed):
    check_chain(seed, target_named(machine))
