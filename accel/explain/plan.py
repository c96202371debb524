"""One compiled program, a whole function or a region of one, in each of its forms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from accel.config import Options
from accel.serving.specialisation import describe
from accel.serving.variants import runs_on_gpu
from lower import c, context, pipeline
from lower.c.errors import NoCForm
from lower.cpu import jit
from lower.cpu.emit import emit
from lower.cpu.host import host_target
from tracer.ir.printer import format_program
from tracer.ir.records import record
from tracer.traces.trace import Trace

if TYPE_CHECKING:
    from lower.cuda.pipeline import CudaProgram


@record(frozen=True)
class Plan:
    title: str
    function: Any  # the outermost
    trace: Trace
    options: Options
    parameters: Sequence[Any]  # their values in the call that is explained

    @cached_property
    def conditions(self) -> list[str]:
        """Under which it serves a call."""
        return describe(self.function, self.trace)

    @property
    def on_gpu(self) -> bool:
        return runs_on_gpu(self.trace, self.options)

    @property
    def lowered(self) -> pipeline.Lowered:
        """For the device that it would run on."""
        return self.for_gpu.lowered if self.on_gpu else self.for_cpu

    @cached_property
    def for_cpu(self) -> pipeline.Lowered:
        options = context.Options(outline_from=context.OUTLINE_FROM)
        return pipeline.lower(self.trace.program, host_target(), options)

    @cached_property
    def for_gpu(self) -> CudaProgram:
        from lower.cuda.pipeline import lower_for_cuda

        program = lower_for_cuda(self.trace.program)
        has_library = hasattr(self.trace.dialect, "matmul") or not program.matmul_dtypes
        return program if has_library else program.without_library

    def llvm(self) -> str:
        return emit(self.for_cpu.loops, host_target(), fastmath=self.options.fastmath).text

    def c(self) -> str:
        if self.trace.changed:
            raise NoCForm("a function that changes Python's objects has no C form")
        loops = pipeline.lower(self.trace.program, host_target()).loops  # with no procedures
        return c.emit(loops, host_target(), name=self.title)

    def ptx(self) -> str:
        from accel.serving.gpu import require_toolchain
        from lower.cuda import toolchain

        require_toolchain()
        kernels, fastmath = self.for_gpu.kernels, self.options.fastmath
        return "\n".join(toolchain.ptx(kernel, fastmath=fastmath) for kernel in kernels)


FORMS: dict[str, Callable[[Plan], str]] = {
    "ir": lambda plan: format_program(plan.trace.program),
    "loops": lambda plan: format_program(plan.lowered.loops),
    "llvm": Plan.llvm,
    "asm": lambda plan: jit.assembly(plan.llvm(), host_target()),
    "c": Plan.c,
    "cuda": lambda plan: plan.for_gpu.source,
    "ptx": Plan.ptx,
}
COMMENTS = {"llvm": "; ", "ptx": "// "}
