"""How each function is divided so far, and the drivers that run it, kept up to date."""

from __future__ import annotations

import ast
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tracer.ir.records import record
from tracer.regions import assemble, borders, foreign, hoist, recursion
from tracer.regions.assemble import Placeholder
from tracer.regions.breaks import Breaks, Tally
from tracer.regions.divide import Divider, HelperCall, Region
from tracer.regions.foresight import Foresight
from tracer.regions.scope import Scope, can_split
from tracer.syntax import surgery, trees
from tracer.syntax.call_cycles import Cycle
from tracer.syntax.flow import NO_NAMES, Context
from tracer.syntax.surgery import Block
from tracer.traces.refusals import Unsupported
from tracer.traces.trace import Trace

Function: TypeAlias = Callable[..., Any]
# Given each trace of a region and its arguments: what to run instead, or None to compile it.
Advise: TypeAlias = Callable[[Trace | Unsupported, Sequence[object]], Function | None]
Spawn: TypeAlias = Callable[[FunctionType, Advise], Function]  # makes a kernel of a region
_T = TypeVar("_T")
_U = TypeVar("_U")
MOST_VARIANTS = 8  # drivers per function, for different kinds of arguments
_OMITTED = object()
_DIRECT = 1  # the slot of `Splitter.direct`
_lock = threading.RLock()  # never held while a kernel or the user's code runs


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@record(frozen=True)
class Part:
    """A region that is compiled."""

    function: str
    file: str
    first_line: int
    last_line: int
    kernel: Function


class Planner(ABC):
    """What the plans of one kernel's functions share. Without `spawn` they make no regions."""

    def __init__(
        self, spawn: Spawn | None, report: Callable[[Exception], None], cycle: Cycle | None
    ) -> None:
        self.spawn = spawn
        self.cycle = cycle or Cycle({}, {})
        self.breaks, self.foresight = Breaks(), Foresight()
        self.parts: list[Part] = []
        self.has_recursed = False  # a trace has failed on its way round the cycle
        self._report = report  # of a fault of ours; the code in question then runs as it is
        self._plans: dict[tuple[int, int], tuple[object, Plan | None]] = {}

    @abstractmethod
    def to_call(self, plan: Plan, placeholder: Placeholder, depth: int) -> Function:
        """What a driver calls in its place at first."""

    @abstractmethod
    def direct(self, callee: Any) -> Any: ...

    @abstractmethod
    def drop_idle_sites(self) -> None: ...

    def carefully(self, action: Callable[[], _T], otherwise: _U) -> _T | _U:
        try:
            with _lock:
                return action()
        except RecursionError:  # the expression is too deep for Python's compiler, or the stack is
            return otherwise
        except Exception as error:
            self._report(error)
            return otherwise

    def plan_of(self, function: FunctionType) -> Plan | None:
        """Closures made from one `def` share a plan."""
        key = id(function.__code__), id(function.__globals__)
        if key not in self._plans:
            owners = function.__code__, function.__globals__  # so that the ids stay theirs
            self._plans[key] = owners, None
            if (tree := trees.tree_of(function)) and can_split(function, tree):
                self._plans[key] = owners, Plan(self, Scope(function, tree))
        return self._plans[key][1]

    def note(self, error: Unsupported, code: CodeType) -> None:
        self.has_recursed |= recursion.went_round(error)
        self.breaks.note(error, code)


class Plan:
    """All that we made of one function."""

    def __init__(self, splitter: Planner, scope: Scope) -> None:
        self.splitter, self.scope = splitter, scope
        self.divider = Divider(scope, splitter.foresight)
        self.slots: list[object] = [_OMITTED, splitter.direct]
        self.ways_back = splitter.cycle.names.get(id(scope.code), set())
        self.cell = CellType(self.slots)
        self.users: dict[Placeholder, dict[Driver, None]] = {}
        self.refinements = 0
        self.serves_a_solver = False  # which would make much of a change in the last bit
        self._variants: dict[object, Function] = {}
        self._as_helper: Driver | None = None
        self._tallies: dict[Tally, int] = {}  # with their slots

    def outermost(
        self,
        function: FunctionType,
        error: Unsupported,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Function:
        """The driver that stands in for the decorated function itself."""
        code = self.scope.code
        values = dict(zip(code.co_varnames[: code.co_argcount], args, strict=False)) | dict(kwargs)
        shape = len(function.__defaults__ or ()), tuple(function.__kwdefaults__ or ())
        # How a function divides depends on its flags, and on which arguments are arrays.
        kinds = tuple((name, _kind(value)) for name, value in values.items())
        key = shape, kinds if len(self._variants) < MOST_VARIANTS else None
        if key not in self._variants:
            self.splitter.note(error, code)
            body, context = self.scope.body, self.scope.context
            pieces = self.without_foreign(body, foreign.among(values))
            if pieces is None and (path := surgery.path_to(error.frames[0][1], body)):
                pieces = hoist.isolate(body, path, self.scope, self.divider.in_python)
            with self.splitter.foresight.beyond(error, function, args, kwargs):
                block = self._defaults(function, *shape) + self.divide(pieces or body, context, 0)
            driver = Driver(self, block, None)
            driver.function = substitute = self.instance(driver.code, function)
            substitute.__defaults__ = (_OMITTED,) * shape[0]
            substitute.__kwdefaults__ = dict.fromkeys(shape[1], _OMITTED)
            is_needed = driver.used or self.ways_back or driver.is_timed
            self._variants[key] = substitute if is_needed else function
        return self._variants[key]

    def _defaults(self, function: FunctionType, count: int, keywords: tuple[str, ...]) -> Block:
        """Statements that fetch omitted arguments from the function, as its defaults are then."""
        code, owner = self.scope.code, borders.slot(self.new_slot(function))
        last = reversed(code.co_varnames[: code.co_argcount])
        places: list[tuple[str, str, int | str]] = [
            *((name, "__defaults__", -1 - k) for k, name in zip(range(count), last, strict=False)),
            *((name, "__kwdefaults__", name) for name in keywords if name in self.scope.parameters),
        ]
        block: Block = []
        for name, table, key in places:
            is_omitted = ast.Compare(surgery.load(name), [ast.Is()], [borders.slot(0)])
            default = surgery.item(ast.Attribute(owner, table, ast.Load()), key)
            block.append(ast.If(is_omitted, [surgery.assign([name], default)], []))
        return surgery.all_located(block, self.scope.tree)

    def as_helper(self) -> Driver:
        if self._as_helper is None:
            self._as_helper = Driver(
                self, self.divide(self.scope.body, self.scope.context, 0), None
            )
        return self._as_helper

    def instance(self, code: CodeType, function: FunctionType) -> FunctionType:
        """A driver's code with the globals, cells and defaults of a function."""
        cells = function.__closure__ or ()
        position = code.co_freevars.index(borders.SLOTS)
        return with_code(function, code, (*cells[:position], self.cell, *cells[position:]))

    def new_slot(self, value: object) -> int:
        self.slots.append(value)
        return len(self.slots) - 1

    def slot_of(self, tally: Tally) -> ast.expr:
        if tally not in self._tallies:
            self._tallies[tally] = self.new_slot(tally)
        return borders.slot(self._tallies[tally])

    def divide(self, block: Block, context: Context, depth: int, halve: bool = False) -> Block:
        """Divide a block, and give its placeholders something to call."""
        if self.splitter.spawn is None:
            return block
        if self.splitter.has_recursed and self.ways_back:
            block = recursion.with_calls_in_python(
                block, self.ways_back, self.scope, self.divider.in_python
            )
        block = self.divider.divide(block, context, halve)
        for statement in surgery.statements_in(block):
            if isinstance(statement, Region | HelperCall):
                statement.slot = self.new_slot(self.splitter.to_call(self, statement, depth))
        for found in self.divider.breaks:
            self.splitter.breaks.add(found)
        self.divider.breaks.clear()
        return block

    def without_foreign(self, block: Block, names: foreign.Found) -> Block | None:
        if not names:
            return None
        pieces = foreign.leave_users_to_python(block, names, self.scope, self.divider.in_python)
        return None if pieces == block else pieces

    def changed(self, placeholder: Placeholder) -> None:
        for driver in self.users.pop(placeholder, ()):
            driver.outdate()


class Driver:
    """Code that runs a divided block: the whole function, or the pieces of a region."""

    def __init__(self, plan: Plan, block: Block, region: Region | None) -> None:
        self.plan, self.block, self.region = plan, block, region
        self.function: FunctionType | None = None
        self.is_timed = False
        self._build()
        if region is not None:
            self.function = FunctionType(self.code, plan.scope.globals, closure=(plan.cell,))

    def _build(self) -> None:
        plan, scope = self.plan, self.plan.scope
        used: list[Placeholder] = []
        body = assemble.expand(self.block, plan.divider, used, self._counted)
        body = recursion.with_direct_calls(body, plan.ways_back, scope, _DIRECT)
        if self.region is None:
            code = assemble.driver_code(scope, assemble.own_signature(scope), body, scope.free)
        else:
            body = borders.driver_body(self.region, body, scope)
            signature = assemble.positional(borders.parameters(self.region))
            code = assemble.driver_code(scope, signature, body, NO_NAMES)
        self.code: CodeType = code
        self.used = used
        for placeholder in used:
            plan.users.setdefault(placeholder, {})[self] = None
        if self.function is not None:
            self.function.__code__ = code

    def _counted(self, statement: ast.stmt) -> Block:
        plan = self.plan
        block = plan.splitter.breaks.counted(statement, plan.scope.code.co_filename, plan.slot_of)
        self.is_timed |= len(block) > 1 and Tally.clock is not None
        return block

    def outdate(self) -> None:
        """Frames that are running go on with the old code, which stays right."""
        if self.region is not None and self.region.pieces is self.block:
            # Only such frames still call this driver, and they may never do so again.
            self.plan.slots[self.region.slot] = self._rebuild_and_run
        else:
            self._build()

    def _rebuild_and_run(self, *args: object) -> object:
        assert self.region is not None and self.function is not None
        self.plan.slots[self.region.slot] = self.function
        self.plan.splitter.carefully(self._build, None)
        return self.function(*args)


def with_code(
    function: FunctionType, code: CodeType, closure: tuple[CellType, ...] | None
) -> FunctionType:
    made = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _kind(value: object) -> object:
    if value is None or type(value) is bool:
        return value
    is_array = type(value) in (np.ndarray, np.memmap)
    return "foreign" if foreign.is_foreign(value) else "array" if is_array else ""
