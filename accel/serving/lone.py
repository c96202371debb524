"""Calls that consist of one operation, which NumPy may well do as fast as compiled code."""

from __future__ import annotations

import math
import operator
import sys
from dataclasses import replace
from functools import partial

from accel.serving.libraries import outside_of, sources_of
from tracer.building.knowledge import Knowledge
from tracer.building.lone import THREADED
from tracer.ir.expr import conjuncts
from tracer.traces.guards import ArrayInput, Disjoint, Guard, Guards, Holds, SameObject, ScalarInput
from tracer.traces.sources import Attribute, Item, Source, Viewed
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
    checks = [*filter(_is_cheap, outside_of(_LIBRARIES, trace.guards).checks)]
    given = dict(zip(trace.program.parameters, trace.example, strict=True))
    arrays = [guard for guard in checks if isinstance(guard, ArrayInput)]
    sizes = {guard.source: math.prod(given[n] for n in guard.extents) for guard in arrays}
    if sizes and max(sizes.values()) < THREADED:
        largest = Attribute(max(sizes, key=sizes.__getitem__), "size")
        checks.append(Holds((largest,), partial(operator.gt, THREADED)))
    return replace(trace.guards, checks=tuple(checks))


def _is_cheap(guard: Guard) -> bool:
    if isinstance(guard, Disjoint | SameObject):
        return False
    if isinstance(guard, ScalarInput) and isinstance(guard.source, Item):
        return False  # a list may have one for each of its items
    return bool(sources := sources_of(guard)) and all(map(_is_at_hand, sources))


def _is_at_hand(source: Source) -> bool:
    """Not made for each call, as the packed copy of a list is."""
    while isinstance(source, Attribute | Item):
        source = source.base
    return not isinstance(source, Viewed)
