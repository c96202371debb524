"""`f.explain(*args)`: what a call would do. It runs no user code and changes nothing."""

from __future__ import annotations

import linecache
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, cast

from accel import interop
from accel.config import Options
from accel.float_errors import watched_flags
from accel.specialisation import describe
from accel.variants import ON_THE_WRONG_DEVICE, Delegated, runs_on_gpu
from lower import c, pipeline
from lower.cpu import jit
from lower.cpu.emit import emit
from lower.cpu.host import host_target
from lower.cuda.errors import NoCudaLowering
from lower.errors import LimitError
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
    from lower.cuda.pipeline import CudaProgram


@record(frozen=True)
class _Plan:
    """One compiled program: a whole function, or a region of one."""

    title: str
    conditions: list[str]  # under which it serves a call
    trace: Trace
    options: Options

    @property
    def lowered(self) -> pipeline.Lowered:
        """For the device that it would run on."""
        return self.for_gpu.lowered if runs_on_gpu(self.trace, self.options) else self.for_cpu

    @cached_property
    def for_cpu(self) -> pipeline.Lowered:
        return pipeline.lower(self.trace.program, host_target())

    @cached_property
    def for_gpu(self) -> CudaProgram:
        from lower.cuda.pipeline import lower_for_cuda

        program = lower_for_cuda(self.trace.program)
        has_library = hasattr(self.trace.dialect, "matmul") or not program.matmul_dtypes
        return program if has_library else program.without_library

    def llvm(self) -> str:
        return emit(self.for_cpu.loops, host_target(), fastmath=self.options.fastmath).text

    def ptx(self) -> str:
        from accel.gpu import require_toolchain
        from lower.cuda import toolchain

        require_toolchain()
        kernels, fastmath = self.for_gpu.kernels, self.options.fastmath
        return "\n".join(toolchain.ptx(kernel, fastmath=fastmath) for kernel in kernels)


_FORMS: dict[str, Callable[[_Plan], str]] = {
    "ir": lambda plan: format_program(plan.trace.program),
    "loops": lambda plan: format_program(plan.lowered.loops),
    "llvm": _Plan.llvm,
    "asm": lambda plan: jit.assembly(plan.llvm(), host_target()),
    "cuda": lambda plan: plan.for_gpu.source,
    "ptx": _Plan.ptx,
    "c": lambda plan: c.emit(plan.for_cpu.loops, host_target(), name=plan.title),
}
_COMMENTS = {"llvm": "; ", "ptx": "// "}


class Explanation:
    """Print it for the report. `reason` is None if the whole call is compiled."""

    def __init__(self, report: str, plans: list[_Plan], reason: str | None = None) -> None:
        self.reason = reason
        self._report = report
        self._plans = plans

    def code(self, form: str = "ir") -> str:
        """The program as "ir" (as traced), "loops" (as scheduled), "llvm" or "asm" (for the CPU),
        "cuda" (numba.cuda source) or "ptx" (for sm_90). The last two need no GPU. "c" is
        a self-contained function, or a ValueError if the call needs NumPy while it runs.

        For a function that is split, it is the code of each region that has been compiled.
        """
        if form not in _FORMS:
            raise ValueError(f"form must be one of {', '.join(map(repr, _FORMS))}, not {form!r}")
        if form == "c":
            if self.reason is not None:
                raise c.NoCForm(f"only a function that compiles whole has a C form: {self.reason}")
            with COMPILER:
                return _FORMS[form](self._plans[0])
        comment = _COMMENTS.get(form, "# ")

        def text(plan: _Plan) -> str:
            title = " ".join(plan.title.splitlines())  # a name must not end the comment
            try:
                return f"{comment}{title}\n{_FORMS[form](plan)}"
            except NoCudaLowering as error:
                return f"{comment}{title} cannot run on the GPU: {error}"

        with COMPILER:
            texts = [text(plan) for plan in self._plans]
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
        on_gpu = runs_on_gpu(trace, kernel.options)
        if on_gpu and kernel.options.device == "cpu":
            return Explanation(
                f"{name} is not compiled: {ON_THE_WRONG_DEVICE}", [], ON_THE_WRONG_DEVICE
            )
        plan = _Plan(name, describe(function, trace), trace, kernel.options)
        sections = _sections(plan)
    except Unsupported as refusal:
        return _explain_refusal(kernel, refusal)
    except NoCudaLowering as error:
        reason = f"it cannot run on the GPU: {error}"
        return Explanation(f"{name} is not compiled: {reason}", [], reason)
    except Exception as error:
        failure = f"the compiler failed ({type(error).__name__}: {error})"
        reason = f"limit: {error}" if isinstance(error, LimitError) else failure
        return Explanation(f"{name} is not compiled: {reason}", [], reason)
    target = host_target()
    machine = "a GPU" if on_gpu else f"{target.cpu} with {target.vector_bits}-bit vectors"
    return Explanation("\n\n".join([f"{name} is compiled whole, for {machine}", *sections]), [plan])


def _known_trace(
    state: Dispatcher | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Trace | None:
    """The trace that would serve the call. A new one might be specialised differently."""
    for variant in state.variants if state else ():
        if not isinstance(variant, Delegated) and (
            binding := replay.bind(variant.guards, args, kwargs)
        ):
            entry = replace(variant.trace.program, inputs=(), body=(Exit(0),))
            if interpreter.run(entry, (), binding.parameters(entry))[0] != MISS:
                return variant.trace
    return None


def _new_trace(
    function: FunctionType, state: Dispatcher | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Trace:
    history = History(dict(state.history.seen), set(state.history.varied)) if state else History()
    return walker.trace(function, args, kwargs, history, interop.recognise)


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
            plans = _region_plans(regions, kernel.options)
            parts += [
                _section(f"Region {plan.title}", ["\n\n".join(_sections(plan))]) for plan in plans
            ]
        else:
            parts.append("The rest is split into regions as it runs; explain again after a call.")
    return Explanation("\n\n".join(parts), plans, refusal.reason)


def _region_plans(regions: Regions, options: Options) -> list[_Plan]:
    plans = []
    for part in regions.parts():
        state = cast("Region", part.kernel).dispatcher
        title = f"{part.function}, lines {part.first_line} to {part.last_line}"
        for variant in state.variants:
            if not isinstance(variant, Delegated):
                conditions = describe(state.function, variant.trace)
                plans.append(_Plan(title, conditions, variant.trace, options))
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
