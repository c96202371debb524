"""Intervals hold every value that an expression takes."""

import random

import numpy as np
import pytest

from lower.cuda import ranges as cuda_ranges
from tests.support.indices import every_point, only, random_data, random_index, value
from tracer.building.builder import Builder
from tracer.ir import index
from tracer.ir.analysis.intervals import Interval, interval
from tracer.ir.expr import INDEX, Func, Sym, cast, read
from tracer.ir.rewrite import postorder
from tracer.python.state.ranges import Ranges
from tracer.traces.trace import History

N, I, J = map(Sym, "nij")  # noqa: E741


def all_values(dtype):
    return range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def count_ends_that_hold(e, found, points):
    values = value(e, points)
    assert found.low is None or (value(found.low, points) <= values).all(), e
    assert found.high is None or (values <= value(found.high, points)).all(), e
    return sum(end is not None for end in found)


def test_bounds_on_indices_hold_for_every_length():
    everywhere = every_point({N: range(7), I: range(-4, 9), J: range(-4, 9)})
    ends = 0
    for seed in range(1000):
        rng = random.Random(seed)
        lows = {sym: index.of(rng.randint(-4, 2)) for sym in (I, J)}
        highs = {sym: rng.choice([index.add(N, rng.randint(-2, 2)), index.of(3)]) for sym in (I, J)}
        inside = [value(index.within(s, lows[s], index.add(highs[s], 1)), everywhere) for s in lows]
        ranges = {sym: Interval(lows[sym], highs[sym]) for sym in lows}
        e = random_index(rng, [N, I, I, J], rng.randint(1, 3))
        if rng.random() < 0.3:
            e = random_data(rng, [e, I, J], 1)
        points = only(everywhere, inside[0] & inside[1])
        ends += count_ends_that_hold(e, interval(e, ranges), points)
    assert ends > 1400


@pytest.mark.parametrize("dtype", [np.dtype(np.int8), np.dtype(np.uint8)], ids=str)
def test_bounds_on_indices_hold_for_all_data(dtype):
    x, y = (read(Func(name, dtype, (), ())) for name in "xy")
    points = every_point({x: all_values(dtype), y: [*all_values(dtype)[::51], 0, 1, 2]})
    narrowed = 0
    for seed in range(600):
        rng = random.Random(seed)
        leaves = rng.choice([[x, y], [cast(x, INDEX), cast(y, INDEX)]])
        e = cast(random_data(rng, leaves, rng.randint(1, 3)), INDEX)
        found = interval(e, {})
        if count_ends_that_hold(e, found, points) == 2:
            narrowed += index.static(index.sub(found.high, found.low)) < 255
    assert narrowed > 100


def test_python_ints_stay_within_their_ranges():
    proved = 0
    for seed in range(1500):
        rng, ranges = random.Random(seed), Ranges(Builder(History()))
        spans = {sym: range(low := rng.randint(-9, 5), low + rng.randint(1, 9)) for sym in (I, J)}
        for sym, span in spans.items():
            ranges.note(sym, index.of(span[0]), index.of(span[-1]))
        e = rng.choice([random_index, random_data])(rng, [I, J], rng.randint(1, 3))
        values = value(e, every_point(spans))
        least, greatest = int(values.min()), int(values.max())
        assert not ranges.within(e, low=least + 1), (e, spans)
        assert not ranges.within(e, high=greatest - 1), (e, spans)
        proved += ranges.within(e, least, greatest)
    assert proved > 400


def test_a_launch_is_narrow_only_if_every_index_fits(monkeypatch):
    """With the limit lowered to the largest value that is computed, it must not fit."""
    proved = 0
    for seed in range(1000):
        rng = random.Random(seed)
        n, size = rng.randint(1, 12), rng.randint(1, 4)
        start = index.mul(I, size)
        tile = index.sub(index.minimum(index.add(start, size), N), start)
        extents = {I: index.ceil_quotient(N, size), J: rng.choice([N, tile])}
        e = random_index(rng, [N, I, J, J], rng.randint(1, 3))
        points = every_point({N: [n], I: range(n), J: range(n)})
        for sym, extent in extents.items():
            points = only(points, points[sym] < value(extent, points))
        nodes = [node for node in postorder([*extents.values(), e]) if node.dtype == INDEX]
        largest = max(
            int(abs(value(node, points)).max()) for node in nodes if node.args or node is N
        )
        for limit in largest, 2 * largest + 2:
            monkeypatch.setattr(cuda_ranges, "LIMIT", limit)
            fits = launch(extents, e).fit((n,))
            assert not (fits and limit == largest), (e, n, size)
            proved += fits
    assert proved > 700


def launch(extents, e):
    """The Ranges of a kernel that computes an index inside loops."""
    ranges, seen = cuda_ranges.Ranges(given=[N]), set()

    def compute(root):
        for node in postorder([root], lambda node: node not in seen):
            seen.add(node)
            if node.args and node.dtype == INDEX:
                ranges.check(node)

    for sym, extent in extents.items():
        compute(extent)
        ranges.count(sym, extent)
    compute(e)
    return ranges
