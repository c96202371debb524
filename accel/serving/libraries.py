"""Guards that a call can do without if Python serves it, whole or around regions."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from types import FunctionType, MappingProxyType

from tracer.traces.guards import Disjoint, Guard, Guards, Holds, Is, SameObject
from tracer.traces.sources import Attribute, Item, KeptObject, Source, Viewed


def outside_of(packages: Container[str], guards: Guards) -> Guards:
    """Less those on these packages' names and classes, and on what their methods are bound to."""
    methods = {
        guard.source.base
        for guard in guards.checks
        if isinstance(guard, Is) and isinstance(guard.source, Attribute)
        if guard.source.name == "__func__" and _package(guard.value) in packages
    }

    def is_inside(source: Source) -> bool:
        while isinstance(source, Attribute | Item | Viewed):
            if (source := source.base) in methods:
                return True
        return isinstance(source, KeptObject) and _package(source.value) in packages

    checks = (guard for guard in guards.checks if not any(map(is_inside, sources_of(guard))))
    return replace(guards, checks=tuple(checks))


def sources_of(guard: Guard) -> Sequence[Source]:
    if isinstance(guard, Disjoint | SameObject):
        return guard.first, guard.second
    return guard.sources if isinstance(guard, Holds) else [guard.source]


def _package(thing: object) -> str:
    """Of a function or a class, or of the names of a module or a class."""
    if issubclass(type(thing), type):
        thing = type.__getattribute__(thing, "__dict__")
    elif type(thing) is FunctionType:
        thing = thing.__globals__
    module = None
    if type(thing) is dict or type(thing) is MappingProxyType:
        module = thing.get("__name__" if type(thing) is dict else "__module__")
    return module.partition(".")[0] if type(module) is str else ""
