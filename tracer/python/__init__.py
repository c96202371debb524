"""The syntax walker: scopes, loops, branches, calls and guards.

Start at `tracing`. Its Walker is the `w` that most functions here take first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any

from tracer.traces.dialect import Recogniser
from tracer.traces.effort import Meter
from tracer.traces.refusals import Unsupported
from tracer.traces.trace import History, Trace

if TYPE_CHECKING:
    from tracer.syntax.survey import Sighting

__all__ = ["survey", "trace"]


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
    except Unsupported as error:
        if error.frames and not error.raises:
            survey(function, args, kwargs, error.verdicts)  # so that they are stored with it
        raise
    finally:
        meter.end()


def survey(
    function: FunctionType,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    verdicts: dict[str, str | None],
) -> list[Sighting]:
    """The breaks in sight of a call. Only a callee that has no verdict yet loads the walker."""
    from tracer.syntax import glimpses, survey  # few calls have breaks

    def judge(callee: Any) -> str | None:
        if (name := str(glimpses.full_name(callee))) not in verdicts:
            from tracer.python.library.unknown import verdict_on

            verdicts[name] = verdict_on(callee)
        return verdicts[name]

    return survey.survey(function, args, kwargs, judge)
