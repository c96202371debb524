"""The state of one walk, and the signals that end a path through it."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import field, replace
from typing import Any, NoReturn

from tracer import arrays
from tracer.arrays.values.scalars import NotStatic
from tracer.building.builder import Checkpoint, Reserved
from tracer.building.exit_values import ExitValue, calling, raising
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import BOOL, Expr, Sym
from tracer.ir.lines import Line
from tracer.ir.program import Extern, For, Let, Realize, Statement, While
from tracer.ir.records import record
from tracer.python.state.changes import Changes, from_the_start
from tracer.python.state.objects import Collected, Crowd, ItemType, Outside, Union
from tracer.python.state.outside import Observer
from tracer.python.state.premises import Premises
from tracer.python.state.ranges import Ranges
from tracer.python.state.scopes import Activation, Scope
from tracer.python.state.tracebacks import LocatingBuilder, Place
from tracer.python.state.variables import Mark, Trail, Variable
from tracer.temporarily import temporarily
from tracer.traces.dialect import Dialect, Lazy, Operations, Recogniser
from tracer.traces.effort import Meter
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.schemas import Schema
from tracer.traces.sources import Source
from tracer.traces.trace import History

_START = ast.Pass()  # one for all walks, since what a walk learns for the next is kept by site
_LENGTHY = (Extern, For, While)
_FEW_STEPS = 12  # on which Python spends about a microsecond
MAX_DEPTH = 40  # calls within calls
MAX_STEPS = 30_000  # statements and operations walked, counting each time that one is walked again
MAX_UNROLL = 256  # turns of a loop over a list or tuple
MAX_STATIC_TURNS = 32  # turns of any other loop that cannot run natively


class PathEnded(BaseException):
    """Control does not continue from here: the path has left, returned or raised."""


class Restart(BaseException):
    """Go back to the last statement that is not stale; see `Premises`."""


class Ambiguous(NotStatic):
    """An operation needs to know which option of a Union it has. See `branches.for_each_type`."""

    def __init__(self, union: Union) -> None:
        super().__init__("a value whose type is known only at run time")
        self.union = union


class Unroll(Unsupported):
    """Tracing should start again, with this loop unrolled."""

    why = Why.MIXED_TYPES

    def __init__(self, reason: str, loop: ast.AST | None, why: Why | None = None) -> None:
        super().__init__(reason, why)
        self.loop = loop


@record(eq=False, repr=False)
class Savepoint:
    program: Checkpoint
    variables: Mark
    arrivals: int
    steps: int


@record(frozen=True)
class Approach:
    """How to trace a call. Each attempt that fails, or that could do better, changes it."""

    dialect: Dialect | None = None
    has_memmaps: bool = False
    lazy: Lazy | None = None  # the library whose arrays must be told from NumPy's
    copies_lazy_views: bool = False  # since a write would show the difference
    broadcasts_at_run_time: bool = False
    may_overlap_lines: Collection[int] = ()  # where arrays out of Slots cannot be presumed apart
    unrolled: frozenset[ast.AST] = frozenset()  # loops that have to be
    allows_short: bool = True  # a list that may be too short for its dtype gives a Union
    read_first: frozenset[object] = frozenset()  # keys of fields whose first values are needed
    # The `id`s of containers from outside that are changed; see `adoption`.
    appended_to: frozenset[int] = frozenset()
    adopted: frozenset[int] = frozenset()
    crowded: frozenset[int] = frozenset()  # likewise the lists of like objects; see `crowds`
    allows_crowds: bool = True
    columns: dict[object, list[Any]] = field(default_factory=dict)  # theirs, kept for their `id`s
    value_classes: frozenset[type] = frozenset()  # see `value_objects`
    changing_classes: frozenset[type] = frozenset()  # those of them that proved not to be
    boxed: frozenset[type] = frozenset()  # see `boxing`
    # Functions whose recursion is a loop, with the parameters that are known to change.
    recursive: Mapping[ast.AST, frozenset[str]] = field(default_factory=dict)
    inlines_recursion: bool = False  # however long, since a loop has failed

    # All walks add to the dicts below.
    # Lists whose numbers need type tags, with the types in each.
    mixed_lists: dict[object, frozenset[type]] = field(default_factory=dict)
    # Lists of arrays that need references, with the columns that vary in each.
    by_reference: dict[object, frozenset[int]] = field(default_factory=dict)
    # What each container in memory holds. None allows no such container.
    schemas: dict[object, Schema] | None = None
    # What the objects of each boxed class hold, and the number of each of their pins.
    layouts: dict[type, Any] | None = None
    pins: dict[object, int] = field(default_factory=dict)
    lessons: dict[object, Any] = field(default_factory=dict)  # about each loop; see `lessons`

    def changed(self, changes: Mapping[str, Any]) -> Approach:
        """Frozen sets are added to those that it has."""
        more = {k: getattr(self, k) | v for k, v in changes.items() if type(v) is frozenset}
        return replace(self, **{**changes, **more})


class Walker(ABC):
    def __init__(
        self, history: History, approach: Approach, recognise: Recogniser | None, meter: Meter
    ) -> None:
        self.approach = approach
        self.dialect = dialect = approach.dialect
        self.arrays: Operations = dialect or arrays
        self.scope: Scope = None  # type: ignore[assignment]
        self.site: ast.AST = _START  # the latest operation, which names any loop inside it
        self.builder = LocatingBuilder(history, self._places, self._locate, self._emitted)
        self.meter, builder = meter, self.builder
        meter.begin_attempt(lambda work: work.total(builder.estimate, builder.example))
        self.changes = Changes(self)
        self.builder.has_changes_pending = self.changes.are_pending
        self.outside = Observer(self.builder, recognise, dialect, self.changes)
        self.ranges = Ranges(self.builder)
        self.trail = Trail()
        self.calls: list[Activation] = []
        self.arrivals: list[Any] = []  # the Paths to the Junctions that are open
        self.narrowed: dict[Union, Any] = {}  # in the arm that is being walked
        self.loops: list[Mark] = []  # where the open run-time loops began, outermost first
        self.turns: tuple[object, ...] = ()  # which turn, or turns, of each open loop these are
        self.premises = Premises()
        self.growing: dict[Variable, Any] = {}  # lists whose appends were left out; see `Grows`
        self.best_unrolled: set[ast.AST] = set()  # loops that proved so, when they had few turns
        self.exit_tests: dict[ast.expr, tuple[list[ast.expr], Any]] = {}  # see `waiting`
        self.flags_found: list[ast.expr] | None = None  # while one of those is evaluated
        self.loops_walked = 0  # those that run at run time, where a signal may arrive
        self.skips_cleanup = False  # a signal in one of them would pass by a `finally`
        self.counted_by: dict[Sym, ast.AST] = {}  # the loop of each counter
        self.packed: set[object] = set()  # the lists of arrays that are not by reference
        self.has_short = False  # a list that may be too short for its dtype gave a Union
        self.collected: dict[Statement, Collected] = {}  # by where that happened
        self.exported: list[arrays.Array] = []  # those that leave the program
        self.forms: dict[object, ItemType] = {}  # of lists of numbers, by how they began
        self.prologue = Reserved()  # a place ahead of all other statements
        self.list_origins: dict[Variable, object] = {}  # of the lists that began empty
        self.made_for: object = None  # the defaultdict whose factory is being walked
        self.versions: dict[object, Variable] = {}  # of nested containers; see `pools`
        self.shapes: dict[object, tuple[Expr, ...]] = {}  # of the arrays in containers, if alike
        self.needs_order: dict[object, bool] = {}  # of sets; False once it cannot be known
        self.awkward_joins = 0  # how many gave a Conflict, or arrays of several types
        self.carries_awkward = False  # some loop has carried both arrays and other values in one
        self.caught: Any = None  # the exception that is being handled
        self.is_raising = False  # what is built now leaves the program at once
        self.objects_made: Variable = from_the_start(Variable("objects", 0))  # of value classes
        self.numbered: list[Source] = []  # their objects from outside that joins have copied
        self.cached_calls: dict[object, Source] = {}  # by function and arguments; see `caches`
        self.crowds: dict[str, Crowd] = {}  # by label
        self.is_straight = True  # every call that passes the guards does the same operations
        self.steps_on_arrays: set[int] = set()  # those that have emitted more than scalar code
        self.arenas: Any = None  # the Arenas, if any class is boxed
        self.unboxed: set[type] = set()  # classes that may be why the walk fails
        self._steps = self._library_steps = 0
        self._blamed: dict[Activation, Unsupported] = {}
        self.entered: set[Scope] = set()

    # Callbacks into `interpret` and `operations`, for the folders that those are built on.

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Any: ...

    @abstractmethod
    def condition(self, node: ast.expr) -> Expr: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Any) -> None: ...

    @abstractmethod
    def call(self, callee: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any: ...

    @abstractmethod
    def operate(self, function: Any, a: Any, b: Any) -> Any: ...

    @abstractmethod
    def truth(self, value: Any) -> Expr: ...

    @abstractmethod
    def plain(self, value: Any) -> Any: ...

    @abstractmethod
    def special_method(self, value: Any, name: str) -> Any: ...

    @abstractmethod
    def usable(self, held: Any) -> Any: ...

    @abstractmethod
    def adopt(self, outside: Outside) -> Any: ...

    def call_own(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Walk a plain function of ours that stands for one of a library's."""
        try:
            return self.call(self.outside.read(function, self.outside.keep(function)), args, kwargs)
        except Unsupported as error:
            error.frames.clear()  # the user's line takes the blame
            raise

    @contextmanager
    def as_one_operation(self) -> Iterator[None]:
        """Walk a function of a library that gains nothing by itself; see `building.lone`."""
        is_straight, earlier = self.is_straight, set(self.steps_on_arrays)
        own_steps = self._steps - self._library_steps
        self.step()
        yield
        if self.steps_on_arrays != earlier:
            self._library_steps = self._steps - own_steps
            self.is_straight, self.steps_on_arrays = is_straight, earlier | {self._steps}

    @property
    def has_one_operation(self) -> bool:
        """On arrays. To copy a list in, at step 0, is part of what the library does with it."""
        return len(self.steps_on_arrays - ({0} if self._library_steps else set())) <= 1

    @property
    def gains_up_to(self) -> int | None:
        """Elements, if the call has one operation."""
        is_idle = self._library_steps and self._steps - self._library_steps <= _FEW_STEPS
        return 0 if is_idle else self.builder.gains_up_to

    def release(self) -> None:
        """Let go of the call's arguments, which reference cycles would keep until a collection."""
        for scope in self.entered:
            for variable in scope.variables.values():
                variable.value = None
        self.builder.effects.inputs.clear()
        vars(self).clear()

    @property
    def is_recursing(self) -> bool:
        return len({call.tree for call in self.calls}) < len(self.calls)

    @property
    def stretch(self) -> object:
        """Equal at two points of a block unless some path has jumped away between them."""
        return self.builder.frame, len(self.arrivals)

    def predates_loop(self, variable: Variable) -> bool:
        """Whether it is older than the innermost run-time loop, so that all turns share it."""
        return bool(self.loops) and self.loops[-1].knows(variable)

    def step(self) -> None:
        self.meter.step()
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Unsupported(f"limit: more than {MAX_STEPS:,} operations to trace", Why.LIMIT)

    def _emitted(self, statement: Statement) -> None:
        if statement.domain if type(statement) is Realize else type(statement) in _LENGTHY:
            self.steps_on_arrays.add(self._steps)
        turns = self.builder.counters.values()
        self.meter.emitted(statement, turns, 1 if self.loops and not turns else 0)

    def inside(self, scope: Scope) -> AbstractContextManager[None]:
        self.entered.add(scope)
        return temporarily(self, scope=scope)

    def raising(self) -> AbstractContextManager[None]:
        """Around the making of an exception. A handler may keep it from leaving."""
        return temporarily(self, is_raising=not self.builder.handlers)

    @contextmanager
    def at_the_start(self, place: Reserved | None = None) -> Iterator[None]:
        """Emit ahead of all else, where nothing is known yet."""
        with self.builder.filling(place or self.prologue):
            self.builder.facts = Facts()
            yield

    def save(self, *, is_unlikely: bool = False) -> Savepoint:
        """`is_unlikely` is as for `Builder.checkpoint`."""
        program = self.builder.checkpoint(is_unlikely=is_unlikely)
        return Savepoint(program, self.trail.mark(), len(self.arrivals), self._steps)

    def restore(self, point: Savepoint) -> None:
        self.builder.rollback(point.program)
        self.trail.undo(point.variables)
        del self.arrivals[point.arrivals :]

    def revise(self, key: object = None) -> NoReturn:
        """Walk again all that has rested on this premise."""
        self.premises.revise(key)
        raise Restart

    def take_back_stale_code(self, starts: list[Savepoint]) -> bool:
        """Given where each statement of a block began, leave those that are still right.

        False if that is not enough.
        """
        right = sum(point.variables.time < self.premises.stale_since for point in starts)
        if not (right and self.premises.are_stale):
            return False
        if not self.builder.can_return((point := starts[right - 1]).program):
            return False
        del starts[right - 1 :]
        self.restore(point)
        self.premises.forget_since(point.variables.time)
        self._steps = point.steps
        return True

    def cut(self, point: Checkpoint) -> list[Statement]:
        """Take back the statements since a checkpoint, to wrap them in another."""
        statements = point.frame.statements[point.length :]
        self.builder.rollback(point)
        return statements

    def _places(self) -> tuple[Place, ...]:
        lines = [call.called_from for call in self.calls[1:]] + [self.builder.line]
        return tuple(
            (call.home.value.__code__.co_filename, getattr(call.tree, "name", "<lambda>"), line)
            for call, line in zip(self.calls, lines, strict=False)
        )

    @property
    def is_in_tracer(self) -> bool:
        """Whether the function that is being walked is one that the tracer has written."""
        return self.calls[-1].is_ours

    def _locate(self, number: int) -> int:
        calls = self.calls
        if (depth := len(calls) - 1) < 0:
            return number
        # What the tracer has written in Python itself goes by the line that called it.
        while depth and calls[depth].is_ours:
            depth, number = depth - 1, calls[depth].called_from
        line = Line(number)
        line.code = calls[depth].home.value.__code__
        line.entry = calls[1].called_from if depth else number
        return line

    def blame(self, error: Unsupported, node: ast.AST) -> None:
        """Note the innermost node of each real function that an error passes through."""
        call = self.scope.call
        if call.is_real and self._blamed.get(call) is not error and call is self.calls[-1]:
            self._blamed[call] = error
            error.frames.insert(0, (call.home.value, node))

    def fail(self, error: type[BaseException], message: Any) -> NoReturn:
        """Python raises here."""
        if self.builder.certain:
            self.builder.raises(error.__name__ + (f": {message}" if type(message) is str else ""))
        self.builder.fail(raising(error, message))
        raise PathEnded

    def compute(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a pure function on constants."""
        try:
            return function(*args, **kwargs)
        except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
            if type(error).__module__ != "builtins" or isinstance(error, UnicodeError):
                self.builder.raises(error)
            self.fail(type(error), str(error))

    def expect(
        self,
        condition: Expr,
        operation: Callable[..., Any],
        *operands: Any,
        error: type | None = None,
        protects: bool = False,
    ) -> None:
        """Unless the condition holds, Python is sure to raise on this operation; do the same.

        Only an `error` whose class is given can reach a handler without Python's help.
        """
        self.insist(condition, calling(_repeat, operation, *operands, error=error), protects)

    def insist(self, condition: Expr, failure: ExitValue | str, protects: bool = True) -> None:
        """Unless the condition holds, the call fails so. Given only a reason, Python runs it."""
        if (hint := self.builder.hint(condition)) is not None and not hint:
            self.builder.emit(Let(opaque := Sym("fits", BOOL), condition))
            condition = opaque
        self.builder.check(condition, failure, protects=protects)


def _repeat(operation: Callable[..., Any], *operands: Any) -> NoReturn:
    operation(*operands)
    raise OverflowError("math range error")  # the last bit of our own routine decided
