"""Loops. The body is walked until the types that it carries settle, whatever the trip count."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import Any

from tracer.arrays import Array
from tracer.ir import index
from tracer.ir.expr import BOOL, FALSE, INDEX, TRUE, Const, Expr, Func, Sym, read
from tracer.ir.program import For, If, Let, Realize, Statement, While
from tracer.ir.records import record
from tracer.ir.walk import exprs_of, statements_in
from tracer.python import branches, carriers, piles, waiting
from tracer.python.branches import Liveness, always
from tracer.python.carriers import Border, Carrier, Flat, Mismatch, Part
from tracer.python.objects import Conflict, Indexed, Pile
from tracer.python.variables import UNBOUND, Variable
from tracer.python.walker import (
    MAX_STATIC_TURNS,
    MAX_UNROLL,
    PathEnded,
    Unroll,
    Walker,
)
from tracer.trace import Unsupported
from tracer.values import NotStatic, python_int

_MAX_PEELS = 2
_MAX_WALKS = 16
_FEW_TURNS, _MAX_UNROLLED_WORK = 4, 200  # the latter counts array operations


@record(eq=False, repr=False)
class Loop:
    node: ast.AST
    turn: Callable[[Any], None]  # walks the body on one item
    short: int = 0  # with a constant trip count up to this, it is best unrolled
    assigned: Sequence[Variable] = ()  # a guess, which saves a walk if it is right
    updated: Sequence[Variable] = ()  # the same, by `+=` and the like only
    read_in_turn: Liveness = always
    read_after: Liveness = always
    may_leave: bool = False  # before the last turn
    is_middle: bool = False  # of a loop whose first and last turns are walked apart

    def is_live(self, variable: Variable) -> bool:
        return self.read_in_turn(variable) or self.read_after(variable)


class _Unsettled(Unsupported):
    """The first turn differs from the rest in a way that is better not carried."""


class _BestUnrolled(Exception):
    """It has a few turns of work on arrays, which fuses once the counter is a constant."""


class _SpecialEnds(Exception):
    """Only the first or the last turn takes some branch, which would keep arrays from fusing."""

    def __init__(self, first: bool, last: bool) -> None:
        self.first, self.last = first, last


def repeat(w: Walker, loop: Loop, items: Indexed | None) -> None:
    """Walk a loop over items, or without them one that runs until its body leaves it."""
    if items is not None:
        count = index.static(w.builder.simplify(items.length))
        short = _FEW_TURNS if loop.node in w.best_unrolled else 0
        if items.static or (count is not None and count <= max(short, loop.short)):
            return _unroll(w, loop, items, 0, MAX_UNROLL)
    if loop.node in w.unrolled and (items is None or _is_few(w, items)):
        return _unroll(w, loop, items, 0, MAX_STATIC_TURNS)
    return _from_turn(w, loop, items, 0)


def _from_turn(w: Walker, loop: Loop, items: Indexed | None, first: int) -> None:
    point, run_time = w.save(), _RunTimeLoop(w, loop, items, first)
    try:
        return run_time.run()
    except piles.Grows:
        raise
    except _BestUnrolled:
        w.restore(point)
        w.best_unrolled.add(loop.node)
        return _unroll(w, loop, items, first, MAX_UNROLL)
    except _SpecialEnds as special:
        w.restore(point)
        assert items is not None
        return _with_ends_apart(w, loop, items, first, special)
    except Unsupported as error:
        w.restore(point)
        if error.reason.startswith("limit:") or isinstance(error, Unroll):
            raise
        if first < _MAX_PEELS and (isinstance(error, _Unsettled) or run_time.first_turn_differs()):
            return _peel(w, loop, items, first)
        if not _may_unroll(w, items, error):
            raise
        try:
            return _unroll(w, loop, items, first, MAX_STATIC_TURNS)
        except Unroll:
            raise error from None


def _with_ends_apart(
    w: Walker, loop: Loop, items: Indexed, first: int, special: _SpecialEnds
) -> None:
    stop = index.sub(items.length, int(special.last))
    if special.first:
        loop.turn(items.item(first))
    middle = replace(loop, is_middle=True, read_after=loop.is_live)
    _from_turn(w, middle, replace(items, length=stop), first + special.first)
    if special.last:
        loop.turn(items.item(python_int(w.builder.simplify(stop))))


def _may_unroll(w: Walker, items: Indexed | None, error: Unsupported) -> bool:
    if isinstance(error, NotStatic):
        return items is None or _is_few(w, items)
    return items is not None and _is_few(w, items) and not w.builder.simplify(items.length).free


def _is_few(w: Walker, items: Indexed) -> bool:
    count = w.builder.hint(w.builder.simplify(items.length))
    return count is not None and bool(count <= MAX_STATIC_TURNS)


def _peel(w: Walker, loop: Loop, items: Indexed | None, first: int) -> None:
    def turns() -> None:
        loop.turn(items and items.item(first))
        _from_turn(w, loop, items, first + 1)

    runs = branches.specialised(w, index.less(first, items.length)) if items else TRUE
    branches.fork(w, runs, turns, lambda: None, loop.is_live)


def _unroll(w: Walker, loop: Loop, items: Indexed | None, first: int, limit: int) -> None:
    if items is None:
        for _ in range(limit):  # the body ends the path once its test is known to fail
            loop.turn(None)
        raise Unroll("a while loop whose turns must be known while tracing", loop.node)
    count = w.builder.hint(w.builder.simplify(items.length))
    if count is None:
        raise Unroll("a loop that must be unrolled has a length known only at run time", loop.node)
    if count > limit:
        raise Unroll(f"limit: a loop of {count} turns to unroll, and {limit} at most", loop.node)
    for position in range(first, w.builder.specialise(items.length)):
        loop.turn(items.item(position))


def _is_best_unrolled(loop: Statement) -> bool:
    assert isinstance(loop, For)
    turns = index.static(loop.extent)
    if turns is None or turns > _FEW_TURNS:
        return False
    inside = list(statements_in(loop.body))
    grids = [s for s in inside if isinstance(s, Realize) and len(s.domain) > 1]
    if not grids or turns * len(grids) > _MAX_UNROLLED_WORK:
        return False
    return any(loop.var in e.free for s in inside for e in exprs_of(s))


def _works_on_arrays(branch: If) -> bool:
    """On ones of several dimensions, so that the loop might run inside their tiles."""
    return any(isinstance(s, Realize) and len(s.domain) > 1 for s in statements_in((branch,)))


@record(eq=False, repr=False)
class _Walk:
    """What one walk of the body left behind."""

    heads: dict[Part, Sym] = field(default_factory=dict)  # each Part as a turn begins
    seen: dict[Variable, Any] = field(default_factory=dict)  # each variable as a turn begins
    ends: dict[Variable, Any] | None = None  # those that changed, if the turn can end at all
    flags: Sequence[ast.expr] = ()  # from outside, that it waits for


class _RunTimeLoop:
    """One attempt to make a For or While of a loop."""

    def __init__(self, w: Walker, loop: Loop, items: Indexed | None, first: int) -> None:
        self.w, self.loop, self.items, self.first = w, loop, items, first
        self.extent = w.builder.simplify(index.sub(items.length, first)) if items else None
        self.border = Border(w, w.save())
        self.carried: dict[Variable, Carrier] = {}
        self.exported: dict[Variable, Carrier] = {}  # set in each turn, and read only afterwards
        self.lost: dict[Variable, Conflict] = {}
        self.steady: dict[Variable, tuple[Expr, Expr]] = {}  # items and rows that a Pile gains
        self.unsteady: set[Variable] = set()
        self.lesson = (loop.node, first, *(call.called_from for call in w.calls))

    def first_turn_differs(self) -> bool:
        starts_empty = any(v.value is None for v in self.loop.assigned)
        mixed = (set(c.lanes) - {UNBOUND} for c in self.carried.values())
        return starts_empty or any(len(lanes) > 1 for lanes in mixed)

    def run(self) -> None:
        w = self.w
        if self.extent and w.builder.prove(index.less(0, self.extent)) is False:
            return
        w.loops.append(self.border.start.variables)
        try:
            self._guess()
            for _ in range(_MAX_WALKS):
                point = w.save()
                try:
                    if self._attempt():
                        return
                    w.restore(point)
                except piles.Grows as growth:
                    if (
                        next(m for m in w.loops if m.knows(growth.list))
                        is not self.border.start.variables
                    ):
                        raise
                    w.restore(point)
                    self._start_pile(growth)
            raise Unsupported("the types of a loop's variables do not settle")
        finally:
            w.loops.pop()
            if not w.loops:
                w.learned.clear()

    def _start_pile(self, growth: piles.Grows) -> None:
        w = self.w
        count = index.static(self.extent) if self.extent else None
        is_short = count is not None and count <= MAX_STATIC_TURNS and not self.loop.may_leave
        if is_short and not growth.is_indexed:
            raise Unsupported("a list that grows at run time")  # so it is unrolled instead
        piles.start(w, growth, self.loop.node, self.border)
        self.border.start = w.save()
        w.loops[-1] = self.border.start.variables
        self.carried.clear()
        self.exported.clear()
        self._guess()

    def _guess(self) -> None:
        for variable in (*self.loop.assigned, *self.loop.updated):
            if self.loop.read_in_turn(variable) and not isinstance(variable.value, Conflict):
                value = self.w.outside.look(variable.value)
                if variable in self.loop.assigned or not isinstance(value, Array):
                    self._carry(variable, varies=True)

    def _carry(self, variable: Variable, *, varies: bool = False) -> None:
        self.carried[variable] = Carrier(variable.name, self.border, varies=varies)
        self._widen(self.carried, variable, variable.value)
        for sample in self.w.learned.get((self.lesson, variable.name), ()):
            if variable.owner and variable in self.carried:
                self._widen(self.carried, variable, sample)

    def _widen(self, among: dict[Variable, Carrier], variable: Variable, value: Any) -> bool:
        try:
            return among[variable].widen(value)
        except Mismatch as error:
            del among[variable]
            self.lost[variable] = Conflict(error.reason, self.loop.node)
            return True

    def _attempt(self) -> bool:
        """Walk the body once, and finish the loop if that taught nothing new."""
        w, builder, walk = self.w, self.w.builder, _Walk()
        for variable, (_, rows) in self.steady.items():
            assert self.extent is not None
            piles.reserve(w, variable, index.mul(rows, index.maximum(self.extent, 0)))
        builder.line = line = getattr(self.loop.node, "lineno", builder.line)
        before, turn_start, clock = builder.reserve(), w.trail.mark(), builder.effects.tick()
        with builder.filling(before):
            carriers.declare_arrays(self._parts(self.carried))
            starts = self._flatten(self.carried, {})
        if self.extent is None:
            with builder.block(repeats=True) as body:
                top, bottom = self._turn(walk, None, starts)
            builder.emit(While(tuple(body), line=line))
            counter = None
        else:
            with builder.loop(self.extent) as counter:
                w.ranges.note(counter, index.ZERO, self.extent)
                w.counted_by[counter] = self.loop.node
                top, bottom = self._turn(walk, counter, starts)
        if counter is not None and _is_best_unrolled(builder.frame.statements[-1]):
            raise _BestUnrolled
        if counter is not None and not self.loop.is_middle:
            self._look_for_special_ends(counter, builder.frame.statements[-1])
        w.trail.undo(turn_start)
        self.border.enclose(builder.frame.statements[-1:])
        if self._learn(walk) or any(map(self.border.knows, builder.effects.misjudged_since(clock))):
            return False

        with builder.filling(bottom):
            ends = self._flatten(self.carried | self.exported, walk.seen | (walk.ends or {}))
        if self._outgrows_tallies(walk, ends):
            return False
        if walk.flags:
            raise Unsupported(f"a loop that waits for `{ast.unparse(walk.flags[0])}` to change")
        self._finish(walk, starts, ends, counter, (before, top, bottom))
        return True

    def _look_for_special_ends(self, counter: Sym, loop: Statement) -> None:
        assert isinstance(loop, For)
        builder, inside = self.w.builder, list(statements_in(loop.body))
        tests = [
            s.condition
            for s in loop.body
            if isinstance(s, If) and counter in s.condition.free and _works_on_arrays(s)
        ]
        if not tests or any(isinstance(s, For | While) for s in inside):
            return

        def settles(turns: Expr) -> bool:
            with builder.ranging({counter: loop.extent}), builder.block(turns):
                return any(builder.prove(test) is not None for test in tests)

        first = settles(index.at_least(counter, 1))
        last = settles(index.at_least(loop.extent, index.add(counter, 2)))
        if (first or last) and builder.ensure(index.at_least(loop.extent, 3)):
            raise _SpecialEnds(first, last)

    def _turn(self, walk: _Walk, counter: Sym | None, starts: Flat) -> tuple[Any, Any]:
        w, top = self.w, self.w.builder.reserve()
        for variable, carrier in self.carried.items():
            for part in carriers.scalar_parts(carrier.parts()):
                walk.heads[part] = head = Sym(part.name, part.dtype)
                may_tally = (self.lesson, variable.name, int) not in w.learned
                may_tally &= part.is_python_int and part.dtype == INDEX
                if may_tally and w.ranges.is_tally(starts.get(part, index.ZERO)):
                    w.ranges.note_tally(head)
            walk.seen[variable] = carrier.rebuild(walk.heads.__getitem__)
        for variable, gain in self.steady.items():
            assert counter is not None
            walk.seen[variable] = piles.advanced(variable.value, gain, counter)
        for variable, value in (walk.seen | self.lost).items():
            w.trail.assign(variable, value)
        mark = w.trail.mark()
        with waiting.watching(w, self.loop.node) as walk.flags, contextlib.suppress(PathEnded):
            position = counter and python_int(index.add(counter, self.first))
            self.loop.turn(self.items and self.items.item(position))
            changed = filter(self.border.start.variables.knows, w.trail.changes(mark))
            ends = {v: v.value for v in (*self.carried, *filter(self.loop.is_live, changed))}
            walk.ends = carriers.snapshot(self.border, ends)
        return top, w.builder.reserve()

    def _learn(self, walk: _Walk) -> bool:
        """Take in the values at the end of a turn. True if the body must be walked again."""
        again, self.exported = False, {}
        for variable, value in (walk.ends or {}).items():
            if variable in self.lost:
                continue
            if (
                isinstance(value, Pile)
                and (verdict := self._pace(variable, walk, value)) is not None
            ):
                again |= verdict
            elif not self.loop.read_in_turn(variable):
                self._export(variable, value)
            else:
                if variable not in self.carried:
                    again = True
                    self._carry(variable)
                if variable in self.carried:
                    again |= self._widen(self.carried, variable, value)
        for variable, carrier in self.carried.items():
            if carrier.is_awkward and self.first < _MAX_PEELS:
                raise _Unsettled(f"{variable.name!r} changes its type in a loop")
            if again and variable.owner:
                self.w.learned[self.lesson, variable.name] = carrier.samples()
        return again

    def _pace(self, variable: Variable, walk: _Walk, end: Pile) -> bool | None:
        """Notice a Pile that gains the same in each turn. None if it is to be carried instead."""
        if self.extent is None or self.loop.may_leave or variable in self.unsteady:
            return None
        if variable not in walk.seen:
            return None
        gain = piles.gain(self.w, walk.seen[variable], end)
        if variable in self.steady:
            if gain == self.steady[variable] and end.buffer is walk.seen[variable].buffer:
                return False
            del self.steady[variable]
            self.unsteady.add(variable)
            return True
        if gain is None or not all(map(self.border.sees, gain)):
            return None
        self.steady[variable] = gain
        del self.carried[variable]
        return True

    def _export(self, variable: Variable, value: Any) -> None:
        assert self.extent is not None
        self.exported[variable] = Carrier(variable.name, self.border)
        self._widen(self.exported, variable, value)
        if variable in self.exported and self._runs() is not TRUE:
            self._widen(self.exported, variable, variable.value)

    def _runs(self) -> Expr:
        assert self.extent is not None
        runs = index.less(0, self.extent)
        answer = self.w.builder.decide(runs)
        return runs if answer is None else TRUE if answer else FALSE

    def _outgrows_tallies(self, walk: _Walk, ends: Flat) -> bool:
        ranges, found = self.w.ranges, False
        for variable, carrier in self.carried.items():
            for part in carriers.scalar_parts(carrier.parts()):
                if ranges.is_noted_tally(walk.heads[part]) and not ranges.is_tally(
                    ends.get(part, index.ZERO)
                ):
                    self.w.learned[self.lesson, variable.name, int] = found = True
        return found

    def _finish(
        self, walk: _Walk, starts: Flat, ends: Flat, counter: Sym | None, places: tuple[Any, ...]
    ) -> None:
        w, builder = self.w, self.w.builder
        before, top, bottom = places
        parts, exported = self._parts(self.carried), self._parts(self.exported)
        finals: dict[Part, Expr] = {}
        cells: dict[Part, Func] = {}
        with builder.filling(before):
            carriers.declare_arrays(exported)
            if self.exported and self._runs() is not TRUE:
                starts = starts | self._flatten(self.exported, {})
                carriers.store_arrays(exported, starts)
            carriers.store_arrays(parts, starts)
            for part in carriers.scalar_parts(parts + exported):
                head, start = walk.heads.get(part), starts.get(part) or carriers.zero(part)
                known = self._closed_form(head, start, ends.get(part, head), counter)
                if known is None:
                    cells[part] = builder.allocate(part.name, part.dtype)
                    builder.store(cells[part], start)
                else:
                    finals[part] = known[1]
                if head is not None:
                    top.body.append(
                        Let(head, known[0] if known else read(cells[part]), line=top.line)
                    )
        if walk.ends is not None:
            with builder.filling(bottom):
                carriers.store_arrays(parts + exported, ends)
                for part, cell in cells.items():
                    if part in ends:
                        builder.store(cell, ends[part])
        if counter is None:
            raise PathEnded
        for part, cell in cells.items():
            finals[part] = loaded = builder.load(cell)
            if part in walk.heads and w.ranges.is_noted_tally(walk.heads[part]):
                w.ranges.note_tally(loaded)
            elif part in exported and part in ends and part.dtype == INDEX:
                w.ranges.note(loaded, starts.get(part, index.ZERO), ends[part])
        for variable, carrier in (self.carried | self.exported).items():
            w.trail.assign(variable, carrier.rebuild(finals.__getitem__))
        for variable, gain in self.steady.items():
            assert self.extent is not None
            turns = builder.simplify(index.maximum(self.extent, 0))
            w.trail.assign(variable, piles.advanced(variable.value, gain, turns))
        for variable, conflict in self.lost.items():
            w.trail.assign(variable, conflict)

    def _closed_form(
        self, head: Sym | None, start: Expr, end: Expr | None, counter: Sym | None
    ) -> tuple[Expr, Expr] | None:
        """A Part as a turn begins and after the last, if it need not be stored."""
        if end is None or end is head or (end is start and head is not None):
            return start, start
        if counter is None or self.extent is None:
            return None
        if self.border.sees(end) and (isinstance(end, Const) or end.dtype == BOOL or not end.args):
            later = index.less(0, counter)
            runs = self._runs() if end.dtype == BOOL else index.less(0, self.extent)
            return branches.select(later, end, start), self.w.builder.simplify(
                branches.select(runs, end, start)
            )
        if head is not None and self.w.ranges.is_noted_tally(head):
            step = index.sub(end, head)
            if self.border.sees(step):
                turns = self.w.builder.simplify(index.maximum(self.extent, 0))
                return index.add(start, index.mul(step, counter)), index.add(
                    start, index.mul(step, turns)
                )
        return None

    @staticmethod
    def _parts(among: dict[Variable, Carrier]) -> list[Any]:
        return [part for carrier in among.values() for part in carrier.parts()]

    @staticmethod
    def _flatten(among: dict[Variable, Carrier], values: dict[Variable, Any]) -> Flat:
        flat: Flat = {}
        for variable, carrier in among.items():
            carrier.flatten(values.get(variable, variable.value), flat)
        return flat
