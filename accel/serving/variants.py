"""The ways in which a kernel can serve a call, each valid under its own guards."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from accel.config import Options
from accel.serving.float_errors import Reporter
from lower.cpu.portable import Executable
from tracer.ir.program import MISS, RERUN
from tracer.ir.records import record
from tracer.traces import filters, replay
from tracer.traces.guards import ArrayInput, Equals, Guard, Guards, HasType, ScalarInput
from tracer.traces.refusals import Why
from tracer.traces.sources import Argument, Attribute, Source
from tracer.traces.trace import Trace

ON_THE_WRONG_DEVICE = 'its arrays are on a GPU, and the kernel has device="cpu"'

# What a variant's `run` returns in place of a result.
MISSED = object()
NEEDS_PYTHON = object()


class Code(Protocol):
    """A variant that runs a trace: on the CPU, on a GPU or in Dask."""

    @property
    def trace(self) -> Trace: ...
    @property
    def guards(self) -> Guards: ...
    def run(self, binding: replay.Binding, watched: int) -> Any: ...


@record(frozen=True, eq=False)
class Compiled:
    trace: Trace
    executable: Executable
    report: Reporter
    rerun: Callable[..., Any]  # the plain function, for a call that ends in RERUN

    @property
    def guards(self) -> Guards:
        return self.trace.guards

    def run(self, binding: replay.Binding, watched: int) -> Any:
        """Serve a call through ctypes. A Delegated says that Python should run it instead."""
        program = self.trace.program
        if must_be_revocable(self.trace) != program.revocable:
            return MISSED
        revoke_on = watched if program.revocable else 0
        originals = None if revoke_on else self.report.originals(binding)
        given = binding.inputs(program), binding.parameters(program)
        code, values, flags = self.executable(*given, revoke_on=revoke_on)
        if code in (MISS, RERUN):
            return MISSED if code == MISS else Delegated(self.guards, self.rerun)
        flags &= watched
        if flags and revoke_on:  # the writes are undone, so a witness can start from the same
            originals = self.report.copies(binding)
        if flags and self.report.warn(flags, binding.args, binding.kwargs, originals):
            return NEEDS_PYTHON
        if flags and revoke_on:  # NumPy would not raise after all
            code, values, _ = self.executable(*given)
        return replay.build(self.trace.results[code], values, binding)


@record(frozen=True, eq=False)
class Delegated:
    """Python serves the call: the plain function, or the function split into regions."""

    guards: Guards
    delegate: Callable[..., Any]
    # Why a call that could be traced was not compiled, if so: the compiler failed, or did not pay.
    failure: str | None = None
    why: Why = Why.FAULT


Variant: TypeAlias = Code | Delegated


def compiler_failure(error: Exception) -> str:
    return f"the compiler failed ({type(error).__name__}: {error})"


def must_be_revocable(trace: Trace) -> bool:
    """A warning that raises stops NumPy between two writes; only NumPy can say which."""
    writes = bool(trace.guards.written)
    return writes and (trace.dialect is None or trace.dialect.warns) and filters.may_raise()


def runs_on_gpu(trace: Trace, options: Options) -> bool:
    return options.device == "cuda" or (trace.dialect is not None and trace.dialect.gpu is not None)


def similar_calls(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Guards:
    """Guards for calls with arguments of the same types, dtypes and ranks."""
    checks: list[Guard] = []
    for position, value in enumerate((*args, *kwargs.values())):
        source = Argument(position)
        checks.append(HasType(source, type(value)))
        if type(value) is np.ndarray:
            checks += [Equals(Attribute(source, n), getattr(value, n)) for n in ("dtype", "ndim")]
    return Guards(len(args), tuple(kwargs), tuple(checks))


def with_fixed_parameters(guards: Guards, binding: replay.Binding) -> Guards:
    """These guards, narrowed to the numbers, shapes and strides of one call."""
    sources: list[Source] = []
    for guard in guards.checks:
        if isinstance(guard, ScalarInput):
            sources.append(guard.source)
        elif isinstance(guard, ArrayInput):
            sources += [Attribute(guard.source, "shape"), Attribute(guard.source, "strides")]
    fixed = [Equals(source, binding.value(source)) for source in sources]
    return Guards(guards.positional, guards.keywords, (*guards.checks, *fixed))
