import numpy as np
import pytest

from tests.support.ir_examples import F64, define, i0, number, op, row_sums, vector
from tracer.ir import index
from tracer.ir.expr import INDEX, TRUE, Func, Sym, apply, cast, read
from tracer.ir.index import ONE, ZERO, dense_func
from tracer.ir.ops import OPS
from tracer.ir.program import (
    Allocate,
    Check,
    Exit,
    For,
    Hold,
    If,
    Label,
    Leave,
    Let,
    Parallel,
    Program,
    Quiet,
    Scope,
    Slot,
    Take,
    While,
)
from tracer.ir.verifier import VerificationError, verify

a, n = vector()
b, k, x = dense_func("b", F64, [n]), Sym("k"), Sym("x", F64)
label, slot, first = Label("end"), Slot("s"), read(a, [ZERO])

FAULTS = {
    "not in scope: k": [If(TRUE, (Let(k, n),)), Let(Sym("j"), k)],
    "not in scope: b": [define(b, [n], [i0], first)],
    "not in scope: i0": [define(a, [], [i0], first)],
    "not in scope: end": [Leave(label)],
    "bound while it is in scope": [Let(k, n), For(k, n, ())],
    "is int64, not float64": [define(a, [n], [i0], i0)],
    "add cannot give": [Let(x, op("add", first, cast(first, np.dtype("f4"))))],
    "divide cannot give": [Let(k, apply(OPS["divide"], (n, n), INDEX))],
    "Read of a cannot": [Let(x, read(a))],
    "takes 1 indices": [define(a, [], [], first)],
    "cannot combine": [define(a, [n], [0], first, combine=OPS["subtract"])],
    "only a reduction": [define(a, [n], [0], first, initial=number(0))],
    "reads memory": [For(k, cast(first, INDEX), ())],
    "two places": [define(a, [n], [i0], first)] * 2,
    "not dense": [Allocate(Func("gaps", F64, (n,), (index.of(2),)))],
    "never holds": [Take(b, slot)],
    "may exit": [Parallel(k, n, (Check(TRUE, Exit(1)),), n)],
    "leaves a Scope": [Scope(label, (Parallel(k, n, (Leave(label),), n),))],
    "used outside the loop": [Hold(slot, a, ZERO), Parallel(k, n, (Take(b, slot),), n)],
}


@pytest.mark.parametrize("message", FAULTS)
def test_each_fault_is_named(message):
    with pytest.raises(VerificationError, match=message):
        verify(Program((a,), (n,), (*FAULTS[message], Exit(0))))


@pytest.mark.parametrize(
    "last", [If(TRUE, (Exit(0),)), For(k, n, (Exit(0),)), Scope(label, (While((Leave(label),)),))]
)
def test_every_path_must_exit(last):
    with pytest.raises(VerificationError, match="without an Exit"):
        verify(Program((a,), (n,), (last,)))


def test_valid_programs_pass():
    verify(row_sums())
    fortran = Allocate(dense_func("f", F64, [n, ONE, index.add(n, 1)], order=[2, 1, 0]))
    quiet = Quiet(frozenset({"over"}), (Let(x, first),))
    verify(Program((a,), (n,), (fortran, quiet, While((Exit(0, (x,)),)))))
