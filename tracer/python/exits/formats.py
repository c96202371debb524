"""A string is built only if it leaves the program. These checks keep that from showing."""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.values.scalars import Scalar
from tracer.ir.expr import all_of
from tracer.python.containers import contents
from tracer.python.numbers import integers
from tracer.python.state import classes, outside
from tracer.python.state.objects import Deferred, Dict, List, Union, Wide, is_constant, retuple
from tracer.python.state.walker import Walker
from tracer.traces.dialect import Size
from tracer.traces.guards import Gives, Holds
from tracer.traces.refusals import Unsupported

_NEVER_FAIL = (str, repr, ascii)


def of_constants(w: Walker, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """The string, with a guard if print options or a class's name can change it."""
    parts = list(_leaves(args))
    for part in parts:
        if name := _users_way_to_show(part):
            raise Unsupported(f"formatting by a {name} of the user's")
    text = w.compute(function, *args)
    if any(map(_may_show_otherwise, parts)):
        w.builder.guards.append(Holds((), Gives(partial(function, *args), text)))
    return text


def _may_show_otherwise(value: Any) -> bool:
    if type(value) is frozenset:  # in another process, which hashes strings in its own way
        return True
    return isinstance(value, np.generic) or (type(value) is type and classes.can_change(value))


def check(w: Walker, text: Deferred) -> None:
    """Raise where Python would for a bad format, by trying it on samples of the values."""
    if text.function in _NEVER_FAIL:
        return
    varying: list[Any] = []
    try:
        _sample(w, text, {}, varying)
    except Exception as error:
        if w.builder.certain and all(type(value) is Scalar for value in varying):
            w.builder.raises(error)
        raise Unsupported("a format that may fail") from None

    def fails(value: Any, instead: Any) -> bool:
        with contextlib.suppress(Exception):
            _sample(w, text, {id(value): instead}, [])
            return False
        return True

    for value in varying:
        for option in [v for _, v in value.options] if type(value) is Union else [value]:
            if option is not value and fails(value, option):
                raise Unsupported("a format that may fail")
            if any(fails(value, extreme) for extreme in _extremes(option)):
                _insist_on_ordinary(w, option, is_certain=option is value)


def _extremes(value: Any) -> tuple[Any, ...]:
    """What `%d`, `%c` or a precision cannot take."""
    if type(value) is Wide:
        return -1, sys.maxunicode + 1
    dtype = value.expr.dtype if type(value) is Scalar else getattr(value, "dtype", None)
    if dtype is None or (isinstance(value, Array) and value.ndim):
        return ()
    return (math.nan,) if dtype.kind == "f" else (-1, sys.maxunicode + 1) * (dtype.kind in "iu")


def _insist_on_ordinary(w: Walker, value: Any, is_certain: bool) -> None:
    if not (is_certain and type(value) is Scalar):
        raise Unsupported("a format that may fail")
    e, holds = value.expr, integers.holds
    if e.dtype.kind == "f":
        ordinary = holds("isfinite", e)
    else:
        largest = min(sys.maxunicode, np.iinfo(e.dtype).max)
        ordinary = all_of(holds("greater_equal", e, 0), holds("less_equal", e, largest))
    w.insist(ordinary, "a number that its format may refuse", protects=False)


def _sample(w: Walker, value: Any, given: dict[int, Any], varying: list[Any]) -> Any:
    """A real value like this one. `given` replaces some parts, and `varying` gets the others."""
    value = given.get(id(value), value)
    if isinstance(value, Scalar | Array | Union | Wide):
        varying.append(value)
    match value:
        case Scalar():
            return value.type(1)
        case Wide():
            return 1
        case Array():
            return object() if value.ndim else value.dtype.type(1)
        case Union():
            return _sample(w, value.options[0][1], given, [])
        case Deferred() if value.type is not str or value.function in _NEVER_FAIL:
            return ""
        case Deferred():
            return value.function(*_sample(w, value.args, given, varying))
        case tuple():
            return retuple(value, [_sample(w, item, given, varying) for item in value])
        case List():
            return [_sample(w, item, given, varying) for item in contents.items_of(w, value)]
        case Dict():
            entries = contents.contents_of(w, value).items()
            return {key: _sample(w, item, given, varying) for key, item in entries}
    return value if is_constant(value) and not _users_way_to_show(value) else object()


def _users_way_to_show(value: Any) -> str | None:
    kind = type(value)
    return None if kind is Size else outside.own_method(kind, classes.SHOWING.__contains__)


def _leaves(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, tuple):
        for item in value:
            yield from _leaves(item)
