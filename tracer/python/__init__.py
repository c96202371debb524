"""The syntax walker: scopes, loops, branches, calls and guards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from tracer.dialect import Recogniser
from tracer.trace import History, Trace

__all__ = ["trace"]


def trace(
    function: FunctionType,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    history: History,
    recognise: Recogniser | None = None,
) -> Trace:
    """Trace one call, without running any of it. Raises Unsupported.

    `recognise` gives the Dialect for an object that is another library's array.
    """
    from tracer.python.tracing import trace_call  # `source` alone should be cheap to import

    return trace_call(function, args, kwargs, history, recognise)
