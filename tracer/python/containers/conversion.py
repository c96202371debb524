"""To and from `tracer.arrays`, which knows only numbers, arrays and Python's own containers."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.values.layout import is_contiguous
from tracer.arrays.values.scalars import NotStatic, Scalar
from tracer.ir import index
from tracer.python.containers import array_lists, contents, list_stacking, nested_lists
from tracer.python.control import branches, unions
from tracer.python.numbers import integers
from tracer.python.state.objects import (
    ArrayList,
    Boxed,
    Builtin,
    Closure,
    Deferred,
    Dict,
    Generator,
    Indexed,
    Instance,
    List,
    Member,
    Members,
    Outside,
    Partial,
    Range,
    Stream,
    Union,
    Wide,
    describe,
    is_constant,
    real_type,
    retuple,
)
from tracer.python.state.scopes import Function
from tracer.python.state.stored import Container, Nested, Stored
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported, Why

INTEGERS = (int, np.integer)


def plain(w: Walker, value: Any) -> Any:
    """A value as NumPy's functions take it. Call it under `branches.for_each_type`."""
    match value:
        case tuple():
            return tuple([plain(w, item) for item in value])
        case slice():
            bounds = (
                unions.by_value(w, v, INTEGERS) for v in (value.start, value.stop, value.step)
            )
            return slice(*(plain(w, bound) for bound in bounds))
        case Union():
            return plain(w, unions.single(w, value))
        case Wide():
            return integers.settled(w, value)
        case List() if isinstance(array_list := unions.single(w, value.value), ArrayList):
            if w.dialect:
                array_lists.refuse(array_list, f"giving {w.dialect.name}")
            return list_stacking.as_array(w, array_list)
        case List() | Outside() if contents.is_sequence(value):
            items = [plain(w, item) for item in contents.items_of(w, value)]
            return items if contents.is_list(value) else tuple(items)
        case Dict() | Outside() if contents.is_mapping(value):
            return {key: plain(w, item) for key, item in contents.entries_of(w, value).items()}
        case Range():
            if isinstance(items := as_integers(w, value), Array):
                reason = "a range that may be empty, which NumPy would make floats"
                w.builder.check(index.at_least(items.count, 1), reason)
            return items
        case Function() | Closure() | Partial() | Builtin():
            return lambda *args, **kwargs: plain(w, w.call(value, adopt(args), adopt_all(kwargs)))
        case Deferred():
            raise NotStatic("a string that is known only at run time")
        case Indexed() if value.flat is not None and is_contiguous(value.flat):
            return w.arrays.call(np.ravel, (value.flat,), {})
        case Container() | Nested() if real_type(value) in (list, deque):
            return plain(w, as_list(w, value))
        case (
            Container()
            | Nested()
            | Outside()
            | Instance()
            | Generator()
            | Stream()
            | Indexed()
            | Member()
            | Boxed()
            | Members()
        ):
            raise Unsupported(f"NumPy is given {describe(value)}")
    return value


def as_list(w: Walker, value: Any) -> Any:
    """A List to read in place of a nested list or a deque. Anything else stays as it is."""
    if type(value) is Nested and real_type(value) is list:
        return nested_lists.opened(w, value)
    if isinstance(value, Stored) and real_type(value) is deque:
        return w.call(list, (value,), {})
    return value


def as_integers(w: Walker, value: Any) -> Any:
    """`plain`, where the use gives the dtype, so that an empty range is no different."""
    if type(value) is not Range:
        return plain(w, value)
    bounds = plain(w, (value.start, value.stop, value.step))
    if is_constant(bounds):
        return range(*bounds)
    items = w.arrays.call(np.arange, bounds, {})
    items.listed = int
    return items


def as_items(w: Walker, value: Any) -> Any:
    """`as_integers`, where NumPy converts a list item by item, and makes no array of it first."""
    array_list = unions.single(w, value.value) if type(value) is List and not w.dialect else None
    if type(array_list) is ArrayList:
        return list_stacking.as_array(w, array_list, is_typed=True)
    return as_integers(w, value)


def adopt(value: Any) -> Any:
    """A result of NumPy's, or of a pure function, as the walker holds it."""
    if isinstance(value, tuple):
        return retuple(value, map(adopt, value))
    if type(value) is list:
        return List("list", tuple(map(adopt, value)))
    if type(value) is dict:
        return Dict("dict", adopt_all(value))
    if type(value) is range:
        return Range(value.start, value.stop, value.step)
    if isinstance(value, Array):
        value.listed = None  # `asarray` may hand back what stood for a list
    if isinstance(value, np.ndarray):
        raise Unsupported("an array that was computed while tracing")
    return value


def adopt_all(values: dict[Any, Any]) -> dict[Any, Any]:
    return {key: adopt(value) for key, value in values.items()}


def constant(w: Walker, value: Any) -> Any:
    """The real value, for a pure function that runs while tracing. Later calls must repeat it."""
    value = plain(w, value)
    if isinstance(value, tuple | list):
        return type(value)(constant(w, item) for item in value)
    if isinstance(value, Scalar):
        known = w.builder.specialise(value.expr) if value.expr.dtype.kind in "iub" else None
        if known is None:
            raise NotStatic("a number that steers the computation is known only at run time")
        return value.type(known)
    if not (is_constant(value) or type(value) is range):
        raise Unsupported(f"a constant is needed, not {describe(value)}", Why.RUN_TIME_VALUE)
    return value


def on_constants(w: Walker, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    def operation() -> Any:
        named = {name: constant(w, value) for name, value in kwargs.items()}
        return adopt(w.compute(function, *constant(w, tuple(args)), **named))

    return branches.for_each_type(w, operation)
