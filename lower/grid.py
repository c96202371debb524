"""The decisions that a GPU makes differently. The passes themselves are the same for it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from lower.layout.register import RegisterLayout
from lower.layout.state import Layouts
from lower.layout.tensors import Nest
from lower.schedule.nests import GroupNest
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.records import record


@record(frozen=True)
class Grid:
    """A target on which a tile is a block of threads, and a lane is one of them."""

    # From a group's nests, the extents of its tiled axes and its scratch Funcs.
    tile_sizes: Callable[[Sequence[GroupNest], dict[Sym, Expr], Collection[Func]], dict[Sym, Expr]]
    recurrence_points: int  # in one tile of the axes across a recurrence
    seed_tile: Callable[[Nest, Sym | None, Layouts], RegisterLayout]
    # The same tile with its lanes along this axis, if it is one that can be turned.
    turned: Callable[[RegisterLayout, int], RegisterLayout | None]
    row_bytes: int  # the rows of a scratch tile are padded to an odd multiple of this
    max_lanes: int
