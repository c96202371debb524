"""Arrays that may overlap only through a name that a loop rebinds."""

import warnings

import numpy as np
import pytest

from accel import kernel
from tests.support.compiled import data
from tests.support.oracle import assert_same


def shifted_mask(flags, steps):
    mask = flags.copy()[:-1]
    for _ in range(steps):
        flags[1:][mask] = True
        mask = flags[:-1]


def joined_into_itself(x, steps):
    piece = x[:20].copy()
    for _ in range(steps):
        np.concatenate((piece[10:], piece[:10]), out=x[5:25])
        piece = x[:20]


@pytest.mark.parametrize(
    ("f", "array"), [(shifted_mask, np.arange(40) % 9 == 0), (joined_into_itself, np.arange(30.0))]
)
def test_an_overlap_through_a_rebound_name_is_left_to_numpy(f, array):
    want, got = array.copy(), array.copy()
    f(want, 3)
    fast = kernel(f)
    with warnings.catch_warnings(action="ignore"):
        fast(got, 3)
    assert_same(want, got, exact=True)
    assert fast.cache_info().fallbacks == 1


def test_swapped_buffers_are_known_not_to_overlap():
    def f(u, steps):
        v = np.empty_like(u)
        for _ in range(steps):
            np.concatenate((u[3:], u[:3]), out=v)
            u, v = v, u
        return u + 0

    assert_same(f(data(30), 5), kernel(f, strict=True)(data(30), 5), exact=True)


def written_back(u, steps):
    a = u
    for _ in range(steps):
        a = a * 0.5 + 1
    u[:] = a


def columns_written_back(u, steps):
    grid = u.reshape(4, -1)
    for j in range(steps):
        column = grid[:, j]
        if column.sum() > 100:
            column = column / 2
        grid[:, j] = column


def spread_over_itself(u, steps):
    source = u[::-1][:10].copy()
    for _ in range(steps):
        u[:20:2] = source
        source = u[:10]


def masked_by_itself_at_first(u, steps):
    flags = mask = u > 9
    for step in range(steps):
        flags[mask] = False
        mask = u > step
    return flags


@pytest.mark.parametrize(
    "f", [written_back, columns_written_back, spread_over_itself, masked_by_itself_at_first]
)
def test_a_name_that_may_stand_for_its_target_still_compiles(f):
    want, got = np.arange(80.0), np.arange(80.0)
    results = f(want[::2], 3), kernel(f, strict=True)(got[::2], 3)
    assert_same((results[0], want), (results[1], got), exact=True)
