"""Running a loop over bins inside tiles of the elements, which each of its turns would sweep.

The turns become an axis, so each reduction is made for all the bins before the next one starts. A
mask is not kept for all the bins: it is computed again where it is used. Where each element
has only one bin, it is taken there instead.
"""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from lower.analysis.accesses import (
    accesses,
    as_regular,
    exprs_in,
    extent_of,
    large_axes,
    may_regroup,
    memory_order,
    pure_axes,
    reduced_axes,
    window,
)
from lower.analysis.cost import arithmetic, work
from lower.analysis.effects import bound_in, effects
from lower.analysis.lifetimes import is_large
from lower.analysis.pins import has_user_schedule
from lower.analysis.products import product_of
from lower.analysis.traversal import Place, facts_along, map_statements
from lower.context import Context
from lower.notes import Remark
from lower.schedule.fuse.straighten import NotStraight
from lower.schedule.loops.disjoint_bins import (
    Binning,
    Keys,
    binning_of,
    find_keys,
    must_be_short,
    new_keys,
    scattered,
)
from lower.schedule.loops.vectorize_loops import as_axis
from lower.schedule.passes import on_blocks
from lower.schedule.tiles.graph import Graph
from lower.schedule.tiles.tile_loop import Tiling
from tracer.ir import index, ops
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Expr, Sym, const, read, where
from tracer.ir.program import Allocate, Block, Definition, For, If, Let, Range, Realize, Statement
from tracer.ir.redirect import ReplaceReads
from tracer.ir.rewrite import substitute
from tracer.ir.walk import find_all, with_axes_fixed

_LIGHT = 32  # arithmetic; dearer terms do not wait for memory
_STRIP = 2048  # elements, which stay in the first-level cache while the bins go by
_SCATTERED_STRIP = 512  # whose terms are added up in order
_MOST_PARTS = 128  # of the elements, each with a result for every bin
_BINS = 64  # in a tile


def _is_sweep(s: Statement, bins: Sym | None = None) -> bool:
    """Whether it is a light reduction over the same arrays for every bin."""
    if not isinstance(s, Realize) or not s.domain or not may_regroup(d := s.definitions[0]):
        return False
    elements = set(reduced_axes(s, d)) & set(large_axes(s))
    kept = [r.var for r in s.domain if r.var not in reduced_axes(s, d)]
    if bins is None:  # a loop that is already an axis
        if len(kept) != 1 or kept[0] in index.AXES or product_of(s):
            return False
        bins = kept.pop()
    swept = [a for a in accesses(s) if a.free & elements]
    is_same = bool(swept) and not any(bins in a.free or a.is_indirect for a in swept)
    is_light = arithmetic(exprs_in([d])) <= _LIGHT and not has_user_schedule(d)
    return is_same and is_light and not kept and not any(bins in r.extent.free for r in s.domain)


def _has_sweeps(s: Statement) -> bool:
    return isinstance(s, For) and any(_is_sweep(t, s.var) for t in find_all(Realize, s.body))


@on_blocks(lambda s: _has_sweeps(s) or _is_sweep(s))
def tile_bins(block: Block, place: Place, aliases: Aliases, context: Context) -> Block:
    if place.in_parallel:
        return block

    def widen(s: Statement, facts: Facts) -> Block:
        if isinstance(s, For) and _has_sweeps(s):
            with suppress(NotStraight):
                new = as_axis(s, facts, aliases, context, lambda body: _recomputed(body, aliases))
                nests = [t for t in new if isinstance(t, Realize) and large_axes(t)[1:]]
                if nests and all(map(_is_sweep, nests)):
                    return new
        return (s,)

    block = map_statements(block, place.facts, widen)
    nests = {n: s for n, s in enumerate(block) if isinstance(s, Realize) and _is_sweep(s)}
    if not nests:
        return block
    before = facts_along(block, place.facts)
    binnings = {n: binning_of(s, before[n]) for n, s in nests.items()}
    result: list[Statement] = []
    keys: dict[Binning, Keys] = {}  # that earlier nests have found, and that still hold
    kinds = {n: (s.domain, binnings[n]) for n, s in nests.items()}
    short = {binnings[n] for n, s in nests.items() if must_be_short(s)}
    for together in Graph(block, aliases).with_siblings(kinds):
        if (first := together[0]) in nests:
            group, binning = [nests[n] for n in together], binnings[first]
            result += _tiled(group, binning, binning in short, keys, place.facts, context)
        else:
            result.append(block[first])
        written = aliases.of_all(f for n in together for f in effects(block[n]).writes)
        keys = {binning: own for binning, own in keys.items() if written.isdisjoint(binning.funcs)}
    return tuple(result)


def _recomputed(body: Block, aliases: Aliases) -> Block:
    """A straight body without its large temporaries."""
    large = {s.func for s in body if isinstance(s, Allocate) and is_large(s.func)}
    writers, inner = Counter(f for s in body for f in effects(s).writes), bound_in(body)
    changing = aliases.of_all(f for f, count in writers.items() if count > 1 or f not in inner)
    values: dict[object, tuple[Expr, dict[Sym, int]]] = {}

    def at(func: object, point: tuple[Expr, ...]) -> Expr:
        value, dims = values[func]
        return substitute(value, {var: point[dim] for var, dim in dims.items()})

    result = []
    for s in body:
        if any(f not in values for f in effects(s).reads & large):
            raise NotStraight("a temporary is read before it is made")
        s = ReplaceReads(large, at)(s)
        if made := effects(s).writes & large:
            if not isinstance(s, Realize) or changing & (made | effects(s).reads):
                raise NotStraight("a temporary cannot be computed again")
            (d,) = s.definitions  # a mask of the whole turn is one of its readers' too
            dims = pure_axes(replace(s, definitions=(replace(d, where=TRUE),)))
            if dims is None or not d.where.free.isdisjoint(dims):
                raise NotStraight("a temporary cannot be computed again")
            values[d.func] = d.value, dims
        elif not effects(s).binds & large:
            result.append(s)
    return tuple(result)


def _tiled(
    nests: list[Realize],
    binning: Binning | None,
    needs_short_rows: bool,
    known: dict[Binning, Keys],
    facts: Facts,
    context: Context,
) -> Block:
    first, forced = nests[0], context.options.tile
    t, reduced = Tiling(facts, first.line), reduced_axes(first, first.definitions[0])
    (bins,) = (r.var for r in first.domain if r.var not in reduced)
    rows = next(var for var in memory_order(first) if var in reduced and var in large_axes(first))
    extents = {var: t.clamped(extent_of(first, var)) for var in (bins, rows)}
    width = index.mul(*[r.extent for r in first.domain if r.var not in extents])
    points, bins_in_tile = index.of(_STRIP), index.of(forced or _BINS)
    is_new = binning not in known
    if binning:
        if is_new:
            test, known[binning] = new_keys(binning, first, rows, needs_short_rows)
            t.before += test
        is_usable, keys = known[binning]
        points = where(is_usable, index.of(_SCATTERED_STRIP), points)
        bins_in_tile = t.size(where(is_usable, extents[bins], bins_in_tile))
    strip = t.size(index.of(forced or index.maximum(index.quotient(points, width), 1)))
    strips = index.maximum(index.ceil_quotient(extents[rows], index.mul(strip, _MOST_PARTS)), 1)
    sizes = {bins: bins_in_tile, rows: t.size(index.mul(strips, strip))}
    cuts = t.cut(extents, sizes)
    number, length, own = Sym("strip"), Sym("length"), Sym("bin")
    start = index.add(cuts[rows].start, index.mul(number, strip))
    part, by_guard, finals = Range(rows, cuts[rows].count), dict[Expr, list[Realize]](), []
    partial = []
    for s in nests:
        (d,) = s.definitions
        assert d.combine is not None
        parts = index.dense_func(f"{d.func.name}_parts", d.func.dtype, [part.extent, extents[bins]])
        neutral = const(ops.identity(d.combine, parts.dtype), parts.dtype)
        all_bins, point = Range(bins, extents[bins]), (cuts[rows].number, bins)
        clear = Realize((all_bins,), (Definition(parts, point, neutral),), line=s.line)
        t.before.append(Allocate(parts, line=s.line))
        t.inside.append(t.clip(clear, {bins: cuts[bins]}, {}))
        guard, mask = (d.where, TRUE) if d.where.free.isdisjoint(reduced) else (TRUE, d.where)
        term = Definition(parts, point, d.value, d.combine, mask)
        partial.append(replace(s, definitions=(replace(term, where=d.where),)))
        one_bin = {bins: index.add(cuts[bins].start, own)}
        nest = with_axes_fixed(
            window(replace(s, definitions=(term,)), rows, start, length), one_bin
        )
        by_guard.setdefault(substitute(guard, one_bin), []).append(nest)
        total = replace(d, value=read(parts, (rows, bins)), where=TRUE)
        finals.append(as_regular(Realize((part, all_bins), (total,), line=s.line)))
        context.notes.append(Remark(s.line, "all its turns share each tile of the elements"))
    guarded = tuple(If(guard, tuple(group), line=t.line) for guard, group in by_guard.items())
    count = index.minimum(index.sub(extents[bins], cuts[bins].start), sizes[bins])
    left = index.minimum(index.sub(extents[rows], cuts[rows].start), sizes[rows])
    sweeps: Statement = For(own, count, guarded, line=t.line)
    ends: list[Statement] = []
    if binning:
        span = Range(rows, length)
        search = find_keys(binning, keys, span, start, strip, t.line) if is_new else ()
        before, fills, after = list[Statement](), list[Statement](), list[Statement]()
        for s in partial:
            room, empty, fill, add = scattered(binning, s, keys, span, start, facts)
            t.inside.append(room)
            fills.append(fill)
            if must_be_short(s):  # the sums of each strip are added to the rest
                before.append(empty)
                after.append(add)
            else:
                t.inside.append(If(is_usable, (empty,), line=t.line))
                ends.append(If(is_usable, (add,), line=t.line))
        scatters = (*search, *before, *fills, *after)
        sweeps = If(is_usable, scatters, (sweeps,), line=t.line)
        context.notes.append(
            Remark(t.line, "if its bins are disjoint, each element goes to its own")
        )
    one_strip = (
        Let(length, index.minimum(index.sub(extents[rows], start), strip), line=t.line),
        sweeps,
    )
    t.inside += For(number, index.ceil_quotient(left, strip), one_strip, line=t.line), *ends
    return *t.finish(index.add(*map(work, nests))), *finals
