"""One Realize as loops. Its layouts alone decide the lanes, the unrolling and the addresses."""

from __future__ import annotations

from lower.analysis.accesses import exprs_in, stride_along
from lower.analysis.safety import is_harmless
from lower.layout.register import RegisterLayout
from lower.layout.state import Layouts
from lower.layout.tensors import Nest, Reduce
from lower.layout.tensors import Store as StoreInstruction
from lower.layout.validation import working_layout
from lower.loops.accumulators import SUM_BLOCK_STEPS, Accumulators
from lower.loops.frames import Frame, Lowering, Point
from lower.loops.ir import Convert, Lanes, Store
from lower.loops.position import Body, Position
from lower.loops.stepping import Stepper
from lower.loops.tuning.skipping import activity_mask, find_search, run_if_any
from lower.loops.tuning.streams import Streams, fetch_ahead, fetch_next_lines
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import INDEX, TRUE, Expr, Sym, all_of, choose, const, is_op, read
from tracer.ir.ops import IMAG, REAL, Op
from tracer.ir.program import Block, Definition, Let
from tracer.ir.records import replace
from tracer.ir.rewrite import reads_in


def build_nest(
    nest: Nest, layouts: Layouts, lowering: Lowering, streams: Streams, step: Body | None
) -> Block:
    """`step` takes the place of the nest's own work at each tile."""
    return _NestBuilder(nest, layouts, lowering, streams).build(step)


class _NestBuilder:
    def __init__(self, nest: Nest, layouts: Layouts, lowering: Lowering, streams: Streams) -> None:
        self.nest, self.layouts, self.lowering, self.streams = nest, layouts, lowering, streams
        self.tile = tile = layouts.settled(nest)
        self.stores = [
            t for t in layouts.program.transfers[nest] if isinstance(t, StoreInstruction)
        ]
        self.conversions = [pair for pair in layouts.conversions if pair[0].nest is nest]
        in_threads = layouts.context.machine.lanes_are_threads
        self.accumulators = Accumulators(nest, tile, on_gpu=in_threads)
        self.cpu = None if in_threads else layouts.context.target
        is_tuned = bool(self.cpu and not self.conversions)
        self.steps = Stepper(self._step, self._hoist, self.cpu, is_tuned)
        self.search = find_search(nest, tile) if is_tuned else None

    def build(self, step: Body | None) -> Block:
        nest, frame = self.nest, Frame(self.lowering)
        start = Position(nest, self.tile, self.lowering.lane, nest.statement.definitions, {})
        kept = self._loop_order([var for var in nest.order if var not in nest.reduced])
        if step:
            Stepper(step, lambda frame, at: None, None).loop(frame, start, nest.order)
        elif nest.reduced:
            Stepper(self._reduce, lambda frame, at: None, self.cpu).loop(frame, start, kept)
        else:
            self.steps.loop(frame, start, kept)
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
        if self.cpu and self.nest.conditional:
            fixed = (e for e in reads_in(exprs_in(at.definitions)) if not e.free)
            ready += [e for e in fixed if is_harmless((e,), self.nest.facts)]
        for _, point in at.slots() if ready else ():
            for e in ready:
                if (value := frame.evaluate([e], point)[0]).args:
                    frame.add(Let(sym := Sym("hoisted", e.dtype), value))
                    frame.remember(e, point, sym)

    def _convert(self, frame: Frame, at: Position) -> None:
        for value, needed in self.conversions:
            have = self.layouts.settled(value)
            old, new = list(at.slots(have)), list(at.slots(needed))
            values = [frame.evaluate([value.expr], point)[0] for _, point in old]
            if self.cpu:
                fetch_next_lines(
                    frame, value.expr, [point for _, point in old], self.cpu.line_bytes
                )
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
        """One tile, unless it can be seen to have nothing to do."""
        plain = self.steps.is_tuned and not at.edges
        if plain and self.streams and self.cpu:
            fetch_ahead(frame, at, self.streams, self.cpu.line_bytes)
        if plain and self.search:
            self.search.step(frame, at, self._compute)
        elif plain and self.tile.lanes > 1 and (mask := activity_mask(at.definitions)):
            run_if_any(frame, at, mask, self._compute)
        else:
            self._compute(frame, at)

    def _compute(self, frame: Frame, at: Position) -> None:
        """The innermost body: all loads and arithmetic of one tile, and only then its stores."""
        converts = bool(self.conversions) and not at.edges
        if converts:
            self._convert(frame, at)
        stores: list[tuple[Definition, Point]] = []
        for which, (d, store) in enumerate(zip(at.definitions, self.stores, strict=True)):
            if isinstance(store, Reduce):
                self.accumulators.add(frame, at, which, d)
                continue
            if d.where is not TRUE and len(self.stores) > 1:
                d = replace(d, value=choose(d.where, d.value, const(0, d.value.dtype)))
            for _, point in at.slots(working_layout(store, self.layouts) if converts else None):
                early = d.where is TRUE or len(self.stores) > 1
                frame.evaluate([d.where, d.value] if early else [d.where], point)
                stores.append((d, point))
        for d, point in stores:
            store_element(frame, d, point)

    def _reduce(self, frame: Frame, at: Position) -> None:
        """All of the reduced axes, for one tile of the others."""
        reductions = [k for k, store in enumerate(self.stores) if isinstance(store, Reduce)]
        self.accumulators.start(frame, at, reductions)
        end_block = self.accumulators.end_block if self.accumulators.in_blocks else None
        stepper = replace(self.steps, block_steps=SUM_BLOCK_STEPS, on_block=end_block)
        inner = frame.nested()
        stepper.loop(inner, at, self._loop_order(self.nest.reduced))
        if self.search:
            inner.statements = self.search.with_exit(inner.block)
        frame.add_if(self._has_points(self.nest.reduced), inner)
        self.accumulators.finish(frame, at)


def store_element(frame: Frame, d: Definition, point: Point) -> None:
    condition = TRUE if d.where is TRUE else frame.evaluate([d.where], point)[0]
    inner = frame if condition is TRUE else frame.nested()
    value, *where = inner.evaluate([d.value, *d.index], point)
    store = Store(d.func, inner.address(d.func, where), value, d.combine)
    if frame.lowering.visible(d.func) and not d.combine:
        if part := _assigned_part(d):
            store = replace(store, part=part)
        if inner is not frame and not (point or value.args or inner.statements):
            store = replace(store, is_erratic=is_harmless(d.index, Facts()) or None)
    inner.add(store)
    if inner is not frame:
        frame.add_if(condition, inner)


def _assigned_part(d: Definition) -> Op | None:
    """REAL or IMAG, if the Definition keeps the other, as `z.real = x` does."""
    if is_op(d.value, "complex"):
        for kept, name, other in zip(d.value.args, ("real", "imag"), (IMAG, REAL), strict=True):
            if is_op(kept, name) and kept.args[0] is read(d.func, d.index):
                return other
    return None
