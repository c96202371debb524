"""Operations that call into the math library, which is imported only when one does.

The divisions of floats are here too: they are written in line, with a call for unusual operands.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lower.cpu.cold_calls import cold_callee
from lower.cpu.emit import floats, halves
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import Number, Value, from_parts, kind_of, part_count, parts_of, type_of
from tracer.ir.expr import DType
from tracer.ir.ops import Op

if TYPE_CHECKING:
    from lower.cpu.math import Routine

# Inlining saves the spills round a call and costs compile time, so a module gets only so much.
_INLINED_LINES = 1500


def call(
    b: Builder, op: Op, operands: Sequence[Number], dtypes: Sequence[DType], dtype: DType
) -> Number:
    from lower.cpu import math

    arguments = [part for x in operands for part in parts_of(x)]
    routine = math.routine(op, dtypes, dtype, arguments[0].lanes, b.target)
    inlinable = b.target.has_routine(op, dtypes[0])
    return from_parts(_call(b, routine, inlinable, arguments, kind_of(dtype), part_count(dtype)))


def sin_and_cos(b: Builder, x: Value, dtype: DType) -> list[Value]:
    from lower.cpu import math

    with b.under(b.mask if x.lanes > 1 else None):
        return _call(b, math.sin_and_cos(dtype, x.lanes, b.target), True, [x], x.kind, 2)


def _call(
    b: Builder, routine: Routine, inlinable: bool, arguments: list[Value], kind: str, results: int
) -> list[Value]:
    if routine.general and (b.mask or b.is_rare or b.depth == 0):  # it is less to compile
        routine = routine.general
    b.unit.definitions.update(routine.definitions)
    b.unit.imports.update(dict.fromkeys(routine.imports))
    lanes, attribute = arguments[0].lanes, "noinline"
    if b.mask is not None:
        # No constant is in the domain of every function, but an active lane's value must be.
        lane = b.intrinsic("cttz", b.packed(b.mask), flag="i1 false")
        arguments = [x if x.scalar else b.select(b.mask, x, b.extract(x, lane)) for x in arguments]
    elif inlinable and b.depth > 0 and not (b.is_cold or b.is_rare):
        size = routine.definitions[routine.name].count("\n")
        if b.unit.inlined_lines + size <= _INLINED_LINES:
            b.unit.inlined_lines += size
            attribute = "alwaysinline"

    part = type_of(kind, lanes)
    result = part if results == 1 else f"{{{part}, {part}}}"
    callee = f"{result} @{routine.name}"
    if b.is_rare:
        types = [x.type for x in arguments]
        callee = cold_callee(result, routine.name, types, b.target, b.unit.definitions)
    instruction = f"call {callee}({', '.join(map(str, arguments))}) {attribute}"
    if results == 1:
        return [b.here(kind, lanes, instruction)]
    both = b.here(result, 1, instruction)
    return [b.field(both, k, kind, lanes) for k in range(results)]


def float_division(b: Builder, op: Op, x: Value, y: Value, dtype: DType) -> Number:
    """`floor_divide`, `remainder` or `fmod`. Only operands out of the ordinary need a call."""
    if not b.unit.supports("fma"):
        return call(b, op, (x, y), (dtype, dtype), dtype)
    result = b.variable(x.kind, x.lanes)

    def by_call() -> None:
        b.store(result, parts_of(call(b, op, (x, y), (dtype, dtype), dtype))[0])

    def in_line() -> None:
        value = _ordinary_division(b, op.name, x, y)
        b.store(result, halves.rounded(b, value) if dtype.char == "e" else value)

    def in_general() -> None:
        b.either(b.any(b.active(b.invert(_is_ordinary(b, x, y)))), by_call, in_line, rarely=True)

    if op.name == "floor_divide":
        in_general()
    else:  # a periodic coordinate seldom leaves its period
        bounds = floats.ordered(b, "gt", x, x.like(0)), floats.ordered(b, "lt", x, y)
        leaves = b.any(b.active(b.invert(b.binary("and", *bounds))))
        b.either(leaves, in_general, lambda: b.store(result, x))
    return b.load(result, x.kind, x.lanes)


def _is_ordinary(b: Builder, x: Value, y: Value) -> Value:
    """Both are finite, `y` is normal, and the whole part of `x / y` is exact in a float."""
    fraction = floats.LIMITS[x.kind].nmant
    top, bottom = floats.magnitude(b, x), floats.magnitude(b, y)
    finite = b.compare("slt", b.intrinsic("smax", top, bottom), floats.infinity_bits(x))
    near = b.compare("slt", b.binary("sub", top, bottom), (fraction - 2) << fraction)
    return b.binary("and", b.binary("and", finite, near), b.compare("sge", bottom, 1 << fraction))


def _ordinary_division(b: Builder, name: str, x: Value, y: Value) -> Value:
    top, bottom = floats.absolute(b, x), floats.absolute(b, y)
    # A tiny ratio would raise the underflow flag, and its whole part is 0 in any case.
    dividend = b.select(floats.ordered(b, "lt", top, bottom), x.like(0), top)
    whole = b.intrinsic("trunc", floats.exact(b, "fdiv", dividend, bottom))
    rest = floats.exact(b, "fma", floats.negative(b, whole), bottom, top)
    rounded_up = floats.ordered(b, "lt", rest, x.like(0))
    rest = floats.exact(b, "fadd", rest, b.select(rounded_up, bottom, 0))
    if name == "fmod":
        return floats.copysign(b, rest, x)
    signs = b.binary("xor", floats.bits_of(b, x), floats.bits_of(b, y))
    wraps = b.binary("and", b.compare("slt", signs, 0), b.compare("une", rest, 0))
    if name == "remainder":
        return floats.copysign(b, floats.exact(b, "fsub", b.select(wraps, bottom, 0), rest), y)
    whole = floats.exact(b, "fsub", whole, b.select(rounded_up, x.like(1), 0))
    whole = floats.exact(b, "fadd", whole, b.select(wraps, x.like(1), 0))
    return floats.copysign(b, whole, b.convert("bitcast", signs, x.kind))
