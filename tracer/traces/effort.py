"""The effort of compiling a call, and the work that the call is for Python and NumPy.

Both are counted and never timed, so that whether a call is compiled is the same in every run. The
unit is the walk of one operation, which takes some tens of microseconds.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from tracer.ir.expr import Expr, Func
from tracer.ir.program import Block, Extern, For, If, Program, Realize, Statement, While
from tracer.ir.walk import blocks_of, statements_in
from tracer.traces.refusals import Unsupported, Why

Evaluate: TypeAlias = Callable[[Expr], Any]  # in one call; None if it depends on data

FREE_TRACING = 12_000  # beyond this, tracing goes on only for a call that has the work to show
_CALLS_FORESEEN = 30

_EMITTED, _FORK = 3, 15  # effort: of a statement and of a branch, while tracing
_STATEMENT, _LOOP, _NEST, _UPDATE = 10, 100, 50, 400  # and of compiling each kind
# Work: of a line of scalar code, of one call of NumPy's, and of an element in it.
_LINE, _CALL, _ELEMENT = 1 / 250, 1 / 25, 1 / 25_000
_MOST_CALLS_IN_LINE = 8  # a line may be walked many times for each time that it runs
_WHILE_TURNS, _MOST_GUESSED = 100, 1000


class Work:
    """An estimate, from the statements that stand for the call."""

    def __init__(self) -> None:
        self._counts: dict[tuple[int, int, tuple[Expr, ...], tuple[Expr, ...] | None], int]
        self._counts = defaultdict(int)

    def note(self, s: Statement, turns: Iterable[Expr], whiles: int) -> None:
        """`turns` are the extents of the Fors around it."""
        shape = None
        if isinstance(s, Realize) and s.domain:
            shape = tuple([axis.extent for axis in s.domain])
        elif isinstance(s, Extern):
            shape = max((window.extents for window in s.windows), key=len, default=())
        self._counts[s.line, whiles, tuple(turns), shape] += 1

    def note_all(self, block: Block, turns: tuple[Expr, ...] = (), whiles: int = 0) -> None:
        for s in block:
            self.note(s, turns, whiles)
            for inner in blocks_of(s):
                more = (*turns, s.extent) if isinstance(s, For) else turns
                self.note_all(inner, more, whiles + isinstance(s, While))

    def total(self, evaluate: Evaluate, parameters: Sequence[Any]) -> float:
        sizes = [int(n) for n in parameters if n.dtype.kind in "iu"]
        guess = min(max([2, *sizes]), _MOST_GUESSED)

        def product(extents: tuple[Expr, ...]) -> float:
            values = map(evaluate, extents)
            return math.prod([guess if n is None else max(float(n), 0.0) for n in values])

        by_line: defaultdict[tuple[int, bool], list[float]] = defaultdict(list)
        for (line, whiles, turns, shape), count in self._counts.items():
            once = _LINE if shape is None else _CALL + _ELEMENT * product(shape)
            work = once * product(turns) * _WHILE_TURNS ** min(whiles, 2)
            by_line[line, shape is None] += [work] * min(count, _MOST_CALLS_IN_LINE)
        return sum(
            sum(sorted(works)[-1 if is_scalar else -_MOST_CALLS_IN_LINE :])
            for (_, is_scalar), works in by_line.items()
        )


class Meter:
    """Counts the effort of tracing one call, over all attempts, and stops it if it cannot pay."""

    def __init__(self, calls: int | None = None) -> None:
        """`calls` is how many the function has had. Without it there is no limit."""
        self.calls = calls
        self.effort = 0
        self.most_work = 0.0  # that any attempt has come across, by the latest look
        self._limit = math.inf if calls is None else FREE_TRACING
        self._work = Work()
        self._total: Callable[[Work], float] = lambda work: 0.0

    def begin_attempt(self, total: Callable[[Work], float]) -> None:
        self._look()
        self._work, self._total = Work(), total

    def end(self) -> None:
        """Let go of the last attempt."""
        self._work, self._total = Work(), lambda work: 0.0

    def emitted(self, s: Statement, turns: Iterable[Expr], whiles: int) -> None:
        self.effort += _FORK if isinstance(s, If) else _EMITTED
        self._work.note(s, turns, whiles)

    def step(self) -> None:
        self.effort += 1
        if self.effort > self._limit:
            self._look()
            self._limit = FREE_TRACING + self.most_work * (_CALLS_FORESEEN + (self.calls or 0))
            if self.effort > self._limit:
                raise Unsupported("limit: tracing it would not pay", Why.UNPAID)

    def _look(self) -> None:
        self.most_work = max(self.most_work, self._total(self._work))


def effort_to_compile(program: Program) -> int:
    """Most operations on arrays fuse. An update or a reduction tends to be a loop of its own."""
    effort, written = 0, set[Func](program.inputs)
    for s in statements_in(program.body):
        effort += _LOOP if isinstance(s, For | While) else _STATEMENT
        if isinstance(s, Realize):
            func = s.definitions[0].func
            effort += bool(s.domain) * (_UPDATE if func in written else _NEST)
            written.add(func)
    return effort
