"""LLVM values, and how NumPy's dtypes map on to them."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from tracer.ir.expr import Const, DType

BITS = {
    **{f"i{bits}": bits for bits in (1, 2, 4, 8, 16, 32, 64, 128)},
    **{"half": 16, "float": 32, "double": 64, "ptr": 64},
}
_FLOAT_KINDS = {2: "half", 4: "float", 8: "double"}


def type_of(kind: str, lanes: int) -> str:
    return kind if lanes == 1 else f"<{lanes} x {kind}>"


class Value:
    """A scalar or a vector of LLVM's type `kind`. It prints as an operand, type included."""

    constant: float | None = None  # what every lane holds, if that is known
    integer: int | None = None  # the same for an integer type, read as signed
    scalar: Value | None = None  # what it is a splat of
    nan_outside: Value | None = None  # a mask whose idle lanes are NaN here
    is_blend = False  # whether it is the result of a select
    compared_bits = 0  # of a mask: the width of the numbers that it comes from
    signs: Value | None = None  # of a mask: integers of that width, negative where it holds
    wide: Value | None = None  # of a mask: integers of that width, all ones where it holds

    def __init__(self, kind: str, lanes: int, text: str, depth: int = 0) -> None:
        self.kind = kind
        self.lanes = lanes
        self.type = type_ = kind if lanes == 1 else f"<{lanes} x {kind}>"
        self.operand = f"{type_} {text}"  # what it prints as, at a fifth of the cost
        self.text = text
        self.depth = depth  # how many loops lie around its definition

    @property
    def bits(self) -> int:
        return BITS[self.kind]

    def like(self, number: float) -> Value:
        """A constant of the same type."""
        return constant(self.kind, number, self.lanes)

    def __str__(self) -> str:
        return self.operand


class Pair(NamedTuple):
    """A complex number."""

    real: Value
    imag: Value


Number: TypeAlias = Value | Pair


def parts_of(number: Number) -> tuple[Value, ...]:
    return number if isinstance(number, Pair) else (number,)


def from_parts(parts: Iterable[Value]) -> Number:
    first, *others = parts
    return Pair(first, others[0]) if others else first


def map_parts(change: Callable[..., Value], *numbers: Number) -> Number:
    if isinstance(numbers[0], Value):
        return change(*numbers)
    return from_parts(map(change, *map(parts_of, numbers)))


def lanes_of(number: Number) -> int:
    return (number if isinstance(number, Value) else number.real).lanes


def part_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


@cache
def stored_kind(dtype: DType) -> str:
    """The type of one part of an element in memory."""
    size = dtype.itemsize // part_count(dtype)
    return _FLOAT_KINDS[size] if dtype.kind in "fc" and size > 2 else f"i{8 * size}"


@cache
def kind_of(dtype: DType) -> str:
    """The type of one part of an element in registers. A float16 is a float, rounded to half."""
    if dtype.kind == "b":
        return "i1"
    return "float" if dtype.char == "e" else stored_kind(dtype)


def _wrapped(number: int, bits: int) -> int:
    half = 1 << (bits - 1)
    return (number + half) % (2 * half) - half


def _literal(kind: str, text: str, number: float, lanes: int) -> Value:
    value = Value(kind, lanes, text if lanes == 1 else f"splat ({kind} {text})")
    value.constant = number
    return value


@lru_cache(maxsize=1024)
def _integer(kind: str, number: int, lanes: int) -> Value:
    number = _wrapped(number, BITS[kind])
    value = _literal(kind, str(number), number, lanes)
    value.integer = number
    return value


def constant(kind: str, number: float, lanes: int = 1) -> Value:
    """A float must be one that `kind` holds exactly."""
    if kind[0] == "i":
        return _integer(kind, int(number), lanes)
    return _literal(kind, "0x" + struct.pack(">d", number).hex(), number, lanes)


@lru_cache(maxsize=256)
def literal(e: Const, lanes: int = 1) -> Number:
    number = e.value.item()
    if type(number) is int:
        return _integer(f"i{8 * e.dtype.itemsize}", number, lanes)
    parts = (number.real, number.imag) if e.dtype.kind == "c" else (number,)
    return from_parts(constant(kind_of(e.dtype), part, lanes) for part in parts)


def table(kind: str, numbers: Iterable[int]) -> Value:
    """A constant vector of integers."""
    items = [f"{kind} {_wrapped(number, BITS[kind])}" for number in numbers]
    return Value(kind, len(items), f"<{', '.join(items)}>")


@lru_cache(maxsize=1024)
def i64(number: int) -> Value:
    return _integer("i64", number, 1)


def i32(number: int) -> Value:
    return constant("i32", number)


NULL = Value("ptr", 1, "null")
