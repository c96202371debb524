"""Threads for loops whose turns are independent, but too irregular to become an axis."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import large_axes
from lower.analysis.calls import keeps_to_one_thread
from lower.analysis.cost import turn_work
from lower.analysis.dependences import carried_funcs
from lower.analysis.effects import bound_in, effects
from lower.analysis.lifetimes import is_large
from lower.analysis.pins import has_fixed_loops
from lower.analysis.widenings import in_strips
from lower.context import Context
from lower.notes import Remark
from lower.schedule.loops.fission import independent_part, passed_on, split_in_two
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import BOOL, FALSE, TRUE, Expr, Func, Role, Sym, all_of, negation, read, where
from tracer.ir.program import (
    RERUN,
    Allocate,
    Block,
    Check,
    Definition,
    Exit,
    Extern,
    For,
    If,
    Label,
    Leave,
    Let,
    Parallel,
    Quiet,
    Realize,
    Save,
    Scope,
    Statement,
    While,
    scalar_store,
)
from tracer.ir.routines.ufuncs import MATMUL
from tracer.ir.walk import contains, escapes, find_all, map_blocks, only_reruns, statements_in

_MIN_TURNS = 16
_STRIP_BYTES = 1 << 22  # of the results that wait for the serial part of their turns
_MOST_TURN_WORK = 1 << 20  # of a turn that calls a routine; it bounds the temporaries too
_MOST_LONE_TURN_WORK = 1 << 26  # if no call in it could use more than one thread


@on_statements(For, serial=True)
def parallelize_loops(s: For, facts: Facts, aliases: Aliases, context: Context) -> Block:
    if not _pays(s):
        return (s,)
    if _is_independent(s, facts, aliases):
        context.notes.append(Remark(s.line, "the loop's turns run in parallel"))
        return _in_parallel(s)
    if context.machine.lanes_are_threads or not (ahead := _costly_part(s, aliases)):
        return (s,)

    def split(strip: For, facts: Facts) -> Block:
        part = [t for t, old in zip(strip.body, s.body, strict=True) if old in ahead]
        arrays, first, second = split_in_two(strip, part, facts)
        return *arrays, *_in_parallel(first), second

    context.notes.append(Remark(s.line, "the costly part of each turn runs ahead, in parallel"))
    shapes = ((x.dtype.itemsize, *getattr(x, "extents", ())) for x in passed_on(s, ahead))
    turns = index.quotient(_STRIP_BYTES, index.add(*(index.mul(*shape) for shape in shapes)))
    return in_strips(s, index.of(context.options.tile or turns), facts, split)


def _costly_part(loop: For, aliases: Aliases) -> list[Statement]:
    """Of turns that meet only in what they do with their results, as in `total += solve(...)`."""
    if not any(map(_keeps_a_thread_busy, loop.body)) or escapes(loop) or not only_reruns(loop):
        return []
    found = independent_part(loop, aliases, _may_run_ahead)
    if not any(map(_keeps_a_thread_busy, found)):
        return []
    while not contains((For, While, Extern), (found[-1],)):
        del found[-1]
    used = {func for s in found for func in effects(s).funcs}
    found = [s for s in found if not isinstance(s, Allocate) or s.func in used]
    rest = [effects(s) for s in loop.body if s not in found]
    if _may_not_end(tuple(found), loop) and any(s.checks or s.diverts for s in rest):
        return []  # in a turn that Python does not reach
    inner, passed = bound_in((loop,)), passed_on(loop, found)
    shapes = (e for x in passed if isinstance(x, Func) for e in (*x.extents, *x.strides))
    if not passed or not all(inner.isdisjoint(e.free) for e in shapes):
        return []
    # Whole arrays are better served by tiles, unless a factorisation outweighs them.
    # A task also keeps all its temporaries at once, on each thread.
    part = tuple(found)
    has_arrays = any(map(large_axes, find_all(Realize, part)))
    has_arrays |= any(is_large(s.func) for s in find_all(Allocate, part))
    return found if not has_arrays or contains(Extern, part) else []


def _may_not_end(part: Block, loop: For) -> bool:
    """A count from the data, or one that outgrows the counters, may be as good as endless."""
    inner, counters = bound_in((loop,)), {s.var for s in find_all(For, (loop,))}

    def is_steady(count: Expr) -> bool:
        moving = count.free & inner
        return moving <= counters and all(index.slope(count, var) is not None for var in moving)

    counts = (s.extent for s in find_all(For, part))
    return contains(While, part) or any(n.funcs or not is_steady(n) for n in counts)


def _keeps_a_thread_busy(s: Statement) -> bool:
    """A branch may be there for rare cases."""
    if isinstance(s, Scope | Quiet):
        return any(map(_keeps_a_thread_busy, s.body))
    return isinstance(s, For | While) or (isinstance(s, Extern) and s.routine.uses_blas)


def _may_run_ahead(s: Statement) -> bool:
    """A matrix product has better ways to its threads."""
    calls = (t.routine for t in find_all(Extern, (s,)))
    are_fit = all(r.is_reentrant and r.uses_blas and r is not MATMUL for r in calls)
    return are_fit and not effects(s).uses_slots and not contains(Save, (s,))


def _pays(loop: For) -> bool:
    """Turns that work on whole arrays are better served by tiles within each."""
    if has_fixed_loops(loop):
        return False
    turns = index.static(loop.extent)
    if isinstance(loop.extent, Sym) and loop.extent.role is Role.TILE_COUNT:
        return False  # strips, of which one at a time is to be in memory
    inner = bound_in(loop.body) | {loop.var}
    nests = [s for s in loop.body if isinstance(s, Realize) and large_axes(s)]
    regular = any(all(r.extent.free.isdisjoint(inner) for r in s.domain) for s in nests)
    nested = any(isinstance(s, For | While) for s in statements_in(loop.body))
    # One that has become an axis, as long as the data say, is still such a loop.
    lets = {s.sym for s in loop.body if isinstance(s, Let) and s.value.funcs}
    nested |= any(not lets.isdisjoint(r.extent.free) for s in nests for r in s.domain)
    return (turns is None or turns >= _MIN_TURNS) and (
        nested or any(find_all(Extern, loop.body)) or not regular
    )


def _most_turn_work(loop: For) -> Expr:
    calls, usual = [*find_all(Extern, loop.body)], index.of(_MOST_TURN_WORK)
    are_serial = all_of(*map(keeps_to_one_thread, calls))
    has_stack = any(extent is not index.ONE for s in calls for extent in s.stack)
    if has_stack or not bound_in((loop,)).isdisjoint(are_serial.free) or are_serial.funcs:
        return usual
    return where(are_serial, index.of(_MOST_LONE_TURN_WORK), usual)


def _is_independent(loop: For, facts: Facts, aliases: Aliases) -> bool:
    if escapes(loop) or not all(s.routine.is_reentrant for s in find_all(Extern, loop.body)):
        return False
    if any(find_all(Save, loop.body)) or not only_reruns(loop):
        return False
    return not effects(loop).uses_slots and not carried_funcs(loop, facts, aliases)


def _in_parallel(loop: For) -> Block:
    """A turn cannot exit, so one that fails raises a flag; the call is then run again in Python."""
    work = index.mul(loop.extent, turn_work(loop))
    if any(find_all(Extern, loop.body)):  # a large call has its own threads, and large temporaries
        work = where(index.less(turn_work(loop), _most_turn_work(loop)), work, index.ZERO)
    if not any(isinstance(s, Check | Exit) for s in statements_in(loop.body)):
        return (Parallel(loop.var, loop.extent, loop.body, work, line=loop.line),)
    failed, turn = Func("failed", BOOL, (), (), role=Role.FAILURE), Label("turn")

    def give_up() -> Block:
        return scalar_store(failed, (), TRUE), Leave(turn)

    def unless_failed(block: Block) -> Block:
        return If(read(failed), (Leave(turn),)), *block

    # A turn goes on past such a Check with wrong values, on which a loop might never end.
    goes_on = any(not s.protects for s in find_all(Check, loop.body))
    computed = bound_in(loop.body)

    def flagged(block: Block) -> Block:
        result: list[Statement] = []
        for s in block:
            if isinstance(s, Check) and not s.protects:
                failure = Definition(failed, (), TRUE, where=negation(s.condition))
                result.append(Realize((), (failure,), line=s.line))
            elif isinstance(s, Check):
                result.append(If(negation(s.condition), give_up(), line=s.line))
            elif goes_on and isinstance(s, While):
                result.append(replace(s, body=unless_failed(flagged(s.body))))
            elif goes_on and isinstance(s, For) and not s.extent.free.isdisjoint(computed):
                result += unless_failed((map_blocks(s, flagged),))
            else:
                result += give_up() if isinstance(s, Exit) else (map_blocks(s, flagged),)
        return tuple(result)

    body = unless_failed(flagged(loop.body))
    return (
        Allocate(failed),
        scalar_store(failed, (), FALSE),
        Parallel(loop.var, loop.extent, (Scope(turn, body),), work, line=loop.line),
        Check(negation(read(failed)), Exit(RERUN), line=loop.line),
    )
