"""The syntax walker: scopes, loops, branches, calls and guards.

Start at `tracing`. Its Walker is the `w` that most functions here take first.

    state       walker, variables; objects (what a traced value is), outside (guarded reads)
    source      source, excerpts, sourceless, liveness
    syntax      statements, expressions, calls, attributes, operators
    control     branches, loops, iteration, counting, waiting; carriers and unions (for joins)
    numbers     numbers, integers, digits (beyond a word), ranges (bounds on ints), rounding
    math        maths, norms, gamma, libm
    containers  containers; piles, tagged and pile_copies for lists that are kept in memory
    libraries   builtins, sums, equivalents, vectorize; library (the way to `tracer.arrays`)
    the end     recipes, tracebacks, structure

The walk is recursive, so many of these import each other: whole modules, and not names from them.
"""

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
