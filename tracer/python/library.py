"""The border with `tracer.arrays`, which knows only numbers, arrays and Python's own containers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.array import Form
from tracer.arrays.layout import is_contiguous
from tracer.ir import index
from tracer.python import branches, calls, containers, integers, numbers, piles, unions
from tracer.python.objects import (
    Builtin,
    Closure,
    Deferred,
    Dict,
    Function,
    Generator,
    Indexed,
    Instance,
    List,
    Members,
    Outside,
    Partial,
    Pile,
    Range,
    Stream,
    Union,
    Wide,
    describe,
    is_constant,
    retuple,
)
from tracer.python.walker import Walker
from tracer.trace import Unsupported
from tracer.values import NotStatic, Scalar

_JOINERS = (np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack)
_COPIERS = (np.array, np.asarray, np.copy)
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
        case List() if isinstance(pile := unions.single(w, value.value), Pile):
            if w.dialect:
                piles.refuse(pile, f"giving {w.dialect.name}")
            return piles.as_array(w, pile)
        case List() | Outside() if containers.is_sequence(value):
            items = [plain(w, item) for item in containers.items_of(w, value)]
            return items if containers.is_list(value) else tuple(items)
        case Dict() | Outside() if containers.is_mapping(value):
            return {key: plain(w, item) for key, item in containers.entries_of(w, value).items()}
        case Range():
            if isinstance(items := as_integers(w, value), Array):
                reason = "a range that may be empty, which NumPy would make floats"
                w.builder.check(index.at_least(items.count, 1), reason)
            return items
        case Function() | Closure() | Partial() | Builtin():
            return lambda *args, **kwargs: plain(
                w, calls.call(w, value, adopt(args), adopt_all(kwargs))
            )
        case Deferred():
            raise NotStatic("a string that is known only at run time")
        case Indexed() if value.flat is not None and is_contiguous(value.flat):
            return w.arrays.call(np.ravel, (value.flat,), {})
        case Outside() | Instance() | Generator() | Stream() | Indexed() | Members():
            raise Unsupported(f"NumPy is given {describe(value)}")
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
    pile = unions.single(w, value.value) if type(value) is List and not w.dialect else None
    return piles.as_array(w, pile, is_typed=True) if type(pile) is Pile else as_integers(w, value)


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


def _is_among(function: Any, functions: Sequence[Any]) -> bool:
    return any(function is f for f in functions)


def _dtype_given(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    """Whether this is `np.array` or `np.asarray`, with a dtype."""
    dtype = args[1] if args[1:] else kwargs.get("dtype")
    return _is_among(function, (np.array, np.asarray)) and bool(args) and dtype is not None


def _as_either_array(
    w: Walker, function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> Union | None:
    """The first argument, if it is a list whose array's dtype or shape depends on the data."""
    if w.dialect or not (args and type(args[0]) is List) or _is_among(function, _JOINERS):
        return None
    pile = unions.narrow(w, args[0].value)
    is_typed = _dtype_given(function, args, kwargs)
    return piles.as_either_array(w, pile, is_typed=is_typed) if type(pile) is Pile else None


def call(w: Walker, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if args and isinstance(args[0], Indexed) and _is_among(function, _COPIERS):
        raise Unsupported(f"{function.__name__} of an iterator")  # a `.flat` may not be copied

    if (either := _as_either_array(w, function, args, kwargs)) is not None:
        if _is_among(function, _COPIERS) and not (args[1:] or kwargs) and w.builder.frame.certain:
            options = [(when, adopt(array)) for when, array in either.options]
            return replace(either, options=tuple(options))
        args = (either, *args[1:])

    if function is np.uint64 or function is np.float64:
        args = [numbers.for_dtype(w, arg, np.dtype(function)) for arg in args]

    def operation() -> Any:
        named = {name: plain(w, value) for name, value in kwargs.items()}
        joins_list = args and isinstance(args[0], List) and _is_among(function, _JOINERS)
        if joins_list and isinstance(pile := unions.single(w, args[0].value), Pile):
            if set(named) - {"axis"} or len(args) > 2:
                piles.refuse(pile, "joining with these arguments")
            joined = piles.joined(w, function, pile, *plain(w, tuple(args[1:])), **named)
            joined.form = Form.NDARRAY if w.builder.has_memmaps else None
            return joined
        is_typed = named.get("dtype") is not None
        if _dtype_given(function, args, named):
            given = (as_items(w, args[0]), *plain(w, tuple(args[1:])))
        else:
            given = tuple([as_integers(w, v) if is_typed else plain(w, v) for v in args])
        return adopt(w.arrays.call(function, given, named))

    return branches.for_each_type(w, operation)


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
        raise Unsupported(f"a constant is needed, not {describe(value)}")
    return value
