"""NumPy's warnings that no floating-point flag stands for."""

from __future__ import annotations

import inspect
from dataclasses import replace
from functools import partial

import numpy as np

from tracer.building.builder import current
from tracer.ir.lines import Line
from tracer.traces import filters
from tracer.traces.dialect import Remote
from tracer.traces.guards import Holds
from tracer.traces.refusals import Unsupported


def is_error(
    message: str, kind: str | None = None, category: type[Warning] = RuntimeWarning
) -> bool:
    """Whether a filter may make an exception of this warning. Later calls must agree.

    `kind` is the error under which `np.errstate` can silence it.
    """
    builder, test = current(), filters.Raises(message, kind, category)
    if builder.array_type is not None:
        return False
    test = replace(test, expected=test())
    if not any(isinstance(guard, Holds) and guard.test == test for guard in builder.guards):
        builder.guards.append(Holds((), test))
    return test.expected


def discards_imaginary_part() -> None:
    """Warn of this cast at the end of each call, which must be sure to get here."""
    builder = current()
    line = builder.reserve().line  # a statement knows its function
    message = "Casting complex values to real discards the imaginary part"
    is_remote = any(type(given.array) is Remote for given in builder.effects.inputs.values())
    if is_remote or builder.array_type or not (builder.certain and isinstance(line, Line)):
        raise Unsupported("a cast that discards an imaginary part, of which NumPy warns")
    if is_error(message, category=np.exceptions.ComplexWarning):
        builder.raises(message)
    module = inspect.getmodule(line.code)
    place = line.code.co_filename, int(line), vars(module) if module else {}
    builder.warnings += (partial(filters.give, message, np.exceptions.ComplexWarning, *place),)
