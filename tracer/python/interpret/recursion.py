"""A function that calls itself, as a run-time loop: see `tracer.building.suspensions`.

The loop carries the parameters, the result, and all else that the function changes. A recursive
call and a `return` both end a turn, so its types settle as any loop's do.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from tracer.arrays.values.scalars import Scalar, expr_of
from tracer.building.exit_values import ExitValue, raising
from tracer.building.suspensions import ENTERING, FINISHED, Resumable, Suspension
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, Sym, read
from tracer.ir.program import Let
from tracer.python.control import boxing, branches, reading, unions, value_objects
from tracer.python.control.branches import Junction
from tracer.python.loops.repeating import RunTimeLoop
from tracer.python.state.objects import Instance, Union, Wide
from tracer.python.state.scopes import Activation, Loop
from tracer.python.state.variables import UNBOUND, Variable
from tracer.python.state.walker import PathEnded, Walker
from tracer.traces.call_depth import levels_left
from tracer.traces.guards import SameObject
from tracer.traces.refusals import Retry, Unsupported, Why
from tracer.traces.sources import Viewed

_MOST_INLINED = 24  # calls of one recursion
_MOST_LEVELS = 2**22  # that a stack has room for
_TOO_DEEP = "maximum recursion depth exceeded"


def call(w: Walker, callee: Activation, inline: Callable[[dict[str, Any]], Any]) -> Any:
    """Call a function that is being walked already, or that is known to recurse."""
    first = next((outer for outer in w.calls if outer.runs_like(callee)), None)
    if first and first.recursion:
        if not (first.home is callee.home or (first.home.pinned and callee.home.pinned)):
            w.outside.guard(SameObject, first.home.source, callee.home.source, True)
        return first.recursion.call(callee.arguments)
    if not first and callee.tree in w.approach.recursive:
        return _Recursion(w, callee, inline).walk()
    if first and not w.approach.inlines_recursion:
        _consider_a_loop(w, first, callee)
    return inline(callee.arguments)


def _consider_a_loop(w: Walker, first: Activation, callee: Activation) -> None:
    """A short recursion over constants or shapes is better in line, where its levels can fuse.

    Those of a tree in memory cannot.
    """
    look = w.outside.look
    changed = {
        name: look(value)
        for name, value in callee.arguments.items()
        if value is not first.arguments[name] and look(value) is not look(first.arguments[name])
    }
    first.inlined += 2 ** (len(w.loops) - first.loops)  # which keep the levels from fusing
    is_plain = all(isinstance(value, Scalar | Wide | Union | float) for value in changed.values())
    if is_plain or w.arenas or first.inlined > _MOST_INLINED:
        recursive = {**w.approach.recursive, callee.tree: frozenset(changed)}
        raise Retry("a recursion", recursive=recursive)


class _Barrier:
    """A handler in an outer level is on the stack, where only Python can look for it."""

    kinds: tuple[type, ...] = (BaseException,)

    def __init__(self, w: Walker) -> None:
        self.w = w

    def catch(self, error: Any) -> NoReturn:
        self.w.builder.undo()
        raise PathEnded

    def catch_unless(self, condition: Expr, failure: ExitValue) -> None:
        self.w.builder.check(condition, "an error that an outer level may handle")


class _NeedsBarrier(Exception):
    pass


class _Recursion:
    _loop: RunTimeLoop
    _end_of_turn: Junction

    def __init__(
        self, w: Walker, callee: Activation, inline: Callable[[dict[str, Any]], Any]
    ) -> None:
        self.w, self._callee, self._inline = w, callee, inline
        given = callee.arguments.items()
        self._parameters = {k: Variable(k, w.outside.look(value), self) for k, value in given}
        for name in w.approach.recursive[callee.tree]:
            self._parameters[name].value = _unsettled(w, self._parameters[name].value)
        self._result = Variable("result", owner=self)
        self._quiet, self._handlers = w.builder.quiet, w.builder.handlers
        self._barriers: tuple[_Barrier, ...] = ()
        self._lent: dict[Variable, Any] = {}  # what is in the lists and objects among the arguments
        callee.recursion = self

    def walk(self) -> Any:
        w, builder = self.w, self.w.builder
        builder.has_recursion = True
        level = index.add(*_level_of_callee(w)[1:])
        capacity = _check_level(w, level)
        self.level, self._site = (builder.allocate(name, INDEX) for name in ("level", "site"))
        with builder.filling(builder.prologue):
            self._sites = builder.allocate("sites", INDEX, (index.add(capacity, 1),))
        builder.store(self.level, level)
        builder.store(self._site, index.of(ENTERING))
        builder.realize((), self._sites, (level,), index.of(FINISHED))
        start = w.save()
        while True:
            try:
                return branches.converge(w, self._repeat, lambda v: v.owner is not self)
            except _NeedsBarrier as need:
                if need.args[0] is not self:
                    raise
                w.restore(start)
                self._barriers = (_Barrier(w),)

    def _repeat(self, end: Junction) -> None:
        w = self.w

        def finish() -> None:
            end.jump(self._take(self._result))

        def turn(_: None) -> None:
            site = w.builder.load(self._site)
            resume = lambda: branches.converge(w, lambda again: self._body(site, again))  # noqa: E731
            branches.fork(w, index.at_least(FINISHED, site), finish, resume)

        own = *self._parameters.values(), self._result
        self._loop = RunTimeLoop(w, Loop(self._callee.tree, turn, may_leave=True, unnamed=own))
        self._loop.may_peel = False
        self._loop.run()

    def _body(self, site: Expr, end_of_turn: Junction) -> NoReturn:
        w, builder, self._end_of_turn = self.w, self.w.builder, end_of_turn
        doubtful, collected = len(builder.effects.view_or_copy), len(w.collected)
        with (
            builder.block() as body,
            builder.handling(*self._barriers),
            contextlib.suppress(PathEnded),
        ):
            self._loop.begin_again(lambda variable: variable is not self._result)
            arguments = {name: self._take(v) for name, v in self._parameters.items()}
            w.trail.assign(self._result, UNBOUND)
            self._lent = {v: v.value for v in self._own_containers(arguments)}
            self.jump(self._inline(arguments))
        forms = (entry.form for entry in [*w.collected.values()][collected:])
        born = self._loop.boundary.start.variables.time
        if any(form and form.references and form.born > born for form in forms):
            raise Unsupported("each level of a recursion has a list of arrays of its own")
        if len(builder.effects.view_or_copy) > doubtful:
            raise Unsupported("a reshape that may or may not copy, in a recursion")
        builder.emit(Resumable(site, self._sites, self.level, tuple(body)))
        raise PathEnded

    def jump(self, result: Any = None) -> NoReturn:
        """End this turn with a `return`."""
        w, builder = self.w, self.w.builder
        self._check_is_unshared(result)
        for given in self._lent.keys() & self._own_containers(result):
            boxing.suspect(w, [given])
            retry = isinstance(given, Instance) and value_objects.proposal(w, given.type)
            raise retry or Unsupported("a recursion returns a list or object that it was given")
        w.trail.assign(self._result, result)
        builder.store(self._site, read(self._sites, (builder.load(self.level),)))
        self._end_of_turn.jump()

    def call(self, arguments: dict[str, Any]) -> Any:
        """End this turn with a call, and go on as the turn after the callee's last one will."""
        w, builder = self.w, self.w.builder
        if builder.quiet != self._quiet:
            raise Unsupported("a recursive call inside np.errstate", Why.ERRSTATE)
        if builder.handlers != self._handlers and not self._barriers:
            raise _NeedsBarrier(self)
        self._check_is_unshared(None)
        innermost, here, descent = _level_of_callee(w)
        _check_level(w, level := index.add(here, descent))
        before = here if innermost is self else builder.load(self.level)
        builder.store(self.level, level)
        builder.store(self._site, index.of(ENTERING))
        mark = w.save()
        with builder.block() as body, contextlib.suppress(PathEnded):
            for name, value in arguments.items():
                w.trail.assign(self._parameters[name], w.outside.look(value))
            self._end_of_turn.jump()
        w.trail.undo(mark.variables)
        builder.emit(Suspension(self.level, tuple(body)))
        builder.memo.clear()
        builder.store(self.level, index.sub(builder.load(self.level), index.sub(level, before)))
        self._loop.begin_again(
            lambda variable: variable.owner is not self or variable is self._result
        )
        return self._take(self._result)

    def _take(self, variable: Variable) -> Any:
        """What the last turn has handed on. Until a `return` is met, nothing can follow a call."""
        held = reading.usable(self.w, variable.value)
        self.w.trail.assign(variable, UNBOUND)  # so that no join carries it further
        options = [option for option in unions.options(self.w, held) if option[1] is not UNBOUND]
        if not options:
            raise PathEnded
        return unions.union(options, held.common_value if type(held) is Union else None)

    def _own_containers(self, value: Any) -> Iterator[Variable]:
        """Those in a value that were made inside the recursion, which a turn hands on as copies."""
        start, seen, pending = self._loop.boundary.start.variables, set(), [value]
        while pending:
            match pending.pop():
                case Variable() as found if not (start.knows(found) or found in seen):
                    seen.add(found)
                    pending.append(found.value)
                    if not value_objects.is_one(self.w, found):
                        yield found
                case tuple() as items:
                    pending += items
                case dict() as entries:
                    pending += entries.values()
                case Union(options):
                    pending += options

    def _check_is_unshared(self, result: Any) -> None:
        """A copy must not be told from the original, by a change to either."""
        if any(variable.value is not held for variable, held in self._lent.items()):
            boxing.suspect(self.w, self._lent)
            raise Unsupported("a recursion changes a list or object that another level made")
        outer = self.w.trail.changes(self._loop.boundary.start.variables)
        stored = {*self._own_containers({v: x for v, x in outer.items() if v.owner is not self})}
        if stored:
            scopes = (scope for scope in self.w.entered if scope.call in self.w.calls)
            names = [v.value for s in scopes for v in s.variables.values() if v not in outer]
            if not stored.isdisjoint(self._own_containers((result, *names))):
                boxing.suspect(self.w, stored)
                raise Unsupported("a list or object has two names across a recursive call")


def _unsettled(w: Walker, value: Any) -> Any:
    """A number under a new name, or the first walk would specialise on this call's value."""
    if not isinstance(value, Scalar):
        return value
    w.builder.emit(Let(named := Sym("first", value.expr.dtype), value.expr))
    if named.dtype.kind in "iu":
        w.ranges.note(named, value.expr)
    return Scalar(named, value.type)


def _level_of_callee(w: Walker) -> tuple[_Recursion | None, Expr, int]:
    """The innermost recursion, its level, and how many frames a call from here lies beyond that."""
    for position, outer in reversed([*enumerate(w.calls)]):
        if outer.recursion:
            return outer.recursion, w.builder.load(outer.recursion.level), len(w.calls) - position
    return None, index.ZERO, len(w.calls) + 1


def _check_level(w: Walker, level: Expr) -> Expr:
    """Fail where Python's stack would be full. Gives the greatest level that can pass."""
    builder, source = w.builder, Viewed(w.outside.keep(sys), levels_left)
    room = expr_of(w.outside.read(levels_left(sys), source, True, "levels"))
    builder.check(index.at_least(room, level), raising(RecursionError, _TOO_DEEP))
    if builder.ensure(index.within(room, 0, _MOST_LEVELS)):
        return room
    builder.check(index.at_least(_MOST_LEVELS, level), "a very deep recursion")
    return index.of(_MOST_LEVELS)
