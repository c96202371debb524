"""Python source in the making: one call of an intrinsic on each line, and no line twice."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lower.errors import NoCudaLowering
from tracer.ir.expr import BOOL, Const, DType
from tracer.ir.records import record

I32, I64, U32, U64 = map(np.dtype, ("i4", "i8", "u4", "u8"))
F32, F64 = np.dtype("f4"), np.dtype("f8")
_INTRINSICS = "lower.cuda.intrinsics"
_MAX_LOOPS, _MAX_DEPTH = 19, 95  # Python's limits on nesting


def part_dtype(dtype: DType) -> DType:
    """What holds a value, or each half of a complex one. A float16 is a float32 that is exact."""
    if dtype.char in "gG":
        raise NoCudaLowering(f"a GPU has no {dtype}")
    if dtype.kind == "c":
        return np.dtype(f"f{dtype.itemsize // 2}")
    return F32 if dtype.char == "e" else np.dtype(dtype.name)


def part_count(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def stored_dtype(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}") if dtype.char in "?e" else part_dtype(dtype)


@record(frozen=True, eq=False)
class Value:
    """A variable or a constant. Operators write code; a plain number takes this one's dtype."""

    code: Code
    name: str
    dtype: DType
    constant: Any = None

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.code.constant(other, self.dtype)

    def with_(self, name: str, other: Operand) -> Value:
        return self.code.call(name, self.dtype, self, self.like(other))

    def __add__(self, other: Operand) -> Value:
        return self.with_("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.with_("sub", other)

    def __mul__(self, other: Operand) -> Value:
        return self.with_("mul", other)

    def __truediv__(self, other: Operand) -> Value:
        """Integers round towards zero, and must not be divided by it."""
        return self.with_("div", other)

    def __and__(self, other: Operand) -> Value:
        return self.with_("both", other)

    def __or__(self, other: Operand) -> Value:
        return self.with_("either", other)

    def __xor__(self, other: Operand) -> Value:
        return self.with_("differ", other)

    def __lshift__(self, other: Operand) -> Value:
        return self.with_("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        return self.with_("shr", other)

    def __neg__(self) -> Value:
        return self.like(-0.0 if self.dtype.kind == "f" else 0) - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __lt__(self, other: Operand) -> Value:
        return self.code.call("lt", BOOL, self, self.like(other))

    def __le__(self, other: Operand) -> Value:
        return self.code.call("le", BOOL, self, self.like(other))

    def __gt__(self, other: Operand) -> Value:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Value:
        return self.like(other) <= self

    def eq(self, other: Operand) -> Value:
        return self.code.call("eq", BOOL, self, self.like(other))

    def ne(self, other: Operand) -> Value:
        return self.code.call("ne", BOOL, self, self.like(other))

    def where(self, condition: Value, otherwise: Operand) -> Value:
        """This value where the condition holds."""
        return self.code.call("select", self.dtype, condition, self, self.like(otherwise))

    def unless(self, condition: Value, then: Operand) -> Value:
        return self.like(then).where(condition, self)

    def to(self, dtype: DType) -> Value:
        """As C converts it."""
        if dtype == self.dtype:
            return self
        if self.constant is not None and self.dtype.kind != "f" and dtype.kind != "f":
            return self.code.constant(self.constant, dtype)
        return self.ne(0) if dtype == BOOL else self.code.call(f"to_{dtype}", dtype, self)

    def bits_as(self, dtype: DType) -> Value:
        return self if dtype == self.dtype else self.code.call(f"bits_as_{dtype}", dtype, self)

    def math(self, name: str, *others: Value) -> Value:
        """A function of libdevice, by its name for float64."""
        return self.code.library(name + "f" * (self.dtype == F32), self.dtype, self, *others)


Operand: TypeAlias = Value | int | float


class Pair(NamedTuple):
    real: Value
    imag: Value


Number: TypeAlias = Value | Pair


def parts_of(x: Number) -> tuple[Value, ...]:
    return x if isinstance(x, Pair) else (x,)


def from_parts(parts: Sequence[Value]) -> Number:
    return Pair(*parts) if len(parts) == 2 else parts[0]


def literal(code: Code, e: Const) -> Number:
    parts = (e.value.real, e.value.imag) if e.dtype.kind == "c" else (e.value,)
    return from_parts([code.constant(part, part_dtype(e.dtype)) for part in parts])


def select(condition: Value, then: Number, otherwise: Number) -> Number:
    pairs = zip(parts_of(then), parts_of(otherwise), strict=True)
    return from_parts([x.where(condition, y) for x, y in pairs])


class Code:
    """The body of one function. Nothing from the user's code, not even a name, reaches it."""

    def __init__(self) -> None:
        self.known: ChainMap[Any, Any] = ChainMap({}, {})  # in each open block, and at the entry
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._depth, self._loops, self._names = 1, 0, 0
        self._constants: dict[str, str] = {}
        self._imports: dict[str, set[str]] = {"numba.cuda.libdevice": set(), _INTRINSICS: set()}

    def fresh(self, dtype: DType, stem: str = "v") -> Value:
        self._names += 1
        return Value(self, f"{stem}{self._names}", dtype)

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    def constant(self, number: Any, dtype: DType) -> Value:
        """numba would take a literal for 64 bits wide, so a constant is a global of its own."""
        if dtype == BOOL:
            return Value(self, str(bool(number)), dtype, bool(number))
        if dtype.kind == "f":
            value: Any = float(dtype.type(number))
            text = (
                repr(value)
                if np.isfinite(value)
                else f'"{"-" * int(np.signbit(value))}{abs(value)}"'
            )
            name = f"{dtype}_{len(self._constants)}"
        else:
            value = int(np.array(int(number) % 2**64, U64).astype(dtype))
            text, name = str(value), f"{dtype}_{value}".replace("-", "minus_")
        return Value(self, self._constants.setdefault(f"np.{dtype}({text})", name), dtype, value)

    def text(self, name: str, *operands: Value | int | str) -> str:
        self._imports[_INTRINSICS].add(name)
        return _call(name, operands)

    def bind(self, text: str, dtype: DType, stem: str = "v") -> Value:
        self.line(f"{(value := self.fresh(dtype, stem)).name} = {text}")
        return value

    def once(self, text: str, dtype: DType, stem: str = "v") -> Value:
        """The value of an expression that has no effect and reads no memory."""
        if text not in self.known:
            self.known[text] = self.bind(text, dtype, stem)
        value: Value = self.known[text]
        return value

    def call(self, name: str, dtype: DType, *operands: Value | int | str) -> Value:
        return self.once(self.text(name, *operands), dtype)

    def library(self, name: str, dtype: DType, *operands: Value) -> Value:
        self._imports["numba.cuda.libdevice"].add(name)
        return self.once(_call(name, operands), dtype)

    def variable(self, start: Value) -> Value:
        """One that may be assigned again. Read it through `current`."""
        return self.bind(start.name, start.dtype, "r")

    def current(self, variable: Value) -> Value:
        return self.bind(variable.name, variable.dtype)

    def assign(self, variable: Value, value: Value) -> None:
        self.line(f"{variable.name} = {value.name}")

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        loops = header.startswith("while")
        self.line(f"{header}:")
        length = len(self._lines)
        self._depth, self._loops = self._depth + 1, self._loops + loops
        if self._loops > _MAX_LOOPS or self._depth > _MAX_DEPTH:
            raise NoCudaLowering("its loops and branches are nested too deeply")
        self.known = self.known.new_child()
        yield
        if len(self._lines) == length:
            self.line("pass")
        self.known = self.known.parents
        self._depth, self._loops = self._depth - 1, self._loops - loops

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Write at the top of the function, for use anywhere in it."""
        saved = self._lines, self._depth, self.known
        self._lines, self._depth, self.known = self._entry, 1, ChainMap(self.known.maps[-1])
        yield
        self._lines, self._depth, self.known = saved

    def module(self, name: str, parameters: Sequence[str]) -> str:
        imports = [
            f"from {module} import {', '.join(sorted(names))}"
            for module, names in self._imports.items()
            if names
        ]
        constants = [f"{name} = {text}" for text, name in self._constants.items()]
        header = ["import numpy as np", "from numba import cuda", *imports, "", *constants, "", ""]
        body = [*self._entry, *self._lines] or ["    pass"]
        return "\n".join([*header, f"def {name}({', '.join(parameters)}):", *body, ""])


def _call(name: str, operands: Sequence[Value | int | str]) -> str:
    return f"{name}({', '.join(x.name if isinstance(x, Value) else str(x) for x in operands)})"
