"""The syntax walker: scopes, loops, branches, calls and guards.

Start at `tracing`. Its Walker is the `w` that most functions here take first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from tracer.traces.dialect import Recogniser
from tracer.traces.effort import Meter
from tracer.traces.trace import History, Trace

__all__ = ["trace"]


def trace(
    function: FunctionType,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    recognise: Recogniser | None = None,
    meter: Meter | None = None,
) -> Trace:
    """Trace one call, without running any of it. Raises Unsupported.

    `recognise` gives the Dialect for an object that is another library's array.
    """
    from tracer.python.tracing import trace_call  # a cached call needs none of it

    meter = meter or Meter()
    try:
        return trace_call(function, args, kwargs, history, recognise, meter)
    finally:
        meter.end()
