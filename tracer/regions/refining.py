"""Dividing a region further when its trace fails, or is not worth compiling."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import partial
from types import FunctionType

from tracer.regions import assemble, borders, calls, foreign, hoist, recursion, worth
from tracer.regions.divide import Region
from tracer.regions.plans import Driver, Function, Part, Plan
from tracer.syntax import surgery, trees
from tracer.syntax.names import last_name, mentions
from tracer.syntax.surgery import Block
from tracer.traces.changing import ChangeWatch, steps_to
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Argument, Source
from tracer.traces.trace import Trace

MOST_REFINEMENTS = 400  # per function; after that, a region that fails runs in Python whole
# The call that finds the breaks nests deeper for each. From this depth, regions are also halved.
_DEEP = 24


class Refiner:
    """Makes a kernel of a region, and decides what happens when it is traced."""

    def __init__(self, plan: Plan, region: Region, depth: int) -> None:
        self.plan, self.region, self.depth = plan, region, depth
        self.has_compiled = False
        self._substitutes: dict[object, Function] = {}
        self._changes = ChangeWatch()
        self._origins: dict[ast.AST, ast.AST] = {}
        scope = plan.scope
        # Even a binding that cannot be reached would make the name a local.
        written = scope.declared_global and scope.declared_global & mentions(region.body).locals
        tree = assemble.definition(
            scope,
            assemble.positional(borders.parameters(region)),
            borders.traceable_body(region, self._origins),
            written,
        )
        self.function = FunctionType(assemble.compiled(scope, tree), scope.globals)
        trees.register(self.function.__code__, tree)
        assert plan.splitter.spawn is not None
        self.kernel = plan.splitter.spawn(self.function, self.advise)

    def advise(self, outcome: Trace | Unsupported, args: Sequence[object]) -> Function | None:
        if isinstance(outcome, Trace):
            return self.plan.splitter.carefully(partial(self._traced, outcome), None)
        if outcome.raises:
            return self.function
        return self.plan.splitter.carefully(partial(self._failed, outcome, args), self.function)

    def _traced(self, trace: Trace) -> Function | None:
        is_unfit = self.plan.serves_a_solver and not worth.is_exact(trace.program)
        if is_unfit or not worth.pays(trace.program):
            return self.function if self.has_compiled else self._idle()
        if source := self._changes.unstable(trace.guards):
            return self._around_value(source, "keeps changing", Why.KEEPS_CHANGING)
        if source := worth.packed_in_vain(trace):
            return self._around_value(source, "is not worth copying for so little work", Why.OTHER)
        if not self.has_compiled:
            self.has_compiled = True
            code, body = self.plan.scope.code, self.region.body
            lines = min(s.lineno for s in body), max(s.end_lineno or s.lineno for s in body)
            self.plan.splitter.parts.append(
                Part(code.co_qualname, code.co_filename, *lines, self.kernel)
            )
        return None

    def _idle(self) -> Function:
        """Nothing to gain on this path, though there may be in a branch that was not taken."""
        scope, body = self.plan.scope, self.region.body
        pieces: Block = []
        for s in body:
            work = calls.work_in(s.body + s.orelse, scope) if isinstance(s, ast.If) else 0
            is_promising = work >= calls.WORTH_TRACING
            pieces += hoist.open_up(s, scope, self.plan.divider.in_python) if is_promising else [s]
        if pieces == body:
            self._settle(body, self.function)
            return self.function
        return self._substitute(self._divided(pieces))

    def _around_value(self, source: Source, complaint: str, why: Why) -> Function:
        """Leave the use of a value to Python, since compiling it costs more than it saves."""
        plan, body = self.plan, self.region.body
        given = borders.parameters(self.region)
        names = [given[s.position] if isinstance(s, Argument) else s for s in steps_to(source)]
        nodes = [node for statement in body for node in ast.walk(statement)]
        uses = (node for name in names for node in nodes if last_name(node) == name)
        block = body
        if use := next((n for n in uses if isinstance(getattr(n, "ctx", None), ast.Load)), None):
            name = last_name(use)
            name = "a list or an option here" if name.startswith(surgery.PREFIX) else name
            error = Unsupported(f"{name} {complaint}", why)
            error.frames = [(self.function, use)]
            plan.splitter.note(error, plan.scope.code)
            path = surgery.path_to(use, body)[:-1]
            block = self._divided(hoist.isolate(body, path, plan.scope, plan.divider.in_python))
        self.has_compiled = False  # what it has will not be needed again
        return self._substitute(block)

    def _failed(self, error: Unsupported, args: Sequence[object]) -> Function:
        plan, region = self.plan, self.region
        names = foreign.among(dict(zip(borders.parameters(region), args, strict=True)))
        way_back = recursion.recursive_call(region.body, plan.ways_back, plan.scope)
        node = error.frames[0][1] if error.frames else way_back
        key = node, names
        if key not in self._substitutes:
            plan.splitter.note(error, plan.scope.code)
            plan.refinements += 1
            block, is_final = region.body, True
            if node is not None and plan.refinements <= MOST_REFINEMENTS:
                pieces = plan.without_foreign(region.body, names)
                is_final = pieces is None  # the next call may bring ordinary arrays
                pieces = pieces or self._around(node)
                with plan.splitter.foresight.beyond(error, self.function, args, {}):
                    block = self._divided(pieces or region.body, halve=pieces is None)
            if way_back:
                self.has_compiled, is_final = False, True  # or each level would pass its kernel
            self._substitutes[key] = self._substitute(block, is_final)
        return self._substitutes[key]

    def _divided(self, pieces: Block, halve: bool = False) -> Block:
        halve = halve or self.depth >= _DEEP
        return self.plan.divide(pieces, self.region.context, self.depth + 1, halve)

    def _substitute(self, block: Block, is_final: bool = True) -> Function:
        function = Driver(self.plan, block, self.region).function
        assert function is not None
        if is_final:
            self._settle(block, function)
        return function

    def _around(self, node: ast.AST) -> Block | None:
        """The region's statements with the break left to Python; None if it cannot be placed."""
        body, scope, in_python = self.region.body, self.plan.scope, self.plan.divider.in_python
        path = surgery.path_to(self._origins.get(node, node), body)
        return hoist.isolate(body, path, scope, in_python) if path else self._around_outputs()

    def _around_outputs(self) -> Block | None:
        """The trace got through, but a compiled region cannot hand back one of its values."""
        body, scope, in_python = self.region.body, self.plan.scope, self.plan.divider.in_python
        wanted = {n for out in self.region.outputs.values() for n in (*out.certain, *out.doubtful)}
        for statement in body:
            if len(body) == 1 or (
                _makes_code(statement) and scope.flow.of(statement).binds & wanted
            ):
                value = statement.value if isinstance(statement, ast.Assign) else statement
                return hoist.isolate(body, surgery.path_to(value, body), scope, in_python)
        return None

    def _settle(self, pieces: Block, substitute: Function) -> None:
        """Do without the kernel from now on, unless it has been of use for other arguments."""
        if not self.has_compiled and self.region.pieces is None:
            self.region.pieces = pieces
            self.plan.slots[self.region.slot] = substitute
            self.plan.changed(self.region)
            self.plan.splitter.drop_idle_sites()


def _makes_code(statement: ast.stmt) -> bool:
    kinds = ast.FunctionDef, ast.Lambda, ast.GeneratorExp, ast.Import, ast.ImportFrom
    return isinstance(statement, kinds) or isinstance(getattr(statement, "value", None), kinds)
