"""Dask's arrays, which are traced as the NumPy arrays that they would compute to."""

from __future__ import annotations

from typing import Any

import dask.array
import numpy as np

from accel.interop.remote import remote
from tracer.traces.dialect import Lazy, Remote

_NOWHERE = 4096  # the address of every description; no element is ever read


def objection(array: Any) -> str | None:
    if type(array._meta) is not np.ndarray and not isinstance(array._meta, np.generic):
        return f"a Dask array whose chunks are of type {type(array._meta).__name__}"
    if any(extent != extent for extent in array.shape):
        return "a Dask array with unknown chunk sizes"
    if not array.size:
        return "an empty Dask array"
    if _description(array) is None:
        return f"a Dask array of dtype {array.dtype} with {array.ndim} dimensions"
    return None


def view(array: Any) -> Remote | None:
    return None if objection(array) else _description(array)


def _description(array: Any) -> Remote | None:
    return remote(_NOWHERE, array.dtype, tuple(map(int, array.shape)), None)


def has(function: Any) -> bool:
    """Dask looks for the same name, and computes its operands if there is none."""
    found: Any = dask.array
    for name in (*function.__module__.split(".")[1:], function.__name__):
        found = getattr(found, name, None)
    return found is not None or function in dask.array.core._HANDLED_FUNCTIONS


DASK = Lazy(view, objection, has)


def library_of(array: Any) -> Lazy:
    return DASK
