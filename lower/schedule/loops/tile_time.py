"""Taking several turns of a sweep at once, when its arrays outgrow the caches.

The states in between become temporaries, so grouping fuses the turns into one pass over memory.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import accesses, exprs_in, large_axes, pure_axes, stride_order
from lower.analysis.cost import arithmetic
from lower.analysis.effects import effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place, allocates, inside_out, map_statements
from lower.context import Context
from lower.notes import Remark
from lower.schedule.storage.twins import TwinSlot
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Func, Sym, choose, read, union, where
from tracer.ir.program import Allocate, Block, For, Hold, If, Let, Program, Realize, Statement, Take
from tracer.ir.redirect import renamed
from tracer.ir.rewrite import substituter
from tracer.ir.walk import map_operands, statements_in

_TURNS = 3  # odd, so that two buffers which swap end up as they would have
_MOST_ARITHMETIC = 32  # with more, memory is not what it waits for
_MOST_REACH = 2


def tile_time(program: Program, context: Context) -> Program:
    if not any(isinstance(s, Take) for s in statements_in(program.body)):
        return program
    aliases = find_aliases(program)

    def change(s: Statement, facts: Facts) -> Block:
        if not isinstance(s, For) or not (found := _lone_sweep(s, aliases)):
            return (s,)
        sweep, old = found
        size = index.mul(2 * old.dtype.itemsize, *old.extents)
        is_large = TRUE if context.options.tile else index.at_least(size, context.target.l3_bytes)
        # The last turn runs alone, since the caller may look at the state before it too.
        count = index.maximum(index.quotient(index.sub(s.extent, 1), _TURNS), 0)
        groups, first = Sym("groups"), Sym(s.var.name)
        text = f"the loop takes {_TURNS} turns in each pass if its arrays outgrow the caches"
        context.notes.append(Remark(s.line, text, inside=first))
        together = For(first, groups, _several_turns(s, first, sweep, old), line=s.line)
        done = index.mul(groups, _TURNS)
        shifted = substituter({s.var: index.add(s.var, done)})
        rest = tuple(map_operands(t, shifted) for t in s.body)
        return (
            Let(groups, where(is_large, count, index.ZERO), line=s.line),
            If(index.at_least(groups, 1), (together,), line=s.line),
            replace(s, extent=index.sub(s.extent, done), body=rest),
        )

    def visit(block: Block, place: Place) -> Block:
        return block if place.in_parallel else map_statements(block, place.facts, change)

    return inside_out(program, visit)


def _lone_sweep(loop: For, aliases: Aliases) -> tuple[Realize, Func] | None:
    """The loop's one statement, if it makes all of the next state from the Func of the last."""
    nests = [s for s in loop.body if not isinstance(s, Allocate | Hold | Take)]
    if len(nests) != 1 or not isinstance(sweep := nests[0], Realize):
        return None
    d = sweep.definitions[0]
    twins = all(isinstance(s.slot, TwinSlot) for s in loop.body if isinstance(s, Hold | Take))
    if not pure_axes(replace(sweep, definitions=(replace(d, where=TRUE),)) if twins else sweep):
        return None
    is_light = arithmetic(exprs_in([d])) <= _MOST_ARITHMETIC
    if has_user_schedule(d) or not is_light or len(large_axes(sweep)) not in (1, 2):
        return None
    shape = union(e.free for e in (*d.func.extents, *d.func.strides))
    if loop.var in shape or not (old := _previous_state(loop.body, d.func)):
        return None
    others = effects(sweep).reads - {old}
    if not others.isdisjoint(aliases.of(old) | aliases.of(d.func)) or old in aliases.of(d.func):
        return None
    steps = [
        index.static(index.sub(*pair))
        for a in accesses(sweep)
        if a.func is old
        for pair in zip(a.index, d.index, strict=True)
    ]
    is_stencil = all(step is not None and abs(step) <= _MOST_REACH for step in steps)
    return (sweep, old) if steps and is_stencil else None


def _previous_state(body: Block, new: Func) -> Func | None:
    """What `new` replaces in its Slot, if it is freshly allocated or the two swap their Slots."""
    takes = {s.slot: s.func for s in body if isinstance(s, Take)}
    holds = {s.func: s.slot for s in body if isinstance(s, Hold) and s.offset is index.ZERO}
    kinds = [type(s) for s in body if isinstance(s, Hold | Take)]
    if (old := takes.get(holds[new]) if new in holds else None) is None or old is new:
        return None
    if not old.is_like(new):
        return None
    is_fresh = kinds == [Take, Hold] and allocates(body, new)
    swaps = kinds == [Take, Take, Hold, Hold] and old in holds and takes.get(holds[old]) is new
    return old if is_fresh or swaps else None


def _several_turns(loop: For, counter: Sym, sweep: Realize, old: Func) -> Block:
    new, state = sweep.definitions[0].func, old
    chain: list[Statement] = []
    for k in range(_TURNS):
        turn = substituter({loop.var: index.add(index.mul(counter, _TURNS), k)})
        step = map_operands(renamed(sweep, {old: state}), turn)
        (d,) = step.definitions
        if k + 1 < _TURNS:
            value = choose(d.where, d.value, read(state, d.index))
            state = index.dense_func(new.name, new.dtype, new.extents, stride_order(new))
            d = replace(d, func=state, value=value, where=TRUE)
            chain.append(Allocate(state, line=sweep.line))
        chain.append(replace(step, definitions=(d,)))
    return tuple(t for s in loop.body for t in (chain if s is sweep else (replace(s),)))
