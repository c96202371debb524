"""The calls, scopes and loops that are being walked."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable, Sequence
from dataclasses import field
from functools import cached_property
from typing import Any, NoReturn, Protocol, TypeAlias

from tracer.ir.records import record
from tracer.python.state.variables import Variable
from tracer.syntax.trees import Tree
from tracer.traces.sources import Source

_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


@record(eq=False, repr=False)
class Function:
    """A Python function from outside, whose code is guarded."""

    value: Any  # a FunctionType, which mypy would take for a method of this class
    source: Source
    pinned: bool  # later calls have this very function, not just one with the same code


Liveness: TypeAlias = Callable[[Variable], bool]


def always(variable: Variable) -> bool:
    return True


@record(eq=False, repr=False)
class Loop:
    node: ast.AST
    turn: Callable[[Any], None]  # walks the body on one item
    short: int = 0  # with a constant trip count up to this, it is best unrolled
    assigned: Sequence[Variable] = ()  # a guess, which saves a walk if it is right
    updated: Sequence[Variable] = ()  # the same, by `+=` and the like only
    read_in_turn: Liveness = always
    read_after: Liveness = always
    may_leave: bool = False  # before the last turn
    rising: Sequence[Variable] = ()  # a guess at those that never fall
    unnamed: Sequence[Variable] = ()  # others that it may change, to which no name leads
    is_middle: bool = False  # of a loop whose first and last turns are walked apart

    def is_live(self, variable: Variable) -> bool:
        return self.read_in_turn(variable) or self.read_after(variable)


class JumpTarget(Protocol):
    def jump(self, result: Any = None) -> NoReturn: ...


@record(eq=False, repr=False)
class Activation:
    """One call that is being walked."""

    tree: Tree
    home: Function  # the real function that it is, or that contains it
    is_real: bool
    called_from: int  # a line
    returns: JumpTarget | None = None  # None for the outermost call, which exits instead
    consumer: Loop | None = None  # of a generator's items
    parent: Scope | None = None  # in which a closure was defined
    scope: Scope | None = None  # its own
    site: ast.AST | None = None  # tells it from other calls on that line
    arguments: dict[str, Any] = field(default_factory=dict)
    recursion: Any = None  # if it stands for all levels of one; see `interpret.recursion`
    loops: int = 0  # how many run-time loops were open as it began
    inlined: int = 0  # how many of its recursive calls have been walked in line

    @cached_property
    def is_ours(self) -> bool:
        """Whether it is of a function that the tracer has written."""
        return bool(self.home.value.__code__.co_filename.startswith(_FOLDER))

    def runs_like(self, other: Activation) -> bool:
        """Whether both are calls of one function object."""
        same_home = self.home.value is other.home.value
        return self.tree is other.tree and self.parent is other.parent and same_home


@record(eq=False, repr=False)
class Scope:
    """The local names of a call or of a comprehension."""

    call: Activation
    parent: Scope | None
    variables: dict[str, Variable] = field(default_factory=dict)
    declared_global: frozenset[str] = frozenset()
    on_break: JumpTarget | None = None
    on_continue: JumpTarget | None = None

    def find(self, name: str) -> Variable | None:
        scope: Scope | None = self
        while scope and name not in scope.declared_global:
            if name in scope.variables:
                return scope.variables[name]
            scope = scope.parent
        return None
