"""Where Python's ints and floats meet. Python rounds once, or not at all."""

from __future__ import annotations

import ast
import functools
import math
import operator
import sys
from typing import Any, NamedTuple

from tracer.arrays.values.scalars import scalar
from tracer.ir import index
from tracer.ir.expansions import digits, terms
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import BOOL, FALSE, INDEX, TRUE, Const, Expr, all_of, cast, choose, const, where
from tracer.python.numbers import integers
from tracer.python.numbers.integers import COMPARISONS, FLOAT, TOO_BIG, compute, holds
from tracer.python.state.objects import Rounded, Wide
from tracer.python.state.walker import Walker

MAX_PLACES = 22  # the last power of ten that a float holds exactly
_EXACT = 2**53  # a float holds every int up to this
_MAX_EXPONENT = 890  # a quotient of two words can be scaled this far and stay normal


class _Scaled(NamedTuple):
    """An int as `word * 2**exponent`, perhaps negated."""

    word: Expr
    exponent: Expr = index.ZERO
    negated: Expr = FALSE


def _scaled(w: Walker, value: Any) -> _Scaled:
    if type(value) is int and not -(2**63) <= value < 2**64:
        zeros = (value & -value).bit_length() - 1
        word = integers.exactly(w, abs(value) >> zeros)
        return _Scaled(word, index.of(zeros), const(value < 0, BOOL))
    if type(value) is Wide and value.shifted:
        unshifted, count = value.shifted
        return _Scaled(integers.exactly(w, unshifted), count)
    if (long := integers.outgrown(value)) and long.low < 0:
        size = integers.exactly(w, integers.absolute(w, value), UINT64)
        return _Scaled(size, negated=long.is_negative)
    return _Scaled(integers.exactly(w, value))


def power_of_two(exponent: Term) -> Term:
    """For an exponent that a normal float can have."""
    return ((exponent + 1023) << 52).bits_as(FLOAT)


def _finished(w: Walker, size: Expr, exponent: Expr, negated: Expr) -> Expr:
    if exponent is not index.ZERO:
        w.insist(index.within(exponent, -_MAX_EXPONENT, _MAX_EXPONENT), TOO_BIG)
        size = compute("multiply", size, power_of_two(Term(exponent)).expr)
    return where(negated, compute("negative", size), size)


def to_float(w: Walker, value: Wide) -> Expr:
    if value.rounded:
        return compute("add", value.rounded.value, 0)  # an int has no negative zero
    word, exponent, negated = _scaled(w, value)
    return _finished(w, cast(word, FLOAT), exponent, negated)


def _fits_float(w: Walker, word: Expr) -> Expr:
    """By a test that errs towards False."""
    if isinstance(word, Const):
        return const(float(word.value) == int(word.value), BOOL)
    if w.ranges.within(word, -_EXACT, _EXACT):
        return TRUE
    return holds("less", compute("absolute", cast(word, FLOAT)), _EXACT)


def quotient(w: Walker, a: Any, b: Any) -> Expr:
    """`a / b` of two ints."""
    if type(b) is int and b.bit_count() == 1 and b.bit_length() < sys.float_info.max_exp:
        whole = to_float(w, a) if type(a) is Wide else cast(integers.exactly(w, a), FLOAT)
        return compute("divide", whole, float(b))
    x, y = _scaled(w, a), _scaled(w, b)
    nonzero = integers.compare(w, operator.ne, scalar(y.word, int), 0)
    w.expect(nonzero, operator.truediv, 1, 0, error=ZeroDivisionError)
    size = compute("divide", cast(x.word, FLOAT), cast(y.word, FLOAT))
    is_exact = TRUE if y.word is index.ONE else all_of(*(_fits_float(w, v.word) for v in (x, y)))
    if is_exact is not TRUE:
        size = choose(is_exact, size, compute("copysign", _ratio(x.word, y.word), size))
    negated = holds("not_equal", x.negated, y.negated)
    return _finished(w, size, index.sub(x.exponent, y.exponent), negated)


def _ratio(a: Expr, b: Expr) -> Expr:
    """`abs(a / b)`, from 63 or 64 bits of it and whether more would follow."""
    x, y = (Term(integers.magnitude(word)) for word in (a, b))
    up, down = digits.leading_zeros(x), digits.leading_zeros(y)
    x, y = x << up, y << down
    high, rest = digits.long_step(x >> 1, (x & 1) << 31, y)
    low, rest = digits.long_step(rest, x.like(0), y)
    bits = high << 32 | low | (rest != 0).to(UINT64)
    return (bits.to(FLOAT) * power_of_two((down - up).to(INDEX) - 63)).expr


def _is_a_float(value: Wide) -> bool:
    unshifted = value.shifted and value.shifted[0]
    return bool(value.rounded) or (type(unshifted) is int and abs(unshifted) < _EXACT)


def compare(w: Walker, function: Any, a: Any, y: Expr) -> Expr:
    """An int with a float. Rounding the int matters only if that makes them equal."""
    name = COMPARISONS[function]
    if type(a) is int:
        near = float(a) if abs(a) <= sys.float_info.max else math.inf if a > 0 else -math.inf
        plain = holds(name, const(near, FLOAT), y)
        if_equal = const(function(a, near), BOOL)
        return plain if near == a else where(holds("equal", y, near), if_equal, plain)
    if type(a) is Wide and _is_a_float(a):
        return holds(name, to_float(w, a), y)
    word = integers.exactly(w, a)
    x = cast(word, FLOAT)
    plain = holds(name, x, y)
    if (isinstance(y, Const) and abs(y.value) < _EXACT) or _fits_float(w, word) is TRUE:
        return plain
    beyond = 2.0**63 if word.dtype == INDEX else 2.0**64
    back = cast(compute("minimum", x, math.nextafter(beyond, 0)), word.dtype)
    on_a_tie = where(
        holds("equal", x, beyond), const(function(0, 1), BOOL), holds(name, word, back)
    )
    return choose(holds("equal", x, y), on_a_tie, plain)


def to_int(w: Walker, x: Expr, op: str | None) -> Any:
    """`int(x)`, after `op` has rounded it. If it only becomes a float again, any size will do."""
    if w.builder.handlers:
        for test, error in ("isnan", ValueError), ("isinf", OverflowError):
            w.expect(integers.opposite(holds(test, x)), int, scalar(x, float), error=error)
    word, place = cast(compute(op, x) if op else x, INDEX), w.builder.reserve()

    @functools.cache
    def as_word() -> Expr:
        place.body.clear()
        with w.builder.filling(place):
            w.insist(holds("less", compute("absolute", x), 2**63), "a huge float becomes an int")
        return word

    if not _is_used_at_once(w):
        return scalar(as_word(), int)
    if not w.builder.handlers:
        with w.builder.filling(place):
            w.expect(holds("isfinite", x), int, scalar(x, float), protects=True)
    return Wide(word, FALSE, rounded=Rounded(compute(op or "trunc", x), as_word))


def _is_used_at_once(w: Walker) -> bool:
    """Whether the call being walked is an operand, or is stored in an item."""
    tree = w.scope.call.tree
    if ("operands", tree) not in w.builder.memo:
        found = w.builder.memo["operands", tree] = set()
        for node in ast.walk(tree):
            match node:
                case ast.BinOp(left, _, right):
                    found |= {left, right}
                case (
                    ast.AugAssign(value=value)
                    | ast.Assign([ast.Subscript()], value)
                    | ast.Call(ast.Name("float"), [value])
                ):
                    found.add(value)
    return w.site in w.builder.memo["operands", tree]


def to_places(x: Expr, places: int) -> Expr:
    """`round(x, places)`, which goes by the exact value of `x * 10**places`."""
    value, scale = Term(x), Term(const(10**places, FLOAT))
    has_more = abs(value) < _EXACT / 10**places
    scaled, lost = exact_product(value, scale)
    nearest = terms.op.rint(scaled)
    seems_a_tie = (abs(scaled - nearest) == 0.5) & (lost != 0)
    nearest = terms.where(seems_a_tie, scaled + terms.op.copysign(0.5, lost), nearest)
    return terms.rarely(has_more, terms.op.copysign(nearest / scale, value), value).expr


def halves(x: Term) -> tuple[Term, Term]:
    """Two floats with this sum, so short that their products are exact."""
    spread = x * (2**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def exact_product(a: Term, b: Term) -> tuple[Term, Term]:
    """The rounded product and what it lacks, by Dekker's method. Nothing may overflow."""
    product, (a_high, a_low), (b_high, b_low) = a * b, halves(a), halves(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
