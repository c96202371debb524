"""The Dask graph of a pass."""

from __future__ import annotations

import itertools
import math
import operator
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.blockwise import blockwise
from dask.highlevelgraph import HighLevelGraph
from dask.layers import ArraySliceDep
from dask.task_spec import DataNode, Task, TaskRef

from accel.dask import tasks
from accel.dask.cuts import Cuts, CutStage
from accel.dask.passes import Pass, Window
from accel.dask.tasks import Box, Layout, Step
from tracer.ir.expr import Func

Key: TypeAlias = tuple[Any, ...]
Position: TypeAlias = tuple[int, ...]
_FAN_IN = 8  # of a reduction's tree


def cuts_of(array: Any) -> tuple[Cuts, ...]:
    """Empty chunks repeat a cut."""
    return tuple((0, *itertools.accumulate(map(int, sizes))) for sizes in array.chunks)


def distinct_cuts(array: Any) -> tuple[Cuts, ...]:
    return tuple(tuple(dict.fromkeys(cuts)) for cuts in cuts_of(array))


def operand(sweep: Pass, window: Window, array: Any) -> tasks.Operand:
    cuts = cuts_of(array)
    follows = tuple(_followed_axis(sweep, window, dim, cuts[dim]) for dim in window.bounds)
    is_aligned = None not in follows and not any(0 in sizes for sizes in array.chunks)
    shape = tuple(c[-1] for c in cuts)
    return tasks.Operand(array.dtype, shape, tuple(window.bounds), follows, is_aligned)


def _followed_axis(sweep: Pass, window: Window, dim: int, cuts: Cuts) -> int | None:
    """The axis of the grid along which the window lies within the task's own block, if any."""
    axes, _ = window.anchors[dim]
    if len(axes) != 1 or sweep.grid[axis := axes[0][0]] != cuts:
        return None
    start, stop = window.bounds[dim]
    shape = [-1 if k == axis else 1 for k in range(len(sweep.grid))]
    inside = (start >= np.reshape(cuts[:-1], shape)) & (stop <= np.reshape(cuts[1:], shape))
    return axis if inside.all() else None


def add_pass(
    sweep: Pass, step: Step, operands: Sequence[tasks.Operand], arrays: Mapping[Func, Any]
) -> dict[Func, Any]:
    """The roots, as Dask arrays."""
    sources = [arrays[window.func] for window in sweep.windows]
    token = tokenize(step, sweep.grid, [source.name for source in sources])
    name = f"{step.__name__}-{token}"
    # The keys of a pass with one root that needs no tree are those of the root's own array.
    first = sweep.roots[0]
    is_final = len(sweep.roots) == 1 and not first.is_partial
    axes = _axes_of(first) if is_final else list(range(len(sweep.grid)))
    if all(given.is_aligned for given in operands):
        layer = _aligned(name, sweep, step, operands, sources, axes)
    else:
        layer = _overlapping(name, sweep, step, sources, axes)
    graph = HighLevelGraph.from_collections(name, layer, sources)
    if is_final:
        return {first.stage.func: _array(graph, name, first)}
    return {root.stage.func: _extract(graph, name, sweep, root) for root in sweep.roots}


def _axes_of(root: CutStage) -> list[int | None]:
    """For each dimension, its axis of the grid."""
    cut = root.cut_axes
    return [cut.index(axis) if axis in cut else None for axis in root.stage.point]


def _key(name: str, position: Position, axes: Sequence[int | None]) -> Key:
    return name, *(0 if axis is None else position[axis] for axis in axes)


def _positions(sweep: Pass) -> Iterator[Position]:
    return itertools.product(*(range(len(cuts) - 1) for cuts in sweep.grid))


def _sizes(cuts: Cuts) -> tuple[int, ...]:
    return tuple(stop - start for start, stop in itertools.pairwise(cuts))


def _array(graph: HighLevelGraph, name: str, root: CutStage) -> Any:
    chunks = tuple(_sizes(root.cuts[axis]) for axis in root.stage.point)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), root.stage.func.dtype))


def _aligned(
    name: str,
    sweep: Pass,
    step: Step,
    operands: Sequence[tasks.Operand],
    sources: Sequence[Any],
    axes: Sequence[int | None],
) -> Any:
    """A blockwise layer, which Dask can fuse with its neighbours and need not spell out."""
    labels = [f"whole{dim}" if axis is None else f"cut{axis}" for dim, axis in enumerate(axes)]
    grid = [f"cut{axis}" for axis in range(len(sweep.grid))]
    pairs: list[Any] = [ArraySliceDep(tuple(map(_sizes, sweep.grid))), grid] if grid else [(), None]
    for given, source in zip(operands, sources, strict=True):
        followed = dict(zip(given.cut, given.follows, strict=True))
        # A dimension of one block is broadcast along any label.
        spare = labels[0] if labels else "reduced"
        dims = range(source.ndim)
        pairs += [source.name, [f"cut{followed[d]}" if d in followed else spare for d in dims]]
    return blockwise(
        step,
        name,
        labels,
        *pairs,
        numblocks={source.name: source.numblocks for source in sources},
        new_axes={label: 1 for label in labels if label not in grid},
    )


def _overlapping(
    name: str, sweep: Pass, step: Step, sources: Sequence[Any], axes: Sequence[int | None]
) -> dict[Key, Any]:
    layer: dict[Key, Any] = {}
    shape = [len(cuts) - 1 for cuts in sweep.grid]
    bounds = [
        {dim: [np.broadcast_to(end, shape) for end in ends] for dim, ends in window.bounds.items()}
        for window in sweep.windows
    ]
    all_cuts = [cuts_of(source) for source in sources]
    for position in _positions(sweep):
        windows, keys = [], []
        for source, cuts, ends in zip(sources, all_cuts, bounds, strict=True):
            whole = [slice(0, int(extent)) for extent in source.shape]
            for dim, (starts, stops) in ends.items():
                start, stop = int(starts[position]), int(stops[position])
                whole[dim] = slice(start, max(start, stop))
            box, places = tuple(whole), []
            for block, at in _blocks_in(box, cuts):
                key, part = (source.name, *block), tasks.intersection(box, at)
                if 2 * _volume(part) < _volume(at):
                    halo = (f"halo-{name}", len(layer))
                    arguments = (DataNode(None, value) for value in (at, part, source.dtype))
                    layer[halo] = Task(halo, tasks.cut_out, TaskRef(key), *arguments)
                    key, at = halo, part
                keys.append(TaskRef(key))
                places.append(at)
            windows.append((box, places))
        chunk = _box(position, sweep.grid)
        key = _key(name, position, axes)
        layer[key] = Task(key, step.from_pieces, Layout(chunk, windows), *keys)
    return layer


def _box(position: Position, cuts: Sequence[Cuts]) -> Box:
    return tuple(slice(c[k], c[k + 1]) for k, c in zip(position, cuts, strict=True))


def _volume(box: Box) -> int:
    return math.prod(part.stop - part.start for part in box)


def _blocks_in(box: Box, cuts: Sequence[Cuts]) -> Iterator[tuple[Position, Box]]:
    if _volume(box):
        pairs = zip(box, cuts, strict=True)
        ranges = [range(bisect_right(c, p.start) - 1, bisect_left(c, p.stop)) for p, c in pairs]
        for block in itertools.product(*ranges):
            if _volume(at := _box(block, cuts)):
                yield block, at


def _extract(graph: HighLevelGraph, source: str, sweep: Pass, root: CutStage) -> Any:
    """One root's array, from tasks that give several roots or give partial results."""
    number, axes = sweep.roots.index(root), _axes_of(root)
    label, _, token = source.rpartition("-")
    name = f"{label}-{'tree' if root.is_partial else 'result'}-{tokenize(token, number, axes)}"
    layer: dict[Key, Any] = {}
    parts: defaultdict[Key, list[Key]] = defaultdict(list)
    for position in _positions(sweep):
        final, key = _key(name, position, axes), (source, *position)
        if sweep.roots[1:]:
            picked = (f"part-{name}", *position) if root.is_partial else final
            layer[picked] = Task(picked, operator.getitem, TaskRef(key), number)
            key = picked
        parts[final].append(key)
    if root.is_partial and (reduction := root.stage.reduction):
        how = reduction.combine.function, DataNode(None, root.stage.quiet)
        for final, keys in parts.items():
            while len(keys) > _FAN_IN:
                groups = [keys[k : k + _FAN_IN] for k in range(0, len(keys), _FAN_IN)]
                keys = [(f"branch-{name}", len(layer) + k) for k in range(len(groups))]
                for key, group in zip(keys, groups, strict=True):
                    layer[key] = Task(key, tasks.combine, *how, *map(TaskRef, group))
            layer[final] = Task(final, tasks.combine, *how, *map(TaskRef, keys))
    layers = {**graph.layers, name: layer}
    return _array(HighLevelGraph(layers, {**graph.dependencies, name: {source}}), name, root)
