"""Arithmetic among Python's own numbers, which raise where NumPy's would warn."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from tracer.arrays.values.elements import complex_parts, complex_product
from tracer.arrays.values.scalars import PYTHON_DTYPES, Scalar, expr_of, scalar
from tracer.ir import index, ops
from tracer.ir.expansions.digits import UINT64
from tracer.ir.expr import (
    BOOL,
    INDEX,
    TRUE,
    DType,
    Expr,
    all_of,
    any_of,
    apply,
    cast,
    const,
    negation,
    where,
)
from tracer.ir.program import Extern, Operand
from tracer.python import draws
from tracer.python.control import branches
from tracer.python.numbers import integers, rounding
from tracer.python.numbers.integers import COMPARISONS, FLOAT, compute, holds, settled
from tracer.python.state.objects import Wide, real_type
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

COMPLEX: DType = np.dtype(np.complex128)
_MAX_CONSTANT_BITS = 100_000
_MAX_PRODUCT_POWER = 100  # CPython multiplies out a complex power up to this

_RANKS = {bool: 0, int: 1, float: 2, complex: 3}
_LOGICAL = {operator.and_: "logical_and", operator.or_: "logical_or", operator.xor: "logical_xor"}
_INTEGER = {
    **dict.fromkeys((operator.add, operator.sub, operator.mul), integers.arithmetic),
    **dict.fromkeys(_LOGICAL, integers.bitwise),
    **dict.fromkeys((operator.lshift, operator.rshift), integers.shift),
    **dict.fromkeys((operator.floordiv, operator.mod), integers.divide),
}
_INEXACT = {operator.add: "add", operator.sub: "subtract", operator.mul: "multiply"}
MIRRORED: dict[Any, Any] = {
    **{operator.lt: operator.gt, operator.le: operator.ge, operator.eq: operator.eq},
    **{operator.gt: operator.lt, operator.ge: operator.le, operator.ne: operator.ne},
}
_DIVISIONS = {
    operator.truediv: "divide",
    operator.floordiv: "floor_divide",
    operator.mod: "remainder",
}


def is_python_number(value: Any) -> bool:
    kind = type(value)
    return kind in _RANKS or kind is Wide or (kind is Scalar and value.type in _RANKS)


def binary(w: Walker, function: Any, a: Any, b: Any) -> Any:
    if type(a) in _RANKS and type(b) in _RANKS:
        if function in (operator.pow, operator.lshift) and type(a) is type(b) is int:
            growth = a.bit_length() - 1 if function is operator.pow else 1
            if growth * b > _MAX_CONSTANT_BITS:
                raise Unsupported(integers.TOO_BIG)
        return w.compute(function, a, b)
    if function is divmod:
        return binary(w, operator.floordiv, a, b), binary(w, operator.mod, a, b)
    kinds = real_type(a), real_type(b)
    w.compute(function, kinds[0](1), kinds[1](1))  # a TypeError depends on the types alone
    kind = max(kinds, key=_RANKS.__getitem__)
    if kind is bool and function in _LOGICAL:
        return scalar(holds(_LOGICAL[function], expr_of(a), expr_of(b)), bool)
    if kind in (bool, int):
        a, b = (int(x) if type(x) is bool else x for x in (a, b))
        return _on_integers(w, function, a, b)
    if function in COMPARISONS and int in kinds:
        return scalar(_compare_with_int(w, function, a, b), bool)
    a, b = (to_float(w, value) if type(value) is Wide else value for value in (a, b))
    x, y = (as_inexact(w, value, PYTHON_DTYPES[kind]) for value in (a, b))
    if kind is complex and function is operator.mul:
        return result(w, complex_product(x, y), kind)
    if function in _INEXACT:
        return result(w, compute(_INEXACT[function], x, y), kind)
    if function in _DIVISIONS:
        w.expect(holds("not_equal", y, 0), function, a, b, error=ZeroDivisionError)
        if kind is complex:
            return result(w, _complex_quotient(x, y), kind)
        return result(w, compute(_DIVISIONS[function], x, y), kind)
    if function is operator.pow:
        return result(w, _power(w, a, b, x, y), kind)
    return scalar(holds(COMPARISONS[function], x, y), bool)


def _compare_with_int(w: Walker, function: Any, a: Any, b: Any) -> Expr:
    if real_type(a) is not int:
        function, a, b = MIRRORED[function], b, a
    if real_type(b) is float:
        return rounding.compare(w, function, a, expr_of(b))
    real, imag = complex_parts(expr_of(b))
    same = all_of(rounding.compare(w, operator.eq, a, real), holds("equal", imag, 0))
    return same if function is operator.eq else negation(same)


def result(w: Walker, e: Expr, kind: type) -> Any:
    """Inside np.errstate it is computed at once, so that its errors are ignored."""
    w.builder.pythons.add(e)
    return scalar(w.builder.let(e, always=bool(w.builder.quiet)), kind)


def _on_integers(w: Walker, function: Any, a: Any, b: Any) -> Any:
    if function in _INTEGER:
        return _INTEGER[function](w, function, a, b)
    if function in COMPARISONS:
        return scalar(integers.compare(w, function, a, b), bool)
    if function is operator.pow:
        b = settled(w, b)
        whole = TRUE if type(b) is int and b >= 0 else integers.compare(w, operator.ge, b, 0)
        return branches.fork(
            w,
            branches.specialised(w, whole),
            lambda: integers.power(w, a, b),
            lambda: binary(w, function, to_float(w, a), b),
        )
    return scalar(rounding.quotient(w, a, b), float)


def _power(w: Walker, a: Any, b: Any, x: Expr, y: Expr) -> Expr:
    if x.dtype == COMPLEX and type(b) in (int, float) and b in range(_MAX_PRODUCT_POWER + 1):
        power = _complex_power(x, int(b))
    elif type(b) in (int, float) and b == 2:
        power = compute("multiply", x, x)
    else:
        power = rounded_as_needed(w, "pow", ops.OPS["power"], x, y)
    is_whole = real_type(b) in (bool, int) or (type(b) is float and b.is_integer())
    if x.dtype == FLOAT and (is_whole or (type(a) in _RANKS and a >= 0)):
        if w.builder.handlers:
            is_pole = all_of(holds("equal", x, 0), holds("less", y, 0), holds("isfinite", y))
            w.expect(negation(is_pole), operator.pow, a, b, error=ZeroDivisionError)
        w.expect(stays_finite(power, x, y), operator.pow, a, b, error=OverflowError)
    else:
        w.insist(stays_finite(power, x, y), "a power that is complex or not finite", protects=False)
    return power


def rounded_as_needed(w: Walker, name: str, op: ops.Op, *operands: Expr) -> Expr:
    """A function of `math`. In a random draw it must have Python's very bits."""
    if not draws.is_walked(w.scope.call.home.value) or name in ("sqrt", "fabs"):
        return apply(op, operands, operands[0].dtype)
    from tracer.ir.routines.libm import ROWS

    if name not in ROWS or operands[0].dtype != FLOAT:
        raise Unsupported(f"{name} in a random draw")
    value = w.builder.allocate(name, FLOAT)
    w.builder.emit(Extern(ROWS[name], (Operand(value, index.ZERO, (), ()), *operands)))
    return w.builder.load(value)


def _complex_power(z: Expr, exponent: int) -> Expr:
    """By the same products as CPython."""
    power: Expr = const(1, COMPLEX)
    for bit in reversed(f"{exponent:b}"):
        power = complex_product(power, z) if bit == "1" else power
        z = complex_product(z, z)
    return power


def _complex_quotient(x: Expr, y: Expr) -> Expr:
    """Smith's method. CPython divides where NumPy multiplies by a reciprocal."""
    (a, b), (c, d) = complex_parts(x), complex_parts(y)
    wide = holds("greater_equal", compute("absolute", c), compute("absolute", d))

    def ordered(p: Expr, q: Expr) -> tuple[Expr, Expr]:
        return where(wide, p, q), where(wide, q, p)

    (large, small), (first, second) = ordered(c, d), ordered(a, b)
    ratio = compute("divide", small, large)
    norm = compute("add", large, compute("multiply", small, ratio))
    real = compute("add", first, compute("multiply", second, ratio))
    imag = compute("subtract", *ordered(second, compute("multiply", first, ratio)))
    return apply(ops.COMPLEX, [compute("divide", part, norm) for part in (real, imag)], COMPLEX)


def stays_finite(value: Expr, *operands: Expr) -> Expr:
    """Python raises if finite operands give an infinity or a NaN."""
    finite = all_of(*(holds("isfinite", x) for x in operands))
    return any_of(holds("isfinite", value), negation(finite))


def unary(w: Walker, function: Any, a: Any) -> Any:
    if type(a) in _RANKS:
        return w.compute(function, a)
    kind = real_type(a)
    if kind in (bool, int):
        if function is operator.abs:
            return integers.absolute(w, a)
        if function is operator.pos:
            return integers.arithmetic(w, operator.add, a, 0)
        return integers.arithmetic(w, operator.sub, -1 if function is operator.invert else 0, a)
    w.compute(function, kind(1))
    if function is operator.abs:
        size = apply(ops.OPS["absolute"], (a.expr,), FLOAT)
        if kind is complex:
            w.expect(stays_finite(size, a.expr), abs, a, error=OverflowError)
        return scalar(size, float)
    return a if function is operator.pos else scalar(compute("negative", a.expr), kind)


def truth(w: Walker, a: Any) -> Expr:
    if type(a) in _RANKS:
        return const(bool(a), BOOL)
    if real_type(a) is int:
        return integers.compare(w, operator.ne, a, 0)
    return a.expr if a.type is bool else holds("not_equal", a.expr, 0)


def as_inexact(w: Walker, number: Any, dtype: DType = FLOAT) -> Expr:
    """A Python or NumPy number, converted as by `float` or `complex`."""
    if type(number) is Wide:
        return cast(rounding.to_float(w, number), dtype)
    if isinstance(number, Scalar):
        return cast(number.expr, dtype)
    return const(w.compute(float if dtype == FLOAT else complex, number), dtype)


def to_float(w: Walker, number: Any) -> Any:
    if issubclass(real_type(number), complex | np.complexfloating):
        raise Unsupported("a complex number where a real one is expected")
    return scalar(as_inexact(w, number), float)


def for_dtype(w: Walker, number: Any, dtype: DType) -> Any:
    """A Wide in the form that NumPy is about to give it. Anything else stays as it is."""
    if type(number) is not Wide:
        return number
    if dtype.kind in "fc":
        return to_float(w, number)
    if dtype.kind == "b":
        return scalar(truth(w, number), bool)
    return scalar(integers.exactly(w, number, UINT64 if dtype == UINT64 else INDEX), int)


def to_int(w: Walker, number: Any, op: str | None = None) -> Any:
    """`int(number)`, after `op` has rounded it if it is a float."""
    if issubclass(real_type(number), complex | np.complexfloating):
        raise Unsupported("a complex number where a real one is expected")
    if real_type(number) is int:
        return number
    e = expr_of(number)
    if e.dtype.kind != "f":
        return integers.of_word(w, e if e.dtype == UINT64 else cast(e, INDEX))
    if not isinstance(number, Scalar):
        return w.compute(int, ops.OPS[op].function(number) if op else number)
    return rounding.to_int(w, cast(e, FLOAT), op)
