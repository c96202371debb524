"""What AVX-512 does in one instruction. Other shapes of value get the same bits another way."""

from __future__ import annotations

from collections.abc import Callable

from lower.cpu.math import constants
from lower.cpu.math.code import Value, literal, shuffle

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

    return _by_register(one, x.kind, x, exponent)


def look_up(name: str, index: Value) -> Value:
    """An entry of a table in `constants` that fills two registers, by the low bits of the index."""
    code, kind = index.code, "double" if index.width == 64 else "float"
    entries = [f"{kind} {literal(kind, entry)}" for entry in getattr(constants, name)[kind]]
    if code.lanes == 1:
        symbol, array = f"math.{name}", f"[{len(entries)} x {kind}] [{', '.join(entries)}]"
        code.definitions[symbol] = f"@{symbol} = internal constant {array}"
        address = code.assign(f"getelementptr {kind}, ptr @{symbol}, {index & len(entries) - 1}")
        return code.value(kind, f"load {kind}, ptr {address}")

    count = _BITS // index.width
    type_ = f"<{count} x {kind}>"
    low, high = ((type_, f"<{', '.join(half)}>") for half in (entries[:count], entries[count:]))
    symbol = f"llvm.x86.avx512.vpermi2var.{_SUFFIXES[kind]}.512"

    def one(register: str) -> str:
        return code.call(type_, symbol, low, (f"<{count} x {index.kind}>", register), high)

    return _by_register(one, kind, index)


def _by_register(operation: Callable[..., str], kind: str, *operands: Value) -> Value:
    """Apply an operation on whole registers to vectors of any length."""
    code = operands[0].code
    count = _BITS // operands[0].width
    if code.lanes == count:
        return Value(code, kind, operation(*(x.text for x in operands)))
    pieces = []
    for start in range(0, code.lanes, count):
        picks = [min(lane, code.lanes) for lane in range(start, start + count)]
        registers = [shuffle(code, x.type, x.text, "poison", picks) for x in operands]
        pieces.append(operation(*registers))
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(code, f"<{count} x {kind}>", a, b, [*range(2 * count)]) for a, b in pairs]
        count *= 2
    if count > code.lanes:
        pieces = [shuffle(code, f"<{count} x {kind}>", pieces[0], "poison", [*range(code.lanes)])]
    return Value(code, kind, pieces[0])
