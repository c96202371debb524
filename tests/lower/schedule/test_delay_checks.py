"""Indices that are tested in the loop that uses them."""

import numpy as np
import pytest

from accel import kernel
from tests.support.compiled import Compiled, data
from tracer.ir.program import Realize


def sparse_product(values, columns, starts, x):
    y = np.empty(len(starts) - 1)
    for row in range(len(y)):
        part = slice(starts[row], starts[row + 1])
        y[row] = np.dot(values[part], x[columns[part]])
    return y


def sparse_matrix():
    starts = np.r_[0, np.cumsum(np.arange(40) * 7 % 45)]
    columns = np.random.default_rng(0).integers(-30, 30, starts[-1])
    return data(starts[-1]), columns, starts, data(30)


def test_a_row_of_a_sparse_matrix_is_read_once():
    compiled = Compiled(sparse_product, *sparse_matrix()).check(exact=True)
    assert len([s for s in compiled.scheduled(Realize) if s.domain]) == 1


@pytest.mark.parametrize("column", [30, -31, 2**62, -(2**63)])
def test_a_check_that_waits_still_raises(column):
    values, columns, starts, x = sparse_matrix()
    columns[-3] = column
    with pytest.raises(IndexError):
        kernel(sparse_product, strict=True)(values, columns, starts, x)


def test_stored_positions_that_are_in_range_need_no_test():
    def f(keys, table):
        at = keys * keys % len(table)
        np.add.at(table, at, 1)
        return table[at]

    compiled = Compiled(f, data(50, dtype=int), data(30)).check(exact=True)
    assert not [
        s for s in compiled.scheduled(Realize) if s.definitions[0].func.dtype == bool and s.domain
    ]


def test_positions_that_are_changed_later_keep_their_test():
    def f(keys, table):
        at = keys % len(table)
        at[3] += keys[0]
        return table[at]

    with pytest.raises(IndexError):
        kernel(f, strict=True)(np.arange(99, 149), data(30))
