"""What the user has decided about how a Definition is computed. None of it changes a value."""

from __future__ import annotations

from typing import Any

from tracer.ir.expr import Expr
from tracer.ir.records import record


@record(frozen=True)
class Pin:
    """Choices that the passes must keep. A pinned Func is never inlined.

    Entry k of a tile or a layout is for `axes[k]`. Passes rewrite `axes` like any other expression,
    so each entry finds its axis again after renaming and tiling.
    """

    name: str  # the user's, for messages
    line: int
    axes: tuple[Expr, ...] = ()
    tile: tuple[int | None, ...] = ()  # emptied by the pass that cuts the tiles
    layout: Any = None  # a RegisterLayout
    # In place of a layout. If all lanes are 0, inference chooses them.
    lanes: tuple[int, ...] = ()
    unroll: tuple[int, ...] = ()
    shared: Any = None  # a SharedLayout
    root: bool = False  # computed whole, before anything that reads it


@record(frozen=True)
class Loop:
    """One loop of a nest that was scheduled by hand. Each turn moves an axis by `step` points."""

    name: str
    axis: int  # a position in `Loops.axes`
    step: int = 1
    # The splits that it is inside of. Each is a number, and the points that its loops span.
    splits: tuple[tuple[int, int], ...] = ()
    lanes: int = 0  # 0 leaves them to inference
    unroll: int = 1
    parallel: bool = False
    level: int | None = None  # the Funcs whose `Loops.at` is this are computed in each turn


@record(frozen=True)
class Loops:
    """The loops of one Definition, outermost first.

    Once they are built, none is left here: it then only says to keep the order of the domain.
    """

    axes: tuple[Expr, ...] = ()
    loops: tuple[Loop, ...] = ()
    outer: int = 0  # how many become statements; the rest are the axes of the innermost Realize
    at: int | None = None  # the level at which its Func is computed; None at the root
