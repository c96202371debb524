"""From a traced program to kernels and a plan for the host. None of it needs numba or a GPU."""

from __future__ import annotations

from functools import cached_property

from lower.context import Context, Machine, Options
from lower.cuda.plan import SHARED_BYTES, Kernel
from lower.cuda.products import expand_products
from lower.cuda.scans import chunk_scans
from lower.cuda.scatters import spread_scatters
from lower.cuda.seeds import MAX_THREADS, seed_tile, turn_tile
from lower.cuda.split import split_program
from lower.cuda.tasks import Launch
from lower.cuda.tile_sizes import ACROSS_RECURRENCE, plan_tiles, single_out_long_rows
from lower.errors import NoCudaLowering
from lower.limits import limit_loops, limit_rebindings
from lower.pipeline import FUSION, Lowered, loops_as_array_code, lower_with, short_axes_as_planes
from lower.schedule.follow_schedules import follow_schedules
from lower.schedule.loops.hoist_invariants import hoist_invariants
from lower.schedule.loops.parallelize_loops import parallelize_loops
from lower.schedule.loops.tile_recurrences import tile_recurrences
from lower.schedule.loops.vectorize_loops import vectorize_rectangular_loops
from lower.schedule.simplify.drop_dead_code import drop_dead_code
from lower.schedule.simplify.reduce_strength import reduce_strength
from lower.schedule.simplify.share_equal_funcs import share_equal_funcs
from lower.schedule.storage.choose_storage_orders import choose_storage_orders
from lower.schedule.storage.rotate_buffers import rotate_buffers
from lower.schedule.storage.separate_overlaps import separate_overlaps
from lower.schedule.tiles.group_and_tile import group_and_tile_bare_nests
from lower.target import Target
from tracer.ir.analysis.aliases import has_fields
from tracer.ir.expr import DType
from tracer.ir.program import BorrowItem, Extern, Program
from tracer.ir.records import record
from tracer.ir.walk import statements_in

# The source is the same for every GPU; only compiling it needs to know which.
_TARGET = Target("nvptx64-nvidia-cuda", "", "", SHARED_BYTES, SHARED_BYTES)
# Every GPU takes 4 KiB. Another variant may widen each to 8 bytes, and add one for its scratch.
_MOST_PARAMETERS = 4096 // 8 - 1


def rectangular_loops_as_array_code(program: Program, context: Context) -> Program:
    return loops_as_array_code(program, context, by=vectorize_rectangular_loops)


# None saves what it overwrites: the caller saves whole arrays.
_PASSES = (
    limit_rebindings,
    *FUSION,
    limit_loops,
    hoist_invariants,
    rectangular_loops_as_array_code,
    short_axes_as_planes,
    reduce_strength,
    share_equal_funcs,
    choose_storage_orders,
    separate_overlaps,
    drop_dead_code,
    parallelize_loops,
    tile_recurrences,
    rotate_buffers,
    group_and_tile_bare_nests,
    follow_schedules,
    drop_dead_code,
    single_out_long_rows,
    spread_scatters,
    chunk_scans,
)
_GPU = Machine(
    _PASSES,
    plan_tiles,
    ACROSS_RECURRENCE,
    None,
    seed_tile,
    turn_tile,
    row_bytes=16,
    max_lanes=MAX_THREADS,
    lanes_are_threads=True,
)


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
    if any(isinstance(s, BorrowItem) for s in statements_in(program.body)):
        raise NoCudaLowering("a list of arrays from outside, of any length, has no GPU version")
    if has_fields(program):
        raise NoCudaLowering("it uses the fields of a structured array")
    context = Context(_GPU, _TARGET, options or Options())
    lowered = lower_with(expand_products(program, library), context)
    plan = split_program(lowered.loops)
    statements = list(statements_in(plan.body))
    kernels = tuple(s.usual for s in statements if isinstance(s, Launch))
    if any(len(kernel.signature) > _MOST_PARAMETERS for kernel in kernels):
        raise NoCudaLowering(f"a kernel would take more than {_MOST_PARAMETERS} arrays and numbers")
    dtypes = frozenset(s.outputs[0].func.dtype for s in statements if isinstance(s, Extern))
    return CudaProgram(program, context.options, lowered, plan, kernels, dtypes)
