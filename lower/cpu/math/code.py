"""A small language of values over LLVM text, in which a routine reads like its mathematics."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import TypeAlias

from lower.cpu.cold_calls import cold_callee
from lower.target import Target
from tracer.ir.records import record

WIDTHS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "float": 32, "double": 64}
RARELY = '!prof !{!"branch_weights", i32 1, i32 2000}'
_SUFFIXES = {"float": "f32", "double": "f64"}
_SAME_WIDTH = {"float": "i32", "double": "i64", "i32": "float", "i64": "double"}

Operand: TypeAlias = "Value | float"


@record(frozen=True)
class Routine:
    """An LLVM function. Symbols are spelled without the `@`."""

    name: str
    definitions: dict[str, str]  # it and all that it needs, declarations included
    imports: tuple[str, ...]  # for `numpy_loops.resolve`
    general: Routine | None = None  # gives the same, and is called for unusual arguments


class Code:
    """A function that is being written. Every value in it has `lanes` elements."""

    def __init__(self, name: str, lanes: int, target: Target) -> None:
        self.name, self.lanes, self.target = name, lanes, target
        self.parameters: list[Value] = []
        self.lines = ["entry:"]
        self.definitions: dict[str, str] = {}
        self.imports: list[str] = []
        self.deferred: Value | None = None  # the lanes that are left to NumPy's loop
        self.branches_away = lanes == 1  # as soon as a lane is deferred
        self.has_substitutes = False  # in deferred lanes, so that it can go on with them

    def type(self, kind: str) -> str:
        return kind if self.lanes == 1 else f"<{self.lanes} x {kind}>"

    def result_type(self, kinds: Sequence[str]) -> str:
        types = ", ".join(map(self.type, kinds))
        return types if len(kinds) == 1 else f"{{{types}}}"

    def parameter(self, kind: str) -> Value:
        self.parameters.append(Value(self, kind, f"%p{len(self.parameters)}"))
        return self.parameters[-1]

    def constant(self, kind: str, number: float) -> Value:
        text = literal(kind, number)
        return Value(self, kind, text if self.lanes == 1 else f"splat ({kind} {text})")

    def operand(self, kind: str, number: float) -> Value:
        """A constant for one instruction, which with AVX2 can read it from memory.

        If LLVM knew the value, it would spend a register and a broadcast on it.
        """
        if self.target.vector_bits != 256 or self.lanes * WIDTHS.get(kind, 0) < 256 or not number:
            return self.constant(kind, number)
        symbol = f"math.{kind}.{literal(kind, number)}.x{self.lanes}"
        hidden = f"private externally_initialized constant {self.constant(kind, number)}"
        self.definitions[symbol] = f"@{symbol} = {hidden}, align 32"
        return self.value(kind, f"load {self.type(kind)}, ptr @{symbol}, align 32")

    def assign(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return name

    def value(self, kind: str, instruction: str) -> Value:
        return Value(self, kind, self.assign(instruction))

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def start(self, block: str) -> None:
        self.lines.append(f"{block}:")

    def branch_rarely(self, condition: str, rare: str, usual: str) -> None:
        self.do(f"br i1 {condition}, label %{rare}, label %{usual}, {RARELY}")

    def call(self, result: str, symbol: str, *arguments: tuple[str, str]) -> str:
        """Declare and call an outside function. Each argument is a type and a value."""
        types = ", ".join(type_ for type_, _ in arguments)
        self.definitions[symbol] = f"declare {result} @{symbol}({types})"
        call = f"call {result} @{symbol}({', '.join(map(' '.join, arguments))})"
        if result != "void":
            return self.assign(call)
        self.do(call)
        return ""

    def apply(
        self, routine: Routine, arguments: list[Value], kinds: Sequence[str], attribute: str
    ) -> list[Value]:
        """Call a routine, whose results are of these kinds."""
        self.definitions.update(routine.definitions)
        self.imports += routine.imports
        type_, listed = self.result_type(kinds), ", ".join(map(str, arguments))
        callee = f"{type_} @{routine.name}"
        if attribute == "cold":
            types = [x.type for x in arguments]
            callee = cold_callee(type_, routine.name, types, self.target, self.definitions)
        call = self.assign(f"call {callee}({listed}) {attribute}")
        if len(kinds) == 1:
            return [Value(self, kinds[0], call)]
        return [self.value(k, f"extractvalue {type_} {call}, {i}") for i, k in enumerate(kinds)]

    def give(self, values: tuple[Value, ...]) -> None:
        """Return a value, or a struct of several."""
        type_, result = self.result_type([x.kind for x in values]), values[0].text
        if len(values) > 1:
            result = "poison"
            for field, value in enumerate(values):
                result = self.assign(f"insertvalue {type_} {result}, {value}, {field}")
        self.do(f"ret {type_} {result}")

    def finish(self, values: tuple[Value, ...], attributes: str = "") -> Routine:
        self.give(values)
        parameters = ", ".join(map(str, self.parameters))
        type_ = self.result_type([x.kind for x in values])
        head = f"define internal {type_} @{self.name}({parameters})"
        text = "\n".join((f"{head} {attributes}nounwind {{", *self.lines, "}"))
        imports = tuple(dict.fromkeys(self.imports))
        return Routine(self.name, {**self.definitions, self.name: text}, imports)


class Value:
    """A number in each lane. Python's numbers take the kind of the Value that they meet.

    Integers are signed, and `>>` keeps the sign. Ordering floats raises the invalid flag on a NaN,
    so routines order the `bits` of anything that may be one.
    """

    __slots__ = ("code", "kind", "text")

    def __init__(self, code: Code, kind: str, text: str) -> None:
        self.code, self.kind, self.text = code, kind, text

    def __str__(self) -> str:
        return f"{self.type} {self.text}"

    @property
    def type(self) -> str:
        return self.code.type(self.kind)

    @property
    def width(self) -> int:
        return WIDTHS[self.kind]

    @property
    def is_float(self) -> bool:
        return self.kind in _SUFFIXES

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.code.constant(self.kind, other)

    def operand(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.code.operand(self.kind, other)

    def convert(self, instruction: str, kind: str) -> Value:
        return self.code.value(kind, f"{instruction} {self} to {self.code.type(kind)}")

    def bits(self) -> Value:
        return self.convert("bitcast", _SAME_WIDTH[self.kind])

    as_float = bits

    def to_float(self) -> Value:
        return self.convert("sitofp", _SAME_WIDTH[self.kind])

    def binary(self, instruction: str, other: Operand) -> Value:
        return self.code.value(self.kind, f"{instruction} {self}, {self.like(other).text}")

    def _arithmetic(self, name: str, other: Operand) -> Value:
        return (
            self.binary("f" + name, self.operand(other))
            if self.is_float
            else self.binary(name, other)
        )

    def _compare(self, floats: str, integers: str, other: Operand) -> Value:
        test = f"fcmp {floats}" if self.is_float else f"icmp {integers}"
        return self.code.value("i1", f"{test} {self}, {self.like(other).text}")

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.code.value(self.kind, f"fneg {self}") if self.is_float else 0 - self

    def __abs__(self) -> Value:
        return intrinsic("fabs", self)

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, count: int) -> Value:
        return self.binary("shl", count)

    def __rshift__(self, count: int) -> Value:
        return self.binary("ashr", count)

    def shift_in_zeros(self, count: int) -> Value:
        return self.binary("lshr", count)

    def __lt__(self, other: Operand) -> Value:
        return self._compare("olt", "slt", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare("ogt", "sgt", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare("oge", "sge", other)

    def equals(self, other: Operand) -> Value:
        return self._compare("oeq", "eq", other)

    def differs(self, other: Operand) -> Value:
        return self._compare("une", "ne", other)

    def above(self, other: Operand) -> Value:
        """`>` for unsigned integers."""
        return self._compare("ugt", "ugt", other)


def literal(kind: str, number: float) -> str:
    if kind == "float":
        (number,) = struct.unpack("f", struct.pack("f", number))
    if kind in _SUFFIXES:
        return "0x" + struct.pack(">d", number).hex().upper()
    half = 1 << (WIDTHS[kind] - 1)
    return str((int(number) + half) % (2 * half) - half)


def intrinsic(name: str, first: Value, *others: Operand, strict: bool = False) -> Value:
    """Call one of LLVM's intrinsics whose operands and result all have one type.

    A `strict` operation is there for its flags too, so it is neither hoisted nor folded.
    """
    code = first.code
    suffix = ("" if code.lanes == 1 else f"v{code.lanes}") + _SUFFIXES.get(first.kind, first.kind)
    arguments = [(first.type, first.like(x).text) for x in (first, *others)]
    if strict:
        name = f"experimental.constrained.{name}"
        arguments += [("metadata", '!"round.tonearest"'), ("metadata", '!"fpexcept.strict"')]
    return Value(code, first.kind, code.call(first.type, f"llvm.{name}.{suffix}", *arguments))


def where(condition: Value, then: Value, otherwise: Operand) -> Value:
    return then.code.value(then.kind, f"select {condition}, {then}, {then.like(otherwise)}")


def by_register(operation: Callable[..., str], kind: str, count: int, *operands: Value) -> Value:
    """Apply an operation on registers of `count` lanes to vectors of any length."""
    code = operands[0].code
    if code.lanes == count:
        return Value(code, kind, operation(*(x.text for x in operands)))
    pieces = []
    for start in range(0, code.lanes, count):
        picks = [min(lane, code.lanes) for lane in range(start, start + count)]
        registers = [shuffle(code, x.type, x.text, "poison", picks) for x in operands]
        pieces.append(operation(*registers))
    whole, count = joined(code, kind, count, pieces), max(count, code.lanes)
    if count > code.lanes:
        whole = shuffle(code, f"<{count} x {kind}>", whole, "poison", [*range(code.lanes)])
    return Value(code, kind, whole)


def joined(code: Code, kind: str, count: int, pieces: list[str]) -> str:
    """Vectors of `count` lanes, end to end."""
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [shuffle(code, f"<{count} x {kind}>", a, b, [*range(2 * count)]) for a, b in pairs]
        count *= 2
    return pieces[0]


def shuffle(code: Code, type_: str, first: str, second: str, picks: list[int]) -> str:
    mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
    return code.assign(f"shufflevector {type_} {first}, {type_} {second}, {mask}")
