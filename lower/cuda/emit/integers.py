"""Integer operations that take more than one instruction. All are defined for every operand."""

from __future__ import annotations

import numpy as np

from lower.cuda.emit.code import I32, I64, U32, U64, Value


def unsigned(x: Value) -> Value:
    return x.to(np.dtype(f"u{x.dtype.itemsize}"))


def _bits(x: Value) -> int:
    return 8 * x.dtype.itemsize


def absolute(x: Value) -> Value:
    return x.unless(x < 0, -x) if x.dtype.kind == "i" else x


def shift_left(x: Value, count: Value) -> Value:
    """A count that is negative or past the width shifts everything out."""
    return (x << (count & _bits(x) - 1)).where(unsigned(count) < _bits(x), 0)


def shift_right(x: Value, count: Value) -> Value:
    shifted = x >> unsigned(count).with_("smaller", _bits(x) - 1).to(x.dtype)
    return shifted if x.dtype.kind == "i" else shifted.where(count < _bits(x), 0)


def count_bits(x: Value) -> Value:
    size = unsigned(absolute(x))
    name, wide = ("popcll", I64) if x.dtype.itemsize == 8 else ("popc", I32)
    return x.code.library(name, I32, size.to(wide)).to(np.dtype("u1"))


def quotient(x: Value, y: Value) -> Value:
    """Signed and rounded down, with a divisor below 1 taken as 1."""
    y = y.with_("larger", 1) if y.constant is None else y.like(max(y.constant, 1))
    if y.constant is not None and y.constant.bit_count() == 1:
        shift: int = y.constant.bit_length() - 1
        return x >> shift
    sign = x >> _bits(x) - 1
    return (unsigned(x ^ sign) / unsigned(y)).to(x.dtype) ^ sign


def divide(name: str, x: Value, y: Value) -> Value:
    """`floor_divide`, `remainder` or `fmod`. Division by zero gives 0."""
    signed = x.dtype.kind == "i"
    if signed and name != "fmod" and (y.constant or 0) > 0:
        whole = quotient(x, y)
        return whole if name == "floor_divide" else x - whole * y
    whole = (unsigned(absolute(x)) / unsigned(absolute(y)).with_("larger", 1)).to(x.dtype)
    if signed:
        signs_differ = (x ^ y) < 0
        whole = whole.unless(signs_differ, -whole)
        if name != "fmod":
            whole = whole - (signs_differ & x.ne(whole * y)).to(x.dtype)
    return (whole if name == "floor_divide" else x - whole * y).where(y.ne(0), 0)


def power(base: Value, exponent: Value) -> Value:
    """The exponent is read as unsigned: a Check has already refused a negative one."""
    code, exponent = base.code, unsigned(exponent)
    if exponent.constant is not None:
        result = base.like(1)
        for digit in f"{exponent.constant:b}":
            result = result * result * base if digit == "1" else result * result
        return result
    variables = [code.variable(start) for start in (base.like(1), base, exponent)]
    with code.block(f"while {code.text('ne', variables[2], exponent.like(0))}"):
        result, square, rest = map(code.current, variables)
        steps = result.unless((rest & 1).ne(0), result * square), square * square, rest >> 1
        for variable, value in zip(variables, steps, strict=True):
            code.assign(variable, value)
    return code.current(variables[0])


def _unsigned_gcd(x: Value, y: Value) -> Value:
    code = x.code
    first, second = code.variable(x), code.variable(y)
    with code.block(f"while {code.text('ne', second, y.like(0))}"):
        a, b = code.current(first), code.current(second)
        code.assign(first, b)
        code.assign(second, a - a / b * b)
    return code.current(first)


def gcd(x: Value, y: Value) -> Value:
    return _unsigned_gcd(unsigned(absolute(x)), unsigned(absolute(y))).to(x.dtype)


def lcm(x: Value, y: Value) -> Value:
    a, b = unsigned(absolute(x)), unsigned(absolute(y))
    return (a / _unsigned_gcd(a, b).with_("larger", 1) * b).to(x.dtype)


def reciprocal(x: Value) -> Value:
    """NumPy divides in floating point, so that of 0 is what an infinity converts to."""
    with np.errstate(all="ignore"):
        of_zero = int(np.reciprocal(x.dtype.type(0)))
    return x.where(absolute(x).eq(1), 0).unless(x.eq(0), of_zero)


def add_overflows(x: Value, y: Value) -> Value:
    total = x + y
    return ((total ^ x) & (total ^ y)) < 0 if x.dtype.kind == "i" else total < x


def subtract_overflows(x: Value, y: Value) -> Value:
    return ((x ^ y) & (x ^ (x - y))) < 0 if x.dtype.kind == "i" else x < y


def multiply_overflows(x: Value, y: Value) -> Value:
    signed = x.dtype.kind == "i"
    if x.dtype.itemsize < 8:
        wide = (I64 if signed else U64) if x.dtype.itemsize == 4 else (I32 if signed else U32)
        return (x.to(wide) * y.to(wide)).ne((x * y).to(wide))
    high = x.code.library("mul64hi" if signed else "umul64hi", I64, x.to(I64), y.to(I64))
    return high.ne((x * y) >> 63 if signed else 0)
