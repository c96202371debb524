"""Reductions that the first hit settles: `any`, `all`, and the position in `argmax`."""

from __future__ import annotations

from lower.analysis.safety import is_quiet
from lower.layout.tensors import Nest
from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, TRUE, Expr, const, is_op, negation


def sought(nest: Nest) -> Expr | None:
    """The condition whose first occurrence along the innermost axis decides the whole nest."""
    d, *others = nest.statement.definitions
    if others or not d.combine or d.where is not TRUE or nest.reduced != nest.order[-1:]:
        return None
    (along,) = nest.reduced
    if nest.conditional or along not in nest.large or not is_quiet(d.value, along):
        return None
    if d.combine.name in ("logical_or", "logical_and") and d.value.dtype == BOOL:
        return d.value if d.combine.name == "logical_or" else negation(d.value)
    if d.combine.name != "minimum" or d.value.dtype != INDEX or not is_op(d.value, "where"):
        return None
    found, position, otherwise = d.value.args
    rises = not position.funcs and index.slope(position, along) is index.ONE
    return found if rises and otherwise is const(ops.identity(d.combine, INDEX), INDEX) else None
