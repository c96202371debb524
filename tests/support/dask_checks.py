"""Calling kernels on Dask arrays, and comparing with NumPy."""

import dask
import dask.array as da
import numpy as np

from accel import kernel
from tests.support.oracle import assert_same


def refuse_to_compute(*args, **kwargs):
    raise AssertionError("something was computed eagerly")


def lazily(function, *args, **kwargs):
    with dask.config.set(scheduler=refuse_to_compute):
        return kernel(function, strict=True)(*args, **kwargs)


def computed(result):
    return dask.compute(result, scheduler="sync")[0]


def plain(args):
    return [np.asarray(computed(a)) if isinstance(a, da.Array) else a for a in args]


def check(function, *args, exact=True):
    """Gives the lazy result, which has been compiled and equals NumPy's."""
    result = lazily(function, *args)
    want = function(*plain(args))
    assert_same(want, computed(result), exact=exact, by_norm=not exact)
    for lazy, array in zip(*(r if type(r) is tuple else (r,) for r in (result, want)), strict=True):
        if isinstance(array, np.ndarray | np.generic):
            assert type(lazy) is da.Array
            assert (lazy.shape, lazy.dtype) == (array.shape, array.dtype)
    return result


def random_array(shape, chunks, seed=0):
    return da.from_array(np.random.default_rng(seed).normal(size=shape), chunks=chunks)
