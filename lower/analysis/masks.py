"""What an expression comes to where some of its masks are known."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from tracer.ir.expr import BOOL, Apply, Const, Expr, all_of, any_of, apply
from tracer.ir.ops import USUALLY
from tracer.ir.program import Label
from tracer.ir.records import record
from tracer.ir.rewrite import rewriter

_JOINS = {"logical_and": all_of, "bitwise_and": all_of, "logical_or": any_of, "bitwise_or": any_of}


@record(frozen=True, eq=False)
class ExitWhenDone(Label):
    """Of a light loop over whole arrays, which any of its points may leave once they are done."""


def usually(condition: Expr) -> Expr:
    """For a Choose whose other arm is right in any case. Vectors then branch, and need no mask."""
    return apply(USUALLY, (condition,), BOOL)


def given(known: Mapping[Expr, Expr]) -> Callable[[Expr], Expr]:
    """A function that puts in the known values, and settles the masks that those decide."""

    def rule(e: Expr) -> Expr:
        joins = isinstance(e, Apply) and e.args[0].dtype == BOOL and _JOINS.get(e.op.name)
        if joins and any(isinstance(a, Const) for a in e.args):
            e = joins(*e.args)
        return known.get(e, e)

    return rewriter(rule)
