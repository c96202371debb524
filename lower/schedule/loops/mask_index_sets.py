"""Iterating under a mask in place of a set of positions that shrinks: `left = left[moving]`.

The set starts in increasing order and only loses members, so a gather through it is a read under
a mask, and a scatter a write. That pays if `finish_tiles` can then take the loop tile by tile.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

from lower.analysis.accesses import accesses, pure_axes
from lower.analysis.effects import bound_in, effects, own_effects
from lower.analysis.traversal import Place, facts_after, in_domain, outside_in
from lower.context import Context
from lower.notes import Remark
from lower.schedule.loops.finish_tiles import finishable_by_tiles
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import (
    BOOL,
    FALSE,
    TRUE,
    Const,
    Expr,
    Func,
    Read,
    Sym,
    choose,
    const,
    is_op,
    negation,
    read,
    where,
)
from tracer.ir.ops import OPS
from tracer.ir.program import (
    RERUN,
    Allocate,
    Block,
    Check,
    Definition,
    Exit,
    For,
    Hold,
    If,
    Label,
    Leave,
    Let,
    Program,
    Range,
    Realize,
    Scope,
    Statement,
    Take,
    While,
)
from tracer.ir.rewrite import postorder, rewriter, substitute
from tracer.ir.walk import escapes, find_all, map_blocks, map_operands, statements_in

_S = TypeVar("_S", bound=Statement)
_AXIS = index.AXES[0]


class _NoIndexSet(Exception):
    """The loop does more with its positions than gather, scatter and drop some."""


def mask_index_sets(program: Program, context: Context) -> Program:
    if not any(map(_carried_set, statements_in(program.body))):
        return program
    aliases = find_aliases(program)
    everything = list(statements_in(program.body))
    readers = Counter(f for s in everything for f in own_effects(s).reads)
    takers = Counter(s.slot for s in everything if isinstance(s, Take))

    def change(block: Block, place: Place) -> Block:
        for s in block:
            *setup, loop = s.body if isinstance(s, Scope) and s.body else (s,)
            found = _carried_set(loop)
            if not found or takers[found.take.slot] > 1 or readers[found.size] > 1:
                continue
            at, label = block.index(s), s.label if isinstance(s, Scope) else Label("done")
            with suppress(_NoIndexSet):
                ahead, scope = _under_mask(found, (*block[:at], *setup), label, place.facts)
                scope = _blended(scope, aliases)
                if not any(map(escapes, setup)) and finishable_by_tiles(scope, aliases):
                    context.notes.append(Remark(loop.line, "its set of positions becomes a mask"))
                    block = (*ahead, scope, *block[at + 1 :])
        return block

    return outside_in(program, change)


class _Selection(NamedTuple):
    """A loop that packs `value` at the points of `_AXIS` where `mask` holds."""

    func: Func
    value: Expr
    mask: Expr


class _Carried(NamedTuple):
    loop: For | While
    take: Take
    size: Func
    packing: For


def _selection(s: Statement) -> _Selection | None:
    match s:
        case For(body=(Let() as filled, Realize(domain=()) as store, Realize(domain=()) as step)):
            (item,), (count,) = store.definitions, step.definitions
            is_counted = filled.value is read(count.func) and count.where is TRUE
            if is_counted and item.index == (filled.sym,) and count.value.dtype == filled.sym.dtype:
                taken = index.sub(count.value, filled.sym)
                if is_op(taken, "cast") and taken.args[0].dtype == BOOL:
                    at_axis = (substitute(e, {s.var: _AXIS}) for e in (item.value, taken.args[0]))
                    return _Selection(item.func, *at_axis)
    return None


def _carried_set(loop: Statement) -> _Carried | None:
    if not isinstance(loop, For | While):
        return None
    moves = [s for s in loop.body if isinstance(s, Take | Hold)]
    if [type(s) for s in moves] != [Take, Hold] or moves[0].slot is not moves[1].slot:
        return None
    take, hold = moves
    assert isinstance(take, Take) and isinstance(hold, Hold)
    packings = [(s, found) for s in loop.body if (found := _selection(s))]
    if len(packings) != 1 or take.func.strides != (index.ONE,):
        return None
    ((packing, kept),) = packings
    if kept.value is not read(take.func, [_AXIS]) or not isinstance(packing, For):
        return None
    lets = (s for s in loop.body if isinstance(s, Let) and s.sym in take.func.extents[0].free)
    size = next((s.value.func for s in lets if isinstance(s.value, Read)), None)
    is_whole = size and hold.func is kept.func and _holds_all(loop.body, hold, size)
    return _Carried(loop, take, size, packing) if size and is_whole else None


def _holds_all(block: Block, hold: Hold, size: Func) -> bool:
    """Whether the Slot gets the whole of a Func, as the size that is stored beside it shows."""
    stores = [s for s in block if size in effects(s).writes]
    lengths = [s.definitions[0].value if isinstance(s, Realize) else None for s in stores]
    return hold.offset is index.ZERO and lengths == [*hold.func.extents]


def _first_mask(found: _Carried, before: Block) -> tuple[int, Expr, Expr]:
    """The statement that makes the first set, the length that it is chosen from, and its mask."""
    holds = [s for s in find_all(Hold, before) if s.slot is found.take.slot]
    if len(holds) != 1 or holds[0] not in before or not _holds_all(before, holds[0], found.size):
        raise _NoIndexSet
    first = holds[0].func
    users = [s for s in (*before, found.loop) if first in effects(s).writes | effects(s).exposes]
    if len(users) == 2 and Allocate in [type(s) for s in before if first in effects(s).binds]:
        s = users[0]
        if isinstance(s, For) and (chosen := _selection(s)) and chosen.value is _AXIS:
            return before.index(s), s.extent, chosen.mask
        if isinstance(s, Realize) and pure_axes(s) and s.definitions[0].value is s.domain[0].var:
            return before.index(s), first.extents[0], TRUE
    raise _NoIndexSet


def _under_mask(found: _Carried, before: Block, label: Label, facts: Facts) -> tuple[Block, Scope]:
    loop, line = found.loop, found.loop.line
    made, length, mask = _first_mask(found, before)
    for s in before:
        facts = facts_after(s, facts)
    length = facts.simplify(index.maximum(length, 0))
    on, some = index.dense_func("active", BOOL, [length]), index.dense_func("any", BOOL)
    domain, is_on, verdict = (Range(_AXIS, length),), read(on, [_AXIS]), Sym("any", BOOL)
    start = Allocate(on), Realize(domain, (Definition(on, (_AXIS,), mask),), line=line)
    checks = _length_checks(found, length, facts)
    facts = in_domain(facts.assuming(*[s.condition for s in checks]), domain)
    test = Definition(some, (), is_on, OPS["logical_or"], initial=FALSE)
    body = (
        *_masked_turn(found, is_on, length, label, facts),
        Allocate(some),
        Realize(domain, (test,), line=line),
        Let(verdict, read(some), line=line),
        If(negation(verdict), (Leave(label, line=line),), line=line),
    )
    ahead = *before[: made + 1], *start, *before[made + 1 :], *checks
    return ahead, Scope(label, (replace(loop, body=body),), line=line)


def _blended(s: _S, aliases: Aliases) -> _S:
    """Each turn loads what the last one stored, which would stall after a masked store."""
    if not isinstance(s, Realize):
        return map_blocks(s, lambda block: tuple(_blended(t, aliases) for t in block))
    (d,) = s.definitions
    if d.combine or d.where is TRUE or d.index != (_AXIS,) or aliases.visible(d.func):
        return s
    value = choose(d.where, d.value, const(0, d.value.dtype))
    blend = replace(d, value=where(d.where, value, read(d.func, d.index)), where=TRUE)
    return replace(s, definitions=(blend,))


def _length_checks(found: _Carried, length: Expr, facts: Facts) -> list[Check]:
    """That each array which the set indexes is long enough for any position."""
    nests = (s for s in found.loop.body if isinstance(s, Realize))
    indexed = (
        pair
        for s in nests
        for a in accesses(s)
        for pair in zip(a.index, a.func.extents, strict=True)
    )
    needed = dict.fromkeys(
        index.at_least(n, length) for e, n in indexed if found.take.func in e.funcs
    )
    unproved = [condition for condition in needed if not facts.decide(condition)]
    may_rerun = any(isinstance(s, Check) and s.failure.code == RERUN for s in found.loop.body)
    if unproved and (not may_rerun or any(c.free & bound_in((found.loop,)) for c in unproved)):
        raise _NoIndexSet
    return [Check(condition, Exit(RERUN), line=found.loop.line) for condition in unproved]


def _masked_turn(found: _Carried, is_on: Expr, length: Expr, label: Label, facts: Facts) -> Block:
    loop, take, size, packing = found
    kept = _selection(packing)
    assert kept is not None and isinstance(is_on, Read)
    members, domain = take.func, (Range(_AXIS, length),)  # as the statement at hand sees the set
    spread: dict[Func, Func] = {}  # temporaries, which get an element for each position
    known: dict[Expr, Expr] = {}

    def rule(e: Expr) -> Expr:
        if isinstance(e, Read) and e.func is members and e.args == (_AXIS,):
            return _AXIS
        if isinstance(e, Read) and e.func in spread:
            return read(spread[e.func], e.args)
        return facts.simplify_node(known.get(e, e))

    def converted(e: Expr) -> Expr:
        def may_hold_rank(node: Expr) -> bool:
            return not (
                isinstance(node, Read) and node.args == (_AXIS,) and node.func in (members, *spread)
            )

        if _AXIS in postorder([e], may_hold_rank):
            raise _NoIndexSet  # a place in the set, which a mask does not know
        return rewriter(rule)(e)

    # What counts and packs the set goes, and so does the test for an empty one: `label` has that.
    sizes = take.func.extents[0].free | kept.func.extents[0].free
    lets = [s for s in loop.body if isinstance(s, Let) and s.sym in sizes]
    unused = {size, *effects(packing).writes, *[f for s in lets for f in s.value.funcs]}
    exits = [s for s in loop.body if _leaves_when_empty(s, label, sizes)]
    result: list[Statement] = []
    for s in loop.body:
        if s is packing:
            still_on = Definition(is_on.func, (_AXIS,), choose(is_on, converted(kept.mask), FALSE))
            result.append(Realize(domain, (still_on,), line=s.line))
            members = kept.func
        elif s in lets or s in exits or isinstance(s, Take | Hold):
            continue
        elif isinstance(s, Allocate):
            if s.func.extents == members.extents and s.func is not kept.func:
                spread[s.func] = index.dense_func(s.func.name, s.func.dtype, [length])
                result.append(replace(s, func=spread[s.func]))
        elif isinstance(s, Realize) and (d := s.definitions[0]).func not in unused:
            if s.domain != (Range(_AXIS, members.extents[0]),) or d.where is not TRUE:
                raise _NoIndexSet
            value = converted(d.value)
            if d.combine and not d.index and value is d.initial is FALSE:  # a test of the positions
                known[read(d.func)] = FALSE
                continue
            if d.func in spread and pure_axes(s):
                d = Definition(spread[d.func], d.index, choose(is_on, value, const(0, value.dtype)))
            else:
                d = replace(d, index=tuple(map(converted, d.index)), value=value, where=is_on)
            result.append(replace(s, domain=domain, definitions=(d,)))
        elif isinstance(s, Let) and isinstance(value := converted(s.value), Const):
            known[s.sym] = value
        elif isinstance(s, Let):
            result.append(map_operands(s, converted))
        elif not (
            isinstance(s, Realize) or (isinstance(s, Check) and converted(s.condition) is TRUE)
        ):
            raise _NoIndexSet
    gone = {*sizes, take.func, *unused, *[s.func for s in loop.body if isinstance(s, Allocate)]}
    if any(gone & (effects(s).syms | effects(s).funcs) for s in result):
        raise _NoIndexSet
    if isinstance(loop, While) and not exits:
        raise _NoIndexSet
    return tuple(result)


def _leaves_when_empty(s: Statement, label: Label, sizes: frozenset[Sym]) -> bool:
    match s:
        case If(then=(Leave() as leave,), otherwise=()) if leave.label is label:
            test = s.condition
            constants = {e.value for e in postorder([test]) if isinstance(e, Const)}
            if len(test.free) == 1 and test.free <= sizes and constants <= {-1, 0, 1}:
                samples = (0, 1, 2, 3, 1 << 40)
                answers = [substitute(test, dict.fromkeys(sizes, index.of(n))) for n in samples]
                return answers == [TRUE, FALSE, FALSE, FALSE, FALSE]
    return False
