"""What Python has to run of a split function: where, why, how often and for how long."""

from __future__ import annotations

import ast
import threading
from collections.abc import Callable, Sequence
from dataclasses import field
from types import CodeType, FunctionType
from typing import ClassVar, NamedTuple

from tracer.ir.records import record
from tracer.syntax import surgery
from tracer.syntax.code_objects import is_installed
from tracer.syntax.surgery import Block
from tracer.traces.refusals import Unsupported, Why

# To time a run takes a microsecond. So of a short line that runs often, one run stands for many.
_ALL_TIMED, _SHORT_SECONDS, _SAMPLED = 1000, 20e-6, 61


class Place(NamedTuple):
    file: str
    line: int


@record(frozen=True)
class Break:
    """Something that Python runs, and why."""

    reason: str
    why: Why
    function: str
    file: str
    line: int
    callers: tuple[Place, ...] = field(default=(), compare=False)  # the innermost first
    is_foreseen: bool = field(default=False, compare=False)  # from the syntax: it may never run


class _Untimed:
    __enter__ = __exit__ = "".format  # it takes any arguments, gives a false value, and is native


class Tally:
    """Drivers keep it up to date, for one line."""

    clock: ClassVar[Callable[[], float] | None] = None  # without one they only count
    untimed = _Untimed()

    def __init__(self) -> None:
        self.runs = 0
        self.seconds = 0.0
        self.due = 0  # the next run to be timed
        self._timed = 0  # the latest
        self._starts: dict[int, list[tuple[float, int]]] = {}  # by thread, with the runs since

    def __enter__(self) -> None:
        assert Tally.clock
        runs, self._timed = self.runs - self._timed, self.runs
        self._starts.setdefault(threading.get_ident(), []).append((Tally.clock(), runs))

    def __exit__(self, *_: object) -> None:
        assert Tally.clock
        starts = self._starts[threading.get_ident()]
        start, runs = starts.pop()
        if not starts:  # or a recursion would count twice
            self.seconds += (Tally.clock() - start) * max(runs, 1)
        if self.runs > _ALL_TIMED and self.seconds < self.runs * _SHORT_SECONDS:
            self.due = self.runs + _SAMPLED


class Breaks:
    """Those of one kernel."""

    def __init__(self) -> None:
        self.found: dict[Break, None] = {}
        self._tallies: dict[Place, Tally] = {}

    def note(self, error: Unsupported, code: CodeType) -> None:
        """Without frames, it is put at the start of the code."""
        start = code.co_qualname, code.co_filename, code.co_firstlineno
        reason, why, frames = error.reason, error.why, error.frames
        self.add(break_at(reason, why, frames) if frames else Break(reason, why, *start))

    def add(self, found: Break) -> None:
        place = Place(found.file, found.line)
        if not (found.is_foreseen and any((b.file, b.line) == place for b in self.found)):
            self.found[found] = None
            for line in (place, *found.callers):
                self._tallies.setdefault(line, Tally())

    def tally(self, found: Break) -> Tally | None:
        """A helper that is not split goes by the line that calls it. None if nobody counted."""
        tallies = (self._tallies[line] for line in (Place(found.file, found.line), *found.callers))
        return next((tally for tally in tallies if tally.runs), None)

    def counted(self, s: ast.stmt, file: str, slot_of: Callable[[Tally], ast.expr]) -> Block:
        """A statement that Python runs, with what counts it if it holds a break."""
        is_simple = not isinstance(s, surgery.COMPOUND)
        ends = [getattr(part, "end_lineno", None) or s.lineno for part in surgery.header_of(s)]
        lines = range(s.lineno, max(ends, default=s.lineno) + 1)
        tally = next(filter(None, (self._tallies.get(Place(file, n)) for n in lines)), None)
        if tally is None:
            return [s]
        runs = ast.Attribute(slot_of(tally), "runs", ast.Store())
        block: Block = [ast.AugAssign(runs, ast.Add(), ast.Constant(1)), s]
        if Tally.clock and is_simple:  # the time of any other is mostly that of its regions
            count, due, untimed = (
                ast.Attribute(slot_of(tally), name, ast.Load())
                for name in ("runs", "due", "untimed")
            )
            timer = ast.IfExp(ast.Compare(count, [ast.Lt()], [due]), untimed, slot_of(tally))
            block[1] = ast.With([ast.withitem(timer)], [s])
        return surgery.all_located(block, s)


def break_at(
    reason: str,
    why: Why,
    frames: Sequence[tuple[FunctionType, ast.AST]],
    is_foreseen: bool = False,
) -> Break:
    """It is put where it is, which may be inside a helper, but not inside a library."""
    codes = [(function.__code__, getattr(node, "lineno", None)) for function, node in frames]
    home = codes[0][0].co_filename
    own = [(c, n) for c, n in codes if c.co_filename == home or not is_installed(c.co_filename)]
    *callers, last = [Place(c.co_filename, line or c.co_firstlineno) for c, line in own]
    return Break(reason, why, own[-1][0].co_qualname, *last, (*callers[::-1],), is_foreseen)
