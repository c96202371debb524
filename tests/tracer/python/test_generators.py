"""Generator functions, iterators built on them, sets, and lists of tuples."""

import itertools

import numpy as np
import pytest

from tests.support.walking import Walked, agrees
from tracer.traces.refusals import Unsupported

CALLS = [(np.random.default_rng(n).normal(size=n),) for n in (40, 70, 1, 0)]
CASES = []
WET = {0, 2, 5}


def case(function):
    CASES.append(function)
    return function


def windows(x, width):
    for start in range(len(x) - width + 1):
        yield x[start : start + width]


def counted(n):
    for k in range(n):
        yield k + 1


def crossings(x):
    last = 0.0
    for k, value in enumerate(x):
        if value > 2:
            return
        if value * last < 0:
            yield k, last
        last = value
    yield -1, last


def doubled_in_place(x):
    x *= 2
    yield x.sum()
    yield from (v for v in x if v > 0)
    x += 1


@case
def sees_the_consumers_writes(x):
    for window in windows(x, 3):
        window[2] = window[:2].mean()


@case
def consumer_breaks_and_continues(x):
    total = 0.0
    for k, before in crossings(x):
        if k % 3 == 0:
            continue
        if k > 50:
            break
        total += k * before
    else:
        total = -total
    return total


@case
def consumer_returns_before_the_generator_ends(x):
    for value in doubled_in_place(x):
        if 1 < value < 1.2:
            return value
    return None


@case
def never_started(x):
    doubled_in_place(x)
    return x.sum()


@case
def closure_reads_a_changing_variable(x):
    def scaled():
        for value in x:
            yield value * factor

    factor = total = 1.0
    for value in scaled():
        total += value
        factor *= 0.5
    return total


@case
def expression_reads_a_changing_variable(x):
    factor = total = 1.0
    for k, value in enumerate(v * factor for v in x):
        total += k * value
        factor = 1 / (k + 1)
    return total


@case
def enumerate_and_map_over_filters(x):
    ranked = sum(k * v for k, v in enumerate((v for v in x if v > 0), 1))
    return float(ranked), float(sum(map(abs, filter(lambda v: v < 0, x))))


@case
def zip_over_generators(x):
    squares = (v * v for v in x)
    return float(
        sum(a * b + k for a, b, k in zip(squares, (-v for v in x), counted(len(x)), strict=False))
    )


@case
def from_itertools(x):
    peaks = list(itertools.accumulate(x, max))
    for k in itertools.count(1, 2):
        if k * k > len(x):
            break
    return np.array(peaks), k, float(sum(itertools.chain(x, x[::2])))


@case
def slices_of_ranges(x):
    every = range(2, len(x))
    total = every[-1] + every[3] if len(every) > 3 else 0
    for k in every[::-3]:
        total += k * x[k]
    return float(total), len(every[1::2])


@case
def members_of_sets(x):
    odd_ones, hits = {1, 3, len(x)}, 0
    for value in x:
        level = int(abs(value) * 3)
        hits += (level in WET) + 10 * (level not in odd_ones) + ((level, 1) in {(0, 1), (1, 0)})
    return hits, np.float32(0.1) in {0.1}, np.float32(0.5) in {0.5}


@case
def stack_of_pairs(x):
    spans, leaves = [(0, len(x))], [(-1, -1)]
    while spans:
        low, high = spans.pop()
        if high - low > 3 and x[low] > -1:
            spans.extend([(low, (low + high) // 2), ((low + high) // 2, high)])
        else:
            leaves.append((low, high))
    return leaves, np.array(leaves), sum(b - a for a, b in leaves)


@pytest.mark.parametrize("function", CASES)
def test_agrees_with_python(function):
    agrees(function, *CALLS)


def test_a_changed_set_is_seen():
    allowed = {1, 2}
    walked = Walked(lambda k: k in allowed)
    assert not walked(3)
    allowed.add(3)
    assert walked(3)


def test_zip_is_refused_where_it_would_drop_an_item_of_a_generator():
    def f(x):
        return sum(a + b for a, b in zip((1 / v for v in x), x[1:], strict=False))

    with pytest.raises(Unsupported, match="drop"):
        Walked(f)(np.ones(50))


def test_an_error_keeps_its_cause():
    def f(x):
        x += 1
        if x[0] > 0:
            raise ValueError("too large") from OverflowError(x[0])

    with pytest.raises(ValueError, match="too large") as caught:
        Walked(f)(np.ones(3))
    assert repr(caught.value.__cause__) == repr(OverflowError(np.float64(2)))
