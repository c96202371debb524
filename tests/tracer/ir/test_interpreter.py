import warnings

import numpy as np
import pytest

from tests.support.ir_examples import F64, define, i0, i1, number, op, row_sums, vector
from tracer.ir import index
from tracer.ir.expr import INDEX, Func, Sym, cast, choose, read
from tracer.ir.index import ONE, ZERO, dense_func
from tracer.ir.interpreter import InvalidProgram, run
from tracer.ir.ops import OPS
from tracer.ir.program import (
    MISS,
    Allocate,
    Check,
    Definition,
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
    Program,
    Quiet,
    Range,
    Realize,
    Scope,
    Slot,
    Take,
    While,
)
from tracer.ir.routines.ufuncs import MATMUL
from tracer.ir.verifier import verify


def run_on(array, a, n, *body):
    program = Program((a,), (n,), (*body, Exit(0, (a,))))
    verify(program)
    return run(program, [array], [len(array)])


def test_a_reduction_gives_an_array_that_owns_its_data():
    x = np.arange(15.0).reshape(5, 3)
    code, (out,) = run(row_sums(), [x], [5, 3])
    assert (code, out.tolist(), out.flags.owndata) == (0, [6.0, 24.0], True)


def test_an_unmet_requirement_is_a_miss():
    assert run(row_sums(), [np.ones((2, 3))], [2, 3]) == (MISS, ())


def test_reads_come_before_writes_across_definitions():
    a, n = vector()
    mirror = index.sub(index.sub(n, 1), i0)
    swap = Definition(a, (i0,), read(a, [mirror])), Definition(a, (mirror,), read(a, [i0]))
    x = np.arange(5.0)
    _, (out,) = run_on(x, a, n, Realize((Range(i0, index.quotient(n, 2)),), swap))
    assert out is x
    assert x.tolist() == [4, 3, 2, 1, 0]


def test_the_last_point_wins_and_a_scatter_keeps_its_order():
    a, n = vector()
    x = np.array([1.0, 2.0, 3.0])
    run_on(x, a, n, define(a, [n], [0], read(a, [i0])))
    assert x[0] == 3
    x = np.array([1.0, 1e16, -1e16])
    first = index.minimum(i0, 0)
    run_on(x, a, n, define(a, [2], [first], read(a, [index.add(i0, 1)]), combine=OPS["add"]))
    assert x[0] == (1.0 + 1e16) - 1e16


def test_only_chosen_points_are_evaluated():
    a, n = vector()
    has_next, after = index.less(index.add(i0, 1), n), read(a, [index.add(i0, 1)])
    x = np.arange(4.0)
    run_on(x, a, n, define(a, [n], [i0], choose(has_next, after, number(9))))
    assert x.tolist() == [1, 2, 3, 9]
    run_on(x, a, n, define(a, [n], [i0], after, where=has_next))
    assert x.tolist() == [2, 3, 9, 9]


@pytest.mark.parametrize("shift", [-1, 1])
def test_reads_and_writes_out_of_range_are_caught(shift):
    a, n = vector()
    outside = index.add(i0, shift)
    for wrong in define(a, [n], [i0], read(a, [outside])), define(a, [n], [outside], number(0)):
        with pytest.raises(InvalidProgram, match="outside 0 to 3"):
            run_on(np.ones(4), a, n, wrong)


def test_negative_strides():
    n, step = Sym("n"), Sym("step")
    a, x = Func("a", F64, (n,), (step,)), np.zeros(6)
    program = Program((a,), (n, step), (define(a, [n], [i0], cast(i0, F64)), Exit(0)))
    run(program, [x[::-2]], [3, -2])
    assert x.tolist() == [0, 2, 0, 1, 0, 0]


@pytest.mark.parametrize("columns", [0, 3])
def test_initial_replaces_the_poison_of_new_storage(columns):
    a, n = vector()
    b = dense_func("b", F64, [n])
    sums = define(b, [2, columns], [i0], read(a, [i1]), combine=OPS["add"], initial=number(10))
    _, (out,) = run_on(np.ones(3), a, n, Allocate(b), sums, Exit(0, (b,)))
    np.testing.assert_array_equal(out, [10 + columns, 10 + columns, np.nan])


def test_a_slot_shares_storage_and_is_kept_inside_it():
    a, n = vector()
    slot, tail = Slot("s"), dense_func("tail", F64, [n])
    held = Hold(slot, a, ONE), Take(tail, slot)
    x = np.zeros(3)
    _, (out,) = run_on(x, a, n, *held, define(tail, [], [0], number(7)), Exit(0, (tail,)))
    assert out is x
    assert x.tolist() == [0, 7, 0]
    with pytest.raises(InvalidProgram, match="an address"):
        run_on(x, a, n, *held, define(tail, [n], [i0], number(7)))


def test_loops_end_at_a_leave_or_a_failed_check():
    a, n = vector()
    count, seen, done, k = dense_func("count", INDEX), Sym("seen"), Label("done"), Sym("k")
    turn = (
        Let(seen, read(count)),
        If(index.at_least(seen, 5), (Leave(done),)),
        define(count, [], [], index.add(seen, 2)),
    )
    start = Allocate(count), define(count, [], [], ZERO), Scope(done, (While(turn),))
    fill = Check(index.less(k, 2), Exit(1, (k, read(count)))), define(a, [], [k], number(1))
    x = np.zeros(4)
    assert run_on(x, a, n, *start, For(k, n, fill)) == (1, (2, 6))
    assert x.tolist() == [1, 1, 0, 0]


def test_parallel_turns_that_depend_on_each_other_show_it():
    (a, n), k = vector(), Sym("k")
    x = np.zeros(3)
    run_on(x, a, n, Parallel(k, n, (define(a, [], [0], cast(k, F64)),), n))
    assert x[0] == 0


def test_quiet_drops_only_its_kinds():
    a, n = vector()
    divide = define(a, [n], [i0], op("divide", read(a, [i0]), number(0)))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run_on(np.arange(2.0), a, n, Quiet(frozenset({"divide"}), (divide,)))
    assert [str(w.message).split()[0] for w in caught] == ["invalid"]


def test_extern_calls_the_ufunc_on_windows():
    (a, n), two = vector(), index.of(2)
    b = dense_func("b", F64, [two, two])
    left, right, out = (
        Operand(func, ZERO, (ONE, two, two), (ZERO, *strides))
        for func, strides in ((a, (two, ONE)), (a, (ONE, two)), (b, (two, ONE)))
    )
    x = np.arange(4.0)
    product = Extern(MATMUL, (left, right, out))
    _, (got,) = run_on(x, a, n, Allocate(b), product, Exit(0, (b,)))
    np.testing.assert_array_equal(got, x.reshape(2, 2) @ x.reshape(2, 2).T)


def test_deep_chains_need_no_recursion():
    a, n = vector()
    value = read(a, [i0])
    for k in range(1500):
        value = choose(index.less(i0, k + 2), op("add", value, number(1)), number(0))
    x = np.zeros(3)
    run_on(x, a, n, define(a, [n], [i0], value))
    assert x.tolist() == [1500, 1500, 1499]
