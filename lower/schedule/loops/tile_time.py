"""Taking several turns of a time loop in one pass over its arrays.

The rows are cut into bands. A thread takes its band through all those turns, in place, leaving out
more rows at either edge in each turn; then the wedges between the bands are filled in. Nothing is
computed twice. The passes share one parallel loop, in which a band waits only for the wedges on its
two sides, and a wedge for its two bands. Rows that wrap around have a wedge where their ends meet.

    turn 2   . . . # # # # . . . . . . # # # # . . .
    turn 1   . . # # # # # # . . . . # # # # # # . .
    turn 0   . # # # # # # # # . . # # # # # # # # .

Within a band a front moves down the rows, and each statement follows it by as many as its
dependences need. The rows behind the front are still in the cache.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import product
from math import lcm

from lower.analysis.accesses import as_regular, extent_of, is_scatter, window
from lower.analysis.cost import turn_work
from lower.context import Context
from lower.notes import Remark
from lower.schedule.copies import copy_whole
from lower.schedule.loops.sweeps import Buffers, NoSweep, Sweep, as_sweep
from lower.schedule.passes import on_statements
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import INDEX, Expr, Func, Sym, negation, read, where
from tracer.ir.program import (
    RERUN,
    Allocate,
    Block,
    Check,
    CountThreads,
    For,
    Hold,
    If,
    Label,
    Leave,
    Let,
    Parallel,
    Realize,
    Scope,
    Slot,
    Statement,
    Take,
    scalar_store,
)
from tracer.ir.records import record
from tracer.ir.rewrite import substituter
from tracer.ir.walk import copied, map_all_operands, map_blocks

_LEAST_TURNS = 3
_MOST_TURNS = 32  # in a pass
_REGION_WORK = 1 << 29  # then the threads meet, so that a signal's handler sees whole turns
_PASS_WORK = 1 << 20  # of one band: enough to hide the wait for its neighbours
_BANDS = 16  # at least, where there are rows enough
_BAND_SPANS = (6, 32)  # the least and the most height, in the rows that a wedge grows by in a turn
_BAND_WORK = 1 << 15  # the least in one turn; up to eight times that while each thread has a band


def _is_time_loop(s: For) -> bool:
    if (index.static(s.extent) or _LEAST_TURNS) < _LEAST_TURNS:
        return False
    nests = [t for t in s.body if isinstance(t, Realize) and t.domain]
    return bool(nests) and not any(s.var in r.extent.free for t in nests for r in t.domain)


@on_statements(For, _is_time_loop, serial=True)
def tile_time(s: For, facts: Facts, aliases: Aliases, context: Context) -> Block:
    with suppress(NoSweep):
        return _tiled(s, as_sweep(s, facts, aliases), facts, context)
    return (s,)


@record(frozen=True)
class _Lags:
    """How many rows each statement keeps back from an edge, so that all it needs is done."""

    first_turn: dict[Realize, int]
    per_turn: int

    def of(self, s: Realize, turn: Expr) -> Expr:
        return index.add(self.first_turn[s], index.mul(turn, self.per_turn))


def _lags(sweep: Sweep, direction: int) -> _Lags:
    """For the lower edge if `direction` is 1, and for the upper if it is -1."""
    nests, lags, per_turn = list(sweep.rows), dict.fromkeys(sweep.rows, 0), 0
    carried = []
    for (n, sink), (m, source) in product(enumerate(nests), repeat=2):
        for (a, here), (b, there) in product(sweep.rows[source].offsets, sweep.rows[sink].offsets):
            later, rows = sweep.buffers.later(a.func), direction * (there - here)
            if (a.writes or b.writes) and b.func in later:
                carried.append((source, sink, rows, later.index(b.func) + 1))
                if m < n and a.func is b.func:
                    lags[sink] = max(lags[sink], lags[source] + rows)
    for source, sink, rows, turns in carried:
        per_turn = max(per_turn, -((lags[sink] - lags[source] - rows) // turns))
    return _Lags(lags, per_turn)


def _tiled(loop: For, sweep: Sweep, facts: Facts, context: Context) -> Block:
    buffers, line = sweep.buffers, loop.line
    checks = [s for s in sweep.body if isinstance(s, Check)]
    ahead, turns = _checked_turns(loop, sweep.body) if checks else ((), loop.extent)
    # Until then, some Slot still refers to an array that has been replaced by a copy.
    least = max(len(buffers.later(f)) - 1 for f in buffers.replaced) if buffers.replaced else 1
    least += any(func in buffers.replaced for func in buffers.left_in.values())
    passes = _in_passes(loop, turns, sweep, facts, context)
    enough = index.at_least(turns, least)
    tiled = (*ahead, If(enough, (*_set_up(buffers, line), *passes), line=line))
    if least == 1 and all(s.failure.code == RERUN for s in checks):
        return tiled
    done = Sym("done")
    shifted = substituter({loop.var: index.add(loop.var, done)})
    rest = copied(tuple(map_all_operands(s, shifted) for s in loop.body))
    return (
        *tiled,
        Let(done, where(enough, turns, index.ZERO), line=line),
        replace(loop, extent=index.sub(loop.extent, done), body=rest),
    )


def _checked_turns(loop: For, body: Block) -> tuple[Block, Expr]:
    """Code that counts the turns before the first that raises an error."""
    count, turns, label = index.dense_func("turns", INDEX), Sym("turns"), Label("checked")
    tests = [
        If(negation(s.condition), (Leave(label),), line=s.line)
        if isinstance(s, Check) and s.failure.code != RERUN
        else replace(s)
        for s in body
        if isinstance(s, Let | Check)
    ]
    counting = replace(loop, body=(*tests, scalar_store(count, (), index.add(loop.var, 1))))
    start = scalar_store(count, (), index.ZERO)
    return (Allocate(count), start, Scope(label, (counting,)), Let(turns, read(count))), turns


def _set_up(buffers: Buffers, line: int) -> Block:
    result: list[Statement] = []
    for func in (*buffers.replaced, *buffers.fresh):
        own, given = replace(func), replace(func)
        result.append(Allocate(own, line=line))
        if func in buffers.replaced:
            result += Take(given, buffers.slots[func], line=line), copy_whole(own, given, line)
        result.append(Hold(buffers.slots[func], own, index.ZERO, line=line))
    return tuple(result)


@record(frozen=True)
class _Plan:
    down: _Lags
    up: _Lags
    rows: Sym
    bands: Sym
    turns: Sym  # in a pass
    stride: Sym  # of the front
    wedge: Sym  # more rows than one has


def _plan(loop: For, turns: Expr, sweep: Sweep, context: Context) -> tuple[Block, _Plan]:
    """Any bands give the same bits, so these may follow the number of threads."""
    down, up = _lags(sweep, 1), _lags(sweep, -1)
    plan = _Plan(down, up, *map(Sym, ("rows", "bands", "turns", "stride", "wedge")))
    offsets = [offset for rows in sweep.rows.values() for _, offset in rows.offsets]
    span = max(down.per_turn + up.per_turn, 1)
    slack = (
        max(down.first_turn.values()) + max(up.first_turn.values()) + max(offsets) - min(offsets)
    )
    sizes = (index.mul(f.dtype.itemsize, *f.extents) for f in sweep.dims)
    row_bytes = index.maximum(index.quotient(index.add(*sizes), plan.rows), 1)
    threads, count, most = map(Sym, ("threads", "bands", "most"))
    cache, share = context.target.l2_bytes, index.quotient(plan.rows, threads)

    low, high = (slack + n * span for n in _BAND_SPANS)
    by_rows = index.clamp(index.quotient(plan.rows, _BANDS), low, high)
    by_work = index.quotient(index.mul(plan.rows, _BAND_WORK), turn_work(loop))
    height = index.clamp(
        share, index.maximum(by_work, slack + span), index.maximum(by_rows, index.mul(by_work, 8))
    )
    fitting = index.quotient(2 * cache, index.mul(row_bytes, max(down.per_turn, 1)))
    room = index.sub(index.quotient(plan.rows, plan.bands), slack)
    allowed = index.maximum(index.add(index.quotient(room, 2 * span), 1), 1)
    # If a thread's rows stay in its cache anyway, more turns would only widen the wedges.
    enough = index.quotient(index.mul(plan.bands, _PASS_WORK), turn_work(loop))
    wanted = where(index.less(index.mul(share, row_bytes), cache), enough, fitting)
    in_a_pass = index.minimum(allowed, index.clamp(wanted, 2, _MOST_TURNS))
    stride = index.add(index.quotient(cache // 4, row_bytes), 1)
    if forced := context.options.tile:
        height, in_a_pass, stride = map(
            index.of, (slack + forced * span, forced, (forced + 1) // 2)
        )
    if sweep.wraps:  # a lone band has no wedge, so it takes each statement whole
        is_cut = index.at_least(plan.bands, 2)
        stride = where(is_cut, stride, index.add(plan.rows, plan.wedge))
    # An odd band would keep one thread busy while the others wait.
    even = index.mul(index.quotient(count, threads), threads)
    values = {
        plan.rows: index.maximum(sweep.height, 1),
        count: index.maximum(index.quotient(plan.rows, height), 1),
        plan.bands: index.maximum(even, index.minimum(count, threads)),
        most: in_a_pass,
        plan.turns: index.ceil_quotient(turns, index.ceil_quotient(turns, most)),
        plan.wedge: index.add(index.mul(plan.turns, span), slack),
        plan.stride: stride,
    }
    lets = (Let(sym, value, line=loop.line) for sym, value in values.items())
    return (CountThreads(threads, index.of(2), line=loop.line), *lets), plan


def _in_passes(loop: For, turns: Expr, sweep: Sweep, facts: Facts, context: Context) -> Block:
    sizes, plan = _plan(loop, turns, sweep, context)
    buffers, line = sweep.buffers, loop.line
    names = ("region", "span", "turns", "tile", "round", "band", "phase", "done")
    region, span, length, tile, number, band, phase, done = map(Sym, names)
    before = index.mul(region, span)
    own = {func: Slot(slot.name) for func, slot in buffers.slots.items()}
    given, shared = ({func: replace(func) for func in own} for _ in range(2))
    one_tile = (
        Let(number, index.quotient(tile, plan.bands)),
        Let(band, index.sub(tile, index.mul(number, plan.bands))),
        Let(phase, index.remainder(number, 2)),
        Let(done, index.mul(index.quotient(number, 2), plan.turns)),
        *(Hold(own[func], given[func], index.ZERO) for func in own),
        *_moved_on(buffers, own, done, ()),
        *(Take(shared[func], own[func]) for func in own),
        *_one_band(
            replace(loop, extent=index.minimum(index.sub(length, done), plan.turns)),
            _Band(index.add(before, done), band, phase, own, shared),
            plan,
            sweep,
            facts,
        ),
    )
    count = index.mul(2, plan.bands, index.ceil_quotient(length, plan.turns))
    leaving = tuple(Hold(slot, func, index.ZERO) for slot, func in buffers.left_in.items())
    total = index.mul(index.minimum(turns, span), turn_work(loop))  # known ahead, for the poll
    one_region = (
        *(Take(given[func], slot, line=line) for func, slot in buffers.slots.items()),
        Let(length, index.minimum(index.sub(turns, before), span), line=line),
        Parallel(tile, count, one_tile, total, plan.bands, line=line),
        *_moved_on(buffers, buffers.slots, length, leaving),
    )
    passes = index.quotient(_REGION_WORK, index.mul(plan.turns, turn_work(loop)))
    passes = index.of(context.options.tile or index.maximum(passes, 1))
    text = "the loop takes several turns in each pass over its arrays"
    context.notes.append(Remark(line, text, inside=region))
    return (
        *sizes,
        Let(span, index.mul(passes, plan.turns), line=line),
        For(region, index.ceil_quotient(turns, span), one_region, line=line),
    )


def _moved_on(buffers: Buffers, slots: dict[Func, Slot], turns: Expr, last: Block) -> Block:
    """Hand the buffers on as so many turns would. Their roles come round again and again."""
    period = lcm(*[len(buffers.later(func)) for func in slots])
    moves = (*buffers.takes(slots), *buffers.holds(slots), *last)
    count = index.add(index.remainder(index.sub(turns, 1), period), 1)
    return (For(Sym("moves"), count, moves),) if moves else ()


@record(frozen=True)
class _Band:
    """A band in one pass, or in phase 1 the wedge at its lower edge."""

    first_turn: Expr
    number: Sym
    phase: Sym
    slots: dict[Func, Slot]
    buffers: dict[Func, Func]  # as they are in the first turn


def _one_band(loop: For, band: _Band, plan: _Plan, sweep: Sweep, facts: Facts) -> Block:
    top, bottom, front, turn = map(Sym, ("top", "bottom", "front", loop.var.name))
    is_wedge, reached = index.at_least(band.phase, 1), index.add(top, index.mul(front, plan.stride))
    has_top, has_bottom = index.at_least(top, 1), index.less(bottom, plan.rows)
    if sweep.wraps:
        has_top = has_bottom = index.at_least(plan.bands, 2)

    def in_band(s: Statement) -> Block:
        if not isinstance(s, Realize):
            inner = map_blocks(s, lambda block: tuple(u for t in block for u in in_band(t)))
            return () if isinstance(s, Check) else (inner,)
        below, above = plan.down.of(s, turn), plan.up.of(s, turn)
        first = where(has_top, index.add(top, above), index.ZERO)
        last = where(has_bottom, index.sub(bottom, below), plan.rows)
        start = where(is_wedge, index.sub(top, below), first)
        stop = where(is_wedge, index.add(top, above), last)
        start = index.maximum(start, index.sub(reached, below))
        stop = index.minimum(stop, index.sub(index.add(reached, plan.stride), below))
        if not sweep.wraps:
            return _between(s, sweep, start, stop, facts)
        laps = index.add(index.quotient(top, plan.rows), 1)  # two for the wedge where the ends meet
        start, stop = (index.sub(end, index.mul(lap, plan.rows)) for end in (start, stop))
        return (For(lap, laps, _between(s, sweep, start, stop, facts), line=s.line),)

    lap = Sym("lap", guess=0)
    at_turn = substituter({loop.var: index.add(band.first_turn, turn)})
    work = copied(tuple(map_all_operands(t, at_turn) for s in sweep.body for t in in_band(s)))
    one_turn = (*sweep.buffers.takes(band.slots), *work, *sweep.buffers.holds(band.slots))
    one_front = (
        *(Hold(slot, band.buffers[func], index.ZERO) for func, slot in band.slots.items()),
        For(turn, loop.extent, one_turn, line=loop.line),
    )
    height = where(
        is_wedge,
        where(has_bottom, plan.wedge, index.ZERO),
        index.add(index.sub(bottom, top), plan.wedge),
    )
    return (
        Let(
            top,
            index.quotient(index.mul(index.add(band.number, band.phase), plan.rows), plan.bands),
        ),
        Let(bottom, index.quotient(index.mul(index.add(band.number, 1), plan.rows), plan.bands)),
        For(front, index.ceil_quotient(height, plan.stride), one_front, line=loop.line),
    )


def _between(s: Realize, sweep: Sweep, start: Expr, stop: Expr, facts: Facts) -> Block:
    """The part of a statement whose position is from `start` up to `stop`."""
    position, axis, *_ = sweep.rows[s]
    if axis is None:
        return (If(index.within(position, start, stop), (s,), line=s.line),)
    step, origin = index.split(position, axis)
    low, high = (index.ceil_quotient(index.sub(end, origin), step) for end in (start, stop))
    first, length = Sym("first", guess=0), Sym("length")  # so that the middle row is guessed
    whole = s if is_scatter(s, s.definitions[0], facts) else as_regular(s)
    return (
        Let(first, index.maximum(low, 0), line=s.line),
        Let(length, index.sub(index.minimum(high, extent_of(s, axis)), first), line=s.line),
        If(index.at_least(length, 1), (window(whole, axis, first, length),), line=s.line),
    )
