"""Piecewise arrays: `concatenate` and `roll`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.arrays.computing.reductions import deliver
from tracer.arrays.registry import implements
from tracer.arrays.selecting.overlapping import overlaps
from tracer.arrays.selecting.reshaping import flattened, reshaped
from tracer.arrays.selecting.views import window
from tracer.arrays.values.arguments import (
    as_array,
    items_of,
    result_type,
    same_extents,
    to_axis,
    to_dtype,
)
from tracer.arrays.values.array import Array, define, empty
from tracer.arrays.values.elements import ask_numpy, cast_element
from tracer.arrays.values.layout import joined_order, order_like
from tracer.arrays.values.scalars import index_of, is_python_number
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import Expr, choose
from tracer.ir.index import AXES, ZERO
from tracer.traces.refusals import Unsupported, Why


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    builder = current()
    if not isinstance(arrays, tuple | list | Array) or (out is not None and dtype is not None):
        raise Unsupported("these arguments of concatenate")
    given = list(arrays)
    if any(map(is_python_number, given)):
        raise Unsupported("concatenating Python numbers")
    pieces = [flattened(piece) if axis is None else as_array(piece) for piece in given]
    if not pieces:
        builder.raises("need at least one array to concatenate")
    if isinstance(out, Array) and any(overlaps(out, piece) for piece in given):
        raise Unsupported("joining arrays into one that overlaps them", Why.OVERLAP)
    first = pieces[0]
    axis = to_axis(0 if axis is None else axis, first.ndim)
    dtype = to_dtype(dtype, out.dtype if isinstance(out, Array) else result_type(*pieces))
    for piece in pieces:
        mine, theirs = (p.extents[:axis] + p.extents[axis + 1 :] for p in (first, piece))
        if piece.ndim != first.ndim or not ask_numpy(np.can_cast, piece.dtype, dtype, casting):
            builder.raises("the arrays differ in dimensions, or cannot be cast")
        same_extents(mine, theirs, "all dimensions except for the concatenation axis must match")
    extents = list(first.extents)
    extents[axis] = index.add(*(piece.extents[axis] for piece in pieces))
    result = empty("concatenate", dtype, extents, joined_order(pieces))
    start, axes = ZERO, AXES[: first.ndim]
    for piece in pieces:
        place = window(result, axis, start, piece.extents[axis])
        place.write(place.extents, axes, cast_element(piece.at(axes), dtype))
        start = index.add(start, piece.extents[axis])
    return deliver(result, out)


def _turn(shift: Expr, extent: Expr) -> Expr:
    """The shift as one between 0 and the extent."""
    builder = current()
    if shift.free:  # it may change sign from call to call
        return index.remainder(shift, extent)
    if builder.ensure(index.within(shift, 0, index.add(extent, 1))):
        return shift
    if builder.ensure(index.within(shift, index.sub(0, extent), 0)):
        return index.add(shift, extent)
    return index.remainder(shift, extent)


def _rolled(array: Array, turns: Sequence[tuple[int, Expr]], at: list[Expr]) -> Expr:
    if not turns:
        return array.at(at)
    (dim, turn), *rest = turns
    back = index.sub(AXES[dim], turn)
    wrapped, plain = (
        _rolled(array, rest, [*at[:dim], position, *at[dim + 1 :]])
        for position in (index.add(back, array.extents[dim]), back)
    )
    return choose(index.less(AXES[dim], turn), wrapped, plain)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    builder, array = current(), as_array(a)
    if axis is None and array.ndim != 1:
        return reshaped(roll(flattened(array), shift, 0), array.extents)
    shifts = [index_of(s) for s in items_of(shift)]
    axes = [to_axis(dim, array.ndim) for dim in items_of(0 if axis is None else axis)]
    if len(shifts) != len(axes):
        if 1 not in (len(shifts), len(axes)):
            builder.raises("shift and axis do not broadcast")
        shifts, axes = shifts * len(axes), axes * len(shifts)
    totals: dict[int, Expr] = {}
    for dim, step in zip(axes, shifts, strict=True):
        if builder.is_fixed(step):
            builder.check(index.within(step, -(2**56), 2**56), "a huge shift")
        totals[dim] = index.add(totals.get(dim, ZERO), step)
    turns = [
        (dim, _turn(total, array.extents[dim]))
        for dim, total in totals.items()
        if total is not ZERO
    ]
    value = _rolled(array, turns, list(AXES[: array.ndim]))
    return define("roll", array.extents, value, order_like(array))
