"""The passes, in order."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

from lower.analysis.calls import Procedure, procedure_calls
from lower.analysis.widenings import Widenings
from lower.context import Context, Machine, Options, Pass
from lower.layout.report import describe_layouts
from lower.layout.seeds import MAX_LANES, seed_tile, turn_tile
from lower.layout.state import Layouts
from lower.limits import limit_loops, limit_rebindings
from lower.loops.build import build_loops
from lower.notes import Note
from lower.schedule import follow_schedules, triggers
from lower.schedule.fuse import carry_by_value, split_short_axes
from lower.schedule.fuse.fold_initial_values import fold_initial_values
from lower.schedule.fuse.inline_producers import inline_producers
from lower.schedule.fuse.name_versions import name_versions
from lower.schedule.loops import (
    block_routines,
    call_blas,
    delay_checks,
    distribute_loops,
    feed_serial_nests,
    finish_tiles,
    forward_stores,
    hoist_invariants,
    mask_index_sets,
    pack_by_bits,
    parallelize_loops,
    predicate_branches,
    share_products,
    skew_loops,
    tile_bins,
    tile_recurrences,
    tile_time,
    vectorize_loops,
)
from lower.schedule.repeats import outline_repeats
from lower.schedule.simplify import fold_tables, trim_sorts
from lower.schedule.simplify.drop_dead_code import drop_dead_code
from lower.schedule.simplify.reduce_strength import reduce_strength
from lower.schedule.simplify.share_equal_funcs import share_equal_funcs
from lower.schedule.simplify.simplify import drop_unit_axes, simplify
from lower.schedule.simplify.unflatten import unflatten_transposes
from lower.schedule.storage import (
    choose_storage_orders,
    pack_operands,
    pack_panels,
    rotate_buffers,
    save_before_writes,
    zero_lazily,
)
from lower.schedule.storage.separate_overlaps import separate_overlaps
from lower.schedule.tiles import stream_draws
from lower.schedule.tiles.group_and_tile import group_and_tile
from lower.schedule.tiles.sizes import plan_tiles
from lower.target import CACHE_LINE, Target
from tracer.ir.program import Program
from tracer.ir.records import record


def _given(trigger: triggers.Trigger, module: ModuleType) -> Pass:
    """The pass that the module is named for. Only a program that triggers it has it imported."""
    name = module.__name__.rpartition(".")[2]

    def run(program: Program, context: Context) -> Program:
        found: Pass | None = getattr(module, name) if trigger(program) else None
        return found(program, context) if found else program

    run.__name__ = name
    return run


_vectorize_loops = _given(triggers.loop, vectorize_loops)

FUSION = (
    drop_unit_axes,
    fold_initial_values,
    name_versions,
    drop_dead_code,  # before inlining, so that dead readers do not count as uses
    inline_producers,
    _given(triggers.element_store, fold_tables),
    simplify,
)


def repeats_as_procedures(program: Program, context: Context) -> Program:
    least = context.options.outline_from
    has_some = least is not None and triggers.repeats(program, least)
    return outline_repeats.outline_repeats(program, context) if has_some else program


def loops_as_array_code(program: Program, context: Context, by: Pass = _vectorize_loops) -> Program:
    """A second round of fusion finds more, which pays in a loop even if that stays one."""
    return _run(FUSION, by(program, context), context) if triggers.loop(program) else program


def index_sets_as_masks(program: Program, context: Context) -> Program:
    masked = _given(triggers.loop_with_take, mask_index_sets)(program, context)
    return program if masked.body == program.body else _run(FUSION, masked, context)


def short_axes_as_planes(program: Program, context: Context) -> Program:
    split = _given(triggers.plane, split_short_axes)(program, context)
    return program if split.body == program.body else _run(FUSION, split, context)


def recurrences_alone(program: Program, context: Context) -> Program:
    distributed = _given(triggers.scalar_loop, distribute_loops)(program, context)
    unnoted = replace(context, notes=[])  # that the recurrences stay scalar is no news
    return (
        program if distributed.body == program.body else loops_as_array_code(distributed, unnoted)
    )


# The CPU's. A GPU has its own list, in `cuda/pipeline.py`.
PASSES = (
    repeats_as_procedures,  # first, so that no other pass has to see each of them
    limit_rebindings,
    *FUSION,
    limit_loops,
    index_sets_as_masks,
    _given(triggers.loop, hoist_invariants),
    _given(triggers.loop_with_take, carry_by_value),
    loops_as_array_code,  # once fusion has rid their bodies of temporaries
    recurrences_alone,
    short_axes_as_planes,
    _given(triggers.product, call_blas),
    _given(triggers.matrix, choose_storage_orders),
    _given(triggers.reduction_of_rows, pack_operands),
    reduce_strength,
    share_equal_funcs,
    unflatten_transposes,
    separate_overlaps,  # after inlining, which brings new reads into an update
    drop_dead_code,
    _given(triggers.argsort, trim_sorts),
    _given(triggers.lazy_check, delay_checks),
    _given(triggers.scalar_loop, pack_by_bits),
    # Before threads are dealt out, since only one may use the journal.
    _given(triggers.writes_to_undo, save_before_writes),
    _given(triggers.loop_over_bins, tile_bins),
    _given(triggers.loop, parallelize_loops),
    _given(triggers.loop_until_done, finish_tiles),
    _given(triggers.loop_over_arrays, tile_recurrences),
    _given(triggers.loop_over_arrays, rotate_buffers),  # after those three, which it would hinder
    _given(triggers.loop_over_arrays, tile_time),
    _given(triggers.loop_with_branch, predicate_branches),
    _given(triggers.scalar_loop, skew_loops),
    _given(triggers.scalar_loop, forward_stores),  # after predication, which joins two arms' stores
    _given(triggers.fill, zero_lazily),
    _given(triggers.stacked_routine, block_routines),
    _given(triggers.serial_nest, feed_serial_nests),
    group_and_tile,
    _given(triggers.product, pack_panels),  # within each tile
    _given(triggers.user_schedule, follow_schedules),  # late, so that no pass rearranges its loops
    _given(triggers.draw, stream_draws),
    _given(triggers.blas, share_products),
    drop_dead_code,
)
CPU = Machine(
    PASSES,
    plan_tiles,
    recurrence_points=1024,
    strided_recurrence_points=32,  # each is a cache line and a stream of its own
    seed_tile=seed_tile,
    turn_tile=turn_tile,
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
    procedures: dict[Procedure, Lowered]  # those that `scheduled` calls

    def report(self) -> str:
        """Groups, refused merges and layouts, for people."""
        sections = {
            "Groups": list(dict.fromkeys(map(str, self.notes))),
            "Layouts": [line for group in self.layouts for line in describe_layouts(group)],
        }
        own = (
            "\n  ".join([f"{title}:", *(lines or ["none"])]) for title, lines in sections.items()
        )
        inner = (f"In {p.name}:\n{lowered.report()}" for p, lowered in self.procedures.items())
        return "\n".join((*own, *inner))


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
    procedures = {
        p: lower_with(
            p.program, replace(context, notes=[], widenings=Widenings(), in_procedure=True)
        )
        for p in dict.fromkeys(procedure for _, procedure in procedure_calls(program.body))
    }
    if procedures:
        seconds.append(("procedures", time.perf_counter() - start))
        start = time.perf_counter()
    built = {p: replace(p, program=lowered.loops) for p, lowered in procedures.items()}
    loops, layouts = build_loops(program, context, built)
    seconds.append(("build_loops", time.perf_counter() - start))
    return Lowered(program, loops, layouts, context.notes, seconds, procedures)
