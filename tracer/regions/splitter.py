"""Refine regions as their traces fail, and keep the drivers that call them up to date."""

from __future__ import annotations

import ast
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tracer.ir.records import record
from tracer.regions import assemble, borders, bytecode, calls, foreign, hoist, recursion, worth
from tracer.regions.assemble import Placeholder
from tracer.regions.breaks import Break, Breaks, Tally
from tracer.regions.divide import Divider, HelperCall, Region
from tracer.regions.scope import Scope, can_split
from tracer.syntax import surgery, trees
from tracer.syntax.call_cycles import Cycle, is_kernel
from tracer.syntax.flow import NO_NAMES, Context
from tracer.syntax.names import last_name, mentions
from tracer.syntax.surgery import Block
from tracer.traces.changing import ChangeWatch, steps_to
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Argument, Source
from tracer.traces.trace import Trace

Function: TypeAlias = Callable[..., Any]
# Given each trace of a region and its arguments: what to run instead, or None to compile it.
Advise: TypeAlias = Callable[[Trace | Unsupported, Sequence[object]], Function | None]
Spawn: TypeAlias = Callable[[FunctionType, Advise], Function]  # makes a kernel of a region
_T = TypeVar("_T")
_U = TypeVar("_U")

MOST_REFINEMENTS = 400  # per function; after that, a region that fails runs in Python whole
MOST_VARIANTS = 8  # drivers per function, for different kinds of arguments
# The call that finds the breaks nests deeper for each. From this depth, regions are also halved.
_DEEP = 24

_GLUE = frozenset(
    """PIL _pytest cupy cv2 dask h5py jax joblib llvmlite netCDF4 numba polars pyarrow rich sympy
    tensorflow torch tqdm xarray zarr""".split()  # noqa: SIM905
)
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


class Splitter:
    """Splits one kernel's function, and the helpers in which it meets breaks.

    Without `spawn` it makes no regions, and only serves for `direct`.
    """

    def __init__(
        self, spawn: Spawn | None, report: Callable[[Exception], None], cycle: Cycle | None = None
    ) -> None:
        self.spawn = spawn
        self.cycle = cycle or Cycle({}, {})
        self.breaks = Breaks()
        self.cannot_split = False  # the kernel's own function
        self.parts: list[Part] = []
        self.sites: list[_Site] = []
        self.has_recursed = False  # a trace has failed on its way round the cycle
        self._report = report  # of a fault of ours; the code in question then runs as it is
        self._plans: dict[tuple[int, int], tuple[object, _Plan | None]] = {}
        self._twins: dict[int, tuple[FunctionType, CodeType, _Driver | None, FunctionType]] = {}

    def split(
        self,
        function: FunctionType,
        error: Unsupported,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Function:
        """A function that does the same as `function`, whose trace ended in `error`."""

        def driver() -> Function:
            plan = self.plan_of(function)
            if plan is None or not error.frames:
                self.note(error, function.__code__)
                self.cannot_split = plan is None
                return function
            return plan.outermost(function, error, args, kwargs)

        return function if error.raises else self.carefully(driver, function)

    def direct(self, callee: Any) -> Any:
        """What to call instead, so that a recursion does not pass through a kernel's wrapper."""
        key = id(callee)
        if key in self._twins:
            function, code, driver, twin = self._twins[key]
            if (
                function.__code__ is code
                and (driver is None or twin.__code__ is driver.code)
                and twin.__defaults__ is function.__defaults__
                and twin.__kwdefaults__ is function.__kwdefaults__
            ):
                return twin
        if type(callee) is MethodType:
            return MethodType(self.direct(callee.__func__), callee.__self__)
        if key not in self.cycle.members:
            return callee
        function = callee.__wrapped__ if is_kernel(callee) else callee
        if type(function) is FunctionType:
            return self.carefully(partial(self._twin, key, function), function)
        if type(function) is partial:
            return partial(self.direct(function.func), *function.args, **function.keywords)
        if method := _call_method(function):
            return MethodType(self.direct(method), function)
        return function if function is callee else self.direct(function)

    def _twin(self, key: int, function: FunctionType) -> FunctionType:
        code, driver = function.__code__, None
        if plan := self.plan_of(function):
            driver = plan.as_helper()
            twin = plan.instance(driver.code, function)
        else:
            names = self.cycle.names.get(id(code), ())
            changed = bytecode.with_direct_calls(code, function.__globals__, names, self.direct)
            twin = _with_code(function, changed, function.__closure__)
        self._twins[key] = function, code, driver, twin
        return twin

    def carefully(self, action: Callable[[], _T], otherwise: _U) -> _T | _U:
        try:
            with _lock:
                return action()
        except RecursionError:  # the expression is too deep for Python's compiler, or the stack is
            return otherwise
        except Exception as error:
            self._report(error)
            return otherwise

    def plan_of(self, function: FunctionType) -> _Plan | None:
        """Closures made from one `def` share a plan."""
        key = id(function.__code__), id(function.__globals__)
        if key not in self._plans:
            owners = function.__code__, function.__globals__  # so that the ids stay theirs
            self._plans[key] = owners, None
            if (tree := trees.tree_of(function)) and can_split(function, tree):
                self._plans[key] = owners, _Plan(self, Scope(function, tree))
        return self._plans[key][1]

    def note(self, error: Unsupported, code: CodeType) -> None:
        self.has_recursed |= recursion.went_round(error)
        self.breaks.note(error, code)

    def drop_idle_sites(self) -> None:
        """Stop looking up callees in which nothing is left to compile."""
        for site in self.sites:
            if site.node.pays and not site.leads_to_region(set()):
                site.node.pays = False
                site.plan.slots[site.node.slot] = self.direct  # for running frames
                site.plan.changed(site.node)


class _Plan:
    """All that we made of one function."""

    def __init__(self, splitter: Splitter, scope: Scope) -> None:
        self.splitter, self.scope = splitter, scope
        self.divider = Divider(scope)
        self.slots: list[object] = [_OMITTED, splitter.direct]
        self.ways_back = splitter.cycle.names.get(id(scope.code), set())
        self.cell = CellType(self.slots)
        self.sites: dict[HelperCall, _Site] = {}
        self.users: dict[Placeholder, dict[_Driver, None]] = {}
        self.refinements = 0
        self._variants: dict[object, Function] = {}
        self._as_helper: _Driver | None = None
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
            block = self._defaults(function, *shape) + self.divide(pieces or body, context, 0)
            driver = _Driver(self, block, None)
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

    def as_helper(self) -> _Driver:
        if self._as_helper is None:
            self._as_helper = _Driver(
                self, self.divide(self.scope.body, self.scope.context, 0), None
            )
        return self._as_helper

    def instance(self, code: CodeType, function: FunctionType) -> FunctionType:
        """A driver's code with the globals, cells and defaults of a function."""
        cells = function.__closure__ or ()
        position = code.co_freevars.index(borders.SLOTS)
        return _with_code(function, code, (*cells[:position], self.cell, *cells[position:]))

    def new_slot(self, value: object) -> int:
        self.slots.append(value)
        return len(self.slots) - 1

    def slot_of(self, tally: Tally) -> int:
        if tally not in self._tallies:
            self._tallies[tally] = self.new_slot(tally)
        return self._tallies[tally]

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
            if isinstance(statement, Region):
                statement.slot = self.new_slot(_Refiner(self, statement, depth).kernel)
            elif isinstance(statement, HelperCall):
                self.sites[statement] = site = _Site(self, statement)
                self.splitter.sites.append(site)
                statement.slot = self.new_slot(site.enter)
        code = self.scope.code
        for line, reason, why in self.divider.breaks:
            place = code.co_qualname, code.co_filename, line
            self.splitter.breaks.add(Break(reason, why, *place, is_foreseen=True))
        self.divider.breaks.clear()
        return block

    def without_foreign(self, block: Block, names: foreign.Found) -> Block | None:
        pieces = (
            foreign.leave_users_to_python(block, names, self.scope, self.divider.in_python)
            if names
            else block
        )
        return None if pieces == block else pieces

    def changed(self, placeholder: Placeholder) -> None:
        for driver in self.users.pop(placeholder, ()):
            driver.outdate()


class _Driver:
    """Code that runs a divided block: the whole function, or the pieces of a region."""

    def __init__(self, plan: _Plan, block: Block, region: Region | None) -> None:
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


class _Refiner:
    """Makes a kernel of a region, and decides what happens when it is traced."""

    def __init__(self, plan: _Plan, region: Region, depth: int) -> None:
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
        if not worth.pays(trace.program):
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
                block = self._divided(pieces or region.body, halve=pieces is None)
            if way_back:
                self.has_compiled, is_final = False, True  # or each level would pass its kernel
            self._substitutes[key] = self._substitute(block, is_final)
        return self._substitutes[key]

    def _divided(self, pieces: Block, halve: bool = False) -> Block:
        halve = halve or self.depth >= _DEEP
        return self.plan.divide(pieces, self.region.context, self.depth + 1, halve)

    def _substitute(self, block: Block, is_final: bool = True) -> Function:
        function = _Driver(self.plan, block, self.region).function
        assert function is not None
        if is_final:
            self._settle(block, function)
        return function

    def _around(self, node: ast.AST) -> Block | None:
        """The region's statements with the break statements; None if it cannot be placed."""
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


class _Site:
    """A call that Python makes. If the callee is the user's, a split form of it is called."""

    def __init__(self, plan: _Plan, node: HelperCall) -> None:
        self.plan, self.node = plan, node
        self._has_run = False
        self._drivers: dict[int, _Driver] = {}  # by the identity of the callee's code
        self._kept: dict[FunctionType, tuple[CodeType, _Driver | None, FunctionType]] = {}

    def enter(self, callee: Any) -> Any:
        kind = type(callee)
        if kind is MethodType:
            inner = callee.__func__
            split = self._split_form if type(inner) is FunctionType else self.enter
            return MethodType(split(inner), callee.__self__)
        if kind is FunctionType:
            return self._split_form(callee)
        if kind is partial:
            return partial(self.enter(callee.func), *callee.args, **callee.keywords)
        if id(callee) in self.plan.splitter.cycle.members and is_kernel(callee):
            return self.enter(callee.__wrapped__)
        if method := _call_method(callee):
            return MethodType(self.enter(method), callee)
        if not self._has_run:
            self.plan.splitter.carefully(partial(self._meet, None), None)
        return callee

    def _split_form(self, function: FunctionType) -> FunctionType:
        if kept := self._kept.get(function):
            code, driver, twin = kept
            if (
                function.__code__ is code
                and (driver is None or twin.__code__ is driver.code)
                and twin.__defaults__ is function.__defaults__
                and twin.__kwdefaults__ is function.__kwdefaults__
            ):
                return twin
        driver = self._drivers.get(id(function.__code__))
        if driver is None or driver.plan.scope.globals is not function.__globals__:
            driver = self.plan.splitter.carefully(partial(self._meet, function), None)
        twin = function if driver is None else driver.plan.instance(driver.code, function)
        if "<" not in function.__code__.co_qualname:  # closures come and go, and hold arrays
            self._kept[function] = function.__code__, driver, twin
        return twin

    def _meet(self, function: FunctionType | None) -> _Driver | None:
        splitter, driver = self.plan.splitter, None
        is_users = function is not None and _is_users(function, self.plan.scope)
        if function and is_users and (plan := splitter.plan_of(function)):
            self._drivers[id(function.__code__)] = driver = plan.as_helper()
        if driver is not None or not self._has_run:
            self._has_run = True
            splitter.drop_idle_sites()
        return driver

    def leads_to_region(self, seen: set[_Site]) -> bool:
        seen.add(self)
        for driver in self._drivers.values():
            if driver.is_timed:
                return True
            for placeholder in driver.used:
                if isinstance(placeholder, Region):
                    return True
                site = driver.plan.sites[placeholder]
                if site not in seen and site.leads_to_region(seen):
                    return True
        return not self._has_run


def _with_code(
    function: FunctionType, code: CodeType, closure: tuple[CellType, ...] | None
) -> FunctionType:
    made = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _call_method(callee: object) -> FunctionType | None:
    bases = type(callee).__mro__
    method = next((vars(base)["__call__"] for base in bases if "__call__" in vars(base)), None)
    return method if type(method) is FunctionType else None


def _is_users(function: FunctionType, caller: Scope) -> bool:
    """Wherever it is installed, unless it belongs to a library whose Python is only glue."""
    package, own = (
        str(g.get("__name__")).partition(".")[0] for g in (function.__globals__, caller.globals)
    )
    return package not in calls.LIBRARIES and (package not in _GLUE or own in (package, "accel"))


def _makes_code(statement: ast.stmt) -> bool:
    kinds = ast.FunctionDef, ast.Lambda, ast.GeneratorExp, ast.Import, ast.ImportFrom
    return isinstance(statement, kinds) or isinstance(getattr(statement, "value", None), kinds)


def _kind(value: object) -> object:
    if value is None or type(value) is bool:
        return value
    is_array = type(value) in (np.ndarray, np.memmap)
    return "foreign" if foreign.is_foreign(value) else "array" if is_array else ""
