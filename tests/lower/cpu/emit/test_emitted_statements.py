"""Control flow, floating-point flags, storage and tasks."""

import sys
import tracemalloc

import numpy as np
import pytest

from lower.cpu import abi
from lower.loops.ir import (
    Acquire,
    Assign,
    Combine,
    Fetch,
    Lanes,
    Load,
    Memory,
    Poll,
    Register,
    Release,
    Store,
)
from tests.support.machines import (
    array,
    assert_identical,
    each_element,
    kernels_are_cold,
    load,
    program,
    target_named,
)
from tracer.ir import index
from tracer.ir.expr import BOOL, INDEX, Sym, apply, cast, const
from tracer.ir.index import ONE, ZERO, dense_func
from tracer.ir.ops import OPS
from tracer.ir.program import (
    Exit,
    Extern,
    For,
    Hold,
    If,
    Label,
    Leave,
    Let,
    Operand,
    Parallel,
    Quiet,
    Scope,
    Slot,
    Take,
    While,
)
from tracer.ir.routines.table import loop_row, per_element
from tracer.ir.routines.ufuncs import MATMUL

FLOAT = np.dtype(np.float64)
DIVIDE, INVALID = abi.FLAG_BITS["divide"], abi.FLAG_BITS["invalid"]
n, i, j = Sym("n"), Sym("i"), Sym("j")
x, y = Sym("x", FLOAT), Sym("y", FLOAT)
data, out = array("data", FLOAT), array("out", FLOAT)


@pytest.fixture(autouse=True, params=[False, True], ids=["whole", "outlined"])
def either_way(request):
    with kernels_are_cold(request.param):
        yield


def op(name, *operands, dtype=FLOAT):
    args = [const(a, FLOAT) if isinstance(a, int | float) else a for a in operands]
    return apply(OPS[name], args, dtype)


@pytest.mark.parametrize(
    ("machine", "lanes"), [("host", 1), ("host", 2), ("host", 32), ("avx2", 4), ("baseline", 4)]
)
def test_idle_lanes_raise_nothing_and_keep_their_registers(machine, lanes):
    result = Register("result", FLOAT, varying=True)

    def body(position):
        inverse = op("divide", 1, x)
        whole = cast(cast(op("sqrt", op("negative", x)), INDEX), FLOAT)
        negative = If(op("less", x, 0, dtype=BOOL), (Assign(result, op("add", whole, inverse)),))
        positive = Assign(result, op("multiply", op("log2", x), inverse))
        yield Load(x, data, position)
        yield Assign(result, const(7, FLOAT))
        yield If(op("greater", x, 0, dtype=BOOL), (positive,), (negative,))
        yield Fetch(y, result)
        yield Store(out, position, y)

    run = load(program([data, out], [n], each_element(n, lanes, body)), target_named(machine))
    values = np.resize([0, 4, -4, np.nan, 0.5, 0, 0], 70)
    for count in (0, 1, 2, 31, 32, 33, 70):
        got = np.full(70, -1.0)
        assert run([values, got], [count]) == (0, (), 0)
        want = np.where(np.arange(70) < count, np.resize([7, 0.5, 1.75, 7, -2, 7, 7], 70), -1)
        assert_identical(want, got)


def test_an_invariant_division_stays_behind_its_test():
    guarded = If(op("not_equal", x, 0, dtype=BOOL), (Store(out, i, op("divide", 1, x)),))
    run = load(program([out], [n, x], For(i, n, (guarded,))))
    got = np.zeros(3)
    assert run([got], [3, 0.0]) == (0, (), 0)
    run([got], [3, 4.0])
    assert got.tolist() == [0.25] * 3


def test_a_reduction_in_registers():
    total, lane = Register("total", FLOAT, varying=True), Sym("lane")

    def body(position):
        return Load(x, data, position), Fetch(y, total), Assign(total, op("add", x, y))

    start = Lanes(lane, 8, (Assign(total, const(0, FLOAT)),))
    end = Lanes(lane, 8, (Fetch(y, total), Combine(x, OPS["add"], y, 7), Store(out, ZERO, x)))
    for fastmath in (False, True):
        got = np.empty(1)
        loops = program([data, out], [n], start, each_element(n, 8, body), end)
        load(loops, fastmath=fastmath)([np.arange(100.0), got], [45])
        assert got[0] == 990


def test_quiet_drops_only_its_own_errors_on_every_way_out():
    ratio, root, label = op("divide", 1, x), op("sqrt", op("subtract", x, 1)), Label("quiet")
    early = If(index.equal(n, 1), (Store(out, ZERO, op("divide", 2, x)),))
    ways = If(index.equal(n, 2), (Leave(label),)), If(index.equal(n, 3), (Exit(1),))
    quiet = Quiet(frozenset({"divide"}), (Let(y, ratio), Store(out, ZERO, root), *ways))
    again = If(index.equal(n, 4), (Store(out, ZERO, ratio),))
    run = load(program([out], [n, x], early, Scope(label, (quiet, Store(out, ZERO, y), again))))
    flags = [run([np.empty(1)], [way, 0.0])[2] for way in range(5)]
    assert flags == [INVALID, INVALID | DIVIDE, INVALID, INVALID, INVALID | DIVIDE]


def test_while_and_results_of_every_width():
    count, done = Register("count", INDEX, varying=False), Label("done")
    turn = Fetch(i, count), If(index.at_least(i, n), (Leave(done),)), Poll(index.of(100))
    loop = Scope(done, (While((*turn, Assign(count, index.add(i, 3)))),))
    dtypes = [np.dtype(char) for char in "?BeFD"]
    end = Exit(5, tuple(cast(j, dtype) for dtype in dtypes))
    code, values, _ = load(program([], [n], Assign(count, ZERO), loop, Fetch(j, count), end))(
        [], [30_000]
    )
    assert code == 5
    assert values == tuple(np.int64(30_000).astype(dtype) for dtype in dtypes)


def test_a_chain_thousands_deep():
    value, number = n, 5
    for k in range(1500):
        value = index.add(index.mul(op("bitwise_xor", value, index.of(k), dtype=INDEX), 3), 1)
        number = (((number ^ k) * 3 + 1) + 2**63) % 2**64 - 2**63
    assert load(program([], [n], Exit(1, (value,))))([], [5])[1] == (number,)


def test_slots_keep_storage_alive_and_every_exit_releases_it():
    slot = Slot("current")
    old, new, last = (dense_func(name, FLOAT, [n]) for name in ("old", "new", "last"))
    step = For(j, n, (Load(x, old, j), Store(new, j, op("add", x, 1))))
    turn = Take(old, slot), Acquire(new, n, Memory.RESULT), step, Hold(slot, new, ZERO)
    turns = Sym("turns")
    loop = For(i, turns, (*turn, If(index.equal(i, 7), (Exit(2),))))
    body = Hold(slot, data, ZERO), loop, Take(last, slot), Exit(1, (last,))
    run = load(program([data], [n, turns], *body))
    start = np.zeros(100_000)
    references = sys.getrefcount(start)
    assert run([start], [start.size, 0])[1][0] is start
    tracemalloc.start()
    try:
        assert_identical(start + 5, run([start], [start.size, 5])[1][0])
        assert run([start], [start.size, 20])[0] == 2
        assert tracemalloc.get_traced_memory()[0] < start.nbytes
    finally:
        tracemalloc.stop()
    assert sys.getrefcount(start) == references


@pytest.mark.parametrize("memory", [Memory.HEAP, Memory.RESULT])
@pytest.mark.parametrize("size", [2**29, 2**31, 2**32, 2**32 + 1])
def test_a_size_that_wraps_round_is_a_memory_error(size, memory):
    square = dense_func("square", np.dtype(np.uint8), [index.mul(n, n)])
    run = load(program([], [n], Acquire(square, square.extents[0], memory)))
    with pytest.raises(MemoryError):
        run([], [size])


def test_a_size_that_wrapped_round_earlier_is_a_memory_error():
    square = dense_func("square", FLOAT, [n, n])
    run = load(program([], [n], Let(j, index.mul(n, n)), Acquire(square, j, Memory.HEAP)))
    with pytest.raises(MemoryError):
        run([], [2**32])


@pytest.mark.parametrize(("rows", "width"), [(0, 5), (1, 3), (3, 64), (3, 65), (500, 700)])
def test_tasks_see_outer_values_and_have_their_own_scratch(rows, width):
    scratch, height = dense_func("scratch", FLOAT, [n]), Sym("height")
    scale, factor = Register("scale", FLOAT, varying=False), Sym("factor", FLOAT)
    at = index.add(index.mul(i, n), j)
    body = (
        Acquire(scratch, n, Memory.HEAP),
        Fetch(factor, scale),
        For(j, n, (Load(x, data, at), Store(scratch, j, op("divide", factor, x)))),
        For(j, n, (Load(x, scratch, index.sub(n, index.add(j, 1))), Store(data, at, x))),
        Poll(n),
        Release(scratch),
    )
    parallel = Parallel(i, height, body, index.mul(height, n, 20))
    run = load(program([data], [height, n, y], Assign(scale, y), parallel))
    got = np.arange(rows * width)[::-1].reshape(rows, width).astype(float)
    with np.errstate(divide="ignore"):
        want = 3 / got[:, ::-1]
    assert run([got], [rows, width, 3.0]) == (0, (), DIVIDE if rows else 0)
    assert_identical(want, got)


def test_extern_calls_matmul_and_keeps_earlier_flags():
    def matrices(func, rows, columns):
        extents, strides = (2, rows, columns), (rows * columns, columns, 1)
        return Operand(func, ZERO, tuple(map(index.of, extents)), tuple(map(index.of, strides)))

    product = Extern(MATMUL, (matrices(data, 3, 4), matrices(data, 4, 5), matrices(out, 3, 5)))
    tail = Operand(out, index.of(30), (index.of(4),), (ONE,))
    absolute = Extern(
        loop_row("ufuncs.absolute", np.absolute, cost=per_element(1), is_reentrant=True),
        (Operand(data, ONE, (index.of(4),), (index.of(2),)), tail),
    )
    run = load(program([data, out], [x], Let(y, op("divide", 1, x)), product, absolute))
    values, got = np.arange(40.0) - 9, np.empty(34)
    assert run([values, got], [0.0]) == (0, (), DIVIDE)
    want = values[:24].reshape(2, 3, 4) @ values.reshape(2, 4, 5)
    assert_identical(np.concatenate([want.ravel(), abs(values[1:9:2])]), got)
