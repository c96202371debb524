"""One Realize as loops. Its layouts alone decide the lanes, the unrolling and the addresses."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lower.layout.register import RegisterLayout
from lower.layout.state import Layouts
from lower.layout.tensors import Nest, Reduce
from lower.layout.tensors import Store as StoreInstruction
from lower.layout.validation import working_layout
from lower.loops.frames import Frame, Lowering, Point
from lower.loops.ir import Assign, Combine, Convert, Lanes, Register, Store
from lower.loops.skipping import activity_mask
from lower.loops.stepping import Position, Stepper
from lower.schedule.accesses import may_regroup, narrow_term, stride_along
from tracer.ir import index, ops
from tracer.ir.expr import (
    BOOL,
    INDEX,
    TRUE,
    DType,
    Expr,
    Sym,
    all_of,
    any_of,
    apply,
    cast,
    choose,
    const,
    is_op,
    where,
)
from tracer.ir.ops import OPS
from tracer.ir.program import Block, Definition, Let
from tracer.ir.records import record

# A sum is taken in blocks, so its error grows with the block and not with the whole length.
_SUM_BLOCK_STEPS = 32
_RUNNING = {"e": np.dtype("f4")}
_TOTAL = {"e": np.dtype("f8"), "f": np.dtype("f8"), "F": np.dtype("c16")}


def build_nest(nest: Nest, layouts: Layouts, lowering: Lowering) -> Block:
    return _NestBuilder(nest, layouts, lowering).build()


@record(frozen=True)
class _Accumulators:
    """Those of one reduction, for the elements in one slot of its result."""

    which: int  # of the nest's Definitions
    running: dict[tuple[int, ...], Register]  # by offsets along the reduced axes
    total: Register | None  # of the finished blocks of a sum that is taken in blocks


class _NestBuilder:
    def __init__(self, nest: Nest, layouts: Layouts, lowering: Lowering) -> None:
        self.nest, self.layouts, self.lowering = nest, layouts, lowering
        tile = layouts.register(nest)
        assert tile is not None
        self.tile = tile
        self.stores = [
            t for t in layouts.program.transfers[nest] if isinstance(t, StoreInstruction)
        ]
        self.conversions = [pair for pair in layouts.conversions if pair[0].nest is nest]
        self.accumulators: dict[tuple[int, ...], list[_Accumulators]] = {}

    def build(self) -> Block:
        nest, frame = self.nest, Frame(self.lowering)
        start = Position(nest, self.tile, self.lowering.lane, nest.statement.definitions, {})
        kept = self._loop_order([var for var in nest.order if var not in nest.reduced])
        if nest.reduced:
            Stepper(self._reduce, lambda frame, at: None).loop(frame, start, kept)
        else:
            Stepper(self._step, self._hoist).loop(frame, start, kept)
        guarded = Frame(self.lowering)
        if self.tile.lanes > 1:
            frame.statements = [Lanes(self.lowering.lane, self.tile.lanes, frame.block)]
        guarded.add_if(self._has_points(kept), frame)
        return guarded.block

    def _has_points(self, axes: list[Sym]) -> Expr:
        """What is hoisted out of the loops must not run when they do not."""
        tests = [index.at_least(self.nest.extents[var], 1) for var in axes]
        return self.nest.facts.simplify(all_of(*tests))

    def _loop_order(self, axes: list[Sym]) -> list[Sym]:
        lanes = [var for var in axes if self.tile.width(self.nest.axes.index(var)) > 1]
        if self.nest.scatters or self.nest.is_ordered or not lanes:
            return axes
        others = [var for var in axes if var not in lanes]
        unrolled = [var for var in others if self.tile.shape[self.nest.axes.index(var)] > 1]
        others = [var for var in others if var not in unrolled]
        # Loops that a strided load does not depend on go inside, so that it is done only once.
        strided = [
            t.access.free
            for t in self.layouts.program.transfers[self.nest]
            if stride_along(self.layouts.address(t) or index.ZERO, lanes[-1]) not in (0, 1)
        ]
        inside = [var for var in others if strided and not any(var in free for free in strided)]
        return [*(var for var in others if var not in inside), *unrolled, *lanes, *inside]

    def _hoist(self, frame: Frame, at: Position) -> None:
        """Evaluate now what the loops that are still to come do not change."""
        if self.conversions:
            return
        ahead = {var for var in self.nest.axes if var not in at.origins or var in at.pending}
        roots = [d.where for d in at.definitions]
        roots += [e for d in at.definitions if d.where is TRUE for e in (*d.index, d.value)]
        ready = [
            e
            for e in self.lowering.certain(roots)
            if ahead.isdisjoint(e.free)
            and (e.funcs or (e.dtype.kind not in "b" and e.dtype != INDEX))
        ]
        for _, point in at.slots() if ready else ():
            for e in ready:
                if (value := frame.evaluate([e], point)[0]).args:
                    frame.add(Let(sym := Sym("hoisted", e.dtype), value))
                    frame.remember(e, point, sym)

    def _convert(self, frame: Frame, at: Position) -> None:
        for value, needed in self.conversions:
            have = self.layouts.register(value)
            assert have is not None
            old, new = list(at.slots(have)), list(at.slots(needed))
            values = [frame.evaluate([value.expr], point)[0] for _, point in old]
            owners = {
                element: (slot, lane)
                for slot, (offsets, _) in enumerate(old)
                for lane, element in enumerate(self._elements(have, offsets))
            }
            sources = [tuple(map(owners.__getitem__, self._elements(needed, o))) for o, _ in new]
            syms = [Sym("moved", value.expr.dtype) for _ in new]
            frame.add(Convert(tuple(syms), tuple(values), tuple(sources)))
            for sym, (_, point) in zip(syms, new, strict=True):
                frame.remember(value.expr, point, sym)

    def _elements(self, layout: RegisterLayout, offsets: dict[Sym, int]) -> list[tuple[int, ...]]:
        return [
            tuple(
                n + offsets[var]
                for n, var in zip(layout.element(lane, 0), self.nest.axes, strict=True)
            )
            for lane in range(layout.lanes)
        ]

    def _step(self, frame: Frame, at: Position) -> None:
        """One tile, unless a mask shows that it has nothing to do."""
        plain = not (at.edges or self.conversions or self.layouts.context.grid)
        mask = activity_mask(at.definitions) if plain and self.tile.lanes > 1 else None
        if mask is None:
            self._compute(frame, at)
            return
        active = any_of(*[frame.evaluate([mask], point)[0] for _, point in at.slots()])
        frame.add(
            Combine(busy := Sym("busy", BOOL), OPS["logical_or"], active, self.tile.lanes - 1)
        )
        inner = frame.nested()
        self._compute(inner, at)
        frame.add_if(busy, inner)

    def _compute(self, frame: Frame, at: Position) -> None:
        """The innermost body: all loads and arithmetic of one tile, and only then its stores."""
        converts = bool(self.conversions) and not at.edges
        if converts:
            self._convert(frame, at)
        stores: list[tuple[Definition, Point]] = []
        for which, (d, store) in enumerate(zip(at.definitions, self.stores, strict=True)):
            if isinstance(store, Reduce):
                self._accumulate(frame, at, which, d)
                continue
            if d.where is not TRUE and len(self.stores) > 1:
                d = replace(d, value=choose(d.where, d.value, const(0, d.value.dtype)))
            for _, point in at.slots(working_layout(store, self.layouts) if converts else None):
                early = d.where is TRUE or len(self.stores) > 1
                frame.evaluate([d.where, d.value] if early else [d.where], point)
                stores.append((d, point))
        for d, point in stores:
            store_element(frame, d, point)

    def _accumulate(self, frame: Frame, at: Position, which: int, d: Definition) -> None:
        assert d.combine is not None
        neutral = const(ops.identity(d.combine, d.func.dtype), d.func.dtype)
        # The tile's Definition decides, since the interior's may have been simplified.
        narrow = narrow_term(self.nest.statement.definitions[which]) is not None
        at_edge = not at.edges.isdisjoint(self.nest.reduced)
        term = choose(d.where, d.value, neutral)
        for offsets, point in at.slots():
            (value,) = frame.evaluate([term], point)
            kept = tuple(n for var, n in offsets.items() if var not in self.nest.reduced)
            (own,) = (a for a in self.accumulators[kept] if a.which == which)
            register = own.running[tuple(offsets[var] for var in self.nest.reduced)]
            if narrow and own.total and at_edge:  # edges may outlast a block
                register = own.total
            elif narrow and is_op(value, "cast") and value.args[0].dtype.itemsize == 1:
                value = value.args[0]
            operands = (frame.fetch(register), cast(value, register.dtype))
            frame.add(Assign(register, apply(d.combine, operands, register.dtype)))

    def _reduce(self, frame: Frame, at: Position) -> None:
        """All of the reduced axes, for one tile of the others."""
        definitions = self.nest.statement.definitions
        reductions = [k for k, store in enumerate(self.stores) if isinstance(store, Reduce)]
        self.accumulators = {
            tuple(offsets.values()): [self._start(frame, at, k, point) for k in reductions]
            for offsets, point in at.slots()
        }
        every = [a for group in self.accumulators.values() for a in group]

        blocked, axes = any(a.total for a in every), self._loop_order(self.nest.reduced)
        loops = [v for v in axes if index.static(self.nest.extents[v]) != at.size(v)]
        # Short rows share a block.
        pending = Register("steps", INDEX, varying=False) if blocked and loops[1:] else None
        if pending:
            frame.add(Assign(pending, index.ZERO))

        def end_block(frame: Frame, steps: Expr) -> None:
            is_full: Expr = TRUE
            if pending:
                count = index.add(frame.fetch(pending), steps)
                is_full = index.at_least(count, _SUM_BLOCK_STEPS)
                frame.add(Assign(pending, where(is_full, index.ZERO, count)))
            inner = frame.nested()
            for a in every:
                if a.total:
                    self._fold(inner, a, restart=True)
            frame.add_if(is_full, inner)

        stepper = Stepper(self._step, self._hoist, _SUM_BLOCK_STEPS, end_block if blocked else None)
        inner = frame.nested()
        stepper.loop(inner, at, axes)
        frame.add_if(self._has_points(self.nest.reduced), inner)
        for offsets, point in at.slots():
            for a in self.accumulators[tuple(offsets.values())]:
                self._finish(frame, a, definitions[a.which], point)

    def _start(self, frame: Frame, at: Position, which: int, point: Point) -> _Accumulators:
        d = self.nest.statement.definitions[which]
        assert d.combine is not None
        dtype, varying = d.func.dtype, self.tile.lanes > 1
        terms = index.static(index.mul(*[self.nest.extents[var] for var in self.nest.reduced]))
        is_long = terms is None or terms > 2 * _SUM_BLOCK_STEPS
        sums = d.combine.name == "add" and dtype.kind in "fc" and may_regroup(d) and is_long

        def register(dtype: DType) -> Register:
            assert d.combine is not None
            new = Register("accumulator", dtype, varying)
            frame.add(Assign(new, const(ops.identity(d.combine, dtype), dtype)))
            return new

        opened = replace(at, origins=dict.fromkeys(self.nest.reduced, index.ZERO))
        slots = [tuple(offsets[var] for var in self.nest.reduced) for offsets, _ in opened.slots()]
        wide = dtype if d.in_order else _RUNNING.get(dtype.char, dtype)
        if (term := narrow_term(d)) and may_regroup(d) and not self.layouts.context.grid:
            sums, wide = True, np.dtype(np.int8 if term.dtype.kind == "b" else np.int16)
        running = {slot: register(wide) for slot in slots}
        if not may_regroup(d):
            frame.add(Assign(running[slots[0]], cast(_value_before(frame, d, point), wide)))
        # A GPU's float64 is slow, and each of its many lanes has few blocks to add up.
        totals = _RUNNING if self.layouts.context.grid else _TOTAL
        total = register(totals.get(dtype.char, dtype)) if sums else None
        return _Accumulators(which, running, total)

    def _fold(self, frame: Frame, a: _Accumulators, restart: bool = False) -> Expr:
        """Combine the running accumulators, and add them to the total if there is one."""
        op = self.nest.statement.definitions[a.which].combine
        assert op is not None
        parts: list[Expr] = [frame.fetch(r) for r in a.running.values()]
        if a.total and a.total.dtype.kind in "iu":
            parts = [cast(part, a.total.dtype) for part in parts]
        while len(parts) > 1:
            parts = [*parts[2:], apply(op, parts[:2], parts[0].dtype)]
        if not a.total:
            return parts[0]
        total = apply(op, (frame.fetch(a.total), cast(parts[0], a.total.dtype)), a.total.dtype)
        if restart:
            frame.add(Assign(a.total, total))
            for r in a.running.values():
                frame.add(Assign(r, const(ops.identity(op, r.dtype), r.dtype)))
        return total

    def _finish(self, frame: Frame, a: _Accumulators, d: Definition, point: Point) -> None:
        assert d.combine is not None
        value = self._fold(frame, a)
        bits, below = 0, 1
        for mode in reversed(self.tile.spatial):
            if mode.axis is not None and self.nest.axes[mode.axis] in self.nest.reduced:
                bits |= (mode.size - 1) * below
            below *= mode.size
        if bits:
            frame.add(Combine(sym := Sym("across", value.dtype), d.combine, value, bits))
            value = sym
        if may_regroup(d):
            before = cast(_value_before(frame, d, point), value.dtype)
            value = apply(d.combine, (before, value), value.dtype)
        address = frame.address(d.func, frame.evaluate(list(d.index), point))
        frame.add(Store(d.func, address, cast(value, d.func.dtype)))


def _value_before(frame: Frame, d: Definition, point: Point) -> Expr:
    return d.initial or frame.load(d.func, frame.address(d.func, frame.evaluate([*d.index], point)))


def store_element(frame: Frame, d: Definition, point: Point) -> None:
    (condition,) = frame.evaluate([d.where], point)
    inner = frame if condition is TRUE else frame.nested()
    value, *where = inner.evaluate([d.value, *d.index], point)
    inner.add(Store(d.func, inner.address(d.func, where), value, d.combine))
    if inner is not frame:
        frame.add_if(condition, inner)
