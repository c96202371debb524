"""Running a pipeline of Funcs, through the same compilers and caches as a kernel."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from accel.caching.compiler import Compiler
from lower.cpu.portable import Executable
from lower.locks import COMPILER
from tracer.ir.expr import Sym
from tracer.ir.program import MISS
from tracer.language.building import Pipeline, is_fortran
from tracer.traces import replay
from tracer.traces.guards import ArrayInput, Guard, Guards, ScalarInput
from tracer.traces.results import Output
from tracer.traces.sources import Argument
from tracer.traces.trace import Trace

if TYPE_CHECKING:
    from accel.serving.gpu import OnGpu

_Array: TypeAlias = np.ndarray[Any, Any]


class Realizer:
    def __init__(self, pipeline: Pipeline, compiler: Compiler, name: str) -> None:
        self.pipeline, self._compiler, self._name = pipeline, compiler, name
        self._checked: list[Any] | None = None

    def arguments(self, shape: tuple[int, ...]) -> tuple[list[_Array], list[Any]]:
        """The program's inputs and parameters. An array that is not dense is copied."""
        inputs = self.pipeline.inputs
        arrays = [np.require(s.array, None, ["F" if is_fortran(s) else "C", "A"]) for s in inputs]
        parameters = self.pipeline.parameters(shape)
        if parameters != self._checked:
            with COMPILER:
                self.pipeline.check(parameters)
            self._checked = parameters
        return arrays, parameters

    def on_cpu(self, shape: tuple[int, ...]) -> _Array:
        arguments = self.arguments(shape)
        code, results, _ = self._executable(*arguments)
        if code == MISS:  # as where an index comes from a function that we round differently
            raise IndexError(f"{self._name} would read outside an input")
        return results[0]  # type: ignore[no-any-return]

    def on_gpu(self, shape: tuple[int, ...]) -> _Array:
        arrays, parameters = self.arguments(shape)
        binding = replay.bind(self._variant.guards, (*arrays, *parameters), {})
        assert binding is not None
        return self._variant.run(binding, 0)  # type: ignore[no-any-return]

    @cached_property
    def _executable(self) -> Executable:
        with COMPILER:
            return self._compiler.executable(self.pipeline.program, self._name)

    @cached_property
    def _variant(self) -> OnGpu:
        """As for a kernel that is called with the inputs and then the parameters."""
        with COMPILER:
            from accel.serving.gpu import OnGpu, require_gpu

            require_gpu()
            program = self.pipeline.program
            checks: list[Guard] = []
            for func in program.inputs:
                unused = tuple(Sym("unused") for _ in func.extents)
                source = Argument(len(checks))
                checks.append(ArrayInput(source, func.dtype, unused, unused, False, func))
            for sym in program.parameters:
                checks.append(ScalarInput(Argument(len(checks)), sym.dtype.type, sym))
            guards = Guards(len(checks), (), tuple(checks))
            trace = Trace(program, guards, (Output(0, np.ndarray),))
            return OnGpu(self.on_cpu, trace, self._compiler, self._fail)

    def _fail(self, reason: str) -> NoReturn:
        raise RuntimeError(f"{self._name} cannot run on the GPU: {reason}")
