"""Python's unbounded ints in 64 bits.

An int is an int64 wherever its range allows, and a uint64 where it may need the top bit. The dtype
never shows in a result. Arithmetic that provably fits is index arithmetic. Any other gives a Wide,
whose lowest bits are enough for a mask. A use that needs more either computes all the digits, or
checks that there are no more.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracer.arrays.values.scalars import Scalar, scalar
from tracer.building.exit_values import raising
from tracer.ir import index, ops
from tracer.ir.expansions import digits
from tracer.ir.expansions.digits import BITWISE, UINT64, Long
from tracer.ir.expansions.terms import Term
from tracer.ir.expr import (
    BOOL,
    FALSE,
    INDEX,
    TRUE,
    DType,
    Expr,
    all_of,
    any_of,
    apply,
    cast,
    choose,
    const,
    is_op,
    negation,
    where,
)
from tracer.python.state.objects import Wide
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

FLOAT: DType = np.dtype(np.float64)

TOO_BIG = "a Python int that needs more than 64 bits"
_ARITHMETIC: dict[Any, tuple[str, ops.Op, Callable[[Expr, Expr], Expr]]] = {
    operator.add: ("add", ops.ADD_OVERFLOWS, index.add),
    operator.sub: ("subtract", ops.SUBTRACT_OVERFLOWS, index.sub),
    operator.mul: ("multiply", ops.MULTIPLY_OVERFLOWS, index.mul),
}
COMPARISONS = {
    operator.lt: "less",
    operator.le: "less_equal",
    operator.gt: "greater",
    operator.ge: "greater_equal",
    operator.eq: "equal",
    operator.ne: "not_equal",
}


def compute(name: str, *args: Expr | float) -> Expr:
    """An op whose result has the dtype of its first operand. The others may be numbers."""
    operands = _operands(args)
    return apply(ops.OPS[name], operands, operands[0].dtype)


def holds(name: str, *args: Expr | float) -> Expr:
    """Like `compute`, for an op that gives a bool."""
    return apply(ops.OPS[name], _operands(args), BOOL)


def _operands(args: tuple[Expr | float, ...]) -> list[Expr]:
    dtype = next(a.dtype for a in args if isinstance(a, Expr))
    return [a if isinstance(a, Expr) else const(a, dtype) for a in args]


def opposite(condition: Expr) -> Expr:
    """`not condition`, in the form that Facts and Checks recognise."""
    if is_op(condition, "nonnegative"):
        return index.less(condition.args[0], 0)
    for name, other in (("equal", "not_equal"), ("not_equal", "equal")):
        if is_op(condition, name):
            return holds(other, *condition.args)
    if is_op(condition, "logical_or") and condition.args[0].dtype == BOOL:
        return all_of(*map(opposite, condition.args))
    return negation(condition)


def _widened(w: Walker, value: Any) -> Wide:
    if isinstance(value, Wide) and value.rounded:
        return Wide(value.rounded.as_word(), TRUE)
    if isinstance(value, Wide):
        return value
    if isinstance(value, Scalar):
        e = value.expr if value.expr.dtype == UINT64 else w.builder.resolve(cast(value.expr, INDEX))
        return Wide(e, TRUE)
    if -(2**63) <= value < 2**63:
        return Wide(index.of(value), TRUE)
    return Wide(const(value % 2**64, UINT64), TRUE if 0 <= value < 2**64 else FALSE)


def _long(w: Walker, value: Any) -> Long | None:
    if isinstance(value, Wide) and not value.rounded:
        return value.long
    if isinstance(value, Scalar | Wide):
        word = _widened(w, value).bits
        return digits.of_word(word, *w.ranges.bounds(word), is_large=word.dtype == UINT64)
    return digits.of_constant(value)


def outgrown(value: Any) -> Long | None:
    """The digits of a Wide that may well need them. Other Wides are cheaper to check."""
    long = value.long if type(value) is Wide else None
    return long if long and long.is_large else None


def _converted(w: Walker, value: Wide, dtype: DType) -> Wide:
    if value.bits.dtype == dtype:
        return value
    if w.ranges.within(value.bits, 0, 2**63 - 1):
        return Wide(_recast(value.bits, dtype), value.exact)
    fits = holds("greater_equal", cast(value.bits, INDEX), 0)
    return Wide(cast(value.bits, dtype), all_of(value.exact, fits))


def _recast(word: Expr, dtype: DType) -> Expr:
    was = is_op(word, "cast") and word.args[0].dtype == dtype
    return word.args[0] if was else cast(word, dtype)


def _aligned(w: Walker, a: Any, b: Any) -> tuple[Wide, Wide]:
    x, y = _widened(w, a), _widened(w, b)
    dtype = UINT64 if UINT64 in (x.bits.dtype, y.bits.dtype) else INDEX
    return _converted(w, x, dtype), _converted(w, y, dtype)


def of_word(w: Walker, word: Expr) -> Any:
    """The Python int that an int64 or a uint64 holds."""
    is_short = word.dtype == UINT64 and w.ranges.within(word)
    return scalar(_recast(word, INDEX) if is_short else word, int)


def _number(w: Walker, bits: Expr, exact: Expr = TRUE, long: Long | None = None) -> Any:
    if exact is not TRUE and long and (dtype := long.narrowest) and dtype in (INDEX, bits.dtype):
        bits, exact = cast(bits, dtype), TRUE
        w.ranges.note(bits, const(long.low, dtype), const(long.high, dtype))
    return of_word(w, bits) if exact is TRUE else Wide(bits, exact, long)


def _of_digits(w: Walker, long: Long) -> Any:
    dtype = INDEX if long.low < 0 else UINT64
    return _number(w, cast(long.word, dtype), FALSE if long.narrowest else long.fits(dtype), long)


def of_signed_word(word: Expr, is_negative: Expr) -> Wide:
    """What may be any int64 and any uint64, from its lowest bits and its sign."""
    long = digits.of_signed_word(word, is_negative)
    return Wide(word, negation(is_negative), long, has_either_sign=True)


def as_signed_word(w: Walker, value: Any) -> tuple[Expr, Expr]:
    """The inverse of `of_signed_word`, after a Check that 65 bits are enough."""
    if not (long := outgrown(value)):
        word = exactly(w, value)
        return cast(word, UINT64), holds("less", word, 0) if word.dtype == INDEX else FALSE
    above = digits.shifted_right(long, 64)
    if above.low < -1 or above.high > 0:
        w.insist(all_of(above.fits(INDEX), holds("equal", above.word, above.sign.expr)), TOO_BIG)
    return cast(value.bits, UINT64), long.is_negative


def exactly(w: Walker, value: Any, dtype: DType | None = None) -> Expr:
    """An int as an int64 or uint64, after a Check that it fits."""
    wide = _widened(w, value)
    wide = wide if dtype is None else _converted(w, wide, dtype)
    fits = wide.exact
    if (long := outgrown(value)) and fits is not (surely := long.fits(wide.bits.dtype)):
        fits = choose(fits, TRUE, surely)  # it may have left the word and come back
    if fits is FALSE:
        raise Unsupported(TOO_BIG)
    w.insist(fits, TOO_BIG)
    return wide.bits


def settled(w: Walker, value: Any) -> Any:
    """The value, but a Scalar in place of a Wide."""
    return scalar(exactly(w, value), int) if type(value) is Wide else value


def arithmetic(w: Walker, function: Any, a: Any, b: Any, *, unsigned: bool = False) -> Any:
    """`unsigned`: let the result be a uint64 if only that is sure to hold it."""
    name, overflows, normal_form = _ARITHMETIC[function]
    x, y = _aligned(w, a, b)
    exact = all_of(x.exact, y.exact)
    if exact is TRUE and x.bits.dtype == INDEX and _is_tame(function, x.bits, y.bits):
        result = normal_form(x.bits, y.bits)
        if _has_small_terms(function, x.bits, y.bits) and w.ranges.within(result):
            return scalar(result, int)
    bits = compute(name, x.bits, y.bits)
    long = digits.combined(function, _long(w, a), _long(w, b))
    if long and long.narrowest and (unsigned or any(map(_was_unsigned, (x.bits, y.bits)))):
        return _number(w, cast(bits, UINT64), FALSE, long)
    if long and long.low < 0 and bits.dtype == UINT64:
        if long.high < 2**63:
            return _of_digits(w, long)
        # `MASK - n` and `n - 1` are most often meant to stay unsigned.
        if function is operator.sub and type(a) is not int and not (type(b) is int and b == 1):
            return Wide(cast(bits, INDEX), long.fits(INDEX), long, has_either_sign=True)
    if bits.dtype == INDEX and w.ranges.fits_here(function, x.bits, y.bits):
        return _number(w, bits, exact, long)
    fits = negation(apply(overflows, (x.bits, y.bits), BOOL))
    return _number(w, bits, all_of(exact, fits), long)


def _was_unsigned(word: Expr) -> bool:
    return is_op(word, "cast") and word.args[0].dtype == UINT64


def _is_tame(function: Any, a: Expr, b: Expr) -> bool:
    """Whether multiplying out would keep the normal form short."""
    sizes = [len(tuple(index.terms_of(e))) for e in (a, b)]
    return (sizes[0] * sizes[1] if function is operator.mul else sum(sizes)) <= 32


def _has_small_terms(function: Any, a: Expr, b: Expr) -> bool:
    """The normal form wraps a constant that outgrows int64, which would hide an overflow."""
    x, y = (max((abs(c) for _, c in index.terms_of(e)), default=0) for e in (a, b))
    return bool((x * y if function is operator.mul else x + y) < 2**63)


def bitwise(w: Walker, function: Any, a: Any, b: Any) -> Any:
    x, y = _aligned(w, a, b)
    bits = compute(BITWISE[function], x.bits, y.bits)
    if function is operator.and_:
        for side in (y, x):
            if side.exact is TRUE and w.ranges.within(side.bits, 0, 2**64 - 1):
                return of_word(w, bits)
    long = digits.combined(function, _long(w, a), _long(w, b))
    return _number(w, bits, all_of(x.exact, y.exact), long)


def shift(w: Walker, function: Any, a: Any, b: Any) -> Any:
    count = exactly(w, b, INDEX)
    if not w.ranges.is_nonnegative(count):
        w.builder.check(index.at_least(count, 0), raising(ValueError, "negative shift count"))
    if function is operator.rshift:
        long = a.long if type(a) is Wide and type(b) is int else None
        if long and (long.is_large or (long.has_product and b >= 32)):
            return _of_digits(w, digits.shifted_right(long, b))
        value = exactly(w, a)
        return of_word(w, compute("right_shift", value, cast(count, value.dtype)))
    if type(b) is int and b <= 128:
        return arithmetic(w, operator.mul, a, 1 << b, unsigned=True)
    x = _widened(w, a)
    steps = cast(count, x.bits.dtype)
    bits = compute("left_shift", x.bits, steps)
    exact = all_of(x.exact, holds("equal", compute("right_shift", bits, steps), x.bits))
    return of_word(w, bits) if exact is TRUE else Wide(bits, exact, shifted=(a, count))


def divide(w: Walker, function: Any, a: Any, b: Any) -> Any:
    """`a // b` or `a % b`."""
    is_remainder = function is operator.mod
    if type(b) is int and b > 0 and b & (b - 1) == 0 and not _is_index(w, a):
        if not is_remainder:
            return shift(w, operator.rshift, a, b.bit_length() - 1)
        return bitwise(w, operator.and_, a, b - 1)
    b = settled(w, b)
    divisor = exactly(w, b)
    if _is_index(w, a) and _is_index(w, b) and w.builder.ensure(index.at_least(divisor, 1)):
        if not is_remainder:
            return scalar(index.quotient(exactly(w, a), divisor), int)
        w.ranges.note(rest := index.remainder(exactly(w, a), divisor), index.ZERO, divisor)
        return scalar(rest, int)
    w.expect(holds("not_equal", divisor, 0), function, 1, 0, error=ZeroDivisionError, protects=True)
    if (long := _long(w, a)) and _needs_long_division(w, function, a, b, long):
        return _long_division(w, function, a, b, long)
    x, y = (exactly(w, side) for side in _aligned(w, a, b))
    if is_remainder:
        rest = cast(compute("remainder", x, y), divisor.dtype)
        w.ranges.note(rest, const(0, rest.dtype), divisor)
        return of_word(w, rest)
    if x.dtype == INDEX and not (w.ranges.within(y, 0) or w.ranges.within(x, 1 - 2**63)):
        w.insist(any_of(holds("not_equal", x, -(2**63)), holds("not_equal", y, -1)), TOO_BIG)
    return of_word(w, compute("floor_divide", x, y))


def _needs_long_division(w: Walker, function: Any, a: Any, b: Any, long: Long) -> bool:
    """Whether the dividend may well not fit the divisor's word."""
    if _aligned(w, a, b)[0].exact is TRUE or (type(b) is int and b <= 0):
        return False
    if long.is_large or _widened(w, b).bits.dtype == UINT64:
        return True
    if function is operator.mod:
        return long.has_product or (type(b) is int and b > 2**61)
    return long.has_product and not (type(b) is int and b < 2**24)


def _long_division(w: Walker, function: Any, a: Any, b: Any, long: Long) -> Any:
    """One word's division serves whenever the dividend does fit."""
    x, y = _aligned(w, a, b)
    divisor, fits = exactly(w, b), all_of(x.exact, y.exact)
    low, high = w.ranges.bounds(divisor)
    if not w.ranges.is_nonnegative(divisor):
        w.insist(any_of(fits, holds("greater", divisor, 0)), TOO_BIG)
    if high > 2**32 and w.ranges.within(divisor, high=2**32):
        high = 2**32
    quotient, rest = digits.divided(long, cast(divisor, UINT64), max(low, 1), max(high, 1))
    if function is operator.mod:
        quick = cast(compute("remainder", x.bits, y.bits), divisor.dtype)
        rest = choose(fits, quick, cast(rest, divisor.dtype))
        w.ranges.note(rest, const(0, rest.dtype), divisor)
        return of_word(w, rest)
    if x.bits.dtype == INDEX:
        fits = all_of(fits, holds("not_equal", x.bits, -(2**63)))
    dtype = x.bits.dtype
    bits = choose(fits, compute("floor_divide", x.bits, y.bits), cast(quotient.word, dtype))
    if w.ranges.is_nonnegative(divisor):
        return _number(w, bits, choose(fits, TRUE, quotient.fits(dtype)), quotient)
    exact = choose(fits, TRUE, all_of(holds("greater", divisor, 0), quotient.fits(dtype)))
    return settled(w, _number(w, bits, exact))  # the digits know nothing of a negative divisor


def _is_index(w: Walker, value: Any) -> bool:
    """Whether sums and differences of a few such ints are sure to fit."""
    x = _widened(w, value)
    return x.exact is TRUE and x.bits.dtype == INDEX and w.ranges.within(x.bits, -(2**61), 2**61)


def power(w: Walker, a: Any, b: Any) -> Any:
    """`a ** b` for a `b` that is not negative."""
    if type(b) is int and b <= 64:
        result = 1
        for bit in f"{b:b}":
            result = arithmetic(w, operator.mul, result, result)
            result = arithmetic(w, operator.mul, result, a) if bit == "1" else result
        return result
    if type(a) is int and a == 2:
        return shift(w, operator.lshift, 1, b)
    base, exponent = exactly(w, a, INDEX), exactly(w, b, INDEX)
    if type(a) is int and a == -1:
        return scalar(index.sub(1, index.mul(2, compute("bitwise_and", exponent, 1))), int)
    size = compute("log2", compute("maximum", compute("absolute", cast(base, FLOAT)), 1))
    fits = holds("less", compute("multiply", size, cast(exponent, FLOAT)), 62.999)
    return _number(w, compute("power", base, index.maximum(exponent, 0)), fits)


def compare(w: Walker, function: Any, a: Any, b: Any) -> Expr:
    is_long = outgrown(a) or outgrown(b)
    if is_long and (gap := digits.combined(operator.sub, _long(w, a), _long(w, b))):
        return digits.compared(function, gap)
    for constant, other in ((a, b), (b, a)):
        if type(constant) is int and not -(2**63) <= constant < 2**64:
            exactly(w, other)
            answer = function(constant, 0) if constant is a else function(0, constant)
            return TRUE if answer else FALSE
    x, y = exactly(w, a), exactly(w, b)
    name = COMPARISONS[function]
    if x.dtype != y.dtype:
        negative = holds("less", x if x.dtype == INDEX else y, 0)
        if_negative = function(-1, 0) if x.dtype == INDEX else function(0, -1)
        unsigned = holds(name, cast(x, UINT64), cast(y, UINT64))
        return where(negative, const(if_negative, BOOL), unsigned)
    if x.dtype == INDEX and all(_is_index(w, Wide(e, TRUE)) for e in (x, y)):
        if function in (operator.lt, operator.gt):
            return index.less(x, y) if function is operator.lt else index.less(y, x)
        if function in (operator.le, operator.ge):
            return index.at_least(y, x) if function is operator.le else index.at_least(x, y)
        if all(w.builder.is_fixed(s) or s in w.builder.counters for s in x.free | y.free):
            return _equality(w, x, y, function is operator.eq)
    return holds(name, x, y)


def _equality(w: Walker, a: Expr, b: Expr, wanted: bool) -> Expr:
    """In the form that tells Facts the most: a counter that is not 0 is at least 1."""
    for low, high in ((a, b), (b, a)):
        if w.builder.prove(index.at_least(high, low)):
            return index.at_least(low, high) if wanted else index.less(low, high)
    return index.equal(a, b) if wanted else negation(index.equal(a, b))


def extreme(w: Walker, beats: Any, a: Any, b: Any) -> Any:
    """`min(a, b)` if `beats` is `operator.lt`, else `max(a, b)`."""
    if type(a) is type(b) is int:
        return b if beats(b, a) else a
    a, b = settled(w, a), settled(w, b)
    x, y = _aligned(w, a, b)
    if all_of(x.exact, y.exact) is not TRUE:
        wins = compare(w, beats, b, a)
        if wins in (TRUE, FALSE):
            return b if wins is TRUE else a
        # Of an int64 and a uint64, the lesser fits the one and the greater the other.
        dtype = INDEX if beats is operator.lt else UINT64
        return of_word(w, cast(where(wins, y.bits, x.bits), dtype))
    if not (_is_index(w, x) and _is_index(w, y)):
        return of_word(w, compute("minimum" if beats is operator.lt else "maximum", x.bits, y.bits))
    pick = index.minimum if beats is operator.lt else index.maximum
    return scalar(w.builder.simplify(pick(x.bits, y.bits)), int)


def picked(w: Walker, items: Sequence[Any], look_up: Callable[[Sequence[Any]], Expr]) -> Any:
    """One of these ints. `look_up` picks from NumPy numbers of one dtype."""
    words = [exactly(w, item) for item in items]
    is_signed = [word.dtype == INDEX and w.ranges.bounds(word)[0] < 0 for word in words]
    dtype = UINT64 if any(word.dtype == UINT64 for word in words) else INDEX
    found = look_up([scalar(cast(word, dtype)) for word in words])
    if dtype == UINT64 and any(is_signed):
        signs = (as_signed_word(w, item)[1] for item in items)
        return of_signed_word(found, look_up([*map(scalar, signs)]))
    w.ranges.note(found, *words)
    return scalar(found, int)


def absolute(w: Walker, a: Any) -> Any:
    if long := outgrown(a):
        return _of_digits(w, digits.absolute(long))
    x = exactly(w, a)
    if x.dtype == UINT64:
        return scalar(x, int)
    fits = TRUE if w.ranges.within(x, 1 - 2**63) else holds("not_equal", x, -(2**63))
    size = digits.of_word(cast(compute("absolute", x), UINT64), 0, 2**63)
    return _number(w, compute("absolute", x), fits, size)


def magnitude(word: Expr) -> Expr:
    """Of an int64 or a uint64, as a uint64."""
    return word if word.dtype == UINT64 else cast(compute("absolute", word), UINT64)


def bit_length(w: Walker, a: Any) -> Any:
    zeros = digits.leading_zeros(Term(magnitude(exactly(w, a)))).expr
    w.ranges.note(length := index.sub(64, cast(zeros, INDEX)), index.ZERO, index.of(64))
    return scalar(length, int)
