"""Recognising a product: a reduction in which each of two operands is reused along an axis.

Matrix products, distances between all pairs and min-plus products are all of this kind. Their
register block is chosen here, and both the cache tile and the layout follow it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, permutations
from typing import NamedTuple

from lower.analysis.accesses import (
    Access,
    accesses,
    constant_slope,
    extent_of,
    is_scatter,
    large_axes,
    reduced_axes,
    stride_along,
    typical,
    variables,
)
from lower.analysis.cost import arithmetic
from lower.analysis.pins import has_user_schedule
from lower.target import Target
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import TRUE, Choose, Expr, Sym, conjuncts, is_op
from tracer.ir.program import Range, Realize
from tracer.ir.rewrite import postorder, substituter
from tracer.ir.walk import map_operands

BLOCK_ROWS, BLOCK_VECTORS = 4, 2  # eight accumulators hide the latency of an addition
_FUSED_ROWS = 6
LEAST_WINDOW = 64  # in a shorter one, the ragged ends would cost more than the blocks save
_MOST_SLIDE = 4
_WINDOW_PANELS = 8
_LEAST_COLUMNS = 16  # a shorter axis would be unrolled, not given lanes
_MOST_ARITHMETIC = 12  # with more, the loads are not what it waits for
_SHARE_OF_PEAK = 0.8  # that BLAS reaches, as the register block does on real numbers with AVX2
_PASS_IN_TERMS = 16


class Product(NamedTuple):
    rows: Sym
    columns: Sym  # the lanes go along these
    depth: Sym  # the reduced axis
    # Each is at least 0 where there is a term. They bound either the rows of each column, or the
    # depth of each row.
    limits: tuple[Expr, ...]
    # For an operand whose window moves: the arguments of `unslid`, whose nest the rest describes.
    slide: tuple[Sym, Sym, int] | None = None

    @property
    def is_ragged(self) -> bool:
        return any(self.depth in e.free for e in self.limits)


def product_of(s: Realize) -> Product | None:
    if len(s.domain) < 3 or len(large_axes(s)) < len(s.domain) or not _is_light_reduction(s):
        return None
    if (found := _product(s)) or s.definitions[0].where is not TRUE:
        # Between two limits of any other kind, a term's operands might not exist.
        return None if found and found.is_ragged and found.limits[1:] else found
    slid = ((_product(unslid(s, *slide)), slide) for slide in _slides(s))
    return next((found._replace(slide=slide) for found, slide in slid if found), None)


def _product(s: Realize) -> Product | None:
    first = s.definitions[0]
    reduced, conditions = reduced_axes(s, first), conjuncts(first.where)
    if len(reduced) != 1 or not all(is_op(c, "nonnegative") and not c.funcs for c in conditions):
        return None
    (depth,), limits = reduced, tuple(c.args[0] for c in conditions)
    operands = [a.free for a in accesses(s) if not a.writes and depth in a.free]
    result = Access(first.func, first.index).address
    kept = [r.var for r in s.domain if r.var is not depth]
    kept.sort(key=lambda var: stride_along(result, var) or 0)
    for near, far in combinations(kept, 2):
        uses = {(near in free, far in free) for free in operands}
        if {(True, False), (False, True)} <= uses and (True, True) not in uses:
            for rows, columns in (far, near), (near, far):
                bounds = (rows, depth, columns), (depth, columns, rows)
                if any(_bound_only(limits, *axes) for axes in bounds):
                    return Product(rows, columns, depth, limits)
    return None


def _slides(s: Realize) -> Iterator[tuple[Sym, Sym, int]]:
    """For a subscript such as `t + j`: the window's axis, the one that moves it, and the step."""
    for e in (e for a in accesses(s) if not a.writes for e in a.index):
        for j, t in permutations([var for var in variables(s) if var in e.free], 2):
            sign, step = constant_slope(e, j), constant_slope(e, t) or 0
            is_long = typical(extent_of(s, j)) >= LEAST_WINDOW
            if sign in (1, -1) and is_long and 0 < abs(step) <= _MOST_SLIDE:
                yield j, t, sign * step


def unslid(s: Realize, j: Sym, t: Sym, step: int) -> Realize:
    """The nest over all that any window holds, under a mask: its operand then stays in place."""
    window, travel = extent_of(s, j), index.mul(abs(step), index.sub(extent_of(s, t), 1))
    place = index.sub(j, index.add(index.mul(t, step), travel if step < 0 else 0))
    inside = index.within(place, 0, window)
    moved = map_operands(replace(s, domain=()), substituter({j: place})).definitions
    domain = tuple(Range(j, index.add(window, travel)) if r.var is j else r for r in s.domain)
    return replace(
        s, domain=domain, definitions=tuple(replace(d, where=inside, regular=True) for d in moved)
    )


def panel_width(s: Realize, target: Target) -> int:
    """The columns that a product works on at a time."""
    lanes = target.vector_bits // 8 // s.definitions[0].func.dtype.itemsize
    return max(BLOCK_VECTORS * lanes, _LEAST_COLUMNS)


def block_rows(s: Realize) -> int:
    """A fused term needs no register of its own, which leaves room for twelve accumulators."""
    is_fused = all(d.is_dot and d.func.dtype.kind == "f" for d in s.definitions)
    return _FUSED_ROWS if is_fused and not s.definitions[1:] else BLOCK_ROWS


def register_block(s: Realize, target: Target) -> dict[Sym, int]:
    """What a tile of the nest should hold a whole number of, along each axis."""
    if not (product := product_of(s)):
        return {}
    # Each tile along a window has ragged ends of its own.
    panels = _WINDOW_PANELS if product.slide and product.slide[0] is product.columns else 1
    return {product.rows: block_rows(s), product.columns: panels * panel_width(s, target)}


def prefers_blas(s: Realize, product: Product, target: Target) -> bool:
    """Compares what one element of a dot product costs, in terms at the processor's peak.

    Nothing fuses with a call of BLAS, so its result takes a pass of its own.
    """
    ours = _SHARE_OF_PEAK
    if s.definitions[0].func.dtype.kind == "c":
        ours /= 2  # the parts of each product are rounded and shuffled before they are added
    if target.vector_bits < 256:
        ours /= 2  # such a processor wants twice the accumulators, or cannot fuse the product
    terms = typical(extent_of(s, product.depth))
    return terms / _SHARE_OF_PEAK + _PASS_IN_TERMS < terms / ours


def _is_light_reduction(s: Realize) -> bool:
    first = s.definitions[0]
    reduced, values = reduced_axes(s, first), [d.value for d in s.definitions]
    alike = all(
        d.combine and d.where is first.where and reduced_axes(s, d) == reduced
        for d in s.definitions
    )
    if not alike or len(reduced) != 1 or arithmetic(values) > _MOST_ARITHMETIC:
        return False
    if any(has_user_schedule(d) or is_scatter(s, d, Facts()) for d in s.definitions):
        return False
    # A float16 is summed in wider registers, so it may not be stored between blocks of terms.
    plain = not any(a.is_indirect or a.func.dtype.char == "e" for a in accesses(s))
    return plain and not any(isinstance(e, Choose) for e in postorder(values))


def _bound_only(limits: tuple[Expr, ...], axis: Sym, other: Sym, moving: Sym) -> bool:
    return all(
        constant_slope(e, axis) in (1, -1)
        and other not in e.free
        and constant_slope(e, moving) is not None
        for e in limits
    )
