"""Scatters with a thread for each point, wherever that cannot change the result.

What is left, such as a sum of floats into bins, runs in one thread and so in NumPy's order.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import is_scatter, variables
from lower.analysis.cost import work
from lower.analysis.traversal import Place, outside_in
from lower.context import Context
from lower.cuda.emit.memory import is_atomic
from lower.notes import Remark
from lower.schedule.tiles.tile_loop import Tiling
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import FALSE, INDEX, choose, read
from tracer.ir.ops import OPS
from tracer.ir.program import Allocate, Block, Definition, Program, Realize, Statement
from tracer.ir.rewrite import substituter
from tracer.ir.walk import map_operands

_FEW_POINTS = 64


def spread_scatters(program: Program, context: Context) -> Program:
    def change(block: Block, place: Place) -> Block:
        result: list[Statement] = []
        for s in block:
            if (
                isinstance(s, Realize)
                and not place.in_parallel
                and _is_large_scatter(s, place.facts)
            ):
                result += _spread(s, place.facts, context)
            else:
                result.append(s)
        return tuple(result)

    return outside_in(program, change)


def _is_large_scatter(s: Realize, facts: Facts) -> bool:
    points = index.static(index.mul(*[r.extent for r in s.domain]))
    large = points is None or points > _FEW_POINTS
    return large and len(s.definitions) == 1 and is_scatter(s, s.definitions[0], facts)


def _spread(s: Realize, facts: Facts, context: Context) -> Block:
    (d,) = s.definitions
    if d.combine and not is_atomic(d.combine, d.func.dtype):
        context.notes.append(Remark(s.line, "one thread scatters, since the order matters"))
        return (s,)
    if d.combine or d.value.free.isdisjoint(variables(s)):
        return _at_each_point(s, d, facts)
    # The last point to write each element is found first, and only that one writes.
    last = index.dense_func("last", INDEX, d.func.extents)
    number = index.address(variables(s), index.dense_strides([r.extent for r in s.domain]))
    wins = choose(d.where, index.at_least(number, read(last, d.index)), FALSE)
    steps = (
        Definition(last, d.index, index.ZERO, where=d.where),
        Definition(last, d.index, number, OPS["maximum"], d.where),
        replace(d, where=wins),
    )
    return Allocate(last), *[t for step in steps for t in _at_each_point(s, step, facts)]


def _at_each_point(s: Realize, d: Definition, facts: Facts) -> Block:
    t = Tiling(facts, s.line)
    extents = {r.var: t.clamped(r.extent) for r in s.domain}
    cuts = t.cut(extents, dict.fromkeys(extents, index.ONE))
    here = substituter({var: cut.number for var, cut in cuts.items()})
    t.inside.append(map_operands(Realize((), (d,), line=s.line), here))
    return t.finish(work(s))
