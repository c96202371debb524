"""Conversions between dtypes, and between registers and memory."""

from __future__ import annotations

from lower.cpu.emit import floats, halves
from lower.cpu.emit.builder import Builder
from lower.cpu.emit.values import (
    BITS,
    Number,
    Pair,
    Value,
    from_parts,
    kind_of,
    map_parts,
    parts_of,
    stored_kind,
)
from tracer.ir.expr import DType


def to_stored(b: Builder, x: Number, dtype: DType) -> tuple[Value, ...]:
    if isinstance(x, Pair):
        return x
    if dtype.kind == "b":
        return (b.resize(x, "i8"),)
    return (halves.to_bits(b, x) if dtype.char == "e" else x,)


def from_stored(b: Builder, parts: list[Value], dtype: DType) -> Number:
    if dtype.kind == "b":
        return truth(b, parts[0])
    return halves.from_bits(b, parts[0]) if dtype.char == "e" else from_parts(parts)


def truth(b: Builder, x: Number) -> Value:
    if isinstance(x, Pair):
        return b.binary("or", truth(b, x.real), truth(b, x.imag))
    return x if x.kind == "i1" else b.compare("ne" if x.kind[0] == "i" else "une", x, 0)


def cast(b: Builder, x: Number, source: DType, goal: DType) -> Number:
    if goal.kind == "b":
        return truth(b, x)
    kind = kind_of(goal)
    if isinstance(x, Pair) and goal.kind == "c":
        return map_parts(lambda part: _to_float(b, part, source, kind), x)
    x = parts_of(x)[0]
    if goal.kind in "iu":
        if source.kind in "fc":
            return _float_to_integer(b, x, goal)
        return b.resize(x, kind, signed=source.kind == "i")
    if goal.char == "e":
        return halves.rounded(b, x if source.kind in "fc" else _to_float(b, x, source, kind))
    real = _to_float(b, x, source, kind)
    return Pair(real, real.like(0)) if goal.kind == "c" else real


def _to_float(b: Builder, x: Value, source: DType, kind: str) -> Value:
    if source.kind == "i" and kind == "double" and _lacks_long_conversions(b, x):
        return _long_to_double(b, x)
    if source.kind not in "fc":
        real = b.convert("sitofp" if source.kind == "i" else "uitofp", x, kind)
        # LLVM aborts on some vectors that it finds only late to be constant, as from `x ^ x`.
        return b.intrinsic("arithmetic.fence", real) if x.lanes > 1 else real
    if BITS[kind] < x.bits:
        return floats.exact(b, "fptrunc", x, kind=kind)
    result = b.convert("fpext", x, kind)
    result.nan_outside = x.nan_outside
    return result


def _lacks_long_conversions(b: Builder, x: Value) -> bool:
    """AVX2 converts between int64 and float64 only one lane at a time."""
    return x.bits == 64 and x.lanes >= 4 and b.target.vector_bits == 256 and x.constant is None


def _long_to_double(b: Builder, x: Value) -> Value:
    """Each half is written into the fraction of a power of two. Only their sum is rounded."""
    low = b.binary("or", b.binary("and", x, 0xFFFFFFFF), 0x4330000000000000)  # 2**52
    high = b.binary("xor", b.binary("lshr", x, 32), 0x4530000080000000)  # 2**84 + 2**63
    low, high = (b.convert("bitcast", half, "double") for half in (low, high))
    with b.under(None):
        high = floats.exact(b, "fsub", high, high.like(2.0**84 + 2.0**63 + 2.0**52))
        return floats.exact(b, "fadd", high, low)


def _float_to_integer(b: Builder, x: Value, goal: DType) -> Value:
    """As C compilers do it, so that -1.0 is NumPy's: unsigned, it wraps on x86 and is 0 on ARM."""

    def truncated(v: Value, kind: str, how: str = "fptosi") -> Value:
        whole = floats.constrained(b, how, kind, v)
        return b.pure(kind, v.lanes, f"freeze {whole}", whole)

    if b.mask is not None:
        x = b.select(b.mask, x, 0)
    kind = kind_of(goal)
    if goal.kind == "i" and kind == "i64" and _lacks_long_conversions(b, x):
        result = b.variable(kind, x.lanes)
        b.either(
            b.any(b.invert(floats.ordered(b, "lt", floats.absolute(b, x), x.like(2.0**31)))),
            lambda: b.store(result, truncated(x, kind)),
            lambda: b.store(result, b.resize(truncated(x, "i32"), kind, signed=True)),
            rarely=True,
        )
        return b.load(result, kind, x.lanes)
    if goal.kind == "i" or goal.itemsize < 4:
        return b.resize(truncated(x, "i64" if goal.itemsize == 8 else "i32"), kind)
    if not b.unit.is_x86:
        return truncated(x, kind, "fptoui")
    top_bit = 1 << (BITS[kind] - 1)
    large = floats.ordered(b, "ge", x, x.like(top_bit))
    with b.under(None):
        lowered = floats.exact(b, "fsub", x, b.select(large, x.like(top_bit), 0))
    whole = truncated(lowered, kind)
    return b.select(large, b.binary("xor", whole, top_bit), whole)


def bitcast(b: Builder, x: Number, source: DType, goal: DType) -> Number:
    parts, kind = list(to_stored(b, x, source)), stored_kind(goal)
    if source.kind == "c" and goal.kind != "c":
        low, high = (b.resize(floats.bits_of(b, part), "i64") for part in parts)
        parts = [b.binary("or", low, b.binary("shl", high, 32))]
    elif goal.kind == "c" and source.kind != "c":
        whole = floats.bits_of(b, parts[0])
        parts = [b.resize(whole, "i32"), b.resize(b.binary("lshr", whole, 32), "i32")]
    return from_stored(b, [b.convert("bitcast", part, kind) for part in parts], goal)
