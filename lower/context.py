"""What every pass is given besides the program."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import field
from typing import Any, NamedTuple, TypeAlias

from lower.analysis.widenings import Widenings
from lower.layout.register import RegisterLayout
from lower.notes import Note
from lower.target import Target
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.program import Program, Realize
from tracer.ir.records import record

OUTLINE_FROM = 48  # for a kernel on the CPU


@record(frozen=True)
class Options:
    """Overrides for tests and experiments. None of them may change a result beyond regrouping."""

    tile: int | None = None  # the extent of every tile along every tiled axis
    # The layout of a loop nest's stores, with one dimension per axis of its domain; or None.
    pin: Callable[[Realize], RegisterLayout | None] | None = None
    inline: bool = True
    group: bool = True
    large_bytes: int = 32 << 20  # from this size on, a temporary is worth trouble to avoid
    subroutines: bool = False  # build equal loops once; only the first then has a layout to report
    # Make a procedure of statements that repeat, if that saves compiling so many array statements.
    # With 0, of all that can be; with None, of none.
    outline_from: int | None = None
    verify: bool = False  # check the program after every pass


# Each takes and gives the tracer's IR, so the interpreter can check any of them.
Pass: TypeAlias = "Callable[[Program, Context], Program]"


class TilePlan(NamedTuple):
    sizes: dict[Sym, Expr]
    rule: str  # what chose them, in the words of `explain`
    rings: Mapping[Func, Any] = {}  # if the stages slide over the tile, a row at a time
    run: Expr | None = None  # so many tiles in a row add to the same partial results


@record(frozen=True)
class Machine:
    """A kind of processor: the passes that it runs, and what it chooses where they are shared."""

    passes: tuple[Pass, ...]
    plan_tiles: Callable[..., TilePlan]  # as `sizes.plan_tiles`
    # The points in one tile of the axes across a recurrence. The second is for one that runs along
    # the contiguous axis, on a machine that treats those differently.
    recurrence_points: int
    strided_recurrence_points: int | None
    seed_tile: Callable[..., RegisterLayout]  # as `seeds.seed_tile`
    turn_tile: Callable[..., RegisterLayout | None]  # as `seeds.turn_tile`
    row_bytes: int  # the rows of a scratch tile are padded to an odd multiple of this
    max_lanes: int
    # Otherwise they are those of a vector, and one thread runs each loop and frees its memory.
    lanes_are_threads: bool


@record(frozen=True)
class Context:
    machine: Machine
    target: Target
    options: Options = Options()
    notes: list[Note] = field(default_factory=list)  # decisions and refusals, for `explain`
    widenings: Widenings = field(default_factory=Widenings)
    in_procedure: bool = False
