"""From a traced program to kernels and a plan for the host. None of it needs numba or a GPU."""

from __future__ import annotations

from functools import cached_property

from lower.context import Context, Options
from lower.cuda.plan import SHARED_BYTES, Kernel
from lower.cuda.products import expand_products
from lower.cuda.scans import chunk_scans
from lower.cuda.scatters import spread_scatters
from lower.cuda.seeds import MAX_THREADS, seed_tile, turned
from lower.cuda.split import split_program
from lower.cuda.tasks import Launch
from lower.cuda.tile_sizes import ACROSS_RECURRENCE, single_out_long_rows, tile_sizes
from lower.grid import Grid
from lower.pipeline import PASSES, Lowered, lower_with
from lower.target import Target
from tracer.ir.expr import DType
from tracer.ir.program import Extern, Program
from tracer.ir.records import record
from tracer.ir.walk import statements_in

# The source is the same for every GPU; only compiling it needs to know which.
_TARGET = Target("nvptx64-nvidia-cuda", "", "", SHARED_BYTES, SHARED_BYTES)
_GRID = Grid(tile_sizes, ACROSS_RECURRENCE, seed_tile, turned, row_bytes=16, max_lanes=MAX_THREADS)
_PASSES = (*PASSES, single_out_long_rows, spread_scatters, chunk_scans)


@record(frozen=True)
class CudaProgram:
    traced: Program
    options: Options
    lowered: Lowered
    plan: Program  # of the loop IR's statements for storage and control, and Launches
    kernels: tuple[Kernel, ...]  # the usual variant of each launch
    matmul_dtypes: frozenset[DType]  # of the products that it leaves to a library

    @property
    def source(self) -> str:
        return "\n\n".join(kernel.source for kernel in self.kernels)

    @cached_property
    def without_library(self) -> CudaProgram:
        return lower_for_cuda(self.traced, self.options, library=False)


def lower_for_cuda(
    program: Program, options: Options | None = None, library: bool = True
) -> CudaProgram:
    """Raises NoCudaLowering. Without `library`, matrix products too become kernels of our own."""
    context = Context(_TARGET, options or Options(), grid=_GRID)
    lowered = lower_with(_PASSES, expand_products(program, library), context)
    plan = split_program(lowered.loops)
    statements = list(statements_in(plan.body))
    kernels = tuple(s.usual for s in statements if isinstance(s, Launch))
    dtypes = frozenset(s.outputs[0].func.dtype for s in statements if isinstance(s, Extern))
    return CudaProgram(program, context.options, lowered, plan, kernels, dtypes)
