"""What AVX-512 does in one instruction. Other shapes of value get the same bits another way."""

from __future__ import annotations

from lower.cpu.math.code import Value, by_register, literal

_BITS = 512
_SUFFIXES = {"double": "pd", "float": "ps"}
_CURRENT_ROUNDING = "4"


def fills_registers(x: Value) -> bool:
    return x.code.target.has_masks and x.code.lanes * x.width >= _BITS


def scale(x: Value, exponent: Value) -> Value:
    """`x * 2**floor(exponent)`, for a value that `fills_registers`."""
    count = _BITS // x.width
    type_ = f"<{count} x {x.kind}>"
    symbol = f"llvm.x86.avx512.mask.scalef.{_SUFFIXES[x.kind]}.512"

    def one(*registers: str) -> str:
        operands = [(type_, register) for register in (*registers, "zeroinitializer")]
        return x.code.call(
            type_, symbol, *operands, (f"i{count}", "-1"), ("i32", _CURRENT_ROUNDING)
        )

    return by_register(one, x.kind, count, x, exponent)


def look_up(column: tuple[float, ...], index: Value) -> Value:
    """An entry of a table that fills two registers, by the low bits of the index."""
    code, kind = index.code, "double" if index.width == 64 else "float"
    entries = [f"{kind} {literal(kind, entry)}" for entry in column]
    count = _BITS // index.width
    type_ = f"<{count} x {kind}>"
    low, high = ((type_, f"<{', '.join(half)}>") for half in (entries[:count], entries[count:]))
    symbol = f"llvm.x86.avx512.vpermi2var.{_SUFFIXES[kind]}.512"

    def one(register: str) -> str:
        return code.call(type_, symbol, low, (f"<{count} x {index.kind}>", register), high)

    return by_register(one, kind, count, index)
