"""Python's unbounded ints in 64 bits.

Arithmetic that provably fits is index arithmetic. Any other gives a Wide, which is checked for
overflow only when something needs more than its lowest bits.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tracer.endings import raising
from tracer.ir import index, ops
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
    const,
    is_op,
    negation,
    where,
)
from tracer.python.objects import Wide
from tracer.python.walker import Walker
from tracer.trace import Unsupported
from tracer.values import Scalar, scalar

UINT64: DType = np.dtype(np.uint64)
FLOAT: DType = np.dtype(np.float64)

_TOO_BIG = "a Python int that needs more than 64 bits"
_ARITHMETIC: dict[Any, tuple[str, ops.Op, Callable[[Expr, Expr], Expr]]] = {
    operator.add: ("add", ops.ADD_OVERFLOWS, index.add),
    operator.sub: ("subtract", ops.SUBTRACT_OVERFLOWS, index.sub),
    operator.mul: ("multiply", ops.MULTIPLY_OVERFLOWS, index.mul),
}
_BITWISE = {operator.and_: "bitwise_and", operator.or_: "bitwise_or", operator.xor: "bitwise_xor"}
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
    if isinstance(value, Wide):
        return value
    if isinstance(value, Scalar):
        e = value.expr
        return Wide(e if e.dtype == UINT64 else w.builder.resolve(cast(e, INDEX)), TRUE)
    if -(2**63) <= value < 2**63:
        return Wide(index.of(value), TRUE)
    return Wide(const(value % 2**64, UINT64), TRUE if 0 <= value < 2**64 else FALSE)


def _converted(w: Walker, value: Wide, dtype: DType) -> Wide:
    if value.bits.dtype == dtype:
        return value
    if w.ranges.within(value.bits, 0, 2**63 - 1):
        return Wide(cast(value.bits, dtype), value.exact)
    fits = holds("greater_equal", cast(value.bits, INDEX), 0)
    return Wide(cast(value.bits, dtype), all_of(value.exact, fits))


def _aligned(w: Walker, a: Any, b: Any) -> tuple[Wide, Wide]:
    x, y = _widened(w, a), _widened(w, b)
    dtype = UINT64 if UINT64 in (x.bits.dtype, y.bits.dtype) else INDEX
    return _converted(w, x, dtype), _converted(w, y, dtype)


def _number(bits: Expr, exact: Expr = TRUE) -> Any:
    return scalar(bits, int) if exact is TRUE else Wide(bits, exact)


def exactly(w: Walker, value: Any, dtype: DType | None = None) -> Expr:
    """An int as an int64 or uint64, after a Check that it fits."""
    wide = _widened(w, value)
    wide = wide if dtype is None else _converted(w, wide, dtype)
    if wide.exact is FALSE:
        raise Unsupported(_TOO_BIG)
    w.insist(wide.exact, _TOO_BIG)
    return wide.bits


def settled(w: Walker, value: Any) -> Any:
    """The value, but a Scalar in place of a Wide."""
    return scalar(exactly(w, value), int) if type(value) is Wide else value


def _exact_pair(w: Walker, a: Any, b: Any) -> tuple[Expr, Expr]:
    x, y = _aligned(w, a, b)
    return exactly(w, x), exactly(w, y)


def arithmetic(w: Walker, function: Any, a: Any, b: Any) -> Any:
    name, overflows, normal_form = _ARITHMETIC[function]
    x, y = _aligned(w, a, b)
    exact = all_of(x.exact, y.exact)
    if exact is TRUE and x.bits.dtype == INDEX and _is_tame(function, x.bits, y.bits):
        result = normal_form(x.bits, y.bits)
        if _has_small_terms(function, x.bits, y.bits) and w.ranges.within(result):
            return _number(result)
    fits = negation(apply(overflows, (x.bits, y.bits), BOOL))
    return _number(compute(name, x.bits, y.bits), all_of(exact, fits))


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
    bits = compute(_BITWISE[function], x.bits, y.bits)
    if function is operator.and_:
        for value, side in ((b, y), (a, x)):
            if side.exact is TRUE and w.ranges.within(side.bits, 0, 2**64 - 1):
                short = type(value) is int and value < 2**63
                return _number(cast(bits, INDEX if short else bits.dtype))
    return _number(bits, all_of(x.exact, y.exact))


def shift(w: Walker, function: Any, a: Any, b: Any) -> Any:
    count = exactly(w, b, INDEX)
    if not w.ranges.is_nonnegative(count):
        w.builder.check(index.at_least(count, 0), raising(ValueError, "negative shift count"))
    if function is operator.rshift:
        value = exactly(w, a)
        return _number(compute("right_shift", value, cast(count, value.dtype)))
    if type(b) is int and b < 63:
        return arithmetic(w, operator.mul, a, 1 << b)
    x = _widened(w, a)
    count = cast(count, x.bits.dtype)
    bits = compute("left_shift", x.bits, count)
    return _number(
        bits, all_of(x.exact, holds("equal", compute("right_shift", bits, count), x.bits))
    )


def divide(w: Walker, function: Any, a: Any, b: Any) -> Any:
    """`a // b` or `a % b`."""
    is_remainder = function is operator.mod
    is_mask = is_remainder and type(b) is int and 0 < b <= 2**64 and b & (b - 1) == 0
    if is_mask and not _is_index(w, a):
        return bitwise(w, operator.and_, a, b - 1)
    x, y = _exact_pair(w, a, b)
    if _is_index(w, a) and _is_index(w, b) and w.builder.ensure(index.at_least(y, 1)):
        if not is_remainder:
            return _number(index.quotient(x, y))
        w.ranges.note(rest := index.remainder(x, y), index.ZERO, y)
        return _number(rest)
    w.expect(holds("not_equal", y, 0), function, _number(x), _number(y), protects=True)
    if is_remainder:
        result = compute("remainder", x, y)
        return _number(cast(result, INDEX) if type(b) is int and b < 2**63 else result)
    fits: Expr = TRUE
    if x.dtype == INDEX and not (w.ranges.within(y, 0) or w.ranges.within(x, 1 - 2**63)):
        fits = any_of(holds("not_equal", x, -(2**63)), holds("not_equal", y, -1))
    return _number(compute("floor_divide", exactly(w, Wide(x, fits)), y))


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
        return _number(index.sub(1, index.mul(2, compute("bitwise_and", exponent, 1))))
    size = compute("log2", compute("maximum", compute("absolute", cast(base, FLOAT)), 1))
    fits = holds("less", compute("multiply", size, cast(exponent, FLOAT)), 62.999)
    return _number(compute("power", base, index.maximum(exponent, 0)), fits)


def compare(w: Walker, function: Any, a: Any, b: Any) -> Expr:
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
    if x.dtype == INDEX and _is_index(w, _number(x)) and _is_index(w, _number(y)):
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
    x, y = _exact_pair(w, a, b)
    if not (_is_index(w, _number(x)) and _is_index(w, _number(y))):
        return _number(compute("minimum" if beats is operator.lt else "maximum", x, y))
    return _number(
        w.builder.simplify((index.minimum if beats is operator.lt else index.maximum)(x, y))
    )


def absolute(w: Walker, a: Any) -> Any:
    x = exactly(w, a)
    if x.dtype == UINT64:
        return _number(x)
    fits = TRUE if w.ranges.within(x, 1 - 2**63) else holds("not_equal", x, -(2**63))
    return _number(compute("absolute", x), fits)


def fits_float(w: Walker, a: Any) -> Expr:
    """Whether an int converts to a float without rounding, by a test that errs towards False."""
    if type(a) is int:
        return TRUE if abs(a) < 2**1000 and float(a) == a else FALSE
    x = exactly(w, a)
    if w.ranges.within(x, -(2**53), 2**53):
        return TRUE
    return holds("less", compute("absolute", cast(x, FLOAT)), 2**53)
