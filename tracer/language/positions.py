"""Integer expressions that are used as indices, in the IR's index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from tracer.ir import index
from tracer.ir.analysis.intervals import Interval, interval
from tracer.ir.expr import INDEX, Apply, Const, Expr, Sym, apply, cast, is_op, where
from tracer.ir.ops import OPS
from tracer.ir.rewrite import postorder

_ARITHMETIC: dict[str, Callable[..., Expr]] = {
    "add": index.add,
    "subtract": index.sub,
    "multiply": index.mul,
    "negative": lambda a: index.sub(0, a),
    "absolute": lambda a: index.maximum(index.maximum(a, index.sub(0, a)), 0),
}


def position(
    root: Expr, ranges: Mapping[Sym, Interval], must_fit: Callable[[Interval], None]
) -> Expr:
    """An index with the value of `root`, provided that all that `must_fit` is given fits int32.

    Typed arithmetic wraps, and index arithmetic does not. Whatever has no bounds stays typed.
    """
    found: dict[Expr, Expr] = {}
    for e in postorder([root], lambda e: e.dtype.kind in "iu"):
        found[e] = cast(e, INDEX)
        if not isinstance(e, Apply) or not np.can_cast(e.dtype, INDEX):
            continue
        args = [found.get(a, a) for a in e.args]
        if exact := _never_wrapping(e, args):
            found[e] = exact
        elif e.dtype.kind == "i" and e.dtype.itemsize >= 4 and (exact := _arithmetic(e, args)):
            bounds = [interval(part, ranges) for part in (*args, exact)]
            if all(b.is_bounded for b in bounds):
                found[e] = exact
                for b in bounds:
                    must_fit(b)
    return found[root]


def _never_wrapping(e: Apply, args: list[Expr]) -> Expr | None:
    name = e.op.name
    if name == "cast" and e.args[0].dtype.kind in "iu" and np.can_cast(e.args[0].dtype, e.dtype):
        return args[0]
    if name in ("minimum", "maximum"):
        return (index.minimum if name == "minimum" else index.maximum)(*args)
    if name == "where":
        return where(e.args[0], args[1], args[2])
    if name == "remainder":
        return apply(OPS[name], args, INDEX)
    if name in ("floor_divide", "right_shift") and isinstance(args[1], Const):
        n = int(args[1].value)
        divisor = n if name == "floor_divide" else 2**n if 0 <= n < 31 else 0
        return index.quotient(args[0], divisor) if divisor > 0 else None
    return None


def _arithmetic(e: Apply, args: list[Expr]) -> Expr | None:
    if is_op(e, "cast"):  # of a Var, or of a wider index
        return args[0] if e.args[0].dtype == INDEX else None
    if is_op(e, "left_shift") and isinstance(args[1], Const) and 0 <= args[1].value < 31:
        return index.mul(args[0], 2 ** int(args[1].value))
    return _ARITHMETIC[e.op.name](*args) if e.op.name in _ARITHMETIC else None
