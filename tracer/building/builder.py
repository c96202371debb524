"""The program under construction.

    with Builder(history) as builder:
        ...  # operations on traced values emit into `current()`
        builder.exit(outputs.exit_value(result_expr))
        trace = builder.finish(positional, keywords)

Questions about conditions (`prove`, `ensure`, `decide`, `specialise`) are in `Knowledge`.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import field, replace
from typing import Any, NoReturn, Protocol, Self

import numpy as np

from tracer.building.exit_values import ExitValue
from tracer.building.invariants import Invariant, hoist_invariants
from tracer.building.knowledge import Knowledge
from tracer.building.writes import Writes
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import FALSE, TRUE, Apply, Choose, DType, Expr, Func, Read, Sym, is_op, read
from tracer.ir.ops import Op
from tracer.ir.program import (
    ERROR_KINDS,
    RERUN,
    UNDO,
    Allocate,
    Block,
    Check,
    Definition,
    Exit,
    For,
    Leave,
    Let,
    Program,
    Quiet,
    Range,
    Realize,
    Slot,
    Statement,
)
from tracer.ir.records import record
from tracer.ir.rewrite import postorder, rebuild
from tracer.ir.walk import Renamer, exprs_of, map_blocks, statements_in
from tracer.temporarily import temporarily
from tracer.traces.guards import ArrayInput, Guard, Guards, Holds
from tracer.traces.mappings import meet_in_a_file
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.results import Call, ResultExpr, TupleOf
from tracer.traces.trace import History, Trace

_current: ContextVar[Builder] = ContextVar("builder")


def current() -> Builder:
    return _current.get()


@record(frozen=True, eq=False)
class Reserved(Statement):
    """A place for statements that may turn out to be needed. `finish` splices them in."""

    body: list[Statement] = field(default_factory=list)


@record(frozen=True, eq=False)
class _Failure(Exit):
    """An error. It becomes RERUN if nothing that the caller can see was written before it."""

    may_broadcast: bool = False  # a trace that `broadcasts_at_run_time` would not need it


_SURE_BYTES = 1 << 30  # an array that a user would not expect to raise MemoryError


class Handler(Protocol):
    """Where the errors of some classes go, in place of an Exit."""

    kinds: tuple[type, ...]

    def catch(self, error: Any) -> NoReturn:
        """End the path with an ExitValue's error, or with an exception of the walker's."""

    def catch_unless(self, condition: Expr, failure: ExitValue) -> None: ...


@record(eq=False)
class Frame:
    """A block that is being emitted."""

    statements: list[Statement]
    certain: bool  # it runs if the enclosing block does
    loop_start: int  # the `Writes.clock` at which the innermost loop around it began
    is_open: bool = True


@record(frozen=True)
class Checkpoint:
    frame: Frame
    length: int
    knowledge: tuple[Facts, int, int, int]
    diverted: bool
    warnings: tuple[Callable[[], None], ...]
    serial: int  # Syms that are made later have a higher one
    renewals: int


class Builder(Knowledge):
    def __init__(self, history: History, python_operator: Callable[..., Any] | None = None) -> None:
        """`python_operator(operator.add, a, b)` does Scalars' arithmetic among Python numbers."""
        super().__init__()
        self.history = history
        self.python_operator = python_operator
        self.has_long_loop = False  # as in the Trace
        # If the latest operation is all of a call's work, NumPy is as fast on more elements.
        self.gains_up_to: int | None = None
        self.has_memmaps = False  # see `tracer.arrays.memmaps`
        self.has_encoded = False  # dates or records; see `tracer.arrays.encodings`
        self.array_type: type | None = None  # what an Array stands for, unless it is an ndarray
        self.line = 0  # stamped on each statement; the walker keeps it current
        self.guards: list[Guard] = []  # in order; the walker adds its own
        self.effects = Writes()
        self.quiet: frozenset[str] = frozenset()  # the errors ignored here; the walker keeps it
        self.pythons: set[Expr] = set()  # what Python computes itself, and not NumPy
        self.wording: dict[Expr, str] = {}  # as in the Trace
        # Each gives a warning that every call from here on has earned; see `cautions`.
        self.warnings: tuple[Callable[[], None], ...] = ()
        self.memo: dict[object, Any] = {}  # work to share within the trace; a rollback clears it
        # Whether objects have changes that only an exit would store. Python then has to raise.
        self.has_changes_pending: Callable[[], bool] = lambda: False
        self.prologue = Reserved()  # for what is needed once in a call, however deep its use lies
        self.frame = Frame([self.prologue], True, -1)
        self.has_recursion = False
        self.handlers: tuple[Handler, ...] = ()  # innermost first
        self.checkpoints = 0  # how many have been taken
        self.renewals = 0  # changes to Selections, which no rollback takes back
        # A run-time length is normally taken to match what it is combined with. It may instead be 1
        # and broadcast, which a rerun handles. If that would undo writes, a second trace allows it.
        self.broadcasts_at_run_time = False
        self.should_broadcast_at_run_time = False
        self._diverted = False  # some path has left early
        self._is_displaced = False  # what is emitted will run elsewhere, so it cannot jump
        self._item_slots: dict[Sym, Slot] = {}  # by the name that is bound where each starts
        self._results: list[ResultExpr] = []
        self._named_at: dict[Func, float] = {}  # of what is allocated: see `name`

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    # Statements

    def emit(self, statement: Statement) -> None:
        """Append a statement. Its writes, Holds and Takes are noted, so emit each one here."""
        if not statement.line:
            object.__setattr__(statement, "line", self.line)
        if type(statement) in (Leave, Exit):
            self._diverted |= not self.frame.certain
        self.effects.note(statement)
        self.frame.statements.append(statement)

    def let(self, value: Expr, name: str = "t", *, always: bool = False) -> Expr:
        """An expression for the present value that reads no memory."""
        if not value.funcs and not (always and value.args):
            return value
        # Positions that are read twice, as in `a[p[i] : p[i + 1]]`, should give equal extents.
        is_position = isinstance(value, Read) and value.args and value.dtype.kind in "iu"
        if is_position and ("let", value) in self.memo:
            earlier: tuple[Sym, Frame, int] = self.memo["let", value]
            known, frame, clock = earlier
            if frame.is_open and self.unchanged_since(value, clock):
                return known
        sym = Sym(name, value.dtype)
        self.emit(Let(sym, value))
        if is_position:
            self.memo["let", value] = sym, self.frame, self.effects.tick()
        return sym

    def without_choices(self, e: Expr) -> Expr:
        """`e` as an extent or a position, in which there is no room for a branch."""

        def settled(node: Expr) -> Expr:
            if not isinstance(node, Choose):
                return node
            if isinstance(test := node.args[0], Apply) and test.op.name.endswith("_overflows"):
                return self.without_choices(node.args[2])  # the other arm only adds a warning
            if self.is_fixed(test) and (answer := self.decide(test)) is not None:
                return self.without_choices(node.args[1 if answer else 2])
            known: Expr
            known, frame = self.memo.get(("choice", node), (None, None))
            if frame is None or not frame.is_open:
                self.memo["choice", node] = (known := self.let(node, always=True)), self.frame
            return known

        done: dict[Expr, Expr] = {}
        for node in postorder((e,), lambda node: node.args and not isinstance(node, Choose)):
            done[node] = rebuild(node, [done.get(a) or settled(a) for a in node.args])
        return done.get(e) or settled(e)

    def unchanged_since(self, value: Expr, clock: int) -> bool:
        """Whether `value` is sure to be here what it was at that time of `Writes.clock`."""
        same_turn = clock > self.frame.loop_start
        return same_turn and not any(self.effects.written_since(f, clock) for f in value.funcs)

    def allocate(
        self,
        name: str,
        dtype: DType,
        extents: Sequence[Expr] = (),
        order: Sequence[int] | None = None,
    ) -> Func:
        """New storage. Without extents it is a variable: see `store` and `load`."""
        func = index.dense_func(name, dtype, extents, order)
        if extents and self.handler_for(MemoryError):  # no jump leads there from the allocator
            self.warns_unless(index.at_least(_SURE_BYTES // dtype.itemsize, index.mul(*extents)))
        self.emit(Allocate(func))
        self._named_at[func] = math.inf
        return func

    def item_slot(self, name: str) -> Slot:
        """A Slot of several items, which starts afresh each time that this point is reached."""
        self.emit(Let(start := Sym(name), index.ZERO))
        self._item_slots[start] = slot = Slot(name)
        return slot

    def name(self, func: Func, name: str, depth: float) -> None:
        """Call new storage after a variable: the first that holds it in the outermost call."""
        if depth < self._named_at.get(func, 0):
            self._named_at[func] = depth
            object.__setattr__(func, "name", name)

    def realize(
        self,
        extents: Sequence[Expr],
        func: Func,
        at: Sequence[Expr],
        value: Expr,
        combine: Op | None = None,
        where: Expr = TRUE,
    ) -> None:
        """One Definition, over the domain that gives `index.AXES` these extents."""
        domain = tuple(map(Range, index.AXES, extents))
        # A scatter's index may turn out constant in lowering; that must not let it be regrouped.
        in_order = combine is not None and func.dtype.kind in "fc" and any(e.funcs for e in at)
        definition = Definition(func, tuple(at), value, combine, where, in_order=in_order)
        self.emit(Realize(domain, (definition,)))

    def store(self, variable: Func, value: Expr) -> None:
        self.realize((), variable, (), value)

    def load(self, variable: Func) -> Expr:
        return self.let(read(variable), variable.name)

    # Blocks

    @contextmanager
    def block(
        self, *assumptions: Expr, certain: bool = False, repeats: bool = False
    ) -> Iterator[list[Statement]]:
        """Collect statements for the caller to wrap in an If, While, Scope or Quiet, and emit.

        `certain`: the block runs whenever this point is reached. `repeats`: it is a loop's body.
        """
        outer, mark = self.frame, self._mark()
        start = self.effects.tick() if repeats else outer.loop_start
        frame = self.frame = Frame([], certain and outer.certain, start)
        if assumptions:
            self.assume(*assumptions)
        try:
            yield frame.statements
        finally:
            frame.is_open = False
            self.frame = outer
            self._forget(mark)

    @contextmanager
    def loop(self, extent: Expr, name: str = "k", *, exact: bool = False) -> Iterator[Sym]:
        """Emit a For around what is emitted inside; gives its counter, which starts at 0.

        With `exact`, the extent is not simplified by what is known here.
        """
        line, counter = self.line, Sym(name)
        turns = extent if exact else self.simplify(extent)
        if is_op(turns, "maximum") and turns.args[1] is index.ZERO:
            turns = turns.args[0]
        with self.ranging({counter: turns}), self.block(repeats=True) as body:
            yield counter
        self.emit(For(counter, turns, tuple(body), line=line))

    @contextmanager
    def loops(self, extents: Sequence[Expr], *, exact: bool = False) -> Iterator[list[Sym]]:
        """A nest of them, outermost first."""
        with ExitStack() as nest:
            yield [nest.enter_context(self.loop(extent, exact=exact)) for extent in extents]

    def reserve(self) -> Reserved:
        place = Reserved()
        self.emit(place)
        return place

    @contextmanager
    def filling(self, place: Reserved) -> Iterator[None]:
        """Emit into an earlier place. What is emitted must not rest on facts learned since."""
        outer, mark, was_displaced = self.frame, self._mark(), self._is_displaced
        self.frame = frame = Frame([], False, outer.loop_start)
        self._is_displaced = True
        try:
            yield
        finally:
            frame.is_open, self.frame, self._is_displaced = False, outer, was_displaced
            self._forget(mark)
        place.body.extend(frame.statements)

    @contextmanager
    def invariant(self, func: Func | None) -> Iterator[None]:
        """Emit work on nothing but this Func, to be done ahead of loops that leave it alone."""
        start = len(self.frame.statements)
        with temporarily(self, _is_displaced=True):
            yield
        if func and self.in_loop:
            statements = self.frame.statements
            statements[start:] = [Invariant(func, tuple(statements[start:]))]

    def handling(self, *handlers: Handler) -> AbstractContextManager[None]:
        return temporarily(self, handlers=(*handlers, *self.handlers))

    def checkpoint(self, *, is_unlikely: bool = False) -> Checkpoint:
        """One that `is_unlikely` to be needed hinders nothing, but ask `can_return` first."""
        frame, mark, serial = self.frame, self._mark(), Sym("mark").serial
        self.checkpoints += not is_unlikely
        length = len(frame.statements)
        return Checkpoint(frame, length, mark, self._diverted, self.warnings, serial, self.renewals)

    def can_return(self, point: Checkpoint) -> bool:
        return point.renewals == self.renewals

    def rollback(self, point: Checkpoint) -> None:
        """Discard what was emitted and assumed since a checkpoint of the current block.

        Inputs, parameters, guards and requirements stay. Arrays made since must not be used.
        """
        assert point.frame is self.frame
        del self.frame.statements[point.length :]
        self._forget(point.knowledge)
        self._diverted, self.warnings = point.diverted, point.warnings
        self.memo.clear()

    # Ends

    @property
    def certain(self) -> bool:
        """Whether every call that raises nothing earlier gets here, with no handler around."""
        return self.frame.certain and not (self._diverted or self.handlers)

    def divert(self) -> None:
        """Note that only some calls run what follows."""
        self._diverted = True

    def handler_for(self, error: type | None) -> Handler | None:
        return next((h for h in self.handlers if error and issubclass(error, h.kinds)), None)

    def _may_miss_handler(self, failure: ExitValue) -> bool:
        return bool(self.handlers) and (failure.error is None or self._is_displaced)

    @property
    def in_loop(self) -> bool:
        return self.frame.loop_start >= 0

    def exit(self, exit_value: ExitValue) -> None:
        self.emit(Exit(self._code(exit_value), exit_value.values))

    def fail(self, exit_value: ExitValue) -> None:
        """End with an error. Python reruns the call, unless a visible write may have happened."""
        if self._may_miss_handler(exit_value):
            self.undo()
        elif handler := self.handler_for(exit_value.error):
            handler.catch(exit_value)
        else:
            self.emit(self._failure(exit_value))

    def undo(self) -> None:
        """End by undoing the call's writes, so that Python can run it."""
        self.emit(_Failure(UNDO))

    def _failure(self, exit_value: ExitValue) -> _Failure:
        if self.has_changes_pending():
            return _Failure(UNDO, line=self.line)
        return _Failure(self._code(exit_value), exit_value.values, line=self.line)

    def check(self, condition: Expr, failure: ExitValue | str, *, protects: bool = True) -> None:
        """Go on only if the condition holds: by proof, by requirement, or else by a Check.

        `failure` raises what Python would. Unless Python is sure to raise, give a reason instead:
        the call's writes are then undone, and Python runs it.
        """
        if not condition.funcs:
            if self.ensure(condition):
                return
            condition = self.simplify(condition)
            hint = self.hint(condition)
            if self.certain and hint is not None and not hint:
                if isinstance(failure, str):
                    raise Unsupported(failure)
                self.raises("the call raises an exception")
        if isinstance(failure, str) or self._may_miss_handler(failure):
            self.emit(Check(condition, _Failure(UNDO, line=self.line), protects))
        elif handler := self.handler_for(failure.error):
            handler.catch_unless(condition, failure)
        else:
            self.emit(Check(condition, self._failure(failure), protects))
        if protects and condition is not FALSE:
            self.assume(condition)

    def check_length(self, condition: Expr) -> None:
        """Like `check`, for a condition that a trace that `broadcasts_at_run_time` can drop."""
        if not self.ensure(condition):
            self.emit(Check(self.simplify(condition), _Failure(UNDO, (), True, line=self.line)))
            self.assume(condition)

    def warns_unless(self, condition: Expr) -> None:
        """Leave the call to Python, which may raise a warning here, unless the condition holds."""
        if condition.funcs or not self.ensure(condition):
            self.emit(Check(condition, _Failure(UNDO, line=self.line), protects=False))

    def raises(self, reason: object) -> NoReturn:
        """Give up, because Python raises if it gets here."""
        raise Unsupported(str(reason), raises=self.certain)

    def must_decide(self, condition: Expr, question: str) -> bool:
        """Like `decide`, but give up if the answer varies."""
        if (answer := self.decide(condition)) is None:
            raise Unsupported(f"whether {question} is known only at run time", Why.RUN_TIME_VALUE)
        return answer

    def _code(self, exit_value: ExitValue) -> int:
        result_expr = exit_value.result_expr
        if self.warnings:
            result_expr = TupleOf((*(Call(give, ()) for give in self.warnings), result_expr))
            result_expr = Call(operator.itemgetter(-1), (result_expr,))
        self._results.append(result_expr)
        return len(self._results) - 1

    def finish(self, positional: int, keywords: tuple[str, ...]) -> Trace:
        """The trace of a call with this many positional arguments and these keywords."""
        body = _spliced(self.frame.statements)
        body = hoist_invariants(
            self._with_stacks(body) if self.has_recursion else body, self.effects
        )
        written = self.effects.written_inputs(body)
        for func in written:
            self.effects.inputs[func].admit_writes(self)
        if twins := self.effects.mapped_twice(written):
            self.guards.append(Holds(twins, meet_in_a_file))
            raise Unsupported("a write to a file that is mapped twice")
        codes: dict[int, int] = {}
        body = self._settle_exits(body, False, codes)[0]
        overlaps, disjoint = self.effects.overlaps(written)
        self.effects.confirm_apart(Program((), (), body, overlaps=tuple(overlaps)))

        rename = Renamer(lambda e: self.replaced.get(e, e) if isinstance(e, Sym) else e)
        program = Program(
            tuple(map(rename.func, self.effects.inputs)),
            tuple(self.parameters),
            rename.block(body) if self.replaced else body,
            self.requirements(),
            tuple((rename.func(a), rename.func(b)) for a, b in overlaps),
        )
        checks = [
            replace(g, func=rename.func(g.func), writeable=g.func in written)
            if isinstance(g, ArrayInput)
            else g
            for g in self.guards
        ]
        guards = Guards(positional, keywords, (*checks, *disjoint))
        results = tuple(self._results[code] for code in codes)
        nodes = postorder(e for s in statements_in(body) for e in exprs_of(s))
        wording = [(e, self.wording[e]) for e in nodes if e in self.wording]
        return Trace(
            program,
            guards,
            results,
            example=self.example,
            wording=tuple((rename.expr(e) if self.replaced else e, words) for e, words in wording),
            has_long_loop=self.has_long_loop,
        )

    def _with_stacks(self, body: Block) -> Block:
        from tracer.building.suspensions import with_stacks  # few traces need it

        body, copies = with_stacks(body, self._item_slots)
        self.pythons = {copy for e in self.pythons for copy in copies.of(e)}
        self.wording = {copy: words for e, words in self.wording.items() for copy in copies.of(e)}
        self.effects.presumed_apart = [
            (*pair, line)
            for a, b, line in self.effects.presumed_apart
            for pair in itertools.product(copies.of(a), copies.of(b))
        ]
        return body

    def _settle_exits(self, block: Block, dirty: bool, codes: dict[int, int]) -> tuple[Block, bool]:
        """Number the exits. `dirty` says that a visible write may have happened."""

        def settle(end: Exit) -> Exit:
            if isinstance(end, _Failure) and not dirty:
                return Exit(RERUN, line=end.line)
            if isinstance(end, _Failure) and self.array_type not in (None, np.ndarray):
                return Exit(UNDO, line=end.line)  # another library has its own errors, or none
            self.should_broadcast_at_run_time |= isinstance(end, _Failure) and end.may_broadcast
            code = end.code if end.code < 0 else codes.setdefault(end.code, len(codes))
            return Exit(code, end.values, line=end.line)

        def settle_inner(inner: Block) -> Block:
            settled, after = self._settle_exits(inner, dirty, codes)
            endings.append(after)
            return settled

        result = []
        for statement in block:
            endings: list[bool] = []
            if isinstance(statement, Exit):
                statement = settle(statement)
            elif isinstance(statement, Check):
                statement = replace(statement, failure=settle(statement.failure))
            else:
                dirty = dirty or self.effects.dirties(statement)
                statement = map_blocks(statement, settle_inner)
            dirty = dirty or any(endings)
            result.append(statement)
        return tuple(result), dirty


@contextmanager
def quietly() -> Iterator[None]:
    """Discard all the floating-point errors of what is emitted inside."""
    with current().block(certain=True) as body:
        yield
    current().emit(Quiet(ERROR_KINDS, tuple(body)))


def _spliced(block: Sequence[Statement]) -> Block:
    result: list[Statement] = []
    for statement in block:
        if isinstance(statement, Reserved):
            result += _spliced(statement.body)
        else:
            result.append(map_blocks(statement, _spliced))
    return tuple(result)
