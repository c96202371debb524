"""Why the variants that a kernel has do not serve a call, in the user's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from accel.serving.specialisation import Names, brief, memory_order, requirement
from accel.serving.variants import Delegated, Variant
from tracer.ir import interpreter
from tracer.ir.expr import Expr
from tracer.traces.guards import (
    ArrayInput,
    Disjoint,
    Equals,
    Guard,
    HasKeys,
    HasLength,
    HasType,
    Holds,
    Is,
    Lacks,
    SameObject,
    ScalarInput,
    is_writeable,
)
from tracer.traces.replay import Binding
from tracer.traces.sources import Attribute
from tracer.traces.trace import Trace


class Mismatch(NamedTuple):
    distance: tuple[int, int]  # the guards that fail, then the requirements
    reason: str


def why_recompiled(
    function: FunctionType,
    variants: Sequence[Variant],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> str:
    """What the nearest variant fails on. Of equally near ones, the latest counts."""
    found = [m for v in reversed(variants) if (m := mismatch(function, v, args, kwargs))]
    return min(found, key=lambda m: m.distance).reason if found else "a value changed meanwhile"


def mismatch(
    function: FunctionType, variant: Variant, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Mismatch | None:
    guards = variant.guards
    if (len(args), tuple(kwargs)) != (guards.positional, guards.keywords):
        now, then = _call_form(len(args), [*kwargs]), _call_form(guards.positional, guards.keywords)
        return Mismatch((1 << 30, 0), f"the call has {now}, not {then}")
    names, binding = Names(function, guards), Binding(args, kwargs)
    for position, guard in enumerate(guards.checks):
        if not binding.passes(guard):
            # Later guards may rely on this one to run no user code; those on arguments do not.
            later = [g for g in guards.checks[position + 1 :] if names.is_on_argument(g)]
            failures = 1 + sum(not binding.passes(g) for g in later)
            return Mismatch((failures, -position), _failed_guard(guard, binding, names))
    if isinstance(variant, Delegated):
        return None
    requires = variant.trace.program.requires
    with np.errstate(all="ignore"):
        failed = [c for c in requires if not interpreter.holds((c,), binding.numbers)]
    if not failed:
        return None
    return Mismatch((0, len(failed)), _failed_requirement(failed, variant.trace, binding, names))


def _call_form(positional: int, keywords: Sequence[str]) -> str:
    named = f" and the keywords {', '.join(keywords)}" if keywords else ""
    return f"{positional} positional argument{'s' * (positional != 1)}{named}"


def _failed_guard(guard: Guard, binding: Binding, names: Names) -> str:
    match guard:
        case Holds(sources):
            return f"something about {', '.join(map(names.of, sources)) or 'the process'} changed"
        case Disjoint(first, second):
            return f"{names.of(first)} and {names.of(second)} overlap now"
        case SameObject(first, second, same):
            return f"{names.of(first)} is {'no longer' if same else 'now'} {names.of(second)}"
        case Lacks(_, key):
            return f"{key} is defined now"
    name = names.of(guard.source)
    try:
        value = binding.value(guard.source)
    except LookupError:
        return f"{name} no longer exists"
    kind = type(value).__name__
    match guard:
        case Is(Attribute(owner, "__code__")):
            return f"the code of {names.of(owner)} was replaced"
        case Is(_, None):
            return f"{name} is {kind}, not None"
        case Equals(_, expected) if type(value) is type(expected) or isinstance(value, np.dtype):
            return f"{name} is {brief(value)}, not {brief(expected)}"
        case Equals(_, expected):
            return f"{name} is {kind}, not {brief(expected)}"
        case HasType(_, wanted) | ScalarInput(_, wanted) if type(value) is not wanted:
            return f"{name} is {kind}, not {wanted.__name__}"
        case ScalarInput(_, _, sym):
            return f"{name} does not fit {sym.dtype}"
        case HasLength(_, length):
            return f"len({name}) is {len(value)}, not {length}"
        case HasKeys(_, keys):
            return f"{name} has the keys {brief(list(value))}, not {brief(list(keys))}"
        case ArrayInput():
            return f"{name} {_other_array(value, guard)}"
    return f"{name} is another object"


def _other_array(value: Any, guard: ArrayInput) -> str:
    if type(value) is not np.ndarray:
        return f"is {type(value).__name__}, not an array of {guard.dtype}"
    if value.dtype != guard.dtype:
        return f"is {value.dtype}, not {guard.dtype}"
    if value.ndim != len(guard.extents):
        return f"is {value.ndim}-D, not {len(guard.extents)}-D"
    return "is read-only" if guard.writeable and not is_writeable(value) else "is not aligned"


def _failed_requirement(failed: list[Expr], trace: Trace, binding: Binding, names: Names) -> str:
    """A change of shape upsets the strides too, so conditions on those come last."""
    arrays = trace.guards.arrays
    strides = {sym for guard in arrays for sym in guard.strides}
    condition = min(failed, key=lambda c: not strides.isdisjoint(c.free))
    for guard in arrays:
        if not condition.free.isdisjoint(guard.strides):
            value = binding.value(guard.source)
            order = "in F order" if value.flags.f_contiguous else "strided"
            order = "in C order" if value.flags.c_contiguous else order
            was = memory_order(guard.func)
            change = (
                f"is {order}, not {was}" if order != was else f"has the strides {value.strides}"
            )
            return f"{names.of(guard.source)} {change}"
    facts = [
        f"{names.of(g.source)}.shape is {binding.value(g.source).shape}"
        if isinstance(g, ArrayInput)
        else f"{names.of(g.source)} is {binding.value(g.source)}"
        for g in trace.guards.checks
        if (isinstance(g, ArrayInput) and not condition.free.isdisjoint(g.extents))
        or (isinstance(g, ScalarInput) and g.sym in condition.free)
    ]
    return f"{' and '.join(facts)}, but the code needs {requirement(condition, trace, names)}"
