"""Lists of many like objects, over which a loop is traced once."""

import dataclasses
import itertools

import numpy as np
import pytest

from accel import kernel
from tests.support.oracle import assert_same
from tests.support.walking import Walked, agrees, outcome
from tracer.traces.refusals import Unsupported


@dataclasses.dataclass
class Ball:
    x: float
    speed: float
    bounces: int = 0
    state: str = "new"
    world: object = None

    def move(self, dt):
        self.x += self.speed * dt
        if not 0 <= self.x <= 1:
            self.speed, self.state = -self.speed, "bounced"
            self.bounces += 1

    @property
    def energy(self):
        return self.speed**2 / 2


class Point:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __eq__(self, other):
        return (self.x, self.y) == (other.x, other.y)


class Body:
    def __init__(self, k):
        self.mass, self.home = 1.0 + k, Point(k, 0.5)
        self.at, self.speed = np.array([k, k * k / 7.0]), np.zeros(2)
        self.trail = [k]


def balls(count, **same):
    return [Ball(k / count, k % 5 - 2, **same) for k in range(count)]


def is_traced_once(walked):
    return len(walked.traces) == 1 and len(walked.traces[0].guards.checks) < 90


def bounce(items, steps):
    for _ in range(steps):
        for ball in items:
            ball.move(0.125)
    return sum(ball.energy for ball in items)


def test_their_number_does_not_specialise():
    assert is_traced_once(agrees(bounce, (balls(9), 5), (balls(20), 1), (balls(6), 6)))


def test_compiled():
    args = balls(300), 20
    assert_same(outcome(bounce, args), outcome(kernel(bounce, strict=True), args))


def test_one_that_is_in_the_list_twice():
    items = balls(9)
    agrees(bounce, (items, 3), ([*items, items[2]], 3))


def test_one_that_has_another_name():
    def f(items, other, steps):
        for _ in range(steps):
            for ball in items:
                other.x += ball.x / 8

    items = balls(6)
    agrees(f, (items, Ball(0.5, 1), 5), (items, items[3], 5))


def test_one_with_a_method_of_its_own():
    items, walked = balls(6), Walked(bounce)
    walked(items, 5)
    items[2].move, before = lambda dt: None, items[2].x
    walked(items, 5)
    assert items[2].x == before


def test_pairs_neighbours_and_the_best():
    def f(items):
        best, most = None, -1
        for k, a in enumerate(items):
            near = [b for b in items if b is not a and abs(a.x - b.x) < 0.3]
            for b in near:
                b.bounces += 1
            for b in items[k + 1 :]:
                a.speed += b.x
            if len(near) > most:
                best, most = a, len(near)
        total = sum(a.x * b.x for a, b in itertools.combinations(items, 2))
        return best, total, items[-1], items

    assert is_traced_once(agrees(f, (balls(7),), (balls(5),)))
    best, _, last, same = Walked(f)(items := balls(7))
    assert best is items[2] and last is items[-1] and same is items


def test_arrays_and_objects_within():
    def f(bodies, steps):
        for _ in range(steps):
            for a in bodies:
                for b in bodies:
                    if a is not b:
                        a.speed += b.mass * (b.at - a.at) / 64
                a.home.y += a.home.x
            for a in bodies:
                a.at = a.at + a.speed
                a.trail.append(a.at)

    bodies = [Body(k) for k in range(6)]
    assert is_traced_once(agrees(f, (bodies, 2), (bodies[:5], 3)))
    speed, at = bodies[1].speed, bodies[1].at
    Walked(f)(bodies, 1)
    assert bodies[1].speed is speed and at.tolist() == [1, 1 / 7]
    assert bodies[1].trail[-1] is bodies[1].at


def test_an_object_that_all_share():
    def f(items, steps):
        for _ in range(steps):
            for ball in items:
                ball.world.x += ball.x

    assert is_traced_once(agrees(f, (balls(40, world=Point(0.0, 1)), 5)))


def test_the_state_after_an_exception():
    def f(items, steps):
        for step in range(steps):
            for ball in items:
                ball.x += 1 / (ball.bounces + 3 - step)

    agrees(f, (balls(9), 3), (balls(9), 5))


def test_one_light_pass_is_left_to_python():
    with pytest.raises(Unsupported):
        Walked(lambda items: sum(ball.x for ball in items))(balls(300))
