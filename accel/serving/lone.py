"""Calls that consist of one operation, which NumPy may well do as fast as compiled code."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType, MappingProxyType

from tracer.building.knowledge import Knowledge
from tracer.building.lone import THREADED
from tracer.ir.expr import conjuncts
from tracer.traces.guards import (
    ArrayInput,
    Disjoint,
    Guard,
    Guards,
    Holds,
    Is,
    SameObject,
    ScalarInput,
)
from tracer.traces.sources import Attribute, Item, KeptObject, Source, Viewed
from tracer.traces.trace import Trace

REASON = "it is a single operation on arrays, which NumPy does as fast"
_LIBRARIES = {"numpy", Trace.__module__.partition(".")[0], *sys.stdlib_module_names}


def where_it_gains(trace: Trace) -> Trace | None:
    """The trace, for only the calls on which it gains. None if its own call is not one of those."""
    program = trace.program
    call = Knowledge.of_call(dict(zip(program.parameters, trace.example, strict=True)))
    if not call.estimate(trace.gains_if):
        return None
    requires = (*program.requires, *conjuncts(trace.gains_if))
    return replace(trace, program=replace(program, requires=requires))


def cheap_guards(trace: Trace) -> Guards:
    """The plain function is right for any call, so these need only tell the kind of call.

    One that has grown large enough for threads is of another kind.
    """
    checks = [*filter(_is_cheap, outside_libraries(trace.guards).checks)]
    given = dict(zip(trace.program.parameters, trace.example, strict=True))
    arrays = [guard for guard in checks if isinstance(guard, ArrayInput)]
    sizes = {guard.source: math.prod(given[n] for n in guard.extents) for guard in arrays}
    if sizes and max(sizes.values()) < THREADED:
        largest = Attribute(max(sizes, key=sizes.__getitem__), "size")
        checks.append(Holds((largest,), partial(operator.gt, THREADED)))
    return replace(trace.guards, checks=tuple(checks))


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

    kept = (guard for guard in guards.checks if not any(map(is_inside, _sources(guard))))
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


def _sources(guard: Guard) -> Sequence[Source]:
    if isinstance(guard, Disjoint | SameObject):
        return guard.first, guard.second
    return guard.sources if isinstance(guard, Holds) else [guard.source]


def _is_cheap(guard: Guard) -> bool:
    if isinstance(guard, Disjoint | SameObject):
        return False
    if isinstance(guard, ScalarInput) and isinstance(guard.source, Item):
        return False  # a list may have one for each of its items
    return bool(sources := _sources(guard)) and all(map(_is_at_hand, sources))


def _is_at_hand(source: Source) -> bool:
    """Not made for each call, as the packed copy of a list is."""
    while isinstance(source, Attribute | Item):
        source = source.base
    return not isinstance(source, Viewed)
