"""Finding a mask outside which a whole loop nest changes nothing.

Code that iterates on an active set spends most turns on elements that are already done.
"""

from __future__ import annotations

from lower.schedule.accesses import exprs_in
from lower.schedule.cost import arithmetic
from tracer.ir import ops
from tracer.ir.expr import BOOL, FALSE, TRUE, Apply, Expr, Read, const, is_op, read
from tracer.ir.program import Definition
from tracer.ir.rewrite import rewriter

_LEAST_COST = 20  # about that of a mispredicted branch


def activity_mask(definitions: tuple[Definition, ...]) -> Expr | None:
    first = definitions[0]
    blended = first.where is TRUE and is_op(first.value, "where")
    mask = first.value.args[0] if blended else first.where
    if not isinstance(mask, Read) or arithmetic(exprs_in(definitions)) < _LEAST_COST:
        return None

    def rule(e: Expr) -> Expr:
        joins = isinstance(e, Apply) and e.op.name in ("logical_and", "bitwise_and")
        return FALSE if e is mask or (joins and e.dtype == BOOL and FALSE in e.args) else e

    outside = rewriter(rule, lambda e: mask.func in e.funcs)

    def does_nothing(d: Definition) -> bool:
        if d.combine:
            unchanged: Expr = const(ops.identity(d.combine, d.func.dtype), d.func.dtype)
        else:
            unchanged = outside(read(d.func, d.index))
        return outside(d.where) is FALSE or outside(d.value) is unchanged

    return mask if all(map(does_nothing, definitions)) else None
