"""Bounds on the elements of arrays of positions, which spare their users checks and clamps."""

from __future__ import annotations

from collections import defaultdict

from lower.analysis.accesses import pure_axes
from lower.analysis.effects import effects, own_effects
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.intervals import Interval, hull, interval, up_to
from tracer.ir.expr import INDEX, Expr, Func, Poly, is_op
from tracer.ir.program import Allocate, Program, Realize, Statement
from tracer.ir.rewrite import postorder
from tracer.ir.walk import blocks_of, find_all, statements_in


def bounds_of_contents(program: Program, aliases: Aliases) -> dict[Func, tuple[Expr, Expr]]:
    """Of the arrays that are filled before any use, and only ever with bounded values."""
    if not any(s.func.dtype == INDEX and s.func.ndim for s in find_all(Allocate, program.body)):
        return {}
    statements = list(statements_in(program.body))
    filled = set()
    for block in (program.body, *[block for s in statements for block in blocks_of(s)]):
        fresh: set[Func] = set()
        for s in block:
            if isinstance(s, Allocate) and s.func.dtype == INDEX and s.func.ndim:
                fresh.add(s.func)
            elif used := fresh and fresh & effects(s).funcs:
                fresh -= used
                if isinstance(s, Realize) and pure_axes(s) is not None:
                    filled |= used - effects(s).reads
    writers: defaultdict[Func, list[Statement]] = defaultdict(list)
    for s in statements if filled else ():
        for func in own_effects(s).writes & filled:
            writers[func].append(s)
    found = {f: hull(map(_written, ws)) for f, ws in writers.items() if aliases.of(f) == {f}}
    fixed = set(program.parameters)
    return {
        func: (low, high)
        for func, (low, high) in found.items()
        if low and high and low.free | high.free <= fixed and not low.funcs | high.funcs
    }


def _written(s: Statement) -> Interval:
    """Only an operation that bounds its result counts: a sum of data could wrap around."""
    if isinstance(s, Realize) and not (d := s.definitions[0]).combine and _confines(d.value):
        return interval(d.value, {r.var: up_to(r.extent) for r in s.domain})
    return Interval(None, None)


def _confines(e: Expr) -> bool:
    return not any(isinstance(node, Poly) for node in postorder([e], _passes_range))


def _passes_range(e: Expr) -> bool:
    return isinstance(e, Poly) or any(is_op(e, name) for name in ("minimum", "maximum", "where"))
