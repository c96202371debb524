"""What the loop IR's names and expressions stand for inside one LLVM function."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeAlias

from lower.cpu.emit import indices, library
from lower.cpu.emit.builder import Builder, Unit
from lower.cpu.emit.indices import Sum
from lower.cpu.emit.operations import operate, pick_by_order
from lower.cpu.emit.values import (
    Number,
    Pair,
    Value,
    i32,
    kind_of,
    lanes_of,
    literal,
    map_parts,
    part_count,
)
from lower.loops.ir import Assign, Fetch, Load, Register
from tracer.ir import index, ops
from tracer.ir.expr import Apply, Const, DType, Expr, Func, Poly, Role, Sym, is_op
from tracer.ir.ops import OPS, Op
from tracer.ir.program import RAISED, Block, Hold, Label, Program, Slot, Statement
from tracer.ir.rewrite import postorder
from tracer.ir.routines.table import Routine
from tracer.ir.walk import blocks_of, exprs_of, statements_in

CALL = Value("ptr", 1, "%call")
Meaning: TypeAlias = Number | Sum
_MOST_RECURSION = 12  # levels of an expression
_SIN_AND_COS = OPS["sin"], OPS["cos"]


def _confined_index(e: Expr) -> tuple[Expr, Expr, Expr] | None:
    """The operands of `indices.confined`, if that is what `e` computes."""
    if is_op(e, "maximum") and e.args[1] is index.ZERO and is_op(e.args[0], "minimum"):
        for wrapped, last in (e.args[0].args, e.args[0].args[::-1]):
            if is_op(wrapped, "where") and wrapped.args[0] is index.at_least(wrapped.args[1], 0):
                x = wrapped.args[1]
                return x, index.sub(wrapped.args[2], x), last
    return None


class Survey:
    """Facts about the whole program."""

    def __init__(self, loops: Program) -> None:
        self._body, self._statements = loops.body, list(statements_in(loops.body))
        self.held = frozenset(s.func for s in self._statements if isinstance(s, Hold))

    @cached_property
    def unary(self) -> set[tuple[Op, Expr]]:
        """Each operation on one operand."""
        nodes = postorder(e for s in self._statements for e in exprs_of(s))
        return {(e.op, e.args[0]) for e in nodes if isinstance(e, Apply) and len(e.args) == 1}

    @cached_property
    def last_uses(self) -> dict[Register, Statement]:
        return {s.register: s for s in self._statements if isinstance(s, Assign | Fetch)}

    @cached_property
    def has_failing_turns(self) -> bool:
        return any(type(s) is Load and s.func.role is Role.FAILURE for s in self._statements)

    def block_of(self, statement: Statement) -> Block:
        blocks = (self._body, *(block for s in self._statements for block in blocks_of(s)))
        return next((block for block in blocks if statement in block), ())


class Frame:
    """The kernel, or one task."""

    def __init__(self, unit: Unit, survey: Survey, outer: Frame | None = None) -> None:
        self.b = self.home = Builder(unit)  # they differ while a nest is written apart
        self.survey = survey
        self.outer = outer  # of a task: the frame that it is outlined from
        self.captured: list[Value] = []  # of a task: the outer values in its closure, in order
        self.lanes = 1
        self.lane: Sym | None = None
        self.names: dict[Expr | Func, Meaning] = {}  # a Func stands for its data pointer
        self.inputs: dict[Func, Value] = {}  # their cells among the arguments
        self.handles: dict[Func | Slot, Value] = {}  # where each keeps its storage, or null
        self.slots: dict[Slot, Value] = {}  # where each keeps its data pointer
        self.references: dict[Slot, Value] = {}  # of those with several items; see `abi`
        self.counts_holders = True  # a task need not, if its Slots hold only storage from outside
        self.flags: set[Func] = set()  # boolean variables, whose byte can only be 0 or 1
        self.spare_stack = 16 * 1024  # bytes that may yet stand in for small heap blocks
        self.labels: dict[Label, tuple[str, int]] = {}  # with the number of open Quiets there
        self.quiets: list[Callable[[], None]] = []  # each writes the end of an open Quiet
        self.countdown: Value | None = None
        self.failure: Func | None = None  # of a task: its flag with `Role.FAILURE`
        self.has_short_turns = False  # of the innermost open loop
        self.ways_out: dict[int, str] = {}  # a block for each code that branches leave with
        self.may_exit = False  # whether anything has taken a way out
        self.has_bypassed = False  # whether a store may skip the caches
        self.code = self.b.variable("i32")
        self._registers: dict[tuple[Register, int], list[Value]] = {}
        self._nest: set[Statement] = set()  # the last one that was written apart
        self._bound: list[Sym | Func] = []

    # Names

    def bind(self, name: Sym | Func, meaning: Meaning) -> None:
        self.names[name] = meaning
        self._bound.append(name)

    @contextmanager
    def scope(self) -> Iterator[None]:
        mark = len(self._bound)
        with self.b.scope():
            yield
        for name in self._bound[mark:]:
            self.names.pop(name, None)
        del self._bound[mark:]

    @contextmanager
    def apart(self, s: Statement, b: Builder, ends: dict[Label, str]) -> Iterator[None]:
        """Write a statement as a function with its own ways out, and a label for each Scope."""
        kept = self.b, self.code, self.ways_out, self.may_exit, self.quiets, self.labels
        self._nest = {*statements_in((s,))}
        self.b, self.code, self.ways_out, self.may_exit = b, b.variable("i32"), {}, False
        self.quiets, self.labels = [], {scope: (end, 0) for scope, end in ends.items()}
        with self.scope():
            yield
        self.b, self.code, self.ways_out, self.may_exit, self.quiets, self.labels = kept

    def sees(self, name: Sym | Func) -> bool:
        return name in self.names or (self.outer is not None and self.outer.sees(name))

    def varies(self, sym: Sym) -> bool:
        meaning = self._look_up(sym)
        return not meaning.is_uniform if isinstance(meaning, Sum) else lanes_of(meaning) > 1

    def _look_up(self, name: Expr | Func) -> Meaning:
        if name not in self.names:
            assert self.outer is not None, f"{name} is not in scope"
            number = self.outer._as_number(self.outer._look_up(name))
            self.names[name] = map_parts(self._capture, number)
        return self.names[name]

    def _capture(self, outer: Value) -> Value:
        if outer.constant is not None:
            return outer
        cell = self.b.on_entry("ptr", f"getelementptr i64, ptr %closure, i64 {len(self.captured)}")
        self.captured.append(outer)
        return self.b.on_entry(outer.kind, f"load {outer.type}, {cell}")

    def data(self, func: Func) -> Value:
        pointer = self._look_up(func)
        assert isinstance(pointer, Value)
        return pointer

    def imported(self, routine: Routine, dtypes: Sequence[DType] = ()) -> Value:
        """The record that leads to a routine's code."""
        from lower.cpu import numpy_loops  # few kernels need it

        symbol = numpy_loops.routine_symbol(routine, dtypes)
        self.b.unit.definitions[symbol] = numpy_loops.declaration(symbol)
        self.b.unit.imports[symbol] = None
        return Value("ptr", 1, f"@{symbol}")

    def pointer(self, func: Func, offset: Expr) -> Value:
        return self.b.offset(self.data(func), func.dtype.itemsize, self.value(offset))

    def has_register(self, register: Register) -> bool:
        return (register, self.lanes if register.varying else 1) in self._registers

    def kind_in(self, register: Register) -> str:
        """Between blocks, LLVM would pack a mask into narrow lanes and unpack it again."""
        is_wide = register.mask_bits and register.varying and self.lanes > 1
        if is_wide and not self.b.target.has_masks:
            return f"i{register.mask_bits}"
        return kind_of(register.dtype)

    def variables(self, register: Register) -> list[Value]:
        """Where the parts of a Register live. A task starts with a copy of the outer value."""
        kind, lanes = self.kind_in(register), self.lanes if register.varying else 1
        if (register, lanes) not in self._registers:
            is_local = self.b is self.home or self.survey.last_uses[register] in self._nest
            b = self.b if is_local else self.home
            variables = [b.variable(kind, lanes) for _ in range(part_count(register.dtype))]
            self._registers[register, lanes] = variables
            if self.outer is not None and lanes == 1:
                originals = self.outer._registers.get((register, 1), ())
                for variable, original in zip(variables, originals, strict=False):
                    copy = self._capture(self.outer.b.load(original, kind))
                    self.b.prologue.append(f"store {copy}, {variable}")
        return self._registers[register, lanes]

    # Ways out

    def leave(self, code: int | Value) -> None:
        for end in reversed(self.quiets):
            end()
        self.may_exit = True
        self.b.store(self.code, i32(code) if isinstance(code, int) else code)
        self.b.jump("exit")

    def leave_scope(self, scope: Label) -> None:
        label, open_quiets = self.labels[scope]
        for end in reversed(self.quiets[open_quiets:]):
            end()
        self.b.jump(label)

    def join_ways_out(self) -> None:
        """Go on in the block where they all meet, with the `code` that has been stored."""
        for code, label in self.ways_out.items():
            self.b.do("br label %exit")
            self.b.start(label)
            self.b.store(self.code, i32(code))
        self.b.fall_into("exit")

    def leave_if(self, condition: Value, code: int) -> None:
        b = self.b
        if self.quiets:
            with b.when(condition, rarely=True):
                self.leave(code)
            return
        onward, self.may_exit = b.label(), True
        b.branch(condition, self.ways_out.setdefault(code, b.label()), onward, rarely=True)
        b.start(onward)

    def fail_if(self, condition: Value) -> None:
        self.leave_if(condition, RAISED)

    def check_status(self, status: Value) -> None:
        self.fail_if(self.b.compare("ne", status, 0))

    # Expressions

    def meaning(self, e: Expr) -> Meaning:
        if not e.args:
            return literal(e) if isinstance(e, Const) else self.names.get(e) or self._look_up(e)
        b = self.b
        meaning: Meaning | None = b.known.get(e)
        if meaning is None:
            if e.height > _MOST_RECURSION:
                for node in postorder(e.args, lambda node: node.args and node not in b.known):
                    self.meaning(node)
            meaning = self._confined(e) if b.depth and self.lanes == 1 else None
            b.remember(e, meaning := meaning or self._compute(e))
        return meaning

    def _confined(self, e: Expr) -> Value | None:
        """A subscript that one lane has just loaded takes a branch in place of its clamps."""
        if parts := _confined_index(e):
            x, wrap, last = map(self.value, parts)
            if x.depth == self.b.depth:
                place, is_valid = indices.confined(self.b, x, wrap, last)
                if parts[1] is index.add(parts[2], 1):  # so its range has been tested too
                    in_range = index.within(parts[0], index.sub(0, parts[1]), parts[1])
                    self.b.remember(in_range, is_valid)
                return place
        return None

    def number(self, e: Expr) -> Number:
        meaning = self.meaning(e)
        return indices.value_of(self.b, meaning) if isinstance(meaning, Sum) else meaning

    def value(self, e: Expr) -> Value:
        number = self.number(e)
        assert isinstance(number, Value)
        return number

    def index(self, e: Expr) -> Sum:
        meaning = self.meaning(e)
        assert not isinstance(meaning, Pair)
        return indices.as_sum(meaning)

    def _as_number(self, meaning: Meaning) -> Number:
        return indices.value_of(self.b, meaning) if isinstance(meaning, Sum) else meaning

    def _compute(self, e: Expr) -> Meaning:
        if isinstance(e, Poly):
            products = [([*map(self.index, term)], scale) for term, scale in e.terms]
            return indices.polynomial(self.b, products)
        assert isinstance(e, Apply), f"the loop IR has no {type(e).__name__}"
        operands = [*map(self.meaning, e.args)]
        ramp = operands[0]
        if e.op is ops.NONNEGATIVE and (
            mask := indices.is_nonnegative(self.b, self.index(*e.args))
        ):
            return mask
        if isinstance(ramp, Sum) and ramp.step:
            if e.op is ops.QUOTIENT and ramp.step == 1 and self.index(e.args[1]).is_uniform:
                return indices.quotient(self.b, ramp, self.value(e.args[1]))
            if e.op is ops.CAST and e.dtype.kind in "iu":
                return indices.narrowed(self.b, ramp, kind_of(e.dtype))
        if e.op in _SIN_AND_COS and (both := self._sin_and_cos(e.args[0])):
            return both[_SIN_AND_COS.index(e.op)]
        numbers = [*map(self._as_number, operands)]
        if (
            e.op is ops.WHERE
            and _picks_by_order(e)
            and all(isinstance(x, Value) and x.lanes == 1 for x in numbers)
        ):
            test = e.args[0]
            assert isinstance(test, Apply)
            x, y = map(self.value, test.args)
            return pick_by_order(self.b, test.op, x, y, e.args[1] is test.args[0], e.dtype)
        return operate(self.b, e.op, numbers, [arg.dtype for arg in e.args], e.dtype)

    def _sin_and_cos(self, angle: Expr) -> list[Value] | None:
        """Both at once, if the program wants both and the math library can share the work."""
        b, key = self.b, ("sin and cos", angle)
        if key not in b.known and angle.dtype.kind == "f":
            wanted = all((op, angle) in self.survey.unary for op in _SIN_AND_COS)
            if wanted and b.target.has_routine(_SIN_AND_COS[0], angle.dtype):
                b.remember(key, library.sin_and_cos(b, self.value(angle), angle.dtype))
        return b.known.get(key)


def _picks_by_order(e: Apply) -> bool:
    """Whether a `where` is Python's `min` or `max` of two floats that both vary."""
    if e.dtype.char not in "fd":
        return False
    test, *arms = e.args
    is_order = isinstance(test, Apply) and test.op.name in ("less", "greater")
    return is_order and {*test.args} == {*arms} and not any(isinstance(a, Const) for a in arms)
