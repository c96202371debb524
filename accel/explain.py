"""`f.explain(*args)`: what a call would do. It runs no user code and changes nothing."""

from __future__ import annotations

import linecache
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, cast

from accel.float_errors import watched_flags
from accel.specialisation import describe
from accel.variants import Compiled
from lower import pipeline
from lower.cpu import jit
from lower.cpu.emit import emit
from lower.cpu.host import host_target
from lower.locks import COMPILER
from tracer import python as walker
from tracer import replay
from tracer.ir import interpreter
from tracer.ir.printer import format_program
from tracer.ir.program import MISS, Exit
from tracer.ir.records import record
from tracer.trace import History, Trace, Unsupported

if TYPE_CHECKING:
    from accel.dispatch import Dispatcher, Region
    from accel.kernel import Kernel
    from accel.regions import Regions


@record(frozen=True)
class _Plan:
    """One compiled program: a whole function, or a region of one."""

    title: str
    conditions: list[str]  # under which it serves a call
    trace: Trace
    lowered: pipeline.Lowered
    fastmath: bool

    def llvm(self) -> str:
        return emit(self.lowered.loops, host_target(), fastmath=self.fastmath).text


_FORMS: dict[str, Callable[[_Plan], str]] = {
    "ir": lambda plan: format_program(plan.trace.program),
    "loops": lambda plan: format_program(plan.lowered.loops),
    "llvm": _Plan.llvm,
    "asm": lambda plan: jit.assembly(plan.llvm(), host_target()),
}


class Explanation:
    """Print it for the report. `reason` is None if the whole call is compiled."""

    def __init__(self, report: str, plans: list[_Plan], reason: str | None = None) -> None:
        self.reason = reason
        self._report = report
        self._plans = plans

    def code(self, form: str = "ir") -> str:
        """The program as "ir" (as traced), "loops" (as scheduled), "llvm" or "asm".

        For a function that is split, it is the code of each region that has been compiled.
        """
        if form not in _FORMS:
            raise ValueError(f"form must be one of {', '.join(map(repr, _FORMS))}, not {form!r}")
        comment = "; " if form == "llvm" else "# "
        with COMPILER:
            texts = [f"{comment}{plan.title}\n{_FORMS[form](plan)}" for plan in self._plans]
        return "\n\n".join(texts) or f"{comment}Nothing is compiled: {self.reason}"

    def __repr__(self) -> str:
        return self._report


def explain(kernel: Kernel[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Explanation:
    name, function, state = kernel.__qualname__, kernel.__accel_function__, kernel._state
    if watched_flags() is None:
        reason = "np.errstate asks for more than warnings, which only NumPy can give"
        return Explanation(f"{name} runs in NumPy: {reason}", [], reason)
    try:
        trace = _known_trace(state, args, kwargs) or _new_trace(function, state, args, kwargs)
        lowered = pipeline.lower(trace.program, host_target())
    except Unsupported as refusal:
        return _explain_refusal(kernel, refusal)
    except Exception as error:
        reason = f"the compiler failed ({type(error).__name__}: {error})"
        return Explanation(f"{name} is not compiled: {reason}", [], reason)
    plan = _Plan(name, describe(function, trace), trace, lowered, kernel.options.fastmath)
    target = host_target()
    heading = f"{name} is compiled whole, for {target.cpu} with {target.vector_bits}-bit vectors"
    return Explanation("\n\n".join([heading, *_sections(plan)]), [plan])


def _known_trace(
    state: Dispatcher | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Trace | None:
    """The trace that would serve the call. A new one might be specialised differently."""
    for variant in state.variants if state else ():
        if isinstance(variant, Compiled) and (binding := replay.bind(variant.guards, args, kwargs)):
            entry = replace(variant.trace.program, inputs=(), body=(Exit(0),))
            if interpreter.run(entry, (), binding.parameters(entry))[0] != MISS:
                return variant.trace
    return None


def _new_trace(
    function: FunctionType, state: Dispatcher | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Trace:
    history = History(dict(state.history.seen), set(state.history.varied)) if state else History()
    return walker.trace(function, args, kwargs, history)


def _explain_refusal(kernel: Kernel[..., Any], refusal: Unsupported) -> Explanation:
    if refusal.raises:
        verdict = "runs in NumPy, which raises an exception"
    elif kernel.options.strict:
        verdict = "raises FallbackError"
    else:
        verdict = "is not compiled whole"
    parts = [f"{kernel.__qualname__} {verdict}: {refusal.reason}"]
    for function, node in refusal.frames:
        code = function.__code__
        line = getattr(node, "lineno", code.co_firstlineno)
        parts[0] += "\n" + _place(code.co_filename, line, function.__qualname__)
    plans: list[_Plan] = []
    if not (refusal.raises or kernel.options.strict):
        if regions := kernel._state and kernel._state.regions:
            breaks = [f"{b.reason}\n{_place(b.file, b.line, b.function)}" for b in regions.breaks]
            parts.append(_section("Left to Python", breaks))
            plans = _region_plans(regions, kernel.options.fastmath)
            parts += [
                _section(f"Region {plan.title}", ["\n\n".join(_sections(plan))]) for plan in plans
            ]
        else:
            parts.append("The rest is split into regions as it runs; explain again after a call.")
    return Explanation("\n\n".join(parts), plans, refusal.reason)


def _region_plans(regions: Regions, fastmath: bool) -> list[_Plan]:
    plans = []
    for part in regions.parts():
        state = cast("Region", part.kernel).dispatcher
        title = f"{part.function}, lines {part.first_line} to {part.last_line}"
        for variant in state.variants:
            if isinstance(variant, Compiled):
                lowered = pipeline.lower(variant.trace.program, host_target())
                conditions = describe(state.function, variant.trace)
                plans.append(_Plan(title, conditions, variant.trace, lowered, fastmath))
    return plans


def _sections(plan: _Plan) -> list[str]:
    return [
        _section("Specialised on", plan.conditions),
        _section("IR", [format_program(plan.trace.program)]),
        _section("Schedule: groups, refused merges and layouts", [plan.lowered.report()]),
    ]


def _section(title: str, lines: Iterable[str]) -> str:
    return f"{title}\n" + textwrap.indent("\n".join(lines) or "nothing", "  ")


def _place(file: str, line: int, function: str) -> str:
    source = linecache.getline(file, line).strip()
    return f'  File "{file}", line {line}, in {function}' + (f"\n    {source}" if source else "")
