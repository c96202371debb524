"""Guards that a call can do without if the plain function serves it, which is always right."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from types import FunctionType, MappingProxyType

from tracer.traces.guards import Disjoint, Guard, Guards, Holds, Is, SameObject
from tracer.traces.sources import Attribute, Item, KeptObject, Source, Viewed

_LIBRARIES = {"numpy", Guards.__module__.partition(".")[0], *sys.stdlib_module_names}


def outside_libraries(guards: Guards) -> Guards:
    """Less those on the libraries' names and classes, and on what their methods are bound to."""
    methods = {
        guard.source.base
        for guard in guards.checks
        if isinstance(guard, Is) and isinstance(guard.source, Attribute)
        if guard.source.name == "__func__" and _is_of_a_library(guard.value)
    }

    def is_inside(source: Source) -> bool:
        while isinstance(source, Attribute | Item | Viewed):
            if (source := source.base) in methods:
                return True
        return isinstance(source, KeptObject) and _is_of_a_library(source.value)

    kept = (guard for guard in guards.checks if not any(map(is_inside, sources_of(guard))))
    return replace(guards, checks=tuple(kept))


def _is_of_a_library(thing: object) -> bool:
    if isinstance(thing, type):
        thing = vars(thing)
    elif isinstance(thing, FunctionType):
        thing = thing.__globals__
    module = None
    if type(thing) is dict or type(thing) is MappingProxyType:
        module = thing.get("__name__" if type(thing) is dict else "__module__")
    return type(module) is str and module.partition(".")[0] in _LIBRARIES


def sources_of(guard: Guard) -> Sequence[Source]:
    if isinstance(guard, Disjoint | SameObject):
        return guard.first, guard.second
    return guard.sources if isinstance(guard, Holds) else [guard.source]
