"""Expressions as source. What the host can compute arrives as an argument."""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce

from lower.cuda.emit.code import (
    F32,
    F64,
    I32,
    I64,
    Code,
    Number,
    Value,
    from_parts,
    literal,
    part_count,
    part_dtype,
)
from lower.cuda.emit.operations import operate
from lower.cuda.plan import Argument
from lower.cuda.ranges import LIMIT, Ranges
from tracer.ir import index, ops
from tracer.ir.expr import INDEX, Apply, Const, DType, Expr, Poly, Sym, cast, is_op
from tracer.ir.rewrite import postorder

_MAX_COMPUTED_ARGUMENTS = 200  # a kernel's arguments must fit in 4 KiB


class Values:
    """With `narrow`, positions are int32, and `ranges` gathers what the host must check for that.

    Integers that come from memory or from the user's arithmetic always keep their own width.
    """

    def __init__(self, code: Code, on_host: Collection[Sym], narrow: bool) -> None:
        self.code, self.on_host = code, frozenset(on_host)
        self.position: DType = I32 if narrow else I64
        self.arguments: dict[Argument, Value] = {}
        self.ranges = Ranges()
        self._named: dict[Expr, Expr] = {}

    def bind(self, sym: Sym, value: Number) -> None:
        self.code.known[sym] = value

    def bind_counter(self, sym: Sym, value: Value, extent: Expr) -> None:
        self.bind(sym, value)
        if value.dtype == I32:
            self.ranges.count(sym, extent)

    def let(self, sym: Sym, e: Expr) -> None:
        self.bind(sym, value := self.held(e))
        self._named[sym] = e
        if self._is_narrow(e, value):
            self.ranges.name(sym, e)

    def scalar(self, e: Expr) -> Value:
        """An INDEX value may be an int32."""
        value = self.held(e)
        assert isinstance(value, Value)
        return value

    def exact(self, e: Expr) -> Number:
        return self.scalar(e).to(I64) if e.dtype == INDEX else self.held(e)

    def held(self, root: Expr) -> Number:
        known = self.code.known

        def is_new(e: Expr) -> bool:
            if e not in known and self._is_argument(e):
                with self.code.at_entry():
                    self.code.known[e] = self._argument(e)
            return e not in known

        for e in postorder([root], is_new):
            known[e] = value = self._compute(e)
            if e.args and self._is_narrow(e, value):
                self.ranges.check(e)
        result: Number = known[root]
        return result

    @staticmethod
    def _is_narrow(e: Expr, value: Number) -> bool:
        return e.dtype == INDEX and isinstance(value, Value) and value.dtype == I32

    def _is_argument(self, e: Expr) -> bool:
        room = not e.args or len(self.arguments) < _MAX_COMPUTED_ARGUMENTS
        return room and not isinstance(e, Const) and e.free <= self.on_host

    def _argument(self, e: Expr) -> Number:
        held = self.position if e.dtype == INDEX else part_dtype(e.dtype)
        passed = held if held.kind == "f" else I64 if held.itemsize == 8 else I32
        if self.position == I32 and e.dtype == INDEX:
            self.ranges.given.append(e)
        parts = []
        for part in range(part_count(e.dtype)):
            self.arguments[Argument(e, part, passed.name)] = value = self.code.fresh(passed, "a")
            parts.append(value.to(held))
        return from_parts(parts)

    def _integer(self, number: int) -> Value:
        return self.code.constant(number, self.position if abs(number) < LIMIT else I64)

    def _compute(self, e: Expr) -> Number:
        if isinstance(e, Const):
            return self._integer(int(e.value)) if e.dtype == INDEX else literal(self.code, e)
        if isinstance(e, Poly):
            return self._polynomial(e)
        assert isinstance(e, Apply), f"{e!r} is not in scope"
        if mean := self._mean(e):
            return mean
        operands = [self.code.known[a] for a in e.args]
        positions = [k for k, a in enumerate(e.args) if a.dtype == INDEX]
        narrow = all(operands[k].dtype == I32 for k in positions)
        to_float = e.op is ops.CAST and e.dtype.kind == "f"
        if not (narrow and (e.op.narrows or to_float)):
            operands = [x.to(I64) if k in positions else x for k, x in enumerate(operands)]
        return operate(e.op, operands, [a.dtype for a in e.args], e.dtype)

    def _mean(self, e: Apply) -> Value | None:
        """NumPy divides a float32 sum by its count in float64.

        Dividing in float32 gives the same bits if the count is exact there, so below 2**24.
        """

        def meaning(e: Expr) -> Expr:
            return self._named.get(e, e)

        ratio = meaning(e.args[0])
        if not (
            self.position == I32
            and e.op is ops.CAST
            and e.dtype == F32
            and ratio.dtype == F64
            and is_op(ratio, "divide")
        ):
            return None
        total, count = map(meaning, ratio.args)
        if not (is_op(total, "cast") and total.args[0].dtype == F32 and count.free <= self.on_host):
            return None
        if is_op(count, "cast") and count.args[0].dtype == INDEX:
            self.ranges.given.append(index.mul(count.args[0], 2**31 // 2**24))
        elif not (isinstance(count, Const) and abs(count.value) < 2**24 and count.value % 1 == 0):
            return None
        return self.scalar(total.args[0]) / self.scalar(cast(count, F32))

    def _polynomial(self, e: Poly) -> Value:
        """Sums and products may wrap on the way: it is enough that the result fits."""
        # What the host knows is added last, so that addresses in one array share the rest.
        by_own: dict[tuple[Expr, ...], index.Terms] = {}
        for atoms, coefficient in e.terms:
            given = () if e.free <= self.on_host else [a for a in atoms if a.free <= self.on_host]
            own = tuple(a for a in atoms if a not in given)
            by_own.setdefault(own, {})[tuple(given)] = coefficient
        products = []
        for own in sorted(by_own, key=lambda own: (not own, [a.serial for a in own])):
            scale = index.from_terms(by_own[own])
            factors = own if own and scale is index.ONE else (*own, scale)
            products.append([self.scalar(x) for x in factors])
        width = I32 if all(x.dtype == I32 for factors in products for x in factors) else I64
        terms = [reduce(Value.__mul__, [x.to(width) for x in factors]) for factors in products]
        return reduce(Value.__add__, terms)
