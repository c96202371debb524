"""Iterating on one tile of the elements until it is done, before the next one starts.

A loop that runs `while active.any()` changes nothing where the mask is clear. So each tile can
leave the loop as soon as its own part of the mask is, and stays in the cache until then.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from lower.analysis.accesses import accesses, large_axes, memory_order, variables
from lower.analysis.cost import work
from lower.analysis.effects import bound_in, effects
from lower.analysis.masks import ExitWhenDone, given
from lower.analysis.pins import has_user_schedule
from lower.analysis.safety import is_harmless
from lower.analysis.traversal import in_domain
from lower.context import Context
from lower.notes import Remark, Tiled
from lower.schedule.passes import on_statements
from lower.schedule.tiles.tile_loop import Tiling, relocator
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.analysis.footprints import NO_HALO
from tracer.ir.expr import BOOL, FALSE, TRUE, Const, Expr, Func, Read, Sym, is_op, negation, read
from tracer.ir.program import Allocate, Block, For, If, Leave, Let, Realize, Scope, Statement, While
from tracer.ir.walk import escapes

_POINTS = 512  # in a tile: few, since it runs for as long as its slowest element
_ROW_POINTS = 64  # neighbours in all directions tend to finish together
_USUAL_TURNS = 16


class _Iteration(NamedTuple):
    loop: For | While
    test: Realize  # reduces the mask


def _iteration(s: Statement) -> _Iteration | None:
    """A loop whose one way out is taken when a mask has no element left."""
    if not (isinstance(s, Scope) and s.body and isinstance(loop := s.body[-1], For | While)):
        return None
    others = [t for t in loop.body if not isinstance(t, Let | Allocate | Realize)]
    tests = [t for t in loop.body if isinstance(t, Realize) and t.definitions[0].combine]
    if len(others) != 1 or len(tests) != 1 or any(map(escapes, s.body[:-1])):
        return None
    (branch,), (test,), (d,) = others, tests, tests[0].definitions
    if not isinstance(branch, If) or branch.otherwise or len(branch.then) != 1:
        return None
    if not isinstance(leave := branch.then[0], Leave) or leave.label is not s.label:
        return None
    assert d.combine is not None
    # `any` is false, or `all` is true, just when each term is the start of the reduction.
    is_plain = (d.combine.name, d.initial) in (("logical_or", FALSE), ("logical_and", TRUE))
    verdict = [t for t in loop.body if isinstance(t, Let) and d.func in t.value.funcs]
    if not is_plain or d.index or d.where is not TRUE or len(verdict) != 1:
        return None
    done = verdict[0].sym if d.initial is TRUE else negation(verdict[0].sym)
    users = [
        t for t in loop.body if verdict[0].sym in effects(t).syms or d.func in effects(t).funcs
    ]
    is_exit = verdict[0].value is read(d.func) and branch.condition is done
    return _Iteration(loop, test) if is_exit and users == [test, *verdict, branch] else None


@on_statements(Scope, _iteration, serial=True)
def finish_tiles(s: Scope, facts: Facts, aliases: Aliases, context: Context) -> Block:
    if not (found := finishable_by_tiles(s, aliases)):
        return (s,)
    context.notes.append(Remark(found.loop.line, "each tile leaves the loop when it is done"))
    scope = replace(s, body=(found.loop,))
    if _fits_registers(found, facts):
        label = ExitWhenDone(s.label.name)
        leave = (Leave(label, line=s.line),)
        body = tuple(replace(t, then=leave) if isinstance(t, If) else t for t in found.loop.body)
        scope = replace(s, label=label, body=(replace(found.loop, body=body),))
    return *s.body[:-1], *_tiled(scope, found, facts, context)


def _fits_registers(found: _Iteration, facts: Facts) -> bool:
    """Whether every element that it uses can be loaded ahead of the loop, and stored whole."""
    nests = [s for s in found.loop.body if isinstance(s, Realize)]
    inside, definitions = in_domain(facts, found.test.domain), [s.definitions[0] for s in nests]
    elements = {read(a.func, a.index) for s in nests for a in accesses(s) if not a.is_indirect}
    is_whole = not any(is_op(d.value, "complex") for d in definitions)
    return is_whole and all(is_harmless((e,), inside) for e in elements)


def finishable_by_tiles(s: Statement, aliases: Aliases) -> _Iteration | None:
    found = _iteration(s)
    return found if found and _is_pointwise(found, aliases) and _rests_when_done(found) else None


def _is_pointwise(found: _Iteration, aliases: Aliases) -> bool:
    """Whether all statements have one domain, and touch what changes at their own point alone."""
    loop, test = found
    used, inner, cell = effects(loop), bound_in((loop,)), test.definitions[0].func
    if any(aliases.of(f) & used.funcs != {f} for f in used.writes) or not large_axes(test):
        return False
    if cell not in inner or any(r.extent.funcs or r.extent.free & inner for r in test.domain):
        return False
    changing = used.writes - {cell}
    if not any(changing & effects(s).reads for s in loop.body):
        return False  # it waits for another thread
    for s in loop.body:
        if isinstance(s, Realize):
            points = {a.index for a in accesses(s) if a.func in changing}
            if s.domain != test.domain or has_user_schedule(s.definitions[0]):
                return False
            if not points <= {tuple(variables(test))}:
                return False
        elif isinstance(s, Let) and changing & s.value.funcs:
            return False
    return True


def _rests_when_done(found: _Iteration) -> bool:
    """Whether, from one test to the next, nothing changes at a point that the first found done."""
    loop, test = found
    (verdict,), inner = test.definitions, bound_in((loop,))
    assert verdict.initial is not None
    term, value = verdict.value, verdict.initial
    if (is_op(term, "logical_not") or is_op(term, "invert")) and term.args[0].dtype == BOOL:
        term, value = term.args[0], negation(value)
    nests = [s for s in loop.body if isinstance(s, Realize)]
    before, after = nests[: nests.index(test)], nests[nests.index(test) + 1 :]
    lasting = [s for s in before if s.definitions[0].func not in inner]
    if not inner.isdisjoint(term.free):
        return False
    if inner.isdisjoint(term.funcs):
        return _change_nothing([*after, *before], {term: value}, inner)
    # Each turn makes its mask anew. It will be the same if all that it is made from is.
    is_steady = not lasting and all(inner.isdisjoint(effects(s).syms) for s in before)
    return is_steady and _change_nothing(after, {term: value}, inner)


def _change_nothing(nests: list[Realize], known: dict[Expr, Expr], inner: set[Sym | Func]) -> bool:
    for s in nests:
        (d,), settled = s.definitions, given(known)
        element, value = read(d.func, d.index), settled(d.value)
        if settled(d.where) is FALSE or value is settled(element):
            continue
        if d.func not in inner or any(d.func in e.funcs and not isinstance(e, Read) for e in known):
            return False
        known.pop(element, None)
        if isinstance(value, Const) and d.where is TRUE:
            known[element] = value
    return True


def _tiled(scope: Scope, found: _Iteration, facts: Facts, context: Context) -> Block:
    loop, test = found
    t = Tiling(facts, loop.line)
    whole = {r.var: t.clamped(r.extent) for r in test.domain}
    extents = {var: whole[var] for var in memory_order(test) if var in large_axes(test)}
    sizes: dict[Sym, Expr] = {}
    room = index.of(_POINTS)
    for var in reversed(extents):
        most = _ROW_POINTS if not sizes and len(extents) > 1 else room
        sizes[var] = t.size(index.of(context.options.tile or index.clamp(most, 1, extents[var])))
        room = index.quotient(room, sizes[var])
    cuts = t.cut(extents, sizes)
    rule = "small, so that each ends soon"
    context.notes.append(
        Tiled(t.line, t.turn, [sizes[v] for v in extents], [*extents.values()], rule)
    )
    dims = {variables(test).index(var): (cut, NO_HALO) for var, cut in cuts.items()}
    arrays = [s.func for s in loop.body if isinstance(s, Allocate) and s.func.ndim]
    t.inside.append(t.confine(scope, lambda _: cuts, *relocator(dict.fromkeys(arrays, dims))))
    turn = index.add(*[work(s) for s in loop.body if isinstance(s, Realize)])
    return t.finish(index.mul(turn, _USUAL_TURNS))
