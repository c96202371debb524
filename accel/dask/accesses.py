"""What a stage reads, in numbers: the lines that its indices follow, and where it follows them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from accel.dask.stages import Numbers, Stage, conditions_of
from tracer.ir import index
from tracer.ir.expr import Choose, Expr, Func, Read, Sym
from tracer.ir.records import record

# The first and last value, as numbers or as arrays with one for each task.
Span: TypeAlias = tuple[Any, Any]
_MAX_CONDITIONS = 64  # different ones for one expression; more are dropped, which reads more


@record(frozen=True)
class Line:
    """`offset + sum(slope * axis)`."""

    slopes: tuple[tuple[Sym, int], ...]
    offset: int

    def span(self, box: Mapping[Sym, Span]) -> Span:
        first = last = self.offset
        for axis, slope in self.slopes:
            low, high = box[axis] if slope > 0 else box[axis][::-1]
            first, last = first + slope * low, last + slope * high
        return first, last


@record(frozen=True)
class Access:
    read: Read
    lines: tuple[Line | None, ...]  # by dimension; None for an index of any other kind
    limits: frozenset[Line]  # of one axis each; the read happens only where none is negative

    @property
    def func(self) -> Func:
        return self.read.func

    def narrow(self, box: Mapping[Sym, Span]) -> dict[Sym, Span]:
        """The part of a box of the stage's domain in which this read may happen."""
        part = dict(box)
        for limit in self.limits:
            ((axis, slope),), (low, high) = limit.slopes, part[limit.slopes[0][0]]
            if slope > 0:
                part[axis] = np.maximum(low, -(limit.offset // slope)), high
            else:
                part[axis] = low, np.minimum(high, limit.offset // -slope)
        return part


def accesses_of(stage: Stage, numbers: Numbers) -> list[Access]:
    def line(e: Expr) -> Line | None:
        terms = dict(index.terms_of(numbers.fold(e)))
        offset = terms.pop((), 0)
        slopes = [(axis, terms.pop((axis,))) for axis in stage.domain if (axis,) in terms]
        return None if terms else Line(tuple(slopes), offset)

    def limits(condition: Expr, holds: bool) -> frozenset[Line]:
        lines = map(line, conditions_of(condition, holds))
        return frozenset(found for found in lines if found and len(found.slopes) == 1)

    found: list[Access] = []
    seen: dict[Expr, set[frozenset[Line]]] = {}
    stack: list[tuple[Expr, frozenset[Line]]] = [(e, frozenset()) for e in stage.exprs]
    while stack:
        e, known = stack.pop()
        earlier = seen.setdefault(e, set())
        known = known if len(earlier) < _MAX_CONDITIONS else frozenset()
        if not e.funcs or any(other <= known for other in earlier):
            continue
        earlier.add(known)
        if isinstance(e, Choose):
            condition, then, otherwise = e.args
            stack.append((otherwise, known | limits(condition, False)))
            stack += [(then, known | limits(condition, True)), (condition, known)]
        else:
            stack += [(operand, known) for operand in reversed(e.args)]
        if isinstance(e, Read):
            found.append(Access(e, tuple(map(line, e.args)), known))
    return found
