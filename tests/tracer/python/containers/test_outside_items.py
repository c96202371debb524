"""Lists, dicts, sets and deques from outside, as run-time values."""

import copy
import heapq
from collections import Counter, defaultdict, deque

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import Walked, agrees
from tracer.traces import replay
from tracer.traces.refusals import Unsupported

LENGTHS = (33, 40, 1, 0)


def floats(n):
    return [k * 0.37 % 1 for k in range(n)]


def edges(n):
    return [(k, k * 7 % n, 0.5 * k if k % 3 else 1, "ab"[k % 2]) for k in range(n)]


def neighbours(n):
    return [[(k + step) % n for step in range(k % 4)] for k in range(n)]


def ragged(n):
    return [np.arange(2.0 * (2 + k % 5)).reshape(-1, 2) for k in range(n)]


def summed(xs):
    total = 0.0
    for k in range(len(xs)):
        total += xs[k] * k
    return total, [x for x in xs if x > 0.5], xs


def weights_by_label(items):
    totals = defaultdict(float)
    for source, target, weight, label in items:
        totals[label] += weight * (source - target)
    return totals


def degrees(graph):
    return [sum(len(graph[v]) for v in near) for near in graph], [near for near in graph if near]


def overwritten(xs):
    for k in range(1, len(xs)):
        xs[k] = xs[k - 1] + xs[k]


def rows_changed(graph):
    for k, near in enumerate(graph):
        near.append(k)
        near[0] += 1


def as_a_heap(xs):
    heapq.heapify(xs)
    return [heapq.heappop(xs) for _ in range(len(xs) // 2)]


def scaled_in_place(arrays):
    total = np.zeros(2)
    for array in arrays:
        array *= 2
        total += array.sum(axis=0)
    return total


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (summed, floats),
        (weights_by_label, edges),
        (degrees, neighbours),
        (overwritten, floats),
        (rows_changed, neighbours),
        (as_a_heap, floats),
        (scaled_in_place, ragged),
    ],
)
def test_one_trace_serves_every_length(function, make):
    lengths = LENGTHS[: 2 if function in (as_a_heap, rows_changed) else None]
    assert len(agrees(function, *[(make(n),) for n in lengths]).traces) == 1


def test_a_short_list_is_general_once_its_length_has_varied():
    assert len(agrees(summed, *[(floats(n),) for n in range(2, 9)]).traces) == 2


def test_other_types_get_other_traces():
    agrees(summed, (floats(40),), ([*floats(40), 1],), ([np.float32(2)] * 40,), ([*range(40)],))


def test_lists_and_arrays_keep_their_identity():
    graph, arrays = neighbours(40), ragged(40)
    assert Walked(degrees)(graph)[1][0] is graph[1]
    assert Walked(lambda items: [a for a in items if len(a) > 2])(arrays)[0] is arrays[1]


def test_a_list_that_is_also_inside_another_is_not_changed():
    def f(graph, out):
        for near in graph:
            out.append(len(near))

    graph = neighbours(40)
    walked = agrees(f, (graph, []))
    assert replay.bind(walked.traces[0].guards, (graph, []), {})
    assert not replay.bind(walked.traces[0].guards, (graph, graph[4]), {})


def looked_up(table, members, keys):
    return sum(table.get(key, 0.5) for key in keys if key not in members), [*members, 1]


def tallied(seen, counts, groups, recent, keys):
    for key in keys:
        seen[key] = seen.get(key, 0) + 1
        counts[key % 5] += 1
        groups[key % 3] += 0.5
        recent.append(key)
    return seen


def test_a_loop_that_waits_for_a_queue_is_left_to_python():
    def f(queue):
        while not queue:
            pass

    with pytest.raises(Unsupported, match="waits"):
        Walked(f)(deque([1]))


def test_one_row_many_times_stays_one():
    agrees(rows_changed, ([[0]] * 40,))


def test_a_table_becomes_an_array():
    agrees(lambda rows: np.array(rows), ([[k, 0.5] for k in range(40)],), ([[0.5]] * 33,))


def test_tables_are_read():
    tables = [
        ({k * 3: k / 2 for k in range(n)}, set(range(0, n * 9, 9)), np.arange(30)) for n in (20, 40)
    ]
    assert len(agrees(looked_up, *tables).traces) == 1


def test_changes_are_stored_back():
    ours = {}, Counter(), defaultdict(float), deque(maxlen=4)
    theirs, walked = copy.deepcopy(ours), Walked(tallied)
    for keys in np.arange(12), np.arange(5, 25):
        assert walked(*ours, keys) is ours[0]
        tallied(*theirs, keys)
        assert_same(theirs, ours)
    assert len(walked.traces) == 1


def test_a_short_list_of_lists_is_indexed_by_data():
    def f(graph, nodes):
        total = 0
        for node in nodes:
            for near in graph[node]:
                total += near
        return total

    agrees(f, *((neighbours(20), np.array(nodes)) for nodes in ([3, 7, -1], [4, 0], [3, 20])))


def test_compiled_writes_reach_the_callers_arrays_and_can_be_undone():
    def f(arrays, first, big):
        n = 1
        for array in arrays:
            array += first[0]
            n = n * big
        return n

    compiled = kernel(f, strict=True)
    for big in 1, 2**20, 1:
        ours, theirs = ragged(50), ragged(50)
        assert compiled(ours, ours[3], big) == f(theirs, theirs[3], big)
        assert_same(theirs, ours)
