"""Lists that are indexed at run time keep each number's type, and each row's identity."""

import itertools

import numpy as np
import pytest

from tests.support.hazards.calls import compiled_for, right_for
from tests.support.walking import agrees

X = np.random.default_rng(0).normal(size=40)
INTS = np.random.default_rng(1).integers(0, 9, 40)
SPECIAL = np.resize([np.nan, np.inf, 1e300, -0.0, -1.0], 40)


@compiled_for(X, X.astype(np.float32), INTS, -abs(X), SPECIAL, exact=True)
def test_python_zeros_among_numpy_numbers(x):
    best = [0] * (len(x) + 1)
    for i in range(len(x)):
        best[i + 1] = max(best[i], x[i])
    return best, best[-1]


@compiled_for(X.astype(np.float32), INTS.astype(np.int8), exact=True)
def test_each_item_promotes_by_its_own_type(x):
    items = [0.1]
    for i in range(len(x)):
        items.append(x[i] if i % 3 else items[-1] * 3)
    return items, items.pop() * np.float32(0.1), items[1:5]


@right_for(X, -abs(X), exact=True)
def test_the_dtype_of_an_array_follows_the_items_present(x):
    kept = [0] * len(x)
    for i in range(len(x)):
        if x[i] > 0:
            kept[i] = x[i]
    return np.array(kept)


@right_for((X, 7), (X, 2**53 + 1), exact=True)
def test_a_huge_int_among_floats(x, big):
    items = [0.5] * len(x)
    for i in range(0, len(x), 2):
        items[i] = big + i
    return items


@compiled_for((INTS, INTS[::-1][:33]), (INTS, INTS[:3]), exact=True)
def test_a_table_of_lists(a, b):
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i, x in enumerate(a):
        above, row = table[i], table[i + 1]
        for j, y in enumerate(b):
            row[j + 1] = above[j] + x if x == y else max(above[j + 1], row[j])
    return table, np.array(table), table[-1][-1], table[2][:]


@compiled_for(X, exact=True)
def test_a_table_of_comprehensions(x):
    n = len(x)
    table = [[0.0 if i == j else x[i] - x[j] for j in range(n)] for i in range(n)]
    for k, i, j in itertools.product(range(n), repeat=3):
        table[i][j] = min(table[i][j], abs(table[i][k]) + table[k][j])
    return [sum(row) for row in table]


@right_for(X)
def test_one_row_in_a_table_many_times(x):
    row, table = [0.0] * len(x), []
    for _ in range(len(x)):
        table.append(row)
    for i in range(len(x)):
        table[i][i] = x[i]
    return table[0][-1], table[1][-1]


@right_for(X)
def test_a_row_is_written_after_its_table_grew(x):
    table = [[0.0] * len(x)]
    for i in range(len(x)):
        table.append([1.0] * len(x))
        if i == 0:
            first = table[i]
        first[i] = x[i]
    return table


@pytest.mark.parametrize(
    "use",
    [
        lambda table: [row for row in table],
        lambda table: table[1].reverse(),
        lambda table: table[1].append(1.0),
        lambda table: table[1].pop(),
        lambda table: table[:2],
        lambda table: (table, table[1]),
        lambda table: (table[1], table[1]),
        lambda table: table[1] is table[1],
    ],
)
def test_rows_become_lists_of_their_own_where_views_will_not_do(use):
    def f(x):
        table = [[0.0] * len(x) for _ in x]
        for i in range(len(x)):
            table[i][i // 2] = 1.0
        return use(table)

    agrees(f, (X,))


@compiled_for(INTS, exact=True)
def test_one_row_replaces_the_last(a):
    last = list(range(len(a) + 1))
    for i in range(len(a)):
        row = [i + 1] + [0] * len(a)
        for j in range(len(a)):
            row[j + 1] = min(last[j + 1] + 1, row[j] + 1, last[j] + (a[i] != a[-j]))
        last = row
    return last


@compiled_for((INTS, X), (INTS + 30, X), exact=True)
def test_a_short_list_is_indexed_by_data(bins, x):
    totals = [0, 0, 0.0]
    for position, value in zip(bins, x):
        totals[position // 3] += value
    return totals


@compiled_for(X, X[:3], exact=True)
def test_many_combinations(x):
    for i, j, k in itertools.combinations(range(len(x)), 3):
        x[i] += (x[j] - x[k]) / 1000
    return [a - b for a, b in itertools.combinations(x, 2)]


@compiled_for((INTS, 3), (INTS, 99), (INTS, 3.0))
def test_searching_lists(x, wanted):
    seen = []
    for v in x:
        if v not in seen:
            seen.append(v)
    choices = [x[0], 3, x[1]]
    return seen.index(wanted), seen.count(wanted), choices.index(max(choices))


@compiled_for(X, -abs(X))
def test_an_empty_list_is_a_subscript(x):
    chosen = []
    for i in range(len(x)):
        if x[i] > 0:
            chosen.append(i)
    x[chosen] = 0
    return x[chosen]


@compiled_for(*((X, a, b) for a, b in [(2, 30), (30, 2), (-5, 100), (-100, -3)]), exact=True)
def test_a_range_is_sliced_in_both_directions(x, a, b):
    total, step = 0.0, 2
    for _ in range(len(x)):
        for i in range(len(x))[a:b:step]:
            x[i] = total = total / 2 + x[i]
        step = -step + (step < 0)
    return total


@compiled_for(X, exact=True)
def test_a_product_reads_its_arrays_first(x):
    for a, i in itertools.product(x, range(len(x))[::-1]):
        x[i] = x[i] / 2 + a


@right_for((X, 0.0), (X, 99.0))
def test_solving_a_system_whose_size_depends_on_data(x, least):
    b = x[x > least]
    return np.linalg.solve(np.outer(b, b) + np.eye(len(b)), b)


@right_for(*((np.zeros(40, dtype), step) for dtype, step in [("u1", 1), ("u1", 9), ("i1", 7.5)]))
def test_listed_numbers_have_to_fit(small, step):
    return np.array([i * step for i in range(len(small))], dtype=small.dtype)


@right_for((np.zeros(40, np.uint8), 0), (np.zeros(40, np.uint8), 250))
def test_the_numbers_of_a_range_have_to_fit(small, start):
    return np.array(range(start, start + len(small)), small.dtype)


@right_for((X, 5), (X, 0))
def test_an_empty_range_is_made_floats(x, n):
    return np.asarray(range(n)), x[range(n)]


@compiled_for(X, exact=True)
def test_an_empty_range_is_assigned(x):
    for i in range(len(x)):
        x[:i] = range(i)
        x[i] += np.array(range(i), dtype=int).sum()


@right_for(X)
def test_a_numpy_float_does_not_multiply_a_list(x):
    return x[0] * [value for value in x]


@compiled_for(X)
def test_an_array_made_from_a_list_is_cast_like_any_other(x):
    return np.asarray([i * 9 for i in range(len(x))]).astype(np.uint8)


@compiled_for(X, X[:1], exact=True)
def test_a_key_is_asked_for_once_an_item(x):
    def spend(value):
        x[0] += 1
        return x[0] - 9 * value

    return max(x, key=spend), min(1, 2, 3, key=spend), min(x[:0], key=spend, default=None)


@compiled_for((X, 3), (X, 4), exact=True)
def test_time_levels_are_chosen_by_position(x, count):
    levels = [x, x + 1, x * 2]
    for n in range(len(x)):
        levels[(n + 1) % count][1:] = levels[n % 3][:-1] - levels[n % 3 - 1][1:] / 2
        levels[n % 2] = levels[n % 2] * 0.9
    return levels[0] + levels[1] + levels[2]


@compiled_for(INTS, INTS * 0)
def test_in_stops_at_the_first_match(counts):
    def visit(i):
        counts[i] += 1
        return counts[i]

    return 1 in (visit(i) for i in (0, 1, 2)), 2 in map(visit, range(len(counts)))


@right_for(INTS)
def test_zip_drops_an_item_that_was_computed(counts):
    def visit(i):
        counts[i] += 1

    list(zip(map(visit, range(9)), range(2)))
    list(zip(enumerate(visit(i) for i in range(9)), range(4)))


@compiled_for(X, X[:1], exact=True)
def test_pairwise_takes_each_item_when_it_is_due(x):
    for i, (a, b) in enumerate(itertools.pairwise(x)):
        x[(i + 2) % len(x)] += a - b


@compiled_for(INTS, INTS * 0)
def test_tuples_compare_as_their_items_do(k):
    return (k[0], 1) < (k[1], 2), [k[0]] >= [k[1], None]
