"""The table of operations that are written in line. The rest come from the math library.

A row maps the kinds of the first operand's dtype to a function of the builder and the operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from lower.cpu.emit import casts, complexes, floats, halves, integers, library
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import Number, Pair, Value, lanes_of, map_parts
from tracer.ir import ops
from tracer.ir.expr import DType
from tracer.ir.ops import Op

Rule: TypeAlias = Callable[..., Number]
Row: TypeAlias = dict[str, Rule]


def _given(function: Rule, *options: object) -> Rule:
    return lambda b, *operands: function(b, *options, *operands)


def _binary(name: str) -> Rule:
    return _given(Builder.binary, name)


def _intrinsic(name: str) -> Rule:
    return _given(Builder.intrinsic, name)


def _each_part(rule: Callable[..., Value]) -> Rule:
    return lambda b, *operands: map_parts(lambda *parts: rule(b, *parts), *operands)


def _joined(name: str, test: Callable[[Builder, Value], Value]) -> Rule:
    return lambda b, z: b.binary(name, test(b, z.real), test(b, z.imag))


def _squared(multiply: Rule) -> Rule:
    return lambda b, x: multiply(b, x, x)


def _always(answer: bool) -> Rule:
    return lambda b, x: b.compare("eq" if answer else "ne", x.like(0), 0)


def _unchanged(b: Builder, x: Number) -> Number:
    return x


def _logical(name: str) -> Row:
    return {"biufc": lambda b, x, y: b.binary(name, casts.truth(b, x), casts.truth(b, y))}


def _equality(relation: str, of_floats: str) -> Row:
    return {
        "biu": _given(Builder.compare, relation),
        "f": _given(Builder.compare, of_floats),
        "c": _given(complexes.compare, relation),
    }


def _ordering(relation: str) -> Row:
    return {
        "i": _given(Builder.compare, f"s{relation}"),
        "bu": _given(Builder.compare, f"u{relation}"),
        "f": _given(floats.ordered, relation),
        "c": _given(complexes.compare, relation),
    }


def _extreme(name: str, keeps_nan: bool) -> Row:
    side = "g" if name == "max" else "l"
    return {
        "b": _binary("or" if name == "max" else "and"),
        "i": _intrinsic(f"s{name}"),
        "u": _intrinsic(f"u{name}"),
        "f": _given(floats.extreme if keeps_nan else floats.extreme_number, f"{side}t"),
        "c": _given(complexes.extreme if keeps_nan else complexes.extreme_number, f"{side}e"),
    }


def _rounding(name: str) -> Row:
    return {"biu": _unchanged, "fc": _each_part(lambda b, x: floats.to_integral(b, name, x))}


def _division(name: str) -> Row:
    return {"i": _given(integers.divide, name, True), "u": _given(integers.divide, name, False)}


def _overflow(name: str) -> Row:
    return {
        "i": _given(integers.overflows, f"s{name}"),
        "u": _given(integers.overflows, f"u{name}"),
    }


def _scaling(numerator: float, denominator: float) -> Row:
    def scale(b: Builder, x: Value) -> Value:
        number = floats.LIMITS[x.kind].dtype.type
        return floats.multiply(b, x, x.like(float(number(numerator) / number(denominator))))

    return {"f": scale}


def _count_bits(b: Builder, x: Value) -> Value:
    return b.resize(b.intrinsic("ctpop", x), "i8")


_ROWS: dict[str, Row] = {
    "add": {"b": _binary("or"), "iu": _binary("add"), "fc": _each_part(floats.add)},
    "subtract": {"iu": _binary("sub"), "fc": _each_part(floats.subtract)},
    "multiply": {
        "b": _binary("and"),
        "iu": _binary("mul"),
        "f": floats.multiply,
        "c": complexes.multiply,
    },
    "square": {
        "iu": _squared(_binary("mul")),
        "f": _squared(floats.multiply),
        "c": _squared(complexes.multiply),
    },
    "divide": {"f": floats.divide, "c": complexes.divide},
    "reciprocal": {"f": lambda b, x: floats.divide(b, x.like(1), x), "c": complexes.reciprocal},
    "sqrt": {"f": _given(floats.exact, "sqrt")},
    "power": {"iu": integers.power},
    "floor_divide": _division("floor_divide"),
    "remainder": _division("remainder"),
    "fmod": _division("fmod"),
    "negative": {"iu": Builder.negate, "fc": _each_part(floats.negative)},
    "positive": {"iufc": _unchanged},
    "absolute": {"bu": _unchanged, "i": integers.absolute, "f": floats.absolute},
    "fabs": {"f": floats.absolute},
    "conjugate": {"iuf": _unchanged, "c": lambda b, z: Pair(z.real, floats.negative(b, z.imag))},
    "sign": {
        "i": lambda b, x: b.intrinsic("smax", b.intrinsic("smin", x, 1), -1),
        "u": lambda b, x: b.intrinsic("umin", x, 1),
        "f": floats.sign,
    },
    "signbit": {"f": floats.signbit},
    "copysign": {"f": floats.copysign},
    "heaviside": {"f": floats.heaviside},
    "maximum": _extreme("max", keeps_nan=True),
    "minimum": _extreme("min", keeps_nan=True),
    "fmax": _extreme("max", keeps_nan=False),
    "fmin": _extreme("min", keeps_nan=False),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "trunc": _rounding("trunc"),
    "rint": _rounding("rint"),
    "deg2rad": _scaling(np.pi, 180),
    "radians": _scaling(np.pi, 180),
    "rad2deg": _scaling(180, np.pi),
    "degrees": _scaling(180, np.pi),
    "equal": _equality("eq", "oeq"),
    "not_equal": _equality("ne", "une"),
    "less": _ordering("lt"),
    "less_equal": _ordering("le"),
    "greater": _ordering("gt"),
    "greater_equal": _ordering("ge"),
    "isnan": {"biu": _always(False), "f": floats.isnan, "c": complexes.isnan},
    "isinf": {"biu": _always(False), "f": floats.isinf, "c": _joined("or", floats.isinf)},
    "isfinite": {"biu": _always(True), "f": floats.isfinite, "c": _joined("and", floats.isfinite)},
    "logical_and": _logical("and"),
    "logical_or": _logical("or"),
    "logical_xor": _logical("xor"),
    "logical_not": {"biufc": lambda b, x: b.invert(casts.truth(b, x))},
    "bitwise_and": {"biu": _binary("and")},
    "bitwise_or": {"biu": _binary("or")},
    "bitwise_xor": {"biu": _binary("xor")},
    "invert": {"biu": Builder.invert},
    "left_shift": {"iu": _given(integers.shift, "shl")},
    "right_shift": {"i": _given(integers.shift, "ashr"), "u": _given(integers.shift, "lshr")},
    "bitwise_count": {"i": lambda b, x: _count_bits(b, integers.absolute(b, x)), "u": _count_bits},
    "where": {"b": lambda b, c, x, y: map_parts(lambda u, v: b.select(c, u, v), x, y)},
    "real": {"biuf": _unchanged, "c": lambda b, z: z.real},
    "imag": {"biuf": lambda b, x: x.like(0), "c": lambda b, z: z.imag},
    "complex": {"f": lambda b, real, imag: Pair(real, imag)},
    "add_overflows": _overflow("add"),
    "subtract_overflows": _overflow("sub"),
    "multiply_overflows": _overflow("mul"),
    "quotient": {"i": integers.quotient},
    "nonnegative": {"i": lambda b, x: b.compare("sge", x, 0)},
}
_RULES = {
    (name, kind): rule
    for name, row in _ROWS.items()
    for kinds, rule in row.items()
    for kind in kinds
}

# The rows whose result, computed in float32, may lie between two float16s.
_ROUNDED = {"add", "subtract", "multiply", "square", "divide", "reciprocal", "sqrt"}
_ROUNDED |= {"deg2rad", "radians", "rad2deg", "degrees"}
_FLOAT_DIVISIONS = {"floor_divide", "remainder", "fmod"}
# Each comparison's relation, and the same with its operands exchanged.
_RELATIONS = {
    "equal": ("eq", "eq"),
    "not_equal": ("ne", "ne"),
    "less": ("lt", "gt"),
    "less_equal": ("le", "ge"),
    "greater": ("gt", "lt"),
    "greater_equal": ("ge", "le"),
}


def operate(
    b: Builder, op: Op, operands: Sequence[Number], dtypes: Sequence[DType], dtype: DType
) -> Number:
    """`op(*operands)`, which is uniform if they all are."""
    lanes = max(map(lanes_of, operands))
    if lanes > 1:
        operands = [map_parts(lambda part: b.splat(part, lanes), x) for x in operands]
    with b.under(b.mask if lanes > 1 else None):
        return _operate(b, op, operands, dtypes, dtype)


def _operate(
    b: Builder, op: Op, operands: Sequence[Number], dtypes: Sequence[DType], dtype: DType
) -> Number:
    x, y, kind = operands[0], operands[-1], dtypes[0].kind
    if op is ops.CAST or op is ops.BITCAST:
        return (casts.cast if op is ops.CAST else casts.bitcast)(b, x, dtypes[0], dtype)
    if isinstance(x, Value) and isinstance(y, Value):
        if op.name in _RELATIONS and kind != dtypes[1].kind:
            relation, exchanged = _RELATIONS[op.name]
            if kind == "i":
                return integers.compare_mixed(b, relation, x, y)
            return integers.compare_mixed(b, exchanged, y, x)
        if op.name in _FLOAT_DIVISIONS and kind == "f":
            return library.float_division(b, op, x, y, dtype)
    rule = _RULES.get((op.name, kind))
    if rule is None:
        return library.call(b, op, operands, dtypes, dtype)
    result = rule(b, *operands)
    if dtype.char == "e" and op.name in _ROUNDED:
        return map_parts(lambda part: halves.rounded(b, part), result)
    return result
