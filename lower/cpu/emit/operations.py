"""The table of primitive operations. Others have an expansion, or come from the math library.

A row maps the kinds of the first operand's dtype to a function of the builder and the operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from typing import TypeAlias

from lower.cpu.emit import casts, floats, halves, integers, library
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import (
    Number,
    Pair,
    Value,
    from_parts,
    lanes_of,
    literal,
    map_parts,
    parts_of,
)
from tracer.ir import ops
from tracer.ir.expansions import by_kind, expand, operand_kind
from tracer.ir.expr import BOOL, Apply, DType
from tracer.ir.ops import Op
from tracer.ir.rewrite import postorder

Rule: TypeAlias = Callable[..., Number]
Row: TypeAlias = dict[str, Rule]


def _given(function: Rule, *options: object) -> Rule:
    return lambda b, *operands: function(b, *options, *operands)


def _binary(name: str) -> Rule:
    return _given(Builder.binary, name)


def _intrinsic(name: str) -> Rule:
    return _given(Builder.intrinsic, name)


def _equality(relation: str, of_floats: str) -> Row:
    return {"biu": _given(Builder.compare, relation), "f": _given(Builder.compare, of_floats)}


def _ordering(relation: str) -> Row:
    return {
        "i": _given(Builder.compare, f"s{relation}"),
        "bu": _given(Builder.compare, f"u{relation}"),
        "f": _given(floats.ordered, relation),
    }


def _division(name: str) -> Row:
    return {"i": _given(integers.divide, name, True), "u": _given(integers.divide, name, False)}


def _overflow(name: str) -> Row:
    return {
        "i": _given(integers.overflows, f"s{name}"),
        "u": _given(integers.overflows, f"u{name}"),
    }


_ROWS: dict[str, Row] = {
    "add": {"iu": _binary("add"), "f": floats.add},
    "subtract": {"iu": _binary("sub"), "f": floats.subtract},
    "multiply": {"iu": _binary("mul"), "f": floats.multiply},
    "multiply_add": {"f": floats.multiply_add},
    "divide": {"f": floats.divide},
    "sqrt": {"f": _given(floats.exact, "sqrt")},
    "power": {"iu": integers.power},
    **{name: _division(name) for name in ("floor_divide", "remainder", "fmod")},
    "negative": {"iu": Builder.negate, "f": floats.negative},
    "absolute": {"i": integers.absolute, "f": floats.absolute},
    "copysign": {"f": floats.copysign},
    "maximum": {"i": _intrinsic("smax"), "u": _intrinsic("umax")},
    "minimum": {"i": _intrinsic("smin"), "u": _intrinsic("umin")},
    **{
        name: {"f": _given(floats.to_integral, name)} for name in ("floor", "ceil", "trunc", "rint")
    },
    "equal": _equality("eq", "oeq"),
    "not_equal": _equality("ne", "une"),
    "less": _ordering("lt"),
    "less_equal": _ordering("le"),
    "greater": _ordering("gt"),
    "greater_equal": _ordering("ge"),
    "bitwise_and": {"biu": _binary("and")},
    "bitwise_or": {"biu": _binary("or")},
    "bitwise_xor": {"biu": _binary("xor")},
    "invert": {"biu": Builder.invert},
    "left_shift": {"iu": _given(integers.shift, "shl")},
    "right_shift": {"i": _given(integers.shift, "ashr"), "u": _given(integers.shift, "lshr")},
    "bitwise_count": {"u": lambda b, x: b.resize(b.intrinsic("ctpop", x), "i8")},
    "where": {"b": lambda b, c, x, y: map_parts(partial(b.select, c), x, y)},
    "usually": {"b": lambda b, c: b.invert(b.any(b.active(b.invert(c))))},
    "real": {"c": lambda b, z: z.real},
    "imag": {"c": lambda b, z: z.imag},
    "complex": {"f": lambda b, real, imag: Pair(real, imag)},
    "add_overflows": _overflow("add"),
    "subtract_overflows": _overflow("sub"),
    "multiply_overflows": _overflow("mul"),
    "quotient": {"i": integers.quotient},
    "nonnegative": {"i": lambda b, x: b.compare("sge", x, 0)},
}
_RULES = by_kind(_ROWS)


@cache
def is_in_line(op: Op, *dtypes: DType) -> bool:
    """Whether it comes down to rules of this table, and so calls no routine."""
    if op in (ops.CAST, ops.BITCAST) or (op.name, operand_kind(op, dtypes)) in _RULES:
        return True
    expansion = expand(op, dtypes, emulate=False)
    steps = [e for e in postorder([expansion.result] if expansion else []) if isinstance(e, Apply)]
    return bool(expansion) and all(is_in_line(e.op, *[a.dtype for a in e.args]) for e in steps)


def operate(
    b: Builder, op: Op, operands: Sequence[Number], dtypes: Sequence[DType], dtype: DType
) -> Number:
    """`op(*operands)`, which is uniform if they all are."""
    widths = {*map(lanes_of, operands)}
    lanes = max(widths)
    if len(widths) > 1:
        operands = [map_parts(lambda part: b.splat(part, lanes), x) for x in operands]
    if lanes > 1 or b.mask is None:
        return _operate(b, op, operands, dtypes, dtype)
    with b.under(None):
        return _operate(b, op, operands, dtypes, dtype)


def pick_by_order(b: Builder, order: Op, x: Value, y: Value, picks_x: bool, dtype: DType) -> Value:
    """One of two scalar floats: `x` if `order(x, y)` is `picks_x`, and otherwise `y`.

    It is done in a vector, since a scalar select would be a branch on data.
    """
    pair = [b.splat(number, 16 // dtype.itemsize) for number in (x, y)]
    with b.under(None):
        holds = _operate(b, order, pair, (dtype, dtype), BOOL)
    assert isinstance(holds, Value)
    return b.extract(b.select(holds, *(pair if picks_x else pair[::-1])), 0)


def _operate(
    b: Builder, op: Op, operands: Sequence[Number], dtypes: Sequence[DType], dtype: DType
) -> Number:
    x, y = operands[0], operands[-1]
    if op is ops.CAST or op is ops.BITCAST:
        return (casts.cast if op is ops.CAST else casts.bitcast)(b, x, dtypes[0], dtype)
    if op.divides and dtype.kind == "f":
        assert isinstance(x, Value) and isinstance(y, Value)
        return library.float_division(b, op, x, y, dtype)
    if rule := _RULES.get((op.name, operand_kind(op, dtypes))):
        result = rule(b, *operands)
    elif expansion := expand(op, dtypes, map(_constants, operands), emulate=False):
        constant = partial(literal, lanes=lanes_of(x))
        branch = partial(_rarely, b, op, dtypes)
        result = expansion.compute(operands, constant, partial(_operate, b), branch)
    else:
        return library.call(b, op, operands, dtypes, dtype)
    if dtype.char == "e" and not op.exact:
        return map_parts(partial(halves.rounded, b), result)
    return result


def _constants(number: Number) -> list[float | None]:
    return [part.constant for part in parts_of(number)]


def _rarely(
    b: Builder, op: Op, dtypes: Sequence[DType], condition: Number, *arms: Callable[[], Number]
) -> Number:
    """Each arm under its own mask. The usual one needs a branch only to keep a call from idling."""
    assert isinstance(condition, Value)
    usual, rare = b.active(b.invert(condition)), b.active(condition)
    with nullcontext() if is_in_line(op, *dtypes) else b.when(b.any(usual)), b.under(usual):
        parts = parts_of(arms[1]())
        variables = [b.variable(part.kind, part.lanes) for part in parts]
        for variable, part in zip(variables, parts, strict=True):
            b.store(variable, part)
    with b.when(b.any(rare), rarely=True), b.under(rare):
        for variable, part in zip(variables, parts_of(arms[0]()), strict=True):
            b.store(variable, b.select(rare, part, b.load(variable, part.kind, part.lanes)))
    return from_parts(b.load(variable, parts[0].kind, parts[0].lanes) for variable in variables)
