"""What the passes decided and refused, for `explain` and ACCEL_DEBUG.

A note only refers to what the pass had at hand. It is put into words when somebody asks.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tracer.ir.expr import Expr, Sym
from tracer.ir.program import Realize
from tracer.ir.records import record


@record(frozen=True, eq=False)
class Remark:
    """What became of one statement or loop."""

    line: int
    text: str
    inside: Sym | None = None  # the counter of a loop, if it holds only for the work in that one
    obstacle: str = ""  # to vectorising the loop, if that is what the text tells of

    def __str__(self) -> str:
        return f"line {self.line}: {self.text}"


@record(frozen=True, eq=False)
class Grouped:
    stages: Sequence[Realize]

    def __str__(self) -> str:
        return f"group of {', '.join(map(_stage, self.stages))}"


@record(frozen=True, eq=False)
class NotMerged:
    first: Realize
    second: Realize
    reason: str

    def __str__(self) -> str:
        return f"not merged: {_stage(self.first)} with {_stage(self.second)}: {self.reason}"


@record(frozen=True, eq=False)
class Tiled:
    """The sizes and extents of the tiled axes, outermost first."""

    line: int
    turn: Sym  # of the Parallel over the tiles
    sizes: Sequence[Expr]
    extents: Sequence[Expr]
    rule: str  # what chose the sizes

    def __str__(self) -> str:
        return f"line {self.line}: {len(self.sizes)}-D tiles ({self.rule})"


Note: TypeAlias = Remark | Grouped | NotMerged | Tiled


def _stage(s: Realize) -> str:
    return f"{s.definitions[0].func.name} (line {s.line})"
