"""How the points of a domain map to elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from operator import attrgetter
from typing import NamedTuple

from lower.analysis.traversal import in_domain
from tracer.ir import index
from tracer.ir.analysis.facts import Facts
from tracer.ir.expr import CHOOSES, TRUE, Const, Expr, Func, Sym, is_op, union
from tracer.ir.program import Definition, Range, Realize
from tracer.ir.records import replace
from tracer.ir.rewrite import reads_in, substituter
from tracer.ir.walk import map_operands

SMALL = 8  # a constant extent up to this is unrolled or collapsed, never tiled
SHORT = 16  # up to this, a reduction is written out and parts are not merged into one Definition
TYPICAL = 1000  # stands in for a value that is only known at run time
_funcs_of = attrgetter("funcs")


class Access(NamedTuple):
    func: Func
    index: tuple[Expr, ...]  # type: ignore[assignment]
    writes: bool = False

    @property
    def address(self) -> Expr:
        return index.address(self.index, self.func.strides)

    @property
    def free(self) -> frozenset[Sym]:
        return _free_in(self.index)

    @property
    def is_indirect(self) -> bool:
        """Whether data decides the element: a gather or a scatter."""
        return any(map(_funcs_of, self.index))


@lru_cache(maxsize=1024)
def _free_in(exprs: tuple[Expr, ...]) -> frozenset[Sym]:
    return union([e.free for e in exprs])


def exprs_in(definitions: Iterable[Definition]) -> list[Expr]:
    found: list[Expr] = []
    for d in definitions:
        found += d.where, *d.index, d.value
    return found


# A statement never changes, and pass after pass asks the same of it.
per_statement = lru_cache(maxsize=2048)


@per_statement
def accesses(s: Realize) -> list[Access]:
    found = [Access(r.func, r.args) for r in reads_in(exprs_in(s.definitions))]
    return found + [Access(d.func, d.index, True) for d in s.definitions]


def variables(s: Realize) -> list[Sym]:
    return [r.var for r in s.domain]


def extent_of(s: Realize, var: Sym) -> Expr:
    return next(r.extent for r in s.domain if r.var is var)


def window(s: Realize, var: Sym, start: Expr, length: Expr) -> Realize:
    """The part of a loop nest that has `length` points along an axis, from `start` on."""
    move = substituter({var: index.add(var, start)})
    domain = tuple([Range(var, length) if r.var is var else r for r in s.domain])
    return Realize(domain, tuple([map_operands(d, move) for d in s.definitions]), line=s.line)


def is_small(extent: Expr) -> bool:
    return type(extent) is Const and int(extent.value) <= SMALL


def large_axes(s: Realize) -> list[Sym]:
    return [r.var for r in s.domain if not is_small(r.extent)]


def is_conditional(s: Realize) -> bool:
    """Whether some of the work is done at only some of the points."""
    is_masked = any(d.where is not TRUE for d in s.definitions)
    return is_masked or any(e.traits & CHOOSES for e in exprs_in(s.definitions))


@lru_cache(maxsize=1024)
def typical(e: Expr) -> int:
    """A guess at an index value, good enough to rank extents and strides."""
    if isinstance(e, Sym):
        return e.guess
    if is_op(e, "minimum") or is_op(e, "maximum"):
        return (min if is_op(e, "minimum") else max)(map(typical, e.args))
    if is_op(e, "quotient"):
        return typical(e.args[0]) // max(typical(e.args[1]), 1)
    return sum(
        c * prod(TYPICAL if a is e else typical(a) for a in atoms) for atoms, c in index.terms_of(e)
    )


def constant_slope(e: Expr, var: Sym) -> int | None:
    slope = index.slope(e, var)
    return None if slope is None else index.static(slope)


@lru_cache(maxsize=4096)
def stride_along(address: Expr, var: Sym) -> int | None:
    """The typical size of a step along `var`; None for a gather."""
    slope = index.slope(address, var)
    return None if slope is None else _magnitude(slope)


@lru_cache(maxsize=1024)
def _magnitude(e: Expr) -> int:
    """Like `typical`, but terms are added up by size, so that `n - m` does not pass for zero."""
    return sum(
        abs(c) * prod(max(abs(typical(a)), 2) for a in atoms) for atoms, c in index.terms_of(e)
    )


def memory_order(s: Realize) -> list[Sym]:
    """The axes of the domain, from the one with the longest strides to the shortest."""
    return [*_memory_order(s)] if s.domain[1:] else variables(s)


@per_statement
def _memory_order(s: Realize) -> list[Sym]:
    order = variables(s)
    outer_votes = dict.fromkeys(product(order, order), 0)
    for access in accesses(s):
        rank, pairs = _nesting(access.address, *order)
        weight = access.func.dtype.itemsize * (4 if access.writes else 3) * 8**rank
        for pair in pairs:
            outer_votes[pair] += weight
    result = []
    while order:
        # The first axis that no other belongs outside of; in a cycle, simply the first.
        free = (b for b in order if all(outer_votes[a, b] <= outer_votes[b, a] for a in order))
        result.append(next(free, order[0]))
        order.remove(result[-1])
    if fixed := next((reduced_axes(s, d) for d in s.definitions if d.in_order), None):
        in_turn = iter(fixed)
        return [next(in_turn) if var in fixed else var for var in result]
    return result


@lru_cache(maxsize=1024)
def _nesting(address: Expr, *axes: Sym) -> tuple[int, list[tuple[Sym, Sym]]]:
    """How many of the axes an address follows, and the pairs whose first has the longer stride."""
    strides = {v: n for v in axes if (n := stride_along(address, v))}
    return len(strides), [(a, b) for a in strides for b in strides if strides[a] > strides[b]]


def stride_order(func: Func) -> list[int]:
    """The dimensions of a dense Func, outermost first."""
    return sorted(range(func.ndim), key=lambda dim: -_magnitude(func.strides[dim]))


def contiguous_axis(address: Expr, axes: Iterable[Sym]) -> Sym | None:
    for var in axes:
        if stride_along(address, var) == 1:
            return var
    return None


@per_statement
def crossed_axes(s: Realize) -> set[Sym]:
    """Large axes on which arrays disagree: each runs along both, but is contiguous on its own."""
    axes = large_axes(s)
    spans: dict[Sym | None, frozenset[Sym]] = {}
    for a in accesses(s) if len(axes) > 1 else ():
        own = contiguous_axis(a.address, axes)
        spans[own] = spans.get(own, a.free) | a.free
    return {
        a for a in spans if a and any(b in spans[a] and a in spans[b] for b in spans if b is not a)
    }


def shifted_axis(e: Expr, axes: Sequence[Sym]) -> tuple[Sym, Expr] | None:
    """(axis, shift) if `e` is one axis plus something that is the same at every point."""
    if type(e) is Sym and e in axes:
        return e, index.ZERO
    used = [v for v in axes if v in e.free]
    if len(used) == 1 and not e.funcs and index.slope(e, used[0]) is index.ONE:
        return used[0], index.sub(e, used[0])
    return None


def covering_axes(domain: Sequence[Range], d: Definition) -> dict[Sym, int] | None:
    """Each axis's dimension, if the index names every element of the Func in the plain way."""
    extents: dict[Expr, Expr] = {r.var: r.extent for r in domain}
    dims: dict[Sym, int] = {}
    for dim, (e, extent) in enumerate(zip(d.index, d.func.extents, strict=True)):
        if isinstance(e, Sym) and e not in dims and extents.get(e) is extent:
            dims[e] = dim
        elif not (e is index.ZERO and extent is index.ONE):
            return None
    return dims


@per_statement
def pure_axes(s: Realize) -> dict[Sym, int] | None:
    """`covering_axes` of a Realize that gives each element of one Func a value, once."""
    d = s.definitions[0]
    if len(s.definitions) > 1 or d.combine or d.where is not TRUE:
        return None
    dims = covering_axes(s.domain, d)
    return dims if dims is not None and len(dims) == len(s.domain) else None


def constant_fill(s: Realize) -> Const | None:
    """The constant that a Realize gives to all of one Func, if that is what it does."""
    value = s.definitions[0].value
    return value if isinstance(value, Const) and pure_axes(s) is not None else None


def reduced_axes(s: Realize, d: Definition) -> list[Sym]:
    used = _free_in(d.index)
    return [r.var for r in s.domain if r.var not in used]


def may_regroup(d: Definition) -> bool:
    """A floating-point product keeps NumPy's order: the contract frees only sums."""
    if d.combine is None or d.in_order:
        return False
    return not (d.combine.name == "multiply" and d.func.dtype.kind in "fc")


def narrow_term(d: Definition) -> Expr | None:
    """What an integer sum adds up, if that has one byte: a block of them fits a narrow counter."""
    widens = is_op(d.value, "cast") and d.value.dtype.kind in "iu" and d.value.dtype.itemsize > 2
    if widens and d.combine and d.combine.name == "add" and d.value.args[0].dtype.itemsize == 1:
        # Comparisons of 8-byte numbers are best counted in the lanes where they are made.
        is_wide = any(e.dtype.itemsize == 8 for e in reads_in([d.value]) if e.free)
        return None if is_wide and d.value.dtype.itemsize == 8 else d.value.args[0]
    return None


def is_scatter(s: Realize, d: Definition, facts: Facts) -> bool:
    """Whether points may meet in an element other than as a reduction does, so order matters."""
    if d.regular or d.initial or not s.domain:
        return False
    reduced = reduced_axes(s, d)
    if reduced and not d.combine:
        return True
    extents = {r.var: r.extent for r in s.domain if r.var not in reduced}
    unsettled = extents.keys() - d.index
    for e in d.index if unsettled else ():
        if _separates(e, extents, facts):
            unsettled -= e.free
    if not unsettled:
        return False
    address = index.address(d.index, d.func.strides)
    return not (unsettled <= address.free and _separates(address, extents, facts))


def as_regular(s: Realize) -> Realize:
    if all(d.regular for d in s.definitions):
        return s
    return replace(s, definitions=tuple(replace(d, regular=True) for d in s.definitions))


def _separates(e: Expr, extents: dict[Sym, Expr], facts: Facts) -> bool:
    """Whether the value of `e` determines the axes in it, as digits do."""
    steps = []
    for var in extents.keys() & e.free:
        slope = index.slope(e, var)
        if slope is None or not slope.free.isdisjoint(extents):
            return False
        steps.append((slope if typical(slope) > 0 else index.sub(0, slope), extents[var]))
    if len(steps) == 1 and index.static(steps[0][0]):
        return True
    facts = facts.assuming(*[index.at_least(extent, 1) for extent in extents.values()])
    span = index.ONE
    for step, extent in sorted(steps, key=lambda pair: (typical(pair[0]), typical(pair[1]))):
        if not facts.at_least(step, span):
            return False
        span = index.add(span, index.mul(step, index.sub(extent, 1)))
    return True


def never_meet(
    a: Access, a_domain: Sequence[Range], b: Access, b_domain: Sequence[Range], facts: Facts
) -> bool:
    """Whether two accesses to one Func touch different elements, at any two points."""
    a_vars, b_vars = {r.var for r in a_domain}, {r.var for r in b_domain}
    open_dims = []
    for x, y in zip(a.index, b.index, strict=True):
        if x.funcs or y.funcs:
            continue
        if a_vars.isdisjoint(x.free) and b_vars.isdisjoint(y.free):
            if index.static(index.sub(x, y)):
                return True
        elif x.free & a_vars and x.free == y.free and index.static(index.sub(x, y)) == 0:
            continue
        open_dims.append((x, y))
    if not open_dims:
        return False
    fresh = {r.var: _another(r.var, facts) for r in b_domain}
    rename = substituter(fresh)
    facts = in_domain(facts, (*a_domain, *(Range(fresh[r.var], r.extent) for r in b_domain)))
    gaps = [index.sub(x, rename(y)) for x, y in open_dims]
    return any(facts.at_least(gap, 1) or facts.at_least(-1, gap) for gap in gaps)


@lru_cache(maxsize=256)
def _another(var: Sym, facts: Facts) -> Sym:
    """A second point's place on an axis. One name for it lets questions share their proofs."""
    return Sym("other")
