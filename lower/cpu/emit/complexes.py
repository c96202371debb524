"""Complex arithmetic, in the same steps as NumPy's loops."""

from __future__ import annotations

from lower.cpu.emit import floats
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import Pair, Value


def select(b: Builder, condition: Value, x: Pair, y: Pair) -> Pair:
    return Pair(b.select(condition, x.real, y.real), b.select(condition, x.imag, y.imag))


def multiply(b: Builder, x: Pair, y: Pair) -> Pair:
    cross = floats.multiply(b, x.imag, y.imag), floats.multiply(b, x.imag, y.real)
    if b.unit.supports("fma"):  # NumPy fuses these wherever the CPU can
        real = floats.exact(b, "fma", x.real, y.real, floats.negative(b, cross[0]))
        return Pair(real, floats.exact(b, "fma", x.real, y.imag, cross[1]))
    real = floats.subtract(b, floats.multiply(b, x.real, y.real), cross[0])
    return Pair(real, floats.add(b, floats.multiply(b, x.real, y.imag), cross[1]))


def _swapped_unless(b: Builder, condition: Value, x: Value, y: Value) -> Pair:
    return select(b, condition, Pair(x, y), Pair(y, x))


def _is_wide(b: Builder, z: Pair) -> Value:
    """Whether the real part is the larger. As in NumPy, a NaN raises the invalid flag."""
    floats.raise_flag(b, "invalid", isnan(b, z))
    return floats.ordered(b, "ge", floats.absolute(b, z.real), floats.absolute(b, z.imag))


def divide(b: Builder, x: Pair, y: Pair) -> Pair:
    """Smith's method."""
    wide = _is_wide(b, y)
    large, small = _swapped_unless(b, wide, *y)
    first, second = _swapped_unless(b, wide, *x)
    nonzero = is_nonzero(b, y)
    with b.under(b.active(nonzero)):
        ratio = floats.divide(b, small, large)
        norm = floats.add(b, large, floats.multiply(b, small, ratio))
        scale = floats.divide(b, norm.like(1), norm)
        real = floats.add(b, first, floats.multiply(b, second, ratio))
        imag = floats.subtract(
            b, *_swapped_unless(b, wide, second, floats.multiply(b, first, ratio))
        )
        result = floats.multiply(b, real, scale), floats.multiply(b, imag, scale)
    variables = [b.variable(part.kind, part.lanes) for part in result]
    for variable, part in zip(variables, result, strict=True):
        b.store(variable, part)
    by_zero = b.active(b.invert(nonzero))
    with b.when(b.any(by_zero), rarely=True), b.under(by_zero):
        for variable, part, usual in zip(variables, x, result, strict=True):
            b.store(variable, b.select(by_zero, floats.divide(b, part, part.like(0)), usual))
    return Pair(*(b.load(variable, real.kind, real.lanes) for variable in variables))


def reciprocal(b: Builder, z: Pair) -> Pair:
    wide = _is_wide(b, z)
    large, small = _swapped_unless(b, wide, *z)
    ratio = floats.divide(b, small, large)
    norm = floats.add(b, large, floats.multiply(b, small, ratio))
    real, imag = _swapped_unless(b, wide, ratio.like(1), ratio)
    return Pair(floats.divide(b, real, norm), floats.divide(b, floats.negative(b, imag), norm))


def isnan(b: Builder, z: Pair) -> Value:
    return b.binary("or", floats.isnan(b, z.real), floats.isnan(b, z.imag))


def is_nonzero(b: Builder, z: Pair) -> Value:
    return b.binary("or", b.compare("une", z.real, 0), b.compare("une", z.imag, 0))


def compare(b: Builder, relation: str, x: Pair, y: Pair) -> Value:
    """By the real parts, and where those tie by the imaginary ones."""
    tie = b.compare("oeq", x.real, y.real)
    if relation in ("eq", "ne"):
        equal = b.binary("and", tie, b.compare("oeq", x.imag, y.imag))
        return equal if relation == "eq" else b.invert(equal)
    numbers = b.invert(isnan(b, Pair(x.imag, y.imag)))
    by_real = b.binary("and", floats.ordered(b, f"{relation[0]}t", x.real, y.real), numbers)
    return b.binary(
        "or", by_real, b.binary("and", tie, floats.ordered(b, relation, x.imag, y.imag))
    )


def extreme(b: Builder, relation: str, x: Pair, y: Pair) -> Pair:
    return select(b, b.binary("or", isnan(b, x), compare(b, relation, x, y)), x, y)


def extreme_number(b: Builder, relation: str, x: Pair, y: Pair) -> Pair:
    return select(b, b.binary("or", isnan(b, y), compare(b, relation, x, y)), x, y)
