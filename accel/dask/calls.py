"""The variant that serves calls on Dask arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from types import FunctionType
from typing import Any

import dask.array as da
import numpy as np

from accel import config
from accel.config import Options
from accel.dask import NotChunkable, graphs, results
from accel.dask.cuts import Cutter
from accel.dask.passes import Pass, plan_passes
from accel.dask.programs import task_program
from accel.dask.stages import Numbers, NumPyRaises, pure_stage, stages_of
from accel.dask.tasks import Step
from accel.errors import FallbackError
from accel.serving.variants import MISSED, NEEDS_PYTHON, compiler_failure
from lower.cpu.host import host_target
from lower.locks import COMPILER
from lower.pipeline import fuse
from tracer.ir import interpreter
from tracer.ir.digest import digest
from tracer.ir.expr import Const, Func, const, read
from tracer.ir.program import Program
from tracer.ir.records import record
from tracer.ir.shipping import pack
from tracer.traces import replay
from tracer.traces.sources import Viewed
from tracer.traces.trace import Trace


@record(frozen=True)
class Sweep:
    plan: Pass
    program: Program  # of each task
    is_blockwise: bool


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
        by_func = {g.func: g for g in self.guards.arrays}
        self._inputs = [by_func[func] for func in trace.program.inputs]

    def run(self, binding: replay.Binding, watched: int) -> Any:
        failure = None
        with COMPILER:
            if not interpreter.holds(self.trace.program.requires, binding.numbers):
                return MISSED
            try:
                finish = self.build(binding)[0]
            except NotChunkable as refusal:
                where = refusal.place(self._function)
                config.debug("{}:{}: left to Dask: {}".format(*where, refusal.reason))
                if self._options.strict and not isinstance(refusal, NumPyRaises):
                    raise FallbackError(refusal.reason, *where) from None
                return NEEDS_PYTHON
            except Exception as error:
                config.debug_exception()
                failure = compiler_failure(error)
        if failure:
            self._give_up(failure)
            return NEEDS_PYTHON
        return finish()  # not under the lock, which the tasks need

    def build(self, binding: replay.Binding) -> tuple[Callable[[], Any], list[Sweep]]:
        """What gives the result, and the passes that it stands for. Raises NotChunkable."""
        if self._options.device == "cuda":
            raise NotChunkable('chunks are computed on the CPU, and the kernel has device="cuda"')
        if self._options.schedule:
            raise NotChunkable("its pins cannot be followed on chunks: call it through map_blocks")
        program = self._fused
        pairs = zip(program.parameters, binding.parameters(self.trace.program), strict=True)
        numbers = Numbers({sym: const(value, sym.dtype) for sym, value in pairs})
        sources = (
            g.source.base if isinstance(g.source, Viewed) else g.source for g in self._inputs
        )
        given = dict(zip(program.inputs, map(binding.value, sources), strict=True))
        local = {func: array for func, array in given.items() if isinstance(array, np.ndarray)}
        arrays = {func: array for func, array in given.items() if func not in local}

        outcome = stages_of(program, numbers)
        # A result is a copy of its stage, which other stages may need with a halo.
        computed = (f for f in outcome.values if isinstance(f, Func) and f not in given)
        copies = {func: pure_stage(func, partial(read, func)) for func in computed}
        chunked = {func: graphs.distinct_cuts(array) for func, array in arrays.items()}
        cutter = Cutter(chunked, list(local), numbers)
        for stage in (*outcome.stages, *copies.values()):
            cutter.add(stage)
        plans = plan_passes(cutter.stages, cutter.cuts, [copy.func for copy in copies.values()])
        for func in {window.func for plan in plans for window in plan.windows} & local.keys():
            arrays[func] = da.from_array(local[func].copy(), chunks=-1)  # it may change later
        sweeps = [self._add_pass(plan, numbers, arrays) for plan in plans]

        def value(found: Func | Const) -> Any:
            if isinstance(found, Const):
                return found.value
            if found in local:
                return local[found]
            array = arrays[copies[found].func if found in copies else found]
            return results.Owner(array, numbers.integers(found.strides))

        result_expr = self.trace.results[outcome.code]
        return results.prepare(result_expr, [*map(value, outcome.values)], binding), sweeps

    def _add_pass(self, plan: Pass, numbers: Numbers, arrays: dict[Func, Any]) -> Sweep:
        program, parameters = task_program(plan, self._fused.parameters)
        operands = [graphs.operand(plan, window, arrays[window.func]) for window in plan.windows]
        values = [numbers.values[sym].value for sym in parameters]
        name = self._function.__name__.strip("<>")
        words = frozenset(words for _, words in self.trace.wording)
        step = Step(name, digest(program), pack(program), values, operands, self._options, words)
        arrays |= graphs.add_pass(plan, step, operands, arrays)
        return Sweep(plan, program, all(operand.is_aligned for operand in operands))

    @cached_property
    def _fused(self) -> Program:
        return fuse(self.trace.program, host_target())
