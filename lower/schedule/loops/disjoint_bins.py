"""Finding each element's one bin, so that a reduction for all the bins becomes a scatter.

That needs a mask such as `labels == k` or `(x >= edges[k]) & (x < edges[k + 1])`, and bins that
turn out at run time to ascend without overlap.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lower.analysis.accesses import exprs_in, memory_order, reduced_axes, stride_order, window
from lower.analysis.masks import given
from lower.analysis.safety import is_harmless, is_silenced
from lower.analysis.traversal import in_domain
from lower.schedule.simplify.simplify import without_combine
from tracer.ir import index, ops
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TRUE,
    Apply,
    Choose,
    Const,
    Expr,
    Func,
    Sym,
    all_of,
    apply,
    cast,
    choose,
    const,
    read,
    where,
)
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    For,
    If,
    Let,
    Range,
    Realize,
    scalar_store,
)
from tracer.ir.rewrite import postorder, reads_in, substitute

_LEAST_BINS = 12  # for fewer, a sweep with vectors for each costs less than the scatter
_KEY = np.dtype(np.int16)
_KEY_BITS = 15
_WIDER = {"e": np.dtype("f8"), "f": np.dtype("f8"), "F": np.dtype("c16")}
_LONGEST_ROW = 4096  # of a sum with no wider dtype: its error grows with what is added in order
_MIRRORED = {"equal": "equal", "less": "greater", "less_equal": "greater_equal"}
_MIRRORED |= {right: left for left, right in _MIRRORED.items()}


class _Bound(NamedTuple):
    test: Expr  # as the mask has it
    relation: str  # of the element to the edge
    element: Expr
    edge: Expr


class Binning(NamedTuple):
    """Outside these bounds a nest adds nothing to a bin. An equality is both of them."""

    bins: Range
    elements: tuple[Range, ...]
    low: _Bound
    high: _Bound

    @property
    def funcs(self) -> frozenset[Func]:
        return self.low.test.funcs | self.high.test.funcs


class Keys(NamedTuple):
    is_usable: Expr
    func: Func  # each element's bin, or -1


def binning_of(s: Realize, facts: Facts) -> Binning | None:
    (d,) = s.definitions
    elements = tuple(r for r in s.domain if r.var in reduced_axes(s, d))
    (bins,) = (r for r in s.domain if r not in elements)
    axes, inside = {r.var for r in elements}, in_domain(facts, s.domain)
    bounds = []
    for e in postorder(exprs_in([d])):
        if isinstance(e, Apply) and e.op.name in _MIRRORED:
            for relation, (x, edge) in (e.op.name, e.args), (_MIRRORED[e.op.name], e.args[::-1]):
                is_split = bins.var in edge.free - x.free and axes.isdisjoint(edge.free)
                if is_split and _is_plain(e, inside) and _adds_nothing_unless(e, d):
                    bounds.append(_Bound(e, relation, x, edge))
    pairs = (
        Binning(bins, elements, low, high)
        for low in bounds
        for high in bounds
        if low.element is high.element
        and low.relation in ("equal", "greater", "greater_equal")
        and (high is low if low.relation == "equal" else high.relation.startswith("less"))
    )
    is_few = (index.static(bins.extent) or _LEAST_BINS) < _LEAST_BINS
    return None if is_few else next(pairs, None)


def _is_plain(test: Expr, facts: Facts) -> bool:
    """Whether it orders real numbers of one dtype, and can be evaluated for any bin and element."""
    x, y = test.args
    if x.dtype != y.dtype or x.dtype.kind not in "iuf":
        return False
    is_straight = not any(isinstance(e, Choose) for e in postorder([test]))
    return is_straight and all(is_harmless((r,), facts) for r in reads_in([test]))


def _adds_nothing_unless(test: Expr, d: Definition) -> bool:
    assert d.combine is not None
    outside = given({test: FALSE})
    term = outside(choose(d.where, d.value, neutral := _neutral(d, d.func.dtype)))
    is_start = isinstance(term, Const) and term is d.initial  # as in `where(mask, x, 0).sum()`
    return term is neutral or (is_start and (d.combine.idempotent or _is_zero_sum(d)))


def _is_zero_sum(d: Definition) -> bool:
    return d.combine is ops.OPS["add"] and d.initial is const(0, d.func.dtype)


def _neutral(d: Definition, dtype: np.dtype[np.generic]) -> Expr:
    assert d.combine is not None
    return const(ops.identity(d.combine, dtype), dtype)


def _compare(relation: str, x: Expr, y: Expr) -> Expr:
    return apply(ops.OPS[relation], (x, y), BOOL)


def must_be_short(s: Realize) -> bool:
    """Whether it is a sum that would lose digits if many of its terms were added in order."""
    (d,) = s.definitions
    return d.combine is ops.OPS["add"] and d.func.dtype.char in "dD"


def new_keys(binning: Binning, s: Realize, rows: Sym, are_short: bool) -> tuple[Block, Keys]:
    """Test the bins, and the rows if they must be short. Make room for the keys if they pass."""
    (bins, elements, low, high), line = binning, s.line
    ascends, k, is_usable = index.dense_func("ascends", BOOL), Sym("bin"), Sym("is_usable", BOOL)
    start, stop = (substitute(bound.edge, {bins.var: k}) for bound in (low, high))
    following = substitute(low.edge, {bins.var: index.add(k, 1)})
    may_touch = low.relation == "greater" or high.relation == "less"
    in_order = all_of(
        read(ascends),
        _compare("less_equal", start, following),
        _compare("less_equal" if may_touch else "less", stop, following),
    )
    width = index.mul(*[r.extent for r in elements if r.var is not rows])
    fits = all_of(
        index.within(bins.extent, _LEAST_BINS, 1 << _KEY_BITS),
        index.at_least(_LONGEST_ROW, width) if are_short else TRUE,
    )
    extents = [index.maximum(r.extent, 0) for r in elements]
    axes = [r.var for r in elements]
    extents[axes.index(rows)] = where(is_usable, extents[axes.index(rows)], index.ZERO)
    order = [axes.index(var) for var in memory_order(s) if var in axes]
    keys = index.dense_func("keys", _KEY, extents, order)
    return (
        Allocate(ascends, line=line),
        scalar_store(ascends, (), fits, line),
        For(k, index.sub(bins.extent, 1), (scalar_store(ascends, (), in_order, line),), line=line),
        Let(is_usable, read(ascends), line=line),
        Allocate(keys, line=line),
    ), Keys(is_usable, keys)


def find_keys(
    binning: Binning, keys: Func, strip: Range, start: Expr, size: Expr, line: int
) -> Block:
    """For one strip of at most `size` rows."""
    bins, elements, low, high = binning
    point, last = tuple(r.var for r in elements), index.sub(bins.extent, 1)

    def at(e: Expr, k: Expr) -> Expr:
        return substitute(e, {bins.var: k})

    def nest(func: Func, place: tuple[Expr, ...], value: Expr) -> Realize:
        whole = Realize(elements, (Definition(func, place, value, regular=True),), line=line)
        return window(whole, strip.var, start, strip.extent)

    search: Block = ()
    if (
        low.relation == "equal"
        and low.edge.dtype == INDEX
        and index.slope(low.edge, bins.var) is index.ONE
    ):
        first = at(low.edge, index.ZERO)
        found = index.sub(index.clamp(low.element, first, at(low.edge, last)), first)
    else:  # by bisection, each step for the whole strip so that no element waits for its last
        extents = [
            size if var is strip.var else n for var, n in zip(point, keys.extents, strict=True)
        ]
        below = index.dense_func("below", INDEX, extents, stride_order(keys))
        own = tuple(index.sub(var, start) if var is strip.var else var for var in point)
        found, step, half = read(below, own), Sym("step"), Sym("half")
        probe = index.minimum(index.add(found, half), last)
        relation = "greater" if low.relation == "greater" else "greater_equal"
        advance = nest(
            below, own, where(_compare(relation, low.element, at(low.edge, probe)), probe, found)
        )
        halving = apply(ops.OPS["right_shift"], (index.of(1 << _KEY_BITS - 1), step), INDEX)
        one_step = (
            Let(half, halving, line=line),
            If(index.at_least(last, half), (advance,), line=line),
        )
        search = (
            Allocate(below, line=line),
            nest(below, own, index.ZERO),
            For(step, index.of(_KEY_BITS), one_step, line=line),
        )
    is_inside = at(all_of(low.test, high.test), found)
    return *search, nest(keys, point, cast(where(is_inside, found, index.of(-1)), _KEY))


def scattered(
    binning: Binning, s: Realize, keys: Func, strip: Range, start: Expr, facts: Facts
) -> tuple[Allocate, Realize, Realize, Realize]:
    """A reduction's own sums: clearing them, adding one strip, and adding them to the rest."""
    (d,), (bins, elements, low, high) = s.definitions, binning
    dtype = d.func.dtype
    dtype = _WIDER.get(dtype.char, dtype) if d.combine is ops.OPS["add"] else dtype
    sums = index.dense_func(d.func.name, dtype, [index.maximum(bins.extent, 0)])
    key = cast(read(keys, [r.var for r in elements]), INDEX)
    own = index.maximum(key, 0)
    is_inside, outside = _compare("greater_equal", key, index.ZERO), given({low.test: FALSE})
    is_of_bins = d.where.free.isdisjoint(r.var for r in elements)
    if is_of_bins and is_silenced(d.value, outside, in_domain(facts, s.domain)):
        is_inside, d = all_of(is_inside, d.where), replace(d, where=TRUE)  # so no load is masked
    term = choose(d.where, d.value, _neutral(d, d.func.dtype))
    term = given({high.test: is_inside, low.test: is_inside})(term)
    term = cast(substitute(term, {bins.var: own}), dtype)
    clear = Definition(sums, (bins.var,), _neutral(d, dtype))
    fill = Realize(elements, (Definition(sums, (own,), term, d.combine),), line=s.line)
    total = Definition(d.func, d.index, cast(read(sums, (bins.var,)), d.func.dtype), d.combine)
    return (
        Allocate(sums, line=s.line),
        Realize((bins,), (clear,), line=s.line),
        window(fill, strip.var, start, strip.extent),
        Realize((bins,), (without_combine(total),), line=s.line),
    )
