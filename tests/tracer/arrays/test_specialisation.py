"""What a trace asks of later calls, and what it leaves open."""

import numpy as np
import pytest

from tests.support.oracle import run_trace, trace_call
from tests.support.snippets import accepts
from tracer.ir.digest import digest
from tracer.ir.expr import Const
from tracer.ir.program import RERUN, Check, Realize
from tracer.ir.walk import statements_in
from tracer.python import trace
from tracer.traces.refusals import Unsupported
from tracer.traces.trace import History


def statements(traced, kind):
    return [s for s in statements_in(traced.program.body) if isinstance(s, kind)]


def stencil(a, b, gain):
    return (a[2:, 1:-1] + a[:-2, 1:-1]) * gain + b


def test_sizes_and_floats_stay_open():
    first = trace_call(stencil, np.ones((12, 14)), np.ones((10, 12)), 2.0)
    args = np.arange(900.0).reshape(30, 30), np.ones((28, 28)), 0.5
    assert digest(first.program) == digest(trace_call(stencil, *args).program)
    np.testing.assert_array_equal(run_trace(first, args), stencil(*args))
    assert not accepts(first, args[0], np.ones((28, 27)), 0.5)
    assert not accepts(first, args[0], np.ones((28, 1)), 0.5)
    assert not accepts(first, np.asfortranarray(args[0]), *args[1:])


def test_extents_that_must_agree_become_one_expression():
    traced = trace_call(stencil, np.ones((12, 14)), np.ones((10, 12)), 2.0)
    domains = {tuple(r.extent for r in s.domain) for s in statements(traced, Realize)}
    assert domains == {traced.program.inputs[1].extents}


def test_extents_that_only_coincide_stay_apart():
    def f(a, b):
        return a * 2, b + 1

    assert accepts(trace_call(f, np.ones(9), np.ones(9)), np.ones(5), np.ones(7))


def test_small_extents_are_constants_in_large_arrays_until_they_vary():
    def f(a):
        return a.sum(axis=1)

    history = History()
    small, first, second = (
        trace(f, (np.ones(shape),), {}, history) for shape in ((5, 3), (5000, 3), (5000, 4))
    )
    widths = [t.program.inputs[0].extents[1] for t in (small, first, second)]
    assert [isinstance(width, Const) for width in widths] == [False, True, False]
    assert not accepts(small, np.ones((5000, 3)))
    assert accepts(second, np.ones((5000, 5)))


def test_subscripts_that_follow_loop_counters_need_no_checks():
    def f(a, b, v):
        for i in range(1, len(a)):
            for j in range(i):
                a[i, j] += (b[i - 1, :j] * v[:j]).sum() + v[-j - 1]

    traced = trace_call(f, np.ones((9, 9)), np.ones((9, 9)), np.ones(9))
    assert not statements(traced, Check)
    assert accepts(traced, np.ones((4, 5)), np.ones((6, 7)), np.ones(8))
    assert not accepts(traced, np.ones((9, 9)), np.ones((9, 9)), np.ones(7))


def test_a_check_reruns_only_if_nothing_visible_can_have_been_written():
    def reads(a, positions):
        scratch = a.copy()
        for p in positions:
            scratch[p] += 1
        return scratch

    def writes_on_an_earlier_turn(a, positions):
        mine, other = a.copy(), a
        for p in positions:
            mine[0] = mine[p]
            mine, other = other, mine

    args = np.ones(4), np.array([0, 1, 2])
    assert {s.failure.code for s in statements(trace_call(reads, *args), Check)} == {RERUN}
    traced = trace_call(writes_on_an_earlier_turn, *args)
    with pytest.raises(IndexError, match="index 9 is out of bounds for axis 0 with size 4"):
        run_trace(traced, (np.ones(4), np.array([0, 1, 9])))
    assert not accepts(traced, np.broadcast_to(np.ones(4), 4), args[1])


def test_overlap_is_guarded_only_where_a_write_makes_it_matter():
    def writes(a, b):
        a += b

    x = np.ones(9)
    assert accepts(trace_call(lambda a, b: a + b, x, x.copy()), x[1:], x[:-1])
    assert not accepts(trace_call(writes, x, x.copy()), x[1:], x[:-1])
    assert trace_call(writes, x[1:], x[:-1]).program.overlaps


def test_an_array_that_overlaps_itself_is_not_written():
    def f(a):
        a += 1

    windows = np.lib.stride_tricks.as_strided(np.ones(20), (5, 4), (16, 8))
    with pytest.raises(Unsupported):
        trace_call(f, windows)
    assert not accepts(trace_call(f, np.ones((5, 9))[:, :4]), windows)


def test_an_error_under_a_branch_is_not_certain():
    def f(a, b):
        return a + b if a[0] > 0 else a

    with pytest.raises(Unsupported) as refusal:
        trace_call(f, -np.ones(3), np.ones(4))
    assert not refusal.value.raises


def test_work_under_one_mask_does_not_compact():
    def f(x, y):
        y[x > 0] += np.sqrt(x[x > 0])
        return x[x > 1].mean()

    traced = trace_call(f, np.arange(9.0), np.ones(9))
    assert all(len(s.domain) <= 1 for s in statements(traced, Realize))
    assert "positions" not in {
        d.func.name for s in statements(traced, Realize) for d in s.definitions
    }


@pytest.mark.parametrize(
    "f", [lambda a, k: np.zeros(k), lambda a, k: a.argsort(k), lambda a, k: np.fft.fft(a, k)]
)
def test_a_bool_is_no_axis_or_length(f):
    with pytest.raises(Unsupported, match="is a bool"):
        trace_call(f, np.ones((2, 2)), True)
