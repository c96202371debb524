"""Turning expressions into loads and branches, in a block that is being built."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from functools import cached_property
from operator import attrgetter
from typing import TypeAlias

import numpy as np

from lower.loops.ir import Assign, Fetch, Load, Register
from tracer.ir import index
from tracer.ir.expr import (
    CHOOSES,
    FALSE,
    TRUE,
    Choose,
    Const,
    DType,
    Expr,
    Func,
    Read,
    Sym,
    const,
    negation,
)
from tracer.ir.program import Block, If, Statement
from tracer.ir.records import record
from tracer.ir.rewrite import nearest, postorder, rebuild

# Where each axis of a domain stands, in terms of loop counters and the lane.
Point: TypeAlias = Mapping[Sym, Expr]
_Key: TypeAlias = tuple[Expr, tuple[Expr, ...]]


@record
class Lowering:
    """What all the blocks of one statement share."""

    strides: Callable[[Func], tuple[Expr, ...]]
    line: int
    visible: Callable[[Func], bool] = lambda func: False  # to the caller
    _certain: dict[tuple[Expr, ...], list[Expr]] = field(default_factory=dict)

    @cached_property
    def lane(self) -> Sym:
        return Sym("lane")

    def certain(self, roots: Iterable[Expr]) -> list[Expr]:
        """The nodes that are evaluated whichever way each Choose goes, operands first."""
        if (roots := tuple(roots)) not in self._certain:
            self._certain[roots] = self._find_certain(roots)
        return self._certain[roots]

    def _find_certain(self, roots: tuple[Expr, ...]) -> list[Expr]:
        if not any(e.traits & CHOOSES for e in roots):
            return [e for e in postorder(roots) if e.args or e.funcs]
        order: list[Expr] = []
        seen: set[Expr] = set()
        stack = [(root, False) for root in reversed(roots)]
        while stack:
            e, expanded = stack.pop()
            if expanded:
                if isinstance(e, Choose):
                    both = (self._certain_in(e.args[1]) & self._certain_in(e.args[2])) - seen
                    order += sorted(both, key=attrgetter("serial"))  # operands are older
                    seen |= both
                order.append(e)
            elif e not in seen and (e.args or isinstance(e, Read)):
                seen.add(e)
                below = e.args[:1] if isinstance(e, Choose) else e.args
                stack += [(e, True), *[(a, False) for a in reversed(below)]]
        return order

    def _certain_in(self, arm: Expr) -> set[Expr]:
        # Inner arms first, so that a long chain of them costs no recursion.
        for e in postorder([arm], lambda e: e.traits & CHOOSES and (e,) not in self._certain):
            for inner in e.args[1:] if type(e) is Choose else ():
                self.certain([inner])
        return set(self.certain([arm]))


class Frame:
    """A block of loop IR, and the values that are available in it."""

    def __init__(self, lowering: Lowering, values: dict[_Key, Expr] | None = None) -> None:
        self.lowering = lowering
        self.statements: list[Statement] = []
        self._values = values or {}

    def nested(self) -> Frame:
        return Frame(self.lowering, dict(self._values))

    @property
    def block(self) -> Block:
        return tuple(self.statements)

    def add(self, *statements: Statement) -> None:
        self.statements += statements

    def add_if(self, condition: Expr, body: Frame) -> None:
        if condition is TRUE:
            self.add(*body.statements)
        elif condition is not FALSE and body.statements:
            self.add(If(condition, body.block))

    def fetch(self, register: Register) -> Sym:
        self.add(Fetch(sym := Sym(register.name, register.dtype), register))
        return sym

    def load(self, func: Func, address: Expr) -> Sym:
        self.add(Load(sym := Sym(func.name, func.dtype), func, address))
        return sym

    def address(self, func: Func, point: Iterable[Expr]) -> Expr:
        return index.address(tuple(point), self.lowering.strides(func))

    def remember(self, e: Expr, point: Point, value: Expr) -> None:
        self._values[e, _place(e, point)] = value

    def recall(self, e: Expr, point: Point) -> Expr | None:
        if isinstance(e, Sym):
            return point.get(e, e)
        return e if isinstance(e, Const) else self._values.get((e, _place(e, point)))

    def evaluate(self, roots: list[Expr], point: Point) -> list[Expr]:
        """The values of some expressions at a point, as expressions that read no memory."""
        certain: set[Expr] | None = None
        known, ready = self._values, dict[Expr, Expr](point.items())
        places: dict[frozenset[Sym], tuple[Expr, ...]] = {}  # of the axes among these Syms
        stack = roots[::-1]
        while stack:
            if (e := stack.pop()) in ready:
                continue
            if not (needs := e.args) and not e.funcs:
                ready[e] = e
                continue
            if (place := places.get(e.free)) is None:
                place = places[e.free] = _place(e, point)
            if (value := known.get(key := (e, place))) is None:
                if type(e) is Choose:
                    condition, needs = ready.get(e.args[0]), e.args[:1]
                    if type(condition) is Const:
                        needs = (e.args[1 if condition is TRUE else 2],)
                    elif condition is not None:
                        # What is needed in any case is computed once, ahead of the branch.
                        certain = certain or set(self.lowering.certain(roots))
                        below = nearest(e.args[1:], certain, lambda a: not self.recall(a, point))
                        needs = tuple(below)
                depth, args = len(stack), []
                for a in needs:
                    if a in ready:
                        args.append(ready[a])
                    elif a.args or a.funcs:
                        stack.insert(depth, a)
                    else:
                        args.append(ready.setdefault(a, a))
                if len(stack) > depth:
                    stack.insert(depth, e)
                    continue
                value = known[key] = self._lower(e, args, point, ready)
            ready[e] = value
        return [*map(ready.__getitem__, roots)]

    def _lower(self, e: Expr, args: list[Expr], point: Point, ready: Mapping[Expr, Expr]) -> Expr:
        if type(e) is Read:
            return self.load(e.func, self.address(e.func, args))
        if type(e) is not Choose:
            return rebuild(e, args)
        condition = ready[e.args[0]]
        return args[0] if type(condition) is Const else self._branch(e, condition, point)

    def _branch(self, e: Choose, condition: Expr, point: Point) -> Expr:
        varies = any(self.lowering.lane in at.free for var, at in point.items() if var in e.free)
        result = Register("chosen", e.dtype, varies, mask_bits(e.dtype, [e.args[1]]))
        arms = [(condition, e.args[1]), (negation(condition), e.args[2])]
        if self.recall(e.args[2], point) is not None:
            arms.reverse()
        if (ready := self.recall(arms[0][1], point)) is not None:
            self.add(Assign(result, ready))
            del arms[0]
        elif varies:
            self.add(Assign(result, const(0, e.dtype)))
        blocks = []
        for _, arm in arms:
            inner = self.nested()
            inner.add(Assign(result, inner.evaluate([arm], point)[0]))
            blocks.append(inner.block)
        self.add(If(arms[0][0], *blocks))
        return self.fetch(result)


def _place(e: Expr, point: Point) -> tuple[Expr, ...]:
    """The part of a point on which an expression depends."""
    if e.free.issuperset(point):
        return tuple(point.values())
    return tuple(map(point.__getitem__, filter(e.free.__contains__, point)))


def mask_bits(dtype: DType, roots: Iterable[Expr]) -> int:
    """For a Register of booleans that goes with these expressions."""
    floats = (
        e.dtype for e in postorder(roots if dtype.kind == "b" else ()) if e.dtype.kind in "fc"
    )
    return max((max(np.finfo(dtype).bits, 32) for dtype in floats), default=0)
