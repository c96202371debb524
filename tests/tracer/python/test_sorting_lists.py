import numpy as np
import pytest

from tests.support.oracle import Rerun, interpret
from tests.support.snippets import assert_agrees, cases
from tracer.traces.refusals import Unsupported


@cases("""
    sorted([3, 1, 2]), sorted("bca", reverse=True), sorted([]), sorted([x]), sorted((k, n, 0))
    sorted([x[0], x[1], x[2]], reverse=True), sorted([(k, h), (k, -h), (n, 9.0)]), sorted([h, k])
    sorted([x[0], y[0], x[1]], key=abs), sorted([x[j] for j in (0, 3, 5, 7, 1, 2, 4)])
    sorted(x), sorted(i32, reverse=True), sorted(x, key=abs), sorted(x, key=abs, reverse=True)
    sorted(range(len(x)), key=lambda j: (m[j], -x[j])), sorted(v for v in x if v > 99)
    sorted(zip(i8, y)), sorted((float(v), j) for j, v in enumerate(x))[0], sorted(set(i))
    r = [int(v) for v in i64 if v]; s = r; r.sort(key=lambda v: v % 3); s, r
    sorted([x, y], key=lambda v: v.sum())[0] + 0, sorted(A, key=lambda row: row[0])[-1] + 0
""")
def test_lists_sort_as_in_python(snippet):
    assert_agrees(snippet)


def test_a_list_that_is_sorted_in_each_turn():
    assert_agrees("""
        best = []
        for v in x:
            best.append(v)
            best.sort(reverse=True)
            if len(best) > 3:
                best.pop()
        return best
    """)


@pytest.mark.parametrize("f", [lambda x: sorted(x), lambda x: sorted([x[0], x[1], x[2]])])
def test_python_sorts_nans(f):
    with pytest.raises(Rerun):
        interpret(f, np.array([3, np.nan, *range(20)]))


def test_a_key_may_not_look_at_its_list():
    def f(x):
        items = [x[0], x[1]]
        items.sort(key=lambda v: v * len(items))
        return items

    with pytest.raises(Unsupported, match="being sorted"):
        interpret(f, np.array([2.0, 1]))
