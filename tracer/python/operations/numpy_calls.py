"""Calls of NumPy's functions on the walker's values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tracer.arrays.values.array import Form
from tracer.python.containers import array_lists, list_stacking
from tracer.python.containers.conversion import adopt, as_integers, as_items, as_list, plain
from tracer.python.control import branches, unions
from tracer.python.operations import arithmetic, wording
from tracer.python.state.objects import ArrayList, Indexed, List, Union
from tracer.python.state.stored import Nested
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

_JOINERS = (np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack)


_COPIERS = (np.array, np.asarray, np.copy)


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
    if type(array_list := unions.narrow(w, args[0].value)) is not ArrayList:
        return None
    is_typed = _dtype_given(function, args, kwargs)
    return list_stacking.as_either_array(w, array_list, is_typed=is_typed)


def call(w: Walker, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if args and isinstance(args[0], Indexed) and _is_among(function, _COPIERS):
        raise Unsupported(f"{function.__name__} of an iterator")  # a `.flat` may not be copied

    args = [as_list(w, arg) if type(arg) is Nested else arg for arg in args]
    if (either := _as_either_array(w, function, args, kwargs)) is not None:
        if _is_among(function, _COPIERS) and not (args[1:] or kwargs) and w.builder.frame.certain:
            options = [(when, adopt(array)) for when, array in either.options]
            return replace(either, options=tuple(options))
        args = (either, *args[1:])

    if function is np.uint64 or function is np.float64:
        args = [arithmetic.for_dtype(w, arg, np.dtype(function)) for arg in args]

    def operation() -> Any:
        named = {name: plain(w, value) for name, value in kwargs.items()}
        joins_list = args and isinstance(args[0], List) and _is_among(function, _JOINERS)
        if joins_list and isinstance(array_list := unions.single(w, args[0].value), ArrayList):
            if set(named) - {"axis"} or len(args) > 2:
                array_lists.refuse(array_list, "joining with these arguments")
            joined = list_stacking.joined(
                w, function, array_list, *plain(w, tuple(args[1:])), **named
            )
            joined.form = Form.NDARRAY if w.builder.has_memmaps else None
            return joined
        is_typed = named.get("dtype") is not None
        if _dtype_given(function, args, named):
            given = (as_items(w, args[0]), *plain(w, tuple(args[1:])))
        else:
            given = tuple([as_integers(w, v) if is_typed else plain(w, v) for v in args])
        return adopt(wording.call(w, function, given, named))

    return branches.for_each_type(w, operation)
