"""`.flat`, `@=`, `piecewise`, complex extremes, and reshapes that may or may not copy."""

import pytest

from tests.support.function_checks import assert_compiles, assert_identical
from tests.support.oracle import trace_call
from tests.support.snippets import DATA, assert_agrees, assert_raises_alike, cases, function_of
from tracer.traces.refusals import Unsupported


@cases("""
    A.flat[7], F.flat[-1], S.flat[::5], F.flat[i], P.flat[k:], F.flat[M.ravel()], point.flat[0]
    Q.flat[::6] = 1; F.flat[k] = h; S.flat[2:8] = w; A.flat[::7] += 2; P.flat[-1] = 9; Q
    sum(v * v for v in F.flat), len(S.flat), np.sum(A.flat), x * A[:2].flat
    Q @= Q.T; A @= F.T @ F; x[:5] @= Q; Q
    np.dot(h, A), np.dot(F, k), np.dot(0.0, odd), np.dot(2.0, odd), np.dot(h, x32), np.dot(k, i8)
    np.dot(0.0, T * np.inf), np.inner(h, x), np.dot(h, P), x32.dot(s32)
    z.argmax(), np.argmin(z.round(-1)), z.reshape(3, 4).argmax(0), (z + odd).argmin()
    np.clip(z, -1, 1), z.round().clip(1j, 2 + 1j), np.clip(z, z[::-1], 3), np.clip(z + odd, 0, 1)
    np.clip(z, np.nan, 1), np.clip(z, 0, complex(0, np.nan)), np.clip(x, -1j, 1j)
    np.piecewise(x, x < 0, [-1, 1]), np.piecewise(F, [F > 1], [lambda v: v * v, h])
    np.piecewise(i8, [i8 < 0, i8 < 50], [np.negative, lambda v: v / 4, 7])
    np.piecewise(x, [x > 99], [lambda v: v.max()]), np.piecewise(x, [m], [lambda v, c: v + c], k)
    [v * j for (_, j), v in np.ndenumerate(F[:2, :3])]
""")
def test_forms(snippet):
    assert_identical(snippet)
    assert_compiles(snippet)


@cases("""
    A.flat[24]
    i8[:5] @= Q; i8
    np.piecewise(x, [m], [1, 2, 3])
    reversed(x.flat)
""")
def test_errors(snippet):
    assert_raises_alike(snippet)


# The reshape is a view in the first turn, where an axis has one element, and a copy later.
_LOOP = """
    total = np.zeros(12)
    for rows in range(1, big // 100 + 1):
        flat = x.reshape(rows, 12 // rows).T.reshape(12)
        {}
        if rows > i64[0] + 99: break
    return total
"""


def test_a_reshape_that_only_sometimes_copies():
    assert_agrees(_LOOP.format("total += flat; x[:] = flat * 2"))


@pytest.mark.parametrize(
    "body",
    [
        "flat[0] = 5",
        "x[0] = 5; total += flat",
        "total = flat",
        "if y[rows] > 0: return flat",
        "for p in range(big): total += flat; x[0] += 1",
    ],
)
def test_it_is_refused_where_a_view_could_be_told_from_a_copy(body):
    f, names = function_of(_LOOP.format(body))
    with pytest.raises(Unsupported, match="whether a reshape copies"):
        trace_call(f, *(DATA[name]() for name in names))
