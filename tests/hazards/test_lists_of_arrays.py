"""A list that grows in a loop refers to its arrays, as Python's does."""

import tracemalloc

import numpy as np
import pytest

import accel
from tests.support.hazards.calls import compiled_for, right_for
from tests.support.oracle import trace_call
from tracer.ir.program import HoldItem
from tracer.ir.walk import statements_in

TABLE = np.random.default_rng(0).uniform(0.5, 2.0, (40, 11))
X = TABLE[:, 0].copy()
WIDE = np.tile(TABLE, 8)
FROZEN = TABLE.copy()
FROZEN.flags.writeable = False


@compiled_for(TABLE, TABLE.T, TABLE[::-1, ::2], FROZEN, TABLE * 0, exact=True)
def test_returned_rows_are_views_of_the_argument(x):
    return [row for row in x if row[0] > 1]


@compiled_for(TABLE, TABLE * 0, exact=True)
def test_a_returned_item_is_a_view_of_a_temporary(x):
    doubled = x * 2
    return [row[::-2] for row in doubled if row[0] > 2][-1], doubled


@compiled_for(TABLE, FROZEN, exact=True)
def test_a_write_through_the_list_reaches_the_argument(x):
    rows = [row for row in x if row[0] > 1]
    for k in range(1, len(rows)):
        rows[k] += rows[k - 1]
    rows[0][:] = 0


@compiled_for(X, exact=True)
def test_an_array_is_written_after_it_was_appended(x):
    seen = []
    for _ in range(len(x)):
        x += 1
        seen.append(x)
    return np.array(seen), seen[0] * 1, seen


@compiled_for((X, 40), (X, 1), (X, 0), exact=True)
def test_the_first_item_is_the_argument_itself(x, n):
    history = [x]
    for _ in range(n):
        history.append(history[-1] / 2)
    return history[0], history[-1], history


@compiled_for((X, 40), (X, 0), exact=True)
def test_the_last_item_alone(x, n):
    history = [x]
    for _ in range(n):
        history.append(history[-1] / 2)
    return history[-1]


@compiled_for(X, exact=True)
def test_one_array_twice_and_under_another_name(x):
    kept = []
    for _ in range(len(x)):
        x = x / 2
        kept.extend([x, x])
    kept[0][0] = 9
    return x, (kept, kept[::-3])


@compiled_for(X, exact=True)
def test_items_of_different_lengths(x):
    heads = [x[: i % 7] * i for i in range(len(x))]
    total = 0.0
    for head in heads:
        total += head.max(initial=0)
    return total, heads[9], np.concatenate(heads), np.hstack(heads[3:])


@compiled_for(X, X[:1], exact=True)
def test_stacking_items_of_different_lengths_raises(x):
    heads = [x[:i] for i in range(len(x))]
    heads[-1][:] = 0
    return np.array(heads)


@compiled_for(TABLE, exact=True)
def test_items_keep_their_memory_order(x):
    kept = []
    for i in range(len(x)):
        kept.append(x[:3].T * i)
    return kept, np.array(kept)


@compiled_for(TABLE, exact=True)
def test_joining_references(x):
    rows = [row for row in x if row[0] > 1]
    x *= 2
    return np.vstack(rows), np.stack(rows), np.stack(rows, 1), np.column_stack(rows)


@compiled_for(TABLE + 1j * TABLE[::-1], exact=True)
def test_parts_of_complex_numbers(z):
    parts = [row.imag for row in z if row[0].real > 1]
    parts[1][:] = 0
    return parts


@compiled_for(X, exact=True)
def test_a_stack_of_arrays(x):
    stack, total = [x], x * 0
    for i in range(len(x)):
        stack.append(stack[-1] + i)
        if x[i] > 1.4:
            total += stack.pop()
        stack[len(stack) // 2] = total
    return stack


@compiled_for(TABLE, exact=True)
def test_a_sliding_window_of_arrays(x):
    window = [x[0] * 0]
    for row in x:
        window.append(window[0] + row)
        if len(window) > 3:
            window.pop(0)
    return window


@right_for(TABLE, exact=True)
def test_writes_through_a_list_are_undone(x):
    for row in [row for row in x if row[0] > 1]:
        row *= 2
    return 3 ** int(x[0, 0] * 100)


@compiled_for(TABLE, exact=True)
def test_a_list_for_each_turn(x):
    for i in range(len(x)):
        others = [row for row in x[:i] if row[0] > x[i, 0]]
        for row in others:
            row[1:] -= x[i, 1:] / 64


@compiled_for(TABLE)
def test_an_item_has_its_own_strides(x):
    columns = [x[:, i % 11] for i in range(len(x))]
    return np.array(columns), columns[3].strides, columns[3].flags.c_contiguous


@right_for(TABLE)
def test_an_item_crosses_a_break(x):
    first = [row for row in x if row[0] > 1][0]
    print(end="")
    first[:] = 0


@right_for(TABLE)
def test_a_list_crosses_a_break(x):
    rows = [row for row in x if row[0] > 1]
    print(end="")
    rows[1].sort()
    return rows


@right_for((X, 40), (X, 0))
def test_is_on_items(x, n):
    history = [x]
    for _ in range(n):
        history.append(history[-1] * 2)
    return history[0] is x, history[-1] is history[-1], history[-1] is x


@right_for(X)
def test_one_view_many_times(x):
    tail = x[1:]
    return [tail for _ in x]


@right_for(TABLE)
def test_a_view_leaves_in_a_list_and_alone(x):
    rows = [row for row in x]
    return rows, rows[0]


@right_for(TABLE)
def test_a_view_is_in_a_list_and_a_variable(x):
    rows = []
    for row in x:
        rows.append(row)
    return rows, row


@right_for(TABLE[:5], TABLE)
def test_the_last_view_leaves_in_a_short_list_and_alone(x):
    rows = [row for row in x if row[0] > 1]
    return rows[-1], rows


@compiled_for(TABLE, TABLE * 0, exact=True)
def test_one_view_in_two_variables(x):
    best = first = x[0]
    for row in x:
        if row[0] > best[0]:
            best = row
        last = row
    return best, first, last, row, x[-1]


@compiled_for((X, 40), (X, 41), exact=True)
def test_like_views_of_two_arrays_are_swapped(x, n):
    u, v = x[1:], (x * 2)[1:]
    for _ in range(n):
        u, v = v, u
    return u, v


@right_for(TABLE)
def test_lists_of_views_in_a_list(x):
    groups = []
    for i in range(len(x)):
        groups.append([row for row in x])
        groups[-1][0][0] = i
    return np.array(groups)


@compiled_for(WIDE, WIDE * 0, exact=True)
def test_long_rows_of_which_there_may_be_none(x):
    return np.array([row[5:] for row in x if row[0] > 1])


def holds_references(f, *args):
    return any(isinstance(s, HoldItem) for s in statements_in(trace_call(f, *args).program.body))


@pytest.mark.parametrize("use", [np.array, lambda rows: rows[-1], sum])
def test_new_arrays_that_nothing_else_sees_are_packed(use):
    assert not holds_references(lambda x: use([x * v for v in x]), X)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sum([row[1:] for row in x]),
        lambda x: np.array([row for row in x if row[0] > 1]),
        lambda x: np.concatenate([row[i:] for i, row in enumerate(x)]),
        lambda x: np.array([row for row in x][:3]),
    ],
)
def test_views_are_not_copied(f):
    assert holds_references(f, WIDE)


def test_large_arrays_are_not_copied_again_as_their_list_grows():
    assert holds_references(lambda x: sum([row * 2 for row in x if row[0] > 1]), WIDE)


def test_a_list_lets_go_of_its_arrays():
    f = accel.kernel(lambda x: [x * v for v in x], strict=True)
    f(X)
    tracemalloc.start()
    try:
        for _ in range(100):
            f(X)
        assert tracemalloc.get_traced_memory()[0] < 10 * X.nbytes * len(X)
    finally:
        tracemalloc.stop()
