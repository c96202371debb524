"""What every pass is given besides the program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from typing import TYPE_CHECKING

from lower.layout.register import RegisterLayout
from lower.schedule.strips import Widenings
from lower.target import Target
from tracer.ir.program import Realize
from tracer.ir.records import record

if TYPE_CHECKING:
    from lower.grid import Grid
    from lower.notes import Note


@record(frozen=True)
class Options:
    """Overrides for tests and experiments. None of them may change a result beyond regrouping."""

    tile: int | None = None  # the extent of every tile along every tiled axis
    # The layout of a loop nest's stores, with one dimension per axis of its domain; or None.
    pin: Callable[[Realize], RegisterLayout | None] | None = None
    inline: bool = True
    group: bool = True
    large_bytes: int = 32 << 20  # from this size on, a temporary is worth trouble to avoid
    verify: bool = False  # check the program after every pass


@record(frozen=True)
class Context:
    target: Target
    options: Options = Options()
    notes: list[Note] = field(default_factory=list)  # decisions and refusals, for `explain`
    grid: Grid | None = None  # None on a CPU
    widenings: Widenings = field(default_factory=Widenings)
