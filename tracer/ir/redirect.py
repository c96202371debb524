"""Changing what the accesses to some Funcs mean: other storage, or a value in place of a read.

Both classes look at `funcs` as they go, so a pass may add to it while it walks a block.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TypeAlias, TypeVar

from tracer.ir.expr import Expr, Func, Read, read
from tracer.ir.program import Definition, Realize, Statement
from tracer.ir.records import replace
from tracer.ir.rewrite import rewriter
from tracer.ir.walk import map_all_operands, map_blocks, map_operands

Point: TypeAlias = tuple[Expr, ...]
_S = TypeVar("_S", bound=Statement)


class ReplaceReads:
    """Puts `value_at(func, point)` in place of each read of these Funcs."""

    def __init__(self, funcs: Collection[Func], value_at: Callable[[Func, Point], Expr]) -> None:
        self.expr = rewriter(
            lambda e: value_at(e.func, e.args) if type(e) is Read and e.func in funcs else e,
            lambda e: e.funcs and any(map(funcs.__contains__, e.funcs)),
        )

    def __call__(self, s: _S) -> _S:
        return map_all_operands(s, self.expr)


class Redirect(ReplaceReads):
    """Moves each read and each Definition of these Funcs to `place(func, point)`."""

    def __init__(
        self, funcs: Collection[Func], place: Callable[[Func, Point], tuple[Func, Point]]
    ) -> None:
        super().__init__(funcs, lambda func, point: read(*place(func, point)))
        self._funcs, self._place = funcs, place

    def __call__(self, s: _S) -> _S:
        s = map_operands(s, self.expr)
        if not isinstance(s, Realize):
            return map_blocks(s, lambda block: tuple(map(self, block)))
        definitions = tuple(map(self._moved, s.definitions))
        return s if definitions == s.definitions else replace(s, definitions=definitions)

    def _moved(self, d: Definition) -> Definition:
        if d.func not in self._funcs:
            return d
        func, point = self._place(d.func, d.index)
        return replace(d, func=func, index=point)


def renamed(s: _S, funcs: Mapping[Func, Func]) -> _S:
    """The statement with some Funcs exchanged for others, wherever it names them."""
    if not funcs:
        return s
    reads = ReplaceReads(funcs, lambda func, point: read(funcs[func], point))
    return map_all_operands(s, reads.expr, lambda func: funcs.get(func, func))
