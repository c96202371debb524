"""Loops over bins that share each tile of the elements."""

import numpy as np
import pytest

from tests.support.compiled import Compiled, data
from tests.support.schedules import Schedule

SHARED = "share each tile of the elements"


def spread_by_bin(x, y, edges):
    spread = np.zeros(len(edges) - 1)
    for k in range(len(spread)):
        inside = (x >= edges[k]) & (x < edges[k + 1])
        if inside.sum() < 3:
            continue
        spread[k] = np.abs(y[inside] - y[inside].mean()).max()
    return spread


def count_by_bin(x, y, edges):
    return np.array([(x + y < edge).sum() for edge in edges])


@pytest.mark.parametrize(("f", "shape"), [(spread_by_bin, (23,)), (count_by_bin, (11, 19))])
def test_all_bins_are_counted_in_one_pass(f, shape):
    compiled = Compiled(f, data(*shape), data(*shape, seed=1), np.arange(11.0), tile=4)
    assert SHARED in compiled.check(exact=True).report


def test_the_passes_do_not_grow_with_the_bins_and_have_work_for_many_threads():
    compiled = Compiled(spread_by_bin, data(5000), data(5000, seed=1), np.arange(11.0))
    x = np.empty(300_000)
    few, many = (Schedule(compiled, x, x.copy(), np.arange(n + 0.0)).regions for n in (11, 60))
    assert len(few) == len(many)
    assert sum(turns >= 64 for turns in many) == 3


def test_a_mask_whose_operand_changes_is_not_computed_again():
    def f(x, edges):
        totals = np.zeros(len(edges))
        for k in range(len(edges)):
            inside = x > edges[k]
            edges[k] = 3
            totals[k] = x[inside].sum() / inside.sum()
        return totals

    Compiled(f, data(40), np.arange(20) / 4).check(exact=True)
