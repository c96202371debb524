"""Running a table that is filled from its neighbours along a wavefront.

Each element waits for the one before it, so one row leaves the processor idle. Here several rows
advance together, each a few columns behind the one above, and tiles of a large table go to threads
diagonal by diagonal. Every element still sees the same operands. The two loops change places if
that is allowed and puts the inner one along memory.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import contiguous_axis
from lower.analysis.cost import turn_work
from lower.analysis.dependences import TwoTurns, distance, may_reorder, touches, varying_in
from lower.analysis.effects import bound_in, effects
from lower.analysis.traversal import Place, map_statements, outside_in
from lower.context import Context
from lower.notes import Remark
from lower.schedule.loops.fission import dependence_graph, split_loop
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import Expr, Func, Sym, where
from tracer.ir.program import Allocate, Block, For, If, Let, Parallel, Program, Realize, Statement
from tracer.ir.records import record
from tracer.ir.redirect import renamed
from tracer.ir.rewrite import substituter
from tracer.ir.walk import find_all, map_all_operands, map_blocks, statements_in

_ROWS = 4  # that advance together
_SLACK = 2  # more columns of lag than are needed, so that a row does not wait for the one above
_MOST_LAG = 8
_MOST_STATEMENTS = 24  # a longer turn has work of its own to do meanwhile
_LEAST_TURNS = 16
_TILE_ROWS = 32
_TILE_COLUMNS = (256, 1024)  # the least and the most
_TILES_ACROSS = 16  # half as many can run at once


def skew_loops(program: Program, context: Context) -> Program:
    if not any(map(_inner_loop, statements_in(program.body))):
        return program
    aliases = find_aliases(program)
    made: set[Sym] = set()  # the counters of the new loops, which are not to be skewed again

    def visit(block: Block, place: Place) -> Block:
        def change(s: Statement, facts: Facts) -> Block:
            if not isinstance(s, For) or s.var in made or not (inner := _inner_loop(s)):
                return (s,)
            if not (loops := _perfect_nest(s, inner, facts, aliases)):
                return (s,)
            nest = next(t for t in loops if isinstance(t, For) and isinstance(t.body[-1], For))
            if not (table := _as_table(nest, facts, aliases)):
                return (s,)
            context.notes.append(Remark(s.line, "the loop's rows advance along a wavefront"))
            in_threads = not place.in_parallel and not effects(nest).checks
            skewed = _in_waves(table, context.options.tile) if in_threads else _whole(table)
            made.update(t.var for t in find_all(For, skewed))
            return tuple(u for t in loops for u in (skewed if t is nest else (t,)))

        return map_statements(block, place.facts, change)

    return outside_in(program, visit)


@record(frozen=True)
class _Table:
    """A nest in which row `i` may run column `j` at the time `j + lag * i`."""

    rows: For
    columns: For
    turn: Block
    lag: int

    def at(self, row: Expr, column: Expr) -> Block:
        return _instance(self.turn, {self.rows.var: row, self.columns.var: column})


def _inner_loop(s: Statement) -> For | None:
    """The one loop in a loop, if it is short scalar code and as long in every turn."""
    loops = [t for t in s.body if isinstance(t, For)] if isinstance(s, For) else []
    if not isinstance(s, For) or len(loops) != 1 or len(s.body) > _MOST_STATEMENTS:
        return None
    (inner,) = loops
    data = {t.sym for t in find_all(Let, inner.body) if t.value.funcs}
    for count, t in enumerate(statements_in(inner.body)):
        is_array = (isinstance(t, Realize) and t.domain) or (
            isinstance(t, Allocate) and t.func.ndim
        )
        branches = isinstance(t, If) and not t.condition.free.isdisjoint(data)  # unpredictably
        if is_array or branches or isinstance(t, For) or count >= _MOST_STATEMENTS:
            return None
    is_long = all((index.static(t.extent) or _LEAST_TURNS) >= _LEAST_TURNS for t in (s, inner))
    is_even = inner.extent.free.isdisjoint(bound_in((s,)))
    return inner if is_long and is_even and may_reorder(s) else None


def _perfect_nest(loop: For, inner: For, facts: Facts, aliases: Aliases) -> Block | None:
    """The loop, with what a row does before and after its inner loop in loops of their own."""
    if len(loop.body) == 1:
        return (loop,)
    if any(isinstance(s, Allocate) and s.func.ndim for s in loop.body):
        return None
    needs, middle = dependence_graph(loop, facts, aliases), loop.body.index(inner)
    part = {s: (n > middle) - (n < middle) for n, s in enumerate(loop.body) if s in needs}
    if any(part[earlier] > part[s] for s in needs for earlier in needs[s]):
        return None
    return split_loop(loop, [[s for s in part if part[s] == n] for n in (-1, 0, 1)], facts, aliases)


def _as_table(rows: For, facts: Facts, aliases: Aliases) -> _Table | None:
    *row_values, columns = rows.body  # Lets of what the row's loop leaves unchanged
    if not isinstance(columns, For) or not all(isinstance(s, Let) for s in row_values):
        return None
    turn = (*row_values, *columns.body)
    used, varying = effects(rows), varying_in(turn)
    written = used.writes - bound_in(turn)
    if any(aliases.of(f) & used.funcs != {f} for f in written):
        return None
    found = [t for t in dict.fromkeys(touches(rows.body)) if t.access.func in written]
    pairs = [
        (a, b) for a in found if a.access.writes for b in found if b.access.func is a.access.func
    ]
    two_rows, lag = TwoTurns(rows, facts), 0
    for a, b in pairs:
        down, across = distance(a.access, b.access, [rows.var, columns.var], varying) or (0, 0)
        if down == 0 or (across is None and two_rows.never_meet(a, b)):
            continue
        if across is None:
            return None
        # The lower row has to reach the element no sooner than the upper one.
        lag = max(lag, abs(across) if down is None else -(across // down))
    if not lag and _runs_across_memory(turn, columns.var, rows.var):
        rows, columns = columns, rows  # no distance has two signs, so either may be the outer loop
    return _Table(rows, columns, turn, lag + _SLACK) if lag + _SLACK <= _MOST_LAG else None


def _runs_across_memory(turn: Block, inner: Sym, outer: Sym) -> bool:
    addresses = [t.access.address for t in touches(turn) if {inner, outer} <= t.access.free]
    return bool(addresses) and all(contiguous_axis(e, (inner, outer)) is outer for e in addresses)


def _whole(table: _Table) -> Block:
    height, width = table.rows.extent, table.columns.extent
    return _tile(
        table, index.ZERO, height, index.ZERO, index.add(width, index.mul(height, table.lag))
    )


def _in_waves(table: _Table, forced: int | None) -> Block:
    """A tile needs the one to its left, and those up to one further right in the band above."""
    height, width, line = table.rows.extent, table.columns.extent, table.rows.line
    band = forced or _TILE_ROWS
    names = ("tile_size", "tiles", "tiles", "wave", "first", "tile")
    size, across, down, wave, first, tile = map(Sym, names)
    duration = index.maximum(index.add(width, (band - 1) * table.lag), 1)
    columns = index.clamp(index.quotient(width, _TILES_ACROSS), *_TILE_COLUMNS)
    columns = where(index.at_least(width, 3 * _TILE_COLUMNS[0]), columns, duration)
    number = index.add(first, tile)
    top, start = index.mul(number, band), index.mul(index.sub(wave, index.mul(number, 2)), size)
    body = _tile(
        table, top, index.minimum(index.sub(height, top), band), start, index.add(start, size)
    )
    count = index.sub(index.minimum(index.add(index.quotient(wave, 2), 1), down), first)
    work = index.mul(index.maximum(count, 0), band, size, turn_work(table.columns))
    one_wave = (
        Let(first, index.maximum(index.quotient(index.add(index.sub(wave, across), 2), 2), 0)),
        Parallel(tile, count, body, work, line=line),
    )
    return (
        Let(size, index.maximum(forced or columns, band * table.lag)),
        Let(across, index.ceil_quotient(duration, size)),
        Let(down, index.ceil_quotient(height, band)),
        For(wave, index.add(index.mul(down, 2), across, -2), one_wave, line=line),
    )


def _tile(table: _Table, top: Expr, height: Expr, start: Expr, stop: Expr) -> Block:
    """Some rows, between two times that count from when the first of them starts."""
    lag, width, line = table.lag, table.columns.extent, table.rows.line
    names = ("rows", "begin", "end", "side", "row", "first", "last", "column", "time")
    group, begin, end, side, row, first, last, column, time = map(Sym, names)
    upper = index.mul(group, _ROWS)
    rows = index.minimum(index.sub(height, upper), _ROWS)

    def starts(r: index.Index) -> Expr:
        return index.mul(index.add(upper, r), lag)

    # From `begin` to `end` all the group's rows are under way. Before and after, they go singly.
    together = tuple(
        s
        for r in range(_ROWS)
        for s in table.at(index.add(top, upper, r), index.sub(index.add(begin, time), starts(r)))
    )
    is_before = index.less(side, 1)
    alone = table.at(index.add(top, upper, row), index.sub(index.add(first, column), starts(row)))
    one_row = (
        Let(first, index.maximum(where(is_before, start, end), starts(row))),
        Let(
            last,
            index.minimum(
                where(is_before, index.minimum(begin, stop), stop), index.add(starts(row), width)
            ),
        ),
        For(column, index.sub(last, first), alone, line=line),
    )
    sides = (
        For(row, rows, one_row, line=line),
        If(is_before, (For(time, index.sub(end, begin), together, line=line),), line=line),
    )
    shortest = index.maximum(index.minimum(stop, index.add(starts(0), width)), begin)
    one_group = (
        Let(begin, index.maximum(start, starts(_ROWS - 1))),
        Let(end, where(index.at_least(rows, _ROWS), shortest, begin)),
        For(side, index.of(2), sides, line=line),
    )
    return (For(group, index.ceil_quotient(height, _ROWS), one_group, line=line),)


def _instance(turn: Block, counters: dict[Sym, Expr]) -> Block:
    """One turn, with names of its own for all that it binds."""
    bound = [name for s in statements_in(turn) for name in effects(s).binds]
    syms = {s: Sym(s.name, s.dtype) for s in bound if isinstance(s, Sym)}
    funcs = {f: replace(f) for f in bound if isinstance(f, Func)}
    substitute = substituter({**counters, **syms})

    def rebound(s: Statement) -> Statement:
        s = replace(s, sym=syms[s.sym]) if isinstance(s, Let) else replace(s)
        return map_blocks(s, lambda block: tuple(map(rebound, block)))

    return tuple(rebound(renamed(map_all_operands(s, substitute), funcs)) for s in turn)
