"""Writes the text of one LLVM function.

An instruction that has no effect and cannot trap is *pure*. It is written once for all the code
that it dominates, and outside every loop that its operands do not depend on. So LLVM needs neither
value numbering nor code motion, and expansions need not care what is invariant.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import Any

from lower.cpu import abi
from lower.cpu.emit.values import BITS, Value, constant, i64, type_of
from lower.target import Target
from tracer.ir.records import record
from tracer.temporarily import temporarily

_FOLDS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "smin": min,
    "smax": max,
    "eq": operator.eq,
    "ne": operator.ne,
    "slt": operator.lt,
    "sle": operator.le,
    "sgt": operator.gt,
    "sge": operator.ge,
}
_RIGHT_IDENTITIES = {"add": 0, "sub": 0, "or": 0, "xor": 0, "mul": 1, "and": -1}
_ALIGNMENTS = {kind: max(bits // 8, 1) for kind, bits in BITS.items()}
_CHOICES = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}


@record
class Unit:
    """What the functions of one module share."""

    target: Target
    fastmath: bool
    definitions: dict[str, str] = field(default_factory=dict)  # by symbol
    on_define: Callable[[str], None] = lambda name: None  # hears of each task and nest
    imports: dict[str, None] = field(default_factory=dict)
    outlined: dict[str, str] = field(default_factory=dict)  # their names, by their text
    # The task of each Subroutine, and which part of which name each word of its closure is.
    subroutines: dict[object, tuple[Value, list[tuple[int, int]]]] = field(default_factory=dict)
    procedures: dict[object, str] = field(default_factory=dict)  # the function of each
    inlined_lines: int = 0

    @property
    def is_x86(self) -> bool:
        return self.target.triple.startswith("x86")

    def supports(self, x86_feature: str) -> bool:
        """For the features that x86 gained late, and that other CPUs have as a matter of course."""
        return not self.is_x86 or self.target.has(x86_feature)

    def define(self, stem: str, text: str) -> str:
        """The name for a function whose text calls it `stem`. Equal ones are defined once."""
        if text not in self.outlined:
            name = self.outlined[text] = f"{stem}{len(self.outlined)}"
            self.definitions[name] = text.replace(f"@{stem}(", f"@{name}(", 1)
            self.on_define(name)
        return f"@{self.outlined[text]}"


class _Level:
    """The code at one loop depth. While a deeper one is open, it ends in that loop's preheader."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.keys: list[Hashable] = []  # of what is known from it, the latest last


class _Scope:
    """What becomes known at this loop depth is forgotten at its end."""

    def __init__(self, b: Builder) -> None:
        self._known, self._keys = b.known, b._levels[-1].keys

    def __enter__(self) -> None:
        self._mark = len(self._keys)

    def __exit__(self, *_: object) -> None:
        for key in self._keys[self._mark :]:
            self._known.pop(key, None)
        del self._keys[self._mark :]


class Builder:
    def __init__(self, unit: Unit, depth: int = 0, letters: str = "vb") -> None:
        """One for code inside `depth` loops of another function names its values and labels with
        other letters. What does not change in its own loops goes ahead of them, and no further.
        """
        self.unit = unit
        self.target = unit.target
        self.mask: Value | None = None  # the active lanes; None when all are
        self.known: dict[Hashable, Any] = {}  # what has been computed on every path to here
        self.prologue: list[str] = []
        self.block = "entry"
        self.is_rare = False  # in a branch that is rarely taken
        self.is_cold = False  # whether LLVM will translate it in haste
        self.values: list[Value] = []  # by their numbers
        self.contents: dict[str, str] = {}  # the type of each local that may be moved elsewhere
        self.depth = depth  # how many loops are open
        self._levels = [_Level()] * (depth + 1)
        self._value, self._label = f"%{letters[0]}", letters[1]
        self._serials = itertools.count()
        self._buffers: dict[Hashable, Value] = {}

    def text(self, signature: str) -> str:
        return "\n".join(
            (f"define {signature} {{", "entry:", *self.prologue, *self._levels[0].lines, "}")
        )

    # Placing instructions

    def fresh(self, kind: str, lanes: int = 1) -> Value:
        value = Value(kind, lanes, f"{self._value}{len(self.values)}", self.depth)
        self.values.append(value)
        return value

    def do(self, instruction: str) -> None:
        self._levels[-1].lines.append(instruction)

    def here(self, kind: str, lanes: int, instruction: str) -> Value:
        value = self.fresh(kind, lanes)
        self._levels[-1].lines.append(f"{value.text} = {instruction}")
        return value

    def on_entry(self, kind: str, instruction: str) -> Value:
        value = self.fresh(kind)
        value.depth = 0
        self.prologue.append(f"{value.text} = {instruction}")
        return value

    def once(self, kind: str, lanes: int, instruction: str, depth: int) -> Value:
        value: Value | None = self.known.get(instruction)
        if value is None:
            name, level = f"{self._value}{len(self.values)}", self._levels[depth]
            self.known[instruction] = value = Value(kind, lanes, name, depth)
            self.values.append(value)
            level.lines.append(f"{name} = {instruction}")
            level.keys.append(instruction)
        return value

    def pure(self, kind: str, lanes: int, instruction: str, *operands: Value) -> Value:
        depth = 0
        for x in operands:
            if x.depth > depth:
                depth = x.depth
        return self.once(kind, lanes, instruction, depth)

    def remember(self, key: Hashable, value: object, depth: int = -1) -> None:
        """Add to `known` until the innermost scope at that loop depth ends."""
        self.known[key] = value
        self._levels[depth].keys.append(key)

    def assume(self, condition: Value, holds: bool = True) -> None:
        """For a scalar, until the scope ends."""
        self.remember(condition, holds)

    def settled(self, condition: Value) -> float | None:
        """Whether it holds here, if that is known."""
        holds: float | None = self.known.get(condition, condition.constant)
        return holds

    # Control flow

    def label(self) -> str:
        return f"{self._label}{next(self._serials)}"

    def start(self, label: str) -> None:
        self.do(f"{label}:")
        self.block = label

    def fall_into(self, label: str) -> None:
        self.do(f"br label %{label}")
        self.start(label)

    def end_block(self) -> None:
        """Go on in a new basic block, which LLVM cannot join to this one. It costs no code."""
        label = self.label()
        if self.is_cold:
            return self.fall_into(label)
        self.do(f'callbr void asm "", ""() to label %{label} []')
        self.start(label)

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")
        self.start(self.label())

    def branch(self, condition: Value, then: str, otherwise: str, rarely: bool = False) -> None:
        weights = ', !prof !{!"branch_weights", i32 1, i32 2000}' if rarely else ""
        self.do(f"br {condition.operand}, label %{then}, label %{otherwise}{weights}")

    def scope(self) -> _Scope:
        return _Scope(self)

    @contextmanager
    def when(self, condition: Value, rarely: bool = False) -> Iterator[None]:
        if self.settled(condition):
            with self.scope():
                yield
            return
        then, end = self.label(), self.label()
        self.branch(condition, then, end, rarely)
        self.start(then)
        was_rare, self.is_rare = self.is_rare, self.is_rare or rarely
        with self.scope():
            self.assume(condition)
            yield
        self.is_rare = was_rare
        self.fall_into(end)

    def either(self, condition: Value, *arms: Callable[[], object], rarely: bool = False) -> None:
        """Run the first arm if the condition holds, else the second."""
        labels, end = (self.label(), self.label()), self.label()
        self.branch(condition, *labels, rarely)
        was_rare, self.is_rare = self.is_rare, self.is_rare or rarely
        for label, arm in zip(labels, arms, strict=True):
            self.start(label)
            with self.scope():
                arm()
            self.is_rare = was_rare
            self.do(f"br label %{end}")
        self.start(end)

    @contextmanager
    def loop(self) -> Iterator[str]:
        """Gives the label of the loop's head. The body must end in a branch."""
        head = self.block = self.label()
        self._levels.append(_Level())
        self.depth += 1
        with self.scope():
            yield head
        self.depth -= 1
        body = self._levels.pop().lines
        self._levels[-1].lines += (f"br label %{head}", f"{head}:", *body)

    @contextmanager
    def count(self, begin: Value, end: Value) -> Iterator[Value]:
        """A loop from `begin` up to `end`, which must be greater.

        A `freeze` hides the counter from LLVM's strength reduction, which would double the compile
        time and find little: an address is already a hoisted pointer plus a scaled counter.
        """
        before, after = self.block, self.label()
        with self.loop() as head:
            yield (turn := self.fresh("i64"))
            following = self.here("i64", 1, f"freeze {self.binary('add', turn, 1)}").text
            sources = f"[{begin.text}, %{before}], [{following}, %{self.block}]"
            self._levels[-1].lines.insert(0, f"{turn.text} = phi i64 {sources}")
            self.branch(self.here("i1", 1, f"icmp ne i64 {following}, {end.text}"), head, after)
        self.start(after)

    def under(self, mask: Value | None) -> temporarily:
        return temporarily(self, mask=mask)

    def active(self, condition: Value) -> Value:
        """The lanes that are active and meet the condition."""
        return condition if self.mask is None else self.binary("and", self.mask, condition)

    def any(self, condition: Value) -> Value:
        is_long = condition.compared_bits == 64 and self.target.vector_bits == 256
        if is_long and condition.lanes >= 4:  # the signs of one register are tested as they stand
            signs = condition.signs or self._widened(condition)
            while (half := signs.lanes // 2) > 2:
                signs = self.binary("or", *[self.section(signs, k, half) for k in (0, half)])
            condition = self.compare("slt", signs, 0)
        return condition if condition.lanes == 1 else self.compare("ne", self.packed(condition), 0)

    def packed(self, mask: Value) -> Value:
        """One integer with a bit for each lane."""
        return self.pure(f"i{mask.lanes}", 1, f"bitcast {mask} to i{mask.lanes}", mask)

    # Pure instructions. A scalar beside a vector is splatted, and a number becomes a constant.

    def splat(self, x: Value, lanes: int) -> Value:
        if x.lanes == lanes:
            return x
        assert x.lanes == 1, "a varying value is used where a uniform one is needed"
        if x.constant is not None:
            return constant(x.kind, x.constant, lanes)
        vector = type_of(x.kind, lanes)
        first = self.pure(x.kind, lanes, f"insertelement {vector} poison, {x}, i32 0", x)
        spread = f"shufflevector {first}, {vector} poison, <{lanes} x i32> zeroinitializer"
        result = self.pure(x.kind, lanes, spread, x)
        result.scalar = x
        return result

    def _alike(self, x: Value, y: Value | float) -> tuple[Value, Value]:
        if not isinstance(y, Value):
            return x, x.like(y)
        if x.lanes == y.lanes:
            return x, y
        lanes = max(x.lanes, y.lanes)
        return self.splat(x, lanes), self.splat(y, lanes)

    def binary(self, name: str, x: Value, y: Value | int) -> Value:
        if not isinstance(y, Value) or x.lanes != y.lanes:
            x, y = self._alike(x, y)
        if name in _FOLDS:
            if x.integer is not None:
                if y.integer is not None:
                    return x.like(_FOLDS[name](x.integer, y.integer))
                x, y = (x, y) if name == "sub" else (y, x)
            if y.integer == _RIGHT_IDENTITIES[name]:
                return x
            if name == "and" and y.integer == 0:
                return y
            bits = x.compared_bits
            if bits and (y.compared_bits == bits or y.integer):
                return self._join_masks(name, x, y)
        elif name == "ashr" and x.integer is not None and y.integer is not None:
            return x.like(x.integer >> y.integer)
        depth = x.depth if x.depth > y.depth else y.depth
        return self.once(x.kind, x.lanes, f"{name} {x.operand}, {y.text}", depth)

    def _join_masks(self, name: str, x: Value, y: Value) -> Value:
        if self.has_wide_masks(x.compared_bits, x.lanes):
            mask = self.mask_from(
                self.binary(name, self._widened(x), y.integer or self._widened(y))
            )
        else:
            mask = self.pure(x.kind, x.lanes, f"{name} {x}, {y.text}", x, y)
            mask.compared_bits = x.compared_bits
        if x.signs and y.integer and name == "xor":
            mask.signs = self.invert(x.signs)
        return mask

    def has_wide_masks(self, bits: int, lanes: int) -> bool:
        """Whether comparisons of such vectors are combined as integers of their own width.

        With AVX2, LLVM would pack each mask into one register for an `and`, and unpack it after.
        """
        return bits >= 32 and bits * lanes > 256 == self.target.vector_bits

    def mask_from(self, wide: Value) -> Value:
        mask = self.compare("slt", wide, 0)
        mask.wide = wide
        return mask

    def opaque(self, x: Value) -> Value:
        """The same integers, but LLVM cannot see how they were made."""
        kind = "double" if x.bits == 64 else "float"  # only floats can be fenced
        if not (lanes := x.lanes * x.bits // BITS[kind]):
            return self.section(self.opaque(self.shuffle(x, None, [0, 1, 0, 1])), 0, x.lanes)
        real = self.pure(kind, lanes, f"bitcast {x} to {type_of(kind, lanes)}", x)
        real = self.intrinsic("arithmetic.fence", real)
        return self.pure(x.kind, x.lanes, f"bitcast {real} to {x.type}", real)

    def _widened(self, mask: Value) -> Value:
        return mask.wide or self.opaque(self.convert("sext", mask, f"i{mask.compared_bits}"))

    def invert(self, x: Value) -> Value:
        return self.binary("xor", x, -1)

    def negate(self, x: Value) -> Value:
        return self.binary("sub", x.like(0), x)

    def compare(self, predicate: str, x: Value, y: Value | float) -> Value:
        x, y = self._alike(x, y)
        if predicate in _FOLDS and x.integer is not None and y.integer is not None:
            return constant("i1", _FOLDS[predicate](x.integer, y.integer), x.lanes)
        if predicate in ("oeq", "une") and {x.constant, y.constant} & {math.inf, -math.inf}:
            # LLVM would make this an ordering, which signals on NaN.
            bits = [self.convert("bitcast", v, f"i{v.bits}") for v in (x, y)]
            return self.compare(predicate[1:], *bits)
        if (
            predicate in ("oeq", "une")
            and x.text == y.text
            and x.lanes > 1
            and not self.unit.is_x86
        ):
            # LLVM would join two tests for NaN into one, which NEON makes of orderings.
            size, infinity = (
                self.convert("bitcast", v, f"i{x.bits}")
                for v in (self.intrinsic("fabs", x), x.like(math.inf))
            )
            return self.compare("sgt" if predicate == "une" else "sle", size, infinity)
        name = "icmp" if x.kind[0] == "i" else "fcmp"
        result = self.pure("i1", x.lanes, f"{name} {predicate} {x.operand}, {y.text}", x, y)
        result.compared_bits = x.bits
        if x.lanes >= 4 and y.integer == 0 and predicate in ("slt", "sge"):
            result.signs = x if predicate == "slt" else self.invert(x)
        return result

    def is_null(self, pointer: Value) -> Value:
        return self.pure("i1", 1, f"icmp eq {pointer}, null", pointer)

    def select(self, condition: Value, x: Value, y: Value | float) -> Value:
        x, y = self._alike(self.splat(x, max(x.lanes, condition.lanes)), y)
        if condition.constant is not None:
            return x if condition.constant else y
        if condition.wide and x.kind == "i1":
            arms = self.binary("and", condition, x), self.binary("and", self.invert(condition), y)
            return self.binary("or", *arms)
        if condition.wide and x.bits == 32 < condition.wide.bits:
            condition = self.mask_from(self.convert("trunc", condition.wide, "i32"))
        wide = condition.wide
        if wide and wide.bits == x.bits and _is_all_zeros(x) != _is_all_zeros(y):
            kept, wide = (y, self.invert(wide)) if _is_all_zeros(x) else (x, wide)
            bits = self.binary("and", self.convert("bitcast", kept, wide.kind), wide)
            return self.convert("bitcast", bits, x.kind)
        condition = condition.scalar or condition
        # Without the hint, LLVM makes a branch of a select that has a load for an operand.
        hint = ", !unpredictable !{}" if x.lanes == 1 and x.kind[0] == "i" else ""
        result = self.pure(x.kind, x.lanes, f"select {condition}, {x}, {y}{hint}", condition, x, y)
        result.is_blend = True
        return result

    def convert(self, name: str, x: Value, kind: str) -> Value:
        if x.kind == kind:
            return x
        return self.pure(kind, x.lanes, f"{name} {x} to {type_of(kind, x.lanes)}", x)

    def resize(self, x: Value, kind: str, signed: bool = False) -> Value:
        if x.integer is not None:
            return constant(kind, x.integer if signed else x.integer % (1 << x.bits), x.lanes)
        return self.convert(
            "trunc" if BITS[kind] < x.bits else "sext" if signed else "zext", x, kind
        )

    def intrinsic(self, name: str, x: Value, *others: Value | float, flag: str = "") -> Value:
        """One whose operands and result all have one type, save for a constant `flag`."""
        operands = [x, *(y if isinstance(y, Value) else x.like(y) for y in others)]
        if name in _FOLDS and x.integer is not None and operands[1].integer is not None:
            return x.like(_FOLDS[name](x.integer, operands[1].integer))
        if self.is_cold and name in _CHOICES:  # the quick code generator knows few intrinsics
            return self.select(self.compare(_CHOICES[name], *operands), *operands)
        arguments = ", ".join(map(str, operands)) + (flag and f", {flag}")
        return self.pure(x.kind, x.lanes, f"call {x.type} @llvm.{name}({arguments})", *operands)

    def field(self, record: Value, position: int, kind: str, lanes: int) -> Value:
        return self.pure(kind, lanes, f"extractvalue {record}, {position}", record)

    def extract(self, x: Value, lane: Value | int) -> Value:
        if x.lanes == 1 or x.scalar is not None:
            return x.scalar or x
        lane = lane if isinstance(lane, Value) else i64(lane)
        return self.pure(x.kind, 1, f"extractelement {x}, {lane}", x, lane)

    def vector(self, scalars: Sequence[Value]) -> Value:
        result = Value(scalars[0].kind, len(scalars), "poison")
        for lane, x in enumerate(scalars):
            instruction = f"insertelement {result}, {x}, i32 {lane}"
            result = self.pure(x.kind, len(scalars), instruction, result, x)
        return result

    def shuffle(self, x: Value, y: Value | None, picks: Sequence[int | None]) -> Value:
        """Lanes of `x` and then of `y`, by number. None stands for a lane that is never used."""
        if len(picks) == x.lanes and all(pick in (k, None) for k, pick in enumerate(picks)):
            return x
        if len(picks) == 1:
            return self.extract(x, picks[0] or 0)
        y = y or Value(x.kind, x.lanes, "poison")
        numbers = ", ".join(["i32 poison" if pick is None else f"i32 {pick}" for pick in picks])
        instruction = f"shufflevector {x}, {y}, <{len(picks)} x i32> <{numbers}>"
        return self.pure(x.kind, len(picks), instruction, x, y)

    def section(self, x: Value, start: int, lanes: int) -> Value:
        if x.constant is not None:
            return constant(x.kind, x.constant, lanes)
        if x.scalar is not None:
            return self.splat(x.scalar, lanes)
        return self.shuffle(x, None, range(start, start + lanes))

    def offset(self, pointer: Value, unit: int, count: Value | int) -> Value:
        """The pointer moved by `count` steps of `unit` bytes."""
        count = count if isinstance(count, Value) else i64(count)
        if count.constant == 0:
            return pointer
        instruction = f"getelementptr [{unit} x i8], {pointer.operand}, {count.operand}"
        return self.pure("ptr", count.lanes, instruction, pointer, count)

    # Memory and calls

    def variable(self, kind: str, lanes: int = 1) -> Value:
        """A pointer to a local that LLVM will keep in registers."""
        pointer = self.on_entry("ptr", f"alloca {type_of(kind, lanes)}")
        self.contents[pointer.text] = type_of(kind, lanes)
        return pointer

    def buffer(self, size: int, purpose: Hashable = None) -> Value:
        """Bytes on the stack. Requests with the same size and purpose share them."""
        key = (size, next(self._serials) if purpose is None else (purpose,))
        if key not in self._buffers:
            alignment = min(64, 1 << (max(size, 8).bit_length() - 1))
            self._buffers[key] = self.on_entry("ptr", f"alloca [{size} x i8], align {alignment}")
        return self._buffers[key]

    def load(self, pointer: Value, kind: str, lanes: int = 1, align: int | None = None) -> Value:
        place = f"{pointer.operand}, align {align or _ALIGNMENTS[kind]}"
        return self.here(kind, lanes, f"load {type_of(kind, lanes)}, {place}")

    def store(self, pointer: Value, x: Value, align: int | None = None) -> None:
        self.do(f"store {x.operand}, {pointer.operand}, align {align or _ALIGNMENTS[x.kind]}")

    def store_whole(self, pointer: Value, x: Value) -> None:
        """LLVM would mask the store of a blend with the old value: several times slower."""
        volatile = "volatile " * x.is_blend
        self.do(f"store {volatile}{x}, {pointer}, align {_ALIGNMENTS[x.kind]}")

    def store_masked(self, pointer: Value, x: Value, mask: Value) -> None:
        """With AVX-512, LLVM 22 folds a truncation into the store. If it then finds that just one
        lane is active, it writes that lane at its old width, over the neighbours.
        """
        if self.target.has("avx512f") and x.kind in ("i8", "i16", "i32"):
            x = self.opaque(x)
        self.do(f"call void @llvm.masked.store({x}, {aligned(pointer, x.kind)}, {mask})")

    def declared(self, name: str) -> Value:
        """The address of a function of the runtime."""
        result, parameters = abi.RUNTIME[name]
        self.unit.definitions.setdefault(name, f"declare {result} @{name}({parameters})")
        return Value("ptr", 1, f"@{name}")

    def runtime(self, name: str, *arguments: Value) -> Value:
        return self.call(abi.RUNTIME[name][0], self.declared(name).text, *arguments)

    def call(self, result: str, callee: str, *arguments: Value, attribute: str = "") -> Value:
        instruction = f"call {result} {callee}({', '.join(map(str, arguments))}) {attribute}"
        if result != "void":
            return self.here(result, 1, instruction)
        self.do(instruction)
        return Value(result, 1, "")


def _is_all_zeros(x: Value) -> bool:
    return x.constant == 0 and math.copysign(1, x.constant) > 0


def aligned(pointer: Value, kind: str) -> str:
    """A pointer as the masked intrinsics take it."""
    return f"{pointer.type} align {_ALIGNMENTS[kind]} {pointer.text}"
