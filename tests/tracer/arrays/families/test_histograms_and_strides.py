import numpy as np
import pytest

from tests.support.function_checks import assert_identical
from tests.support.oracle import assert_same, interpret
from tests.support.snippets import DATA, assert_agrees, assert_raises_alike, cases, function_of
from tracer.traces.refusals import Unsupported

STRIDED = "at = np.lib.stride_tricks.as_strided; "


@cases("""
    np.histogram2d(x, y), np.histogram2d(i8, x32, (2, k), weights=y), np.histogram2d(x32, x32, 4)
    np.histogram2d(odd, x, 4, [[-1, 9], (-h, 3)]), np.histogram2d(x, y, [-2, 0, 0, 1.5])
    np.histogram2d(x, y, (np.arange(-3, 4), 2), density=True), np.histogram2d(one, one, k)
    np.histogramdd(A.T, 2), np.histogramdd((x, y, i8), (2, 1, k), [None, (0, 4), None], True, u8)
    np.histogramdd(x), np.histogram2d(none, none, 2, [[0, 1], [0, 1]])
""")
def test_histograms_of_several_dimensions(snippet):
    assert_agrees(snippet)


def test_points_on_and_beside_the_edges():
    def f(x, y):
        return np.histogram2d(x, y, (37, 11), [[-0.3, 0.7], [1e3, 1e3 + 0.1]])

    edges = np.linspace(-0.3, 0.7, 38), np.resize(np.linspace(1e3, 1e3 + 0.1, 12), 38)
    x, y = (np.r_[e, np.nextafter(e, -np.inf), np.nextafter(e, np.inf)] for e in edges)
    assert_same(f(x, y), interpret(f, x, y), exact=True)


@cases("""
    np.histogram2d(x, w)
    np.histogram2d(x, y, n)
    np.histogram2d(odd, x)
    np.histogramdd(A, [1, 2, 3, 4, 5, [2, 1]])
""")
def test_errors_are_numpys(snippet):
    assert_raises_alike(snippet)


@cases("""
    v = at(x, (len(x) - k + 1, k), x.strides * 2); v, v.sum(1), at(x[2:], (3, 2), (0, -8))
    s, t = S.strides; at(S, (2, 2, 3, 3), (s, 2 * t, s, t), writeable=False).max(axis=(2, 3))
    at(A, (4,), (56,)) + 1, at(F, (5, 3), (24, 8)) * 2, at(x * 2, [3, 4], [8, 16]) + 0
    v = at(x, (6,), (16,)); v += 1; v
""")
def test_strided_views(snippet):
    assert_identical(STRIDED + snippet)


@cases("""
    at(x, (13,), (8,))[:3]
    at(x, (3,), (4,))
    at(S, (9,), (8,))
    v = at(x, (3, 3), (8, 8)); v += 1; v
""")
def test_strided_views_that_stay_breaks(snippet):
    f, names = function_of(STRIDED + snippet)
    with pytest.raises(Unsupported) as refusal:
        interpret(f, *(DATA[name]() for name in names))
    assert not refusal.value.raises
