"""What an array says about itself, and the functions that only ask such things."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracer.arrays.registry import FUNCTIONS, PROPERTIES, implements
from tracer.arrays.selecting.indexing import get_item
from tracer.arrays.selecting.reshaping import flattened
from tracer.arrays.values.arguments import (
    as_array,
    check_device,
    dtype_of,
    item,
    sample_of,
    to_axis,
)
from tracer.arrays.values.array import Array
from tracer.arrays.values.elements import ask_numpy
from tracer.arrays.values.layout import is_contiguous
from tracer.arrays.values.scalars import (
    PYTHON_DTYPES,
    expr_of,
    is_number,
    python_int,
    scalar,
    type_of,
)
from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, cast
from tracer.traces.refusals import Unsupported, Why

MAX_LIST_ITEMS = 64
_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def _extents(a: Any) -> tuple[Expr, ...]:
    return () if is_number(a) else as_array(a).extents


@implements(np.shape, attribute="shape")
def shape(a: Any) -> tuple[Any, ...]:
    return tuple(map(python_int, _extents(a)))


@implements(np.ndim, attribute="ndim")
def ndim(a: Any) -> int:
    return 0 if is_number(a) else as_array(a).ndim


@implements(np.size, attribute="size")
def size(a: Any, axis: Any = None) -> Any:
    extents = _extents(a)
    return python_int(index.mul(*extents) if axis is None else extents[to_axis(axis, len(extents))])


@implements(attribute="strides")
def strides(a: Any) -> tuple[Any, ...]:
    if not isinstance(a, Array):
        return ()
    is_given = a.func in current().effects.inputs and a.whole is TRUE
    # NumPy's strides for axes without a second element depend on how the array came about.
    if not (is_given or all(current().ensure(index.at_least(n, 2)) for n in a.extents)):
        raise Unsupported("the strides of an array with an axis of less than two elements")
    return tuple(python_int(index.mul(step, a.func.unit)) for step in a.steps)


PROPERTIES.update(
    dtype=dtype_of,
    itemsize=lambda a: dtype_of(a).itemsize,
    nbytes=lambda a: python_int(index.mul(dtype_of(a).itemsize, *_extents(a))),
    device=lambda a: "cpu",
)


class Flags:
    """`array.flags`, as far as it concerns contiguity."""

    def __init__(self, array: Array) -> None:
        self._array = array

    def get(self, name: Any) -> bool:
        order = _CONTIGUITY_FLAGS.get(name) if isinstance(name, str) else None
        if order is None:
            raise Unsupported(f"the flag {name}")
        return any(is_contiguous(self._array, letter) for letter in order)


_CONTIGUITY_FLAGS = {
    **dict.fromkeys(("c_contiguous", "contiguous", "C", "C_CONTIGUOUS", "CONTIGUOUS"), "C"),
    **dict.fromkeys(("f_contiguous", "fortran", "F", "F_CONTIGUOUS", "FORTRAN"), "F"),
    **dict.fromkeys(("forc", "FORC"), "CF"),
}


@implements(attribute="flags")
def _flags(a: Any) -> Flags:
    return Flags(as_array(a))


def to_python(number: Any) -> Any:
    """A NumPy number as the Python one that `item()` gives."""
    e = expr_of(number)
    kind = _PYTHON_TYPES[e.dtype.kind]
    return scalar(e if e.dtype == np.uint64 else cast(e, PYTHON_DTYPES[kind]), kind)


@implements(method="item")
def _item_method(a: Any, *position: Any) -> Any:
    if len(position) == 1 and isinstance(position[0], tuple):
        position = position[0]
    if not position:
        return to_python(item(a))
    if len(position) not in (1, ndim(a)) or not all(map(is_number, position)):
        raise Unsupported("these arguments of item")
    return to_python(get_item(flattened(a) if len(position) == 1 else a, position))


@implements(method="tolist")
def tolist(a: Any) -> Any:
    if not ndim(a):
        return to_python(item(a))
    if not current().ensure(
        index.at_least(MAX_LIST_ITEMS, index.mul(*(index.maximum(n, 1) for n in a.extents)))
    ):
        raise Unsupported(f"a list of more than {MAX_LIST_ITEMS} elements", Why.MANY_ITEMS)
    return [tolist(row) for row in a]


@implements(method="__array_namespace__")
def _namespace(a: Any, *, api_version: Any = None) -> Any:
    return ask_numpy(np.empty(0).__array_namespace__, api_version=api_version)


@implements(method="to_device")
def _to_device(a: Any, device: Any, /) -> Any:
    check_device(device)
    return a


def _asks_about_types(function: Callable[..., Any]) -> Callable[..., Any]:
    def ask(*args: Any, **kwargs: Any) -> Any:
        for value in (*args, *kwargs.values()):
            if isinstance(value, list) and function is not np.dtype:
                raise Unsupported(f"{function.__name__} of a list")
            if not (
                is_number(value) or isinstance(value, Array | str | type | np.dtype | tuple | list)
            ):
                raise Unsupported(f"{function.__name__} of {type_of(value).__name__}")
        return ask_numpy(function, *map(sample_of, args), **kwargs)

    return ask


_TYPE_QUESTIONS = """result_type promote_types can_cast issubdtype isdtype finfo iinfo dtype
    isscalar iscomplexobj isrealobj"""
for _name in _TYPE_QUESTIONS.split():
    FUNCTIONS[getattr(np, _name)] = _asks_about_types(getattr(np, _name))
