"""Whether compiling a call pays, and what serves the call until it does."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from accel.calling.frames import uncounted
from accel.config import Options
from accel.serving.variants import runs_on_gpu
from tracer.ir.expr import TRUE
from tracer.traces import replay
from tracer.traces.effort import Meter, Work, effort_to_compile
from tracer.traces.guards import ArrayInput, Guards, Holds, ScalarInput
from tracer.traces.trace import Trace

FREE = 32_000  # effort that one variant may take, however little work it has
FREE_IN_ALL = 3 * FREE
CALLS_FORESEEN = 300
MOST_POSTPONED = 8  # kinds of call. Tracing more of them would be a waste too
_GROWTH = 4
_LEAST_WAIT, _MOST_WAIT = 16, 2**40  # calls


def must_be_compiled(trace: Trace, options: Options) -> bool:
    """Whether or not that pays. A schedule or a GPU is asked for, as `strict` is."""
    return bool(options.strict or options.schedule) or runs_on_gpu(trace, options)


def may_be_left_to_numpy(trace: Trace, options: Options) -> bool:
    return trace.gains_if is not TRUE and not must_be_compiled(trace, options)


class Budget:
    """Of one function or region."""

    def __init__(self) -> None:
        self._spent = 0
        self._spent_on_unstable = 0

    def calls_to_wait(self, trace: Trace, meter: Meter, is_unstable: bool) -> int:
        """0 if the trace is worth compiling now. `is_unstable` says that it may never run again."""
        effort = 2 * meter.effort + effort_to_compile(trace.program)
        owed, calls = max(effort - FREE, self._spent + effort - FREE_IN_ALL), CALLS_FORESEEN
        if is_unstable:
            owed, calls = self._spent_on_unstable + effort, 1
        calls += meter.calls or 0
        if owed > 0 and (lacking := _calls_that_pay(owed, _work_of(trace)) - calls) > 0:
            return max(lacking, _LEAST_WAIT)
        self._spent += effort
        self._spent_on_unstable += effort * is_unstable
        return 0

    def calls_to_trace_further(self, meter: Meter) -> int:
        """For a trace that was stopped. The next attempt may go four times as far."""
        return max(_calls_that_pay(3 * meter.effort, meter.most_work), _LEAST_WAIT)


def _calls_that_pay(effort: float, work: float) -> int:
    return math.ceil(min(effort / work, _MOST_WAIT)) if work else _MOST_WAIT


def _work_of(trace: Trace) -> float:
    from tracer.building.knowledge import Knowledge

    call = Knowledge.of_call(dict(zip(trace.program.parameters, trace.example, strict=True)))
    work = Work()
    work.note_all(trace.program.body)
    return work.total(call.estimate, trace.example)


def for_no_larger_calls(guards: Guards, binding: replay.Binding) -> Guards:
    """A call with far more elements or turns may pay where this one does not."""
    sources = tuple(
        guard.source
        for guard in guards.checks
        if isinstance(guard, ArrayInput) or (isinstance(guard, ScalarInput) and guard.type is int)
    )
    limits = [_GROWTH * (size + 1) for size in _sizes(map(binding.value, sources))]
    return replace(guards, checks=(*guards.checks, Holds(sources, partial(_are_within, limits))))


def _sizes(values: Iterable[Any]) -> list[int]:
    return [abs(value) if type(value) is int else value.size for value in values]


def _are_within(limits: list[int], *values: Any) -> bool:
    return all(map(operator.le, _sizes(values), limits))


class Postponed:
    """Runs the plain function for one kind of call, and says when it has done so often enough."""

    def __init__(
        self, plain: Callable[..., Any], calls: int, on_paid: Callable[[Postponed], None]
    ) -> None:
        self._plain, self._left, self._on_paid = plain, calls, on_paid

    @uncounted
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._left -= 1
        if self._left <= 0:
            self._on_paid(self)
        return self._plain(*args, **kwargs)
