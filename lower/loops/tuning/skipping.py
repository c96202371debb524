"""Skipping the steps of a loop nest that would change nothing.

Code that iterates on an active set spends most turns on elements that are already done, and a
search has only its first hit to record.
"""

from __future__ import annotations

from lower.analysis.accesses import exprs_in
from lower.analysis.cost import arithmetic
from lower.analysis.masks import given
from lower.layout.register import RegisterLayout
from lower.layout.searches import sought
from lower.layout.tensors import Nest
from lower.loops.frames import Frame
from lower.loops.ir import Combine
from lower.loops.position import Body, Position
from tracer.ir import ops
from tracer.ir.expr import BOOL, FALSE, TRUE, Expr, Read, Sym, any_of, const, is_op, read
from tracer.ir.program import Block, Definition, Label, Leave, Scope, Statement
from tracer.ir.records import record
from tracer.ir.walk import escapes

_LEAST_COST = 20  # about that of a mispredicted branch


def activity_mask(definitions: tuple[Definition, ...]) -> Expr | None:
    """A mask outside which the whole nest changes nothing."""
    first = definitions[0]
    blended = first.where is TRUE and is_op(first.value, "where")
    mask = first.value.args[0] if blended else first.where
    # A reduction stores nothing, so a step that it skips leaves the memory of its terms alone.
    spares_memory = all(d.combine and d.value.dtype.itemsize >= 4 for d in definitions)
    is_costly = spares_memory or arithmetic(exprs_in(definitions)) >= _LEAST_COST
    if not isinstance(mask, Read) or not is_costly:
        return None
    outside = given({mask: FALSE})

    def does_nothing(d: Definition) -> bool:
        if d.combine:
            unchanged: Expr = const(ops.identity(d.combine, d.func.dtype), d.func.dtype)
        else:
            unchanged = outside(read(d.func, d.index))
        return outside(d.where) is FALSE or outside(d.value) is unchanged

    return mask if all(map(does_nothing, definitions)) else None


def run_if_any(frame: Frame, at: Position, mask: Expr, body: Body) -> None:
    active = any_of(*[frame.evaluate([mask], point)[0] for _, point in at.slots()])
    frame.add(Combine(busy := Sym("busy", BOOL), ops.OPS["logical_or"], active, at.tile.lanes - 1))
    body(inner := frame.nested(), at)
    frame.add_if(busy, inner)


@record(frozen=True)
class Search:
    hit: Expr
    label: Label

    def step(self, frame: Frame, at: Position, body: Body) -> None:
        def settle(inner: Frame, at: Position) -> None:
            body(inner, at)
            inner.add(Leave(self.label))

        run_if_any(frame, at, self.hit, settle)

    def with_exit(self, block: Block) -> list[Statement]:
        """A hit ends the whole steps only: a border comes after them, but may lie before."""
        return [Scope(self.label, (s,)) if escapes(s) else s for s in block]


def find_search(nest: Nest, tile: RegisterLayout) -> Search | None:
    """Only if the tile lies along one row: other rows may have yet to find theirs."""
    if tile.lanes == 1 or (hit := sought(nest)) is None:
        return None
    is_one_row = tile.shape[nest.axes.index(nest.reduced[0])] == tile.lanes * tile.slots
    return Search(hit, Label("search")) if is_one_row else None
