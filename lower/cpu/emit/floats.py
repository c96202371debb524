"""Floating-point arithmetic that raises NumPy's flags and no others.

LLVM takes a plain `fdiv` to have no effect, so it would move one out of its branch, fold it into a
select, or pad it with junk lanes. Whatever can raise a flag is a constrained intrinsic instead.
Idle lanes are kept silent by a quiet NaN in one operand, which then spreads to all that follows.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from functools import partial

import numpy as np

from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import Value, constant, type_of

_STRICT = 'metadata !"fpexcept.strict"'
_NEAREST = 'metadata !"round.tonearest"'
_CONSTANTS_IN_REGISTERS = 12
LIMITS: dict[str, np.finfo[np.floating]] = {
    "float": np.finfo(np.float32),
    "double": np.finfo(np.float64),
}
# For each flag, a division that raises it alone.
_RAISERS = {"divide": (1, 0), "invalid": (0, 0), "over": (1e300, 1e-300), "under": (1e-300, 1e300)}


def constrained(b: Builder, name: str, kind: str, *operands: Value, option: str = "") -> Value:
    lanes = operands[0].lanes
    arguments = ", ".join([x.operand for x in operands]) + (option and f", {option}")
    call = f"@llvm.experimental.constrained.{name}({arguments}, {_STRICT})"
    return b.once(kind, lanes, f"call {type_of(kind, lanes)} {call}", b.depth)


def by_register(b: Builder, operation: Callable[..., Value], *operands: Value) -> Value:
    """Apply an operation to one register's worth of lanes at a time.

    LLVM aborts on some constrained comparisons and conversions that it has to split itself.
    """
    lanes = operands[0].lanes
    width = min(lanes, b.target.vector_bits // operands[0].bits)
    results = [
        operation(*[b.section(x, start, width) for x in operands])
        for start in range(0, lanes, width)
    ]
    return joined(b, results)


def joined(b: Builder, vectors: list[Value]) -> Value:
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [b.shuffle(low, high, range(2 * low.lanes)) for low, high in pairs]
    return vectors[0]


def _silenced(b: Builder, operands: tuple[Value, ...]) -> tuple[Value, ...]:
    if b.mask is None or any(x.nan_outside is b.mask for x in operands):
        return operands
    chosen = max(operands, key=lambda x: (x.constant is None, x.scalar is None))
    silent = b.select(b.mask, chosen, math.nan)
    silent.nan_outside = b.mask
    return tuple([silent if x is chosen else x for x in operands])


def _from_memory(b: Builder, x: Value) -> Value:
    """A constant as a whole vector in memory, once a block has more than the registers hold.

    An instruction can take that as an operand. With AVX2, LLVM would broadcast it for each use.
    """
    if not x.constant or not x.lanes * x.bits >= 256 == b.target.vector_bits:
        return x
    if "constants" not in b.known:
        b.remember("constants", set())
    b.known["constants"].add(x.text)
    if len(b.known["constants"]) <= _CONSTANTS_IN_REGISTERS:
        return x
    symbol = f"splat.{x.lanes}.{x.kind}.{struct.pack('>d', x.constant).hex()}"
    b.unit.definitions[symbol] = f"@{symbol} = internal constant {x}, align 32"
    load = f"load {x.type}, ptr @{symbol}, align 32, !invariant.load !{{}}"
    return b.once(x.kind, x.lanes, load, b.depth)


def exact(b: Builder, name: str, *operands: Value, kind: str = "") -> Value:
    """One IEEE operation, rounded to `kind` if that is given."""
    operands = tuple([_from_memory(b, x) for x in _silenced(b, operands)])
    result = constrained(b, name, kind or operands[0].kind, *operands, option=_NEAREST)
    result.nan_outside = b.mask
    return result


def _arithmetic(b: Builder, name: str, x: Value, y: Value) -> Value:
    if not b.unit.fastmath:
        return exact(b, name, x, y)
    x, y = _silenced(b, (x, y))
    result = b.once(x.kind, x.lanes, f"{name} reassoc contract nsz {x}, {y.text}", b.depth)
    result.nan_outside = b.mask
    return result


def add(b: Builder, x: Value, y: Value) -> Value:
    return _arithmetic(b, "fadd", x, y)


def subtract(b: Builder, x: Value, y: Value) -> Value:
    return _arithmetic(b, "fsub", x, y)


def multiply(b: Builder, x: Value, y: Value) -> Value:
    return _arithmetic(b, "fmul", x, y)


def multiply_add(b: Builder, x: Value, y: Value, z: Value) -> Value:
    return exact(b, "fma", x, y, z) if b.target.has_fma else add(b, multiply(b, x, y), z)


def divide(b: Builder, x: Value, y: Value) -> Value:
    if b.unit.fastmath and y.constant is not None and 2.0**-126 <= abs(y.constant) <= 2.0**126:
        return multiply(b, x, x.like(float(LIMITS[x.kind].dtype.type(1 / y.constant))))
    if b.unit.fastmath and y.scalar and y.scalar.depth < b.depth and not x.scalar:
        return _divide_by_invariant(b, x, y.scalar)
    return exact(b, "fdiv", x, y)


def _divide_by_invariant(b: Builder, x: Value, y: Value) -> Value:
    """By its reciprocal, which is taken ahead of the loop, unless either is not a normal number."""
    least = 1 << LIMITS[y.kind].nmant
    is_normal = b.compare(
        "ult", b.binary("sub", magnitude(b, y), least), infinity_bits(y) - 3 * least
    )
    divisor = b.intrinsic("arithmetic.fence", b.select(is_normal, y, 1))
    reciprocal, result = b.binary("fdiv", y.like(1), divisor), b.variable(x.kind, x.lanes)
    b.either(
        b.invert(is_normal),
        lambda: b.store(result, exact(b, "fdiv", x, b.splat(y, x.lanes))),
        lambda: b.store(result, multiply(b, x, b.splat(reciprocal, x.lanes))),
        rarely=True,
    )
    return b.load(result, x.kind, x.lanes)


def raise_flag(b: Builder, flag: str, condition: Value) -> None:
    """Raise a flag if an active lane meets the condition."""
    if condition.constant != 0:
        with b.when(b.any(b.active(condition)), rarely=True):
            operands = [constant("double", number) for number in _RAISERS[flag]]
            constrained(b, "fdiv", "double", *operands, option=_NEAREST)


# Operations that raise nothing


def bits_of(b: Builder, x: Value) -> Value:
    return b.convert("bitcast", x, f"i{x.bits}")


def negative(b: Builder, x: Value) -> Value:
    result = b.pure(x.kind, x.lanes, f"fneg {x}", x)
    result.nan_outside = x.nan_outside
    return result


def absolute(b: Builder, x: Value) -> Value:
    result = b.intrinsic("fabs", x)
    result.nan_outside = x.nan_outside
    return result


def copysign(b: Builder, x: Value, y: Value) -> Value:
    return b.intrinsic("copysign", x, y)


def signbit(b: Builder, x: Value) -> Value:
    return b.compare("slt", bits_of(b, x), 0)


def magnitude(b: Builder, x: Value) -> Value:
    """The bits less the sign: an integer that orders as `abs(x)` does, with NaN above infinity."""
    return b.binary("and", bits_of(b, x), (1 << (x.bits - 1)) - 1)


def infinity_bits(x: Value) -> int:
    limits = LIMITS[x.kind]
    return ((1 << limits.nexp) - 1) << limits.nmant


def isnan(b: Builder, x: Value) -> Value:
    if x.constant is not None:
        return constant("i1", math.isnan(x.constant), x.lanes)
    return b.compare("une", x, x)


def isfinite(b: Builder, x: Value) -> Value:
    return ordered(b, "lt", absolute(b, x), x.like(math.inf))


def ordered(b: Builder, relation: str, x: Value, y: Value) -> Value:
    """`lt`, `le`, `gt` or `ge`. A plain `fcmp` may become an instruction that signals on NaN."""
    if x.lanes == 1 or b.target.has("avx"):
        predicate = f'metadata !"o{relation}"'
        compare = partial(constrained, b, "fcmp", "i1", option=predicate)
        if not b.has_wide_masks(x.bits, x.lanes):
            mask = by_register(b, compare, x, y)
            mask.compared_bits = x.bits
            return mask
        wide = by_register(b, lambda *pair: b.convert("sext", compare(*pair), f"i{x.bits}"), x, y)
        return b.mask_from(b.opaque(wide))
    # NEON and SSE can ask quietly only whether vectors are equal. NEON's maximum passes a NaN on.
    if not b.unit.is_x86:
        larger, smaller = (x, y) if relation[0] == "g" else (y, x)
        holds = b.compare("oeq", b.intrinsic("maximum", x, y), larger)
        return (
            holds
            if relation[1] == "e"
            else b.binary("and", holds, b.compare("une", larger, smaller))
        )
    # Otherwise compare integers of the same order.
    keys = [b.select(signbit(b, v), b.negate(magnitude(b, v)), magnitude(b, v)) for v in (x, y)]
    numbers = b.invert(b.binary("or", isnan(b, x), isnan(b, y)))
    return b.binary("and", b.compare(f"s{relation}", *keys), numbers)


def to_integral(b: Builder, name: str, x: Value) -> Value:
    """`floor`, `ceil`, `trunc` or `rint`."""
    if b.unit.supports("sse4.1"):
        return b.intrinsic(name, x)
    size, threshold = absolute(b, x), x.like(2.0 ** LIMITS[x.kind].nmant)
    has_fraction = ordered(b, "lt", size, threshold)
    with b.under(has_fraction):
        whole = exact(b, "fsub", exact(b, "fadd", size, threshold), threshold)
        if name != "rint":
            goal = size if name == "trunc" else x
            whole = copysign(b, whole, goal)
            relation, step = ("lt", 1) if name == "ceil" else ("gt", -1)
            overshot = ordered(b, relation, whole, goal)
            whole = exact(b, "fadd", whole, b.select(overshot, x.like(step), 0))
    return b.select(has_fraction, copysign(b, whole, x), x)
