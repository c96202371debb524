"""Which classes have their objects in memory, as `containers.arenas` holds them.

An object is otherwise its variables, which is faster. So a class is boxed only once one of its
objects is put in a container at run time or linked to another, or when nothing else has worked.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from tracer.python.state import classes
from tracer.python.state.objects import Instance, Outside, real_type
from tracer.python.state.outside import is_foreign, own_method
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Retry

_HOOKS = ("__getattribute__", "__getattr__", "__class__", "__array__", "__array_ufunc__")


def is_plain(kind: type) -> bool:
    """Whether it is a class of the user's whose objects are nothing but their attributes."""
    if kind is SimpleNamespace:
        return True
    is_users = kind is not object and all(map(classes.can_change, kind.__mro__[:-1]))
    if not is_users or any(map(is_foreign, kind.__mro__[:1])) or issubclass(kind, enum.Enum):
        return False
    return not own_method(kind, _HOOKS.__contains__)


def is_possible(w: Walker, kind: type) -> bool:
    is_allowed = w.approach.layouts is not None and not (w.dialect or w.outside.lazy)
    return is_allowed and is_plain(kind) and not hasattr(kind, "__del__")


def could_be(w: Walker, value: Any) -> bool:
    return isinstance(value, Instance | Outside) and is_possible(w, real_type(value))


def ask_for(w: Walker, kinds: Iterable[type]) -> None:
    """Start the walk again with these classes boxed, if they all can be and some are not."""
    wanted = frozenset(kinds) - w.approach.boxed
    if wanted and all(is_possible(w, kind) for kind in wanted):
        raise Retry("objects that have to be in memory", boxed=wanted)


def suspect(w: Walker, values: Iterable[Any]) -> None:
    """Should the walk fail, boxing these objects may help."""
    w.unboxed.update(real_type(value) for value in values if could_be(w, value))
