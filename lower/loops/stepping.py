"""Loops that step through some axes of a domain by register tiles.

Whole tiles in the interior run unmasked, with every slot unrolled. What is left over runs through
one masked copy of the body, a vector at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from lower.layout.register import RegisterLayout
from lower.layout.tensors import Nest
from lower.loops.frames import Frame, Point
from lower.loops.interior import Interior, find_interior
from tracer.ir import index
from tracer.ir.expr import FALSE, Expr, Sym, all_of, where
from tracer.ir.program import Definition, For, Let
from tracer.ir.records import record
from tracer.ir.rewrite import substitute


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

    def at(self, var: Sym, origin: Expr) -> Position:
        return replace(self, origins={**self.origins, var: origin})

    def size(self, var: Sym) -> int:
        return self.tile.shape[self.nest.axes.index(var)]

    def width(self, var: Sym) -> int:
        return self.tile.width(self.nest.axes.index(var))

    def lane_offset(self, var: Sym, layout: RegisterLayout) -> Expr:
        axis = self.nest.axes.index(var)
        total, below, compact = index.ZERO, 1, 1
        for mode in reversed(layout.spatial):
            if mode.axis == axis:
                digit = index.quotient(self.lane, below) if below > 1 else self.lane
                if below * mode.size < layout.lanes:
                    digit = index.remainder(digit, mode.size)
                stride = compact if var in self.edges else mode.stride
                total, compact = index.add(total, index.mul(digit, stride)), compact * mode.size
            below *= mode.size
        return total

    def slots(self, layout: RegisterLayout | None = None) -> Iterator[tuple[dict[Sym, int], Point]]:
        """Each slot's offsets along the open axes, and the points that its lanes stand at."""
        layout = layout or self.tile
        axes = [var for var in self.nest.axes if var in self.origins and var not in self.pending]
        starts = [index.add(self.origins[var], self.lane_offset(var, layout)) for var in axes]
        ranges = [[0] if v in self.edges else layout.offsets(self.nest.axes.index(v)) for v in axes]
        for offsets in product(*ranges):
            point = dict(zip(axes, map(index.add, starts, offsets), strict=True))
            yield dict(zip(axes, offsets, strict=True)), point


Body = Callable[[Frame, Position], None]


@record(frozen=True)
class Stepper:
    body: Body
    on_entry: Body  # called inside each loop but the innermost, to hoist what can be
    # With these, the innermost loop runs in blocks of so many steps, each followed by `on_block`.
    block_steps: int = 0
    on_block: Callable[[Frame, Expr], None] | None = None  # it is told how many there were

    def loop(self, frame: Frame, at: Position, axes: list[Sym]) -> None:
        if not axes:
            self.body(frame, at)
            return
        self.on_entry(frame, at)
        var, rest = axes[0], axes[1:]
        extent, size = at.nest.extents[var], at.size(var)
        ragged = [v for v in axes if at.size(v) > 1 and not self._fits_once(at, v)]
        if self._fits_once(at, var):
            self.loop(frame, at.at(var, index.ZERO), rest)
        elif ragged[1:] and var in ragged:
            opened = replace(at, pending=at.pending | {var})
            self._count(frame, opened, var, index.ZERO, index.ceil_quotient(extent, size), rest)
        elif var in ragged:
            self._split(frame, at, var, rest)
        else:
            self._count(frame, at, var, index.ZERO, extent, rest)

    @staticmethod
    def _fits_once(at: Position, var: Sym) -> bool:
        return index.static(at.nest.extents[var]) == at.size(var)

    def _count(
        self, frame: Frame, at: Position, var: Sym, start: Expr, steps: Expr, rest: list[Sym]
    ) -> None:
        """Whole steps of the tile along one axis."""
        if (known := index.static(steps)) is not None and known <= 0:
            return
        innermost = all(self._fits_once(at, v) for v in rest)
        if innermost and self.on_block and (known is None or known > self.block_steps):
            block, outer = Sym("block"), frame.nested()
            done = index.mul(block, self.block_steps)
            first = index.add(start, index.mul(done, at.size(var)))
            length = index.minimum(index.sub(steps, done), self.block_steps)
            replace(self, on_block=None)._count(outer, at, var, first, length, rest)
            self.on_block(outer, length)
            frame.add(For(block, index.ceil_quotient(steps, self.block_steps), outer.block))
            return
        counter, inner = Sym(var.name), frame.nested()
        self.loop(inner, at.at(var, index.add(start, index.mul(counter, at.size(var)))), rest)
        frame.add(For(counter, steps, inner.block))
        if innermost and self.on_block:
            self.on_block(frame, steps)

    def _split(self, frame: Frame, at: Position, var: Sym, rest: list[Sym]) -> None:
        """The last axis whose tiles can overhang: whole tiles, then the vectors around them."""
        extent, size, width = at.nest.extents[var], at.size(var), at.width(var)
        interior = self._interior(at, var)
        low, high = index.ZERO, extent
        for limit in interior.limits:
            slope, bound = index.split(substitute(limit, at.origins), var)
            if slope is index.ONE:
                low = index.maximum(low, index.minimum(index.sub(0, bound), extent))
            else:
                high = index.minimum(high, index.maximum(index.add(bound, 1), 0))
        fits = all_of(
            *[
                index.at_least(at.nest.extents[v], index.add(at.origins[v], at.size(v)))
                for v in at.pending
            ]
        )
        skipped = _named(frame, "skipped", index.ceil_quotient(low, width))
        start = index.mul(skipped, width)
        steps = index.maximum(index.quotient(index.sub(high, start), size), 0)
        steps = _named(frame, "steps", where(fits, steps, index.ZERO))
        inside = replace(at, definitions=interior.definitions, pending=frozenset())
        self._count(frame, inside, var, start, steps, rest)

        covered = index.mul(steps, size // width)
        left = index.sub(index.ceil_quotient(extent, width), covered)
        if (known := index.static(left)) is not None and known <= 0:
            return
        counter, inner = Sym("edge"), frame.nested()
        vector = index.add(counter, covered)
        if skipped is not index.ZERO:
            vector = _named(inner, "vector", where(index.less(counter, skipped), counter, vector))
        edge = replace(at, edges=at.edges | at.pending | {var}, pending=frozenset())
        edge = edge.at(var, index.mul(vector, width))
        self._edge(inner, edge, [v for v in at.nest.axes if v in at.pending], [var], rest)
        frame.add(For(counter, left, inner.block))
        looping = {v for v in at.nest.reduced if v is not var and not self._fits_once(at, v)}
        if self.on_block and looping:
            # Blocks that ended under the mask did so only in some lanes, so one must end in all.
            self.on_block(frame, left if looping.isdisjoint(rest) else index.of(self.block_steps))

    @staticmethod
    def _interior(at: Position, var: Sym) -> Interior:
        s = replace(at.nest.statement, definitions=at.definitions)
        if at.nest.scatters:  # the interior runs ahead of the borders, which would change the order
            return Interior(s.definitions, ())
        return find_interior(s, var, [v for v in at.origins if at.size(v) == 1])

    def _edge(
        self, frame: Frame, at: Position, rolled: list[Sym], masked: list[Sym], rest: list[Sym]
    ) -> None:
        """Loop over the slots of the outer axes of the tile, and mask what lies outside."""
        inner = frame.nested()
        if rolled:
            var, counter = rolled[0], Sym("slot")
            origin = index.add(at.origins[var], index.mul(counter, at.width(var)))
            self._edge(inner, at.at(var, origin), rolled[1:], [*masked, var], rest)
            frame.add(For(counter, index.of(at.size(var) // at.width(var)), inner.block))
            return
        ends = [(index.add(at.origins[v], at.lane_offset(v, at.tile)), v) for v in masked]
        inside = all_of(*[index.less(end, at.nest.extents[v]) for end, v in ends])
        if inside is not FALSE:
            self.loop(inner, at, rest)
            frame.add_if(inside, inner)


def _named(frame: Frame, name: str, value: Expr) -> Expr:
    if not value.args:
        return value
    frame.add(Let(sym := Sym(name), value))
    return sym
