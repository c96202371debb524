"""What AVX-512 does in one instruction. Other shapes of value get the same bits another way."""

from __future__ import annotations

from collections.abc import Callable

from lower.cpu.math.code import Value, literal, shuffle

_BITS = 512
_CURRENT_ROUNDING = "4"


def fills_registers(x: Value) -> bool:
    return x.code.target.has_masks and x.code.lanes * x.width >= _BITS


def scale(x: Value, exponent: Value) -> Value:
    """`x * 2**floor(exponent)`, for a value that `fills_registers`."""
    count = _BITS // x.width
    type_ = f"<{count} x {x.kind}>"
    symbol = f"llvm.x86.avx512.mask.scalef.{'pd' if x.width == 64 else 'ps'}.512"

    def one(*registers: str) -> str:
        operands = [(type_, register) for register in (*registers, "zeroinitializer")]
        return x.code.call(
            type_, symbol, *operands, (f"i{count}", "-1"), ("i32", _CURRENT_ROUNDING)
        )

    return _by_register(one, x.kind, x, exponent)


def look_up(name: str, table: tuple[float, ...], index: Value) -> Value:
    """One of sixteen doubles, by the low four bits of the index."""
    code = index.code
    entries = [f"double {literal('double', entry)}" for entry in table]
    if code.lanes == 1:
        symbol = f"math.{name}"
        code.definitions[symbol] = (
            f"@{symbol} = internal constant [16 x double] [{', '.join(entries)}]"
        )
        address = code.assign(f"getelementptr double, ptr @{symbol}, {index & 15}")
        return code.value("double", f"load double, ptr {address}")

    type_ = "<8 x double>"
    low, high = ((type_, f"<{', '.join(half)}>") for half in (entries[:8], entries[8:]))

    def one(register: str) -> str:
        symbol = "llvm.x86.avx512.vpermi2var.pd.512"
        return code.call(type_, symbol, low, ("<8 x i64>", register), high)

    return _by_register(one, "double", index)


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
