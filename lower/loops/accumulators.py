"""The registers in which a loop nest's reductions run, and how they end in a store."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from lower.analysis.accesses import may_regroup, narrow_term
from lower.analysis.products import product_of
from lower.layout.register import RegisterLayout
from lower.layout.tensors import Nest
from lower.loops.frames import Frame, Point
from lower.loops.ir import Assign, Combine, Register, Store
from lower.loops.position import Position
from lower.loops.tuning.tails import can_repeat
from tracer.ir import index, ops
from tracer.ir.expr import (
    BOOL,
    INDEX,
    TRUE,
    DType,
    Expr,
    Role,
    Sym,
    any_of,
    apply,
    cast,
    choose,
    const,
    is_op,
    where,
)
from tracer.ir.program import Definition, If
from tracer.ir.records import record

# A sum is taken in blocks, so its error grows with the block and not with the whole length.
SUM_BLOCK_STEPS = 32
_RUNNING = {"e": np.dtype("f4")}
_TOTAL = {"e": np.dtype("f8"), "f": np.dtype("f8"), "F": np.dtype("c16")}


@record(frozen=True)
class _Registers:
    """Those of one reduction, for the elements in one slot of its result."""

    which: int  # of the nest's Definitions
    running: dict[tuple[int, ...], Register]  # by offsets along the reduced axes
    total: Register | None  # of the finished blocks of a sum that is taken in blocks
    before: Expr | None  # the element's value, if the reduction started from that


class Accumulators:
    """Those of all the reductions in a nest, for one tile of the axes that it keeps."""

    def __init__(self, nest: Nest, tile: RegisterLayout, on_gpu: bool) -> None:
        self.nest, self.tile, self.on_gpu = nest, tile, on_gpu
        self._by_slot: dict[tuple[int, ...], list[_Registers]] = {}
        self._steps: Register | None = None  # taken since the last block ended

    def start(self, frame: Frame, at: Position, reductions: list[int]) -> None:
        """`reductions` are positions among the nest's Definitions."""
        self._by_slot = {
            tuple(offsets.values()): [self._start(frame, at, k, point) for k in reductions]
            for offsets, point in at.slots()
        }
        self._steps = None
        loops = [v for v in self.nest.reduced if index.static(self.nest.extents[v]) != at.size(v)]
        if self.in_blocks and loops[1:]:  # short rows share a block
            self._steps = Register("steps", INDEX, varying=False)
            frame.add(Assign(self._steps, index.ZERO))

    @property
    def in_blocks(self) -> list[_Registers]:
        return [a for group in self._by_slot.values() for a in group if a.total]

    def add(self, frame: Frame, at: Position, which: int, d: Definition) -> None:
        assert d.combine is not None
        neutral = const(ops.identity(d.combine, d.func.dtype), d.func.dtype)
        # The tile's Definition decides, since the interior's may have been simplified.
        narrow = narrow_term(self.nest.statement.definitions[which]) is not None
        at_edge = not at.edges.isdisjoint(self.nest.reduced)
        term = choose(d.where, d.value, neutral)
        is_plain = (
            may_regroup(d) and term.args and term.args[0].dtype.kind == "f" and not self.on_gpu
        )
        for offsets, point in at.slots():
            (value,) = frame.evaluate([term], point)
            kept = tuple(n for var, n in offsets.items() if var not in self.nest.reduced)
            (own,) = (a for a in self._by_slot[kept] if a.which == which)
            register = own.running[tuple(offsets[var] for var in self.nest.reduced)]
            if narrow and own.total and at_edge:  # edges may outlast a block
                register = own.total
            elif narrow and is_op(value, "cast") and value.args[0].dtype.itemsize == 1:
                value = value.args[0]
            if at.fresh is not TRUE and not can_repeat(d):
                nothing = const(ops.identity(d.combine, value.dtype), value.dtype)
                value = where(frame.evaluate([at.fresh], point)[0], value, nothing)
            operands = (frame.fetch(register), cast(value, register.dtype))
            if d.combine.name == "maximum" and is_op(term, "absolute") and is_plain:
                frame.add(Assign(register, _larger_size(*operands)))
            elif d.is_dot and is_op(value, "multiply") and value.dtype.kind in "fc":
                frame.add(Assign(register, _fused(value.args[0], value.args[1], operands[0])))
            else:
                frame.add(Assign(register, apply(d.combine, operands, register.dtype)))

    def end_block(self, frame: Frame, steps: Expr) -> None:
        """Empty the running sums into their totals, unless the block has room for more steps."""
        is_full: Expr = TRUE
        if self._steps:
            count = index.add(frame.fetch(self._steps), steps)
            is_full = index.at_least(count, SUM_BLOCK_STEPS)
            frame.add(Assign(self._steps, where(is_full, index.ZERO, count)))
        inner = frame.nested()
        for a in self.in_blocks:
            self._fold(inner, a, restart=True)
        frame.add_if(is_full, inner)

    def finish(self, frame: Frame, at: Position) -> None:
        for offsets, point in at.slots():
            for a in self._by_slot[tuple(offsets.values())]:
                self._finish(frame, a, self.nest.statement.definitions[a.which], point)

    def _start(self, frame: Frame, at: Position, which: int, point: Point) -> _Registers:
        d = self.nest.statement.definitions[which]
        assert d.combine is not None
        dtype, varying = d.func.dtype, self.tile.lanes > 1
        terms = index.static(index.mul(*[self.nest.extents[var] for var in self.nest.reduced]))
        is_long = terms is None or terms > 2 * SUM_BLOCK_STEPS
        if d.is_dot and not self.on_gpu and product_of(self.nest.statement):
            is_long = False  # a panel is a block already
        if d.func.role is Role.PARTIAL_RESULTS and d.initial is None and self.nest.large[1:]:
            is_long &= len(self.nest.reduced) > 1  # and so are the few rows of a tile in a run
        sums = d.combine.name == "add" and dtype.kind in "fc" and may_regroup(d) and is_long

        def register(dtype: DType) -> Register:
            assert d.combine is not None
            new = Register("accumulator", dtype, varying)
            frame.add(Assign(new, const(ops.identity(d.combine, dtype), dtype)))
            return new

        opened = replace(at, origins=dict.fromkeys(self.nest.reduced, index.ZERO))
        slots = [tuple(offsets[var] for var in self.nest.reduced) for offsets, _ in opened.slots()]
        wide = dtype if d.in_order else _RUNNING.get(dtype.char, dtype)
        if (term := narrow_term(d)) and may_regroup(d) and not self.on_gpu:
            sums, wide = True, np.dtype(np.int8 if term.dtype.kind == "b" else np.int16)
        running = {slot: register(wide) for slot in slots}
        before = None if may_regroup(d) else _value_before(frame, d, point)
        if before:
            frame.add(Assign(running[slots[0]], cast(before, wide)))
        # A GPU's float64 is slow, and each of its many lanes has few blocks to add up.
        totals = _RUNNING if self.on_gpu else _TOTAL
        total = register(totals.get(dtype.char, dtype)) if sums else None
        return _Registers(which, running, total, before)

    def _fold(self, frame: Frame, a: _Registers, restart: bool = False) -> Expr:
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

    def _finish(self, frame: Frame, a: _Registers, d: Definition, point: Point) -> None:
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
        before = a.before or _value_before(frame, d, point)
        if may_regroup(d):
            value = apply(d.combine, (cast(before, value.dtype), value), value.dtype)
        address = frame.address(d.func, frame.evaluate(list(d.index), point))
        store = Store(d.func, address, value := cast(value, d.func.dtype))
        # With no term under its mask the element was not assigned, and another thread may own it.
        is_shared = d.initial is None and frame.lowering.visible(d.func)
        frame.add(If(_differ(value, before), (store,)) if is_shared else store)


def _fused(x: Expr, y: Expr, total: Expr) -> Expr:
    """`x * y + total`, with no product rounded by itself."""
    if total.dtype.kind == "f":
        return apply(ops.MULTIPLY_ADD, (x, y, total), total.dtype)
    (a, b), (c, d), (real, imag) = map(_parts, (x, y, total))
    real = _fused(apply(ops.OPS["negative"], (b,), b.dtype), d, _fused(a, c, real))
    return apply(ops.COMPLEX, (real, _fused(b, c, _fused(a, d, imag))), total.dtype)


def _parts(z: Expr) -> list[Expr]:
    return [apply(op, (z,), np.finfo(z.dtype).dtype) for op in (ops.REAL, ops.IMAG)]


def _larger_size(a: Expr, b: Expr) -> Expr:
    """The bits of floats without a sign order as they do, with NaN above and -inf below."""
    bits = np.dtype(f"i{a.dtype.itemsize}")
    if a.dtype.char not in "fd":
        return apply(ops.OPS["maximum"], (a, b), a.dtype)
    larger = apply(ops.OPS["maximum"], [apply(ops.BITCAST, (e,), bits) for e in (a, b)], bits)
    return apply(ops.BITCAST, (larger,), a.dtype)


def _differ(a: Expr, b: Expr) -> Expr:
    """In any bit."""
    if a.dtype.kind == "c":
        return any_of(*map(_differ, _parts(a), _parts(b)))
    if a.dtype.kind == "f":
        a, b = (apply(ops.BITCAST, (e,), np.dtype(f"i{e.dtype.itemsize}")) for e in (a, b))
    return apply(ops.OPS["not_equal"], (a, b), BOOL)


def _value_before(frame: Frame, d: Definition, point: Point) -> Expr:
    return d.initial or frame.load(d.func, frame.address(d.func, frame.evaluate([*d.index], point)))
