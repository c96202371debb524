"""Computing ahead of a loop the temporaries that are the same in all its turns."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from lower.context import Context
from lower.schedule.accesses import large_axes
from lower.schedule.aliases import Aliases, find_aliases
from lower.schedule.blocks import Place, inside_out
from lower.schedule.effects import bound_in, effects
from tracer.ir import index
from tracer.ir.expr import TRUE
from tracer.ir.facts import Facts
from tracer.ir.program import Allocate, Block, For, If, Program, Realize, Statement
from tracer.ir.walk import statements_in


def hoist_invariants(program: Program, context: Context) -> Program:
    if not any(isinstance(s, For) for s in statements_in(program.body)):
        return program
    aliases = find_aliases(program)

    def change(block: Block, place: Place) -> Block:
        loops = (_hoisted(s, place.facts, aliases) if isinstance(s, For) else (s,) for s in block)
        return tuple(s for statements in loops for s in statements)

    return inside_out(program, change)


def _hoisted(loop: For, facts: Facts, aliases: Aliases) -> Block:
    """Only what the first turn is sure to compute, so no warning or fault is new."""
    written = frozenset().union(*map(aliases.of, effects(loop).writes))
    changing = {loop.var, *written, *bound_in(loop.body)}
    private = Place(facts).private(loop.body)
    writers = Counter(f for s in loop.body for f in effects(s).writes)
    stages: list[Statement] = []
    for s in loop.body:
        used = effects(s)
        if used.diverts:
            break
        if isinstance(s, Realize) and large_axes(s) and (d := s.definitions[0]).func in private:
            needs = {*used.reads, *used.syms, *(sym for e in d.func.extents for sym in e.free)}
            if writers[d.func] == 1 and changing.isdisjoint(needs):
                stages.append(s)
                changing.remove(d.func)
    if not stages:
        return (loop,)
    storage = [s for s in loop.body if isinstance(s, Allocate) and s.func not in changing]
    rest = replace(loop, body=tuple(s for s in loop.body if s not in stages and s not in storage))
    runs = facts.simplify(index.at_least(loop.extent, 1))
    ahead = (*storage, *stages, rest)
    return ahead if runs is TRUE else (If(runs, ahead, line=loop.line),)
