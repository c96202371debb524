"""Branches and loops that are written straight into the program, for the walker's own routines.

No value of the walker's crosses their edges: what changes lives in memory.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tracer.ir.expr import Expr
from tracer.ir.program import If, Label, Leave, Scope, While
from tracer.python.numbers.integers import opposite
from tracer.python.state.walker import Walker


@contextmanager
def when(w: Walker, condition: Expr) -> Iterator[None]:
    with w.builder.block(condition) as body:
        yield
    w.builder.emit(If(condition, tuple(body)))


@contextmanager
def until(w: Walker) -> Iterator[Callable[[Expr], None]]:
    """A loop. It gives a function that ends the loop if a condition holds."""
    builder, label = w.builder, Label("done")

    def stop_if(condition: Expr) -> None:
        builder.emit(If(condition, (Leave(label, line=builder.line),)))
        builder.assume(opposite(condition))

    with builder.block(repeats=True) as body:
        yield stop_if
    builder.emit(Scope(label, (While(tuple(body), line=builder.line),)))


class Cell:
    """A number that such code assigns."""

    def __init__(self, w: Walker, name: str, first: Expr) -> None:
        self._builder, self._func = w.builder, w.builder.allocate(name, first.dtype)
        self.set(first)

    def set(self, value: Expr) -> None:
        self._builder.store(self._func, value)

    def get(self) -> Expr:
        return self._builder.load(self._func)
