"""Heaps, deques, sorted lists, and lists of records."""

import bisect
import heapq
from collections import deque

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import agrees

RNG = np.random.default_rng(1)
CALLS = [(RNG.integers(0, n, n), RNG.integers(0, 6, n) / 4) for n in (19, 5)]
CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def shortest_paths(a, x):
    best, heap = np.full(len(a), np.inf), [(0, 0)]
    while heap:
        cost, node = heapq.heappop(heap)
        if cost < best[node]:
            best[node] = cost
            for other in (a[node], (node + 1) % len(a)):
                heapq.heappush(heap, (cost + x[other], other))
    return best


@case
def largest_few(a, x):
    heap, out = [], 0.0
    for i in range(len(a)):
        if len(heap) < 7:
            heapq.heappush(heap, x[i] if i % 3 else int(a[i]) % 2)
        else:
            out += heapq.heappushpop(heap, x[i])
    return heap, out, heap[0], np.array(heap)


@case
def events_with_labels(a, x):
    events = [(x[i], "arrive" if a[i] % 2 else "leave") for i in range(len(a))]
    heapq.heapify(events)
    first = heapq.heapreplace(events, (0.5, "fail"))
    return first, events


@case
def breadth_first(a, x):
    neighbours = [[] for _ in range(len(a))]
    for i in range(len(a)):
        neighbours[i].append(a[i])
        neighbours[a[i]].append(i)
    depth, queue = [-1] * len(a), deque([(0, 0)])
    while queue:
        node, steps = queue.popleft()
        if depth[node] < 0:
            depth[node] = steps
            queue.extend((other, steps + 1) for other in neighbours[node])
    return depth, neighbours


@case
def level_by_level(a, x):
    frontier, seen, sizes = [0], {0}, []
    while frontier:
        following = []
        for node in frontier:
            for other in (int(a[node]), node // 2 + 1):
                if other not in seen:
                    seen.add(other)
                    following.append(other)
        frontier = following
        sizes.append(len(frontier))
    return sizes


@case
def windows(a, x):
    recent, peaks, out = deque(maxlen=len(a) // 2), deque(), np.empty(len(x))
    for i in range(len(x)):
        recent.append(x[i])
        while peaks and x[peaks[-1]] <= x[i]:
            peaks.pop()
        peaks.append(i)
        out[i] = sum(recent) + np.mean(recent) + x[peaks[0]]
    return out, recent, peaks, recent.maxlen


@case
def frames(a, x):
    recent, total = deque(maxlen=3), 0.0
    for i in range(len(a)):
        recent.append((i, x[: a[i]] * 2))
        total += recent[0][1].sum()
    return total, recent


@case
def rotations(a, x):
    ring = deque(range(16))
    for i in range(len(a)):
        ring.rotate(int(a[i]) - 9)
        ring[1] += i
        if i % 3 == 2:
            ring.appendleft(i)
    return ring, 3 in ring, list(reversed(ring))


@case
def sorted_window(a, x):
    window, out = [], np.empty(len(x))
    for i in range(len(x)):
        bisect.insort(window, x[i])
        if i >= 4:
            del window[bisect.bisect_left(window, x[i - 4])]
        out[i] = window[len(window) // 2] + bisect.bisect([0.2, 0.5, 1.0], x[i])
    return out, window


@case
def records(a, x):
    log, last = [], [None] * len(a)
    for i in range(len(a)):
        log.append((i, x[i], "odd" if a[i] % 2 else "even"))
        last[a[i]] = i
        if a[i] % 5 == 0:
            log.insert(i // 2, log.pop(0))
    return log[1:], last, sum(v for _, v, label in log if label == "odd"), last.index(len(a) - 1)


@case
def unlike_numbers_stack(a, x):
    log = [(i, x[i]) for i in range(len(a))]
    log.remove(log[2])
    return np.array(log), log[-1]


@pytest.mark.parametrize("function", CASES)
def test_agrees_with_python(function):
    agrees(function, *CALLS)


@pytest.mark.parametrize("function", [shortest_paths])
def test_compiled(function):
    compiled = kernel(function, strict=True)
    for n in 2000, 9:
        args = RNG.integers(0, n, n), RNG.random(n)
        assert_same(function(*args), compiled(*args))


def test_taking_from_an_empty_one_raises():
    def f(a, out):
        heap, queue = list(a), deque(a[:3])
        for i in range(len(out)):
            out[i] = heapq.heappop(heap) if a[0] else queue.pop()

    agrees(f, (np.arange(5), np.zeros(9)), (np.arange(1, 6), np.zeros(9)))


def test_a_list_is_appended_to_under_each_of_many_conditions():
    steps = tuple((r, c) for r in (-1, 0, 1) for c in (-1, 0, 1))

    def f(grid):
        near = [grid[1 + r, 1 + c] for r, c in steps if grid[1 + r, 1 + c] > 0]
        same = places = []
        for r, c in steps:
            if grid[r, c] == 1:
                places.append((r, c))
        return near, near.count(2), np.array(near), same, same is places, max(near)

    grids = np.arange(9).reshape(3, 3) % 3, np.ones((3, 3), int), np.zeros((3, 3), int)
    agrees(f, *((grid,) for grid in grids))
