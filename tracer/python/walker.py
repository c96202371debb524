"""The state of one walk, and the signals that end a path through it."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import field
from typing import TYPE_CHECKING, Any, NoReturn

from tracer import arrays
from tracer.builder import Checkpoint
from tracer.dialect import Dialect, Operations, Recogniser
from tracer.endings import Ending, calling, raising
from tracer.ir.expr import BOOL, Expr, Sym
from tracer.ir.program import Let, Statement
from tracer.ir.records import record
from tracer.lines import Line
from tracer.python.objects import Collected, Function, PileForm, Union
from tracer.python.outside import Observer
from tracer.python.ranges import Ranges
from tracer.python.source import Tree
from tracer.python.tracebacks import LocatingBuilder, Place
from tracer.python.variables import Mark, Trail, Variable
from tracer.trace import History, Unsupported
from tracer.values import NotStatic

if TYPE_CHECKING:
    from tracer.python.branches import Junction, Path
    from tracer.python.loops import Loop

_FOLDER = os.path.dirname(__file__) + os.sep
_START = ast.Pass()  # one for all walks, since what a walk learns for the next is kept by site
MAX_DEPTH = 40  # calls within calls
MAX_STEPS = 30_000  # statements and operations walked, counting each time that one is walked again
MAX_UNROLL = 256  # turns of a loop over a list or tuple
MAX_STATIC_TURNS = 32  # turns of any other loop that cannot run natively


class PathEnded(BaseException):
    """Control does not continue from here: the path has left, returned or raised."""


class Ambiguous(NotStatic):
    """An operation needs to know which option of a Union it has. See `branches.for_each_type`."""

    def __init__(self, union: Union) -> None:
        super().__init__("a value whose type is known only at run time")
        self.union = union


class Unroll(Unsupported):
    """Tracing should start again, with this loop unrolled."""

    def __init__(self, reason: str, loop: ast.AST | None) -> None:
        super().__init__(reason)
        self.loop = loop


@record(eq=False, repr=False)
class Activation:
    """One call that is being walked."""

    tree: Tree
    home: Function  # the real function that it is, or that contains it
    is_real: bool
    called_from: int  # a line
    returns: Junction | None = None  # None for the outermost call, which exits instead
    consumer: Loop | None = None  # of a generator's items


@record(eq=False, repr=False)
class Scope:
    """The local names of a call or of a comprehension."""

    call: Activation
    parent: Scope | None
    variables: dict[str, Variable] = field(default_factory=dict)
    declared_global: frozenset[str] = frozenset()
    on_break: Junction | None = None
    on_continue: Junction | None = None

    def find(self, name: str) -> Variable | None:
        scope: Scope | None = self
        while scope and name not in scope.declared_global:
            if name in scope.variables:
                return scope.variables[name]
            scope = scope.parent
        return None


@record(eq=False, repr=False)
class Savepoint:
    program: Checkpoint
    variables: Mark
    arrivals: int


class Walker:
    def __init__(
        self,
        history: History,
        unrolled: set[ast.AST],
        recognise: Recogniser | None = None,
        dialect: Dialect | None = None,
    ) -> None:
        self.dialect = dialect
        self.arrays: Operations = dialect or arrays
        self.scope: Scope = None  # type: ignore[assignment]
        self.site: ast.AST = _START  # the latest operation, which names any loop inside it
        self.builder = LocatingBuilder(history, self._places, self._locate)
        self.outside = Observer(self.builder, recognise, dialect)
        self.ranges = Ranges(self.builder)
        self.trail = Trail()
        self.calls: list[Activation] = []
        self.arrivals: list[Path] = []  # at the Junctions that are open
        self.narrowed: dict[Union, Any] = {}  # in the arm that is being walked
        self.loops: list[Mark] = []  # where the open run-time loops began, outermost first
        self.learned: dict[object, Any] = {}  # about the loops inside the outermost open one
        self.unrolled = unrolled  # loops that an earlier attempt found it had to unroll
        self.mixtures: dict[object, frozenset[type]] = {}  # of Piles that it found to need tags
        self.best_unrolled: set[ast.AST] = set()  # loops that proved so, when they had few turns
        self.exit_tests: dict[ast.expr, list[ast.expr]] = {}  # see `waiting`
        self.flags_found: list[ast.expr] | None = None  # while one of those is evaluated
        self.counted_by: dict[Sym, ast.AST] = {}  # the loop of each counter
        # Lists of arrays that it found to need references, with the columns that vary in each.
        self.by_reference: dict[object, frozenset[int]] = {}
        self.packed: set[object] = set()  # the other lists of arrays
        self.allows_short = True  # a list that may be too short for its dtype gives a Union
        self.has_short = False  # and one did
        self.collected: dict[Statement, Collected] = {}  # by where that happened
        self.exported: list[arrays.Array] = []  # those that leave the program
        self.forms: dict[object, PileForm] = {}  # of lists of numbers, by how they began
        self.awkward_joins = 0  # how many gave a Conflict, or arrays of several types
        self.is_raising = False  # what is built now leaves the program at once
        self._steps = 0
        self._blamed: dict[Activation, Unsupported] = {}
        self._entered: set[Scope] = set()

    def release(self) -> None:
        """Let go of the call's arguments, which reference cycles would keep until a collection."""
        for scope in self._entered:
            for variable in scope.variables.values():
                variable.value = None
        self.builder.effects.inputs.clear()
        vars(self).clear()

    @property
    def is_recursing(self) -> bool:
        return len({call.tree for call in self.calls}) < len(self.calls)

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Unsupported(f"limit: more than {MAX_STEPS:,} operations to trace")

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        self._entered.add(scope)
        try:
            yield
        finally:
            self.scope = outer

    @contextmanager
    def raising(self) -> Iterator[None]:
        outer, self.is_raising = self.is_raising, True
        try:
            yield
        finally:
            self.is_raising = outer

    def save(self) -> Savepoint:
        return Savepoint(self.builder.checkpoint(), self.trail.mark(), len(self.arrivals))

    def restore(self, point: Savepoint) -> None:
        self.builder.rollback(point.program)
        self.trail.undo(point.variables)
        del self.arrivals[point.arrivals :]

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

    def _locate(self, number: int) -> int:
        if not (calls := self.calls):
            return number
        # What the tracer has written in Python itself goes by the line that called it.
        while calls[1:] and calls[-1].home.value.__code__.co_filename.startswith(_FOLDER):
            calls, number = calls[:-1], calls[-1].called_from
        line = Line(number)
        line.code = calls[-1].home.value.__code__
        line.entry = calls[1].called_from if len(calls) > 1 else number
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
        self, condition: Expr, operation: Callable[..., Any], *operands: Any, protects: bool = False
    ) -> None:
        """Unless the condition holds, Python is sure to raise on this operation; do the same."""
        self._check(condition, calling(_repeat, operation, *operands), protects)

    def insist(self, condition: Expr, reason: str, protects: bool = True) -> None:
        """Unless the condition holds, the call is beyond compiled code, and Python runs it."""
        self._check(condition, reason, protects)

    def _check(self, condition: Expr, failure: Ending | str, protects: bool) -> None:
        if (hint := self.builder.hint(condition)) is not None and not hint:
            self.builder.emit(Let(opaque := Sym("fits", BOOL), condition))
            condition = opaque
        self.builder.check(condition, failure, protects=protects)


def _repeat(operation: Callable[..., Any], *operands: Any) -> NoReturn:
    operation(*operands)
    raise OverflowError("math range error")  # the last bit of our own routine decided
