"""Arithmetic on extents, indices and addresses, in a normal form: `(n - 2) + 2` is `n` itself.

Values are int64 and are assumed not to overflow.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import TypeAlias

from tracer.ir import ops
from tracer.ir.expr import (
    BOOL,
    INDEX,
    Const,
    DType,
    Expr,
    Func,
    Monomial,
    Poly,
    Sym,
    all_of,
    apply,
    const,
    intern,
    is_op,
)
from tracer.ir.ops import OPS

Index: TypeAlias = Expr | int
Terms: TypeAlias = dict[Monomial, int]

# Domains share these Syms, so that equal work in two statements is the same expression.
# They count as bound after every other Sym, since their ranges depend on the others.
AXES = tuple(Sym(f"i{k}") for k in range(64))
for _k, _axis in enumerate(AXES):
    _axis.serial = 2**62 + _k

# Passes ask for the same few sums and slopes again and again.
_remembered = lru_cache(maxsize=8192)


@_remembered
def _constant(value: int) -> Expr:
    return const((value + 2**63) % 2**64 - 2**63, INDEX)


ZERO, ONE = _constant(0), _constant(1)


def of(value: Index) -> Expr:
    return value if isinstance(value, Expr) else _constant(int(value))


def static(e: Index) -> int | None:
    """The value, if it is a constant."""
    if isinstance(e, Const):
        return int(e.value)
    return None if isinstance(e, Expr) else int(e)


def terms_of(e: Index) -> Iterable[tuple[Monomial, int]]:
    if type(e) is Poly:
        return e.terms
    if type(e) is Const:
        value = int(e.value)
    elif isinstance(e, Expr):
        return (((e,), 1),)
    else:
        value = int(e)
    return (((), value),) if value else ()


_serial = attrgetter("serial")


@_remembered
def _serials(term: tuple[Monomial, int]) -> list[int]:
    return [*map(_serial, term[0])]


def from_terms(terms: Terms) -> Expr:
    kept = [term for term in terms.items() if term[1]]
    if not kept:
        return ZERO
    if len(kept) == 1:
        atoms, coefficient = kept[0]
        if not atoms and -(2**63) <= coefficient < 2**63:  # a larger one stays exact, for proofs
            return _constant(coefficient)
        if len(atoms) == 1 and coefficient == 1:
            return atoms[0]
    kept.sort(key=_serials)
    return intern(Poly, tuple(kept))


@_remembered
def add(*summands: Index) -> Expr:
    terms: Terms = {}
    for summand in summands:
        for atoms, coefficient in terms_of(summand):
            terms[atoms] = terms.get(atoms, 0) + coefficient
    return from_terms(terms)


@_remembered
def sub(a: Index, b: Index) -> Expr:
    terms = dict(terms_of(a))
    for atoms, coefficient in terms_of(b):
        terms[atoms] = terms.get(atoms, 0) - coefficient
    return from_terms(terms)


def _accumulate_product(total: Terms, scale: int, factors: Iterable[Index]) -> None:
    terms: Terms = {(): scale}
    for factor in factors:
        if factor is ONE:
            continue
        product: Terms = {}
        for right, b in terms_of(factor):
            for left, a in terms.items():
                atoms = tuple(sorted(left + right, key=_serial)) if left and right else left + right
                product[atoms] = product.get(atoms, 0) + a * b
        terms = product
    for atoms, coefficient in terms.items():
        total[atoms] = total.get(atoms, 0) + coefficient


@_remembered
def mul(*factors: Index) -> Expr:
    return sum_of_products([(factors, 1)])


def sum_of_products(products: Iterable[tuple[Iterable[Index], int]]) -> Expr:
    total: Terms = {}
    for factors, scale in products:
        _accumulate_product(total, scale, factors)
    return from_terms(total)


@_remembered
def split(e: Expr, atom: Expr) -> tuple[Expr, Expr]:
    """(slope, rest) with `e == slope * atom + rest`, where `atom` is no factor in `rest`."""
    slope: Terms = {}
    rest: Terms = {}
    for atoms, coefficient in terms_of(e):
        if atom in atoms:
            at = atoms.index(atom)
            slope[atoms[:at] + atoms[at + 1 :]] = coefficient
        else:
            rest[atoms] = coefficient
    return (from_terms(slope), from_terms(rest)) if slope else (ZERO, e)


@_remembered
def slope(e: Expr, var: Sym) -> Expr | None:
    """How far `e` moves for each step of `var`; None unless that is the same for all steps."""
    if var not in e.free:
        return ZERO
    step, rest = split(e, var)
    return None if var in step.free or var in rest.free else step


@_remembered
def quotient(a: Index, b: Index) -> Expr:
    """`a // b` for a positive `b`. Terms of `a` that a constant `b` divides move outside."""
    divisor = static(b)
    if divisor is None:
        return ZERO if static(a) == 0 else apply(ops.QUOTIENT, (of(a), of(b)), INDEX)
    divisor = max(divisor, 1)
    whole = {atoms: c // divisor for atoms, c in terms_of(a) if c % divisor == 0}
    rest = from_terms({atoms: c for atoms, c in terms_of(a) if c % divisor})
    return add(from_terms(whole), apply(ops.QUOTIENT, (rest, of(divisor)), INDEX))


def remainder(a: Index, b: Index) -> Expr:
    """`a % b` for a positive `b`, in a form that cancels against `quotient(a, b) * b`."""
    return sub(a, mul(quotient(a, b), b))


def ceil_quotient(a: Index, b: Index) -> Expr:
    return quotient(add(a, b, -1), b)


@_remembered
def _extreme(name: str, a: Expr, b: Expr) -> Expr:
    x, y = static(a), static(b)
    gap = static(sub(a, b)) if x is None or y is None else x - y  # two data values may be far apart
    if gap is not None:
        return a if (gap >= 0) == (name == "maximum") else b
    for one, other in ((a, b), (b, a)):
        if is_op(one, name) and other in one.args:
            return one
    return apply(OPS[name], (b, a) if isinstance(a, Const) else (a, b), INDEX)


def minimum(a: Index, b: Index) -> Expr:
    return _extreme("minimum", of(a), of(b))


def maximum(a: Index, b: Index) -> Expr:
    return _extreme("maximum", of(a), of(b))


def clamp(value: Index, low: Index, high: Index) -> Expr:
    return maximum(minimum(value, high), low)


@_remembered
def at_least(a: Index, b: Index) -> Expr:
    """`a >= b`. Every ordering of indices takes this one form, which `Facts` understands."""
    return apply(ops.NONNEGATIVE, (sub(a, b),), BOOL)


@_remembered
def less(a: Index, b: Index) -> Expr:
    return at_least(b, add(a, 1))


@_remembered
def equal(a: Index, b: Index) -> Expr:
    return all_of(at_least(a, b), at_least(b, a))


@_remembered
def within(value: Index, start: Index, stop: Index) -> Expr:
    return all_of(at_least(value, start), less(value, stop))


def dense_strides(extents: Sequence[Expr], order: Sequence[int] | None = None) -> tuple[Expr, ...]:
    """Strides that leave no gaps; `order` lists the dimensions, outermost first."""
    strides, size = [ONE] * len(extents), ONE
    for dim in reversed(range(len(extents)) if order is None else order):
        strides[dim], size = size, mul(size, extents[dim])
    return tuple(strides)


def dense_func(
    name: str, dtype: DType, extents: Sequence[Expr] = (), order: Sequence[int] | None = None
) -> Func:
    return Func(name, dtype, tuple(extents), dense_strides(extents, order))


def address(index: Sequence[Expr], strides: Sequence[Expr]) -> Expr:
    """The offset of an element, in elements."""
    return _address(tuple(index), tuple(strides))


@_remembered
def _address(index: tuple[Expr, ...], strides: tuple[Expr, ...]) -> Expr:
    return sum_of_products([(pair, 1) for pair in zip(index, strides, strict=True)])
