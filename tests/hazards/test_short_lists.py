"""An array made from a list has the dtype and shape of the items that are there, if any."""

import numpy as np

from tests.support.hazards.calls import compiled_for, right_for

X = np.random.default_rng(0).normal(size=40)
NONE = -abs(X)
TABLE = np.outer(X, np.arange(1.0, 12.0))


@compiled_for(X, NONE, exact=True)
def test_no_hits_after_a_write(x):
    x *= 2
    return np.array([i for i in range(len(x)) if x[i] > 0])


@compiled_for(X, NONE, abs(X), exact=True)
def test_several_lists_of_which_any_may_be_empty(x):
    rises, falls, pairs = [], [], []
    for i in range(len(x)):
        (rises if x[i] > 0 else falls).append(i)
        if x[i] > 1:
            pairs.append((i, i + 1))
    return np.array(rises), np.asarray(falls), np.array(pairs)


@compiled_for(TABLE, -abs(TABLE), TABLE.astype(np.float32) * 0, exact=True)
def test_no_rows(x):
    return np.array([row * 2 for row in x if row[0] > 0])


@compiled_for((X, 40), (X, 0), exact=True)
def test_no_turns(x, n):
    return np.array([x * i for i in range(n)]), np.array([i for i in range(n)]) + 1


@compiled_for(X, NONE, exact=True)
def test_uses_that_give_one_type_either_way(x):
    hits = np.array([i for i in range(len(x)) if x[i] > 0])
    for i in hits:
        x[i] = 0
    return len(hits), hits.size, hits.sum() + 1, hits / 2, hits.astype(int)


@compiled_for(X, NONE, exact=True)
def test_a_function_is_given_the_list_itself(x):
    hits = [i for i in range(len(x)) if x[i] > 0]
    return np.sum(hits), np.any(hits), np.array(hits, dtype=np.int32), np.array(hits, float)


@compiled_for(X, exact=True)
def test_a_typed_list_is_empty_in_some_turns(x):
    for i in range(len(x)):
        larger = np.array([j for j in range(i) if x[j] > x[i]], dtype=int)
        x[larger] -= 0.125


@right_for(X, NONE, exact=True)
def test_uses_that_tell_an_empty_list_from_the_rest(x):
    x *= 2
    hits = np.array([i for i in range(len(x)) if x[i] > 0])
    return hits + 1, hits.dtype, x[hits]


@compiled_for(X, exact=True)
def test_hits_are_positions_once_there_are_some(x):
    hits = np.array([i for i in range(len(x)) if x[i] > 0])
    if x[0] > 0:
        hits = hits[::-1]
    return x[hits]


@compiled_for(X, NONE, exact=True)
def test_zeros_that_stay_ints(x):
    excess = [0] * len(x)
    for i in range(len(x)):
        x[i] *= 2
        if x[i] > 0:
            excess[i] = x[i]
    return np.array(excess), np.sum(excess)


@compiled_for(X, NONE, exact=True)
def test_a_table_of_zeros_that_stay_ints(x):
    table = [[0] * len(x) for _ in x]
    for i in range(len(x)):
        if x[i] > 0:
            table[i][i] = x[i]
    return np.array(table)


@right_for(X, NONE, exact=True)
def test_only_the_first_item_which_is_an_int(x):
    x *= 2
    kept = [0]
    for v in x:
        if v > 0:
            kept.append(v)
    return np.array(kept)


@compiled_for(X, NONE, exact=True)
def test_a_stack_that_runs_empty(x):
    stack = [0]
    for i in range(len(x)):
        if x[i] > 0:
            stack.append(i)
        elif stack:
            stack.pop()
    return np.array(stack)
