"""The passes, in order."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module

from lower.analysis.widenings import Widenings
from lower.context import Context, Machine, Options, Pass
from lower.layout.report import describe_layouts
from lower.layout.seeds import MAX_LANES, seed_tile, turn_tile
from lower.layout.state import Layouts
from lower.limits import limit_loops, limit_rebindings
from lower.loops.build import build_loops
from lower.notes import Note
from lower.schedule.follow_schedules import follow_schedules
from lower.schedule.fuse.fold_initial_values import fold_initial_values
from lower.schedule.fuse.inline_producers import inline_producers
from lower.schedule.fuse.name_versions import name_versions
from lower.schedule.fuse.split_short_axes import split_short_axes
from lower.schedule.loops.call_blas import call_blas
from lower.schedule.loops.delay_checks import delay_checks
from lower.schedule.loops.feed_serial_nests import feed_serial_nests
from lower.schedule.loops.tile_recurrences import (
    CONTIGUOUS_POINTS,
    STRIDED_POINTS,
    tile_recurrences,
)
from lower.schedule.simplify.drop_dead_code import drop_dead_code
from lower.schedule.simplify.fold_tables import fold_tables
from lower.schedule.simplify.reduce_strength import reduce_strength
from lower.schedule.simplify.share_equal_funcs import share_equal_funcs
from lower.schedule.simplify.simplify import drop_unit_axes, simplify
from lower.schedule.simplify.unflatten import unflatten_transposes
from lower.schedule.storage.choose_storage_orders import choose_storage_orders
from lower.schedule.storage.pack_operands import pack_operands
from lower.schedule.storage.pack_panels import pack_panels
from lower.schedule.storage.save_before_writes import save_before_writes
from lower.schedule.storage.separate_overlaps import separate_overlaps
from lower.schedule.storage.zero_lazily import zero_lazily
from lower.schedule.tiles.group_and_tile import group_and_tile
from lower.schedule.tiles.sizes import plan_tiles
from lower.target import CACHE_LINE, Target
from tracer.ir.index import AXES
from tracer.ir.program import Extern, For, Program, Realize, Statement, While
from tracer.ir.records import record
from tracer.ir.walk import contains, find_all


def _on_demand(kinds: tuple[type[Statement], ...], path: str) -> Pass:
    """The pass in this file, which is imported and run only for a program with such a statement."""
    name = path.rpartition(".")[2]

    def run(program: Program, context: Context) -> Program:
        if not contains(kinds, program.body):
            return program
        found: Pass = getattr(import_module(f"lower.schedule.{path}"), name)
        return found(program, context)

    run.__name__ = name
    return run


_with_loops = partial(_on_demand, (For, While))
_with_routines = partial(_on_demand, (Extern,))
_vectorize_loops = _with_loops("loops.vectorize_loops")

FUSION = (
    drop_unit_axes,
    fold_initial_values,
    name_versions,
    drop_dead_code,  # before inlining, so that dead readers do not count as uses
    inline_producers,
    fold_tables,
    simplify,
)


def loops_as_array_code(program: Program, context: Context, by: Pass = _vectorize_loops) -> Program:
    """A second round of fusion finds more, which pays in a loop even if that stays one."""
    return _run(FUSION, by(program, context), context) if contains(For, program.body) else program


def index_sets_as_masks(program: Program, context: Context) -> Program:
    masked = _with_loops("loops.mask_index_sets")(program, context)
    return program if masked.body == program.body else _run(FUSION, masked, context)


def short_axes_as_planes(program: Program, context: Context) -> Program:
    split = split_short_axes(program, context)
    return program if split.body == program.body else _run(FUSION, split, context)


def recurrences_alone(program: Program, context: Context) -> Program:
    distributed = _with_loops("loops.distribute_loops")(program, context)
    unnoted = replace(context, notes=[])  # that the recurrences stay scalar is no news
    return (
        program if distributed.body == program.body else loops_as_array_code(distributed, unnoted)
    )


def bins_in_tiles(program: Program, context: Context) -> Program:
    """The loop may have become an axis already, which then keeps its counter's name."""
    nests = (s for s in find_all(Realize, program.body) if s.domain[1:])
    is_widened = any(s.domain[0].var not in AXES for s in nests)
    return _on_demand((Realize,) if is_widened else (For,), "loops.tile_bins")(program, context)


# The CPU's. A GPU has its own list, in `cuda/pipeline.py`.
PASSES = (
    limit_rebindings,
    *FUSION,
    limit_loops,
    index_sets_as_masks,
    _with_loops("loops.hoist_invariants"),
    _with_loops("fuse.carry_by_value"),
    loops_as_array_code,  # once fusion has rid their bodies of temporaries
    recurrences_alone,
    short_axes_as_planes,
    call_blas,
    choose_storage_orders,
    pack_operands,
    reduce_strength,
    share_equal_funcs,
    unflatten_transposes,
    separate_overlaps,  # after inlining, which brings new reads into an update
    drop_dead_code,
    _with_routines("simplify.trim_sorts"),
    delay_checks,
    _with_loops("loops.pack_by_bits"),
    save_before_writes,  # before threads are dealt out, since only one may use the journal
    bins_in_tiles,
    _with_loops("loops.parallelize_loops"),
    _with_loops("loops.finish_tiles"),
    tile_recurrences,
    _with_loops("storage.rotate_buffers"),  # after those three, which it would hinder
    _with_loops("loops.tile_time"),
    _with_loops("loops.predicate_branches"),
    _with_loops("loops.skew_loops"),
    _with_loops("loops.forward_stores"),  # after predication, which joins two arms' stores
    zero_lazily,
    _with_routines("loops.block_routines"),
    feed_serial_nests,
    group_and_tile,
    pack_panels,  # within each tile
    follow_schedules,  # last, so that no pass rearranges the user's loops
    _with_routines("tiles.stream_draws"),
    _with_routines("loops.share_products"),
    drop_dead_code,
)
CPU = Machine(
    PASSES,
    plan_tiles,
    CONTIGUOUS_POINTS,
    STRIDED_POINTS,
    seed_tile,
    turn_tile,
    row_bytes=CACHE_LINE,
    max_lanes=MAX_LANES,
    lanes_are_threads=False,
)


@record(frozen=True)
class Lowered:
    scheduled: Program  # after the passes
    loops: Program
    layouts: list[Layouts]
    notes: list[Note]
    seconds: list[tuple[str, float]]  # that each step took, in order

    def report(self) -> str:
        """Groups, refused merges and layouts, for people."""
        sections = {
            "Groups": list(dict.fromkeys(map(str, self.notes))),
            "Layouts": [line for group in self.layouts for line in describe_layouts(group)],
        }
        return "\n".join(
            "\n  ".join([f"{title}:", *(lines or ["none"])]) for title, lines in sections.items()
        )


def _run(passes: Sequence[Pass], program: Program, context: Context) -> Program:
    for run in passes:
        program = run(program, context)
        if context.options.verify:
            from tracer.ir.verifier import verify

            verify(program)
    return program


def fuse(program: Program, target: Target) -> Program:
    """Only the passes that leave fewer and plainer array statements."""
    return _run((*FUSION, loops_as_array_code), program, Context(CPU, target))


def lower(program: Program, target: Target, options: Options | None = None) -> Lowered:
    return lower_with(program, Context(CPU, target, options or Options()))


def lower_with(program: Program, context: Context) -> Lowered:
    seconds, given = [], program
    for run in context.machine.passes:
        start = time.perf_counter()
        program = _run((run,), program, context)
        seconds.append((run.__name__, time.perf_counter() - start))
    known = context.widenings.in_strips
    if loops_to_strip := context.widenings.unbounded(program.body) - known:
        again = replace(context, notes=[], widenings=Widenings(known | loops_to_strip))
        return lower_with(given, again)
    start = time.perf_counter()
    loops, layouts = build_loops(program, context)
    seconds.append(("build_loops", time.perf_counter() - start))
    return Lowered(program, loops, layouts, context.notes, seconds)
