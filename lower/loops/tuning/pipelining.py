"""Software pipelining: slow operations start one step of the loop ahead of their users.

A processor can hold only so many instructions that wait for their operands. Those behind a division
or a routine fill that room, and the next step cannot start. So the body is cut into stages after
such operations, and each turn of the loop runs every stage on another step.
"""

from __future__ import annotations

import math
from collections import defaultdict

from lower.analysis.accesses import exprs_in
from lower.loops.frames import Frame, Lowering
from lower.loops.ir import Assign, Register
from lower.loops.position import Body, Position, Walk
from tracer.ir import index
from tracer.ir.expr import TRUE, Apply, Choose, Expr, Read, Sym, const, is_op
from tracer.ir.program import For
from tracer.ir.rewrite import nearest

# For each stage but the last, the values that it hands on.
Stages = list[list[Expr]]

_SLOW = 8  # in Op.cost
_LATENCY_PER_COST = 2  # cycles
_LEAST_LATENCY = 64  # of a whole step; the processor overlaps shorter ones unaided
_LEAST_WAIT = 12  # cycles from a slow operation to the end of its stage
_LONG_WAIT = 24  # the same for any other
_MOST_CARRIED = 4  # each takes two sets of registers, and spilling them costs more than is gained


def find_stages(at: Position, var: Sym, lowering: Lowering) -> Stages:
    """Empty unless the innermost loop, along `var`, gains from a pipeline."""
    if at.edges or at.pending or at.width(var) == 1 or at.nest.scatters:
        return []
    roots = [e for d in at.definitions for e in (exprs_in([d]) if d.where is TRUE else [d.where])]
    nodes = [e for e in lowering.certain(roots) if var in e.free and _is_data(e)]
    if not any(map(_is_slow, nodes)) or _shares_an_angle(nodes):
        return []
    certain = set(nodes)
    operands = {e: nearest(e.args, certain, lambda a: var in a.free) for e in nodes}
    finished: dict[Expr, int] = {}
    for e in nodes:
        finished[e] = _latency(e) + max((finished.get(a, 0) for a in operands[e]), default=0)
    if max(finished.values()) < _LEAST_LATENCY:
        return []
    results = nearest(exprs_in(at.definitions), certain, lambda a: var in a.free)
    cuts = (_cut(operands, results, longest) for longest in (_LONG_WAIT, math.inf))
    return next((stages for stages in cuts if sum(map(len, stages)) <= _MOST_CARRIED), [])


def _cut(operands: dict[Expr, list[Expr]], results: list[Expr], longest: float) -> Stages:
    """Each node runs as late as its users allow. `operands` lists users last."""
    # How many stages before the last each node runs, and the cycles from it to its stage's end.
    places: defaultdict[Expr, tuple[int, int]] = defaultdict(lambda: (0, 0))
    last_use = dict.fromkeys(results, 0)
    for e in reversed(operands):
        lead, wait = places[e]
        if wait >= (_LEAST_WAIT if _is_slow(e) else longest):
            lead, wait = places[e] = lead + 1, 0
        for operand in operands[e]:
            places[operand] = max(places[operand], (lead, wait + _latency(e)))
            used = min(lead, last_use.get(e, lead)) if _is_redone(e) else lead
            last_use[operand] = min(last_use.get(operand, used), used)
    count = max(lead for lead, _ in places.values())
    carried = [e for e in operands if not _is_redone(e)]
    return [
        [e for e in carried if places[e][0] >= lead > last_use.get(e, lead)]
        for lead in range(count, 0, -1)
    ]


def run_stages(frame: Frame, stages: Stages, walk: Walk, steps: Expr, body: Body) -> None:
    """A stage idles while the pipeline fills and drains, so it computes nothing extra."""
    counter = Sym("step")
    slots = range(len(list(walk(counter).slots())))
    registers = [
        {(e, slot): Register("ahead", e.dtype, varying=True) for slot in slots for e in values}
        for values in stages
    ]
    frame.add(*[Assign(r, const(0, r.dtype)) for handed in registers for r in handed.values()])
    turn = frame.nested()
    given = [{}, *({key: turn.fetch(r) for key, r in handed.items()} for handed in registers)]
    for stage, values in enumerate(given):
        inner, at = turn.nested(), walk(step := index.sub(counter, stage))
        points = [point for _, point in at.slots()]
        for (e, slot), value in values.items():
            inner.remember(e, points[slot], value)
        if stage == len(stages):
            body(inner, at)
            turn.add_if(index.at_least(step, 0), inner)
            continue
        for slot in slots:
            results = inner.evaluate(stages[stage], points[slot])
            inner.add(*map(Assign, [registers[stage][e, slot] for e in stages[stage]], results))
        turn.add_if(index.within(step, 0, steps), inner)
    frame.add(For(counter, index.add(steps, len(stages)), turn.block))


def _is_data(e: Expr) -> bool:
    return bool(e.funcs) or e.dtype.kind in "fc"


def _is_slow(e: Expr) -> bool:
    return isinstance(e, Apply) and e.op.cost >= _SLOW


def _is_redone(e: Expr) -> bool:
    """Whether each stage that needs a value had better get it anew. A mask travels badly."""
    if isinstance(e, Read):
        return not any(a.funcs for a in e.args)
    return e.dtype.kind == "b" and not isinstance(e, Choose)


def _latency(e: Expr) -> int:
    if isinstance(e, Apply) and _is_slow(e):
        return e.op.cost * _LATENCY_PER_COST
    return 3 if e.dtype.kind in "fc" and not isinstance(e, Read) else 1


def _shares_an_angle(nodes: list[Expr]) -> bool:
    """A sine and a cosine are computed together, which stages could pull apart."""
    sines = {e.args for e in nodes if is_op(e, "sin")}
    return any(is_op(e, "cos") and e.args in sines for e in nodes)
