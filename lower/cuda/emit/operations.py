"""The op table on a GPU: for each op, a rule for each kind of operand."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from lower.cuda.emit import complexes, floats, integers
from lower.cuda.emit.code import (
    F32,
    U32,
    U64,
    Number,
    Pair,
    Value,
    from_parts,
    part_dtype,
    parts_of,
    select,
    stored_dtype,
)
from lower.cuda.errors import NoCudaLowering
from tracer.ir import ops
from tracer.ir.expr import BOOL, DType
from tracer.ir.ops import Op

Rule: TypeAlias = Callable[..., Number]
Row: TypeAlias = dict[str, Rule]  # by NumPy's letters for kinds; "e" is float16 where it differs


def to_stored(x: Number, dtype: DType) -> tuple[Value, ...]:
    if isinstance(x, Pair):
        return x
    return (floats.half_bits(x) if dtype.char == "e" else x.to(stored_dtype(dtype)),)


def from_stored(parts: Sequence[Value], dtype: DType) -> Number:
    if dtype.char == "e":
        return floats.half_from_bits(parts[0])
    return from_parts([part.to(part_dtype(dtype)) for part in parts])


def _truth(x: Number) -> Value:
    return complexes.is_nonzero(x) if isinstance(x, Pair) else x.to(BOOL)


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


def _each_part(rule: Callable[..., Value]) -> Rule:
    return lambda *xs: from_parts([rule(*parts) for parts in zip(*map(parts_of, xs), strict=True)])


def _math(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.math(name, *others)


def _unchanged(x: Number) -> Number:
    return x


def _always(answer: bool) -> Rule:
    return lambda x: x.code.constant(answer, BOOL)


def _logical(join: Callable[[Value, Value], Value]) -> Row:
    return {"biufc": lambda x, y: join(_truth(x), _truth(y))}


def _relation(test: Callable[[Value, Value], Value], of_complex: Rule) -> Row:
    def of_integers(x: Value, y: Value) -> Value:
        if x.dtype.kind == y.dtype.kind:
            return test(x, y)
        # An int64 against a uint64: a negative one is the smaller.
        signed = x if x.dtype.kind == "i" else y
        if_negative = test(*[x.code.constant(v is not signed, U32) for v in (x, y)])
        return test(x.to(U64), y.to(U64)).unless(signed < 0, if_negative)

    return {"bf": test, "iu": of_integers, "c": of_complex}


def _extreme(greatest: bool, keeps_nan: bool) -> Row:
    return {
        "b": operator.or_ if greatest else operator.and_,
        "iu": lambda x, y: x.with_("larger" if greatest else "smaller", y),
        "f": partial(floats.extreme, greatest, keeps_nan),
        "c": partial(complexes.extreme, greatest, keeps_nan),
    }


def _scaling(numerator: float, denominator: float) -> Row:
    return {"f": lambda x: x * float(x.dtype.type(numerator) / x.dtype.type(denominator))}


_SAME_IN_LIBDEVICE = (
    "expm1 exp2 log2 log10 log1p hypot cbrt sin cos tan sinh cosh tanh copysign fabs"
)
_INVERSES = "sin cos tan sinh cosh tanh tan2"

_ROWS: dict[str, Row] = {
    **{name: {"f": _math(name)} for name in _SAME_IN_LIBDEVICE.split()},
    **{f"arc{name}": {"f": _math(f"a{name}")} for name in _INVERSES.split()},
    **{
        name: {"biu": _unchanged, "fc": _each_part(_math(name))}
        for name in ("floor", "ceil", "trunc", "rint")
    },
    "add": {"b": operator.or_, "iufc": _each_part(operator.add)},
    "subtract": {"iufc": _each_part(operator.sub)},
    "multiply": {"b": operator.and_, "iuf": operator.mul, "c": complexes.multiply},
    "square": {"iuf": lambda x: x * x, "c": lambda z: complexes.multiply(z, z)},
    "divide": {"f": operator.truediv, "c": complexes.divide},
    "reciprocal": {
        "iu": integers.reciprocal,
        "f": lambda x: x.like(1) / x,
        "c": complexes.reciprocal,
    },
    "sqrt": {"f": _math("sqrt"), "c": complexes.sqrt},
    "exp": {"f": _math("exp"), "c": complexes.exp},
    "log": {"f": _math("log"), "c": complexes.log},
    "power": {"iu": integers.power, "f": _math("pow")},
    "float_power": {"f": _math("pow")},
    "logaddexp": {"f": partial(floats.log_of_sum, False)},
    "logaddexp2": {"f": partial(floats.log_of_sum, True)},
    "floor_divide": {"iu": partial(integers.divide, "floor_divide"), "f": floats.floor_divide},
    "remainder": {"iu": partial(integers.divide, "remainder"), "f": floats.remainder},
    "fmod": {"iu": partial(integers.divide, "fmod"), "f": _math("fmod")},
    "gcd": {"iu": integers.gcd},
    "lcm": {"iu": integers.lcm},
    "negative": {"iufc": _each_part(operator.neg)},
    "positive": {"iufc": _unchanged},
    "absolute": {"biu": integers.absolute, "f": _math("fabs"), "c": complexes.absolute},
    "conjugate": {"iuf": _unchanged, "c": lambda z: Pair(z.real, -z.imag)},
    "sign": {
        "i": lambda x: x.with_("smaller", 1).with_("larger", -1),
        "u": lambda x: x.with_("smaller", 1),
        "f": floats.sign,
    },
    "signbit": {"f": lambda x: floats.bits_of(x) < 0},
    "heaviside": {"f": floats.heaviside},
    "nextafter": {"f": _math("nextafter"), "e": floats.half_nextafter},
    "spacing": {"f": floats.spacing, "e": floats.half_spacing},
    "ldexp": {"f": floats.ldexp},
    "maximum": _extreme(greatest=True, keeps_nan=True),
    "minimum": _extreme(greatest=False, keeps_nan=True),
    "fmax": _extreme(greatest=True, keeps_nan=False),
    "fmin": _extreme(greatest=False, keeps_nan=False),
    "deg2rad": _scaling(math.pi, 180),
    "radians": _scaling(math.pi, 180),
    "rad2deg": _scaling(180, math.pi),
    "degrees": _scaling(180, math.pi),
    "equal": _relation(Value.eq, complexes.equal),
    "not_equal": _relation(Value.ne, lambda x, y: ~complexes.equal(x, y)),
    "less": _relation(operator.lt, partial(complexes.less, False)),
    "less_equal": _relation(operator.le, partial(complexes.less, True)),
    "greater": _relation(operator.gt, lambda x, y: complexes.less(False, y, x)),
    "greater_equal": _relation(operator.ge, lambda x, y: complexes.less(True, y, x)),
    "isnan": {"biu": _always(False), "f": floats.isnan, "c": complexes.isnan},
    "isinf": {
        "biu": _always(False),
        "f": floats.isinf,
        "c": lambda z: floats.isinf(z.real) | floats.isinf(z.imag),
    },
    "isfinite": {
        "biu": _always(True),
        "f": floats.isfinite,
        "c": lambda z: floats.isfinite(z.real) & floats.isfinite(z.imag),
    },
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": {"biufc": lambda x: ~_truth(x)},
    "bitwise_and": {"biu": operator.and_},
    "bitwise_or": {"biu": operator.or_},
    "bitwise_xor": {"biu": operator.xor},
    "invert": {"biu": operator.invert},
    "left_shift": {"iu": integers.shift_left},
    "right_shift": {"iu": integers.shift_right},
    "bitwise_count": {"iu": integers.count_bits},
    "where": {"b": select},
    "real": {"biuf": _unchanged, "c": lambda z: z.real},
    "imag": {"biuf": lambda x: x.like(0), "c": lambda z: z.imag},
    "complex": {"f": Pair},
    "add_overflows": {"iu": integers.add_overflows},
    "subtract_overflows": {"iu": integers.subtract_overflows},
    "multiply_overflows": {"iu": integers.multiply_overflows},
    "quotient": {"i": integers.quotient},
    "nonnegative": {"i": lambda x: x >= 0},
}
RULES = {
    (name, kind): rule
    for name, row in _ROWS.items()
    for kinds, rule in row.items()
    for kind in kinds
}
# Given float16s, these give one without rounding.
_EXACT = {"where", "real", "negative", "absolute", "maximum", "minimum", "fmax", "fmin"}


def operate(op: Op, operands: Sequence[Number], first: DType, dtype: DType) -> Number:
    """`op(*operands)` as `dtype`, where the first operand is of the dtype `first`."""
    if op is ops.CAST:
        return _cast(operands[0], dtype)
    if op is ops.BITCAST:
        return _bitcast(operands[0], first, dtype)
    rule = RULES.get((op.name, "e" if first.char == "e" else first.kind))
    rule = rule or RULES.get((op.name, first.kind))
    if rule is None and op.function.__name__.startswith("libm_"):  # from the `math` module
        rule = _math(op.function.__name__.removeprefix("libm_"))
    if rule is None:
        raise NoCudaLowering(f"{op.function.__name__} of {first} has no GPU version")
    result = rule(*operands)
    if dtype.char == "e" and op.name not in _EXACT:
        return floats.rounded_to_half(parts_of(result)[0])
    return result
