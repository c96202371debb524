"""Swapping two buffers in place of a copy in every turn of a loop.

`old = u.copy(); u[1:-1] = f(old)` and `u[1:-1] = f(u)` both make two passes, since the update may
not overwrite what it has yet to read. Here each turn writes the next `u` into the other buffer.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from lower.analysis.accesses import accesses, is_small, large_axes, pure_axes, stride_order
from lower.analysis.effects import bound_in, effects, mentions
from lower.analysis.traversal import Place, if_any_turn
from lower.context import Context
from lower.notes import Remark
from lower.schedule.fuse.name_versions import as_masked, as_piecewise
from lower.schedule.passes import on_statements
from lower.schedule.simplify.drop_dead_code import drop_dead_code
from lower.schedule.storage.twins import Flags, TwinSlot, copy_footprint, has_fixed_footprint
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Func, Read, negation
from tracer.ir.program import (
    Allocate,
    Block,
    For,
    Hold,
    If,
    Program,
    Realize,
    Scope,
    Slot,
    Statement,
    Take,
    While,
)
from tracer.ir.redirect import ReplaceReads, renamed
from tracer.ir.rewrite import substitute
from tracer.ir.walk import escapes, find_all, only_reruns

_MIN_TURNS = 3  # the last state has to be copied back
# What comes before the new statement, that itself, and what comes after.
_Rotation = tuple[Block, Statement, Block]


def rotate_buffers(program: Program, context: Context) -> Program:
    rotated = _rotate(program, context)
    return program if rotated is program else drop_dead_code(rotated, context)


@on_statements(Statement, lambda s: isinstance(s, For | While | Scope), serial=True)
def _rotate(s: Statement, facts: Facts, aliases: Aliases, context: Context) -> Block:
    before: list[Statement] = []
    after: list[Statement] = []
    for func in _updated_in_loop(s):
        if _is_free(func, s, aliases) and (rotation := _rotated(func, s, facts, aliases)):
            line = (_loop_of(s) or s).line
            context.notes.append(Remark(line, f"{func.name} swaps with a second buffer"))
            setup, s, copy_back = rotation
            before += setup
            after += copy_back
    return *before, s, *after


def _loop_of(s: Statement) -> For | While | None:
    """The statement, or the one loop in the Scope that its `break` leaves."""
    loops = [t for t in (s.body if isinstance(s, Scope) else (s,)) if isinstance(t, For | While)]
    if len(loops) != 1:
        return None
    turns = index.static(loops[0].extent) if isinstance(loops[0], For) else None
    return loops[0] if turns is None or turns >= _MIN_TURNS else None


def _updated_in_loop(s: Statement) -> list[Func]:
    loop = _loop_of(s)
    updates = [t for t in (loop.body if loop else ()) if isinstance(t, Realize) and _is_bulk(t)]
    inner = bound_in((s,)) if updates else ()
    return [f for f in dict.fromkeys(t.definitions[0].func for t in updates) if f not in inner]


def _is_bulk(s: Realize) -> bool:
    """Whether it writes all of a large Func but for a border of constant width."""
    d, extents = s.definitions[0], {r.var: r.extent for r in s.domain}
    if d.combine or len(s.domain) != d.func.ndim or not large_axes(s):
        return False
    for e, whole in zip(d.index, d.func.extents, strict=True):
        own = [extents[var] for var in extents if var in e.free]
        if len(own) != 1 or not is_small(index.sub(whole, own[0])):
            return False
    return True


def _is_free(func: Func, s: Statement, aliases: Aliases) -> bool:
    """Whether nothing can see the Func's own storage before `s` has ended in the usual way."""
    used = effects(s)
    dense = func.strides == index.dense_strides(func.extents, stride_order(func))
    if not dense or func in used.exposes or aliases.of(func) & used.funcs != {func}:
        return False
    if isinstance(s, Scope) and mentions(s.body)[func] > 1:
        return False
    return not escapes(s) and (only_reruns(s) or not aliases.visible(func))


def _rotated(func: Func, s: Statement, facts: Facts, aliases: Aliases) -> _Rotation | None:
    loop = _loop_of(s)
    assert loop is not None
    for position, source in _staged_updates(func, loop.body, aliases):
        update = _with_inlined(source, loop.body[position])
        assert isinstance(update, Realize)
        if all(a.index == update.definitions[0].index for a in accesses(update) if a.func is func):
            continue  # it can run in place, and tiles will keep its operand in the cache
        if not aliases.visible(func):
            if whole := as_piecewise(update, True, facts):
                return _swapping(s, position, source, whole, None)
        elif whole := as_masked(update, facts):
            nests = (t for t in find_all(Realize, loop.body) if t is not loop.body[position])
            others = [t for t in nests if func in effects(t).writes]
            others = [] if whole.definitions[0].where is TRUE else others
            if all(has_fixed_footprint(t, s, aliases) for t in (whole, *others)):
                return _swapping(s, position, source, whole, others)
    return None


def _swapping(
    s: Statement, position: int, source: Realize, whole: Realize, writes: list[Realize] | None
) -> _Rotation:
    """`whole` is the update, over all of the Func. Only a visible Func has other `writes`."""
    loop, (d,) = _loop_of(s), whole.definitions
    assert loop is not None
    func, line, slot = d.func, loop.line, Slot if writes is None else TwinSlot
    now, other = slot(func.name), slot("spare")
    old, new, spare, last = (replace(func) for _ in range(4))
    source = renamed(source, {func: old})
    # A counted loop that nothing leaves needs no flag, which would keep it from time tiles.
    sure = [t for t in writes or () if isinstance(s, For) and t in loop.body]
    others = Flags.of([t for t in writes or () if t not in sure])
    own = Flags.of([whole] if slot is TwinSlot and not isinstance(s, For) else [])

    def in_turn(block: Block, state: Func) -> Block:
        flagged = (u for t in block for u in others.raised(t))
        return tuple(_with_inlined(source, renamed(t, {func: state})) for t in flagged)

    (update,) = renamed(whole, {func: old}).definitions
    body = (
        Take(old, now, line=line),
        *in_turn(loop.body[:position], old),
        Take(new, other, line=line),
        Hold(now, new, index.ZERO, line=line),
        Hold(other, old, index.ZERO, line=line),
        *others.copies(new, old),
        *(_if_done(t, loop, position, copy_footprint(t, new, old)) for t in sure),
        replace(whole, definitions=(replace(update, func=new),)),
        *own.raised(whole)[1:],
        *in_turn(loop.body[position + 1 :], new),
    )
    turned: Statement = replace(loop, body=body)
    if isinstance(s, Scope):
        turned = replace(s, body=tuple(turned if t is loop else t for t in s.body))
    before = (
        Allocate(spare, line=line),
        *_border(whole, spare),
        *own.cleared(),
        *others.cleared(),
        Hold(now, func, index.ZERO, line=line),
        Hold(other, spare, index.ZERO, line=line),
    )
    back = own.copies(func, last) or (replace(copy_footprint(whole, func, last), line=line),)
    if slot is TwinSlot and isinstance(s, For):
        back = if_any_turn(s, (*back, *(copy_footprint(t, func, last) for t in sure)), Facts())
    return before, turned, (Take(last, now, line=line), *back, *others.copies(func, last))


def _if_done(write: Realize, loop: For | While, position: int, then: Statement) -> Statement:
    """`then`, for a place in the body, unless that is ahead of the write in the first turn."""
    assert isinstance(loop, For)
    is_earlier = loop.body.index(write) < position
    return then if is_earlier else If(index.at_least(loop.var, 1), (then,), line=write.line)


def _border(whole: Realize, spare: Func) -> Block:
    """Copy what the update leaves out. A mask of data may not be evaluated ahead of the loop."""
    (d,) = whole.definitions
    outside = TRUE if d.where.funcs else negation(d.where)
    border = replace(whole, definitions=(replace(d, where=outside),))
    return () if d.where is TRUE else (copy_footprint(border, spare, d.func),)


def _staged_updates(func: Func, body: Block, aliases: Aliases) -> Iterator[tuple[int, Realize]]:
    """The position of each bulk update, with a temporary that it could do without."""
    private, uses = Place(Facts()).private(body), mentions(body)
    writers = Counter(f for s in body for f in effects(s).writes)
    sources: list[Realize] = []  # whose operands still hold the same values
    for position, s in enumerate(body):
        used = effects(s)
        if isinstance(s, Realize) and func in used.writes and _is_bulk(s):
            for source in sources:
                d = source.definitions[0]
                count = sum(a.func is d.func for a in accesses(s))
                pays = isinstance(d.value, Read) or (count == 1 and uses[d.func] == 2)
                if count and pays and len(large_axes(source)) == len(large_axes(s)):
                    yield position, source
        written = aliases.of_all(used.writes)
        sources = [t for t in sources if written.isdisjoint(effects(t).reads)]
        if isinstance(s, Realize) and func in used.reads and pure_axes(s) is not None:
            d = s.definitions[0]
            plain = not isinstance(d.value, Read) or used.reads == {func}
            if plain and d.func in private and writers[d.func] == 1:
                sources.append(s)


def _with_inlined(source: Realize, s: Statement) -> Statement:
    d, dims = source.definitions[0], pure_axes(source) or {}
    inline = ReplaceReads(
        (d.func,), lambda _, at: substitute(d.value, {var: at[dim] for var, dim in dims.items()})
    )
    return inline(s) if d.func in effects(s).reads else s
