"""Evaluating expressions on the host. An INDEX value is a Python int, which is much the faster."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from tracer.ir import ops
from tracer.ir.expr import BOOL, INDEX, Apply, Const, Expr, Poly
from tracer.ir.rewrite import postorder

_ON_PLAIN_VALUES: dict[str, Callable[..., Any]] = {
    "minimum": min,
    "maximum": max,
    "quotient": lambda a, b: a // max(b, 1),
    "nonnegative": lambda a: a >= 0,
    "logical_and": lambda a, b: bool(a and b),
    "logical_or": lambda a, b: bool(a or b),
    "logical_not": lambda a: not a,
    "where": lambda condition, a, b: a if condition else b,
}
_PLAIN = (INDEX, BOOL)


def plain(value: Any, e: Expr) -> Any:
    """A value of this expression's dtype, in the form in which it is kept."""
    value = e.dtype.type(value)
    return value.item() if e.dtype in _PLAIN else value


class Scalars:
    """The values of Syms. Call it with floating-point errors ignored."""

    def __init__(self) -> None:
        self.values: dict[Expr, Any] = {}
        self._orders: dict[Expr, list[Expr]] = {}

    def __call__(self, root: Expr) -> Any:
        values = self.values
        if not root.args and root in values:
            return values[root]
        if root not in self._orders:
            self._orders[root] = postorder([root], lambda e: e.args or isinstance(e, Const))
        for e in self._orders[root]:
            values[e] = self._compute(e)
        return values[root]

    def _compute(self, e: Expr) -> Any:
        values = self.values
        if isinstance(e, Const):
            return plain(e.value, e)
        if isinstance(e, Poly):
            total = sum([prod([values[a] for a in atoms], start=c) for atoms, c in e.terms])
            return (total + 2**63) % 2**64 - 2**63
        assert isinstance(e, Apply)
        if e.args[0].dtype in _PLAIN and (quick := _ON_PLAIN_VALUES.get(e.op.name)):
            return quick(*[values[a] for a in e.args])
        try:
            result = ops.evaluate(e.op, [a.dtype.type(values[a]) for a in e.args], e.dtype)[()]
        except ValueError:  # a negative power of an integer: a Check keeps it from being used
            result = 0
        return plain(result, e)
