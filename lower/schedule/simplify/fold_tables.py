"""Reading the entries of small tables, such as `np.array([1, 0, -1])` or `[p, q]`, at compile time.

A nest that picks a few rows or columns by such a table becomes a plain nest for each.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from lower.analysis.accesses import accesses, large_axes, reduced_axes, shifted_axis, variables
from lower.analysis.effects import effects
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import with_body
from lower.context import Context
from lower.schedule.copies import store_first
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import INDEX, TRUE, Const, Expr, Func, Read, read
from tracer.ir.program import Allocate, Block, Definition, Program, Range, Realize, Statement
from tracer.ir.rewrite import reads_in, rewriter
from tracer.ir.walk import find_all, map_all_operands, map_blocks, with_axes_fixed

_UNROLLED = (2, 3)  # rows or columns


def fold_tables(program: Program, context: Context) -> Program:
    if not any(map(_entry, find_all(Realize, program.body))):
        return program
    return with_body(program, _folded(program.body, find_aliases(program)))


def _entry(s: Statement) -> Definition | None:
    """The store of a constant or a position to a fixed element of an array."""
    if not isinstance(s, Realize) or s.domain or len(s.definitions) > 1:
        return None
    d = s.definitions[0]
    is_plain = d.index and d.where is TRUE and not d.combine
    is_known = isinstance(d.value, Const) or (d.value.dtype == INDEX and not d.value.funcs)
    return d if is_plain and is_known and all(isinstance(e, Const) for e in d.index) else None


def _folded(block: Block, aliases: Aliases) -> Block:
    tables: dict[Func, dict[Expr, Expr]] = {}  # of the Funcs that nothing else can reach

    def look_up(e: Expr) -> Expr:
        return tables.get(e.func, {}).get(e, e) if isinstance(e, Read) else e

    result = []
    for s in (part for whole in block for part in _unrolled(whole, tables, aliases)):
        used = effects(s)
        if (d := _entry(s)) and d.func in tables:
            tables[d.func][read(d.func, d.index)] = d.value
        else:
            for func in used.writes | used.exposes:
                tables.pop(func, None)
        if any(map(tables.get, used.reads)):
            s = map_all_operands(s, rewriter(look_up))
        if isinstance(s, Allocate):
            tables[s.func] = {}
        result.append(map_blocks(s, lambda inner: _folded(inner, aliases)))
    return tuple(result)


def _unrolled(
    s: Statement, tables: dict[Func, dict[Expr, Expr]], aliases: Aliases
) -> Iterator[Statement]:
    if not (isinstance(s, Realize) and (axis := _axis_of_table(s, tables))):
        yield s
        return
    (d,), parts = s.definitions, list[Statement]()
    if not aliases.of(d.func).isdisjoint(d.value.funcs):  # all reads come before the first write
        s = replace(s, definitions=(replace(d, value=store_first(d.value, s, Facts(), parts)),))
    for part in (*parts, s):
        if isinstance(part, Realize) and axis in part.domain:
            for k in range(index.static(axis.extent) or 0):
                yield with_axes_fixed(part, {axis.var: index.of(k)})
        else:
            yield part


def _axis_of_table(s: Realize, tables: dict[Func, dict[Expr, Expr]]) -> Range | None:
    """The short axis along which a gather or a scatter goes through a table."""
    if len(s.domain) < 2 or not any(map(tables.get, effects(s).reads)):
        return None
    d, axes = s.definitions[0], variables(s)
    reads = reads_in([e for a in accesses(s) for e in a.index if e.funcs])
    keys = {r.args[0] for r in reads if len(r.args) == 1 and tables.get(r.func)}
    short = [r for r in s.domain if r.var in keys and index.static(r.extent) in _UNROLLED]
    if len(short) != 1 or not large_axes(s) or has_user_schedule(d) or reduced_axes(s, d):
        return None
    # Only points that differ along this axis alone may meet in an element, so their order is kept.
    kept = {found[0] for e in d.index if (found := shifted_axis(e, axes))}
    is_steady = d.where is TRUE and all(tables.get(f) for e in d.index for f in e.funcs)
    return (
        short[0]
        if is_steady and not tables.get(d.func) and kept | {short[0].var} == {*axes}
        else None
    )
