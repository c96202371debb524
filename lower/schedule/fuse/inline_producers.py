"""Computing a Func where it is read, when that costs less than storing it."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from math import prod

from lower.analysis.accesses import is_small, pure_axes, stride_along, typical
from lower.analysis.cost import arithmetic
from lower.analysis.effects import effects
from lower.analysis.lifetimes import MOST_KEPT, stored_whole
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place
from lower.context import Context
from lower.schedule.passes import on_blocks
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.expr import Choose, Expr, Func, Read, Sym, union
from tracer.ir.program import Allocate, Block, Quiet, Range, Realize, Statement
from tracer.ir.records import record
from tracer.ir.redirect import ReplaceReads
from tracer.ir.rewrite import postorder, reads_in, substituter
from tracer.ir.walk import blocks_of, exprs_of, statements_in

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
        return substituter({var: where[dim] for var, dim in self.dims.items()})


@record(frozen=True)
class _Use:
    """A read by a statement that stays, directly or through inlined producers."""

    position: int
    domain: tuple[Range, ...]
    index: tuple[Expr, ...]
    nested: bool  # in a block of the statement at `position`


@on_blocks()
def inline_producers(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    producers = _find_producers(block, place) if context.options.inline else {}
    return _substitute(block, _choose(block, producers, aliases)) if producers else block


def _find_producers(block: Block, place: Place) -> dict[Func, _Producer]:
    """The private Funcs that have one pure Definition and nothing else."""
    candidates, whole = place.private(block), stored_whole(block)
    writers = Counter(f for s in block for f in effects(s).writes)
    readers = Counter(f for s in block for f in effects(s).reads)
    producers: dict[Func, _Producer] = {}
    for position, s in enumerate(block):
        candidates -= {f for f in effects(s).reads if f not in producers}  # read before defined
        if not isinstance(s, Realize) or (d := s.definitions[0]).func not in candidates:
            continue
        if writers[d.func] == 1 and not has_user_schedule(d) and (dims := pure_axes(s)) is not None:
            reads = reads_in([d.value])
            below = [producers[r.func] for r in reads if r.func in producers]
            own = [r for r in reads if r.func in producers and readers[r.func] == 1]
            cost = arithmetic([d.value]) + sum(producers[f].cost - 1 for f in {r.func for r in own})
            flat = all(p.flat for p in below) and _is_flat(d.func, d.index, d.value, reads)
            kept = (d.value.funcs & whole).union(*[p.kept for p in below])
            if len(kept) <= MOST_KEPT:
                producers[d.func] = _Producer(position, d.value, dims, reads, cost, flat, kept)
    return producers


def _is_flat(func: Func, point: tuple[Expr, ...], value: Expr, reads: list[Read]) -> bool:
    aligned = all(not r.args or (r.args == point and r.func.strides == func.strides) for r in reads)
    return aligned and set(point).isdisjoint(postorder([value], lambda e: not isinstance(e, Read)))


def _uses_by(s: Statement, position: int, nested: bool = False) -> Iterator[tuple[Func, _Use]]:
    domain = s.domain if isinstance(s, Realize) else ()
    for r in reads_in(exprs_of(s)):
        yield r.func, _Use(position, domain, r.args, nested)
    for body in blocks_of(s):
        for inner in body:
            yield from _uses_by(inner, position, nested=True)


def _choose(
    block: Block, producers: dict[Func, _Producer], aliases: Aliases
) -> dict[Func, _Producer]:
    """Decide from the last statement back, so that each use of a Func has its final form."""
    writes: defaultdict[Func, list[int]] = defaultdict(list)
    for position, s in enumerate(block):
        for func in aliases.of_all(effects(s).writes):
            writes[func].append(position)

    def is_legal(p: _Producer, use: _Use) -> bool:
        # A statement reads before it writes, but a loop's later turns see what earlier ones wrote.
        last = use.position if use.nested else use.position - 1
        if use.nested and p.cost > 1:
            consumer = statements_in((block[use.position],))
            if any(isinstance(s, Quiet) for s in consumer):
                return False
        return all(
            bisect_right(writes[f], p.position) == bisect_right(writes[f], last)
            for f in p.value.funcs
        )

    at_position = {p.position: f for f, p in producers.items()}
    uses: defaultdict[Func, set[_Use]] = defaultdict(set)
    chosen: dict[Func, _Producer] = {}
    for position in reversed(range(len(block))):
        if position in at_position:
            func = at_position[position]
            p = producers[func]
            if all(is_legal(p, u) for u in uses[func]) and _pays(func, p, uses[func]):
                chosen[func] = p
                for use in uses[func]:
                    move = p.at(use.index)
                    for r in p.reads:
                        moved = tuple(map(move, r.args))
                        uses[r.func].add(_Use(use.position, use.domain, moved, use.nested))
                continue
        if not producers.keys().isdisjoint(effects(block[position]).reads):
            for read_func, use in _uses_by(block[position], position):
                uses[read_func].add(use)
    return chosen


def _pays(func: Func, p: _Producer, uses: set[_Use]) -> bool:
    if (len(uses) - 1) * p.cost > _MAX_GROWTH:
        return False
    rank = sum(not is_small(extent) for extent in func.extents)
    evaluations: Counter[tuple[int | None, ...]] = Counter()  # of one element, by constant indices
    for use in uses:
        axes = {r.var for r in use.domain}
        used = union([e.free for e in use.index])
        if not all(_is_affine(e, axes) for e in use.index):
            reshaped = _is_affine(index.address(use.index, func.strides), axes)
            if not (p.flat if reshaped else p.cost <= _TRIVIAL and len(p.reads) <= 1):
                return False
        repeats = [r.extent for r in use.domain if r.var not in used] + _windows(use)
        if use.nested or not all(map(is_small, repeats)):
            if isinstance(p.value, Choose) and p.reads and p.dims:
                return False  # its borders would slow down every reader
            # Inside a loop, a copy may also be there to give the loop a better memory order.
            if p.cost > _TRIVIAL or len(p.reads) > 1 or (use.nested and not p.flat and p.reads):
                return False
        elif sum(r.var in used and not is_small(r.extent) for r in use.domain) >= min(rank, 1):
            times = prod(index.static(extent) or 1 for extent in repeats)
            evaluations[tuple(map(index.static, use.index))] += times
    count = max(evaluations.values(), default=1)
    return (count - 1) * p.cost <= count + _STORING


def _windows(use: _Use) -> list[Expr]:
    """How often an element is read because two axes slide along one dimension."""
    lengths = []
    for e in use.index:
        sliding = [r.extent for r in use.domain if stride_along(e, r.var) == 1]
        lengths += sorted(sliding, key=typical)[:-1]
    return lengths


def _is_affine(e: Expr, axes: set[Sym]) -> bool:
    return all(index.slope(e, var) is not None for var in axes & e.free)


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
