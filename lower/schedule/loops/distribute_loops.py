"""Taking out of a scalar loop the work that is on no cycle of its dependences.

What stays is the recurrence alone. The rest is in loops of its own, which can be vectorised.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import groupby

from lower.analysis.accesses import large_axes
from lower.analysis.cost import node_cost
from lower.analysis.dependences import may_reorder
from lower.analysis.lifetimes import is_large
from lower.analysis.widenings import in_strips
from lower.context import Context
from lower.notes import Remark
from lower.schedule.loops.fission import Needs, dependence_graph, split_loop
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Apply, Choose, Expr, Sym
from tracer.ir.program import Allocate, Block, Check, For, Let, Realize, Statement
from tracer.ir.rewrite import postorder, rebuild, rewriter
from tracer.ir.walk import exprs_of, map_operands, statements_in

_STRIP = 1 << 14  # turns: enough to share among threads, while their values stay in the cache
_LEAST_TURNS = 16
_MOST_STATEMENTS = 80  # the graph has an edge for each pair
_COSTLY = 8  # an operation that gets a statement of its own
_WORTH_A_LOOP = 20  # a cheaper one is done while the recurrence waits


def _is_candidate(s: For) -> bool:
    if (index.static(s.extent) or _LEAST_TURNS) < _LEAST_TURNS:
        return False
    for count, t in enumerate(statements_in(s.body)):
        is_array = (isinstance(t, Realize) and large_axes(t)) or (
            isinstance(t, Allocate) and is_large(t.func)
        )
        if is_array or isinstance(t, For) or count > _MOST_STATEMENTS:
            return False
    return may_reorder(s)


@on_statements(For, _is_candidate)
def distribute_loops(s: For, facts: Facts, aliases: Aliases, context: Context) -> Block:
    loop = replace(s, body=_with_costly_steps_apart(s.body))
    if len(loop.body) > _MOST_STATEMENTS or len(parts := _parts(loop, facts, aliases)) < 2:
        return (s,)

    def split(strip: For, facts: Facts) -> Block:
        return split_loop(strip, [[strip.body[n] for n in p] for p in parts], facts, aliases)

    context.notes.append(Remark(s.line, "the loop is cut into several, by its dependences"))
    return in_strips(loop, index.of(context.options.tile or _STRIP), facts, split)


def _with_costly_steps_apart(body: Block) -> Block:
    """A Let for each costly operation and for its operands, unless only a branch evaluates it."""
    result: list[Statement] = []
    named: dict[Expr, Expr] = {}
    axes = {r.var for s in body if isinstance(s, Realize) for r in s.domain}

    def name(e: Expr, line: int) -> Expr:
        if e.args and e not in named:
            named[e] = sym = Sym("step", e.dtype)
            result.append(Let(sym, e, line=line))
        return named.get(e, e)

    def apart(e: Expr, line: int) -> Expr:
        is_costly = isinstance(e, Apply) and e.op.cost >= _COSTLY and e.dtype.kind in "fc"
        if is_costly and not e.funcs and axes.isdisjoint(e.free):
            return name(rebuild(e, [name(a, line) for a in e.args]), line)
        return e

    for s in body:
        if isinstance(s, Let) or (isinstance(s, Realize) and s.definitions[0].where is TRUE):
            rule = partial(apart, line=s.line)
            s = map_operands(s, rewriter(rule, lambda e: not isinstance(e, Choose)))
        result.append(s)
    return tuple(result)


def _parts(loop: For, facts: Facts, aliases: Aliases) -> list[list[int]]:
    """The positions in the body of each new loop's statements."""
    levels = _levels(dependence_graph(loop, facts, aliases))
    by_level = {n: [s for s in levels if levels[s] == n] for n in sorted(set(levels.values()))}
    has_recurrence = any(n % 2 for n in by_level)

    def stands_alone(level: int) -> int | None:
        inside = statements_in(tuple(by_level[level]))
        nodes = postorder(e for s in inside if not isinstance(s, Check) for e in exprs_of(s))
        pays = any(node_cost(e) >= _WORTH_A_LOOP for e in nodes)
        return level if level % 2 == 0 and (pays or not has_recurrence) else None

    runs = (run for _, run in groupby(by_level, stands_alone))
    return [sorted(loop.body.index(s) for n in run for s in by_level[n]) for run in runs]


def _levels(needs: Needs) -> dict[Statement, int]:
    """The earliest loop that each statement can be in. Those with recurrences have odd numbers."""
    above = {s: set(direct) for s, direct in needs.items()}
    for middle in needs:
        for found in above.values():
            if middle in found:
                found |= above[middle]
    levels: dict[Statement, int] = {}
    for s in sorted(needs, key=lambda s: len(above[s] | {s})):
        cycle = [t for t in above[s] if s in above[t]]
        level = max(
            (
                levels[earlier] + carried * (1 - levels[earlier] % 2)
                for t in cycle or [s]
                for earlier, carried in needs[t].items()
                if earlier not in cycle
            ),
            default=0,
        )
        levels[s] = level + (level % 2 != bool(cycle))
    return levels
