"""Bounding the temporaries of a loop that became an axis, by taking its turns in strips.

Most of them are inlined or shrink to a tile, so it is known only after scheduling which loops need
this. The program is then scheduled again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field, replace
from typing import TypeAlias

from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Expr, Func, Role, Sym
from tracer.ir.program import Allocate, Block, For, Let, Parallel
from tracer.ir.records import record
from tracer.ir.walk import Renamer, blocks_of

# Passes make new Funcs of a temporary, but keep these.
_Likeness: TypeAlias = tuple[str, tuple[Expr, ...]]


@record(frozen=True)
class Widenings:
    """Loops are known by their counters."""

    in_strips: frozenset[Sym] = frozenset()
    _loops: dict[_Likeness, set[Sym]] = field(default_factory=dict)

    def note(self, loop: Sym, old: Func, new: Func) -> None:
        """A large temporary has gained the loop's axis."""
        inner = self._loops.get((old.name, old.extents), ())
        self._loops.setdefault((new.name, new.extents), set()).update((loop, *inner))

    def unbounded(self, block: Block) -> frozenset[Sym]:
        """The loops with a temporary that the scheduled block still keeps for all turns."""
        found: set[Sym] = set()
        for s in block if self._loops else ():
            if isinstance(s, Allocate):
                found.update(self._loops.get((s.func.name, s.func.extents), ()))
            elif not isinstance(s, Parallel):
                found.update(*map(self.unbounded, blocks_of(s)))
        return frozenset(found)


def in_strips(loop: For, turns: Expr, facts: Facts, change: Callable[[For, Facts], Block]) -> Block:
    """The loop, so many turns at a time, with `change` applied to the loop over one strip."""
    size, length, strip = Sym("strip_size"), Sym("length"), Sym("strip")
    count, start, line = Sym("strips", role=Role.TILE_COUNT), index.mul(strip, size), loop.line
    # The extents of a temporary may follow the counter too.
    moved = Renamer(lambda e: index.add(e, start) if e is loop.var else e)
    inner = replace(loop, extent=length, body=moved.block(loop.body))
    body = (
        Let(length, index.minimum(index.sub(loop.extent, start), size), line=line),
        *change(inner, facts.assuming(index.at_least(length, 1))),
    )
    return (
        Let(size, index.maximum(turns, 1), line=line),
        Let(count, index.ceil_quotient(index.maximum(loop.extent, 0), size), line=line),
        For(strip, count, body, line=line),
    )
