"""Which stages are computed by the same tasks, and which part of each array one task needs.

A pass is one sweep over a grid of chunks, with one task for each. It yields some stages, its roots,
as Dask arrays. Any other stage is computed again by each task that needs it, with a halo. That is
not possible for a reduction across chunks, or for a stage that is read far from the task's own
chunk: those are roots of an earlier pass.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from accel.dask.accesses import Access, Line, Span
from accel.dask.cuts import MAX_HALO, Cuts, CutStage, is_cut
from tracer.ir.analysis.footprints import NO_HALO, Halo, propagate
from tracer.ir.expr import Func, Read, Sym
from tracer.ir.records import record


class Reach(NamedTuple):
    """What a task needs along one axis of a stage: a halo round its chunk, on a grid axis."""

    axis: int
    halo: Halo = NO_HALO


# For the axes of a stage's domain. A task needs all of any axis that is not listed.
Halos: TypeAlias = dict[Sym, Reach]


@record(eq=False)
class Window:
    """A box of an input or of an earlier root. Each task is handed its own."""

    func: Func
    # For each dimension that is cut: [start, stop), as arrays that broadcast to the grid.
    bounds: dict[int, Span]
    # And which axes of the grid its first read follows, from where. Reads nearby share the window.
    anchors: dict[int, tuple[tuple[tuple[int, int], ...], int]]


@record(frozen=True, eq=False)
class Pass:
    grid: tuple[Cuts, ...]
    roots: Sequence[CutStage]
    stages: dict[CutStage, Halos]  # in order, the roots included
    windows: list[Window]
    reads: dict[tuple[CutStage, Read], Window]

    def halo(self, window: Window, dim: int) -> int:
        """By how much, at most, the window is longer than the chunk that it moves with."""
        axes = window.anchors[dim][0] if dim in window.anchors else ()
        if len(axes) != 1:
            return 0
        ((axis, slope),), (start, stop) = axes, window.bounds[dim]
        lengths = np.ix_(*map(np.diff, self.grid))[axis]
        return int(np.max(stop - start - abs(slope) * lengths, initial=0))


def plan_passes(
    stages: dict[Func, CutStage], cuts: Mapping[Func, tuple[Cuts, ...]], wanted: Collection[Func]
) -> list[Pass]:
    """Passes that yield the wanted stages, which no stage reads. Each follows those it reads."""
    live = set(wanted)
    for func, cut in reversed(stages.items()):
        if func in live:
            live.update(access.func for access in cut.accesses)
    stages = {func: cut for func, cut in stages.items() if func in live}
    stored = {*wanted, *(func for func, cut in stages.items() if cut.is_partial)}
    while True:
        count = len(stored)
        swept = [(roots, _halos(roots, stages, stored)) for roots in _siblings(stages, stored)]
        if len(stored) == count:
            return [_with_windows(roots, halos, cuts) for roots, halos in swept]


def _siblings(stages: Mapping[Func, CutStage], stored: set[Func]) -> list[list[CutStage]]:
    """Roots with the same grid, which need the same number of passes before them."""
    depth: dict[Func, int] = {}
    groups: defaultdict[tuple[int, tuple[Cuts, ...]], list[CutStage]] = defaultdict(list)
    for func, cut in stages.items():
        below = [depth[a.func] + (a.func in stored) for a in cut.accesses if a.func in stages]
        depth[func] = max(below, default=0)
        if func in stored:
            groups[depth[func], _grid(cut)].append(cut)
    return [groups[key] for key in sorted(groups, key=lambda key: key[0])]


def _grid(root: CutStage) -> tuple[Cuts, ...]:
    return tuple(root.cuts[axis] for axis in root.cut_axes)


def _halos(
    roots: Sequence[CutStage], stages: dict[Func, CutStage], stored: set[Func]
) -> dict[CutStage, Halos]:
    """Bounds inference, from the roots back. A stage that has no halo is added to `stored`."""

    def cover(cut: CutStage, needs: list[list[Reach | None]]) -> Halos | None:
        if cut in roots:
            return {axis: Reach(k) for k, axis in enumerate(cut.cut_axes)}
        if needs and cut.stage.func not in stored:
            hulls = map(_hull, zip(*needs, strict=True))
            halos = {axis: h for axis, h in zip(cut.stage.point, hulls, strict=True) if h}
            if all(axis in halos for axis in cut.cut_axes):
                return halos
            stored.add(cut.stage.func)
        return None

    def reads(cut: CutStage, halos: Halos) -> list[tuple[CutStage, list[Reach | None]]]:
        own = (access for access in cut.accesses if access.func in stages)
        return [(stages[a.func], [_need(line, cut, halos) for line in a.lines]) for a in own]

    return propagate(stages.values(), cover, reads)


def _need(line: Line | None, reader: CutStage, halos: Halos) -> Reach | None:
    tiled = [(axis, slope) for axis, slope in (line.slopes if line else ()) if axis in halos]
    if line is None or len(tiled) != 1 or tiled[0][1] != 1:
        return None
    axis, halo = halos[tiled[0][0]]
    return Reach(axis, Halo(*line.span(reader.box | {tiled[0][0]: halo})))


def _hull(needs: Sequence[Reach | None]) -> Reach | None:
    known = [need for need in needs if need]
    if len(known) < len(needs) or len({need.axis for need in known}) > 1:
        return None
    halo = Halo.around([need.halo for need in known])
    return Reach(known[0].axis, halo) if halo.width <= 2 * MAX_HALO else None


def _with_windows(
    roots: Sequence[CutStage], stages: dict[CutStage, Halos], cuts: Mapping[Func, tuple[Cuts, ...]]
) -> Pass:
    grid = _grid(roots[0])
    starts, stops = (np.ix_(*[c[part] for c in grid]) for part in (np.s_[:-1], np.s_[1:]))
    computed = {cut.stage.func for cut in stages}
    windows: list[Window] = []
    reads: dict[tuple[CutStage, Read], Window] = {}
    for cut, halos in stages.items():
        box = cut.box
        for axis, (k, halo) in halos.items():
            first, last = starts[k] + halo.low, stops[k] + halo.high - 1
            box[axis] = np.maximum(first, 0), np.minimum(last, box[axis][1])
        for access in cut.accesses:
            if access.func not in computed:
                window = _window_for(access, halos, cuts[access.func], windows)
                reads[cut, access.read] = window
                _widen(window, access, access.narrow(box), cuts[access.func])
    return Pass(grid, roots, stages, windows, reads)


def _window_for(
    access: Access, halos: Halos, cuts: tuple[Cuts, ...], windows: list[Window]
) -> Window:
    anchors = {
        dim: (tuple((halos[a].axis, s) for a, s in line.slopes if a in halos), line.offset)
        for dim, line in enumerate(access.lines)
        if line and is_cut(cuts[dim])
    }
    for window in windows:
        if window.func is access.func and all(
            window.anchors[dim][0] == axes and abs(window.anchors[dim][1] - offset) <= 2 * MAX_HALO
            for dim, (axes, offset) in anchors.items()
        ):
            return window
    windows.append(Window(access.func, {dim: (cuts[dim][-1], 0) for dim in anchors}, anchors))
    return windows[-1]


def _widen(window: Window, access: Access, box: Mapping[Sym, Span], cuts: tuple[Cuts, ...]) -> None:
    """Make it hold what the access reads in the box. It stays empty for a task that reads none."""
    happens: Any = True
    for first, last in box.values():
        happens = happens & (first <= last)
    for dim, (start, stop) in window.bounds.items():
        line = access.lines[dim]
        assert line is not None
        first, last = line.span(box)
        first, end = np.maximum(first, 0), np.minimum(last + 1, cuts[dim][-1])
        window.bounds[dim] = (
            np.where(happens, np.minimum(start, first), start),
            np.where(happens, np.maximum(stop, end), stop),
        )
