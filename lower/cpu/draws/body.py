"""A function that is being written, with variables, memory, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lower.cpu.math.code import WIDTHS, Code, Operand, Value
from lower.target import Target


class Place(NamedTuple):
    pointer: Value
    kind: str

    def get(self) -> Value:
        code = self.pointer.code
        return code.value(self.kind, f"load {code.type(self.kind)}, {self.pointer}, align 1")

    def set(self, x: Operand) -> None:
        code = self.pointer.code
        value = x if isinstance(x, Value) else code.constant(self.kind, x)
        code.do(f"store {value}, {self.pointer}, align 1")


class Loop(NamedTuple):
    body: Body
    head: str
    end: str

    def leave_if(self, condition: Value) -> None:
        self.body.jump_if(condition, self.end)

    def restart_if(self, condition: Value) -> None:
        self.body.jump_if(condition, self.head)


class Body(Code):
    def __init__(
        self, name: str, target: Target, definitions: dict[str, str], lanes: int = 1
    ) -> None:
        """`definitions` is the module's, and gets all that this function needs."""
        super().__init__(name, lanes, target)
        self.definitions = definitions

    def type(self, kind: str) -> str:
        return kind if kind == "ptr" else super().type(kind)

    # Memory

    def stack(self, size: int) -> Value:
        return self._allocate(f"[{size} x i8]")

    def _allocate(self, type_: str) -> Value:
        name = f"%s{len(self.lines)}"
        self.lines.insert(1, f"  {name} = alloca {type_}, align 16")
        return Value(self, "ptr", name)

    def variable(self, kind: str, first: Operand | None = None) -> Place:
        place = Place(self._allocate(kind), kind)
        if first is not None:
            place.set(first)
        return place

    def place(self, pointer: Value, kind: str, offset: int, item: Value | None = None) -> Place:
        """`offset` bytes on, and then `item` elements of that kind."""
        if offset:
            pointer = self.value("ptr", f"getelementptr i8, {pointer}, i64 {offset}")
        if item is not None:
            pointer = self.value("ptr", f"getelementptr {kind}, {pointer}, {item}")
        return Place(pointer, kind)

    def copy(self, to: Value, source: Value, size: int) -> None:
        for offset in range(0, size, 8):
            self.place(to, "i64", offset).set(self.place(source, "i64", offset).get())

    def table(self, name: str, kind: str, numbers: Sequence[float]) -> Value:
        items = ", ".join(str(self.constant(kind, number)) for number in numbers)
        self.definitions[name] = f"@{name} = internal constant [{len(numbers)} x {kind}] [{items}]"
        return Value(self, "ptr", f"@{name}")

    # Control flow

    def _labels(self, *names: str) -> list[str]:
        return [f"{name}{len(self.lines)}" for name in names]

    def _fall_into(self, label: str) -> None:
        self.do(f"br label %{label}")
        self.start(label)

    def jump_if(self, condition: Value, label: str) -> None:
        (onward,) = self._labels("onward")
        self.do(f"br {condition}, label %{label}, label %{onward}")
        self.start(onward)

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        then, end = self._labels("then", "joined")
        if rarely:
            self.branch_rarely(condition.text, then, end)
        else:
            self.do(f"br {condition}, label %{then}, label %{end}")
        self.start(then)
        yield
        self._fall_into(end)

    def choose(
        self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """Only the chosen arm runs."""
        *labels, end = self._labels("yes", "no", "chosen")
        self.do(f"br {condition}, label %{labels[0]}, label %{labels[1]}")
        result = None
        for label, arm in zip(labels, (then, otherwise), strict=True):
            self.start(label)
            value = arm()
            result = result or self.variable(value.kind)
            result.set(value)
            self.do(f"br label %{end}")
        self.start(end)
        assert result is not None
        return result.get()

    @contextmanager
    def loop(self) -> Iterator[Loop]:
        head, end = self._labels("again", "after")
        self._fall_into(head)
        yield Loop(self, head, end)
        self.do(f"br label %{head}")
        self.start(end)

    @contextmanager
    def count(self, begin: Operand, end: Operand, step: int = 1) -> Iterator[Value]:
        counter = self.variable("i64", begin)
        with self.loop() as loop:
            turn = counter.get()
            loop.leave_if(turn >= end)
            yield turn
            counter.set(turn + step)

    # Functions

    def function(
        self,
        name: str,
        write: Callable[..., Value | None],
        kinds: Sequence[str],
        attribute: str = "noinline",
        lanes: int = 1,
    ) -> Value:
        """A pointer to the function that `write(body, *parameters)` gives the result of."""
        if name not in self.definitions:
            inner = Body(name, self.target, self.definitions, lanes)
            inner.imports = self.imports
            result = write(inner, *map(inner.parameter, kinds))
            inner.do(f"ret {'void' if result is None else result}")
            parameters = ", ".join(map(str, inner.parameters))
            kind = "void" if result is None else result.kind
            head = f"define internal {kind} @{name}({parameters}) {attribute} nounwind {{"
            self.definitions[name] = "\n".join((head, *inner.lines, "}"))
        return Value(self, "ptr", f"@{name}")

    def invoke(self, result: str, function: Value, *arguments: Value) -> Value:
        call = f"call {result} {function.text}({', '.join(map(str, arguments))})"
        if result != "void":
            return self.value(result, call)
        self.do(call)
        return Value(self, result, "")


def resized(x: Value, kind: str) -> Value:
    """An unsigned integer, cut or widened."""
    if x.kind == kind:
        return x
    return x.convert("trunc" if WIDTHS[kind] < x.width else "zext", kind)


def wide_product(x: Value, y: Operand) -> tuple[Value, Value]:
    """The high and the low word."""
    product = x.convert("zext", "i128") * x.like(y).convert("zext", "i128")
    high = x.code.value("i128", f"lshr {product}, 64")
    return high.convert("trunc", "i64"), product.convert("trunc", "i64")


def leading_zeros(x: Value) -> Value:
    count = x.code.call("i64", "llvm.ctlz.i64", ("i64", x.text), ("i1", "false"))
    return Value(x.code, "i64", count)


def libm(name: str, *operands: Value) -> Value:
    """The C library's function, which is the one that NumPy's distributions call."""
    code = operands[0].code
    return Value(code, "double", code.call("double", name, *[(x.type, x.text) for x in operands]))
