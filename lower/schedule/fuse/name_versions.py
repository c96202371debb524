"""Turning updates of a temporary into initial Definitions of new Funcs, which can be inlined."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from lower.analysis.accesses import SHORT, constant_fill, pure_axes, shifted_axis, variables
from lower.analysis.coverage import sweeps
from lower.analysis.effects import effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place, outside_in
from lower.context import Context
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import (
    BOOL,
    TRUE,
    Const,
    Expr,
    Func,
    Sym,
    all_of,
    apply,
    both,
    choose,
    const,
    read,
    where,
)
from tracer.ir.ops import OPS
from tracer.ir.program import Allocate, Block, Definition, Program, Range, Realize, Statement
from tracer.ir.redirect import renamed
from tracer.ir.rewrite import substituter

_MAX_PIECES = 6


def name_versions(program: Program, context: Context) -> Program:
    return outside_in(program, _name_versions, Allocate)


def _name_versions(block: Block, place: Place) -> Block:
    result: list[Statement] = []
    latest: dict[Func, Func] = {}
    unshared: set[Func] = set()
    written: set[Func] = set()
    # How many pieces define a Func so far; listed only while no other statement has used it.
    pieces: dict[Func, int] = {}
    # An array that is handed over, or that a loop fills, is best written part by part.
    filled = [effects(s).writes for s in block if type(s) not in (Realize, Allocate)]
    assembled = place.private(block).difference(*filled)

    for s in block:
        if type(s) is Allocate:
            if s.func not in place.used_later:
                unshared.add(s.func)
                pieces |= {s.func: 0} if s.func in assembled else {}
            result.append(s)
            continue
        used = effects(s)
        unshared -= used.exposes
        func = s.definitions[0].func if isinstance(s, Realize) and len(s.definitions) == 1 else None
        count = pieces.get(func, _MAX_PIECES) if func else 0
        for other in used.funcs:
            pieces.pop(other, None)
        if not latest.keys().isdisjoint(used.funcs):
            s = renamed(s, {f: latest[f] for f in used.funcs if f in latest})
        if func in unshared and isinstance(s, Realize) and not s.definitions[0].loops:
            whole = s if pure_axes(s) is not None else None
            if whole is None and s.domain and count < _MAX_PIECES and _is_swept(func, block):
                whole = as_piecewise(s, func in written, place.facts)
            if whole is not None:
                pieces[func] = 1 if whole is s else count + 1
                s = whole
                if func in written or func in used.reads:
                    latest[func] = replace(func)
                    result.append(Allocate(latest[func], line=s.line))
                    s = replace(s, definitions=(replace(s.definitions[0], func=latest[func]),))
        written |= used.writes
        result.append(s)
    return tuple(result)


@lru_cache(maxsize=64)
def _is_swept(func: Func, block: Block) -> bool:
    """Otherwise a Definition of every element would touch more than NumPy does."""
    return any(not (a.writes and constant_fill(s)) for s, a in sweeps(block, only=func))


def as_piecewise(s: Realize, written: bool, facts: Facts) -> Realize | None:
    """An update of a box or a diagonal, as a Definition of every element that keeps the others."""
    if not (found := _over_all(s, facts)):
        return None
    whole, inside, diagonal = found
    (d,) = whole.definitions
    before = read(d.func, d.index) if written else const(0, d.func.dtype)
    value = choose(all_of(*inside), choose(d.where, d.value, before), before)
    if diagonal:
        if not isinstance(d.value, Const) or d.where is not TRUE:
            return None
        value = where(all_of(*diagonal, *inside), d.value, before)
    return replace(whole, definitions=(Definition(d.func, d.index, value),))


def as_masked(s: Realize, facts: Facts) -> Realize | None:
    """An update of a box, as a Definition over all elements that stores to the same ones."""
    if not (found := _over_all(s, facts)) or found[2]:
        return None
    whole, inside, _ = found
    (d,) = whole.definitions
    return replace(whole, definitions=(replace(d, where=both(all_of(*inside), d.where)),))


def _over_all(s: Realize, facts: Facts) -> tuple[Realize, list[Expr], list[Expr]] | None:
    """An update in terms of its Func's own axes, with the conditions for its box and diagonal."""
    d = s.definitions[0]
    if d.combine or not s.domain or has_user_schedule(d):
        return None
    extents = {r.var: r.extent for r in s.domain}
    position: dict[Sym, Expr] = {}
    inside, diagonal = [], []
    ranges = [Range(*pair) for pair in zip(index.AXES, d.func.extents, strict=False)]
    point = tuple(index.ZERO if r.extent is index.ONE else r.var for r in ranges)
    for axis, e, extent in zip(point, d.index, d.func.extents, strict=True):
        if extent is index.ONE and e is index.ZERO:
            continue
        if shifted := shifted_axis(e, variables(s)):
            var, start = shifted
            if var in position:
                diagonal.append(apply(OPS["equal"], (position[var], index.sub(axis, start)), BOOL))
                continue
            position[var], length = index.sub(axis, start), extents[var]
        elif e.free.isdisjoint(extents) and not e.funcs:
            start, length = e, index.ONE
        else:
            return None
        if length is not extent and (index.static(extent) or SHORT + 1) <= SHORT:
            return None
        stop = index.add(start, length)
        inside += [index.at_least(axis, start)] * (not facts.at_least(0, start))
        inside += [index.less(axis, stop)] * (not facts.at_least(stop, extent))
    if len(position) != len(extents):
        return None
    moved = substituter(position)
    domain = tuple(r for r in ranges if r.extent is not index.ONE)
    d = Definition(d.func, point, moved(d.value), where=moved(d.where))
    return Realize(domain, (d,), line=s.line), inside, diagonal
