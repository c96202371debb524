"""Building the loops that the user has scheduled, with producers computed inside them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import TypeAlias, cast

from lower.analysis.accesses import Access, accesses, is_scatter, reduced_axes, typical, window
from lower.analysis.cost import work
from lower.analysis.effects import effects
from lower.analysis.traversal import entry_facts
from lower.context import Context
from lower.notes import Remark
from lower.schedule.simplify.simplify import without_combine
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.analysis.intervals import Interval, hull, interval, up_to
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.program import (
    Allocate,
    Block,
    For,
    If,
    Let,
    Parallel,
    Program,
    Range,
    Realize,
    Statement,
)
from tracer.ir.records import record
from tracer.ir.redirect import Redirect
from tracer.ir.rewrite import substituter
from tracer.ir.schedule import Loop, Loops, Pin
from tracer.ir.walk import blocks_of, find_all, map_blocks, map_operands, statements_in

Ranges: TypeAlias = Mapping[Sym, Interval]


def follow_schedules(program: Program, context: Context) -> Program:
    if not any(map(_loops_of, statements_in(program.body))):
        return program
    builder = _Builder(entry_facts(program), context)
    rest = []
    for s in program.body:
        first = next(filter(_loops_of, statements_in((s,))), None)
        if (
            isinstance(first, Realize)
            and (d := first.definitions[0]).loops
            and d.loops.at is not None
        ):
            builder.guests[d.loops.at].setdefault(d.func, []).append(s)
        else:
            rest.append(s)
    moved = {func for level in builder.guests.values() for func in level}
    rest = [s for s in rest if not (isinstance(s, Allocate) and s.func in moved)]
    return replace(program, body=builder.block(tuple(rest), _Site({}, False)))


def _loops_of(s: Statement) -> Loops | None:
    return s.definitions[0].loops if isinstance(s, Realize) else None


@record(frozen=True)
class _Site:
    ranges: Ranges  # of the Syms that change inside the loops around
    in_parallel: bool

    def within(self, var: Sym, extent: Expr) -> _Site:
        return replace(self, ranges=_within(self.ranges, var, extent))


def _within(ranges: Ranges, var: Sym, extent: Expr) -> Ranges:
    return {**ranges, var: interval(index.sub(extent, 1), ranges)._replace(low=index.ZERO)}


@record(frozen=True)
class _Nest:
    """A Realize, some of whose loops are open."""

    statement: Realize
    plan: Loops
    counters: tuple[Expr, ...] = ()

    def opened(self, *counters: Expr) -> _Nest:
        return replace(self, counters=(*self.counters, *counters))

    def length(self, axis: int) -> Expr:
        found = (r.extent for r in self.statement.domain if r.var in self.plan.axes[axis].free)
        return next(found, index.ONE)

    def offset(self, axis: int, split: tuple[int, int] | None = None) -> Expr:
        """How far the open loops have moved along an axis, or inside one split of it."""
        pairs = zip(self.plan.loops, self.counters, strict=False)
        own = [(o, c) for o, c in pairs if o.axis == axis and (not split or split in o.splits)]
        return index.add(*[index.mul(counter, loop.step) for loop, counter in own])

    def turns(self, loop: Loop) -> Expr:
        """The last turn of each split is cut short, so no point is computed twice."""
        left = [index.sub(self.length(loop.axis), self.offset(loop.axis))]
        left += [index.sub(split[1], self.offset(loop.axis, split)) for split in loop.splits]
        return reduce(index.minimum, [index.ceil_quotient(n, loop.step) for n in left])


class _Builder:
    def __init__(self, facts: Facts, context: Context) -> None:
        self.facts, self.context = facts, context
        # For each level, the statements of the Funcs that are computed there, in program order.
        self.guests: defaultdict[int | None, dict[Func, list[Statement]]] = defaultdict(dict)

    def block(self, block: Block, site: _Site) -> Block:
        result: list[Statement] = []
        for s in block:
            if isinstance(s, Realize) and (plan := _loops_of(s)):
                names = ", ".join(loop.name for loop in plan.loops)
                self.context.notes.append(Remark(s.line, f"loops over {names}, as scheduled"))
                result += self._loops(_Nest(s, plan), site)
            else:
                inner = site.within(s.var, s.extent) if isinstance(s, For) else site
                result.append(map_blocks(s, lambda body, at=inner: self.block(body, at)))  # type: ignore[misc]
        return tuple(result)

    def _loops(self, nest: _Nest, site: _Site) -> Block:
        if len(nest.counters) == nest.plan.outer:
            return (self._innermost(nest),)
        loop, line = nest.plan.loops[len(nest.counters)], nest.statement.line
        if loop.parallel and not site.in_parallel:
            return self._parallel(nest, site)
        turns, counter = self.facts.simplify(nest.turns(loop)), Sym(loop.name, guess=0)
        steps = index.ceil_quotient(turns, loop.unroll)
        body: list[Statement] = []
        for k in range(loop.unroll):
            turn = index.add(index.mul(counter, loop.unroll), k)
            copy = self._turn(nest.opened(turn), site.within(counter, steps))
            body += [If(index.less(turn, turns), copy, line=line)] if k else copy
        return (For(counter, steps, tuple(body), line=line),)

    def _parallel(self, nest: _Nest, site: _Site) -> Block:
        """Parallel loops that follow one another along different axes are shared out as one."""
        loops: list[Loop] = []
        for loop in nest.plan.loops[len(nest.counters) :]:
            if not loop.parallel or any(o.axis == loop.axis or o.level is not None for o in loops):
                break
            loops.append(loop)
        counts = [self.facts.simplify(index.maximum(nest.turns(loop), 0)) for loop in loops]
        counters = [Sym(loop.name, guess=0) for loop in loops]
        turn, line = counters[0] if len(loops) == 1 else Sym("turn", guess=0), nest.statement.line
        site, lets = replace(site, in_parallel=True), []
        for k, (counter, count) in enumerate(zip(counters, counts, strict=True)):
            site = site.within(counter, count)
            if counter is not turn:
                digits = index.quotient(turn, index.mul(*counts[k + 1 :]))
                lets.append(
                    Let(counter, index.remainder(digits, count) if k else digits, line=line)
                )
        body = (*lets, *self._turn(nest.opened(*counters), site))
        shares = [nest.turns(loop) for loop in nest.plan.loops[: len(nest.counters)]]
        amount = index.quotient(self._work(nest), index.mul(*[index.maximum(n, 1) for n in shares]))
        return (Parallel(turn, index.mul(*counts), body, amount, line=line),)

    def _work(self, nest: _Nest) -> Expr:
        inside = (
            s for loop in nest.plan.loops for ss in self.guests[loop.level].values() for s in ss
        )
        nests = list(find_all(Realize, tuple(inside)))
        return index.add(*map(work, [nest.statement, *nests]))

    def _turn(self, nest: _Nest, site: _Site) -> Block:
        """The body of the last loop that was opened."""
        body = self._loops(nest, site)
        level = nest.plan.loops[len(nest.counters) - 1].level
        for func, statements in reversed(self.guests[level].items()):
            if any(func in effects(s).reads for s in body):
                body = self._with_producer(func, tuple(statements), body, site)
        return body

    def _innermost(self, nest: _Nest) -> Realize:
        s, inner = nest.statement, nest.plan.loops[nest.plan.outer :]
        extents = [self.facts.simplify(nest.turns(loop)) for loop in inner]
        axes = [Sym(loop.name) for loop in inner]
        whole = nest.opened(*axes)
        where = {
            r.var: whole.offset(axis)
            for axis, e in enumerate(nest.plan.axes)
            for r in s.domain
            if r.var in e.free
        }
        (d,) = map_operands(replace(s, domain=()), substituter(where)).definitions
        lanes, unroll = tuple(o.lanes for o in inner), tuple(o.unroll for o in inner)
        pins = d.pins
        if any(lanes) or max(unroll, default=1) > 1:
            pins += (Pin(d.func.name, s.line, tuple(axes), lanes=lanes, unroll=unroll),)
        domain = tuple(map(Range, axes, extents))
        s = Realize(domain, (d := replace(d, pins=pins, loops=Loops()),), line=s.line)
        if d.combine and not (reduced_axes(s, d) or is_scatter(s, d, self.facts)):
            return replace(s, definitions=(without_combine(d),))
        return s

    def _with_producer(self, func: Func, statements: Block, body: Block, site: _Site) -> Block:
        """The body, after statements that compute into scratch the part of a Func that it reads."""
        needed = [hull(dim) for dim in zip(*_reads(func, body, {}), strict=True)]
        line, ranges = statements[0].line, dict(site.ranges)
        lets: list[Statement] = []
        extents, windows = list(func.extents), {}
        for dim, (low, high) in enumerate(needed):
            if low is None or high is None or not _can_be_cut(func, dim, statements):
                continue
            span = index.add(index.sub(high, low), 1)
            # The same size in every turn, so that a GPU can set it aside at launch.
            most = interval(span, site.ranges).high or extents[dim]
            extents[dim] = self.facts.simplify(index.clamp(most, 0, func.extents[dim]))
            origin = Sym(f"{func.name}_from", guess=0)
            length = Sym(f"{func.name}_length", guess=typical(extents[dim]))
            lets.append(Let(origin, index.maximum(low, 0), line=line))
            fitting = index.minimum(span, index.sub(func.extents[dim], origin))
            lets.append(Let(length, index.minimum(fitting, extents[dim]), line=line))
            ranges[origin] = up_to(func.extents[dim])
            ranges[length] = Interval(index.ZERO, extents[dim])
            windows[dim] = Range(origin, length)
        scratch = index.dense_func(func.name, func.dtype, extents)
        origins = [windows[dim].var if dim in windows else 0 for dim in range(func.ndim)]
        relocate = Redirect((func,), lambda _, at: (scratch, tuple(map(index.sub, at, origins))))
        own = tuple(relocate(_clipped(s, windows)) for s in statements)
        built = self.block(own, replace(site, ranges=ranges))
        return (*lets, Allocate(scratch, line=line), *built, *map(relocate, body))


def _reads(func: Func, block: Block, ranges: Ranges) -> Iterator[list[Interval]]:
    for s in block:
        inner = ranges
        if isinstance(s, Let):
            ranges = {**ranges, s.sym: interval(s.value, ranges)}
        elif isinstance(s, For | Parallel):
            inner = _within(ranges, s.var, s.extent)
        elif isinstance(s, Realize):
            for r in s.domain:
                inner = _within(inner, r.var, r.extent)
            yield from ([interval(e, inner) for e in a.index] for a in _touching(func, s))
        for body in blocks_of(s):
            yield from _reads(func, body, inner)


def _touching(func: Func, s: Realize) -> list[Access]:
    return [a for a in accesses(s) if a.func is func]


def _can_be_cut(func: Func, dim: int, statements: Block) -> bool:
    """Whether each Definition runs along all of a dimension, and stays at its own index there."""
    for s in statements_in(statements):
        if isinstance(s, Realize):
            axis = s.definitions[0].index[dim]
            covers = any(r.var is axis and r.extent is func.extents[dim] for r in s.domain)
            if not covers or any(a.index[dim] is not axis for a in _touching(func, s)):
                return False
    return True


def _clipped(s: Statement, windows: Mapping[int, Range]) -> Statement:
    if not isinstance(s, Realize):
        return map_blocks(s, lambda body: tuple(_clipped(t, windows) for t in body))
    point = s.definitions[0].index
    for dim, part in windows.items():
        s = window(s, cast(Sym, point[dim]), part.var, part.extent)
    return s
