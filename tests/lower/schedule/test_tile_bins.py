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


def sums_by_label(x, y, labels):
    return np.array([np.where(x.astype(np.int32) == k, y, 0).sum() for k in range(len(labels))])


def sums_by_class(x, y, classes):
    return np.array([y[x == c].sum() for c in classes])


def sums_between(x, y, edges):
    return np.array([y[(edges[k] <= x) & (x <= edges[k + 1])].sum() for k in range(len(edges) - 1)])


@pytest.mark.parametrize("f", [spread_by_bin, sums_by_label, sums_by_class, sums_between])
def test_each_element_goes_to_its_bin_if_it_has_only_one(f):
    x, y, edges = data(7, 23), data(7, 23, seed=1), np.arange(2, 16) / 2
    x[0, :2] = np.inf, np.nan
    x = np.nan_to_num(x, posinf=99) if f is sums_by_label else x
    others = edges[::-1].copy(), edges.round(), np.where(edges == 4, np.nan, edges), edges[:5]
    compiled = Compiled(f, x, y, edges, tile=4)
    assert "goes to its own" in compiled.check(*[(x, y, other) for other in others]).report


def test_the_passes_do_not_grow_with_the_bins_and_have_work_for_many_threads():
    def spread_above(x, y, edges):
        spread = np.zeros(len(edges))
        for k in range(len(spread)):
            above = x >= edges[k]
            if above.sum() < 3:
                continue
            spread[k] = np.abs(y[above] - y[above].mean()).max()
        return spread

    compiled = Compiled(spread_above, data(5000), data(5000, seed=1), np.arange(11.0))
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


@pytest.mark.parametrize(("dtype", "error"), [("f8", 1e-14), ("f4", 4e-7), ("c8", 4e-7)])
def test_the_sums_of_long_rows_keep_their_digits(dtype, error):
    def f(labels, x):
        sums = np.zeros(12, x.dtype)
        for k in range(12):
            sums[k] = x[labels == k].sum()
        return sums

    labels, x = np.zeros((20, 50_000), np.int8), np.full((20, 50_000), 0.1, dtype)
    compiled = Compiled(f, labels, x)
    assert "goes to its own" in compiled.report
    assert compiled.run(labels, x)[0] == pytest.approx(x.size * x[0, 0].item(), rel=error)
