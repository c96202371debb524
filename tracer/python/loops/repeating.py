"""Loops. The body is walked until the types that it carries settle, whatever the trip count."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from typing import Any

from tracer.arrays import Array
from tracer.arrays.values.scalars import NotStatic, is_number, python_int
from tracer.building.builder import Reserved
from tracer.ir import index
from tracer.ir.expr import BOOL, FALSE, INDEX, TRUE, Const, Expr, Func, Sym, read
from tracer.ir.program import Extern, For, If, Let, Realize, Statement, While
from tracer.ir.records import record
from tracer.ir.walk import exprs_of, find_all, statements_in
from tracer.python.containers import array_lists, list_starting
from tracer.python.containers.array_lists import Gain, Grows
from tracer.python.control import branches, joins, value_objects
from tracer.python.control.joins import BlockBoundary, Component, Flat, Join, Mismatch
from tracer.python.loops import waiting
from tracer.python.loops.lessons import Lesson, paths_to_variables
from tracer.python.state.objects import ArrayList, Conflict, Indexed, List
from tracer.python.state.scopes import Liveness, Loop
from tracer.python.state.variables import UNBOUND, Variable
from tracer.python.state.walker import (
    MAX_STATIC_TURNS,
    MAX_UNROLL,
    PathEnded,
    Restart,
    Unroll,
    Walker,
)
from tracer.temporarily import temporarily
from tracer.traces.refusals import Retry, Unsupported, Why
from tracer.traces.schemas import is_label

_OWN_MODULES = __name__.removesuffix("loops.repeating")  # some are walked like the user's
_MAX_PEELS = 2
_LONG_BODY, _MOST_SPREAD = 32, 1.4  # array statements, and how many times more it may come to
_MAX_WALKS = 16
_FEW_TURNS, _MAX_UNROLLED_WORK = 4, 200  # the latter counts array operations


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
    w.is_straight &= items is not None and items.static
    if items is not None:
        count = index.static(w.builder.simplify(items.length))
        short = _FEW_TURNS if loop.node in w.best_unrolled else 0
        if items.static or (count is not None and count <= max(short, loop.short)):
            return _unroll(w, loop, items, 0, MAX_UNROLL)
    if loop.node in w.approach.unrolled and (items is None or _is_few(w, items)):
        return _unroll(w, loop, items, 0, MAX_STATIC_TURNS)
    return _from_turn(w, loop, items, 0)


def _from_turn(w: Walker, loop: Loop, items: Indexed | None, first: int) -> None:
    point, run_time = w.save(), RunTimeLoop(w, loop, items, first)
    try:
        return run_time.run()
    except Grows:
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
        if run_time.may_be_misled and not isinstance(error, _Unsettled | Retry):
            return _from_turn(w, loop, items, first)
        if error.why is Why.LIMIT or isinstance(error, Unroll | Retry):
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
        for position in range(limit):  # the body ends the path once its test is known to fail
            with temporarily(w, turns=(*w.turns, position)):
                loop.turn(None)
        raise Unroll("a while loop whose turns must be known while tracing", loop.node)
    count = w.builder.hint(w.builder.simplify(items.length))
    if count is None:
        raise Unroll("a loop that must be unrolled has a length known only at run time", loop.node)
    if count > limit:
        raise Unroll(
            f"limit: a loop of {count} turns to unroll, and {limit} at most", loop.node, Why.LIMIT
        )
    for position in range(first, w.builder.specialise(items.length)):
        with temporarily(w, turns=(*w.turns, position)):
            loop.turn(items.item(position))


def _is_users(w: Walker, loop: Loop) -> bool:
    """Whether it is written in the user's code, and not inside a builtin or a method of ours."""
    if isinstance(loop.node, ast.FunctionDef | ast.Lambda):  # a recursion
        return True
    is_written = isinstance(loop.node, ast.For | ast.While | ast.comprehension)
    return is_written and not str(w.scope.call.home.value.__module__).startswith(_OWN_MODULES)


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


def _is_plain(item: Any) -> bool:
    """Whether its form can be told outside the walk that made it."""
    return all(map(_is_plain, item)) if type(item) is tuple else is_number(item) or is_label(item)


def _is_barrier(s: Statement) -> bool:
    is_sum = isinstance(s, Realize) and s.domain and not s.definitions[0].index
    return bool(is_sum) or isinstance(s, Extern)


def _works_on_arrays(branch: If) -> bool:
    """On ones of several dimensions, so that the loop might run inside their tiles."""
    return any(len(s.domain) > 1 for s in find_all(Realize, (branch,)))


@record(eq=False, repr=False)
class _Walk:
    """What one walk of the body left behind."""

    heads: dict[Component, Sym] = field(default_factory=dict)  # each Component as a turn begins
    seen: dict[Variable, Any] = field(default_factory=dict)  # each variable as a turn begins
    ends: dict[Variable, Any] | None = None  # those that changed, if the turn can end at all
    unreserved: dict[Variable, Any] = field(default_factory=dict)  # steady lists, as they came
    stretch: object = None  # of the statements that every turn runs
    naturals: dict[Component, Variable] = field(default_factory=dict)  # taken not to be negative
    flags: Sequence[ast.expr] = ()  # from outside, that it waits for
    # Each place at which the turn takes up the carried values, with a Sym for each Component.
    beginnings: list[tuple[Reserved, dict[Component, Sym]]] = field(default_factory=list)


class RunTimeLoop:
    """One attempt to make a For or While of a loop."""

    def __init__(self, w: Walker, loop: Loop, items: Indexed | None = None, first: int = 0) -> None:
        self.w, self.loop, self.items, self.first = w, loop, items, first
        self.extent = w.builder.simplify(index.sub(items.length, first)) if items else None
        self.boundary = BlockBoundary(w, w.save(), repeats=True)
        self.carried: dict[Variable, Join] = {}
        self.exported: dict[Variable, Join] = {}  # set in each turn, and read only afterwards
        self.lost: dict[Variable, Conflict] = {}
        self.steady: dict[Variable, Gain] = {}  # ArrayLists that gain the same in each turn
        self.unsteady: set[Variable] = set()
        self._presumed: set[Variable] = set()  # steady without having been carried
        self._first_size = 0  # in array statements, before there were such branches
        self.may_peel, self._walk = first < _MAX_PEELS, _Walk()
        self._place = loop.node, first, w.turns, *((c.called_from, c.site) for c in w.calls)
        self._lesson: Lesson = w.approach.lessons.get(self._place) or Lesson()
        self.may_be_misled = self._lesson.is_about_variables  # if it fails; that is then forgotten
        if _is_users(w, loop) and (self.extent is None or w.builder.is_fixed(self.extent)):
            w.builder.has_long_loop = True

    def first_turn_differs(self) -> bool:
        starts_empty = any(v.value is None for v in self.loop.assigned)
        mixed = (set(c.cases) - {UNBOUND} for c in self.carried.values())
        return starts_empty or any(len(cases) > 1 for cases in mixed)

    def run(self) -> None:
        w = self.w
        if self.extent and w.builder.prove(index.less(0, self.extent)) is False:
            return
        w.approach.lessons[self._place] = self._lesson
        w.loops.append(self.boundary.start.variables)
        try:
            self._settle()
        except (Grows, Retry):
            raise
        except Unsupported:
            w.approach.lessons.pop(self._place, None)
            raise
        finally:
            w.growing = {x: growth for x, growth in w.growing.items() if self._is_outer(x)}
            w.loops.pop()

    def _settle(self) -> None:
        w = self.w
        earlier = {growth: len(growth.appends) for growth in w.growing.values()}
        self._guess()
        for _ in range(_MAX_WALKS):
            point = w.save()
            for growth in w.growing.values():
                del growth.appends[earlier.get(growth, 0) :]
            try:
                if self._attempt():
                    return self._pass_on_appends(earlier)
            except Unsupported as error:  # it may come of an append that was left out
                if isinstance(error, Grows):
                    w.growing.setdefault(error.list, error)
                is_own = isinstance(error, Grows) and not self._is_outer(error.list)
                if not is_own and (outer := next(filter(self._is_outer, w.growing), None)):
                    raise w.growing[outer] from None
                if not w.growing or isinstance(error, _Unsettled):
                    raise
            w.restore(point)
            if own := [w.growing.pop(x) for x in [*w.growing] if not self._is_outer(x)]:
                self._start_array_lists(own)
        raise Unsupported("the types of a loop's variables do not settle", Why.MIXED_TYPES)

    def _is_outer(self, growing: Variable) -> bool:
        """A list is started by the outermost loop that it is older than."""
        return any(outer.knows(growing) for outer in self.w.loops[-2:-1])

    def _is_unrolled_for(self, growths: Iterable[Grows]) -> bool:
        count = index.static(self.extent) if self.extent else None
        is_short = count is not None and count <= MAX_STATIC_TURNS and not self.loop.may_leave
        return is_short and not all(growth.is_indexed for growth in growths)

    def _start_array_lists(self, growths: Sequence[Grows]) -> None:
        w = self.w
        growths = [growth for growth in growths if w.predates_loop(growth.list)]
        if self._is_unrolled_for(growths):
            raise Unsupported("a list that grows at run time", Why.RUN_TIME_VALUE)
        self._start(growths)
        paths = paths_to_variables(w, self.loop)
        for growth in growths:
            self.carried.pop(growth.list, None)
            self.lost.pop(growth.list, None)
            self._expect_growth(growth.list, gain := self._gain(growth.appends))
            if path := paths.get(growth.list):
                self._lesson.started[path], self._lesson.gains[path] = growth, gain

    def _start(self, growths: Iterable[Grows]) -> None:
        w = self.w
        for growth in growths:
            array_list = list_starting.start(w, growth, self.loop.node, self.boundary)
            w.trail.assign(growth.list, array_list)
        self.boundary.start = w.save()
        w.loops[-1] = self.boundary.start.variables

    def _gain(self, appends: Sequence[tuple[object, Expr]]) -> Gain | None:
        """What the appends that the last walk left out would add in each turn, if the same."""
        if not appends or any(stretch != self._walk.stretch for stretch, _ in appends):
            return None
        count = self.w.builder.simplify(index.add(*(count for _, count in appends)))
        return count, count

    def _pass_on_appends(self, earlier: dict[Grows, int]) -> None:
        """Tell the loop that will start each list what this one adds to it."""
        w = self.w
        paths = paths_to_variables(w, self.loop) if w.growing else {}
        for growth in w.growing.values():
            if not (own := growth.appends[(first := earlier.get(growth, 0)) :]):
                continue
            gain = self._gain(own)
            if path := paths.get(growth.list):
                self._lesson.gains[path] = gain
            if gain and self.extent and w.builder.is_fixed(self.extent) and not self.loop.may_leave:
                turns = w.builder.simplify(index.maximum(self.extent, 0))
                growth.appends[first:] = [(w.stretch, index.mul(gain[0], turns))]

    def _expect_growth(self, variable: Variable, gain: Gain | None) -> None:
        is_known = gain and all(map(self.w.builder.is_fixed, gain))
        if not (gain and is_known and self._presume(variable, gain)):
            self._carry(variable)
            if type(variable.value) is ArrayList and variable in self.carried:
                self._widen(self.carried, variable, array_lists.grown(variable.value))

    def _presume(self, variable: Variable, gain: Gain) -> bool:
        """Let the next walk try whether a list is steady, if it may be."""
        if self.extent is None or self.loop.may_leave or type(variable.value) is not ArrayList:
            return False
        self.steady[variable] = gain
        self._presumed.add(variable)
        return True

    def _guess(self) -> None:
        """Carry from the start what the syntax suggests, and what earlier walks have."""
        w, lesson = self.w, self._lesson
        for variable in (*self.loop.assigned, *self.loop.updated):
            if self.loop.read_in_turn(variable) and not isinstance(variable.value, Conflict):
                value = w.outside.look(variable.value)
                if variable in self.loop.assigned or not isinstance(value, Array):
                    self._carry(variable, varies=True)
        if w.approach.value_classes:
            self._carry(w.objects_made, varies=True)
        if not lesson.is_about_variables:
            return
        found = {path: v for v, path in paths_to_variables(w, self.loop).items()}
        self._start_again({found[p]: growth for p, growth in lesson.started.items() if p in found})
        self.unsteady.update(found[path] for path in lesson.unsteady if path in found)
        for path, gain in lesson.gains.items():
            if path in found and type(found[path].value) is ArrayList:
                self._expect_growth(found[path], gain)
        for path, earlier in lesson.carried.items():
            if path not in found:
                continue
            if (variable := found[path]) in self.steady or isinstance(variable.value, Conflict):
                continue
            if variable not in self.carried and variable not in self.lost:
                self._carry(variable, varies=is_number(variable.value))
            if variable in self.carried:
                self.carried[variable].widen_like(earlier)

    def _start_again(self, started: dict[Variable, Grows]) -> None:
        growths = []
        for variable, growth in started.items():
            if type(variable) is not List or type(variable.value) is not tuple:
                continue
            if not self._is_outer(variable) and growth.can_recur(self.w):
                growth.list, growth.given = variable, (*filter(_is_plain, growth.given),)
                growths.append(growth)
        if growths and not self._is_unrolled_for(growths):
            self._start(growths)

    def _carry(self, variable: Variable, *, varies: bool = False) -> None:
        self.carried[variable] = Join(variable.name, self.boundary, varies=varies)
        self._widen(self.carried, variable, variable.value)

    def _widen(self, among: dict[Variable, Join], variable: Variable, value: Any) -> bool:
        try:
            return among[variable].widen(value)
        except Mismatch as error:
            del among[variable]
            self.lost[variable] = Conflict(error.reason, self.loop.node)
            return True

    def _attempt(self) -> bool:
        """Walk the body once, and finish the loop if that taught nothing new."""
        w, builder = self.w, self.w.builder
        walk = self._walk = _Walk()
        for variable, (_, rows) in self.steady.items():
            assert self.extent is not None
            walk.unreserved[variable] = variable.value
            array_lists.reserve(w, variable, index.mul(rows, index.maximum(self.extent, 0)))
        builder.line = line = getattr(self.loop.node, "lineno", builder.line)
        before, turn_start, clock = builder.reserve(), w.trail.mark(), builder.effects.tick()
        with builder.filling(before):
            joins.declare_arrays(self._parts(self.carried))
            starts = self._flatten(self.carried, {})
        if self.extent is None:
            with builder.block(repeats=True) as body:
                bottom = self._turn(walk, None, starts)
            builder.emit(While(tuple(body), line=line))
            counter = None
        else:
            with builder.loop(self.extent) as counter:
                w.ranges.note(counter, index.ZERO, self.extent)
                w.counted_by[counter] = self.loop.node
                bottom = self._turn(walk, counter, starts)
        if counter is not None and not w.growing:
            if _is_best_unrolled(builder.frame.statements[-1]):
                raise _BestUnrolled
            if not self.loop.is_middle:
                self._look_for_special_ends(counter, builder.frame.statements[-1])
        w.trail.undo(turn_start)
        self.boundary.enclose(builder.frame.statements[-1:])
        if own := [growth for x, growth in w.growing.items() if not self._is_outer(x)]:
            if not self._is_unrolled_for(own):
                self._learn(walk)
            return False
        again = self._learn(walk)
        if w.premises.are_stale and len(w.loops) == 1:
            raise Restart
        if again or any(map(self.boundary.knows, builder.effects.misjudged_since(clock))):
            return False

        with builder.filling(bottom):
            ends = self._flatten(self.carried | self.exported, walk.seen | (walk.ends or {}))
        if self._outgrows_small_counters(walk, ends):
            return False
        if walk.flags:
            raise Unsupported(f"a loop that waits for `{ast.unparse(walk.flags[0])}` to change")
        self._finish(walk, starts, ends, counter, (before, bottom))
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

    def _turn(self, walk: _Walk, counter: Sym | None, starts: Flat) -> Reserved:
        w = self.w
        walk.beginnings.append((w.builder.reserve(), walk.heads))
        walk.stretch = w.stretch
        for variable, join in self.carried.items():
            for part in joins.scalar_parts(join.parts()):
                walk.heads[part] = head = Sym(part.name, part.dtype)
                may_be_small = variable.name not in self._lesson.large
                may_be_small &= part.is_python_int and part.dtype == INDEX
                if may_be_small and w.ranges.is_small_counter(starts.get(part, index.ZERO)):
                    is_natural = self._stays_natural(variable, starts.get(part, index.ZERO))
                    w.ranges.note_small_counter(head, is_natural=is_natural)
                    if is_natural:  # as a subscript, it then never counts from the end
                        w.builder.assume(index.at_least(head, 0))
                        walk.naturals[part] = variable
            walk.seen[variable] = join.rebuild(walk.heads.__getitem__)
            w.carries_awkward |= join.is_awkward
        for variable, gain in self.steady.items():
            assert counter is not None
            walk.seen[variable] = array_lists.advanced(variable.value, gain, counter)
        for variable, value in (walk.seen | self.lost).items():
            w.trail.assign(variable, value)
        mark = w.trail.mark()
        with waiting.watching(w, self.loop.node) as walk.flags, contextlib.suppress(PathEnded):
            position = counter and python_int(index.add(counter, self.first))
            with temporarily(w, turns=(*w.turns, (self.first,))):
                self.loop.turn(self.items and self.items.item(position))
            changed = filter(self.boundary.start.variables.knows, w.trail.changes(mark))
            live = filter(self.loop.is_live, changed)
            ends = {v: v.value for v in (*self.carried, *self.steady, *live)}
            walk.ends = joins.snapshot(self.boundary, ends)
        return w.builder.reserve()

    def _stays_natural(self, variable: Variable, start: Expr) -> bool:
        is_refuted = variable.name in self._lesson.negative
        return (
            variable in self.loop.rising and not is_refuted and self.w.ranges.bounds(start)[0] >= 0
        )

    def begin_again(self, wanted: Liveness) -> None:
        """Give these variables their values as a later turn begins, which runs what follows."""
        w, walk = self.w, self._walk
        heads = {part: Sym(part.name, part.dtype) for part in walk.heads}
        walk.beginnings.append((w.builder.reserve(), heads))
        for part, head in heads.items():
            if w.ranges.is_noted_small_counter(walk.heads[part]):
                w.ranges.note_small_counter(head)
        for variable in filter(wanted, self.carried):
            w.trail.assign(variable, self.carried[variable].rebuild(heads.__getitem__))
        for variable in filter(wanted, self.lost):
            w.trail.assign(variable, self.lost[variable])

    def _learn(self, walk: _Walk) -> bool:
        """Take in the values at the end of a turn. True if the body must be walked again."""
        again, self.exported = False, {}
        for variable, value in (walk.ends or {}).items():
            if variable in self.lost:
                continue
            if (verdict := self._pace(variable, walk, value)) is not None:
                again |= verdict
            elif not self.loop.read_in_turn(variable):
                self._export(variable, value)
            else:
                if variable not in self.carried:
                    again = True
                    self._carry(variable)
                if variable in self.carried:
                    again |= self._widen(self.carried, variable, value)
        if again or self.w.growing:
            self._remember()
        for variable, join in self.carried.items():
            proposals = (value_objects.proposal(self.w, k) for k in join.classes_in_several_forms())
            if retry := next(filter(None, proposals), None):
                raise retry
            if join.is_awkward and self.may_peel and not self._is_too_long_to_peel():
                raise _Unsettled(f"{variable.name!r} changes its type in a loop")
        return again

    def _is_too_long_to_peel(self) -> bool:
        """Whether a branch at each use of an awkward variable is better than a copy of the body.

        Those hinder fusion, and keep the loop out of tiles. So do routines and whole sums.
        """
        inside = list(statements_in(tuple(self.boundary.inside)))
        size = sum(
            isinstance(s, Extern) or (isinstance(s, Realize) and bool(s.domain)) for s in inside
        )
        self._first_size = self._first_size or size
        has_spread = size > _MOST_SPREAD * self._first_size
        return size >= _LONG_BODY and not has_spread and any(map(_is_barrier, inside))

    def _remember(self) -> None:
        lesson = self._lesson
        for variable, path in paths_to_variables(self.w, self.loop).items():
            if variable in self.steady:
                lesson.gains[path] = self.steady[variable]
                lesson.carried.pop(path, None)
            elif variable in self.carried:
                lesson.carried[path] = self.carried[variable]
                lesson.gains.pop(path, None)
            if variable in self.unsteady:
                lesson.unsteady.add(path)

    def _pace(self, variable: Variable, walk: _Walk, end: Any) -> bool | None:
        """Notice a list that gains the same in each turn. None if it is to be carried instead."""
        if self.extent is None or self.loop.may_leave or variable in self.unsteady:
            return None
        gain = array_lists.gain(self.w, walk.seen.get(variable, variable.value), end)
        if variable in self.steady:
            if gain == self.steady[variable] and end.buffer is walk.seen[variable].buffer:
                return False
            del self.steady[variable]
            if variable in self._presumed:
                self._presumed.remove(variable)
                variable.value.form.is_reserved = False
            else:
                self.unsteady.add(variable)
            # The room that this walk made for it goes with the walk.
            self.w.trail.assign(variable, walk.unreserved[variable])
            self._carry(variable)
            if variable in self.carried:
                self._widen(self.carried, variable, end)
            return True
        if gain is None or not all(map(self.boundary.sees, gain)):
            return None
        if self.carried.pop(variable, None) is None:
            return self._presume(variable, gain)
        self.steady[variable] = gain
        return True

    def _export(self, variable: Variable, value: Any) -> None:
        assert self.extent is not None
        self.exported[variable] = Join(variable.name, self.boundary)
        self._widen(self.exported, variable, value)
        if variable in self.exported and self._runs() is not TRUE:
            self._widen(self.exported, variable, variable.value)

    def _runs(self) -> Expr:
        assert self.extent is not None
        runs = index.less(0, self.extent)
        answer = self.w.builder.decide(runs)
        return runs if answer is None else TRUE if answer else FALSE

    def _outgrows_small_counters(self, walk: _Walk, ends: Flat) -> bool:
        ranges, found = self.w.ranges, False
        for variable, join in self.carried.items():
            for part in joins.scalar_parts(join.parts()):
                if ranges.is_noted_small_counter(walk.heads[part]) and not ranges.is_small_counter(
                    ends.get(part, index.ZERO)
                ):
                    self._lesson.large.add(variable.name)
                    found = True
        for part, variable in walk.naturals.items():
            if ranges.bounds(ends.get(part, index.ZERO))[0] < 0:
                self._lesson.negative.add(variable.name)
                found = True
        return found

    def _finish(
        self, walk: _Walk, starts: Flat, ends: Flat, counter: Sym | None, places: tuple[Any, ...]
    ) -> None:
        w, builder = self.w, self.w.builder
        before, bottom = places
        parts, exported = self._parts(self.carried), self._parts(self.exported)
        finals: dict[Component, Expr] = {}
        cells: dict[Component, Func] = {}
        with builder.filling(before):
            joins.declare_arrays(exported)
            if self.exported and self._runs() is not TRUE:
                starts = starts | self._flatten(self.exported, {})
                joins.store_arrays(exported, starts)
            joins.store_arrays(parts, starts)
            for part in joins.scalar_parts(parts + exported):
                head, start = walk.heads.get(part), starts.get(part) or joins.zero(part)
                known = self._closed_form(head, start, ends.get(part, head), counter)
                if known is None:
                    cells[part] = builder.allocate(part.name, part.dtype)
                    builder.store(cells[part], start)
                else:
                    finals[part] = known[1]
                for top, heads in walk.beginnings if head is not None else ():
                    value = known[0] if known else read(cells[part])
                    top.body.append(Let(heads[part], value, line=top.line))
        if walk.ends is not None:
            with builder.filling(bottom):
                joins.store_arrays(parts + exported, ends)
                for part, cell in cells.items():
                    if part in ends:
                        builder.store(cell, ends[part])
        if counter is None:
            raise PathEnded
        for part, cell in cells.items():
            finals[part] = loaded = builder.load(cell)
            if part in walk.heads and w.ranges.is_noted_small_counter(walk.heads[part]):
                w.ranges.note_small_counter(loaded, is_natural=part in walk.naturals)
            elif part in exported and part in ends and part.dtype == INDEX:
                w.ranges.note(loaded, starts.get(part, index.ZERO), ends[part])
        for variable, join in (self.carried | self.exported).items():
            w.trail.assign(variable, join.rebuild(finals.__getitem__))
        for variable, gain in self.steady.items():
            assert self.extent is not None
            turns = builder.simplify(index.maximum(self.extent, 0))
            w.trail.assign(variable, array_lists.advanced(variable.value, gain, turns))
        for variable, conflict in self.lost.items():
            w.trail.assign(variable, conflict)

    def _closed_form(
        self, head: Sym | None, start: Expr, end: Expr | None, counter: Sym | None
    ) -> tuple[Expr, Expr] | None:
        """A Component as a turn begins and after the last, if it need not be stored."""
        if end is None or end is head or (end is start and head is not None):
            return start, start
        if counter is None or self.extent is None:
            return None
        if self.boundary.sees(end) and (
            isinstance(end, Const) or end.dtype == BOOL or not end.args
        ):
            later = index.less(0, counter)
            runs = self._runs() if end.dtype == BOOL else index.less(0, self.extent)
            return branches.select(later, end, start), self.w.builder.simplify(
                branches.select(runs, end, start)
            )
        if head is not None and self.w.ranges.is_noted_small_counter(head):
            step = index.sub(end, head)
            if self.boundary.sees(step):
                turns = self.w.builder.simplify(index.maximum(self.extent, 0))
                return index.add(start, index.mul(step, counter)), index.add(
                    start, index.mul(step, turns)
                )
        return None

    @staticmethod
    def _parts(among: dict[Variable, Join]) -> list[Any]:
        return [part for join in among.values() for part in join.parts()]

    @staticmethod
    def _flatten(among: dict[Variable, Join], values: dict[Variable, Any]) -> Flat:
        flat: Flat = {}
        for variable, join in among.items():
            join.flatten(values.get(variable, variable.value), flat)
        return flat
