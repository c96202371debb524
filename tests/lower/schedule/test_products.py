"""Products: which code takes them, and how they share a pass."""

import numpy as np
import pytest

from tests.support.compiled import Compiled, data
from tests.support.schedules import Schedule
from tracer.ir.program import For


def row_by_row(a, b):
    c = np.empty((len(a) - 1, len(b)), a.dtype)
    for i in range(1, len(a)):
        c[i - 1] = b[:, 1:] @ a[i, :-1]
    return c


def test_a_loop_of_complex_products_is_one_call_of_blas():
    a, b = data(20, 30) * (1 + 2j), data(17, 30, seed=1) * 1j
    assert "call of BLAS" in Compiled(row_by_row, a, b).check(by_norm=True).report


def test_only_a_dot_product_fuses_its_terms():
    def f(a, b):
        return (a * b).sum()

    a, b = np.zeros(200), np.full(200, 0.1)
    a[0], a[64] = 0.3, -0.3  # fused, the second would leave the rounding error of the first
    assert Compiled(f, a, b).run(a, b) == 0


def test_sibling_products_share_their_rows_and_few_partial_results():
    def f(a, x):
        u = 1 / (a @ x)
        return u, u @ a

    compiled = Compiled(f, 5 + data(203, 1500), 5 + data(1500)).check(by_norm=True)
    schedule = Schedule(compiled, np.empty((4000, 3500)), np.empty(3500))
    assert 30 <= schedule.regions[0] <= 40


def test_shrinking_products_in_strips_stay_inside_their_temporaries():
    def f(a, b, n):
        c = a + b
        for i in range(n):
            c[i, i + 1 :] += b[i] @ a[:, i + 1 :]
        for i in range(n):
            c[i, i + 1 :] = (a + b)[i + 1 :] @ a[i]
        return c

    a, b = ((9 * data(n, n)).astype(np.int32) for n in (30, 60))
    args = a.T, b[::2, ::2], 30
    compiled = Compiled(f, *args, large_bytes=1500)
    assert np.array_equal(compiled.run(*args), f(*args))
    assert any(loop.var.name == "strip" for loop in compiled.scheduled(For))


def test_products_with_a_moving_window_are_blocked_whatever_its_length():
    def f(weights, rows, width):
        out = np.empty((len(weights), rows.shape[1]))
        for t in range(len(weights)):
            out[t] = weights[t, :width] @ rows[t : t + width]
        return out

    weights, rows = (9 * data(37, 300)).round(), (9 * data(336, 21)).round()
    rows[40, 3] = np.inf  # it must reach only the rows whose windows hold it
    weights[weights == 0] = 1
    compiled = Compiled(f, weights, rows, 300)
    assert "panel by panel" in compiled.report
    for width in 300, 64, 20:
        assert np.array_equal(compiled.run(weights, rows, width), f(weights, rows, width))


def test_a_long_sparse_row_is_added_up_in_blocks():
    def f(values, columns, starts, x):
        out = np.zeros(len(starts) - 1)
        for i in range(len(out)):
            row = slice(starts[i], starts[i + 1])
            out[i] = values[row] @ x[columns[row]]
        return out

    n = 100_000
    args = np.full(n, 0.1), np.arange(n), np.array([0, n, n]), np.ones(n)
    assert Compiled(f, *args).run(*args)[0] == pytest.approx(n / 10, rel=1e-13)
