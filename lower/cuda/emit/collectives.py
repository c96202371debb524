"""Moving values between the threads of a block. All of its threads must take part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from lower.cuda.emit.code import I32, I64, Code, Number, Value, from_parts, part_dtype, parts_of
from lower.cuda.plan import WARP
from lower.loops.ir import Combine, Convert
from tracer.ir.expr import DType
from tracer.ir.program import Statement

_BANKS = 32


def exchange_bytes(s: Statement, threads: int) -> int:
    """The shared memory that a statement needs. It passes one part of its values at a time."""
    if isinstance(s, Combine) and s.bits >= WARP:
        return threads * _word(part_dtype(s.value.dtype)).itemsize
    if isinstance(s, Convert):
        return _padded(len(s.values) * threads) * _word(part_dtype(s.syms[0].dtype)).itemsize
    return 0


def _word(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" else I64 if dtype.itemsize == 8 else I32


def _padded(position: int) -> int:
    """One spare word after each round of the banks, so that a column meets each bank once."""
    return position + position // _BANKS


class Collectives:
    def __init__(self, code: Code, thread: Value, shared: Callable[[DType], Value]) -> None:
        self.code, self.thread, self.shared = code, thread, shared

    def combine(self, x: Number, bits: int, join: Callable[[Number, Number], Number]) -> Number:
        """By shuffles within a warp, and through shared memory between warps."""
        for bit in _bits_in(bits % WARP):
            x = join(x, from_parts([self._shuffled(part, bit) for part in parts_of(x)]))
        if across := bits - bits % WARP:
            partners = [n for n in range(across + 1) if n & across == n]
            first = self.thread & ~across
            found = [
                self._exchange({0: part}, self.thread, first, partners) for part in parts_of(x)
            ]
            x = reduce(join, map(from_parts, zip(*found, strict=True)))
        return x

    def convert(self, s: Convert, values: Sequence[Number], threads: int) -> list[Number]:
        written = self.thread + (self.thread >> _BANKS.bit_length() - 1)
        rows = [[_padded(slot * threads + lane) for slot, lane in row] for row in s.sources]
        assert all([n - row[0] for n in row] == [n - rows[0][0] for n in rows[0]] for row in rows)
        read = self._place([n - rows[0][0] for n in rows[0]])
        found = [
            self._exchange(
                {_padded(slot * threads): part for slot, part in enumerate(parts)},
                written,
                read,
                [row[0] for row in rows],
            )
            for parts in zip(*map(parts_of, values), strict=True)
        ]
        return [from_parts(parts) for parts in zip(*found, strict=True)]

    def _place(self, table: list[int]) -> Value:
        """`table[lane]`. Layouts are made of digits, so each bit of the lane adds its own share."""
        weights = [table[bit] for bit in _bits_in(len(table) - 1)]
        assert all(n == sum(table[bit] for bit in _bits_in(lane)) for lane, n in enumerate(table))
        terms, k = [], 0
        while k < len(weights):
            width = 1
            while k + width < len(weights) and weights[k + width] == weights[k] << width:
                width += 1
            terms.append(((self.thread >> k) & (1 << width) - 1) * weights[k])
            k += width
        return reduce(Value.__add__, terms)

    def _shuffled(self, x: Value, bit: int) -> Value:
        word = x.to(_word(x.dtype))
        text = f"cuda.shfl_xor_sync(0xFFFFFFFF, {word.name}, {bit})"
        return self.code.bind(text, word.dtype).to(x.dtype)

    def _exchange(
        self, values: dict[int, Value], written: Value, read: Value, offsets: Sequence[int]
    ) -> list[Value]:
        """Store values at offsets from `written`, then load from offsets from `read`."""
        code, dtype = self.code, next(iter(values.values())).dtype
        memory = self.shared(word := _word(dtype))
        for offset, value in values.items():
            code.line(code.text("store", memory, written, offset, value.to(word)))
        code.line("cuda.syncthreads()")
        found = [code.bind(code.text("load", memory, read, offset), word) for offset in offsets]
        code.line("cuda.syncthreads()")
        return [value.to(dtype) for value in found]


def _bits_in(number: int) -> list[int]:
    return [1 << k for k in range(number.bit_length()) if number >> k & 1]
