"""Laying out an array in the order in which it is walked, where nobody can see its order.

A temporary that loops sweep slice by slice, as in `x[:, j]`, has those slices contiguous. Any other
follows its operands. An array that others see is copied for the time of a loop, if that works on
the planes of a short last axis.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

from lower.analysis.accesses import (
    SHORT,
    Access,
    accesses,
    contiguous_axis,
    covering_axes,
    large_axes,
    may_regroup,
    pure_axes,
    shifted_axis,
    stride_along,
    stride_order,
    variables,
)
from lower.analysis.effects import bound_in, effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place, if_any_turn, map_statements
from lower.context import Context
from lower.notes import Remark
from lower.schedule.copies import copy_whole
from lower.schedule.passes import on_blocks
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Func, Read
from tracer.ir.program import Allocate, Block, For, Realize, Statement, While
from tracer.ir.redirect import renamed
from tracer.ir.rewrite import reads_in
from tracer.ir.walk import blocks_of, contains, escapes, exprs_of, find_all, only_reruns

_SHUFFLED = 4  # up to so many interleaved planes are parted well enough in registers
_LEAST_TURNS = 3
_LEAST_DEPTH = 2  # of the loops around a sweep, so that it is likely to come round again


@on_blocks(lambda s: isinstance(s, For) or s.func.ndim > 1, about=(For, Allocate))
def choose_storage_orders(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    def by_planes(s: Statement, facts: Facts) -> Block:
        return _with_planes_copied(s, facts, aliases, context) if isinstance(s, For) else (s,)

    if free := {f for f in place.private(block) if f.ndim > 1}:
        block = _like_sweeps(block, free, context) if contains(For, block) else block
        block = _like_operands(block, free)
    if any(isinstance(s, For) and _swept_by_planes(s) for s in block):
        return map_statements(block, place.facts, by_planes)
    return block


def _swept_dimension(a: Access, s: Realize) -> int | None:
    """The one that a nest runs along, if it keeps to one place in the contiguous dimension."""
    *others, last = stride_order(a.func)
    if a.is_indirect or not a.index[last].free.isdisjoint(variables(s)):
        return None
    return next((dim for dim in others[::-1] if shifted_axis(a.index[dim], large_axes(s))), None)


def _is_bound_to_order(s: Realize) -> bool:
    """A product of floats takes its factors in the order of memory."""
    return any(has_user_schedule(d) or (d.combine and not may_regroup(d)) for d in s.definitions)


def _like_sweeps(block: Block, free: set[Func], context: Context) -> Block:
    """The use that stands deepest in loops decides."""
    depths: defaultdict[Func, Counter[int | None]] = defaultdict(Counter)
    fixed: set[Func] = set()

    def visit(body: Block, depth: int) -> None:
        for s in (s for s in body if not free.isdisjoint(effects(s).funcs)):
            if isinstance(s, Realize):
                uses = [(a.func, _swept_dimension(a, s)) for a in accesses(s) if a.func in free]
                fixed.update(effects(s).funcs if _is_bound_to_order(s) else ())
            else:
                uses = [(r.func, None) for r in reads_in(exprs_of(s)) if r.func in free]
            for func, dim in uses:
                depths[func][dim] = max(depths[func][dim], depth)
            for inner in blocks_of(s):
                visit(inner, depth + isinstance(s, For | While))

    visit(block, 0)
    for func, found in depths.items():
        ((dim, depth),) = found.most_common(1)
        if dim is not None and depth > max(found[None], _LEAST_DEPTH - 1) and func not in fixed:
            order = sorted(stride_order(func), key=lambda other: other == dim)
            new = index.dense_func(func.name, func.dtype, func.extents, order)
            line = next(s.line for s in block if func in effects(s).funcs)
            context.notes.append(Remark(line, f"{func.name} is laid out as the loops sweep it"))
            block = tuple(renamed(s, {func: new}) for s in block)
    return block


def _swept_by_planes(loop: For) -> list[Func]:
    """The arrays with short rows that a loop writes, and of which it sweeps single planes."""
    written = [f for f in effects(loop).writes if _has_short_rows(f)]
    if not written or (index.static(loop.extent) or _LEAST_TURNS) < _LEAST_TURNS:
        return []
    uses = ((a, s) for s in loop.body if isinstance(s, Realize) for a in accesses(s))
    planes = (a for a, s in uses if a.func in written and _swept_dimension(a, s) is not None)
    return [*dict.fromkeys(a.func for a in planes if not a.index[stride_order(a.func)[-1]].free)]


def _with_planes_copied(s: For, facts: Facts, aliases: Aliases, context: Context) -> Block:
    """The copies in and out are paid once for all the turns."""
    if not (funcs := [f for f in _swept_by_planes(s) if _may_stand_in(f, s, aliases, facts)]):
        return (s,)
    temporaries = (t.func for t in s.body if isinstance(t, Allocate))
    alike = [f for f in temporaries if _has_short_rows(f) and f not in effects(s).exposes]
    planar = {f: _planar(f) for f in (*funcs, *alike)}
    names = ", ".join(f.name for f in funcs)
    context.notes.append(Remark(s.line, f"{names} is kept plane by plane during the loop"))
    ahead = (t for f in funcs for t in (Allocate(planar[f]), copy_whole(planar[f], f, s.line)))
    back = (copy_whole(f, planar[f], s.line) for f in funcs)
    return if_any_turn(s, (*ahead, renamed(s, planar), *back), facts)


def _has_short_rows(func: Func) -> bool:
    if func.ndim < 2 or all(map(index.static, func.extents)):
        return False
    return _SHUFFLED < (index.static(func.extents[stride_order(func)[-1]]) or 0) <= SHORT


def _may_stand_in(func: Func, loop: For, aliases: Aliases, facts: Facts) -> bool:
    """Whether nothing can tell that the loop works on a copy, which is stored back whole."""
    used = effects(loop)
    if func in bound_in((loop,)) or func in used.exposes or func in facts.maybe_unallocated:
        return False
    if aliases.of(func) & used.funcs != {func} or escapes(loop):
        return False
    if any(has_user_schedule(s.definitions[0]) for s in find_all(Realize, loop.body)):
        return False
    assigned = {s.definitions[0].func for s in loop.body if isinstance(s, Realize) and pure_axes(s)}
    is_seen = not only_reruns(loop) or func not in assigned
    return not (is_seen and aliases.visible(func))


def _planar(func: Func) -> Func:
    *others, last = stride_order(func)
    return index.dense_func(func.name, func.dtype, func.extents, [last, *others])


def _like_operands(block: Block, free: set[Func]) -> Block:
    writers = Counter(f for s in block for f in effects(s).writes)
    free = {func for func in free if writers[func] == 1}
    for s in block:
        free -= _needs_order(s) if isinstance(s, Realize) else effects(s).funcs
    moved: dict[Func, Func] = {}
    result = []
    for s in block:
        s = renamed(s, {f: moved[f] for f in effects(s).funcs if f in moved})
        if isinstance(s, Realize) and s.definitions[0].func in free and (new := _better(s)):
            moved[s.definitions[0].func] = new
            s = renamed(s, {s.definitions[0].func: new})
        result.append(s)
    return tuple(
        replace(s, func=moved[s.func]) if isinstance(s, Allocate) and s.func in moved else s
        for s in result
    )


def _needs_order(s: Realize) -> set[Func]:
    """A reshape counts on the order that it was traced with."""
    axes, ordered = variables(s), _is_bound_to_order(s)
    return {
        a.func
        for a in accesses(s)
        if ordered or not all(e.free.isdisjoint(axes) or shifted_axis(e, axes) for e in a.index)
    }


def _better(s: Realize) -> Func | None:
    """The Func in the order of an operand, if none agrees with it. A plain copy is deliberate."""
    d, large = s.definitions[0], large_axes(s)
    dims = covering_axes(s.domain, d)
    *reads, write = accesses(s)
    reads = [a for a in reads if a.free.issuperset(large) and contiguous_axis(a.address, large)]
    if dims is None or not reads or (isinstance(d.value, Read) and not d.combine):
        return None
    innermost = contiguous_axis(write.address, large)
    strides = [
        {var: stride_along(a.address, var) or 0 for var in dims if var in large} for a in reads
    ]
    if innermost is None or any(
        min(found, key=found.__getitem__) is innermost for found in strides
    ):
        return None
    depth = {dim: stride_along(reads[0].address, var) or 0 for var, dim in dims.items()}
    order = sorted(range(d.func.ndim), key=lambda dim: -depth.get(dim, 0))
    return index.dense_func(d.func.name, d.func.dtype, d.func.extents, order)
