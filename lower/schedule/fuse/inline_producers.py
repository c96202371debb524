"""Computing a Func where it is read, when that costs less than storing it."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from functools import lru_cache
from math import prod
from typing import NamedTuple

from lower.analysis.accesses import is_small, pure_axes, stride_along, typical
from lower.analysis.cost import arithmetic
from lower.analysis.effects import effects, effects_in
from lower.analysis.lifetimes import MOST_KEPT, stored_whole
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place
from lower.context import Context
from lower.schedule.passes import on_blocks
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.expr import Choose, Expr, Func, Read, Sym, union
from tracer.ir.program import Allocate, Block, Quiet, Realize, Statement
from tracer.ir.records import record
from tracer.ir.redirect import ReplaceReads
from tracer.ir.rewrite import postorder, reads_in, substituter
from tracer.ir.walk import blocks_of, contains, exprs_of

_TRIVIAL = 2  # a load and one cheap op: no dearer than loading the stored value
_STORING = 3  # what storing a value in a tile costs, beyond one load for each use
_MAX_GROWTH = 200  # in code, from copies that do no extra work at run time


@record(frozen=True)
class _Producer:
    position: int
    value: Expr
    dims: dict[Sym, int]
    reads: list[Read]
    cost: int  # with the producers that only it reads
    flat: bool  # elementwise over arrays that are laid out like itself
    kept: frozenset[Func]  # the large temporaries that inlining it would keep alive

    def at(self, where: tuple[Expr, ...]) -> Callable[[Expr], Expr]:
        moved = {var: where[dim] for var, dim in self.dims.items() if where[dim] is not var}
        return substituter(moved) if moved else lambda e: e


class _Use(NamedTuple):
    """A read by a statement that stays, directly or through inlined producers."""

    position: int
    domain: tuple[tuple[Sym, Expr], ...]  # each axis, with its extent
    index: tuple[Expr, ...]  # type: ignore[assignment]
    nested: bool  # in a block of the statement at `position`


@on_blocks(about=Allocate)
def inline_producers(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    producers = _find_producers(block, place) if context.options.inline else {}
    chosen = _choose(block, producers, aliases) if producers else {}
    return _substitute(block, chosen) if chosen else block


def _find_producers(block: Block, place: Place) -> dict[Func, _Producer]:
    """The private Funcs that have one pure Definition and nothing else."""
    if not (candidates := place.private(block)):
        return {}
    whole, users = stored_whole(block), effects_in(block)
    writers = Counter([f for used in users for f in used.writes])
    readers = Counter([f for used in users for f in used.reads])
    producers: dict[Func, _Producer] = {}
    for position, s in enumerate(block):
        candidates -= users[position].reads  # read before it is defined, unless it is by now
        if type(s) is not Realize or (d := s.definitions[0]).func not in candidates:
            continue
        if writers[d.func] == 1 and not has_user_schedule(d) and (dims := pure_axes(s)) is not None:
            reads = reads_in([d.value])
            cost, flat, kept = arithmetic([d.value]), True, d.value.funcs & whole
            for func in d.value.funcs:
                if below := producers.get(func):
                    cost += below.cost - 1 if readers[func] == 1 else 0
                    flat, kept = flat and below.flat, kept | below.kept
            flat = flat and _is_flat(d.func, d.index, d.value, reads)
            if len(kept) <= MOST_KEPT:
                producers[d.func] = _Producer(position, d.value, dims, reads, cost, flat, kept)
    return producers


def _is_flat(func: Func, point: tuple[Expr, ...], value: Expr, reads: list[Read]) -> bool:
    for r in reads:
        if r.args and (r.args != point or r.func.strides != func.strides):
            return False
    return set(point).isdisjoint(postorder([value], lambda e: type(e) is not Read))


def _uses_by(
    s: Statement, position: int, funcs: Set[Func], nested: bool = False
) -> Iterator[tuple[Func, _Use]]:
    if funcs.isdisjoint(effects(s).reads):
        return
    domain = tuple([(r.var, r.extent) for r in s.domain]) if type(s) is Realize else ()
    for r in reads_in(exprs_of(s)):
        if r.func in funcs:
            yield r.func, _Use(position, domain, r.args, nested)
    for body in blocks_of(s):
        for inner in body:
            yield from _uses_by(inner, position, funcs, nested=True)


def _choose(
    block: Block, producers: dict[Func, _Producer], aliases: Aliases
) -> dict[Func, _Producer]:
    """Decide from the last statement back, so that each use of a Func has its final form."""
    writes: defaultdict[Func, list[int]] = defaultdict(list)
    for position, used in enumerate(effects_in(block)):
        for func in used.writes and aliases.of_all(used.writes):
            writes[func].append(position)

    def is_legal(p: _Producer, use: _Use) -> bool:
        # A statement reads before it writes, but a loop's later turns see what earlier ones wrote.
        last = use.position if use.nested else use.position - 1
        if use.nested and p.cost > 1 and contains(Quiet, (block[use.position],)):
            return False
        for func in p.value.funcs:
            if bisect_right(writes[func], p.position) != bisect_right(writes[func], last):
                return False
        return True

    at_position = {p.position: f for f, p in producers.items()}
    uses: defaultdict[Func, set[_Use]] = defaultdict(set)
    chosen: dict[Func, _Producer] = {}
    for position in reversed(range(len(block))):
        if position in at_position:
            func = at_position[position]
            p = producers[func]
            if all(is_legal(p, u) for u in uses[func]) and _pays(func, p, uses[func]):
                chosen[func] = p
                inlinable = [r for r in p.reads if r.func in producers]
                for use in uses[func] if inlinable else ():
                    move = p.at(use.index)
                    for r in inlinable:
                        moved = tuple(map(move, r.args))
                        uses[r.func].add(_Use(use.position, use.domain, moved, use.nested))
                continue
        if type(s := block[position]) is not Allocate:
            for read_func, use in _uses_by(s, position, producers.keys()):
                uses[read_func].add(use)
    return chosen


def _pays(func: Func, p: _Producer, uses: set[_Use]) -> bool:
    if (len(uses) - 1) * p.cost > _MAX_GROWTH:
        return False
    evaluations: dict[tuple[int | None, ...], int] = {}  # of one element, by constant indices
    for use in uses:
        is_affine, times, is_large, fixed = _pattern(use.domain, use.index)
        if not is_affine:
            reshaped = _is_affine(index.address(use.index, func.strides), dict(use.domain))
            if not (p.flat if reshaped else p.cost <= _TRIVIAL and len(p.reads) <= 1):
                return False
        if use.nested or times is None:
            if isinstance(p.value, Choose) and p.reads and p.dims:
                return False  # its borders would slow down every reader
            # Inside a loop, a copy may also be there to give the loop a better memory order.
            if p.cost > _TRIVIAL or len(p.reads) > 1 or (use.nested and not p.flat and p.reads):
                return False
        elif is_large or all(map(is_small, func.extents)):
            evaluations[fixed] = evaluations.get(fixed, 0) + times
    count = max(evaluations.values(), default=1)
    return (count - 1) * p.cost <= count + _STORING


@lru_cache(maxsize=1024)
def _pattern(
    domain: tuple[tuple[Sym, Expr], ...], point: tuple[Expr, ...]
) -> tuple[bool, int | None, bool, tuple[int | None, ...]]:
    """Of a read: whether it is affine, how often it takes each element (None for many times),
    whether it runs along a large axis, and those of its indices that are constants.
    """
    used = union([e.free for e in point])
    repeats = [extent for var, extent in domain if var not in used]
    for e in point:  # where two axes slide along one dimension
        sliding = [extent for var, extent in domain if stride_along(e, var) == 1]
        repeats += sorted(sliding, key=typical)[:-1]
    return (
        all(_is_affine(e, dict(domain)) for e in point),
        prod(index.static(n) or 1 for n in repeats) if all(map(is_small, repeats)) else None,
        any(var in used and not is_small(extent) for var, extent in domain),
        tuple(map(index.static, point)),
    )


def _is_affine(e: Expr, axes: Iterable[Sym]) -> bool:
    return all(index.slope(e, var) is not None for var in axes)


def _substitute(block: Block, chosen: dict[Func, _Producer]) -> Block:
    values: dict[Func, Expr] = {}
    inline = ReplaceReads(values, lambda func, point: chosen[func].at(point)(values[func]))
    at_position = {p.position: f for f, p in chosen.items()}
    result = []
    for position, s in enumerate(block):
        if func := at_position.get(position):
            values[func] = inline.expr(chosen[func].value)
        elif not (isinstance(s, Allocate) and s.func in chosen):
            result.append(s if values.keys().isdisjoint(effects(s).reads) else inline(s))
    return tuple(result)
