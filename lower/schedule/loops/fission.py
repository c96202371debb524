"""Cutting a loop into several, each with some of its statements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from lower.analysis.accesses import stride_order
from lower.analysis.cost import arithmetic
from lower.analysis.dependences import Touch, TwoTurns, touches
from lower.analysis.effects import bound_in, effects, own_effects
from lower.schedule.copies import copy_whole
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Func, Sym, read
from tracer.ir.program import Allocate, Block, For, Let, Statement, scalar_store
from tracer.ir.redirect import Redirect, renamed
from tracer.ir.walk import copied, statements_in

# For each statement, those that it must follow, and whether some of that is in an earlier turn.
Needs: TypeAlias = dict[Statement, dict[Statement, bool]]

_RELOADED = 2  # the cost up to which a value is computed again, not kept for a later loop


def dependence_graph(loop: For, facts: Facts, aliases: Aliases) -> Needs:
    """Of the statements of a loop that `may_reorder`, less those that allocate.

    The users of a turn's own array count as a cycle, which keeps them in one loop.
    """
    nodes = [s for s in loop.body if not isinstance(s, Allocate)]
    turns, inner = TwoTurns(loop, facts), bound_in(loop.body)
    written = aliases.of_all(effects(loop).writes)
    found = {s: [t for t in touches((s,)) if t.access.func in written] for s in nodes}

    def conflicts(first: Statement, second: Statement) -> list[tuple[Touch, Touch]]:
        return [
            (a, b)
            for a in found[first]
            for b in found[second]
            if (a.access.writes or b.access.writes) and b.access.func in aliases.of(a.access.func)
        ]

    def is_carried(a: Touch, b: Touch) -> bool:
        func = a.access.func
        if func is not b.access.func:
            return True
        return bool(func.ndim) if func in inner else turns.may_follow(a, b)

    needs: Needs = {s: {} for s in nodes}
    uses = [effects(s).syms | effects(s).funcs for s in nodes]
    for m, first in enumerate(nodes):
        before = effects(first)
        for n, second in enumerate(nodes):
            pairs = conflicts(first, second) if found[first] and found[second] else []
            if pairs and any(is_carried(a, b) for a, b in pairs):
                needs[second][first] = True
            elif m < n and (pairs or before.diverts or not before.binds.isdisjoint(uses[n])):
                needs[second][first] = False
    return needs


def split_loop(
    loop: For, parts: Sequence[Sequence[Statement]], facts: Facts, aliases: Aliases
) -> Block:
    """A loop for each part. A scalar that passes between them gets an element for each turn."""
    length, turn, line = facts.simplify(index.maximum(loop.extent, 0)), (loop.var,), loop.line
    written = aliases.of_all(effects(loop).writes)
    lets = {s.sym: s for s in loop.body if isinstance(s, Let)}
    kept: dict[Sym, Func] = {}

    def fetch(syms: frozenset[Sym], bound: set[Sym]) -> list[Statement]:
        result: list[Statement] = []
        for sym in (sym for sym in lets if sym in syms and sym not in bound):
            bound.add(sym)
            value = lets[sym].value
            if not written.isdisjoint(value.funcs) or arithmetic([value]) > _RELOADED:
                func = kept.setdefault(sym, index.dense_func(sym.name, sym.dtype, [length]))
                value = read(func, turn)
            result += *fetch(value.free, bound), replace(lets[sym], value=value)
        return result

    bodies: list[list[Statement]] = []
    for part in parts:
        bound = {s.sym for s in part if isinstance(s, Let)}
        bodies.append([t for s in part for t in (*fetch(effects(s).syms, bound), s)])

    cells = [s.func for s in loop.body if isinstance(s, Allocate)]
    users = Counter(f for part in parts for f in {f for s in part for f in effects(s).funcs})
    spread = {f: index.dense_func(f.name, f.dtype, [length]) for f in cells if users[f] > 1}
    redirect = Redirect(spread, lambda func, _: (spread[func], turn))

    def finished(body: list[Statement]) -> For:
        own = [f for f in cells if f not in spread and any(f in effects(s).funcs for s in body)]
        result: list[Statement] = [*map(Allocate, own)]
        for s in body:
            result.append(redirect(s))
            if isinstance(s, Let) and s.sym in kept and s is lets[s.sym]:
                result.append(scalar_store(kept[s.sym], turn, s.sym, s.line))
        return replace(loop, body=copied(tuple(result)))

    arrays = [Allocate(func, line=line) for func in (*kept.values(), *spread.values())]
    return *arrays, *[finished(body) for body in bodies if body]


def independent_part(
    loop: For, aliases: Aliases, may_move: Callable[[Statement], bool]
) -> list[Statement]:
    """The statements that need nothing of an earlier turn, and write only the turn's own Funcs."""
    inner = bound_in(loop.body)
    tied = set[Sym | Func](aliases.of_all(effects(loop).writes - inner))
    found = []
    for s in loop.body:
        used = effects(s)
        if tied.isdisjoint(used.funcs) and tied.isdisjoint(used.syms) and may_move(s):
            found.append(s)
        elif used.diverts:
            break
        else:
            tied.update(used.binds, used.funcs & inner, aliases.of_all(used.writes))
    return found


def passed_on(loop: For, ahead: Sequence[Statement]) -> list[Sym | Func]:
    """What these statements compute for the others."""
    rest = [effects(s) for s in loop.body if s not in ahead]
    needed = set[Sym | Func]().union(*[used.syms | used.funcs for used in rest])
    bound = [x for s in statements_in(tuple(ahead)) for x in own_effects(s).binds]
    return [x for x in bound if x in needed]


def split_in_two(loop: For, ahead: Sequence[Statement], facts: Facts) -> tuple[Block, For, For]:
    """The arrays that take each turn's values and Funcs to the second loop, and the two loops."""
    length, line = facts.simplify(index.maximum(loop.extent, 0)), loop.line
    arrays, stores, loads = [], list[Statement](), list[Statement]()
    twins: dict[Func, Func] = {}
    rows: dict[Func, Func] = {}
    in_turn = Redirect(rows, lambda func, point: (rows[func], (loop.var, *point)))
    for x in passed_on(loop, ahead):
        shape = x.extents if isinstance(x, Func) else ()
        order = [0, *(dim + 1 for dim in stride_order(x))] if isinstance(x, Func) else [0]
        kept = index.dense_func(x.name, x.dtype, (length, *shape), order)
        arrays.append(Allocate(kept, line=line))
        if isinstance(x, Sym):
            stores.append(scalar_store(kept, (loop.var,), x, line))
            loads.append(Let(x, read(kept, (loop.var,)), line=line))
            continue
        twins[x], given = replace(x), replace(x)
        rows[given] = kept
        stores.append(in_turn(copy_whole(given, x, line)))
        loads += Allocate(twins[x], line=line), in_turn(copy_whole(twins[x], given, line))
    rest = (renamed(s, twins) for s in loop.body if s not in ahead)
    return tuple(arrays), replace(loop, body=(*ahead, *stores)), replace(loop, body=(*loads, *rest))
