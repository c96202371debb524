"""Lists of rows that grow in loops, queues, `np.vectorize` and `np.apply_along_axis`."""

import math

import numpy as np
import pytest

from tests.support.function_checks import assert_compiles
from tests.support.oracle import trace_call
from tests.support.snippets import DATA, assert_agrees, cases, function_of
from tests.support.walking import agrees
from tracer.traces.refusals import Unsupported


def lines(snippet):
    return snippet.replace("; ", "\n")


@cases("""
    r = []; for p in range(big): r.append((p, h * p)); return np.array(r)
    r = [[0.0, 1]]; for p in range(big): r.append([p * h, x32[p % 12]]); return np.array(r).T
    r = []; for p in range(big): r.append([x * p, y]); return np.stack(r), np.mean(r, axis=0)
    r = [[p * q * h for p in range(big // 7)] for q in range(big // 5)]; return np.array(r)
    r = [x.copy()]; for p in range(big): r.append(r[-1] * h + p); return r
    r = []; for p in range(big // 5): r.append(A.copy() + p); return r, A
    r = []; for p in range(big): r.append([p, h]); return r
    q = [1]; for p in range(big): q.extend([q.pop(0) + p, p]); return q
    q = [(0, 1)]; while q[0][0] < big: q.append((q[0][1], sum(q.pop(0)))); return q
    r = []; for p in range(big): r.append(x); return r
    r, v = [], x * 2; for p in range(big): r.append(v); return r
    r = []; for p in range(big): r.append(x := x * h); return r, x
    r = []; for p in range(big): r.append(x * p); return r, r[0]
    r = []; for p in range(big): r.append(x * p); return r, r[:2]
    r = []; for p in range(big): r.extend([x * p] * 2); return r
    r = []; for p in range(big): r.append((x * p)[::2]); return r
""")
def test_lists_that_grow(snippet):
    assert_agrees(lines(snippet))
    assert_compiles(lines(snippet))


@cases("""
    r = []; for p in range(big): r.append(row := [p, p]) or row.append(0); return np.array(r)
    r, row = [], [h]; for p in range(big): r.append([row]); row[0] = 0.0; return np.array(r)
    r = []; for p in range(big): r.append([x]); x += 1; return np.array(r)
""")
def test_copies_that_could_be_told_from_the_items_are_refused(snippet):
    f, names = function_of(lines(snippet))
    with pytest.raises(Unsupported):
        trace_call(f, *(DATA[name]() for name in names))


@cases("""
    np.apply_along_axis(np.ptp, 1, A), np.apply_along_axis(np.sum, 0, x)
    np.apply_along_axis(lambda v, c: v / v.max() + c, 0, F, h), np.apply_along_axis(np.diff, -2, T)
    np.apply_along_axis(lambda v: np.outer(v, v[:2]), 1, T), np.apply_along_axis(np.cumsum, 0, i8)
    np.vectorize(lambda v: v * 2 if v > 0 else 0.0)(x), np.vectorize(max)(A, w)
    np.vectorize(lambda v: v if v > 0 else 0)(x), np.vectorize(lambda v: v if v < 0 else 0)(x)
    np.vectorize(lambda v, c: v * c)(x32, h), np.vectorize(lambda v: v > 0)(i8)
    np.vectorize(lambda v: v // 3, otypes=[float])(i8), np.vectorize(abs, "f")(none)
    np.vectorize(abs)(h), [float(v).is_integer() for v in odd], k in set(range(5))
""")
def test_wrappers(snippet):
    assert_agrees(snippet)
    assert_compiles(snippet)


def test_a_vectorized_helper_is_read_afresh():
    helper = np.vectorize(lambda v: v / 2)
    walked = agrees(lambda x: helper(x), (np.arange(40),), (np.zeros(0),))
    helper = np.vectorize(lambda v: v / 2, otypes=[int])
    assert walked(np.arange(40)).tolist() == [v // 2 for v in range(40)]


def test_integer_square_roots():
    squares = np.array([0, 1, 3, 94906267, 2**31 - 1]) ** 2
    values = np.r_[squares, squares[1:] - 1, squares + 1]
    agrees(lambda x: [math.isqrt(v) for v in x], (values,), (-values,))
