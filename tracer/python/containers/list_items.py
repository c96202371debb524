"""Values as items of an ArrayList: numbers, tuples of numbers, and arrays that stack."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import Array
from tracer.arrays.values.scalars import NotStatic, Scalar, expr_of, is_number
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expr import INDEX, DType
from tracer.ir.records import record
from tracer.python.control import unions
from tracer.python.numbers import integers
from tracer.python.state.objects import ItemType, List, Union, real_type
from tracer.python.state.walker import Walker

NOT_ALIKE = "a list that grows in a loop must hold numbers, tuples or arrays that stack"


@record(eq=False, repr=False)
class Row:
    """A list, or a tuple of unlike things, as an array. It can be stacked, but not read back."""

    array: Array


def settled(w: Walker, value: Any) -> Any:
    """An item that needs no check any more, and so can outlive the walk that made it."""
    value = unions.narrow(w, value)
    if type(value) is tuple:
        parts = tuple([integers.settled(w, unions.narrow(w, part)) for part in value])
        if (
            all(map(is_number, parts))
            and len(set(map(dtype_of, alike := made_alike(w, parts)))) == 1
        ):
            return tuple(alike)
    if type(value) in (tuple, List) and not w.dialect:
        return Row(arrays.call(np.array, (w.plain(value),), {}))
    return integers.settled(w, value)


def as_item(w: Walker, value: Any) -> Any:
    value = settled(w, value)
    if isinstance(value, Union):
        dtypes = {expr_of(v).dtype if is_number(v) else None for _, v in value.options}
        if len(dtypes) > 1 or value.common_value is None:
            raise NotStatic(NOT_ALIKE)
        return value.common_value
    if type(value) is Row:
        return value.array
    if not (is_number(value) or isinstance(value, Array) or type(value) is tuple):
        raise NotStatic(NOT_ALIKE)
    return value


def made_alike(w: Walker, items: Sequence[Any]) -> list[Any]:
    """The items, with one dtype for Python's ints. Only among themselves can that be uint64."""
    if any(dtype_of(item).kind in "fc" for item in items):
        return [*items]
    is_unsigned = all(map(_is_of_ints, items)) and UINT64 in map(dtype_of, items)
    return [in_word(w, item, UINT64 if is_unsigned else INDEX) for item in items]


def _is_of_ints(item: Any) -> bool:
    return set(fields_of(item) or (real_type(item),)) == {int}


def in_word(w: Walker, item: Any, dtype: DType) -> Any:
    if not _is_of_ints(item) or dtype_of(item) == dtype:
        return item
    if type(item) is tuple:
        return tuple([in_word(w, part, dtype) for part in item])
    return Scalar(integers.exactly(w, item, dtype), int)


def has_unsigned_ints(form: ItemType) -> bool:
    return form.dtype == UINT64 and int in (*form.seen, *form.fields)


def fields_of(item: Any) -> tuple[type, ...]:
    return tuple(map(real_type, item)) if type(item) is tuple else ()


def dtype_of(item: Any) -> DType:
    if type(item) is tuple:
        return dtype_of(item[0])
    return item.dtype if isinstance(item, Array) else expr_of(item).dtype
