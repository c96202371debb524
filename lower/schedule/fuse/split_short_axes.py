"""Giving each plane a Func of its own, in a temporary that is built by planes of a short axis.

    e[i, 0] = a[i]                         e0[i] = a[i]
    e[i, 1] = b[i]                 ->      e1[i] = b[i]
    f[i, k] += e[i, k]                     f[i, 0] += e0[i];  f[i, 1] += e1[i]

Each plane is then a plain producer, which fusion inlines or keeps in a tile.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from lower.analysis.accesses import (
    SHORT,
    accesses,
    extent_of,
    is_scatter,
    large_axes,
    shifted_axis,
    stride_order,
    variables,
)
from lower.analysis.effects import effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place
from lower.context import Context
from lower.notes import Remark
from lower.schedule.passes import on_blocks
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Func
from tracer.ir.program import Allocate, Block, Realize, Statement
from tracer.ir.redirect import Point, Redirect
from tracer.ir.rewrite import reads_in
from tracer.ir.walk import exprs_of, statements_in, with_axes_fixed

_MOST_ADDED = 64  # statements in a block


def _planes_filled(s: Statement) -> list[tuple[Func, int]]:
    """The short dimensions along which a statement fills much of a Func at one index."""
    if not isinstance(s, Realize) or not large_axes(s) or (d := s.definitions[0]).combine:
        return []
    lengths = [index.static(extent) or 0 for extent in d.func.extents]
    fixed = (dim for dim, e in enumerate(d.index) if index.static(e) is not None)
    return [(d.func, dim) for dim in fixed if 2 <= lengths[dim] <= SHORT]


@on_blocks(_planes_filled)
def split_short_axes(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    """A statement that is taken plane by plane may build another temporary that way."""
    most, tried = len(block) + _MOST_ADDED, set[tuple[Func, int]]()
    while found := [axis for axis in _built_by_planes(block, place) if axis not in tried]:
        tried.add(found[0])
        func, dim = found[0]
        parts = [_by_planes(s, func, dim, aliases, place.facts) for s in block]
        if all(parts) and sum(map(len, parts)) <= most:
            line = next(s.line for s in block if func in effects(s).writes)
            context.notes.append(Remark(line, f"{func.name} is split into planes"))
            block = _with_own_planes(tuple(s for part in parts for s in part), func, dim)
    return block


def _built_by_planes(block: Block, place: Place) -> list[tuple[Func, int]]:
    filled: defaultdict[tuple[Func, int], set[object]] = defaultdict(set)
    for s in block:
        for func, dim in _planes_filled(s):
            assert isinstance(s, Realize)
            filled[func, dim].add(s.definitions[0].index[dim])
    private = place.private(block) if filled else set()
    return [
        (func, dim)
        for (func, dim), planes in filled.items()
        if func in private and 2 * len(planes) > (index.static(func.extents[dim]) or 0)
    ]


def _by_planes(s: Statement, func: Func, dim: int, aliases: Aliases, facts: Facts) -> Block:
    """Statements that do the same, and name each plane by a constant. Empty if there are none."""
    if func not in effects(s).funcs:
        return (s,)
    inside = list(statements_in((s,)))
    definitions = [d for t in inside if isinstance(t, Realize) for d in t.definitions]
    places = {d.index[dim] for d in definitions if d.func is func}
    places |= {r.args[dim] for t in inside for r in reads_in(exprs_of(t)) if r.func is func}
    planes = range(index.static(func.extents[dim]) or 0)
    if any(map(has_user_schedule, definitions)):
        return ()
    if not (moving := [e for e in places if index.static(e) not in planes]):
        return (s,)
    if not isinstance(s, Realize) or not (axis := shifted_axis(moving[0], variables(s))):
        return ()
    var, (d,) = axis[0], s.definitions
    count = index.static(extent_of(s, var)) or 0
    own = [k for k, e in enumerate(d.index) if (shifted_axis(e, variables(s)) or [None])[0] is var]
    if not own or not 0 < count <= SHORT or is_scatter(s, d, facts):
        return ()
    # One plane may not read what another has written.
    rivals = (a for a in accesses(s) if a.func in aliases.of(d.func))
    if not all(a.func is d.func and a.index[own[0]] is d.index[own[0]] for a in rivals):
        return ()
    turns = (with_axes_fixed(s, {var: index.of(k)}) for k in range(count))
    parts = [_by_planes(turn, func, dim, aliases, facts) for turn in turns]
    return tuple(t for part in parts for t in part) if all(parts) else ()


def _with_own_planes(block: Block, func: Func, dim: int) -> Block:
    extents = func.extents[:dim] + func.extents[dim + 1 :]
    order = [other - (other > dim) for other in stride_order(func) if other != dim]
    planes = {
        index.of(k): index.dense_func(func.name, func.dtype, extents, order)
        for k in range(index.static(func.extents[dim]) or 0)
    }

    def relocate(_: Func, point: Point) -> tuple[Func, Point]:
        return planes[point[dim]], point[:dim] + point[dim + 1 :]

    redirect = Redirect({func}, relocate)

    def change(s: Statement) -> Block:
        if isinstance(s, Allocate) and s.func is func:
            return tuple(replace(s, func=plane) for plane in planes.values())
        return (redirect(s) if func in effects(s).funcs else s,)

    return tuple(t for s in block for t in change(s))
