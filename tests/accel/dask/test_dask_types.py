"""On Dask arrays, a result is lazy just where the undecorated function's is."""

import math

import dask.array as da
import numpy as np
import pytest

from accel import kernel
from tests.support.dask_checks import computed, random_array


def into_numpy(x):
    out = np.zeros(x.shape)
    out[1:] = x[:-1] * 2
    return out, out[::2], x + out


def no_views(x):
    new = x * 2
    part = new[1:]
    part[...] = 0
    before = new[2:]
    new[2:4] = 1
    return new, part, before


def not_in_place(x):
    new = same = x * 2
    new += 1
    x *= 3
    return new, same, x


def by_class(x):
    return x + 1 if isinstance(x, np.ndarray) else x - 1


def assert_alike(function, **options):
    x = random_array((12, 5), (5, 3))
    got, want = kernel(function, **options)(x), function(x)
    for ours, theirs in zip(*(r if type(r) is tuple else (r,) for r in (got, want)), strict=True):
        assert type(ours) is type(theirs)
        np.testing.assert_allclose(computed(ours), computed(theirs), rtol=1e-12, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: float(x.mean()),
        lambda x: (int((x > 0).sum()), x.max(), bool((x > 0).any())),
        lambda x: (math.fabs(x.min()), np.exp(float(x.min())), x / float(x.max())),
        lambda x: (np.asarray(x), np.array(x * 2).T, np.asarray(x).sum(0)),
        lambda x: (np.arange(len(x)), np.zeros_like(x), np.ones(5) * x),
        into_numpy,
        no_views,
        not_in_place,
    ],
)
def test_compiled_results_have_the_undecorated_types(function):
    assert_alike(function, strict=True)


@pytest.mark.parametrize("function", [by_class, lambda x: x + hasattr(x, "chunks")])
def test_a_question_about_the_class_gets_dasks_answer(function):
    assert_alike(function)


def test_computed_results_share_memory_as_they_would():
    whole, part, lazy = kernel(into_numpy, strict=True)(random_array((12, 5), (5, 3)))
    assert np.shares_memory(whole, part)
    assert type(lazy) is da.Array
