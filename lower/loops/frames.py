"""Turning expressions into loads and branches, in a block that is being built."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from operator import attrgetter
from typing import TypeAlias

from lower.loops.ir import Assign, Fetch, Load, Register
from tracer.ir import index
from tracer.ir.expr import FALSE, TRUE, Choose, Const, Expr, Func, Read, Sym, const, negation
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
    bypass: Mapping[Func, Expr] = field(default_factory=dict)  # for the Stores to each
    visible: Callable[[Func], bool] = lambda func: False  # to the caller
    lane: Sym = field(default_factory=lambda: Sym("lane"))
    _certain: dict[Expr, frozenset[Expr]] = field(default_factory=dict)

    def certain(self, roots: Iterable[Expr]) -> list[Expr]:
        """The nodes that are evaluated whichever way each Choose goes, operands first."""
        order: list[Expr] = []
        seen: set[Expr] = set()
        stack = [(root, False) for root in reversed(list(roots))]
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

    def _certain_in(self, arm: Expr) -> frozenset[Expr]:
        if arm not in self._certain:
            # Inner arms first, so that a long chain of them costs no recursion.
            for e in postorder([arm], lambda e: e not in self._certain):
                if isinstance(e, Choose):
                    for inner in e.args[1:]:
                        if inner not in self._certain:
                            self._certain[inner] = frozenset(self.certain([inner]))
            self._certain[arm] = frozenset(self.certain([arm]))
        return self._certain[arm]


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
        return index.address(list(point), self.lowering.strides(func))

    def remember(self, e: Expr, point: Point, value: Expr) -> None:
        self._values[_key(e, point)] = value

    def recall(self, e: Expr, point: Point) -> Expr | None:
        if isinstance(e, Sym):
            return point.get(e, e)
        return e if isinstance(e, Const) else self._values.get(_key(e, point))

    def evaluate(self, roots: list[Expr], point: Point) -> list[Expr]:
        """The values of some expressions at a point, as expressions that read no memory."""
        certain: set[Expr] | None = None
        ready: dict[Expr, Expr] = {}  # what `recall` has found, which is slower to ask
        stack = list(reversed(roots))
        while stack:
            e = stack[-1]
            if (value := ready.get(e) or self.recall(e, point)) is not None:
                ready[stack.pop()] = value
                continue
            needs: Iterable[Expr] = e.args
            if isinstance(e, Choose):
                condition = ready.get(e.args[0])
                needs = e.args[:1]
                if isinstance(condition, Const):
                    needs = [e.args[1 if condition is TRUE else 2]]
                elif condition is not None:
                    # What is needed in any case is computed once, ahead of the branch.
                    certain = certain or set(self.lowering.certain(roots))
                    needs = nearest(e.args[1:], certain, lambda a: self.recall(a, point) is None)
            if missing := [a for a in needs if a not in ready]:
                stack += reversed(missing)
            else:
                ready[stack.pop()] = value = self._lower(e, point, ready)
                self.remember(e, point, value)
        return [ready[e] for e in roots]

    def _lower(self, e: Expr, point: Point, ready: Mapping[Expr, Expr]) -> Expr:
        if isinstance(e, Choose):
            condition = ready[e.args[0]]
            if isinstance(condition, Const):
                return ready[e.args[1 if condition is TRUE else 2]]
            return self._branch(e, condition, point)
        args = [ready[a] for a in e.args]
        if isinstance(e, Read):
            return self.load(e.func, self.address(e.func, args))
        return rebuild(e, args)

    def _branch(self, e: Choose, condition: Expr, point: Point) -> Expr:
        varies = any(self.lowering.lane in at.free for var, at in point.items() if var in e.free)
        result = Register("chosen", e.dtype, varies)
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


def _key(e: Expr, point: Point) -> _Key:
    return e, tuple(map(point.__getitem__, filter(e.free.__contains__, point)))
