"""What tracing one call yields: a program, when it may be reused, and how to finish a call."""

from __future__ import annotations

import ast
from dataclasses import field
from typing import Any, TypeAlias

from tracer.ir.expr import TRUE, Expr
from tracer.ir.program import Program
from tracer.ir.records import record
from tracer.traces.guards import Guards
from tracer.traces.results import ResultExpr
from tracer.traces.sources import Source

# Expressions over the parameters, with their values in the call that was traced.
Answers: TypeAlias = tuple[tuple[Expr, Any], ...]
Changes: TypeAlias = tuple[tuple[tuple[object, object], ...], tuple[object, ...]]  # to a History


@record(frozen=True)
class Trace:
    program: Program
    guards: Guards  # binds every input and parameter of the program
    results: tuple[ResultExpr, ...]  # by exit code
    dialect: Any = None  # if its arrays are not NumPy's; see `tracer.traces.dialect`
    example: tuple[Any, ...] = ()  # the parameters in the call that was traced, for reports
    # What NumPy's warnings call some operations. At the others it is silent, or that is not known.
    wording: tuple[tuple[Expr, str], ...] = ()
    answers: Answers | None = None  # all that steered the tracer, if that is known
    changed: tuple[Source, ...] = ()  # the objects from outside, arrays aside, that it may change
    has_long_loop: bool = False  # of the user's: a `while`, or a `for` as long as the arguments say
    gains_if: Expr = TRUE  # on the parameters; in other calls NumPy is as fast


class Id(int):
    """The `id` of an object. In a History it must be marked so, since that goes to disk."""


@record
class History:
    """What a function's earlier traces specialised on, so that what varies can be generalised."""

    seen: dict[object, object] = field(default_factory=dict)
    varied: set[object] = field(default_factory=set)

    def differs(self, key: object, value: object) -> bool:
        """Note this trace's value if it is the key's first, and tell whether that was another."""
        return self.seen.setdefault(_lasting(key), value) != value

    def varies(self, key: object, value: object) -> bool:
        """Note this trace's value, and tell whether the key has ever had two."""
        key = _lasting(key)
        if self.seen.setdefault(key, value) != value:
            self.varied.add(key)
        return key in self.varied

    def copy(self) -> History:
        return History(dict(self.seen), set(self.varied))

    def since(self, earlier: History) -> Changes:
        seen = tuple(item for item in self.seen.items() if item[0] not in earlier.seen)
        return seen, tuple(self.varied - earlier.varied)

    def add(self, changes: Changes) -> None:
        self.seen.update(changes[0])
        self.varied.update(changes[1])


def _lasting(key: object) -> object:
    """Another process has other syntax trees."""
    if isinstance(key, ast.AST):
        return tuple(getattr(key, name, None) for name in key._attributes)
    return tuple(map(_lasting, key)) if type(key) is tuple else key
