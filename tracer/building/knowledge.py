"""What a trace knows about values that it does not have, and what it asks of later calls.

A *hint* is this call's value of a parameter. Hints steer tracing but never reach the program:
whatever is concluded from one is recorded as a requirement, which each later call must meet.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from tracer.ir import index, ops
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TRUE,
    Apply,
    Choose,
    Const,
    DType,
    Expr,
    Poly,
    Sym,
    apply,
    conjuncts,
    const,
    is_op,
    negation,
)
from tracer.ir.index import Index
from tracer.ir.rewrite import postorder, substituter
from tracer.traces.trace import Answers


class Knowledge:
    """Three ways to ask about a condition, from the least specialising to the most:
    `prove`, `ensure` and `decide`."""

    def __init__(self) -> None:
        self.parameters: list[Sym] = []
        self.facts = Facts()  # in terms of `resolve`d expressions
        self.counters: dict[Sym, Expr] = {}  # of the open loops, outermost first, with extents
        self.replaced: dict[Sym, Expr] = {}  # parameters that equal an expression of the others
        self.resolve: Callable[[Expr], Expr] = substituter({})
        self.elastic: set[Expr] = set()  # run-time extents that are meant to be 1 at times
        self.mask_counts: set[Expr] = set()  # extents that count the true elements of a mask
        self._required: list[Expr] = []
        self._demanded: list[Expr] = []
        self._assumed: list[Expr] = []
        self._hints: dict[Expr, Any] = {}
        self._hinted: set[Sym] = set()
        self._asked: dict[Expr, None] = {}  # of `hint`

    def parameter(self, name: str, value: Any, dtype: DType = INDEX) -> Sym:
        """A new parameter that has `value` in this call. Some guard must bind it."""
        sym = Sym(name, dtype)
        self.parameters.append(sym)
        self._hinted.add(sym)
        self._hints[sym] = dtype.type(value)
        return sym

    def is_fixed(self, e: Expr) -> bool:
        """Whether the parameters alone determine `e`."""
        return not e.funcs and e.free <= self._hinted

    def hint(self, e: Expr) -> Any:
        """This call's value as a NumPy scalar; None unless the parameters determine it."""
        if self.is_fixed(e):
            self._asked[e] = None
        return self.estimate(e)

    def estimate(self, e: Expr) -> Any:
        """Like `hint`, for a purpose that has no say in the program."""
        if not self.is_fixed(e):
            return None
        hints = self._hints
        if e in hints:
            return hints[e]
        for node in postorder((e,), lambda node: node not in hints):
            hints[node] = _evaluate(node, [hints[a] for a in node.args])
        return hints[e]

    def happen_to_agree(self, a: Index, b: Index) -> bool:
        """Whether they are equal in this call. A stored trace serves more calls if tracing has
        asked that, and not what each of them is.
        """
        return bool(self.hint(index.at_least(a, b)) and self.hint(index.at_least(b, a)))

    @property
    def example(self) -> tuple[Any, ...]:
        """The parameters of this call. To look at them all is not to ask about any."""
        return tuple(self._hints[sym] for sym in self.parameters)

    def answers(self) -> Answers:
        """All that tracing has learned or required of this call's parameters."""
        hinted = [(e, self._hints[e]) for e in self._asked if e.free]
        return (*hinted, *((condition, True) for condition in self.requirements()))

    @classmethod
    def of_call(cls, parameters: Mapping[Sym, Any]) -> Knowledge:
        """For hints alone."""
        knowledge = cls()
        knowledge._hinted.update(parameters)
        knowledge._hints.update(parameters.items())
        return knowledge

    def simplify(self, e: Expr) -> Expr:
        return self.facts.simplify(self.resolve(e))

    def prove(self, condition: Expr) -> bool | None:
        """Whether the condition holds here, by what is known already; None if that is open."""
        if isinstance(condition, Const):
            return condition is TRUE
        return self.facts.decide(self.resolve(condition))

    def at_most_one(self, extent: Expr) -> bool:
        """Whether an axis is known to have no second element, so that it broadcasts."""
        extent = self.resolve(extent)
        if self.is_fixed(extent) and self.hint(index.less(1, extent)):
            return False
        nested = any(atom.args for atom in extent.args) or isinstance(extent, Apply)
        return self.facts.at_least(1, self.facts.simplify(extent) if nested else extent)

    def ensure(self, condition: Expr) -> bool:
        """Try to make the condition hold here, with requirements that this call meets.

        One that involves loop counters is required at their worst values. False promises nothing.
        """
        if isinstance(condition, Const):
            return condition is TRUE
        needed = []
        for part in conjuncts(self.simplify(condition)):
            if is_op(part, "nonnegative") and not self.is_fixed(part):
                least = self._over_all_turns(part.args[0])
                part = FALSE if least is None else self.simplify(index.at_least(least, 0))
            if not self.hint(part):
                return False
            needed.append(part)
        self.require(*needed)
        return True

    def decide(self, condition: Expr) -> bool | None:
        """Settle the condition either way, with requirements if need be; None if it varies."""
        if self.ensure(condition):
            return True
        if is_op(condition, "nonnegative"):
            return False if self.ensure(index.less(condition.args[0], 0)) else None
        return False if self.ensure(negation(condition)) else None

    def require(self, *conditions: Expr) -> None:
        """Ask of every call that these conditions on the parameters hold. This call meets them."""
        parts = [part for c in conditions for part in conjuncts(self.resolve(c))]
        self._required += parts
        self.facts = self.facts.assuming(*parts)

    def demand(self, condition: Expr) -> None:
        """Like `require`, for a condition from which nothing needs to be proved."""
        self._demanded.append(condition)

    def assume(self, *conditions: Expr) -> None:
        """Take conditions as true for the rest of the current block."""
        parts = [p for c in conditions for p in conjuncts(self.resolve(c)) if p is not FALSE]
        self._assumed += parts
        self.facts = self.facts.assuming(*parts)

    @contextmanager
    def ranging(self, extents: dict[Sym, Expr]) -> Iterator[None]:
        """Reason about Syms that take each value from 0 up to an extent, as loop counters do."""
        outer, mark = self.counters, self._mark()
        self.counters = outer | extents
        for counter, extent in extents.items():
            self.assume(index.within(counter, 0, extent), index.at_least(extent, 1))
        try:
            yield
        finally:
            self.counters = outer
            self._forget(mark)

    def equate(self, a: Index, b: Index) -> bool:
        """Like `ensure(a == b)`, and the finished program has one expression for both if it can."""
        if a is b:
            return True
        gap = self.simplify(index.sub(a, b))
        if isinstance(gap, Const):
            return gap is index.ZERO
        if not self.is_fixed(gap):
            return self.ensure(index.equal(gap, 0))
        if not self.happen_to_agree(gap, 0):
            return False
        for sym in sorted(gap.free, key=lambda s: -s.serial):
            slope, rest = index.split(gap, sym)
            if (sign := index.static(slope)) in (1, -1) and sym not in rest.free:
                self._replace(sym, index.mul(rest, -sign))
                return True
        self.require(index.equal(gap, 0))
        return True

    def specialise(self, e: Expr) -> Any:
        """The value of an integer or a bool, which later calls must repeat; None if it varies."""
        e = self.simplify(e)
        value = self.hint(e)
        if value is None:
            return None
        if e.dtype == INDEX:
            self.equate(e, int(value))
        else:
            self.require(apply(ops.OPS["equal"], (e, const(value, e.dtype)), BOOL))
        return value.item()

    def requirements(self) -> tuple[Expr, ...]:
        asked = map(self.resolve, (*self._required, *self._demanded))
        equalities = [index.equal(sym, value) for sym, value in self.replaced.items()]
        parts = (p for c in (*asked, *equalities) for p in conjuncts(c))
        return tuple(dict.fromkeys(parts))

    def _mark(self) -> tuple[Facts, int, int, int]:
        return self.facts, len(self._assumed), len(self._required), len(self.replaced)

    def _forget(self, mark: tuple[Facts, int, int, int]) -> None:
        """Drop what was assumed since the mark. Requirements hold everywhere, so they stay."""
        facts, assumed, required, replaced = mark
        del self._assumed[assumed:]
        if replaced == len(self.replaced):
            self.facts = facts.assuming(*self._required[required:])
        else:
            self._restate()

    def _replace(self, sym: Sym, value: Expr) -> None:
        change = substituter({sym: value})
        moved = {sym, *(old for old, e in self.replaced.items() if sym in e.free)}
        self.replaced = {old: change(e) for old, e in self.replaced.items()} | {sym: value}
        self.resolve = substituter(self.replaced)
        stale = [c for c in (*self._required, *self._assumed) if not moved.isdisjoint(c.free)]
        self.facts = self.facts.assuming(*(c for c in map(self.resolve, stale) if c is not FALSE))

    def _restate(self) -> None:
        known = map(self.resolve, (*self._required, *self._assumed))
        self.facts = Facts().assuming(*(c for c in known if c is not FALSE))

    def _over_all_turns(self, e: Expr) -> Expr | None:
        """A lower bound of `e` that mentions no loop counter."""
        bound: Expr | None = e
        for counter, extent in reversed(self.counters.items()):
            if bound is not None:
                bound = self._bound(bound, counter, self.resolve(index.sub(extent, 1)), False)
        return bound

    def _bound(self, e: Expr, counter: Sym, last: Expr, upper: bool) -> Expr | None:
        """A bound of `e` for `0 <= counter <= last`."""
        if counter not in e.free:
            return e
        if e is counter:
            return last if upper else index.ZERO
        if isinstance(e, Poly):
            atom = next(a for a in e.args if counter in a.free)
            slope, rest = index.split(e, atom)
            rising = None if counter in slope.free else self.decide(index.at_least(slope, 0))
            if rising is None:
                return None
            limit = self._bound(atom, counter, last, upper == rising)
            others = self._bound(rest, counter, last, upper)
            return limit and others and index.add(index.mul(slope, limit), others)
        if is_op(e, "quotient") and counter not in e.args[1].free:
            limit = self._bound(e.args[0], counter, last, upper)
            return limit and index.quotient(limit, e.args[1])
        if is_op(e, "minimum") or is_op(e, "maximum"):
            a, b = (self._bound(arg, counter, last, upper) for arg in e.args)
            return a and b and (index.minimum if is_op(e, "minimum") else index.maximum)(a, b)
        return None


def _evaluate(node: Expr, operands: list[Any]) -> Any:
    if isinstance(node, Const):
        return node.value
    if isinstance(node, Choose) and operands[0] is not None:
        return operands[1] if operands[0] else operands[2]
    if any(value is None for value in operands):
        return None
    if isinstance(node, Poly):
        values = dict(zip(node.args, map(int, operands), strict=True))
        total = sum(c * math.prod(values[a] for a in atoms) for atoms, c in node.terms)
        return np.int64(total) if -(2**63) <= total < 2**63 else None
    assert isinstance(node, Apply)
    if node.op is ops.NONNEGATIVE:
        return operands[0] >= 0
    try:
        with np.errstate(all="ignore", divide="raise" if node.dtype == INDEX else "ignore"):
            return ops.evaluate(node.op, operands, node.dtype)[()]
    except (FloatingPointError, ValueError):  # a zero divisor or a negative power of an integer
        return None
