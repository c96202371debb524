"""From a scheduled program to the loop IR."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from lower.analysis.calls import Procedure
from lower.analysis.cost import turn_work
from lower.analysis.effects import effects
from lower.analysis.masks import ExitWhenDone
from lower.analysis.traversal import Place, entry_facts, facts_after, map_inner
from lower.context import Context
from lower.layout.inference import infer_layouts
from lower.layout.pins import pinned_storage
from lower.layout.state import Layouts
from lower.layout.tensors import Nest
from lower.loops.frames import Frame, Lowering
from lower.loops.ir import Acquire, Memory, Poll, Release, SharedParallel, Staged, Subroutine
from lower.loops.memory import allocate_late, cut_short, last_uses, plan_memory
from lower.loops.nest import build_nest, store_element
from lower.loops.position import Body
from lower.loops.releases import spent_slots
from lower.loops.subroutines import find_repeats
from lower.loops.tuning.prefetch import prefetches
from lower.loops.tuning.streams import Streams, find_streams, staged_results
from lower.schedule.storage.twins import TwinSlot
from tracer.ir import index
from tracer.ir.analysis.aliases import find_aliases
from tracer.ir.expr import BOOL, CHOOSES, TRUE, Expr, Func, Role, apply, is_op, negation
from tracer.ir.ops import OPS
from tracer.ir.program import (
    MISS,
    Allocate,
    Block,
    Check,
    Exit,
    Extern,
    For,
    Hold,
    If,
    Label,
    Leave,
    Let,
    Parallel,
    Program,
    Realize,
    Scope,
    Statement,
    Take,
    While,
)
from tracer.ir.records import replace
from tracer.ir.walk import exprs_of, find_all, map_operands

_SLIGHT_WORK = 1 << 14


def build_loops(
    program: Program, context: Context, procedures: Mapping[Procedure, Procedure] = {}
) -> tuple[Program, list[Layouts]]:
    """`procedures` has each one that the program calls, with its loops built."""
    builder = _Builder(program, context, procedures)
    body = builder.block(program.body, Place(entry_facts(program)))
    tests = [] if context.in_procedure else [*_entry_tests(program.requires)]
    entry = [lowered for test in tests for lowered in builder.statement(test, test)]
    return replace(program, body=(*entry, *body), requires=()), builder.groups


def _entry_tests(requires: Sequence[Expr]) -> Iterator[If]:
    """Most requirements are halves of an equation, and two of those make one test."""
    pending = {*requires} - {TRUE}
    for condition in requires:
        if condition not in pending:
            continue
        fails = negation(condition)
        pending.remove(condition)
        if (
            is_op(condition, "nonnegative")
            and (back := index.at_least(0, *condition.args)) in pending
        ):
            pending.remove(back)
            (gap,) = condition.args
            added = index.from_terms({atoms: c for atoms, c in index.terms_of(gap) if c > 0})
            fails = apply(OPS["not_equal"], (added, index.sub(added, gap)), BOOL)
        yield If(fails, (Exit(MISS),))


def _needs_statements(e: Expr) -> object:
    return e.funcs or e.traits & CHOOSES


class _Builder:
    def __init__(
        self, program: Program, context: Context, procedures: Mapping[Procedure, Procedure]
    ) -> None:
        self.procedures = procedures
        self.context, self.in_threads = context, context.machine.lanes_are_threads
        self.aliases = find_aliases(program)
        self.plan = plan_memory(program)
        self.groups: list[Layouts] = []
        self.strides: dict[Func, tuple[Expr, ...]] = {}  # of shared tiles
        self.own_steps: dict[Realize, Body] = {}
        self.on_stack: set[Func] = set()
        self.spent_slots = {} if self.in_threads else spent_slots(program)
        self.cut_short: defaultdict[Label, dict[Func, None]] = defaultdict(dict)
        self.pinned = pinned_storage(program, self.plan.results)
        holds = [s for s in find_all(Hold, program.body) if isinstance(s.slot, TwinSlot)]
        self.homes = {s.slot: s.func for s in reversed(holds)}  # what each holds at first
        # A pinned layout changes the strides of Funcs.
        shares = context.options.subroutines and not self.pinned
        self.repeats = find_repeats(program, self.aliases.visible) if shares else {}
        self.subroutines: dict[object, Subroutine] = {}
        loops = () if self.in_threads else find_all(Parallel, program.body)
        self.staged: dict[Statement, dict[Realize, list[Staged]]] = {
            loop: staged_results(loop, context) for loop in loops if loop not in self.repeats
        }
        self.staged_by = {s: own for found in self.staged.values() for s, own in found.items()}

    def block(self, block: Block, place: Place) -> Block:
        block = tuple(map(self._in_registers, allocate_late(block)))
        shared = tuple(map(self._shared, block)) if self.repeats else block
        layouts = self._lay_out(shared, place)
        used_last = last_uses(block, place.used_later)
        is_tile = place.in_parallel and not self.in_threads
        fetches = prefetches(block, self.context.target.line_bytes) if is_tile else {}
        streams = find_streams(block) if is_tile else {}
        result: list[Statement] = []
        for s, lowered in zip(block, map_inner(shared, place, self.block), strict=True):
            if isinstance(lowered, SharedParallel):
                result.append(lowered)
            elif isinstance(s, Allocate):
                result += self._acquire(s, layouts.get(s.func))
            elif isinstance(s, Realize) and s.domain:
                result += self._nest(s, layouts[s], streams.get(s, {}))
            else:
                if isinstance(lowered, For) and s in fetches:
                    lowered = replace(lowered, body=(*fetches[s], *lowered.body))
                result += self.statement(s, lowered)
            if not place.in_parallel and not isinstance(s, (Exit, Leave)):
                skipped = self.cut_short.pop(s.label, ()) if isinstance(s, Scope) else ()
                spent = (*used_last.get(s, ()), *skipped, *self.spent_slots.get(s, ()))
                result += [Release(holder) for holder in spent if holder not in self.on_stack]
        for label, func in () if self.in_threads else cut_short(block, used_last):
            self.cut_short[label][func] = None
        return tuple(result)

    def _in_registers(self, s: Statement) -> Statement:
        """A loop that runs inside the steps of a nest is built as that nest."""
        if isinstance(s, Scope) and isinstance(s.label, ExitWhenDone) and not self.in_threads:
            from lower.loops.tuning.iterating import find_iteration

            if found := find_iteration(s):
                self.own_steps[found.nest] = found.step
                return found.nest
        return s

    def _shared(self, s: Statement) -> Statement:
        """A call in place of a loop that repeats. The first of each kind is built for all."""
        if (repeat := self.repeats.pop(s, None)) is None:
            return s
        if repeat.kind not in self.subroutines:
            self.subroutines[repeat.kind] = repeat.subroutine(self.block((s,), Place(repeat.facts)))
        return repeat.call(self.subroutines[repeat.kind])

    def _lay_out(self, block: Block, place: Place) -> dict[Realize | Func, Layouts]:
        """The nests of one tile are laid out together, since they share its scratch."""
        facts = place.facts
        for s in block if self.in_threads else ():  # threads are dealt out by a tile's lengths
            facts = facts_after(s, facts) if isinstance(s, Let) else facts
        nests = [Nest(s, facts) for s in block if isinstance(s, Realize) and s.domain]
        if scratch := place.private(block) if place.in_parallel else set():
            others = (s for s in block if not (isinstance(s, Realize) and s.domain))
            scratch = scratch.difference(*[effects(s).funcs for s in others])
        found: dict[Realize | Func, Layouts] = {}
        for group in [nests] if scratch else [[nest] for nest in nests]:
            layouts = infer_layouts(group, frozenset(scratch), self.context)
            self.groups.append(layouts)
            found |= {nest.statement: layouts for nest in group}
            found |= dict.fromkeys(scratch, layouts)
        return found

    def _acquire(self, s: Allocate, layouts: Layouts | None) -> list[Statement]:
        func, size = s.func, index.mul(*s.func.extents)
        if shared := (layouts and layouts.shared(func)) or self.pinned.get(func):
            size = shared.size(func)
            self.strides[func] = shared.strides(func)
        memory = self.plan.memory(func, size)
        if memory is Memory.STACK and s.zeroed_from is not None:
            memory = Memory.HEAP
        if memory is Memory.STACK:
            self.on_stack.add(func)
        return [Acquire(func, size, memory, s.zeroed_from)]

    def _lowering(self, s: Statement) -> Lowering:
        return Lowering(self._strides, s.line, self.aliases.visible)

    def _strides(self, func: Func) -> tuple[Expr, ...]:
        return self.strides.get(func, func.strides)

    def _nest(self, s: Realize, layouts: Layouts, streams: Streams) -> Block:
        (nest,) = (n for n in layouts.program.nests if n.statement is s)
        built = build_nest(nest, layouts, self._lowering(s), streams, self.own_steps.get(s))
        for staged in self.staged_by.get(s, ()):
            if staged.func not in self.strides:
                built = (replace(staged, body=built),)
        return built

    def statement(self, s: Statement, lowered: Statement) -> Block:
        """Any statement but a loop nest; `lowered` is `s` with its blocks already built."""
        if type(s) is Check:
            failure = self.statement(s.failure, s.failure)
            s = lowered = If(negation(s.condition), failure, line=s.line)
        elif isinstance(s, Extern) and isinstance(s.routine, Procedure):
            lowered = replace(s, routine=self.procedures[s.routine])
        elif isinstance(s, (For, Parallel, While)):
            assert isinstance(lowered, (For, Parallel, While))
            stages = (t.stage for own in self.staged.get(s, {}).values() for t in own)
            acquired = [Acquire(stage, stage.extents[0], Memory.HEAP) for stage in stages]
            return (replace(lowered, body=(*self._poll(s), *acquired, *lowered.body)),)
        if type(s) is not Realize and not any(map(_needs_statements, exprs_of(s))):
            return (lowered,)
        frame = Frame(self._lowering(s))
        if type(s) is Realize:
            for d in s.definitions:
                store_element(frame, d, {})
        else:
            frame.add(map_operands(lowered, lambda e: frame.evaluate([e], {})[0]))
        return frame.block

    def _poll(self, loop: For | Parallel | While) -> Block:
        """Count one turn of a loop. A short and cheap one leaves that to the loop around it."""
        turns = None if isinstance(loop, While) else index.static(loop.extent)
        total = None if turns is None else index.static(index.mul(turns, turn_work(loop)))
        if total is not None and total < _SLIGHT_WORK:
            return ()
        has_loops = any(isinstance(s, (For, While)) for s in loop.body)
        if isinstance(loop, Parallel) and loop.var.role is Role.TILE_NUMBER and not has_loops:
            amount = index.quotient(loop.work, loop.extent)  # a tile's lengths are not yet known
        else:
            amount = turn_work(loop)
        if self.context.in_procedure:  # it cannot tell what state its caller's arrays are in
            return (Poll(amount),)
        for first in loop.body[:1]:
            if isinstance(first, Take) and first.slot in self.homes:
                return (Poll(amount, True, first.slot, self.homes[first.slot]),)
        return (Poll(amount, is_settled=not self.homes),)
