"""Whether to write code for the very length of a short axis."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.building.builder import current
from tracer.ir import index
from tracer.ir.expr import Expr

_MANY = 64  # fewer items do not repay such code


def short_length(extent: Expr, longest: int) -> int | None:
    """Compile for this very length, if it is short and has not varied."""
    builder = current()
    hint = builder.hint(extent := builder.simplify(extent))
    if hint is None or not 2 <= hint <= longest:
        return None
    is_open = index.static(extent) is None
    if is_open and builder.history.varies(("short length", builder.line, repr(extent)), hint):
        return None
    length: int = builder.specialise(extent)
    return length


def are_many(stack: Sequence[Expr]) -> bool:
    """Whether a stack of short items is long. Later calls must agree."""
    return current().decide(index.at_least(index.mul(*stack), _MANY)) is not False
