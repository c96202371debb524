"""Integer operations that take more than one instruction. All are defined for every operand."""

from __future__ import annotations

import numpy as np

from lower.cuda.emit.code import I32, I64, U32, U64, Value


def unsigned(x: Value) -> Value:
    return x.to(np.dtype(f"u{x.dtype.itemsize}"))


def _bits(x: Value) -> int:
    return 8 * x.dtype.itemsize


def shift_left(x: Value, count: Value) -> Value:
    """A count that is negative or past the width shifts everything out."""
    return (x << (count & _bits(x) - 1)).where(unsigned(count) < _bits(x), 0)


def shift_right(x: Value, count: Value) -> Value:
    shifted = x >> unsigned(count).with_("smaller", _bits(x) - 1).to(x.dtype)
    return shifted if x.dtype.kind == "i" else shifted.where(count < _bits(x), 0)


def count_bits(x: Value) -> Value:
    name, wide = ("popcll", I64) if x.dtype.itemsize == 8 else ("popc", I32)
    return x.code.library(name, I32, x.to(wide)).to(np.dtype("u1"))


def quotient(x: Value, y: Value) -> Value:
    """Signed and rounded down, with a divisor below 1 taken as 1."""
    y = y.with_("larger", 1) if y.constant is None else y.like(max(y.constant, 1))
    if y.constant is not None and y.constant.bit_count() == 1:
        shift: int = y.constant.bit_length() - 1
        return x >> shift
    sign = x >> _bits(x) - 1
    return (unsigned(x ^ sign) / unsigned(y)).to(x.dtype) ^ sign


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


def gcd(x: Value, y: Value) -> Value:
    code = x.code
    first, second = code.variable(x), code.variable(y)
    with code.block(f"while {code.text('ne', second, y.like(0))}"):
        a, b = code.current(first), code.current(second)
        code.assign(first, b)
        code.assign(second, a - a / b * b)
    return code.current(first)


def multiply_overflows(x: Value, y: Value) -> Value:
    signed = x.dtype.kind == "i"
    if x.dtype.itemsize < 8:
        wide = (I64 if signed else U64) if x.dtype.itemsize == 4 else (I32 if signed else U32)
        return (x.to(wide) * y.to(wide)).ne((x * y).to(wide))
    high = x.code.library("mul64hi" if signed else "umul64hi", I64, x.to(I64), y.to(I64))
    return high.ne((x * y) >> 63 if signed else 0)
