"""Computing the costly operands of a scatter, or of a sum in order, ahead of it.

Such a nest takes its points one by one, on one thread. Its operands need not: they are computed a
strip at a time as array code. Scatters with one index, such as histograms of the same samples
under several weights, share that work and one pass.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import is_scatter, large_axes, may_regroup, reduced_axes, window
from lower.analysis.cost import arithmetic
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place
from lower.context import Context
from lower.notes import Remark
from lower.schedule.copies import store_first
from lower.schedule.passes import on_blocks
from lower.schedule.tiles.graph import Graph
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Expr, Sym
from tracer.ir.program import Block, For, Let, Realize, Statement, scalar_store

_STRIP = 1 << 15  # points
_WORTH_STORING = 20


def _may_be_serial(s: Statement) -> bool:
    if not isinstance(s, Realize) or len(s.domain) != 1 or len(s.definitions) > 1:
        return False
    (d,) = s.definitions
    scatters = any(e.funcs for e in d.index)
    return d.where is TRUE and bool(scatters or (d.combine and _costly_operands(s)))


def _costly_operands(s: Realize) -> list[Expr]:
    (d,), (axis,) = s.definitions, s.domain
    operands = [e for e in (*d.index, d.value) if axis.var in e.free and d.func not in e.funcs]
    return [e for e in operands if arithmetic([e]) >= _WORTH_STORING]


@on_blocks(_may_be_serial, about=Realize)
def feed_serial_nests(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    nests = {n: s for n, s in enumerate(block) if isinstance(s, Realize) and _may_be_serial(s)}
    nests = {n: s for n, s in nests.items() if _is_serial(s, place.facts)}
    if not nests:
        return block
    result: list[Statement] = []
    keys = {n: (s.domain, s.definitions[0].index) for n, s in nests.items()}
    for members in Graph(block, aliases).with_siblings(keys):
        together = [nests[n] for n in members if n in nests]
        if together[1:] or any(map(_costly_operands, together)):
            result += _in_strips(together, place.facts, context)
        else:
            result.append(block[members[0]])
    return tuple(result)


def _is_serial(s: Realize, facts: Facts) -> bool:
    (d,) = s.definitions
    in_order = is_scatter(s, d, facts) or (reduced_axes(s, d) and not may_regroup(d))
    is_plain = not has_user_schedule(d) and not s.domain[0].extent.funcs
    return bool(in_order and is_plain and large_axes(s))


def _in_strips(nests: list[Realize], facts: Facts, context: Context) -> Block:
    (axis,), line, size = nests[0].domain, nests[0].line, context.options.tile or _STRIP
    strip, length = Sym("strip"), Sym("length")
    start = index.mul(strip, size)
    body: list[Statement] = [
        Let(length, index.minimum(index.sub(axis.extent, start), size), line=line)
    ]
    stored: dict[Expr, Expr] = {}
    definitions, starts = [], list[Statement]()
    for s in (window(s, axis.var, start, length) for s in nests):
        for e in _costly_operands(s):
            stored[e] = stored.get(e) or store_first(e, s, facts, body)
        (d,) = s.definitions
        point = tuple(stored.get(e, e) for e in d.index)
        starts += [scalar_store(d.func, d.index, d.initial, s.line)] if d.initial else []
        definitions.append(
            replace(d, index=point, value=stored.get(d.value, d.value), initial=None)
        )
        if _costly_operands(s):
            remark = "its operands are computed ahead, a strip at a time"
            context.notes.append(Remark(s.line, remark))
    body.append(replace(s, definitions=tuple(definitions)))
    return *starts, For(strip, index.ceil_quotient(axis.extent, size), tuple(body), line=line)
