"""Where the lanes and slots of a register tile stand, at some place in a loop nest."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from lower.layout.register import RegisterLayout
from lower.layout.tensors import Nest
from lower.loops.frames import Frame, Point
from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, Sym
from tracer.ir.program import Definition
from tracer.ir.records import record, replace

Slot = tuple[dict[Sym, int], Point]


@record(frozen=True)
class Position:
    """The loops that are open at some place in a nest."""

    nest: Nest
    tile: RegisterLayout
    lane: Sym
    definitions: tuple[Definition, ...]  # simplified for this place
    origins: dict[Sym, Expr]
    edges: frozenset[Sym] = frozenset()  # axes along which one masked vector stands for the tile
    pending: frozenset[Sym] = frozenset()  # opened, but not yet known to be in range
    is_single: bool = False  # all lanes stand at one point
    fresh: Expr = TRUE  # holds at the points that no earlier step has visited

    def at(self, var: Sym, origin: Expr) -> Position:
        return replace(self, origins={**self.origins, var: origin})

    def size(self, var: Sym) -> int:
        return self.tile.shape[self.nest.axes.index(var)]

    def width(self, var: Sym) -> int:
        return self.tile.width(self.nest.axes.index(var))

    def fits_once(self, var: Sym) -> bool:
        return index.static(self.nest.extents[var]) == self.size(var)

    def lane_offset(self, var: Sym, layout: RegisterLayout) -> Expr:
        if self.is_single:
            return index.ZERO
        axis = self.nest.axes.index(var)
        total, below, compact = index.ZERO, 1, 1
        for mode in reversed(layout.spatial):
            if mode.axis == axis:
                digit = index.quotient(self.lane, below) if below > 1 else self.lane
                if below * mode.size < layout.lanes:
                    digit = index.remainder(digit, mode.size)
                stride = compact if var in self.edges else mode.stride
                is_all = total is index.ZERO and stride == 1
                total = digit if is_all else index.add(total, index.mul(digit, stride))
                compact *= mode.size
            below *= mode.size
        return total

    def slots(self, layout: RegisterLayout | None = None) -> list[Slot]:
        """Each slot's offsets along the open axes, and the points that its lanes stand at."""
        return self._own_slots if layout is None else self._slots_of(layout)

    @cached_property
    def _own_slots(self) -> list[Slot]:
        return self._slots_of(self.tile)

    def _slots_of(self, layout: RegisterLayout) -> list[Slot]:
        slots: list[Slot] = [({}, {})]
        for axis, var in enumerate(self.nest.axes):
            if var in self.origins and var not in self.pending:
                start, lane = self.origins[var], self.lane_offset(var, layout)
                offsets = [0] if var in self.edges else layout.offsets(axis)
                places = [(n, index.add(start, lane, n)) for n in offsets]
                slots = [(a | {var: n}, {**b, var: e}) for a, b in slots for n, e in places]
        return slots


Body = Callable[[Frame, Position], None]
Walk = Callable[[Expr], Position]  # where each step of a loop stands, by its number
