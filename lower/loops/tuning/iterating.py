"""Iterating on the points of one step in registers, until their part of a mask is empty.

`finish_tiles` has shown that any part of the points may leave the loop when it is done.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import accesses, exprs_in
from lower.analysis.cost import arithmetic
from lower.analysis.effects import bound_in, effects
from lower.analysis.masks import ExitWhenDone
from lower.loops.frames import Frame, Point, mask_bits
from lower.loops.ir import Assign, Combine, Poll, Register, Store
from lower.loops.position import Position
from tracer.ir import index, ops
from tracer.ir.expr import (
    BOOL,
    FALSE,
    TRUE,
    Expr,
    Func,
    Read,
    Sym,
    any_of,
    choose,
    const,
    negation,
    read,
    where,
)
from tracer.ir.program import Allocate, Definition, For, If, Let, Realize, Scope, Statement, While
from tracer.ir.records import record
from tracer.ir.rewrite import reads_in

_SLIGHT_TURNS = 1 << 10  # which leave the looks for signals to the loop over tiles


@record(frozen=True)
class Iteration:
    scope: Scope
    loop: For | While
    nest: Realize  # the one whose layout they all follow
    elements: list[Expr]  # a Read of each Func that changes, at the point of the domain

    def step(self, frame: Frame, at: Position) -> None:
        loop, inner = self.loop, bound_in((self.loop,))
        points = [point for _, point in at.slots()]
        bits = mask_bits(BOOL, exprs_in(self.nest.definitions))
        state = [_State(frame, self.elements, inner, point, bits) for point in points]
        nests = [s for s in loop.body if isinstance(s, Realize)]
        roots = exprs_in(d for s in nests for d in s.definitions if d.where is TRUE)
        for e in frame.lowering.certain(roots):
            is_fixed = inner.isdisjoint(e.free) and effects(loop).writes.isdisjoint(e.funcs)
            if isinstance(e, Read) and is_fixed and e.funcs == {e.func}:
                for point in points:
                    frame.evaluate([e], point)
        turn = frame.nested()
        if isinstance(loop, While) or (index.static(loop.extent) or _SLIGHT_TURNS) >= _SLIGHT_TURNS:
            turn.add(Poll(index.of(arithmetic(roots) * at.tile.lanes * len(points))))
        for s in loop.body:
            if isinstance(s, Realize):
                _run(s, turn, state, at)
            elif isinstance(s, Let):
                turn.add(replace(s, value=turn.evaluate([s.value], {})[0]))
            elif isinstance(s, If):
                turn.add(s)
        frame.add(replace(self.scope, body=(replace(loop, body=turn.block),)))
        for own in state:
            own.store(frame)


def find_iteration(s: Statement) -> Iteration | None:
    if not (isinstance(s, Scope) and isinstance(s.label, ExitWhenDone) and len(s.body) == 1):
        return None
    (loop,) = s.body
    if not isinstance(loop, For | While):
        return None
    nests = [t for t in loop.body if isinstance(t, Realize)]
    others = (t for t in loop.body if not isinstance(t, Realize | Allocate | Let))
    changing = {d.func for t in nests for d in t.definitions if not d.combine}
    elements = {
        read(a.func, a.index): None for t in nests for a in accesses(t) if a.func in changing
    }
    is_alike = len({t.domain for t in nests}) == 1 and len(elements) == len(changing)
    if not is_alike or [*map(type, others)] != [If]:
        return None
    heaviest = max(nests, key=lambda t: arithmetic(exprs_in(t.definitions)))
    return Iteration(s, loop, heaviest, list(elements))


class _State:
    """The changing elements at one slot's points."""

    def __init__(
        self, frame: Frame, elements: list[Expr], inner: set[Sym | Func], point: Point, bits: int
    ) -> None:
        self.point, self.bits = point, bits
        self.values: dict[Expr, Register] = {}
        self.assigned: dict[Expr, Register] = {}  # where the caller would see a needless store
        self.lasting = [e for e in reads_in(elements) if e.func not in inner]
        for e in reads_in(elements):
            first = frame.evaluate([e], point)[0] if e in self.lasting else const(0, e.dtype)
            self.values[e] = self.register(frame, first)
            if frame.lowering.visible(e.func):
                self.assigned[e] = self.register(frame, FALSE)

    def register(self, frame: Frame, first: Expr) -> Register:
        register = Register("element", first.dtype, True, self.bits * (first.dtype == BOOL))
        frame.add(Assign(register, first))
        return register

    def fetch(self, frame: Frame) -> None:
        for e, register in self.values.items():
            frame.remember(e, self.point, frame.fetch(register))

    def assign(self, frame: Frame, d: Definition) -> None:
        element = read(d.func, d.index)
        (mask,) = frame.evaluate([d.where], self.point)
        (value,) = frame.evaluate([choose(d.where, d.value, const(0, d.func.dtype))], self.point)
        frame.add(
            Assign(self.values[element], where(mask, value, frame.fetch(self.values[element])))
        )
        if register := self.assigned.get(element):
            frame.add(Assign(register, any_of(frame.fetch(register), mask)))

    def store(self, frame: Frame) -> None:
        for e in self.lasting:
            inner = frame.nested()
            address = inner.address(e.func, inner.evaluate([*e.args], self.point))
            inner.add(Store(e.func, address, inner.fetch(self.values[e])))
            frame.add_if(frame.fetch(self.assigned[e]) if e in self.assigned else TRUE, inner)


def _run(s: Realize, turn: Frame, state: list[_State], at: Position) -> None:
    frame, terms = turn.nested(), []
    for own in state:
        own.fetch(frame)
        for d in s.definitions:
            if d.combine:
                terms.append(frame.evaluate([d.value], own.point)[0])
            else:
                own.assign(frame, d)
    turn.add(*frame.statements)
    for d in (d for d in s.definitions if d.combine):
        # A Register leaves idle lanes as they are, so those never count as busy.
        polarity = negation if d.initial is TRUE else any_of
        lanes = state[0].register(turn, FALSE)
        turn.add(Assign(lanes, any_of(*map(polarity, terms))))
        busy = Sym("busy", BOOL)
        turn.add(Combine(busy, ops.OPS["logical_or"], turn.fetch(lanes), at.tile.lanes - 1))
        turn.remember(read(d.func), {}, polarity(busy))
