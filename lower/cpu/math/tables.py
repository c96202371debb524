"""Tables, which shorten a series by more than it costs to read them lane by lane."""

from __future__ import annotations

from functools import cache
from itertools import accumulate
from math import isqrt, log, sqrt

import numpy as np

from lower.cpu.math import avx512
from lower.cpu.math.code import Value, joined, literal, shuffle

ROWS = 256  # so that a byte picks one
_ONE = 1 << 128  # the entries are worked out in fixed point

Column = tuple[float, ...]


@cache
def powers_of_two(rows: int) -> tuple[Column, Column]:
    """`2 ** (j / rows)` as `first * (1 + second)`."""
    root = 2 * _ONE
    for _ in range(rows.bit_length() - 1):
        root = isqrt(root * _ONE)
    exact = list(accumulate([root] * (rows - 1), lambda a, b: a * b // _ONE, initial=_ONE))
    rounded = [int(float(power)) for power in exact]
    errors = tuple((power - near) / near for power, near in zip(exact, rounded, strict=True))
    return tuple(near / _ONE for near in rounded), errors


@cache
def circle() -> tuple[Column, Column]:
    """The sines and the cosines of equal steps round a turn."""
    cos = 0
    for _ in range(ROWS.bit_length() - 3):
        cos = isqrt((_ONE + cos) * _ONE // 2)
    rising = [0, isqrt(_ONE**2 - cos**2)]
    while len(rising) <= ROWS // 4:
        rising.append(2 * cos * rising[-1] // _ONE - rising[-2])
    half = rising + rising[-2:0:-1]
    sines = tuple(sign * x / _ONE for sign in (1, -1) for x in half)
    return sines, sines[ROWS // 4 :] + sines[: ROWS // 4]


@cache
def logarithms() -> tuple[Column, Column]:
    """For each `mantissa_bin`, about the inverse of its numbers, and minus the logarithm of that.

    The bins beside 1 take 1 itself, so that nothing cancels there.
    """
    start, step = np.float64(sqrt(0.5)).view(np.int64), 2**52 // ROWS
    middles = (start + step // 2 + step * np.arange(ROWS)).view(np.float64).tolist()
    inverses = tuple(1.0 if -0.5 < (m - 1) * ROWS < 1 else 1 / m for m in middles)
    return inverses, tuple(0.0 - log(inverse) for inverse in inverses)


def look_up(name: str, index: Value, *columns: Column) -> list[Value]:
    """The entries of one or two columns, by the low bits of the index.

    With AVX-512 a column fills two registers. Elsewhere it has `ROWS` doubles, and each lane makes
    its own load, since a gather is slower on most processors.
    """
    code, width = index.code, len(columns)
    if code.lanes > 1 and code.target.has_masks:
        return [avx512.look_up(column, index) for column in columns]
    kind = "double" if index.width == 64 else "float"
    row, symbol = f"<{width} x {kind}>", f"math.{name}.{width}"
    code.definitions[symbol] = _definition(symbol, kind, columns)
    addresses = (f"getelementptr {row}, ptr @{symbol}, {k}" for k in _rows(index, columns[0]))
    rows = [code.assign(f"load {row}, ptr {code.assign(address)}") for address in addresses]
    if code.lanes == 1:
        return [code.value(kind, f"extractelement {row} {rows[0]}, i64 {k}") for k in range(width)]
    if width == 1:
        return [Value(code, kind, joined(code, kind, 1, rows))]
    # In this order, no shuffle crosses between the halves of a register.
    (evens, odds), lanes = (joined(code, kind, 2, rows[k::2]) for k in range(2)), code.lanes
    picks = [[k + lane // 2 * 2 + lane % 2 * lanes for lane in range(lanes)] for k in range(2)]
    return [Value(code, kind, shuffle(code, code.type(kind), evens, odds, p)) for p in picks]


def _rows(index: Value, column: Column) -> list[str]:
    code = index.code
    if code.lanes == 1:
        return [str(index & len(column) - 1)]
    # Through memory, which spares the vector units. LLVM would extract each lane instead.
    spill = f"%s{len(code.lines)}"
    code.lines.insert(1, f"  {spill} = alloca {index.type}, align 32")
    code.do(f"store volatile {index}, ptr {spill}, align 32")
    places = (code.assign(f"getelementptr i64, ptr {spill}, i64 {k}") for k in range(code.lanes))
    low_bytes = (code.assign(f"load volatile i8, ptr {place}") for place in places)
    return [f"i64 {code.assign(f'zext i8 {byte} to i64')}" for byte in low_bytes]


@cache
def _definition(symbol: str, kind: str, columns: tuple[Column, ...]) -> str:
    entries = [f"{kind} {literal(kind, x)}" for row in zip(*columns, strict=True) for x in row]
    array = f"[{len(entries)} x {kind}] [{', '.join(entries)}]"
    return f"@{symbol} = internal constant {array}, align 16"
