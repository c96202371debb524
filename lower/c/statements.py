"""Statements as C."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lower.c.errors import NoCForm
from lower.c.expressions import Expressions
from lower.c.helpers import Library
from lower.c.interface import STATUS_NAMES, field_name
from lower.c.lanes import Run, Splitter
from lower.c.numbers import stored_type, value_type
from lower.c.operations import Code, from_stored, operate, to_stored
from lower.c.prepare import Declare
from lower.c.source import Source, identifier
from lower.c.storage import Storage
from lower.loops.ir import Acquire, Assign, Combine, Convert, Fetch, Lanes, Load, Release, Store
from tracer.ir import index
from tracer.ir.analysis.aliases import SlotGraph
from tracer.ir.expr import DType, Expr, Func, Sym, negation
from tracer.ir.program import (
    RAISED,
    Block,
    BorrowItem,
    Exit,
    Extern,
    For,
    Hold,
    HoldItem,
    If,
    Label,
    Leave,
    Let,
    Program,
    Scope,
    Slot,
    Take,
    TakeItem,
    While,
)
from tracer.ir.walk import find_all


class Function:
    def __init__(self, source: Source, library: Library, loops: Program, body: Block) -> None:
        self.source, self.library, self.body = source, library, body
        self.code = Expressions(source, library, body)
        self.aliases = SlotGraph(loops.body, loops.overlaps)
        self.storage = Storage(self.code, loops.inputs, body)
        self.from_zero = {s.func for s in find_all(Acquire, body)}
        self.from_zero |= set(filter(_is_ascending, loops.inputs))
        self.labels: dict[Label, str] = {}
        self.label_count = 0
        # Inside Lanes, but not inside a loop over them:
        self.lanes: Splitter | None = None
        self.mask: object = None  # the key of the array that says which lanes are active

    def _is_punned(self, func: Func) -> bool:
        """Whether its memory may be read as another dtype, which C allows only through memcpy."""
        return any(isinstance(f, Func) and f.dtype != func.dtype for f in self.aliases.family(func))

    def write(self) -> None:
        source = self.source
        if not self.storage.is_used:
            self.block(self.body)
            return
        source.line(f"int status = {STATUS_NAMES[RAISED]};")
        with source.braces():
            self.block(self.body)
        source.line("done:")
        self.storage.release_all()
        source.line("return status;")

    def block(self, block: Block) -> None:
        for s in self.lanes.split(block) if self.lanes else block:
            _WRITERS[type(s)](self, s)

    # Values and memory

    def bind(self, sym: Sym, value: Code) -> None:
        if sym in self.source.variables:  # the array that keeps it for after this Run
            self.set(sym, value)
        else:
            name = self.source.name(sym, sym.name).name
            self.source.line(f"const {value_type(sym.dtype)} {name} = {value.text};")

    def set(self, key: object, value: Code) -> None:
        variable = self.source.variables[key]
        lane = f"[{self.source.read(self.code.lane)}]" if variable.by_lane else ""
        self.source.line(f"{variable.name}{lane} = {value.text};")

    def declare(self, key: object, hint: str, dtype: DType, lanes: int) -> str:
        name = self.source.name(key, hint, by_lane=lanes > 1).name
        start = f"[{lanes}] = {{0}}" if lanes > 1 else " = 0"
        self.source.line(f"{value_type(dtype)} {name}{start};")
        return name

    def element(self, func: Func, address: Expr) -> str:
        code = self.code(address)
        # An unsigned address would take a pointer round the end of memory.
        signed = code.is_unsigned and func not in self.from_zero
        return f"{self.source.variables[func].name}[{code.operand if signed else code.text}]"

    def load(self, func: Func, element: str) -> Code:
        self.source.read(func)
        if self._is_punned(func):
            kind = stored_type(func.dtype)
            element = f"*({kind} *)memcpy(&({kind}){{0}}, &{element}, sizeof({kind}))"
        return from_stored(self.library, Code(element), func.dtype)

    def store(self, s: Store) -> None:
        dtype, value, element = s.func.dtype, self.code(s.value), self.element(s.func, s.address)
        if s.combine:
            operands = self.load(s.func, element), value
            value = operate(self.library, s.combine, operands, (dtype, dtype), dtype)
        stored, kind = to_stored(self.library, value, dtype), stored_type(dtype)
        if self._is_punned(s.func):
            self.source.line(f"memcpy(&{element}, &({kind}){{{stored}}}, sizeof({kind}));")
        else:
            self.source.line(f"{element} = {stored};")

    def register(self, s: Declare) -> None:
        is_in_run = self.code.lane is not None and self.lanes is None
        self.declare(s.register, s.register.name, s.register.dtype, 1 if is_in_run else s.lanes)

    # Lanes

    def in_lanes(self, s: Lanes) -> None:
        with self.source.braces():
            if s.count == 1:
                self.bind(s.var, Code("0"))
            else:
                self.code.lane, self.lanes = s.var, Splitter(s.var, s.count, s.body, self.aliases)
            self.block(s.body)
        self.code.lane = self.lanes = None

    @contextmanager
    def each_lane(self, masked: bool = True) -> Iterator[None]:
        lanes, self.lanes = self.lanes, None
        assert lanes is not None
        with self.count(lanes.lane, index.of(lanes.count)):
            if masked and self.mask:
                self.source.line(f"if (!{self.code.variable(self.mask).text}) continue;")
            yield
        self.lanes = lanes

    def run(self, s: Run) -> None:
        assert self.lanes is not None
        for sym in sorted(s.kept, key=lambda sym: sym.serial):
            self.declare(sym, sym.name, sym.dtype, self.lanes.count)
        with self.each_lane():
            self.block(s.body)

    def spread(self, key: object, hint: str, value: Expr) -> str:
        """An array with the value in each lane."""
        assert self.lanes is not None
        self.declare(key, hint, value.dtype, self.lanes.count)
        with self.each_lane():
            self.set(key, self.code(value))
        return self.source.read(key)

    def masked(self, condition: Expr, body: Block) -> None:
        """An arm of an If whose lanes have to keep in step."""
        assert self.lanes is not None
        outer, mask = self.mask, object()
        active = self.spread(mask, "active", condition)
        with self.source.braces(f"if (memchr({active}, true, sizeof {active}))"):
            self.mask = mask
            self.block(body)
        self.mask = outer

    def combine(self, s: Combine) -> None:
        if self.lanes is None:
            self.bind(s.sym, self.code(s.value))
            return
        count, dtype, is_total = self.lanes.count, s.value.dtype, self.lanes.is_total(s)
        parts = self.spread(object() if is_total else s.sym, "parts", s.value)
        for bit in (1 << k for k in reversed(range(count.bit_length() - 1)) if s.bits >> k & 1):
            with self.count(self.lanes.lane, index.of(bit if is_total else count)):
                lane = self.source.read(self.lanes.lane)
                low, high = f"{parts}[{lane}]", f"{parts}[{lane} + {bit}]"
                value = operate(self.library, s.op, (Code(low), Code(high)), (dtype, dtype), dtype)
                both = "" if is_total else f"if (!({lane} & {bit})) {high} = "
                self.source.line(f"{both}{low} = {value.text};")
        if is_total:
            self.bind(s.sym, Code(f"{parts}[0]"))

    def convert(self, s: Convert) -> None:
        if self.lanes is None:
            for sym, ((slot, _),) in zip(s.syms, s.sources, strict=True):
                self.bind(sym, self.code(s.values[slot]))
            return
        slots = [self.spread(object(), "slot", value) for value in s.values]
        for sym, sources in zip(s.syms, s.sources, strict=True):
            elements = ", ".join(f"{slots[slot]}[{lane}]" for slot, lane in sources)
            name = self.source.name(sym, sym.name, by_lane=True).name
            self.source.line(f"const {value_type(sym.dtype)} {name}[] = {{{elements}}};")

    # Control flow

    def branch(self, s: If) -> None:
        if self.lanes and self.lanes.varies(s.condition):
            for condition, body in (s.condition, s.then), (negation(s.condition), s.otherwise):
                if body:
                    self.masked(condition, body)
            return
        with self.source.braces(f"if ({self.code(s.condition).text})"):
            self.block(s.then)
        if s.otherwise:
            with self.source.braces("else"):
                self.block(s.otherwise)

    @contextmanager
    def count(self, var: Sym, extent: Expr) -> Iterator[None]:
        """Counters are unsigned, so that most index arithmetic is too without a cast."""
        turns, known = self.code(extent), index.static(extent)
        with self.source.counter(var, var.name) as i:
            test = f"{i} < {max(known, 0)}" if known else f"(int64_t){i} < {turns.operand}"
            with self.source.braces(f"for (uint64_t {i} = 0; {test}; {i}++)"):
                yield

    def loop(self, s: For | While) -> None:
        with self.count(s.var, s.extent) if isinstance(s, For) else self.source.braces("for (;;)"):
            self.block(s.body)

    def scope(self, s: Scope) -> None:
        is_left = any(x.label is s.label for x in find_all(Leave, s.body))
        self.label_count += is_left
        label = self.labels[s.label] = f"{identifier(s.label.name).lower()}_{self.label_count}"
        with self.source.braces():
            self.block(s.body)
        if is_left:
            self.source.line(f"end_{label}:;")

    def exit(self, s: Exit) -> None:
        for position, x in enumerate(s.values):
            assert not isinstance(x, Slot)
            value = self.storage.export(x) if isinstance(x, Func) else self.code(x).text
            self.source.line(f"results->{field_name(s.code, position)} = {value};")
        status = STATUS_NAMES.get(s.code, s.code)
        self.source.line(
            f"status = {status}; goto done;" if self.storage.is_used else f"return {status};"
        )


def _is_ascending(func: Func) -> bool:
    """Whether no element of an input lies before its first."""
    return all(
        scale > 0 and all(atom in func.extents for atom in atoms)
        for stride in func.strides
        for atoms, scale in index.terms_of(stride)
    )


def _refuse(function: Function, s: Extern) -> None:
    place = f"line {s.line}: " if s.line else ""
    raise NoCForm(f"{place}{s.routine.title!a} runs in NumPy's own loop, and has no C form")


def _refuse_list(function: object, s: BorrowItem) -> None:
    raise NoCForm("a list of arrays from outside, of any length")


_WRITERS: dict[type, Callable[[Function, Any], None]] = {
    Let: lambda f, s: f.bind(s.sym, f.code(s.value)),
    Load: lambda f, s: f.bind(s.sym, f.load(s.func, f.element(s.func, s.address))),
    Store: Function.store,
    Declare: Function.register,
    Assign: lambda f, s: f.set(s.register, f.code(s.value)),
    Fetch: lambda f, s: f.bind(s.sym, f.code.variable(s.register)),
    Lanes: Function.in_lanes,
    Run: Function.run,
    Combine: Function.combine,
    Convert: Function.convert,
    If: Function.branch,
    For: Function.loop,
    While: Function.loop,
    Scope: Function.scope,
    Leave: lambda f, s: f.source.line(f"goto end_{f.labels[s.label]};"),
    Exit: Function.exit,
    Extern: _refuse,
    Acquire: lambda f, s: f.storage.acquire(s),
    Release: lambda f, s: f.storage.release(s),
    Hold: lambda f, s: f.storage.hold(s),
    Take: lambda f, s: f.storage.take(s),
    HoldItem: lambda f, s: f.storage.hold(s),
    BorrowItem: _refuse_list,
    TakeItem: lambda f, s: f.storage.take(s),
}
