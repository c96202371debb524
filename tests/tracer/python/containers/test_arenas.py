"""Objects in containers that are filled at run time, and objects that refer to each other."""

import copy
import heapq
from collections import deque
from dataclasses import dataclass, field

import numpy as np
import pytest

from accel import kernel
from tests.support.walking import Walked, outcome
from tracer.python.containers import arenas

X = np.random.default_rng(0).random(12)


def shape_of(value, seen):
    """Equal for graphs of objects that are alike in their types, values, order and identities."""
    if isinstance(value, tuple):
        return [type(value), *(shape_of(item, seen) for item in value)]
    if not (isinstance(value, list | dict | deque | np.ndarray) or type(value) in CLASSES):
        return type(value), repr(value)
    if id(value) in seen:
        return "again", seen[id(value)][0]
    seen[id(value)] = len(seen), value
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    if isinstance(value, list | deque):
        return type(value), shape_of(tuple(value), seen)
    if isinstance(value, Slotted):
        return shape_of(tuple(getattr(value, name, ...) for name in Slotted.__slots__), seen)
    items = value if isinstance(value, dict) else vars(value)
    return type(value), shape_of(tuple(items.items()), seen)


def same(function, *calls, run=Walked, reruns=0):
    ours = run(function)
    for args in calls:
        assert shape_of(outcome(ours, args), {}) == shape_of(outcome(function, args), {})
    assert getattr(ours, "reruns", 0) == reruns
    return ours


class Particle:
    drag = 0.5

    def __init__(self, x, life):
        self.x, self.life = x, life

    def step(self):
        self.x *= self.drag
        self.life -= 1


class Spark(Particle):
    def step(self):
        self.x += 1.0
        self.life -= 2


class Node:
    def __init__(self, key, left=None, right=None):
        self.key, self.left, self.right = key, left, right


class Slotted:
    __slots__ = ("next", "value")

    def __init__(self, value, following):
        self.value, self.next = value, following


@dataclass(order=True)
class Event:
    time: float
    kind: str = field(compare=False, default="arrive")


@dataclass(frozen=True)
class Cell:
    row: int
    column: int


class Walker:
    def __init__(self, world, start):
        self.world, self.place, self.path = world, np.full(2, start), []

    def step(self):
        self.place += self.world.wind
        self.path.append(self.place[0])
        self.world.steps += 1


class World:
    def __init__(self):
        self.wind, self.steps, self.walkers = np.array([1.0, -1.0]), 0, []


CLASSES = (Particle, Spark, Node, Slotted, Event, Cell, Walker, World)


def fountain(x, alive):
    for value in x:
        alive.append(Spark(value, 5) if value > 0.6 else Particle(value, 3))
        for p in alive[:]:
            p.step()
            if p.life <= 0:
                alive.remove(p)
    return alive[0], len(alive)


def test_a_list_grows_and_shrinks_over_several_calls():
    many = [Particle(np.float64(k), k % 4) if k % 3 else Spark(np.float64(1), 9) for k in range(9)]
    same(fountain, (X, []), (X, many), (X[:5], [*many, many[0]]))


def events(x):
    queue, log = [], []
    for value in x:
        heapq.heappush(queue, Event(value))
    while queue:
        event = heapq.heappop(queue)
        log.append(event)
        if event.kind == "arrive":
            heapq.heappush(queue, Event(event.time + 0.25, "leave"))
    return log


def ties(x):
    queue = []
    for value in x:
        heapq.heappush(queue, (value, Particle(value, 1)))
    return heapq.heappop(queue)[1].x


def test_heaps_of_objects():
    same(events, (X,))
    same(ties, (X,), (np.ones(12),), reruns=1)


def by_key(x):
    table, visits = {}, {}
    for k, value in enumerate(x):
        if k % 5 not in table:
            table[k % 5] = Particle(value, 0)
        table[k % 5].life += 1
        cell = Cell(k % 2, k % 3)
        visits[cell] = visits.get(cell, 0) + 1
    best = max(table.values(), key=lambda p: p.x)
    return table, visits, best, {p: p is best for p in table.values()}


def test_objects_as_values_and_keys():
    same(by_key, (X,))


def chain(x):
    head = None
    for value in x:
        head = Slotted(value, head)
    before = None
    while head is not None:
        head.next, before, head = before, head, head.next
    return before


def insert(node, key):
    if node is None:
        return Node(key)
    if key < node.key:
        node.left = insert(node.left, key)
    else:
        node.right = insert(node.right, key)
    return node


def height(node):
    return 0 if node is None else 1 + max(height(node.left), height(node.right))


def grow(root, x):
    for value in x:
        root = insert(root, value)
    return root, height(root)


def test_chains_and_trees():
    same(chain, (np.arange(70.0),))
    same(grow, (None, X), (grow(None, X)[0], X + 0.01))


def roam(world, x):
    world = world or World()
    for start in x:
        world.walkers.append(Walker(world, start))
        for walker in world.walkers:
            walker.step()
    return world


def test_arrays_lists_and_a_shared_owner():
    same(roam, (None, X[:4]), (roam(None, X[:6]), X[:3]))


def optional(x):
    made = []
    for value in x:
        made.append(p := Particle(value, 1))
        if value > 0.5:
            p.drag, p.mark = 0.25, 1
        if value > 0.8:
            del p.mark
    for p in made:
        p.step()
    return made, sum(hasattr(p, "mark") for p in made), sum(getattr(p, "mark", 2) for p in made)


def test_attributes_that_only_some_have():
    same(optional, (X,))


def clones(x):
    pool = [Particle(x[0], 1)]
    for k in range(len(x)):
        pool.append(copy.copy(pool[k // 2]))
        pool[-1].x += x[k]
    return sorted(pool, key=lambda p: -p.x)[:3]


def test_copies_and_sorting():
    same(clones, (X,))


def test_an_error_midway_leaves_what_python_would():
    def stumble(alive, x, out):
        for k in range(len(x)):
            for p in alive:
                p.step()
            out[k] = alive.pop().x

    mixed = [(Spark if k % 2 else Particle)(1.0, 9) for k in range(40)]
    same(stumble, (mixed, np.ones(41), np.zeros(41)), run=lambda f: kernel(f, strict=True))


def test_python_runs_a_call_that_makes_too_many(monkeypatch):
    monkeypatch.setattr(arenas, "MOST_WORDS", 100)
    same(chain, (np.arange(70.0),), reruns=1)


@pytest.mark.parametrize("function", [events, chain])
def test_compiled(function):
    same(function, (np.tile(X, 6),), (X[:0],), run=lambda f: kernel(f, strict=True))
