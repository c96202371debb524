"""Objects of the user's classes: made, combined, carried round loops and returned."""

import abc
import copy
import dataclasses
import enum
import functools
import math
from typing import NamedTuple

import numpy as np
import pytest

from tests.support.walking import Walked, agrees
from tracer.ir.program import For
from tracer.traces.refusals import Unsupported

X = np.array([0.5, -1.0, 2.0, 3.5, -0.25, 1.0, 4.0])
Y = np.linspace(-2, 3, 41)


class Vec:
    __array_ufunc__ = None

    def __init__(self, x, y):
        self.x, self.y = x, y

    @classmethod
    def polar(cls, r, angle):
        return cls(r * math.cos(angle), r * math.sin(angle))

    def __add__(self, other):
        return type(self)(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __mul__(self, k):
        return self.__class__(self.x * k, self.y * k)

    __rmul__ = __mul__

    def __neg__(self):
        return -1 * self

    def __abs__(self):
        return math.hypot(self.x, self.y)

    def __iter__(self):
        yield self.x
        yield self.y

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __float__(self):
        return float(self.x)


class Dual:
    """It has no say in NumPy's operators."""

    def __init__(self, a, b):
        self.a, self.b = a, b

    def __rmul__(self, k):
        return Dual(k * self.a, k)


@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: float
    y: float = 0.0


@dataclasses.dataclass
class Body:
    at: Vec
    speed: Vec
    hits: int = 0


class State(NamedTuple):
    t: float
    u: np.ndarray


class Shape(abc.ABC):
    def __init__(self, weight):
        self.weight, self.calls = weight, 0

    @abc.abstractmethod
    def value(self, t): ...

    def __call__(self, t):
        self.calls += 1
        return self.weight * self.value(t)

    @classmethod
    def unit(cls):
        return cls(1.0)


class Wave(Shape):
    def value(self, t):
        return np.sin(t)


class Ramp(Shape):
    def __init__(self, weight, slope=2.0):
        super().__init__(weight)
        self.slope = slope

    def value(self, t):
        return self.slope * t

    @classmethod
    def unit(cls):
        made = super().unit()
        made.slope = 1.0
        return made


class Grid:
    def __init__(self, values):
        self.values = values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, k):
        return self.values[k % len(self)]

    def __setitem__(self, k, v):
        self.values[k % len(self)] = v

    def __contains__(self, v):
        return v in self.values

    def __iter__(self):
        return iter(self.values)

    @functools.cached_property
    def total(self):
        return self.values.sum()


class Forwarder:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        if name == "inner":
            raise AttributeError(name)
        return getattr(self.inner, name)


class Phase(enum.Enum):
    LOW = 1
    HIGH = 2

    def other(self):
        return Phase.HIGH if self is Phase.LOW else Phase.LOW


def carried(x):
    total = Vec(0.0, 0.0)
    for v in x:
        total = total + Vec.polar(2.0, v) * 0.5
    return total


def a_number_of_numpys_on_the_left(x):
    return x[0] * Vec(1.0, 2.0), x * Vec(1.0, 2.0), x[1] * Dual(1.0, x)


def summed_and_unpacked(x):
    a, b = sum(Vec(v, 1.0) for v in x)
    return a, b, [*-Vec(a, b)], float(Vec(a, b))


def the_least(x):
    return min(Vec(v, 1.0) for v in x), max((Point(v) for v in x), key=lambda p: -p.x)


def dataclasses_compared_and_replaced(x):
    p, n = Point(x[0]), 0
    for v in x:
        q = dataclasses.replace(p, y=v)
        n += (q > p) + (q == p) + (q != Point(v))
        p = q
    return p, n, dataclasses.astuple(p), dataclasses.asdict(p)


def nested_and_changed(x):
    body = Body(Vec(0.0, 1.0), Vec(1.0, 0.0))
    for v in x:
        body.speed.y -= v
        body.at += body.speed * 0.1
        if body.at.y < 0:
            body.at.y *= -1
            body.hits += 1
    return body


def the_best_so_far(x):
    current = best = Vec(9.0, 9.0)
    for v in x:
        trial = Vec(v, current.y * 0.9)
        if v > -0.5:
            current = trial
            if current < best:
                best = current
    return best, current, best is current


def a_named_tuple(x):
    state = State(0.0, x)
    for _ in range(len(x)):
        state = state._replace(t=state.t + 1, u=state.u * 0.5)
    return state


def abstract_bases(x):
    shapes = [Wave(2.0), Ramp.unit(), Wave.unit()]
    return [sum(shape(t) for shape in shapes for t in x), shapes]


def a_container(x):
    grid = Grid(x * 1.0)
    for k in range(2 * len(grid)):
        grid[k + 1] += grid[k] / 4
    return [v * 2 for v in grid], 0.5 in grid, grid.total, grid.total


def copied(x):
    body = Body(Vec(x, 1.0), Vec(1.0, 0.0))
    shallow, deep = copy.copy(body), copy.deepcopy(body)
    shallow.at.y, deep.at.y, shallow.hits = 5.0, 6.0, 1
    deep.at.x[0] = 7
    return body, shallow, deep


def forwarded(x):
    return Forwarder(Vec(x, 2.0)).x


def a_state_machine(x):
    phase, n = Phase.LOW, 0
    for v in x:
        if v > 1:
            phase = phase.other()
        n += phase.value if phase == Phase.HIGH else 0
    return phase, n


def compared_by_identity(x):
    items = [Dual(v, 0.0) for v in x[:3]]
    return [a.a - b.a for a in items for b in items if a != b], items[0] in items


@pytest.mark.parametrize(
    "function",
    [
        carried,
        a_number_of_numpys_on_the_left,
        summed_and_unpacked,
        the_least,
        dataclasses_compared_and_replaced,
        nested_and_changed,
        the_best_so_far,
        a_named_tuple,
        abstract_bases,
        a_container,
        copied,
        forwarded,
        a_state_machine,
        compared_by_identity,
    ],
)
def test_it_compiles(function):
    agrees(function, (X,), (Y,))


def test_components_of_several_classes():
    def f(shapes, x):
        total = 0.0
        for t in x:
            for shape in shapes:
                total += shape(t)
        return total

    assert agrees(f, ([Wave(1.0), Ramp(2.0), Wave(0.5)], Y)).count(For) == 1


def test_objects_within_an_object_from_outside():
    def f(body, x):
        for v in x:
            body.speed.y -= v
            body.at += body.speed * 0.1
            if body.at.y < 0:
                body.at.y *= -1
                body.speed = -body.speed

    agrees(f, *[(Body(Vec(0.0, 1.0), Vec(1.0, 0.0)), x) for x in (X, Y, X[:0])])


def test_one_object_that_is_chosen_and_also_returned():
    def f(x):
        a, b = Vec(1, 2), Vec(3, 4)
        return a if x[0] > 0 else b, a

    chosen, first = Walked(f)(X)
    assert chosen is first


def test_a_cached_property_is_stored():
    agrees(lambda grid: grid.total + grid.total, (Grid(X),), (Grid(Y),))


def test_an_abstract_class_cannot_be_made():
    with pytest.raises((TypeError, Unsupported)):
        Walked(lambda: Shape(1.0))()
