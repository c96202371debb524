"""Arithmetic on extents, indices and addresses, in a normal form: `(n - 2) + 2` is `n` itself.

Values are int64 and are assumed not to overflow.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from operator import attrgetter
from typing import TypeAlias

import numpy as np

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
    cast,
    const,
    intern,
    is_op,
)
from tracer.ir.ops import OPS

Index: TypeAlias = Expr | int
Term: TypeAlias = tuple[Monomial, int]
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
    if type(e) is Const:
        return int(e.value)
    return None if isinstance(e, Expr) else int(e)


def terms_of(e: Index) -> Sequence[Term]:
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
def _serials(atoms: Monomial) -> list[int]:
    return [*map(_serial, atoms)]


def from_terms(terms: Terms) -> Expr:
    kept = []
    for atoms in sorted(terms, key=_serials) if len(terms) > 1 else terms:
        if coefficient := terms[atoms]:
            kept.append((atoms, coefficient))
    return _from_sorted(kept)


def _from_sorted(terms: Sequence[Term]) -> Expr:
    if len(terms) < 2:
        atoms, coefficient = terms[0] if terms else ((), 0)
        if not atoms and -(2**63) <= coefficient < 2**63:  # a larger one stays exact, for proofs
            return _constant(coefficient)
        if coefficient == 1 and len(atoms) == 1:
            return atoms[0]
    return intern(Poly, tuple(terms))


def _sum(added: Iterable[Index], subtracted: Index = 0) -> Expr:
    terms: Terms = {}
    for summand in added:
        for atoms, coefficient in summand.terms if type(summand) is Poly else terms_of(summand):
            terms[atoms] = terms[atoms] + coefficient if atoms in terms else coefficient
    for atoms, coefficient in terms_of(subtracted) if subtracted else ():
        terms[atoms] = terms[atoms] - coefficient if atoms in terms else -coefficient
    return from_terms(terms)


@_remembered
def add(*summands: Index) -> Expr:
    return _sum(summands)


@_remembered
def sub(a: Index, b: Index) -> Expr:
    return a if isinstance(a, Expr) and (not b or b is ZERO) else _sum((a,), b)


@_remembered
def _product(left: Monomial, right: Monomial) -> Monomial:
    return tuple(sorted(left + right, key=_serial))


@_remembered
def mul(*factors: Index) -> Expr:
    return sum_of_products([(factors, 1)])


def float_product(extents: Iterable[Expr]) -> Expr:
    """Of one or more, in floating point, where it cannot wrap."""
    double = np.dtype(float)
    factors = (cast(extent, double) for extent in extents)
    return reduce(lambda a, b: apply(OPS["multiply"], (a, b), double), factors)


def sum_of_products(products: Iterable[tuple[Iterable[Index], int]]) -> Expr:
    total: Terms = {}
    for factors, scale in products:
        terms: Sequence[Term] = ()
        for factor in factors:
            if factor is ONE:
                continue
            if not (new := factor.terms if type(factor) is Poly else terms_of(factor)):
                break
            if not new[-1][0]:
                scale *= new[0][1]
            else:
                terms = _expanded(terms, new) if terms else new
        else:
            for atoms, c in terms or (((), 1),):
                total[atoms] = total[atoms] + c * scale if atoms in total else c * scale
    return from_terms(total)


def _expanded(first: Sequence[Term], second: Sequence[Term]) -> list[Term]:
    terms: Terms = {}
    for left, a in first:
        for right, b in second:
            atoms = _product(left, right) if left and right else left or right
            terms[atoms] = terms.get(atoms, 0) + a * b
    return [*terms.items()]


@_remembered
def split(e: Expr, atom: Expr) -> tuple[Expr, Expr]:
    """(slope, rest) with `e == slope * atom + rest`, where `atom` is no factor in `rest`."""
    slope: Terms = {}
    rest = []
    for term in terms_of(e):
        if atom in (atoms := term[0]):
            at = atoms.index(atom)
            slope[atoms[:at] + atoms[at + 1 :]] = term[1]
        else:
            rest.append(term)
    return (from_terms(slope), _from_sorted(rest)) if slope else (ZERO, e)


@_remembered
def slope(e: Expr, var: Sym) -> Expr | None:
    """How far `e` moves for each step of `var`; None unless that is the same for all steps."""
    if var not in e.free:
        return ZERO
    step: Terms = {}
    for atoms, coefficient in terms_of(e):
        for at, atom in enumerate(atoms):
            if var in atom.free:
                if atom is not var or var in atoms[:at]:
                    return None
                step[atoms[:at] + atoms[at + 1 :]] = coefficient
    return from_terms(step)


@_remembered
def quotient(a: Index, b: Index) -> Expr:
    """`a // b` for a positive `b`. Terms of `a` that a constant `b` divides move outside."""
    divisor = static(b)
    if divisor is None:
        return ZERO if static(a) == 0 else apply(ops.QUOTIENT, (of(a), of(b)), INDEX)
    divisor = max(divisor, 1)
    whole, rest = [], []
    for atoms, c in terms_of(a):
        if c % divisor:
            rest.append((atoms, c))
        else:
            whole.append((atoms, c // divisor))
    part = apply(ops.QUOTIENT, (_from_sorted(rest), of(divisor)), INDEX)
    return add(_from_sorted(whole), part) if whole else part


def remainder(a: Index, b: Index) -> Expr:
    """`a % b` for a positive `b`, in a form that cancels against `quotient(a, b) * b`."""
    return sub(a, mul(quotient(a, b), b))


def ceil_quotient(a: Index, b: Index) -> Expr:
    return quotient(add(a, b, -1), b)


@_remembered
def _extreme(name: str, a: Expr, b: Expr) -> Expr:
    x, y = static(a), static(b)
    if x is not None and y is not None:
        gap: int | None = x - y  # two data values may be far apart
    else:
        gap = static(sub(a, b)) if a.free == b.free else None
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
    return apply(ops.NONNEGATIVE, (_sum((b, -1), a),), BOOL)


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
    if strides == (ONE,):
        return index[0]
    return sum_of_products([(pair, 1) for pair in zip(index, strides, strict=True)])
