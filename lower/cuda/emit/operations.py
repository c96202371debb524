"""The primitive ops on a GPU, with a rule for each kind of operand. Others have an expansion."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from lower.cuda.emit import floats, integers
from lower.cuda.emit.code import (
    F32,
    U32,
    U64,
    Number,
    Pair,
    Value,
    from_parts,
    literal,
    part_dtype,
    parts_of,
    select,
    stored_dtype,
)
from lower.errors import NoCudaLowering
from tracer.ir import ops
from tracer.ir.expansions import by_kind, expand, operand_kind
from tracer.ir.expr import BOOL, INDEX, DType
from tracer.ir.ops import Op

Rule: TypeAlias = Callable[..., Number]
Row: TypeAlias = dict[str, Rule]  # by NumPy's letters for kinds


def to_stored(x: Number, dtype: DType) -> tuple[Value, ...]:
    if isinstance(x, Pair):
        return x
    return (floats.half_bits(x) if dtype.char == "e" else x.to(stored_dtype(dtype)),)


def from_stored(parts: Sequence[Value], dtype: DType) -> Number:
    if dtype.char == "e":
        return floats.half_from_bits(parts[0])
    return from_parts([part.to(part_dtype(dtype)) for part in parts])


def _truth(x: Number) -> Value:
    return x.real.ne(0) | x.imag.ne(0) if isinstance(x, Pair) else x.to(BOOL)


def _cast(x: Number, goal: DType) -> Number:
    if goal.kind == "b":
        return _truth(x)
    real, *imag = parts_of(x)
    part = part_dtype(goal)
    if goal.kind == "c":
        return Pair(real.to(part), imag[0].to(part) if imag else real.code.constant(0, part))
    if goal.char == "e":
        return floats.rounded_to_half(real if real.dtype.kind == "f" else real.to(F32))
    if real.dtype.kind == "f" and goal.kind != "f":
        return floats.to_integer(real, part)
    return real.to(part)


def _bitcast(x: Number, source: DType, goal: DType) -> Number:
    parts = list(to_stored(x, source))
    if source.kind == "c" and goal.kind != "c":
        low, high = (part.bits_as(U32).to(U64) for part in parts)
        parts = [low | high << 32]
    elif goal.kind == "c" and source.kind != "c":
        whole = parts[0].bits_as(U64)
        parts = [whole.to(U32), (whole >> 32).to(U32)]
    return from_stored([part.bits_as(stored_dtype(goal)) for part in parts], goal)


def _math(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.math(name, *others)


_SAME_IN_LIBDEVICE = """sqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p fmod copysign nextafter
    sin cos tan sinh cosh tanh floor ceil trunc rint"""
_INVERSES = "sin cos tan sinh cosh tanh tan2"

_ROWS: dict[str, Row] = {
    **{name: {"f": _math(name)} for name in _SAME_IN_LIBDEVICE.split()},
    **{f"arc{name}": {"f": _math(f"a{name}")} for name in _INVERSES.split()},
    "add": {"iuf": operator.add},
    "subtract": {"iuf": operator.sub},
    "multiply": {"iuf": operator.mul},
    "multiply_add": {"f": _math("fma")},
    "divide": {"f": operator.truediv},
    "floor_divide": {"u": lambda x, y: (x / y.with_("larger", 1)).where(y.ne(0), 0)},
    "power": {"iu": integers.power, "f": _math("pow")},
    "gcd": {"u": integers.gcd},
    "negative": {"iuf": operator.neg},
    "absolute": {"f": _math("fabs")},
    "ldexp": {"f": floats.ldexp},
    "maximum": {"iu": lambda x, y: x.with_("larger", y)},
    "minimum": {"iu": lambda x, y: x.with_("smaller", y)},
    "equal": {"biuf": Value.eq},
    "not_equal": {"biuf": Value.ne},
    "less": {"biuf": operator.lt},
    "less_equal": {"biuf": operator.le},
    "greater": {"biuf": operator.gt},
    "greater_equal": {"biuf": operator.ge},
    "bitwise_and": {"biu": operator.and_},
    "bitwise_or": {"biu": operator.or_},
    "bitwise_xor": {"biu": operator.xor},
    "invert": {"biu": operator.invert},
    "left_shift": {"iu": integers.shift_left},
    "right_shift": {"iu": integers.shift_right},
    "bitwise_count": {"u": integers.count_bits},
    "where": {"b": select},
    "real": {"c": lambda z: z.real},
    "imag": {"c": lambda z: z.imag},
    "complex": {"f": Pair},
    "multiply_overflows": {"iu": integers.multiply_overflows},
    "quotient": {"i": integers.quotient},
    "nonnegative": {"i": lambda x: x >= 0},
}
_RULES = by_kind(_ROWS)


def operate(op: Op, operands: Sequence[Number], dtypes: Sequence[DType], dtype: DType) -> Number:
    """`op(*operands)` as `dtype`."""
    if op is ops.CAST:
        return _cast(operands[0], dtype)
    if op is ops.BITCAST:
        return _bitcast(operands[0], dtypes[0], dtype)
    called = op.ufunc.__name__ if op.ufunc else op.name
    constants = ([part.constant for part in parts_of(x)] for x in operands)
    if rule := _RULES.get((op.name, operand_kind(op, dtypes))):
        result = rule(*operands)
    elif called.startswith("libm_"):  # from the `math` module
        result = _math(called.removeprefix("libm_"))(*operands)
    elif expansion := expand(op, dtypes, constants):
        # A position may be held in 32 bits.
        wide = [_cast(x, d) if d == INDEX else x for x, d in zip(operands, dtypes, strict=True)]
        result = expansion.compute(wide, partial(literal, parts_of(wide[0])[0].code), operate)
    else:
        raise NoCudaLowering(f"{called} of {dtypes[0]} has no GPU version")
    if dtype.char == "e" and not op.exact:
        return floats.rounded_to_half(parts_of(result)[0])
    return result
