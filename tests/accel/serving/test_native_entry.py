"""The native entry against `tracer.traces.replay`, on guards and results written by hand."""

import collections
import gc
import pickle
import sys
import types
import weakref
from unittest import mock

import numpy as np
import pytest

from accel.calling.redirect import Redirect
from accel.config import Options
from accel.serving.dispatch import Dispatcher
from accel.serving.float_errors import Reporter
from accel.serving.native import Route
from accel.serving.variants import Compiled, Delegated
from lower.cpu import abi, portable
from lower.cpu.entry import self_test
from tracer.ir.expr import Func, Sym
from tracer.ir.program import Exit, Program
from tracer.traces import replay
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
from tracer.traces.results import Call, Constant, Output, Passed, TupleOf
from tracer.traces.sources import Argument, Attribute, CellContents, Item, KeptObject
from tracer.traces.trace import Trace
from tracer.traces.views import rebuild_view

FIRST, SECOND = Argument(0), Argument(1)
GRID = np.arange(24.0).reshape(4, 6)


def natively(variant):
    """The native entry for this one variant; it returns "miss" for other calls."""
    front = Redirect()
    dispatcher = Dispatcher(lambda *args: "plain", Options(), front)
    dispatcher.variants, dispatcher.last_resort = (variant,), lambda *args, **kwargs: "miss"
    with mock.patch("accel.serving.native.SHORT_CALLS", (0, 0)):
        Route().consider(dispatcher, 0)
    assert isinstance(front.__call__, types.BuiltinFunctionType)
    return front


def array_input(source, dtype="f8", rank=2, writeable=False):
    extents, strides = (tuple(Sym(name) for _ in range(rank)) for name in "ns")
    func = Func("a", np.dtype(dtype), extents, strides)
    return ArrayInput(source, func.dtype, extents, strides, writeable, func)


def scalar_input(kind, dtype):
    return ScalarInput(FIRST, kind, Sym("x", np.dtype(dtype)))


def frozen(array):
    array = array.copy()
    array.flags.writeable = False
    return array


class Sub(np.ndarray):
    pass


VALUES = [
    *(None, True, False, 0, 1, -1, 300, 2**53 + 1, 2**63 - 1, 2**63, -(2**63) - 1, 2**70),
    *(0.0, -0.0, 1.0, float("nan"), 1j, complex(0, -0.0), 0j, "ab", "".join("ab"), "c", b"ab"),
    *(np.True_, np.int8(1), np.float16(1), np.float32(0), np.float32(-0.0), np.float64(1)),
    *(np.complex64(1j), np.complex128(1j), np.dtype("f8"), np.dtype("f4")),
    *([], [1, 2], (1, 2), {}, {"a": 1, "b": 2}, {"b": 2, "a": 1}, {1: 1, 0.0: 2}, {1: 1, -0.0: 2}),
    types.SimpleNamespace(a=1),
    types.SimpleNamespace(a=2),
    np,
    collections.OrderedDict(a=1, b=2),
    *(
        GRID,
        GRID.T,
        GRID[::-1, ::2],
        GRID[0],
        GRID[:0],
        frozen(GRID),
        GRID.view(Sub),
        np.array(1.0),
    ),
    *(GRID.astype(dtype) for dtype in ("f4", ">f8", "i8", "q", "u8", "M8[s]", "O", "c8", "c16")),
    pickle.loads(pickle.dumps(GRID)),
    np.zeros(8 * 24 + 1, "u1")[1:].view("f8").reshape(4, 6),
    np.zeros((2, 2), "c16, f8")["f0"],
]
IS_DICT = HasType(FIRST, dict)
CHECKS = [
    [Is(FIRST, None)],
    [HasType(FIRST, float)],
    *([Equals(FIRST, v)] for v in (1, True, 2**70, 0.0, float("nan"), 0j, "ab", b"ab")),
    *([Equals(FIRST, v)] for v in (np.float32(0), np.complex64(1j), np.dtype("f8"))),
    [HasType(FIRST, list), HasLength(FIRST, 2)],
    [HasType(FIRST, tuple), Equals(Item(FIRST, 1), 2)],
    [HasType(FIRST, list), Equals(Item(FIRST, -1), 2)],
    [IS_DICT, HasKeys(FIRST, ("a", "b"))],
    [IS_DICT, HasKeys(FIRST, (1, 0.0))],
    [IS_DICT, HasKeys(FIRST, ())],
    [IS_DICT, Lacks(FIRST, "a")],
    [IS_DICT, Equals(Item(FIRST, "a"), 1)],
    [Equals(Attribute(FIRST, "a"), 1)],
    [Is(Attribute(FIRST, "exp"), np.exp)],
    [Holds((FIRST,), lambda value: isinstance(value, str) and len(value))],
    *([SameObject(FIRST, KeptObject(GRID), same)] for same in (True, False)),
    *([scalar_input(int, dtype)] for dtype in ("i8", "u8", "u1", "f8")),
    *([scalar_input(k, k)] for k in (bool, float, complex, np.bool_, np.float32, np.complex128)),
    *([array_input(FIRST, dtype)] for dtype in ("f8", "f4", "i8", "c16")),
    [array_input(FIRST, writeable=True)],
    [array_input(FIRST, rank=0)],
]


def test_the_offsets_hold_here():
    assert self_test.passes()


@pytest.mark.parametrize("checks", CHECKS)
def test_guards_agree_with_replay(checks):
    guards = Guards(1, (), tuple(checks))
    enter = natively(Delegated(guards, lambda value: "hit"))
    want = ["hit" if replay.bind(guards, [value], {}) else "miss" for value in VALUES]
    assert "hit" in want
    assert [enter(value) for value in VALUES] == want


def test_overlap_agrees_with_numpy():
    inputs = array_input(FIRST), array_input(SECOND)
    guards = Guards(2, (), (*inputs, Disjoint(FIRST, SECOND)))
    enter = natively(Delegated(guards, lambda a, b: "hit"))
    views = [GRID, GRID[:2], GRID[2:], GRID[:1:-1], GRID[1::-1, ::-1], GRID[2:2], GRID[1:3, 5:]]
    for a in views:
        for b in (*views, GRID.copy()):
            assert (enter(a, b) == "miss") == np.may_share_memory(a, b)


def test_cells_and_code_are_read_at_each_call():
    def helper():
        pass

    cell = types.CellType(1)
    code = Is(Attribute(KeptObject(helper), "__code__"), helper.__code__)
    guards = Guards(0, (), (Equals(CellContents(cell), 1), code))
    enter = natively(Delegated(guards, lambda: "hit"))
    seen = [enter()]
    del cell.cell_contents
    seen.append(enter())
    cell.cell_contents = 1
    seen.append(enter())
    helper.__code__ = (lambda: 0).__code__
    assert [*seen, enter()] == ["hit", "miss", "hit", "miss"]


def test_keywords_must_match_in_order():
    guards = Guards(1, ("ab", "c"), (Equals(Argument(2), 3),))
    enter = natively(Delegated(guards, lambda x, ab, c: x + ab + c))
    assert enter(1, ab=2, c=3) == enter(1, **{"".join("ab"): 2, "c": 3}) == 6
    assert enter(1, c=3, ab=3) == enter(1, 2, 3) == enter(1, ab=2) == enter(1) == "miss"
    assert enter(*range(500)) == enter() == "miss"


def echo(guard, result_expr):
    """A variant whose kernel hands back what the guard bound."""
    is_array = isinstance(guard, ArrayInput)
    inputs = (guard.func,) if is_array else ()
    parameters = guard.extents + guard.strides if is_array else (guard.sym,)
    program = Program(inputs, parameters, (Exit(0, (*inputs, *parameters)),))
    export = """%array = call ptr @accel_export_input(ptr %call, ptr %arguments)
      store ptr %array, ptr %results"""
    cells = f"[{2 * (len(inputs) + len(parameters))} x i64]"
    text = f"""declare ptr @accel_export_input(ptr, ptr)
    define i32 @kernel(ptr %call, ptr %arguments, ptr %results) {{
      %cells = load {cells}, ptr %arguments
      store {cells} %cells, ptr %results
      {export if is_array else ""}
      ret i32 0
    }}"""
    trace = Trace(program, Guards(1, (), (guard,)), (result_expr,))
    executable = portable.load_module(abi.Module(text, ()), program)
    return Compiled(trace, executable, Reporter(echo, trace, Options()), echo)


def portably(variant):
    return lambda *args: variant.run(replay.bind(variant.guards, args, {}), 0)


@pytest.mark.parametrize("entry", [natively, portably])
@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *((True, "?"), (False, "?"), (-(2**63), "i8"), (2**64 - 1, "u8"), (-7, "i1"), (7, "f8")),
        *((-0.0, "f8"), (1.5 - 2j, "c16")),
        *((np.dtype(code).type(3), code) for code in "?bBhHiIlLefdFD"),
    ],
)
def test_numbers_go_in_and_out_unchanged(entry, value, dtype):
    result = entry(echo(scalar_input(type(value), dtype), Output(0, type(value))))(value)
    assert (type(result), repr(result)) == (type(value), repr(value))


def shape_result():
    sizes = TupleOf(tuple(Output(k, int) for k in range(1, 5)))
    listed = Call(list, (sizes,))
    parts = Output(0, np.ndarray), Passed(FIRST), listed, listed, Constant("x"), TupleOf(())
    return TupleOf(parts)


@pytest.mark.parametrize("entry", [natively, portably])
def test_results_keep_identity(entry):
    view = GRID[::-1, ::2]
    output, passed, sizes, again, *rest = entry(echo(array_input(FIRST), shape_result()))(view)
    assert output is passed is view
    assert sizes is again
    assert (sizes, rest) == ([4, 3, -6, 2], ["x", ()])


def test_a_million_calls_leak_nothing():
    def fail(array):
        raise KeyError

    guard = array_input(Item(FIRST, 0))
    succeeding = natively(echo(guard, shape_result()))
    failing = natively(echo(guard, Call(fail, (Output(0, np.ndarray),))))
    # A dtype of its own, since all arrays of the process count towards the usual one's references.
    array, wrong = GRID.astype(np.dtype(GRID.dtype, copy=True)), GRID.astype("f4")

    def calls(count):
        for _ in range(count):
            succeeding([array]), succeeding([wrong]), succeeding([])
            try:  # noqa: SIM105
                failing([array])
            except KeyError:
                pass
        gc.collect()
        return sys.getallocatedblocks(), [sys.getrefcount(x) for x in (array, wrong, array.dtype)]

    blocks, references = calls(100)
    blocks_after, references_after = calls(250_000)
    assert references_after == references
    assert blocks_after - blocks < 100


def test_a_cycle_through_the_entry_is_collected():
    def delegate():
        pass

    delegate.entry = natively(Delegated(Guards(0, (), ()), delegate))
    reference = weakref.ref(delegate)
    del delegate
    gc.collect()
    assert reference() is None


@pytest.mark.filterwarnings("ignore:.*broadcast_arrays")
@pytest.mark.parametrize("writeable", [True, False, None])
def test_a_view_is_the_one_that_python_would_build(writeable):
    warning = np.broadcast_arrays(GRID[0], GRID)[0]
    layouts = [(False, 8, (2, 3), (16, 8)), (False, 16, (), ()), (False, 80, (0,), (8,))]
    for whole, *layout in (*layouts, (True, 0, (1,), (8,))):
        given = (whole, GRID.dtype, *layout, writeable)
        result = Call(rebuild_view, (Passed(FIRST), *map(Constant, given)))
        front = natively(echo(array_input(FIRST), result))
        for owner in GRID.copy(), GRID.T, GRID[1:, ::2], frozen(GRID), warning, GRID[:0]:
            references = sys.getrefcount(owner), sys.getrefcount(GRID)
            want, got = rebuild_view(owner, *given), front(owner)
            assert got.__array_interface__ == want.__array_interface__
            assert got.flags.num == want.flags.num
            assert (got is owner) == (want is owner)
            assert got.base is want.base or not owner.flags.forc
            del want, got
            assert (sys.getrefcount(owner), sys.getrefcount(GRID)) == references
