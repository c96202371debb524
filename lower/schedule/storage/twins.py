"""Rotating an array that the caller can see, with no store to an element that is not assigned.

Another thread may own those elements. So the two buffers start as twins outside the update, and
only what the loop has assigned is passed from one to the other.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.effects import bound_in, effects
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.expr import BOOL, FALSE, TRUE, Func, read
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    If,
    Realize,
    Slot,
    Statement,
    scalar_store,
)
from tracer.ir.records import record
from tracer.ir.walk import map_blocks


class TwinSlot(Slot):
    """One of two that swap, and whose buffers are equal wherever the loop assigns to neither."""


def has_fixed_footprint(write: Realize, loop: Statement, aliases: Aliases) -> bool:
    """Whether it assigns to the same elements in every turn."""
    (d,) = write.definitions
    changing = bound_in((loop,)) | aliases.of_all(effects(loop).writes)
    exprs = (d.where, *d.index, *[r.extent for r in write.domain])
    return all(changing.isdisjoint(e.free) and changing.isdisjoint(e.funcs) for e in exprs)


def copy_footprint(write: Realize, goal: Func, source: Func) -> Realize:
    (d,) = write.definitions
    copy = Definition(goal, d.index, read(source, d.index), where=d.where)
    return replace(write, definitions=(copy,))


@record(frozen=True)
class Flags:
    """For some writes in a loop, whether each has run yet."""

    cells: dict[Realize, Func]

    @staticmethod
    def of(writes: list[Realize]) -> Flags:
        return Flags({s: index.dense_func("assigned", BOOL) for s in writes})

    def cleared(self) -> Block:
        cells = self.cells.values()
        return *map(Allocate, cells), *[scalar_store(cell, (), FALSE) for cell in cells]

    def raised(self, s: Statement) -> Block:
        """The statement, with each of the writes in it followed by its flag."""
        if isinstance(s, Realize) and s in self.cells:
            return s, scalar_store(self.cells[s], (), TRUE, s.line)
        return (map_blocks(s, lambda body: tuple(t for u in body for t in self.raised(u))),)

    def copies(self, goal: Func, source: Func) -> Block:
        """Of the footprints of those that have run."""
        return tuple(
            If(read(cell), (copy_footprint(s, goal, source),), line=s.line)
            for s, cell in self.cells.items()
        )
