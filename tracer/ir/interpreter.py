"""Runs a Program with NumPy. It is the oracle for the tracer and for every scheduling pass.

A Realize is evaluated over its whole domain at once. Every access is checked, fresh storage is
poisoned, and the turns of a Parallel run backwards, so that a wrong program shows it.
"""

from __future__ import annotations

import ctypes
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tracer.ir import ops
from tracer.ir.expr import TRUE, Apply, Choose, Const, DType, Expr, Func, Poly, Read, Sym, union
from tracer.ir.index import maximum
from tracer.ir.program import (
    MISS,
    RERUN,
    UNDO,
    Allocate,
    Block,
    BorrowItem,
    Check,
    CountThreads,
    Definition,
    Exit,
    Extern,
    For,
    Hold,
    HoldItem,
    If,
    Label,
    Leave,
    Let,
    Operand,
    Parallel,
    Program,
    Quiet,
    Range,
    Realize,
    Save,
    Scope,
    Slot,
    Take,
    TakeItem,
    While,
)
from tracer.ir.records import record
from tracer.ir.routines import table as routines
from tracer.ir.walk import may_undo

Array: TypeAlias = np.ndarray[Any, Any]
Outcome: TypeAlias = tuple[int, tuple[Any, ...]]
# What ends a block early: the Label of a Leave, or the code and values of an Exit.
_Jump: TypeAlias = Label | Outcome | None


class InvalidProgram(AssertionError):
    """The program broke a rule of the IR while it ran."""


def run(program: Program, inputs: Sequence[Array], parameters: Sequence[Any]) -> Outcome:
    """The exit code and the Exit's values, which are ndarrays and NumPy scalars."""
    machine = _Machine(zip(program.parameters, parameters, strict=True))
    if not all(map(machine.scalar, program.requires)):
        return MISS, ()
    for func, array in zip(program.inputs, inputs, strict=True):
        machine.bind(func, _pointer_to(array))
    kept = [(a, a.copy()) for a in inputs if a.flags.writeable] if may_undo(program.body) else []
    jump = machine.block(program.body)
    if not isinstance(jump, tuple):
        raise InvalidProgram("the program ended without an Exit")
    if jump[0] != UNDO:
        return jump
    for array, contents in (*kept, *machine.borrowed):
        array[...] = contents
    return RERUN, ()


def holds(conditions: Iterable[Expr], parameters: Mapping[Sym, Any]) -> bool:
    return all(map(_Machine(parameters.items()).scalar, conditions))


@record(frozen=True)
class _Pointer:
    owner: Array
    memory: Array  # one-dimensional, from the owner's lowest address to its highest
    offset: int


@record(frozen=True)
class _Bound:
    pointer: _Pointer
    extents: tuple[int, ...]
    strides: tuple[int, ...]


def _reach(extents: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The lowest and highest offsets in a window that is not empty."""
    spans = [(n - 1) * stride for n, stride in zip(extents, strides, strict=True)]
    return sum(s for s in spans if s < 0), sum(s for s in spans if s > 0)


def _pointer_to(array: Array) -> _Pointer:
    if array.size == 0:
        return _Pointer(array, np.empty(0, array.dtype), 0)
    low, high = _reach(array.shape, [s // array.itemsize for s in array.strides])
    backward = tuple(axis for axis, stride in enumerate(array.strides) if stride < 0)
    ascending = np.flip(array, backward) if backward else array
    return _Pointer(array, as_strided(ascending, (high - low + 1,), (array.itemsize,)), -low)


def _reinterpreted(pointer: _Pointer, func: Func) -> _Pointer:
    if pointer.memory.dtype == func.dtype and not func.packing:
        return pointer
    offset, skipped = divmod(pointer.offset * pointer.memory.itemsize, func.unit)
    raw = pointer.memory.view(np.uint8)[skipped:]
    count = max((raw.size - func.dtype.itemsize) // func.unit + 1, 0)
    return _Pointer(pointer.owner, np.ndarray((count,), func.dtype, raw, 0, (func.unit,)), offset)


def _poison(dtype: DType) -> Any:
    if dtype.kind in "iu":
        return np.frombuffer(b"\x5a" * dtype.itemsize, dtype)[0]
    return {"b": True, "f": math.nan, "c": complex(math.nan, math.nan)}[dtype.kind]


def _unusual_order(turns: Sequence[int], places: int) -> list[int]:
    """Of turns in rounds. The places in the middle get as far ahead of the first as they may."""

    def time(turn: int) -> tuple[int, int]:
        done, place = divmod(turn, places)
        return done - min(place, places - place), done

    return sorted(turns, key=time)


class _Points:
    """Some points of a domain. Each expression's value there broadcasts to `shape`."""

    def __init__(self, shape: tuple[int, ...], axes: dict[Expr, Any]) -> None:
        self.shape = shape
        self.axes = axes
        self.values = dict(axes)
        self._parts: dict[tuple[Expr, bool], _Points | None] = {}

    def where(self, condition: Expr, holds: bool) -> _Points | None:
        """Those at which an evaluated condition has this value, in order; None if there is none."""
        if (condition, holds) not in self._parts:
            mask = self.values[condition] if holds else np.logical_not(self.values[condition])
            part: _Points | None = self if mask.all() else None
            if part is None and mask.any():
                mask = np.broadcast_to(mask, self.shape)
                axes = {v: np.broadcast_to(at, self.shape)[mask] for v, at in self.axes.items()}
                part = _Points((int(np.count_nonzero(mask)),), axes)
            self._parts[condition, holds] = part
        return self._parts[condition, holds]

    def flat(self, value: Any) -> Array:
        return np.broadcast_to(value, self.shape).flatten()


@record(frozen=True)
class _Write:
    func: Func
    addresses: Array
    values: Array
    combine: ops.Op | None = None


class _Machine:
    def __init__(self, parameters: Iterable[tuple[Sym, Any]]) -> None:
        self.borrowed: list[tuple[Array, Array]] = []  # each with what it held at first
        self.values: dict[Sym, Any] = {sym: sym.dtype.type(value) for sym, value in parameters}
        self.funcs: dict[Func, _Bound] = {}
        self.slots: dict[Slot, _Pointer] = {}
        self.items: defaultdict[Slot, list[_Pointer]] = defaultdict(list)

    # Expressions

    def scalar(self, e: Expr) -> Any:
        points = _Points((), {})
        return self.evaluate(e, points)[()] if e.args else self._compute(e, points)

    def integers(self, exprs: Sequence[Expr]) -> tuple[int, ...]:
        return tuple(int(self.scalar(e)) for e in exprs)

    def evaluate(self, root: Expr, domain: _Points) -> Any:
        stack = [(root, domain)]
        while stack:
            e, points = stack[-1]
            if e in points.values:
                stack.pop()
            elif missing := [(a, at) for a, at in _operands(e, points) if a not in at.values]:
                stack += missing
            else:
                points.values[e] = self._compute(e, points)
        return domain.values[root]

    def _compute(self, e: Expr, points: _Points) -> Any:
        known = points.values
        if isinstance(e, Const):
            return e.value
        if isinstance(e, Sym):
            if e not in self.values:
                raise InvalidProgram(f"{e.name} is used before it is bound")
            return self.values[e]
        if isinstance(e, Apply):
            return ops.evaluate(e.op, [known[a] for a in e.args], e.dtype)
        if isinstance(e, Read):
            addresses = self._addresses(e.func, [known[a] for a in e.args])
            return self.funcs[e.func].pointer.memory[addresses]
        if isinstance(e, Poly):
            return _polynomial(e, known)
        return _chosen(e, points)

    def _addresses(self, func: Func, index: Sequence[Any]) -> Any:
        if func not in self.funcs:
            raise InvalidProgram(f"{func.name} is used before it is bound")
        bound = self.funcs[func]
        addresses = bound.pointer.offset
        for at, extent, stride in zip(index, bound.extents, bound.strides, strict=True):
            _check_range(at, extent, f"an index of {func.name}")
            addresses = addresses + at * stride
        _check_range(addresses, bound.pointer.memory.size, f"an address in {func.name}")
        return addresses

    # Storage

    def bind(self, func: Func, pointer: _Pointer) -> None:
        shape = self.integers(func.extents), self.integers(func.strides)
        self.funcs[func] = _Bound(_reinterpreted(pointer, func), *shape)

    def allocate(self, s: Allocate) -> None:
        func = s.func
        extents, strides = self.integers(func.extents), self.integers(func.strides)
        if min(extents, default=0) < 0:
            raise InvalidProgram(f"{func.name} has extents {extents}")
        if 0 in extents:
            array = np.empty(extents, func.dtype)
        elif _reach(extents, strides) == (0, math.prod(extents) - 1):
            in_bytes = [stride * func.dtype.itemsize for stride in strides]
            array = np.ndarray(extents, func.dtype, strides=in_bytes)
        else:
            raise InvalidProgram(f"{func.name} is not dense: extents {extents}, strides {strides}")
        is_zeroed = s.zeroed_from is not None and array.nbytes >= s.zeroed_from
        array[...] = 0 if is_zeroed else _poison(func.dtype)
        self.funcs[func] = _Bound(_pointer_to(array), extents, strides)

    def _held(self, s: Hold) -> _Pointer:
        pointer = self.funcs[s.func].pointer
        return replace(pointer, offset=pointer.offset + int(self.scalar(s.offset)))

    def hold(self, s: Hold) -> None:
        self.slots[s.slot] = self._held(s)

    def hold_item(self, s: HoldItem) -> None:
        items, position = self.items[s.slot], self.scalar(s.position)
        _check_range(position, len(items) + 1, f"a position in {s.slot.name}")
        items[position : position + 1] = [self._held(s)]

    def borrow_item(self, s: BorrowItem) -> None:
        array = ctypes.cast(int(self.scalar(s.offset)), ctypes.py_object).value
        self.borrowed += [(array, array.copy())] * array.flags.writeable
        position = self.scalar(s.position)
        self.items[s.slot][position : position + 1] = [_pointer_to(array)]

    def take_item(self, s: TakeItem) -> None:
        items, position = self.items[s.slot], self.scalar(s.position)
        _check_range(position, len(items), f"a position in {s.slot.name}")
        self.bind(s.func, items[position])

    def take(self, s: Take) -> None:
        if s.slot not in self.slots:
            raise InvalidProgram(f"slot {s.slot.name} holds nothing")
        self.bind(s.func, self.slots[s.slot])

    def extern(self, s: Extern) -> None:
        given = [self._window(x) if isinstance(x, Operand) else self.scalar(x) for x in s.arguments]
        written = [a for a, x in zip(given, s.arguments, strict=True) if x in s.outputs]
        if any(a is not b and np.shares_memory(a, b) for a in given for b in written):
            raise InvalidProgram(f"an output of {s.routine.title} overlaps an input")
        routines.evaluate(s.routine, given)

    def save(self, s: Save) -> None:
        """`run` keeps whole inputs, so this only tests the addresses."""
        self._window(Operand(s.func, s.offset, (maximum(s.count, 0),), (s.stride,)))

    def _window(self, operand: Operand) -> Array:
        pointer = self.funcs[operand.func].pointer
        extents, strides = self.integers(operand.extents), self.integers(operand.strides)
        if 0 in extents:
            return np.empty(extents, operand.func.dtype)
        start = pointer.offset + int(self.scalar(operand.offset))
        ends = start + np.array(_reach(extents, strides))
        _check_range(ends, pointer.memory.size, f"an address in {operand.func.name}")
        in_bytes = [stride * operand.func.unit for stride in strides]
        return as_strided(pointer.memory[start:], extents, in_bytes)

    # Definitions

    def realize(self, s: Realize) -> None:
        writes = [w for d in s.definitions if (w := self._initial_write(d, s.domain))]
        if points := self._points(s.domain):
            writes += [w for d in s.definitions if (w := self._write(d, points))]
        for write in writes:
            memory = self.funcs[write.func].pointer.memory
            if not memory.flags.writeable:
                raise InvalidProgram(f"{write.func.name} is written but is read-only")
            if write.combine is None:
                memory[write.addresses] = write.values
            else:
                _combine_into(memory, write.combine, write.addresses, write.values)

    def _points(self, domain: Sequence[Range]) -> _Points | None:
        shape = self.integers([axis.extent for axis in domain])
        if min(shape, default=1) <= 0:
            return None
        grids = np.indices(shape, np.int64, sparse=True)
        return _Points(shape, {axis.var: grid for axis, grid in zip(domain, grids, strict=True)})

    def _initial_write(self, d: Definition, domain: Sequence[Range]) -> _Write | None:
        """A reduction's start. It happens even where no point of the reduced axes contributes."""
        if d.initial is None:
            return None
        kept = union(i.free for i in d.index)
        points = self._points([axis for axis in domain if axis.var in kept])
        return self._write(Definition(d.func, d.index, d.initial), points) if points else None

    def _write(self, d: Definition, domain: _Points) -> _Write | None:
        points: _Points | None = domain
        if d.where is not TRUE:
            self.evaluate(d.where, domain)
            points = domain.where(d.where, True)
        if points is None:
            return None
        index = [self.evaluate(i, points) for i in d.index]
        addresses = points.flat(self._addresses(d.func, index))
        values = points.flat(self.evaluate(d.value, points))
        reduces = not union(i.free for i in d.index).issuperset(points.axes)
        if d.combine and reduces and not d.in_order:
            addresses, values = _reduced(d.combine, addresses, values)
        return _Write(d.func, addresses, values, d.combine)

    # Control flow

    def block(self, block: Block) -> _Jump:
        for statement in block:
            if (jump := _STATEMENTS[type(statement)](self, statement)) is not None:
                return jump
        return None

    def let(self, s: Let) -> None:
        self.values[s.sym] = self.scalar(s.value)

    def counted_loop(self, s: For | Parallel) -> _Jump:
        turns: Sequence[int] = range(int(self.scalar(s.extent)))
        if isinstance(s, Parallel):
            turns = _unusual_order(turns, int(self.scalar(s.places))) if s.places else turns[::-1]
        for turn in turns:
            self.values[s.var] = np.int64(turn)
            if (jump := self.block(s.body)) is not None:
                return jump
        return None

    def endless_loop(self, s: While) -> _Jump:
        while (jump := self.block(s.body)) is None:
            pass
        return jump

    def branch(self, s: If) -> _Jump:
        return self.block(s.then if self.scalar(s.condition) else s.otherwise)

    def scope(self, s: Scope) -> _Jump:
        jump = self.block(s.body)
        return None if jump is s.label else jump

    def quiet(self, s: Quiet) -> _Jump:
        ignored: dict[str, Any] = dict.fromkeys(s.kinds, "ignore")
        with np.errstate(**ignored):
            return self.block(s.body)

    def exit(self, s: Exit) -> Outcome:
        return s.code, tuple(map(self._result, s.values))

    def _result(self, value: Expr | Func | Slot) -> Any:
        if isinstance(value, Slot):
            return [pointer.owner for pointer in self.items[value]]
        return self.funcs[value].pointer.owner if isinstance(value, Func) else self.scalar(value)

    def check(self, s: Check) -> _Jump:
        return None if self.scalar(s.condition) else self.exit(s.failure)


_STATEMENTS: dict[type, Callable[[_Machine, Any], _Jump]] = {
    Realize: _Machine.realize,
    Let: _Machine.let,
    CountThreads: _Machine.let,
    Allocate: _Machine.allocate,
    Hold: _Machine.hold,
    Take: _Machine.take,
    HoldItem: _Machine.hold_item,
    BorrowItem: _Machine.borrow_item,
    TakeItem: _Machine.take_item,
    Extern: _Machine.extern,
    Save: _Machine.save,
    For: _Machine.counted_loop,
    Parallel: _Machine.counted_loop,
    While: _Machine.endless_loop,
    If: _Machine.branch,
    Scope: _Machine.scope,
    Leave: lambda _, s: s.label,
    Quiet: _Machine.quiet,
    Exit: _Machine.exit,
    Check: _Machine.check,
}


def _operands(e: Expr, points: _Points) -> list[tuple[Expr, _Points]]:
    """What `e` needs next, and at which points. For a Choose that depends on its condition."""
    if not isinstance(e, Choose):
        return [(a, points) for a in e.args]
    condition, then, otherwise = e.args
    if condition not in points.values:
        return [(condition, points)]
    arms = (then, points.where(condition, True)), (otherwise, points.where(condition, False))
    return [(arm, part) for arm, part in arms if part is not None]


def _chosen(e: Expr, points: _Points) -> Any:
    arms = [part.values[arm] for arm, part in _operands(e, points)]
    if len(arms) == 1:
        return arms[0]
    mask = np.broadcast_to(points.values[e.args[0]], points.shape)
    result = np.empty(points.shape, e.dtype)
    result[mask], result[~mask] = arms
    return result


def _polynomial(e: Poly, known: dict[Expr, Any]) -> Any:
    # Ufuncs wrap silently, as machine code does; the operators of NumPy's scalars would warn.
    total = np.int64(0)
    for atoms, coefficient in e.terms:
        term = np.int64((coefficient + 2**63) % 2**64 - 2**63)
        for atom in atoms:
            term = np.multiply(term, known[atom])
        total = np.add(total, term)
    return total


def _combine_into(memory: Array, op: ops.Op, addresses: Array, values: Array) -> None:
    assert op.ufunc is not None
    # `maximum.at` warns of a NaN, though `maximum` itself does not.
    with np.errstate(invalid="ignore" if op.name in ("maximum", "minimum") else None):
        op.ufunc.at(memory, addresses, values)


def _reduced(op: ops.Op, addresses: Array, values: Array) -> tuple[Array, Array]:
    """One value for each address. NumPy sums each run pairwise, so accuracy is like its own."""
    assert op.ufunc is not None
    order = np.argsort(addresses, kind="stable")
    addresses = addresses[order]
    starts = np.flatnonzero(np.diff(addresses, prepend=-1))
    return addresses[starts], op.ufunc.reduceat(values[order], starts, dtype=values.dtype)


def _check_range(at: Any, stop: int, what: str) -> None:
    low, high = (at.min(), at.max()) if isinstance(at, np.ndarray) else (at, at)
    if low < 0 or high >= stop:
        raise InvalidProgram(f"{what} is {low if low < 0 else high}, outside 0 to {stop - 1}")
