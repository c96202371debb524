from types import CellType, SimpleNamespace

import numpy as np
import pytest

from tests.support.ir_examples import F64
from tracer.ir.expr import Func, Sym
from tracer.ir.program import Program
from tracer.traces.guards import (
    ArrayInput,
    Disjoint,
    Equals,
    Guards,
    HasKeys,
    HasLength,
    HasType,
    Holds,
    Is,
    Lacks,
    SameObject,
    ScalarInput,
)
from tracer.traces.replay import bind, build
from tracer.traces.results import Call, Constant, Output, Passed, TupleOf
from tracer.traces.sources import Argument, Attribute, CellContents, Item

FIRST, SECOND = Argument(0), Argument(1)
n, step = Sym("n"), Sym("step")
ARRAY = ArrayInput(FIRST, F64, (n,), (step,), True, Func("a", F64, (n,), (step,)))
x = np.zeros(8)


def passes(guard, *args):
    return bind(Guards(len(args), (), (guard,)), args, {}) is not None


@pytest.mark.parametrize(
    ("guard", "good", "bad"),
    [
        (Is(FIRST, None), None, [0]),
        (HasType(FIRST, int), 1, [True]),
        (Equals(FIRST, 0.0), 0.0, [-0.0, 0, np.float64(0)]),
        (Equals(FIRST, float("nan")), float("nan"), [1.0]),
        (HasLength(FIRST, 1), [0], [[]]),
        (HasKeys(FIRST, ("a", 1)), {"a": 0, 1: 0}, [{1: 0, "a": 0}, {"a": 0, 1.0: 0}]),
        (Lacks(FIRST, "len"), {}, [{"len": 0}]),
        (Is(Attribute(FIRST, "dx"), None), SimpleNamespace(dx=None), [SimpleNamespace()]),
        (Is(Item(FIRST, 0), None), [None], [[], {}]),
        (ScalarInput(FIRST, int, n), -(2**63), [2**63, True, 1.0]),
        (Holds((FIRST,), str.isupper), "A", ["a"]),
        (
            ARRAY,
            x[::-2],
            [
                x.astype(">f8"),
                x.reshape(2, 4),
                x.view(np.recarray),
                np.broadcast_to(x, 8),
                np.zeros(17, "u1")[1:].view("f8"),
            ],
        ),
    ],
)
def test_guards(guard, good, bad):
    assert passes(guard, good)
    assert not any(passes(guard, value) for value in bad)


def test_guards_on_pairs_cells_and_keywords():
    assert passes(Disjoint(FIRST, SECOND), x[:4], x[4:])
    assert not passes(Disjoint(FIRST, SECOND), x[::2], x[1::2])
    assert not passes(SameObject(FIRST, SECOND, False), x, x)
    assert not passes(Is(CellContents(CellType()), None))
    assert bind(Guards(0, ("a", "b"), ()), (), {"b": 1, "a": 2}) is None


def test_an_array_binds_its_extents_and_strides_in_elements():
    view, program = x[::-2], Program((ARRAY.func,), (step, n), ())
    binding = bind(Guards(0, ("a",), (ARRAY,)), (), {"a": view})
    assert binding.inputs(program)[0] is view
    assert binding.parameters(program) == [-2, 4]


def test_each_result_is_built_once():
    made = Call(np.full, (Constant(2), Output(0, float)))
    result_expr = TupleOf((made, made, Passed(FIRST), Output(0, float)))
    a, b, passed, number = build(result_expr, [np.float64(3)], bind(Guards(1, (), ()), (x,), {}))
    assert a is b
    assert passed is x
    assert (a.tolist(), type(number)) == ([3, 3], float)
