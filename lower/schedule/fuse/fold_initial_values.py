"""Joining a reduction's initial and update Definitions into one statement."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from math import prod

from lower.analysis.accesses import SHORT, constant_fill, covering_axes, memory_order, reduced_axes
from lower.analysis.cost import arithmetic
from lower.analysis.effects import effects
from lower.analysis.traversal import Place, outside_in
from lower.context import Context
from tracer.ir import index
from tracer.ir.expr import Expr, Func, apply, choose
from tracer.ir.program import Allocate, Block, Definition, Program, Realize, Statement
from tracer.ir.rewrite import substituter

_MAX_WRITTEN_OUT = 512  # in arithmetic


def fold_initial_values(program: Program, context: Context) -> Program:
    """A short reduction becomes a plain expression, which can then be inlined."""

    def change(block: Block, place: Place) -> Block:
        result: list[Statement | None] = list(block)
        unshared: set[Func] = set()
        filled: dict[Func, tuple[int, Expr]] = {}  # with a constant, and not used since
        for position, s in enumerate(block):
            if type(s) is Allocate:
                unshared.add(s.func)
                continue
            used = effects(s)
            unshared -= used.exposes
            earlier = {f: filled.pop(f) for f in used.funcs if f in filled} if filled else {}
            if type(s) is not Realize or len(s.definitions) > 1 or s.definitions[0].loops:
                continue
            d = s.definitions[0]
            if d.func in earlier and _reduces_into_all(s, d):
                fill, initial = earlier[d.func]
                result[fill], result[position] = None, _starting_from(initial, s, d)
            elif d.func in unshared and constant_fill(s):
                filled[d.func] = position, d.value
        return tuple(filter(None, result))

    return outside_in(program, change, Allocate)


def _reduces_into_all(s: Realize, d: Definition) -> bool:
    reads_itself = d.func in d.value.funcs or d.func in d.where.funcs
    plain = d.combine is not None and d.initial is None and not reads_itself
    return plain and covering_axes(s.domain, d) is not None


def _starting_from(initial: Expr, s: Realize, d: Definition) -> Realize:
    assert d.combine is not None
    reduced = reduced_axes(s, d)
    sizes = {r.var: n for r in s.domain if (n := index.static(r.extent)) is not None}
    short = all(v in sizes for v in reduced) and prod(sizes[v] for v in reduced) <= SHORT
    short = short and prod(sizes[v] for v in reduced) * arithmetic([d.value]) <= _MAX_WRITTEN_OUT
    # NumPy adds float16 in float32, which takes the accumulators of a real reduction.
    if reduced and (not short or d.pins or (d.func.dtype.char == "e" and not d.in_order)):
        return replace(s, definitions=(replace(d, initial=initial),))
    order = [v for v in memory_order(s) if v in reduced]
    total = initial
    for point in product(*[range(sizes[v]) for v in order]):
        at = substituter({v: index.of(k) for v, k in zip(order, point, strict=True)})
        combined = apply(d.combine, (total, at(d.value)), d.func.dtype)
        total = choose(at(d.where), combined, total)
    kept = tuple(r for r in s.domain if r.var not in reduced)
    return Realize(kept, (Definition(d.func, d.index, total, pins=d.pins),), line=s.line)
