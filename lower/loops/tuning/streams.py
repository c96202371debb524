"""Hints for the arrays that stream through a tile, on their way from or to main memory."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import (
    accesses,
    exprs_in,
    extent_of,
    large_axes,
    memory_order,
    stride_along,
    variables,
)
from lower.analysis.cost import arithmetic
from lower.analysis.effects import bound_in, effects
from lower.context import Context
from lower.loops.frames import Frame, Point
from lower.loops.ir import Prefetch, Staged
from lower.loops.position import Position
from lower.loops.tuning.interior import usual_case
from tracer.ir import index
from tracer.ir.expr import FALSE, TRUE, Expr, Func, Role, Sym, all_of, any_of, is_op, where
from tracer.ir.program import Block, Definition, Parallel, Realize
from tracer.ir.rewrite import reads_in, substitute

Streams = dict[Func, Expr]  # addresses, in terms of the axes of the nest that fetches them

_MOST_STREAMS = 4
_MOST_ARITHMETIC = 24
_STAGE_BYTES = 128 << 10


def find_streams(tile: Block) -> dict[Realize, Streams]:
    """The nest with the most arithmetic asks for what the others will touch next.

    Otherwise a tile first waits for its operands, then computes, and then waits to store.
    """
    nests = [s for s in tile if isinstance(s, Realize) and large_axes(s)]
    if len(nests) < 2:
        return {}
    host = max(nests, key=lambda s: (len(large_axes(s)), arithmetic(exprs_in(s.definitions))))
    axes, scratch, along = set(variables(host)), bound_in(tile), memory_order(host)[-1]
    unbound = bound_in(tile[tile.index(host) :])
    users: dict[Func, dict[Realize, Expr]] = {}  # of each array, with where each first touches it
    for s in nests:
        # Away from its border, an access may point at no memory, and such a prefetch is slow.
        for a in accesses(replace(s, definitions=usual_case(s, variables(s))[1])):
            if a.func not in scratch and a.free.issuperset(large_axes(s)) and not a.is_indirect:
                users.setdefault(a.func, {}).setdefault(s, a.address)
    first = {func: next(iter(addresses.items())) for func, addresses in users.items()}
    if len(first) > _MOST_STREAMS:
        return {}
    found: dict[Realize, Streams] = {s: {} for s in nests}
    found[host] = {
        func: _in_next_tile(address) if nests.index(s) < nests.index(host) else address
        for func, (s, address) in first.items()
        if s is not host and set(variables(s)) == axes and stride_along(address, along) == 1
        if unbound.isdisjoint(address.free)
    }
    for func in (func for func, (s, _) in first.items() if s is host):
        for s, address in _by_rows(users[func], memory_order(host)[-2:-1]).items():
            found[s][func] = address
    return found


def _by_rows(addresses: dict[Realize, Expr], outer: list[Sym]) -> dict[Realize, Expr]:
    """Nests that read the same rows of a matrix take turns in asking for those of the next tile."""
    if len(addresses) < 2 or not outer:
        return {}
    (row,), count = outer, len(addresses)
    if len({frozenset(variables(s)) for s in addresses}) > 1:
        return {}  # they do not walk its rows alike
    if not all(row in e.free and _in_next_tile(e) is not e for e in addresses.values()):
        return {}
    first = index.mul(index.quotient(row, count), count)
    return {
        s: substitute(_in_next_tile(e), {row: index.add(first, k)})
        for k, (s, e) in enumerate(addresses.items())
    }


def staged_results(loop: Parallel, context: Context) -> dict[Realize, list[Staged]]:
    """The results that had better skip the caches, in the last nest of a long and light pass.

    That saves reading each line before it is overwritten, and they would not stay there anyway.
    """
    s = loop.body[-1] if loop.body else None
    if not (isinstance(s, Realize) and large_axes(s) and context.target.has("avx2")):
        return {}
    if loop.places or arithmetic(exprs_in(s.definitions)) > _MOST_ARITHMETIC:
        return {}
    inner, least = bound_in((loop,)), max(context.target.l3_bytes, context.options.large_bytes)
    used = effects(s).reads.union(*[effects(t).funcs for t in loop.body[:-1]])
    used = used.union(*find_streams(loop.body).values())
    found = []
    for d in s.definitions:
        func, size = d.func, index.mul(d.func.dtype.itemsize, *d.func.extents)
        is_alone = func not in used and sum(other.func is func for other in s.definitions) == 1
        if is_alone and inner.isdisjoint((func, *size.free)) and (run := _run_of(s, d)):
            start, count, is_run = run
            room = index.of(_STAGE_BYTES // func.dtype.itemsize)
            is_large = all_of(index.at_least(size, least), index.at_least(loop.work, least // 4))
            stage = index.dense_func("stage", func.dtype, [where(is_large, room, index.ZERO)])
            is_wanted = all_of(is_large, is_run, index.at_least(room, count))
            if is_wanted is not FALSE:
                found.append(Staged(func, stage, start, count, is_wanted, ()))
    return {s: found}


def _run_of(s: Realize, d: Definition) -> tuple[Expr, Expr, Expr] | None:
    """The first and the number of the elements that it sets, and whether they leave no gaps."""
    address, axes = index.address(d.index, d.func.strides), variables(s)
    is_whole = d.where is TRUE and not (d.combine or d.func.packing or is_op(d.value, "complex"))
    if not is_whole or address.funcs or any(r.extent.funcs for r in s.domain):
        return None
    count, tests = index.ONE, list[Expr]()
    for var in reversed(memory_order(s)):
        slope, extent = index.slope(address, var), extent_of(s, var)
        if slope is None or not slope.free.isdisjoint(axes):
            return None
        is_next = any_of(index.equal(slope, count), index.at_least(1, extent))
        tests += index.at_least(extent, 1), is_next
        count = index.mul(count, extent)
    return substitute(address, dict.fromkeys(axes, index.ZERO)), count, all_of(*tests)


def _in_next_tile(address: Expr) -> Expr:
    """Tiles are numbered in row-major order, so the number that is bound last changes."""
    numbers = (s for s in address.free if s.role is Role.TILE_NUMBER)
    last = max(numbers, key=lambda s: s.serial, default=None)
    return substitute(address, {last: index.add(last, 1)}) if last else address


def fetch_ahead(frame: Frame, at: Position, streams: Streams, line_bytes: int) -> None:
    """One step's share."""
    along = memory_order(at.nest.statement)[-1]
    rows = {
        tuple(n for var, n in offsets.items() if var is not along): offsets
        for offsets, _ in at.slots()
    }
    for func, address in streams.items():
        for offsets in rows.values():
            for step in range(0, at.size(along), max(line_bytes // func.dtype.itemsize, 1)):
                moved: dict[Sym, int] = {**offsets, along: step}
                point = {var: index.add(at.origins[var], n) for var, n in moved.items()}
                frame.add(Prefetch(func, substitute(address, point)))


def fetch_next_lines(frame: Frame, value: Expr, points: list[Point], line_bytes: int) -> None:
    """A transposed operand is read across its rows, where the processor foresees nothing."""
    lane = frame.lowering.lane
    for r in reads_in([value]):
        for point in points if r.funcs == {r.func} else ():
            address = substitute(frame.address(r.func, r.args), point)
            if index.slope(address, lane) is index.ONE:
                following = index.add(address, line_bytes // r.func.dtype.itemsize)
                frame.add(Prefetch(r.func, substitute(following, {lane: index.ZERO})))
