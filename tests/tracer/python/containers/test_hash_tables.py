"""Dicts and sets whose keys are known only at run time."""

import operator
from collections import Counter, defaultdict, namedtuple

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import Walked, agrees
from tracer.traces.refusals import Unsupported

Cell = namedtuple("Cell", "row col")
RNG = np.random.default_rng(0)
CALLS = [(RNG.integers(-2, top, n), RNG.random(n)) for n, top in ((19, 14), (4, 2))]
CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def counted_pairs(a, x):
    seen, nth = {}, np.empty(len(a), int)
    for i in range(len(a)):
        key = (a[i], i % 2)
        if key in seen:
            seen[key] += 1
        else:
            seen[key] = 1
        nth[i] = seen[key]
    return nth, seen


@case
def sums_that_start_as_an_int(a, x):
    totals = {0: 0}
    for key, value in zip(a, x, strict=True):
        totals[key] = totals.get(key, 0) + value
    return totals, max(totals, key=totals.get), np.array(list(totals.values())), len(totals)


@case
def removals_keep_the_order(a, x):
    d, out = {}, 0
    for i in range(len(a)):
        if a[i] in d:
            out += d.pop(a[i])
        elif i % 7 == 6 and d:
            out += d.popitem()[1]
        d.setdefault(i % 11, i)
    return out, d, [k * v for k, v in d.items()]


@case
def equal_keys_of_other_types(a, x):
    d = {}
    for i in range(len(a)):
        d[a[i] * 0.5 if i % 2 else int(a[i])] = i
    return d, -0.0 in d, True in d, 0.25 in d, None in d


@case
def labels(a, x):
    counts = {}
    for value in x:
        label = "low" if value < 0.3 else "high" if value > 0.7 else "middle"
        counts[label] = counts.get(label, 0) + 1
    return counts


@case
def parents_or_none(a, x):
    parent = {Cell(0, 0): None}
    for i in range(1, len(a)):
        parent[Cell(i, int(a[i]))] = Cell(i - 1, int(a[i - 1]) * (i > 1))
    at, steps = Cell(len(a) - 1, int(a[-1])), 0
    while at is not None:
        at, steps = parent[at], steps + 1
    return steps, parent


@case
def complex_amplitudes(a, x):
    state = {0: 1.0}
    for _ in range(len(a) // 6):
        after = defaultdict(complex)
        for site, amplitude in state.items():
            after[site + 1] += amplitude * 0.5j
            after[site - 1] += amplitude * 0.5
        state = after
    return state


@case
def a_small_table_needs_no_memory(a, x):
    weights = {1: 0.5, 2: 0.25, (1, 2): 7.0}
    return sum(weights.get(key, 1.0) + (weights[key] * 2 if key in weights else 0.0) for key in a)


@case
def a_missing_key_is_caught(a, x):
    d, missed = {k: v for k, v in zip(a, x, strict=True) if v > 0.5}, 0
    for key in a:
        try:
            del d[key]
        except KeyError:
            missed += 1
    return missed, d


@case
def groups(a, x):
    members = defaultdict(list)
    for i, key in enumerate(a):
        members[key].append(x[i])
    means = {key: np.mean(values) for key, values in members.items() if len(values) > 1}
    return members, means, members[a[0]], list(members.values())


@case
def one_list_under_two_keys(a, x):
    d = {}
    for i in range(len(a)):
        d.setdefault(a[i], []).append(i)
        d[100] = d[a[i]]
        d[100].append(-i)
    return d, d[100] is d[a[-1]]


@case
def arrays_are_shared(a, x):
    table, first = defaultdict(lambda: np.zeros(3)), np.ones(3)
    table[a[0]] = first
    for i in range(1, len(a)):
        table[a[i - 1]][i % 3] += x[i]
        table[a[i] % 2 + 50] = table[a[i]] * 2
    return dict(table), first


@case
def a_new_list_keeps_its_name(a, x):
    d = {}
    for i, key in enumerate(a):
        if (row := d.get(key)) is None:
            row = d[key] = []
        row.append(i)
    return d


@case
def dict_of_counters(a, x):
    after = defaultdict(Counter)
    for i in range(1, len(a)):
        after[a[i - 1] % 3][a[i]] += 1
    return after, [row.total() for row in after.values()]


@case
def dict_of_dicts(a, x):
    d = {}
    for i in range(1, len(a)):
        if a[i] not in d:
            d[a[i]] = {}
        d[a[i]][a[i - 1]] = x[i]
    return d


@case
def counters(a, x):
    counts = Counter(a)
    counts.update(a[:3])
    counts.subtract(Counter(a[-2:]))
    del counts[77]
    return (
        counts,
        counts[99],
        counts.most_common(2),
        max(counts.items(), key=operator.itemgetter(1)),
    )


@case
def sets_in_pythons_order(a, x):
    seen = set()
    for i in range(len(a)):
        seen.add((int(a[i]), i % 3))
    return seen, [p * 3 + q for p, q in seen], list({int(v) * 8 - 1 for v in a})


@case
def set_algebra(a, x):
    p, q = set(a[::2]), set(a[1::2])
    p.discard(3)
    return len(p & q), sorted(p ^ q), p <= q


@pytest.mark.parametrize("function", CASES)
def test_agrees_with_python(function):
    agrees(function, *CALLS)


@pytest.mark.parametrize("function", [groups])
def test_compiled(function):
    compiled = kernel(function, strict=True)
    for n in 3000, 9:
        args = RNG.integers(0, n // 3, n), RNG.random(n)
        assert_same(function(*args), compiled(*args))


def test_a_missing_key_raises_after_the_writes_before_it():
    def f(a, out):
        d = {key: 1 for key in a}
        for i in range(len(out)):
            out[i] = d[i]

    agrees(f, (np.array([0, 1, 2, 4]), np.zeros(40)))


def test_identity_of_nested_lists_survives():
    members, _, first, values = Walked(groups)(*CALLS[0])
    assert first is values[0] is members[CALLS[0][0][0]]


def test_recursion_shares_the_containers_around_it_but_cannot_keep_nested_ones(monkeypatch):
    def visited(a):
        near, order = defaultdict(list), {}
        for i in range(1, len(a)):
            near[int(a[i])].append(int(a[i - 1]))

        def visit(node):
            order[node] = len(order)
            for other in near[node]:
                if other not in order:
                    visit(other)

        visit(int(a[-1]))
        return order

    def kept(depth):
        own = defaultdict(list)
        own[depth % 2].append(depth)
        return (kept(depth - 1) if depth > 0 else 0) + len(own[0])

    agrees(visited, CALLS[0][:1])
    # After the refusal the calls are tried in line, as deep as is allowed.
    monkeypatch.setattr("tracer.python.interpret.calls.MAX_DEPTH", 4)
    with pytest.raises(Unsupported, match="across a recursive call"):
        Walked(lambda a: kept(int(a[0])))(np.array([5]))


def nan_keys(x):
    return len({value: 1 for value in x})


def grows_while_iterated(x):
    d = {value: 1 for value in x}
    for key in d:
        d[key + 1] = 2


@pytest.mark.parametrize("function", [nan_keys, grows_while_iterated])
def test_python_runs_what_only_it_can(function):
    assert agrees(function, (np.array([np.nan, 2, np.nan]),), (np.ones(3),), may_rerun=True).reruns


def returned_after_a_removal(a):
    members = set(a)
    members.discard(1)
    return members


def order_of_floats(a):
    return list({key / 2 for key in a})


@pytest.mark.parametrize("function", [returned_after_a_removal, order_of_floats])
def test_an_order_that_cannot_be_known_is_a_break(function):
    with pytest.raises(Unsupported, match="the order of a set"):
        Walked(function)(CALLS[0][0])


def test_items_of_two_dicts_whose_keys_differ_in_type():
    def f(counts, n):
        for _ in range(n):
            counts = {key: count for key, count in counts.items() if count > 0}
        counts[n / 4] = 3.5
        return counts

    fast = kernel(f, strict=True)
    for counts in ({0: 3, 1: 0, -1: 7}, {-1: 1}, {2: 1, 5: 4}):
        assert_same(f(counts, 2), fast(counts, 2))
