"""How a row ends when it is no whole number of tiles. A mask can cost as much as the whole row."""

from __future__ import annotations

from enum import Enum, auto

from lower.analysis.accesses import accesses, exprs_in, may_regroup
from lower.analysis.cost import arithmetic
from lower.loops.position import Position
from lower.target import Target
from tracer.ir.expr import Apply, Sym
from tracer.ir.program import Definition
from tracer.ir.rewrite import postorder

_MOST_SCALAR_COST = 24


class Tail(Enum):
    MASKED = auto()
    OVERLAP = auto()  # the last tile moves back to end with the row; masks serve the borders
    OVERLAP_AND_SCALARS = auto()  # the borders go one element at a time


def may_overlap(at: Position, var: Sym) -> bool:
    """Whether the points along an axis that is not reduced can be computed a second time."""
    nest = at.nest
    starts_afresh = all(d.initial is not None for d in at.definitions if d.combine)
    return var not in nest.reduced and starts_afresh and _is_repeatable(at)


def choose_tail(at: Position, var: Sym, target: Target, is_innermost: bool) -> Tail:
    nest, found = at.nest, accesses(at.nest.statement)
    if nest.reduced and var not in nest.reduced:
        return Tail.OVERLAP if may_overlap(at, var) else Tail.MASKED
    if not _is_repeatable(at):
        return Tail.MASKED
    narrowest = min((a.func.dtype.itemsize for a in found if var in a.free), default=4)
    masks_are_slow = not target.has_masks and (narrowest < 4 or not target.has("avx"))
    is_row = is_innermost and not at.pending and at.width(var) == at.tile.lanes > 1
    if combining := [d for d in at.definitions if d.combine]:
        terms = exprs_in(combining)
        counts = is_row and var in nest.reduced and all(map(may_regroup, combining))
        has_calls = any(isinstance(e, Apply) and e.op.routine for e in postorder(terms))
        many_tails = (masks_are_slow or has_calls) and len(nest.large) > 1
        cheap = all(can_repeat(d) or (many_tails and _is_sum(d)) for d in combining)
        return Tail.OVERLAP if counts and cheap else Tail.MASKED
    is_short = arithmetic(exprs_in(at.definitions)) <= _MOST_SCALAR_COST
    return Tail.OVERLAP_AND_SCALARS if is_row and masks_are_slow and is_short else Tail.OVERLAP


def _is_repeatable(at: Position) -> bool:
    nest, found = at.nest, accesses(at.nest.statement)
    in_place = {a.func for a in found if a.writes} & {a.func for a in found if not a.writes}
    return not (at.edges or nest.scatters or nest.is_ordered or in_place)


def can_repeat(d: Definition) -> bool:
    """Whether a reduction may take a term twice. A sum has to leave the second out."""
    return d.combine is not None and d.combine.idempotent


def _is_sum(d: Definition) -> bool:
    return d.combine is not None and d.combine.name == "add"
