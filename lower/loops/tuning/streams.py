"""Hints for the arrays that stream through a tile, on their way from or to main memory."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import (
    accesses,
    exprs_in,
    large_axes,
    memory_order,
    stride_along,
    variables,
)
from lower.analysis.cost import arithmetic
from lower.analysis.effects import bound_in, effects
from lower.loops.frames import Frame
from lower.loops.ir import Prefetch
from lower.loops.position import Position
from lower.loops.tuning.interior import usual_case
from lower.target import Target
from tracer.ir import index
from tracer.ir.expr import TRUE, Expr, Func, Role, Sym
from tracer.ir.program import Block, Realize
from tracer.ir.rewrite import substitute
from tracer.ir.walk import statements_in

Streams = dict[Func, Expr]  # addresses, in terms of the axes of the nest that fetches them

_MOST_STREAMS = 4
_MOST_ARITHMETIC = 24
_LEAST_CACHE = 32 << 20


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


def bypassing(tile: Block, turns: Expr, target: Target) -> dict[Func, Expr]:
    """For the results of one long, light pass: when they had better be written past the caches.

    That saves reading each line before it is overwritten, and they would not stay there anyway.
    """
    nests = [s for s in statements_in(tile) if isinstance(s, Realize)]
    if len(nests) != 1 or len((s := nests[0]).domain) != 1 or s not in tile:
        return {}
    if arithmetic(exprs_in(s.definitions)) > _MOST_ARITHMETIC or not target.has("avx2"):
        return {}
    moved = {a.func for a in accesses(s) if s.domain[0].var in a.free}
    size = index.mul(turns, s.domain[0].extent, sum(func.dtype.itemsize for func in moved))
    is_large = index.at_least(size, 2 * max(target.l3_bytes, _LEAST_CACHE))
    plain = (d.func for d in s.definitions if d.where is TRUE and not d.combine)
    return dict.fromkeys(set(plain) - effects(s).reads, is_large)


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
