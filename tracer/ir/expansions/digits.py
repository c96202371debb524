"""Ints of a few words, as 32-bit digits that every back end can compute with.

Bounds that are known while tracing say how many digits a value needs, so nothing here overflows.
Each digit is an int64, and the least comes first. The last has the sign; the others have none.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tracer.ir import index
from tracer.ir.expansions.terms import Term, op, where
from tracer.ir.expr import INDEX, TRUE, DType, Expr, all_of, any_of, negation
from tracer.ir.records import record

Digits: TypeAlias = Sequence[Term]

UINT64: DType = np.dtype(np.uint64)
BITWISE = {operator.and_: "bitwise_and", operator.or_: "bitwise_or", operator.xor: "bitwise_xor"}

_BITS = 32
_MASK = 2**_BITS - 1
_ZERO = Term(index.ZERO)
_MAX_DIGITS, _MAX_STEPS = 7, 16  # beyond these the code would take too long to compile


@record(eq=False, repr=False)
class Long:
    """Most are never looked at, so the digits are built on demand."""

    low: int
    high: int
    columns: Callable[[], Digits]  # digits, but for their carries
    steps: int = 0  # how many operations made it
    is_large: bool = False  # made from an int that uses most of its word, so likely to outgrow it
    has_product: bool = False

    @property
    def count(self) -> int:
        return max(self.high, ~self.low).bit_length() // _BITS + 1

    @property
    def narrowest(self) -> DType | None:
        """The word that is sure to hold it."""
        if self.count <= 2:
            return INDEX
        return UINT64 if self.low >= 0 and self.high < 2**64 else None

    @functools.cached_property
    def digits(self) -> Digits:
        *columns, top = _padded(self.columns(), self.count)[: self.count]
        digits, carry = [], _ZERO
        for column in columns:
            total = _add(column, carry)
            digits.append(total & _MASK)
            carry = total >> _BITS
        is_spare = self.low >= 0 and self.high >> _BITS * len(digits) == 0
        return [*digits, _ZERO if is_spare else _add(top, carry) << _BITS >> _BITS]

    @property
    def sign(self) -> Term:
        """-1 if it is negative, and else 0."""
        return self.digits[-1] >> _BITS if self.low < 0 else _ZERO

    @property
    def is_negative(self) -> Expr:
        return (self.sign < 0).expr

    @property
    def word(self) -> Expr:
        """The lowest 64 bits."""
        low, high = self.extended(2)[:2]
        return (high << _BITS | low).expr

    def extended(self, count: int) -> Digits:
        """The same value in at least this many digits."""
        if count <= self.count:
            return self.digits
        *rest, top = self.digits
        return [*rest, top & _MASK, *[self.sign & _MASK] * (count - self.count - 1), self.sign]

    def fits(self, dtype: DType) -> Expr:
        """Whether int64 or uint64 can hold it."""
        low = -(2**63) if dtype == INDEX else 0
        if low <= self.low and self.high < low + 2**64:
            return TRUE
        word, count = of_word(Term(self.word).to(dtype).expr, low, low + 2**64 - 1), self.count
        pairs = zip(*(x.extended(max(count, 3))[2:] for x in (self, word)), strict=True)
        return all_of(*((a == b).expr for a, b in pairs))

    def derived(self, low: int, high: int, columns: Callable[[], Digits]) -> Long:
        return Long(low, high, columns, self.steps + 1, self.is_large, self.has_product)


def _is_zero(digit: Term) -> bool:
    return digit.expr is index.ZERO


def _add(a: Term, b: Term) -> Term:
    return a if _is_zero(b) else b if _is_zero(a) else a + b


def _padded(columns: Digits, count: int) -> Digits:
    return [*columns, *[_ZERO] * (count - len(columns))]


def _halves(word: Term) -> list[Term]:
    return [(word & _MASK).to(INDEX), (word >> _BITS).to(INDEX)]


def of_word(word: Expr, low: int, high: int, *, is_large: bool = False) -> Long:
    """An int64 or uint64 that lies within these bounds."""
    return Long(low, high, lambda: _halves(Term(word)), is_large=is_large)


def of_signed_word(word: Expr, is_negative: Expr) -> Long:
    """A uint64 with a sign above it."""

    def columns() -> Digits:
        return [*_halves(Term(word)), -Term(is_negative).to(INDEX)]

    return Long(-(2**64), 2**64 - 1, columns, is_large=True)


def of_constant(value: int) -> Long | None:
    def columns() -> Digits:
        return [_ZERO.like(value >> _BITS * k & _MASK) for k in range(_MAX_DIGITS)]

    result = Long(value, value, columns, is_large=abs(value) > 2**48)
    return result if result.count <= _MAX_DIGITS else None


def to_int(*digits: int) -> int:
    """The value of digits that the program has computed."""
    return sum(digit << _BITS * k for k, digit in enumerate(digits))


def combined(function: Any, a: Long | None, b: Long | None) -> Long | None:
    """A sum, a difference, a product or a bitwise operation. None if it is too long."""
    if a is None or b is None:
        return None
    if function in BITWISE:
        top = 1 << max(a.high, ~a.low, b.high, ~b.low).bit_length()
        ends = [0 if min(a.low, b.low) >= 0 else -top, top - 1]
    else:
        ends = [function(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    result = Long(
        min(ends),
        max(ends),
        functools.partial(_columns, function, a, b),
        a.steps + b.steps + 1,
        a.is_large or b.is_large,
        a.has_product or b.has_product or function is operator.mul,
    )
    return result if result.count <= _MAX_DIGITS and result.steps <= _MAX_STEPS else None


def _columns(function: Any, a: Long, b: Long) -> Digits:
    if function is operator.mul:
        return _product(a.digits, b.digits)
    count = max(a.count, b.count)
    if function in BITWISE:
        return [*map(function, a.extended(count), b.extended(count))]
    return [*map(function, _padded(a.digits, count), _padded(b.digits, count))]


def _product(a: Digits, b: Digits) -> Digits:
    columns = [_ZERO] * (len(a) + len(b))
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            if not (_is_zero(x) or _is_zero(y)):
                has_sign = i == len(a) - 1 or j == len(b) - 1
                for k, half in enumerate(_halves((x * y).to(INDEX if has_sign else UINT64)), i + j):
                    columns[k] = _add(columns[k], half)
    return columns


def absolute(x: Long) -> Long:
    return x.derived(0, max(x.high, -x.low), lambda: [where(x.sign < 0, -d, d) for d in x.digits])


def shifted_right(x: Long, count: int) -> Long:
    def columns() -> Digits:
        digits = x.extended(whole + 1)[whole:]
        pairs = zip(digits, [*digits[1:], _ZERO], strict=True)
        return [own >> part | (above << _BITS - part) & _MASK for own, above in pairs]

    whole, part = divmod(min(count, _BITS * _MAX_DIGITS), _BITS)
    return x.derived(x.low >> count, x.high >> count, columns)


def compared(function: Any, gap: Long) -> Expr:
    """`function(gap, 0)` for a comparison."""
    below, equal = gap.is_negative, (functools.reduce(operator.or_, gap.digits) == 0).expr
    cases = ((below, -1), (equal, 0), (negation(any_of(below, equal)), 1))
    return any_of(*(case for case, sample in cases if function(sample, 0)))


def divided(x: Long, word: Expr, low: int, high: int) -> tuple[Long, Expr]:
    """`divmod` by a uint64 within these bounds, which are positive."""
    # Long division wants no sign, and `x // d` is `~(~x // d)`.
    divisor, flip = Term(word), x.sign & _MASK
    size = [(digit ^ x.sign) & _MASK for digit in x.extended(2)]
    if len(size) > 2 and _is_zero(size[-1]):
        size.pop()
    *lower, second, first = (digit.to(UINT64) for digit in size)
    quotient, rest = _short_step(first, second, divisor)
    columns = _halves(quotient)
    for digit in reversed(lower):
        quotient, rest = (_short_step if high <= 2**_BITS else long_step)(rest, digit, divisor)
        columns.insert(0, quotient.to(INDEX))
    ends = [n // d for n in (x.low, x.high) for d in (low, high)]
    result = x.derived(min(ends), max(ends), lambda: [*(d ^ flip for d in columns), x.sign])
    return result, where(x.sign < 0, ~rest + divisor, rest).expr


def _divmod(word: Term, divisor: Term) -> tuple[Term, Term]:
    quotient = word // divisor
    return quotient, word - quotient * divisor


def _short_step(rest: Term, digit: Term, divisor: Term) -> tuple[Term, Term]:
    """`divmod(rest << 32 | digit, divisor)` of uint64s, where `rest` is one digit too."""
    return _divmod(rest << _BITS | digit, divisor)


def long_step(rest: Term, digit: Term, divisor: Term) -> tuple[Term, Term]:
    """The same for any `rest` below the divisor: one step of Knuth's algorithm D."""
    shift = leading_zeros(divisor)
    divisor <<= shift
    # A guess from the divisor's upper half is at most 2 too large.
    guess, rest = _divmod(rest << shift | digit << _BITS >> 64 - shift, divisor >> _BITS)
    have, owed = rest << _BITS | (digit << shift) & _MASK, guess * (divisor & _MASK)
    is_short = have < owed
    excess = is_short.to(UINT64) + (is_short & (owed - have > divisor)).to(UINT64)
    return guess - excess, (have - owed + excess * divisor) >> shift


def leading_zeros(word: Term) -> Term:
    """Of a uint64, as one."""
    for count in (1, 2, 4, 8, 16, 32):
        word |= word >> count
    return op.bitwise_count(~word).to(UINT64)
