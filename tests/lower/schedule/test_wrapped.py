"""Nests under `np.errstate`, and loops over rows, in the tiles of their neighbours."""

import warnings

import numpy as np
import pytest

import accel
from tests.support.compiled import Compiled, data
from tracer.ir.program import Allocate, Parallel


def whole_arrays(compiled):
    body = compiled.lowered.scheduled.body
    return {s.func.name for s in body if isinstance(s, Allocate) and s.func.ndim}


def ratios(a, b):
    top = np.sqrt(a)
    with np.errstate(divide="ignore"):
        ratio = top / b
        with np.errstate(invalid="ignore"):
            logs = np.log(b - 1)
        total = (ratio - ratio).sum()
    return np.minimum(ratio, 9) + logs, total


def test_quiet_nests_share_the_tiles_of_others():
    compiled = Compiled(ratios, data(5000) ** 2, data(5000) ** 2 + 2).check()
    assert len(compiled.scheduled(Parallel)) <= 2
    assert not {"top", "ratio", "logs"} & whole_arrays(compiled)


@pytest.mark.parametrize(("a", "b", "loud"), [(1, 0.5, 0), (1, 1, 0), (-1, 2, 1), (1, 0, 1)])
def test_each_nest_in_a_tile_keeps_its_own_errors(a, b, loud):
    fast, args = accel.kernel(ratios, strict=True), (np.ones(5000), np.full(5000, 2.0))
    args[0][4000], args[1][4000] = a, b
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        fast(*args)
    assert len(heard) == loud
    assert "quiet divide, invalid" in fast.explain(*args).code("loops")


def test_a_sparse_product_shares_the_tiles_of_its_readers():
    sparse = pytest.importorskip("scipy.sparse")

    def f(A, x, b):
        left = b - A @ x
        return left @ left, np.diff(A @ left)

    def given(n):
        return sparse.csr_array(data(n, n) * (data(n * n).reshape(n, n) > 0.5)), data(n), data(n)

    compiled = Compiled(f, *given(40)).check(given(3), given(150))
    assert not any(name.startswith("product") for name in whole_arrays(compiled))
