"""Finding the accesses of one thread that lie side by side, and can be one wide access."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from lower.cuda.emit.code import part_count
from lower.loops.ir import Lanes, Load, Store
from tracer.ir import index
from tracer.ir.expr import Expr, Func, Sym
from tracer.ir.program import Block, Let, Statement
from tracer.ir.records import record
from tracer.ir.walk import blocks_of, map_blocks, statements_in

WIDEST = 16  # bytes
_MOST_PARTS = 4
_LARGEST_OFFSET = 1 << 20


class Alignment(NamedTuple):
    """What the host must find for an access of `width` elements to be aligned."""

    func: Func  # starts on a multiple of that many
    width: int
    multiples: frozenset[Expr]  # and so are these


@record(frozen=True, eq=False)
class Run(Statement):
    members: tuple[Load | Store, ...]  # in the order of their addresses
    alignment: Alignment


def split_address(address: Expr) -> tuple[Expr, int]:
    """The address as a base and a small constant."""
    offset = dict(index.terms_of(address)).get((), 0)
    return (index.sub(address, offset), offset) if abs(offset) < _LARGEST_OFFSET else (address, 0)


def join_runs(block: Block, on_host: Collection[Sym], in_lanes: bool = False) -> Block:
    block = tuple(
        map_blocks(s, lambda b, s=s: join_runs(b, on_host, in_lanes or isinstance(s, Lanes)))  # type: ignore[misc]
        for s in block
    )
    if not in_lanes:
        return block
    block = _without_repeats(block)
    standing_for: dict[Statement, Run | None] = {}
    for base, by_offset in _neighbours(block):
        for run in _runs(base, by_offset, on_host):
            standing_for |= dict.fromkeys(run.members)
            # Loads move up to the first of them, and stores down to the last.
            ordered = [s for s in by_offset.values() if s in run.members]
            standing_for[ordered[0 if isinstance(ordered[0], Load) else -1]] = run
    return tuple(new for s in block if (new := standing_for.get(s, s)))


def _without_repeats(block: Block) -> Block:
    """Neighbouring slots of a stencil load the same elements."""
    result: list[Statement] = []
    loaded: dict[tuple[Func, Expr], Sym] = {}
    for s in block:
        if (
            isinstance(s, Load)
            and (sym := loaded.setdefault((s.func, s.address), s.sym)) is not s.sym
        ):
            s = Let(s.sym, sym)
        elif _stores(s):
            loaded.clear()
        result.append(s)
    return tuple(result)


def _neighbours(block: Block) -> Iterator[tuple[Expr, dict[int, Load | Store]]]:
    """Accesses to one Func from one base, with nothing between them that they may not pass."""
    loads: defaultdict[tuple[Func, Expr], dict[int, Load | Store]] = defaultdict(dict)
    stores: dict[int, Load | Store] = {}
    stored: tuple[Func, Expr] | None = None
    for s in block:
        base, offset = split_address(s.address) if isinstance(s, Load | Store) else (index.ZERO, 0)
        storing = (s.func, base) if isinstance(s, Store) and not s.combine else None
        if stored and (storing != stored or offset in stores):
            yield stored[1], stores
            stored, stores = None, {}
        if isinstance(s, Load):
            loads[s.func, base].setdefault(offset, s)
        elif _stores(s):
            yield from ((key[1], found) for key, found in loads.items())
            loads.clear()
            if isinstance(s, Store) and storing:
                stored, stores[offset] = storing, s
    yield from ((key[1], found) for key, found in loads.items())
    if stored:
        yield stored[1], stores


def _stores(s: Statement) -> bool:
    inside = (t for block in blocks_of(s) for t in statements_in(block))
    return any(isinstance(t.members[0] if isinstance(t, Run) else t, Store) for t in (s, *inside))


def _runs(base: Expr, by_offset: dict[int, Load | Store], on_host: Collection[Sym]) -> list[Run]:
    func, left = next(iter(by_offset.values())).func, dict(by_offset)
    parts = part_count(func.dtype)
    count = min(WIDEST // func.dtype.itemsize, _MOST_PARTS // parts)
    runs = []
    while count * parts > 1:
        if (multiples := _multiples(base, count, on_host)) is not None:
            for start in sorted(left):
                if start % count == 0 and all(start + k in left for k in range(count)):
                    members = tuple(left.pop(start + k) for k in range(count))
                    runs.append(Run(members, Alignment(func, count, multiples)))
        count //= 2
    return runs


def _multiples(base: Expr, count: int, on_host: Collection[Sym]) -> frozenset[Expr] | None:
    """Values of the host's that make `base` a multiple of `count` if they are; None if none do."""
    factors: defaultdict[tuple[Expr, ...], index.Terms] = defaultdict(dict)
    for atoms, coefficient in index.terms_of(base):
        if coefficient % count:
            known = tuple(a for a in atoms if all(sym in on_host for sym in a.free))
            factors[tuple(a for a in atoms if a not in known)][known] = coefficient % count
    found = frozenset(map(index.from_terms, factors.values()))
    return found if all(e.free for e in found) else None
