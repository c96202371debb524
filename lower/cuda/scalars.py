"""Evaluating expressions on the host. An INDEX value is a Python int, which is much the faster."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeAlias

from tracer.ir import ops
from tracer.ir.expr import BOOL, INDEX, Apply, Const, Expr, Poly, Sym
from tracer.ir.rewrite import postorder

Evaluator: TypeAlias = Callable[[dict[Sym, Any]], tuple[Any, ...]]

_PLAIN = (INDEX, BOOL)
_ON_PLAIN_VALUES = {
    "minimum": "{0} if {0} < {1} else {1}",
    "maximum": "{0} if {0} > {1} else {1}",
    "quotient": "{0} // {1} if {1} > 0 else {0}",
    "nonnegative": "{0} >= 0",
    "logical_and": "bool({0} and {1})",
    "logical_or": "bool({0} or {1})",
    "logical_not": "not {0}",
    "where": "{1} if {0} else {2}",
    "bitwise_or": "{0} | {1}",
}
# The operators of NumPy's scalars give the bits of its ufuncs, in a twentieth of the time.
_ON_FLOATS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
}


def plain(value: Any, e: Expr) -> Any:
    """A value of this expression's dtype, in the form in which it is kept."""
    if type(value) is not e.dtype.type:
        value = e.dtype.type(value)
    return int(value) if e.dtype == INDEX else bool(value) if e.dtype == BOOL else value


@lru_cache(maxsize=4096)
def evaluator(*roots: Expr) -> Evaluator:
    """A function of the values of Syms. Call it with floating-point errors ignored."""
    names: dict[Expr, str] = {}
    scope: dict[str, Any] = {}
    lines = ["def evaluate(values):"]
    for e in postorder(roots):
        name = names[e] = f"v{len(names)}"
        if isinstance(e, Const):
            scope[name] = plain(e.value, e)
            continue
        if isinstance(e, Poly):
            terms = ("*".join([str(c), *map(names.__getitem__, atoms)]) for atoms, c in e.terms)
            text = f"({' + '.join(terms)} + {2**63}) % {2**64} - {2**63}"
        elif not isinstance(e, Apply):
            scope[f"_{name}"], text = e, f"values[_{name}]"
        elif e.args[0].dtype in _PLAIN and e.op.name in _ON_PLAIN_VALUES:
            text = _ON_PLAIN_VALUES[e.op.name].format(*map(names.__getitem__, e.args))
        elif e.dtype.kind == "f" and e.op.name in _ON_FLOATS:
            text = _ON_FLOATS[e.op.name].format(*map(names.__getitem__, e.args))
        elif e.op is ops.CAST and e.dtype.kind == e.args[0].dtype.kind == "f":
            scope[f"_{name}"], text = e.dtype.type, f"_{name}({names[e.args[0]]})"
        else:
            scope[f"_{name}"] = partial(_by_numpy, e)
            text = f"_{name}({', '.join(map(names.__getitem__, e.args))})"
        lines.append(f"{name} = {text}")
    lines.append(f"return ({''.join(f'{names[root]}, ' for root in roots)})")
    exec("\n    ".join(lines), scope)
    function: Evaluator = scope["evaluate"]
    return function


def _by_numpy(e: Apply, *values: Any) -> Any:
    operands = [a.dtype.type(value) for a, value in zip(e.args, values, strict=True)]
    try:
        return plain(ops.evaluate(e.op, operands, e.dtype)[()], e)
    except ValueError:  # a negative power of an integer: a Check keeps it from being used
        return 0
