"""Calls that consist of one operation, which NumPy may well do as fast as compiled code."""

from __future__ import annotations

from dataclasses import replace

from tracer.building.knowledge import Knowledge
from tracer.ir.expr import conjuncts
from tracer.traces.guards import Disjoint, Guard, Guards, Holds, SameObject
from tracer.traces.sources import Attribute, Item, Source, Viewed
from tracer.traces.trace import Trace

REASON = "it is a single operation on arrays, which NumPy does as fast"


def where_it_gains(trace: Trace) -> Trace | None:
    """The trace, for only the calls on which it gains. None if its own call is not one of those."""
    program = trace.program
    call = Knowledge.of_call(dict(zip(program.parameters, trace.example, strict=True)))
    if not call.estimate(trace.gains_if):
        return None
    requires = (*program.requires, *conjuncts(trace.gains_if))
    return replace(trace, program=replace(program, requires=requires))


def cheap_guards(guards: Guards) -> Guards:
    """The plain function is right for any call, so these need only tell the kind of call."""
    return replace(guards, checks=tuple(filter(_is_cheap, guards.checks)))


def _is_cheap(guard: Guard) -> bool:
    if isinstance(guard, Disjoint | SameObject):
        return False
    return not any(map(_is_made, guard.sources if isinstance(guard, Holds) else [guard.source]))


def _is_made(source: Source) -> bool:
    """For each call, as the packed copy of a list is."""
    while isinstance(source, Attribute | Item):
        source = source.base
    return isinstance(source, Viewed)
