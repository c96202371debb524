"""Loops that step through some axes of a domain by register tiles.

Whole tiles in the interior run unmasked, with every slot unrolled. The last of them may overlap its
neighbour. What is left over runs through one masked copy of the body, a vector at a time.
"""

from __future__ import annotations

from collections.abc import Callable

from lower.loops.frames import Frame
from lower.loops.ir import Steps
from lower.loops.position import Body, Position, Walk
from lower.loops.tuning.interior import Interior, find_interior, usual_case
from lower.loops.tuning.pipelining import find_stages, run_stages
from lower.loops.tuning.tails import Tail, can_repeat, choose_tail, may_overlap
from lower.target import Target
from tracer.ir import index
from tracer.ir.expr import FALSE, TRUE, Expr, Sym, all_of, where
from tracer.ir.program import For, If, Let
from tracer.ir.records import record, replace
from tracer.ir.rewrite import substitute


@record(frozen=True)
class Stepper:
    body: Body
    on_entry: Body  # called inside each loop but the innermost, to hoist what can be
    cpu: Target | None  # None on a GPU
    is_tuned: bool = False  # the body is one step, so the innermost loop is worth more code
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
        ragged = [v for v in axes if at.size(v) > 1 and not at.fits_once(v)]
        if at.fits_once(var):
            self.loop(frame, at.at(var, index.ZERO), rest)
        elif ragged[1:] and var in ragged:
            overlaps = self.cpu and may_overlap(at, var)
            last = index.maximum(index.sub(extent, size), 0) if overlaps else None
            walk = _Walk(replace(at, pending=at.pending | {var}), var, last=last)
            self._count(frame, walk, var, index.ceil_quotient(extent, size), rest)
        elif var in ragged:
            self._split(frame, at, var, rest)
        else:
            self._count(frame, _Walk(at, var), var, extent, rest)

    def _count(self, frame: Frame, walk: Walk, var: Sym, steps: Expr, rest: list[Sym]) -> None:
        """Whole steps of the tile along one axis."""
        if (known := index.static(steps)) is not None and known <= 0:
            return
        at = walk(counter := Sym(var.name))
        innermost = all(map(at.fits_once, rest))
        if innermost and self.on_block and (known is None or known > self.block_steps):
            block, outer = Sym("block"), frame.nested()
            done = index.mul(block, self.block_steps)
            length = index.minimum(index.sub(steps, done), self.block_steps)
            plain = replace(self, on_block=None)
            plain._count(outer, lambda step: walk(index.add(done, step)), var, length, rest)
            self.on_block(outer, length)
            frame.add(For(block, index.ceil_quotient(steps, self.block_steps), outer.block))
            return
        if self.is_tuned and not rest and (stages := find_stages(at, var, frame.lowering)):
            run_stages(frame, stages, walk, steps, self.body)
        elif not rest and isinstance(walk, _Walk) and walk.last and not _counts(at, var):
            # With no clamp in it, a store's address is known early, and later loads need not wait.
            self.body(inner := frame.nested(), replace(at, fresh=TRUE).at(var, counter))
            loop = Steps(counter, walk.start, walk.last, at.size(var), inner.block)
            frame.add(If(index.at_least(steps, 1), (loop,)))
        else:
            self.loop(inner := frame.nested(), at, rest)
            frame.add(For(counter, steps, inner.block))
        if innermost and self.on_block:
            self.on_block(frame, steps)

    def _split(self, frame: Frame, at: Position, var: Sym, rest: list[Sym]) -> None:
        """The last axis whose tiles can overhang: whole tiles, then the vectors around them."""
        extent, size = at.nest.extents[var], at.size(var)
        interior = self._interior(at, var)
        low, high = _bounds(interior, at, var)
        tail = choose_tail(at, var, self.cpu, not rest) if self.cpu else Tail.MASKED
        width = 1 if tail is Tail.OVERLAP_AND_SCALARS else at.width(var)
        skipped = _named(frame, "skipped", index.ceil_quotient(low, width))
        start = index.mul(skipped, width)
        room = index.sub(high, start)
        if tail is Tail.MASKED:
            steps = index.maximum(index.quotient(room, size), 0)
            steps = _named(frame, "steps", where(_has_whole_tile(at), steps, index.ZERO))
            stop, last = index.add(start, index.mul(steps, size)), None
        else:
            fits = all_of(_has_whole_tile(at), index.at_least(room, size))
            steps = _named(frame, "steps", where(fits, index.ceil_quotient(room, size), index.ZERO))
            stop, last = where(fits, high, start), index.sub(high, size)
        inside = replace(at, definitions=interior.definitions, pending=frozenset())
        runs = [(start, last, steps)]
        if last and _counts(inside, var):  # only the last step has terms to leave out
            whole = index.maximum(index.sub(steps, 1), 0)
            final = index.add(start, index.mul(whole, size))
            runs = [(start, None, whole), (final, last, index.sub(steps, whole))]
        for first, back, count in runs:
            if self.is_tuned and not rest and at.nest.conditional:
                self._count_by_cases(frame, inside, var, first, back, count)
            else:
                self._count(frame, _Walk(inside, var, first, back), var, count, rest)

        done: Expr = index.ZERO  # vectors of the border ahead of the interior
        if self.is_tuned and interior.is_half and len(at.nest.axes) == 1 and high is extent:
            other = find_interior(at.nest.statement, var, (), other_half=True).definitions
            whole = _named(frame, "steps", index.quotient(low, size))
            self._count(frame, _Walk(replace(at, definitions=other), var), var, whole, rest)
            done = index.mul(whole, size // width)
            skipped = index.sub(skipped, done)

        left = index.add(skipped, index.ceil_quotient(index.sub(extent, stop), width))
        if (known := index.static(left)) is not None and known <= 0:
            return
        counter, inner = Sym("edge"), frame.nested()
        origin = index.add(stop, index.mul(index.sub(counter, skipped), width))
        if skipped is not index.ZERO:
            ahead = index.mul(index.add(counter, done), width)
            origin = _named(inner, "origin", where(index.less(counter, skipped), ahead, origin))
        edge = replace(at, edges=at.edges | at.pending | {var}, pending=frozenset())
        edge = replace(edge, is_single=tail is Tail.OVERLAP_AND_SCALARS).at(var, origin)
        self._edge(inner, edge, [v for v in at.nest.axes if v in at.pending], [var], rest)
        frame.add(For(counter, left, inner.block))
        looping = {v for v in at.nest.reduced if v is not var and not at.fits_once(v)}
        if self.on_block and looping:
            # Blocks that ended under the mask did so only in some lanes, so one must end in all.
            self.on_block(frame, left if looping.isdisjoint(rest) else index.of(self.block_steps))

    def _count_by_cases(
        self, frame: Frame, at: Position, var: Sym, start: Expr, last: Expr | None, steps: Expr
    ) -> None:
        """The interior, with a loop of its own for the rows that are clear of the outer borders."""
        s = replace(at.nest.statement, definitions=at.definitions)
        is_usual, usual = usual_case(s, [v for v in at.origins if at.size(v) == 1])
        arms = []
        for definitions in (usual,) if is_usual is TRUE else (usual, at.definitions):
            inner, case = frame.nested(), replace(at, definitions=definitions)
            self.on_entry(inner, case)
            self._count(inner, _Walk(case, var, start, last), var, steps, [])
            arms.append(inner.block)
        cases = frame.nested()
        cases.add(*([If(substitute(is_usual, at.origins), *arms)] if arms[1:] else arms[0]))
        frame.add_if(index.at_least(steps, 1), cases)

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


@record(frozen=True)
class _Walk:
    """A step that would start beyond `last` moves back to it."""

    at: Position
    var: Sym
    start: Expr = index.ZERO
    last: Expr | None = None

    def __call__(self, step: Expr) -> Position:
        at, var = self.at, self.var
        origin = index.add(self.start, index.mul(step, at.size(var)))
        if self.last is None:
            return at.at(var, origin)
        fresh = index.at_least(var, origin) if var in at.nest.reduced else TRUE
        return replace(at.at(var, index.minimum(origin, self.last)), fresh=fresh)


def _counts(at: Position, var: Sym) -> bool:
    """Whether it matters how often a point of this axis is visited."""
    return var in at.nest.reduced and not all(can_repeat(d) for d in at.definitions if d.combine)


def _bounds(interior: Interior, at: Position, var: Sym) -> tuple[Expr, Expr]:
    extent = at.nest.extents[var]
    low, high = index.ZERO, extent
    for limit in interior.limits:
        slope, bound = index.split(substitute(limit, at.origins), var)
        if slope is index.ONE:
            low = index.maximum(low, index.minimum(index.sub(0, bound), extent))
        else:
            high = index.minimum(high, index.maximum(index.add(bound, 1), 0))
    return low, high


def _has_whole_tile(at: Position) -> Expr:
    ends = {var: index.add(at.origins[var], at.size(var)) for var in at.pending}
    return all_of(*[index.at_least(at.nest.extents[var], end) for var, end in ends.items()])


def _named(frame: Frame, name: str, value: Expr) -> Expr:
    if not value.args:
        return value
    frame.add(Let(sym := Sym(name), value))
    return sym
