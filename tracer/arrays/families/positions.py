"""Functions that find positions or pick by them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import deliver
from tracer.arrays.families.creation import copied
from tracer.arrays.registry import implements
from tracer.arrays.selecting import indexing
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.selecting.views import plane, window
from tracer.arrays.values.arguments import as_array, to_axis
from tracer.arrays.values.array import Array
from tracer.arrays.values.selection import mask_of
from tracer.building.lone import SMALL
from tracer.ir.expr import INDEX
from tracer.ir.index import ZERO
from tracer.traces.refusals import Unsupported


def _rows(a: Any) -> Array:
    array = as_array(a)
    if not array.ndim:
        raise Unsupported("the positions in an array without dimensions")
    mask = mask_of(array)
    return copied(window(mask.table, 0, 0, mask.count))  # the mask's own table is shared


def nonzero_limit(a: Any, is_flattened: bool = False) -> int | None:
    """NumPy's loop has no branch for a vector of integers."""
    is_vector = isinstance(a, Array) and (a.ndim == 1 or is_flattened)
    return SMALL if is_vector and a.dtype.kind in "biu" else None


@implements(np.nonzero, method="nonzero", gains_up_to=nonzero_limit)
def nonzero(a: Any) -> tuple[Array, ...]:
    array = as_array(a)
    rows = _rows(array)
    return tuple(plane(rows, 1, dim) for dim in range(array.ndim))


@implements(np.flatnonzero, gains_up_to=lambda a: nonzero_limit(a, True))
def flatnonzero(a: Any) -> Array:
    return nonzero(flattened(a))[0]


@implements(np.argwhere, gains_up_to=nonzero_limit)
def argwhere(a: Any) -> Array:
    return copied(_rows(a), order="F")


@implements(np.take, method="take")
def take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    array = flattened(a) if axis is None else as_array(a)
    axis, positions = to_axis(axis or 0, array.ndim), as_array(indices)
    if (
        mode != "raise"
        or positions.dtype.kind not in "iu"
        or not np.can_cast(positions.dtype, INDEX)
    ):
        raise Unsupported("take with this mode or these indices")
    if ZERO in array.extents[:axis]:
        raise Unsupported("take from no rows, for which NumPy checks no index")
    picked = indexing.get_item(array, (*[slice(None)] * axis, positions))
    return deliver(copied(as_array(picked), order="C"), out)
