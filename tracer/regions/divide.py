"""Group into regions the statements that are not left to Python."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from tracer.ir.records import record
from tracer.regions import calls, hoist
from tracer.regions.breaks import Break
from tracer.regions.foresight import Foresight
from tracer.regions.python_statements import PythonStatements
from tracer.regions.scope import Scope
from tracer.syntax import surgery
from tracer.syntax.flow import NO_NAMES, Context, Names, Way
from tracer.syntax.names import mentions
from tracer.syntax.surgery import PREFIX, Block
from tracer.traces.refusals import Why

_ALWAYS_PYTHON = {
    ast.TryStar: "an `except*`",
    ast.ClassDef: "a class definition",
    ast.AsyncFunctionDef: "a coroutine definition",
}


@record(frozen=True)
class Outputs:
    """What a region hands back when it is left in one way."""

    certain: tuple[str, ...]
    doubtful: tuple[str, ...]  # may be unbound, so each comes with a flag
    dead: Names  # the driver's copies of these are stale, and nobody reads them


class Region(ast.stmt):
    """Stands in a driver's tree for a run of statements."""

    body: Block
    context: Context
    inputs: tuple[str, ...]
    doubtful_inputs: tuple[str, ...]  # may be unbound
    outputs: dict[Way, Outputs]
    slot: int  # where drivers find what to call
    pieces: Block | None = None  # what drivers do instead of calling it, once that is settled

    @property
    def is_tail(self) -> bool:
        """The function's result is all that it hands back."""
        last = self.outputs.get(Way.RETURN)
        return len(self.outputs) == 1 and last is not None and not last.certain + last.doubtful


class HelperCall(ast.stmt):
    """Stands for a statement that Python runs, and whose callee may be split in its turn."""

    statement: ast.stmt
    call: ast.Call
    slot: int  # where drivers find the function from a callee to its split form
    callee: ast.expr  # or for a solver, the function that it is given
    pays: bool = True


class Divider:
    """Divides the blocks of one function, and remembers what it decided about each statement."""

    def __init__(self, scope: Scope, foresight: Foresight) -> None:
        self.scope, self._foresight = scope, foresight
        self.in_python = PythonStatements()
        self.spent: dict[ast.stmt, Names] = {}  # temporaries that nothing reads after the statement
        self.breaks: list[Break] = []  # those that syntax gives away
        self._rigid: dict[ast.stmt, str] = {}

    def divide(self, block: Block, context: Context, halve: bool = False) -> Block:
        """The block with Regions for its runs. With `halve`, no run is left in one piece."""
        result: Block = []
        run: list[tuple[ast.stmt, Context]] = []

        def close() -> None:
            middle = len(run) // 2 if halve else 0
            result.extend(self._region(run[:middle]) + self._region(run[middle:]))
            run.clear()

        for statement, own in self._settled(block, context):
            effect = self.scope.flow.of(statement)
            is_python = statement in self.in_python.statements
            is_alone = is_python or not self.scope.volatile.isdisjoint(effect.reads)
            if is_alone:
                close()
            if is_python:
                result.append(self._run_by_python(statement, own))
            else:
                self._note_spent(statement, statement, own)
                run.append((statement, own))
            if is_alone or effect.binds & own.exposed:
                close()
        close()
        return result

    def _settled(self, block: Block, context: Context) -> Iterator[tuple[ast.stmt, Context]]:
        """The statements, less what a region cannot hold or is known to fail on."""
        for statement, own in self.scope.flow.contexts(block, context):
            is_python = statement in self.in_python.statements
            if not is_python and (pieces := self._taken_apart(statement, own)):
                yield from self._settled(pieces, own)
            else:
                yield statement, own

    def _taken_apart(self, statement: ast.stmt, context: Context) -> Block | None:
        is_simple = not isinstance(statement, surgery.COMPOUND)
        reason = self._why_rigid(statement)
        code = self.scope.code
        if not reason and (found := self._foresight.first_break(statement, code.co_filename)):
            self.breaks.append(found[1])
            return hoist.isolate([statement], found[0], self.scope, self.in_python)
        if reason := reason or self._why_not_here(statement, context):
            if is_simple or isinstance(statement, (ast.Try, *_ALWAYS_PYTHON)):
                why = Why.HANDLER if isinstance(statement, ast.Try) else Why.OTHER
                place = code.co_qualname, code.co_filename, statement.lineno
                self.breaks.append(Break(reason, why, *place, is_foreseen=True))
            return hoist.open_up(statement, self.scope, self.in_python)
        return None

    def _why_rigid(self, statement: ast.stmt) -> str:
        """Why the statement has to run in the function's own frame, if it does."""
        if statement not in self._rigid:
            found = mentions(surgery.header_of(statement))
            if type(statement) in _ALWAYS_PYTHON:
                reason = _ALWAYS_PYTHON[type(statement)]
            elif self._jumps_through_finally(statement):  # a region's outputs would be read first
                reason = "a jump through a `finally`"
            elif shared := found.captured & self.scope.shared:
                reason = f"a closure over {min(shared)}, which may be rebound"
            else:
                inner = (s for block in surgery.blocks_of(statement) for s in block)
                reason = next(filter(None, map(self._why_rigid, inner)), "")
            self._rigid[statement] = reason
        return self._rigid[statement]

    def _jumps_through_finally(self, statement: ast.stmt) -> bool:
        has_finally = isinstance(statement, ast.Try) and bool(statement.finalbody)
        return has_finally and bool(self.scope.flow.of(statement).ways.keys() - {Way.ON})

    def _why_not_here(self, statement: ast.stmt, context: Context) -> str:
        """A region works on copies of names. Say why somebody could tell, if they could."""
        effect = self.scope.flow.of(statement)
        is_simple = not isinstance(statement, surgery.COMPOUND)
        later = context.exposed.union(*(context.live[way] for way in effect.ways))
        if missed := effect.deletes & later:
            return f"deletes {min(missed)}, which is used later"
        if effect.binds & later and (unflagged := _bound_in_passing(statement) & later):
            return f"binds {min(unflagged)} by `:=` or a pattern, and it is used later"
        if (seen := effect.binds & context.exposed) and not _binds_at_once(statement):
            return f"binds {min(seen)}, which a handler or a closure can see"
        volatile = effect.reads & self.scope.volatile
        if volatile and not (is_simple and calls.all_quiet([statement], self.scope)):
            return f"reads {min(volatile)}, which a call may rebind"
        return ""

    def _run_by_python(self, statement: ast.stmt, context: Context) -> ast.stmt:
        result = statement
        if isinstance(statement, surgery.COMPOUND):
            inner = self.scope.flow.inside(statement, context)
            result = surgery.map_blocks(
                statement, lambda block: self.divide(block, inner[block[0]])
            )
        elif call := self.in_python.helper_calls.get(statement):
            result = HelperCall()
            result.statement, result.call = statement, call
            result.callee = call.args[0] if calls.calls_back(call, self.scope) else call.func
        self._note_spent(result, statement, context)
        return result

    def _note_spent(self, key: ast.stmt, statement: ast.stmt, context: Context) -> None:
        names = self.scope.flow.of(statement).reads
        if isinstance(statement, ast.For):
            names |= mentions([statement.target]).binds
        if Way.ON in self.scope.flow.of(statement).ways:
            self.spent[key] = _temporaries(names) - context.live[Way.ON]

    def _region(self, run: list[tuple[ast.stmt, Context]]) -> Block:
        body = [statement for statement, _ in run]
        if calls.work_in(body, self.scope) < calls.WORTH_TRACING:
            return body
        region = ast.copy_location(Region(), body[0])
        region.body = body
        context = replace(run[0][1], live=run[-1][1].live)
        effect = self.scope.flow.of_block(body)
        binds = (effect.binds | effect.deletes) & self.scope.locals
        # A name that is read first but cannot be bound yet is simply the region's own.
        needed = (effect.reads & self.scope.locals) - (binds - context.maybe_bound)
        region.outputs = {}
        for way, bound in sorted(effect.ways.items()):
            live = context.live[way] | context.exposed
            passed_through = (binds & live & context.bound) - bound
            needed |= passed_through
            certain = (binds & live & bound) | passed_through
            replaced = (bound | effect.deletes) & binds & context.maybe_bound
            dead = (replaced | _temporaries(needed)) - live
            doubtful = tuple(sorted((binds & live) - certain))
            region.outputs[way] = Outputs(tuple(sorted(certain)), doubtful, dead)
        region.inputs = tuple(sorted(needed & context.bound))
        region.doubtful_inputs = tuple(sorted(needed - context.bound))
        # Its pieces may have to make do with what it is given.
        region.context = replace(context, bound=needed & context.bound)
        return [region]


def _temporaries(names: Names) -> Names:
    return NO_NAMES.union(name for name in names if name.startswith(PREFIX))


def _bound_in_passing(statement: ast.stmt) -> Names:
    """No statement can stand beside such a binding, to note that it has happened."""
    cases = (node for node in ast.walk(statement) if isinstance(node, ast.match_case))
    return frozenset(mentions([statement]).walrus | mentions(c.pattern for c in cases).binds)


def _binds_at_once(statement: ast.stmt) -> bool:
    """Nothing can fail between its first binding and its end."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)]) | ast.Assign(targets=targets):
            return all(isinstance(target, ast.Name) for target in targets)
    return isinstance(statement, ast.AugAssign)
