"""Shared layouts: where each element of a scratch tile lies in memory."""

from __future__ import annotations

from tracer.ir import index
from tracer.ir.expr import Expr, Func
from tracer.ir.records import record


@record(frozen=True)
class SharedLayout:
    order: tuple[int, ...]  # of the dimensions, outermost first
    # Rows are padded to an odd multiple of this many elements: each then starts on a cache line,
    # and rows above one another fall into different cache sets. 1 leaves them dense.
    row_unit: int = 1

    def _padded(self, func: Func) -> list[Expr]:
        extents = list(func.extents)
        if self.row_unit > 1:
            units = index.ceil_quotient(extents[self.order[-1]], self.row_unit)
            odd = index.add(index.mul(index.quotient(units, 2), 2), 1)
            extents[self.order[-1]] = index.mul(odd, self.row_unit)
        return extents

    def strides(self, func: Func) -> tuple[Expr, ...]:
        return index.dense_strides(self._padded(func), self.order)

    def size(self, func: Func) -> Expr:
        return index.mul(*self._padded(func))

    def __str__(self) -> str:
        padding = f", rows padded to an odd multiple of {self.row_unit}" * (self.row_unit > 1)
        return f"dimensions in the order {self.order}{padding}"
