"""The attributes of an object in memory."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

from tracer.ir.expr import FALSE
from tracer.python.control import branches
from tracer.python.operations import lookup
from tracer.python.state.objects import MISSING, Boxed
from tracer.python.state.walker import Walker
from tracer.traces.guards import HasType
from tracer.traces.refusals import Unsupported


def attribute(w: Walker, owner: Boxed, name: str, absent: Callable[[], Any] | None = None) -> Any:
    """Or MISSING. `absent` gives what stands in where only some objects lack it."""
    found = lookup.class_attribute(owner.type, name)
    if name == "__dict__" or type(found) is functools.cached_property:
        raise Unsupported(f"the attribute {name!r} of an object in memory")
    if lookup.is_computed(found) or (is_own := w.arenas.owns(owner, name)) is FALSE:
        return lookup.bind_method(w, owner, name)
    load = functools.partial(w.arenas.load, owner, name)
    if found is not MISSING and type(found) is not types.MemberDescriptorType:
        w.outside.guard(HasType, lookup.in_class(w, owner.type, name), type(found))
        is_always_set = name in getattr(owner.type, "__dataclass_fields__", ())
        absent = None if is_always_set else lambda: lookup.bind_method(w, owner, name)
    if absent:
        return branches.fork(w, is_own, load, absent)
    w.insist(is_own, "an object that lacks an attribute")
    w.arenas.remember(owner, name)
    return load()


def has(w: Walker, owner: Boxed, name: str) -> Any:
    found = lookup.class_attribute(owner.type, name)
    if found is not MISSING and type(found) is not types.MemberDescriptorType:
        return attribute(w, owner, name) is not MISSING
    return branches.fork(w, w.arenas.owns(owner, name), lambda: True, lambda: False)
