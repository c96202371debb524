"""A row of the table of routines is all that a new native function needs."""

import ctypes
import pickle

import numpy as np
import pytest

from lower import pipeline
from tests.support.machines import HOST, load
from tracer.ir import interpreter
from tracer.ir.expr import Sym, const, read
from tracer.ir.index import ONE, ZERO, dense_func
from tracer.ir.program import Allocate, Exit, Extern, Operand, Program
from tracer.ir.routines.table import Convention, named, row
from tracer.ir.verifier import verify

FLOAT, BYTE = np.dtype("f8"), np.dtype("i1")


@ctypes.CFUNCTYPE(ctypes.c_double, ctypes.POINTER(ctypes.c_double), ctypes.c_double, ctypes.c_int8)
def advance(state, step, times):
    state[0] += step * times
    return 2 * state[0]


ADVANCE = row(
    "tests.advance",
    Convention.C,
    "uvv=",
    locate=lambda dtypes: ctypes.cast(advance, ctypes.c_void_p).value,
)


def compiled(program, inputs, parameters):
    return load(pipeline.lower(program, HOST).loops)(inputs, parameters)


@pytest.mark.parametrize("run", [interpreter.run, compiled])
def test_a_c_function_takes_values_and_updates_a_state(run):
    state, result, step = dense_func("state", FLOAT, [ONE]), dense_func("r", FLOAT), Sym("x", FLOAT)
    windows = Operand(state, ZERO, (ONE,), (ONE,)), Operand(result, ZERO, (), ())
    calls = [Extern(ADVANCE, (windows[0], step, const(k, BYTE), windows[1])) for k in (-3, 1)]
    program = Program((state,), (step,), (Allocate(result), *calls, Exit(0, (read(result),))))
    verify(program)
    array = np.array([10.0])
    assert tuple(run(program, [array], [np.float64(0.5)])[1]) == (18.0,)
    assert array[0] == 9.0


def test_a_row_is_found_and_stored_by_its_name():
    assert pickle.loads(pickle.dumps(named("lapack.inv"))) is named("lapack.inv")
    for missing in ("lapack.nothing", "nothing.inv"):
        with pytest.raises(LookupError):
            named(missing)
