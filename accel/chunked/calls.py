"""The variant that serves calls on Dask arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import dask.array as da
import numpy as np

from accel import config
from accel.chunked import NotChunkable, graphs, results
from accel.chunked.cuts import Cutter
from accel.chunked.passes import Pass, plan_passes
from accel.chunked.programs import task_program
from accel.chunked.shipping import pack
from accel.chunked.stages import Numbers, NumPyRaises, pure_stage, stages_of
from accel.chunked.tasks import Step
from accel.config import Options
from accel.errors import FallbackError
from accel.variants import MISSED, NEEDS_PYTHON
from lower.cpu.host import host_target
from lower.locks import COMPILER
from lower.pipeline import fuse
from tracer import replay
from tracer.ir import interpreter
from tracer.ir.digest import digest
from tracer.ir.expr import Const, Func, const, read
from tracer.ir.program import MISS, Exit, Program
from tracer.ir.records import record
from tracer.trace import ArrayInput, Trace, Viewed


@record(frozen=True)
class Plan:
    """How one call is done. It has not touched the data."""

    result: Any
    passes: list[tuple[Pass, Program]]


class OnDask:
    """A variant. What it does with a call depends on the chunks, so it plans each one afresh."""

    def __init__(
        self,
        function: FunctionType,
        trace: Trace,
        options: Options,
        give_up: Callable[[str], object],
    ) -> None:
        self.trace, self.guards = trace, trace.guards
        self._function, self._options, self._give_up = function, options, give_up
        by_func = {g.func: g for g in self.guards.checks if isinstance(g, ArrayInput)}
        self._inputs = [by_func[func] for func in trace.program.inputs]

    def run(self, binding: replay.Binding, watched: int) -> Any:
        with COMPILER:
            entry = replace(self.trace.program, inputs=(), body=(Exit(0),))
            if interpreter.run(entry, (), binding.parameters(entry))[0] == MISS:
                return MISSED
            try:
                return self.plan(binding).result
            except NotChunkable as refusal:
                code = getattr(refusal.line, "code", self._function.__code__)  # perhaps a helper's
                where = code.co_filename, refusal.line or code.co_firstlineno
                config.debug("{}:{}: left to Dask: {}".format(*where, refusal.reason))
                if self._options.strict and not isinstance(refusal, NumPyRaises):
                    raise FallbackError(refusal.reason, *where) from None
                return NEEDS_PYTHON
            except Exception as error:
                config.debug_exception()
                failure = f"the compiler failed ({type(error).__name__}: {error})"
        self._give_up(failure)
        return NEEDS_PYTHON

    def plan(self, binding: replay.Binding) -> Plan:
        """Raises NotChunkable."""
        if self._options.device == "cuda":
            raise NotChunkable('chunks are computed on the CPU, and the kernel has device="cuda"')
        if written := [guard.func.name for guard in self._inputs if guard.writeable]:
            raise NotChunkable(f"it writes to {written[0]}")
        numbers = self._numbers(binding)
        outcome = stages_of(self._fused, numbers)
        given = {}
        for guard, func in zip(self._inputs, self._fused.inputs, strict=True):
            source = guard.source
            given[func] = binding.value(source.base if isinstance(source, Viewed) else source)
        arrays = {func: a for func, a in given.items() if not isinstance(a, np.ndarray)}
        chunked = {
            func: tuple(tuple(dict.fromkeys(cuts)) for cuts in graphs.cuts_of(array))
            for func, array in arrays.items()
        }
        cutter = Cutter(chunked, [func for func in given if func not in arrays], numbers)
        for stage in outcome.stages:
            cutter.add(stage)
        # A result is a copy of its stage, which other stages may need with a halo.
        copies = {}
        for func in dict.fromkeys(outcome.values):
            if isinstance(func, Func) and func not in given:
                copy = pure_stage(func, partial(read, func))
                cutter.add(copy)
                copies[func] = copy.func

        passes = []
        for sweep in plan_passes(cutter.stages, cutter.cuts, copies.values()):
            for func in {window.func for window in sweep.windows} - arrays.keys():
                arrays[func] = da.from_array(given[func].copy(), chunks=-1)  # it may change
            program, parameters = task_program(sweep, self._fused.parameters)
            operands = [graphs.operand(sweep, w, arrays[w.func]) for w in sweep.windows]
            values = [numbers.values[sym].value for sym in parameters]
            name = self._function.__name__.strip("<>")
            step = Step(name, digest(program), pack(program), values, operands, self._options)
            arrays |= graphs.add_pass(sweep, step, operands, arrays)
            passes.append((sweep, program))

        def value(found: Func | Const) -> Any:
            if isinstance(found, Const):
                return found.value
            if isinstance(array := given.get(found), np.ndarray):
                return array
            array = given[found] if found in given else arrays[copies[found]]
            return results.Owner(array, numbers.integers(found.strides))

        recipe = self.trace.recipes[outcome.code]
        return Plan(results.build(recipe, [*map(value, outcome.values)], binding), passes)

    @cached_property
    def _fused(self) -> Program:
        return fuse(self.trace.program, host_target())

    def _numbers(self, binding: replay.Binding) -> Numbers:
        program = self.trace.program
        pairs = zip(program.parameters, binding.parameters(program), strict=True)
        return Numbers({sym: const(value, sym.dtype) for sym, value in pairs})
