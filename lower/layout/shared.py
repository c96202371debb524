"""Shared layouts: where each element of a scratch tile lies in memory."""

from __future__ import annotations

import operator
from collections.abc import Iterable

from lower.layout.drawing import draw
from tracer.ir import index
from tracer.ir.expr import INDEX, Expr, Func
from tracer.ir.records import record

_MAX_ROW_UNIT = 4096


@record(frozen=True)
class SharedLayout:
    """`SharedLayout((0, 1))` is row-major, and `SharedLayout((1, 0))` column-major."""

    order: tuple[int, ...]  # of the dimensions, outermost first
    # Rows are padded to an odd multiple of this many elements: each then starts on a cache line,
    # and rows above one another fall into different cache sets. 1 leaves them dense.
    row_unit: int = 1

    def __init__(self, order: Iterable[int], row_unit: int = 1) -> None:
        vars(self).update(
            order=tuple(map(operator.index, order)), row_unit=operator.index(row_unit)
        )
        if sorted(self.order) != list(range(len(self.order))) or not self.order:
            raise ValueError(f"the order must list each dimension once, not {self.order}")
        if not 1 <= self.row_unit <= _MAX_ROW_UNIT:
            raise ValueError(f"row_unit must be from 1 to {_MAX_ROW_UNIT}, not {row_unit}")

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

    def grid(self, *shape: int) -> str:
        """The offset of each element, in a tile of this shape."""
        if len(shape) != len(self.order):
            raise ValueError(f"the layout has {len(self.order)} dimensions, not {len(shape)}")
        strides = self.strides(index.dense_func("tile", INDEX, [*map(index.of, shape)]))
        return draw(shape, lambda at: str(index.address([*map(index.of, at)], strides)))

    def __str__(self) -> str:
        """The summary, and the offsets in a small tile."""
        return (
            f"{self.summary}\n{self.grid(*[2] * len(self.order[2:]), *[4] * len(self.order[:2]))}"
        )

    @property
    def summary(self) -> str:
        padding = f", rows padded to an odd multiple of {self.row_unit}" * (self.row_unit > 1)
        return f"dimensions in the order {self.order}{padding}"
