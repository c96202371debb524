"""Subscripts of `array.flat`."""

from __future__ import annotations

from typing import Any

from tracer.arrays.selecting import indexing
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.values.arguments import as_array
from tracer.arrays.values.array import Array, define
from tracer.arrays.values.scalars import is_number
from tracer.building.builder import current
from tracer.ir.index import AXES
from tracer.traces.refusals import Unsupported


def _checked(key: Any) -> Any:
    is_array = isinstance(key, Array) and key.ndim and (key.dtype.kind != "b" or key.ndim == 1)
    if not (is_array or is_number(key) or isinstance(key, slice)):
        raise Unsupported("this subscript of .flat")
    return key


def get_item(array: Array, key: Any) -> Any:
    found = indexing.get_item(flattened(array), _checked(key))
    if isinstance(found, Array):
        return define("flat", found.extents, found.at(AXES[: found.ndim]))
    return found


def set_item(array: Array, key: Any, value: Any) -> None:
    if not is_number(value):
        # NumPy would repeat too few values, and reads overlapping ones as it goes.
        value, places = flattened(as_array(value, array.dtype)), get_item(array, key)
        fits = isinstance(places, Array) and places.ndim == 1
        if not (fits and current().equate(places.count, value.count)):
            raise Unsupported("assigning to .flat other than one value for each position")
        if current().effects.may_alias(value.func, array.func):
            raise Unsupported("assigning to .flat from the same array")
    if isinstance(_checked(key), Array):
        raise Unsupported("assigning to .flat through an array, which NumPy checks as it goes")
    indexing.set_item(flattened(array), key, value)
