"""Keeping an array with a short last axis as planes, for as long as a loop works on it.

`f[:, :, k]` strides through all of such an array. As a plane it is contiguous, and the copies in
and out are paid once for all the turns.
"""

from __future__ import annotations

from lower.analysis.accesses import SHORT, Access, accesses, pure_axes, stride_order
from lower.analysis.effects import bound_in, effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import if_any_turn
from lower.context import Context
from lower.notes import Remark
from lower.schedule.copies import copy_whole
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Const, Func
from tracer.ir.program import Allocate, Block, For, Realize
from tracer.ir.redirect import renamed
from tracer.ir.walk import escapes, find_all, only_reruns

_SHUFFLED = 4  # up to so many interleaved planes are parted well enough in registers
_LEAST_TURNS = 3


def _read_by_planes(s: For) -> list[Func]:
    """The arrays with short rows that a loop writes, and of which it sweeps single planes."""
    if (index.static(s.extent) or _LEAST_TURNS) < _LEAST_TURNS:
        return []
    written = [f for f in effects(s).writes if _has_short_rows(f)]

    def is_plane(a: Access, nest: Realize) -> bool:
        *others, last = (a.index[dim] for dim in stride_order(a.func))
        axes = {r.var for r in nest.domain}
        return isinstance(last, Const) and all(e.free & axes and not e.funcs for e in others)

    nests = (t for t in s.body if written and isinstance(t, Realize))
    found = (a.func for t in nests for a in accesses(t) if a.func in written and is_plane(a, t))
    return [*dict.fromkeys(found)]


@on_statements(For, _read_by_planes, serial=True)
def store_by_planes(s: For, facts: Facts, aliases: Aliases, context: Context) -> Block:
    if not (funcs := [f for f in _read_by_planes(s) if _may_stand_in(f, s, aliases, facts)]):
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
