"""Statements that can share tiles although they are no plain loop nest.

One is a nest under `np.errstate`. The other is a light loop over independent rows, as in a sparse
product; while stages are grouped, a nest with the same accesses stands in for it.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby
from typing import TypeAlias

from lower.analysis.cost import turn_work
from lower.analysis.effects import bound_in, effects
from lower.analysis.pins import has_user_schedule
from tracer.ir import index
from tracer.ir.expr import BOOL, Expr, Sym, all_of, cast, read
from tracer.ir.index import AXES
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    For,
    Parallel,
    Quiet,
    Range,
    Realize,
    Statement,
)
from tracer.ir.redirect import Point, Redirect
from tracer.ir.rewrite import reads_in, substituter
from tracer.ir.walk import exprs_of, find_all, map_all_operands, statements_in

# The kinds of error that are silenced, or the loop that is stood in for.
Wrapper: TypeAlias = frozenset[str] | Parallel | None

_LIGHT_TURN = 2000  # units of work for an element; beside more, a pass over the results is nothing


def is_nest(s: Statement) -> bool:
    return isinstance(s, Realize) and bool(s.domain)


def is_quiet_nest(s: Statement) -> bool:
    return isinstance(s, Quiet) and len(s.body) == 1 and is_nest(s.body[0])


def opened(s: Statement) -> Block:
    """A Quiet, cut so that each of its nests has one to itself."""
    if not isinstance(s, Quiet) or _is_scheduled(s):
        return (s,)
    body = [piece for t in s.body for piece in opened(t)]
    if not any(is_nest(t) or is_quiet_nest(t) for t in body):
        return (s,)
    result: list[Statement] = []
    for is_single, run in groupby(body, lambda t: is_nest(t) or isinstance(t, Allocate | Quiet)):
        for t in run if is_single else [Quiet(frozenset(), tuple(run))]:
            kinds, inside = (t.kinds, t.body) if isinstance(t, Quiet) else (s.kinds, (t,))
            is_bare = isinstance(t, Allocate)
            result.append(t if is_bare else Quiet(s.kinds | kinds, inside, line=s.line))
    return tuple(result)


def _is_scheduled(s: Statement) -> bool:
    return any(has_user_schedule(d) for t in find_all(Realize, (s,)) for d in t.definitions)


def unwrapped(s: Statement) -> tuple[Statement, Wrapper]:
    """The nest that a statement is grouped as, if there is one."""
    if isinstance(s, Quiet) and is_quiet_nest(s):
        return s.body[0], s.kinds
    if isinstance(s, Parallel) and (nest := _stand_in(s)):
        return nest, s
    return s, None


def _stand_in(loop: Parallel) -> Realize | None:
    """The loop must write one Func, each turn at its own place along the first dimension."""
    used = effects(loop)
    if loop.var.role or used.exposes or _is_scheduled(loop):
        return None
    own, anywhere = bound_in(loop.body), Sym("anywhere")
    stores = [d for s in find_all(Realize, loop.body) for d in s.definitions if d.func not in own]
    if len(used.writes - own) != 1 or any(d.index[:1] != (loop.var,) for d in stores):
        return None
    widths = [n for n in stores[0].func.extents[1:] if isinstance(n, Sym)]
    per_element = index.static(substituter(dict.fromkeys(widths, index.ONE))(turn_work(loop)))
    if per_element is None or per_element > _LIGHT_TURN:
        return None

    def place(point: Point) -> Point:
        shifts = (index.static(index.sub(e, loop.var)) for e in point)
        return tuple(anywhere if n is None else index.add(AXES[0], n) for n in shifts)

    exprs = [e for s in statements_in(loop.body) for e in exprs_of(s)]
    operands = [read(r.func, place(r.args)) for r in reads_in(exprs) if r.func not in own]
    func, value = stores[0].func, all_of(*[cast(e, BOOL) for e in operands])
    row = Definition(func, (AXES[0], *[anywhere] * (func.ndim - 1)), value, regular=True)
    return Realize((Range(AXES[0], loop.extent),), (row,), line=loop.line)


def rewrapped(wrapper: Wrapper, make: Callable[..., Block], *args: object) -> Block:
    """What runs a whole nest, given what makes statements of it. A loop stays as it is."""
    if isinstance(wrapper, Parallel):
        return (wrapper,)
    block = make(*args)
    return (Quiet(wrapper, block, line=block[0].line),) if wrapper and block else block


def rows_of(loop: Parallel, piece: Realize, relocate: Redirect) -> For:
    """The turns of the loop that a piece of its stand-in covers."""
    turn, ((axis,), (d,)) = Sym("row"), (piece.domain, piece.definitions)
    position: Expr = substituter({axis.var: turn})(d.index[0])
    move = substituter({loop.var: position})
    body = tuple(map_all_operands(relocate(s), move) for s in loop.body)
    return For(turn, axis.extent, body, line=loop.line)
