"""Checks the rules of the IR that can be checked without running a program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tracer.ir import index, ops
from tracer.ir.expr import BOOL, INDEX, Apply, Choose, Const, DType, Expr, Func, Poly, Read, Sym
from tracer.ir.ops import Op
from tracer.ir.program import (
    ERROR_KINDS,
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
    Parallel,
    Program,
    Quiet,
    Realize,
    Save,
    Scope,
    Slot,
    Statement,
    Take,
    TakeItem,
    While,
)
from tracer.ir.rewrite import postorder
from tracer.ir.routines.table import VALUE
from tracer.ir.walk import statements_in


class VerificationError(AssertionError):
    """A program breaks a rule of the IR. That is a fault in the compiler, not the user's."""


def verify(program: Program) -> None:
    verifier = _Verifier(program)
    try:
        verifier.program(program)
    except VerificationError as error:
        if (s := verifier.current) is None:
            raise
        raise VerificationError(f"{error} (in {type(s).__name__}, line {s.line})") from None


def _require(condition: object, rule: str) -> None:
    if not condition:
        raise VerificationError(rule)


def _slot_uses(statements: Iterable[Statement]) -> Counter[Slot]:
    return Counter(s.slot for s in statements if isinstance(s, Hold | Take))


class _Verifier:
    """The methods for statements and blocks return whether control can reach what follows."""

    def __init__(self, program: Program) -> None:
        self.current: Statement | None = None
        self._bound: set[Sym | Func | Label] = set()
        self._binders: list[Sym | Func | Label] = []  # in the order of binding
        self._left: set[Label] = set()
        self._typed: set[Expr] = set()
        self._seen: set[Statement] = set()
        statements = list(statements_in(program.body))
        self._slot_uses = _slot_uses(statements)
        self._held = {s.slot for s in statements if isinstance(s, Hold)}

    def program(self, program: Program) -> None:
        for sym in program.parameters:
            self._bind(sym)
        for condition in program.requires:
            self._pure(condition, BOOL, "a requirement")
        for func in program.inputs:
            self._bind_func(func)
        overlapping = {func for pair in program.overlaps for func in pair}
        _require(overlapping.issubset(program.inputs), "only inputs may overlap")
        falls_through = self._block(program.body)
        self.current = None
        _require(not falls_through, "a path through the program ends without an Exit")

    # Scopes

    def _bind(self, name: Sym | Func | Label) -> None:
        _require(name not in self._bound, f"{name.name} is bound while it is in scope")
        self._bound.add(name)
        self._binders.append(name)

    def _unbind(self, depth: int) -> None:
        self._bound.difference_update(self._binders[depth:])
        del self._binders[depth:]

    def _in_scope(self, names: Iterable[Sym | Func | Label]) -> None:
        if not self._bound.issuperset(names):
            missing = sorted(name.name for name in names if name not in self._bound)
            raise VerificationError(f"not in scope: {', '.join(missing)}")

    def _bind_func(self, func: Func) -> None:
        _require(len(func.extents) == len(func.strides), f"{func.name} needs a stride per extent")
        _require(func.dtype.kind in "biufc", f"{func.name} has dtype {func.dtype}")
        for e in func.extents + func.strides:
            self._pure(e, INDEX, f"the shape of {func.name}")
        self._bind(func)

    def _block(self, block: Block, binder: Sym | Label | None = None) -> bool:
        depth = len(self._binders)
        if binder is not None:
            self._bind(binder)
        continues = self._statements(block)
        self._unbind(depth)
        return continues

    def _statements(self, block: Block) -> bool:
        _require(isinstance(block, tuple), "a block must be a tuple")
        continues = True
        for statement in block:
            self.current = statement
            _require(type(statement) in _STATEMENTS, "not a statement of this IR")
            _require(statement not in self._seen, "one statement stands in two places")
            self._seen.add(statement)
            if _STATEMENTS[type(statement)](self, statement) is False:
                continues = False
        return continues

    # Expressions

    def _expr(self, e: Expr, dtype: DType | None, what: str) -> None:
        if not isinstance(e, Expr):
            raise VerificationError(f"{what} is {e!r}, not an expression")
        if dtype is not None and e.dtype != dtype:
            raise VerificationError(f"{what} is {e.dtype}, not {dtype}")
        self._in_scope(e.free)
        self._in_scope(e.funcs)
        if e not in self._typed:
            for node in postorder((e,), lambda n: n not in self._typed):
                _check_node(node)
                self._typed.add(node)

    def _pure(self, e: Expr, dtype: DType, what: str) -> None:
        self._expr(e, dtype, what)
        _require(not e.funcs, f"{what} reads memory")

    # Statements

    def realize(self, s: Realize) -> None:
        depth = len(self._binders)
        for axis in s.domain:
            _require(axis.var.dtype == INDEX, f"axis {axis.var.name} is {axis.var.dtype}")
            self._expr(axis.extent, INDEX, f"the extent of {axis.var.name}")
        for axis in s.domain:
            self._bind(axis.var)
        for definition in s.definitions:
            self._definition(definition)
        self._unbind(depth)

    def _definition(self, d: Definition) -> None:
        func = d.func
        self._in_scope((func,))
        _require(len(d.index) == func.ndim, f"{func.name} takes {func.ndim} indices")
        for e in d.index:
            self._expr(e, INDEX, f"an index of {func.name}")
        self._expr(d.value, func.dtype, f"the value for {func.name}")
        self._expr(d.where, BOOL, f"the predicate on {func.name}")
        if d.combine is not None:
            _require(d.combine in ops.COMBINERS, f"{d.combine} cannot combine")
            fits = _accepts(d.combine, (func.dtype, func.dtype), func.dtype)
            _require(fits, f"{d.combine} cannot combine {func.dtype}")
        if d.initial is not None:
            _require(d.combine, "only a reduction has an initial value")
            _require(isinstance(d.initial, Const), "an initial value must be a constant")
            self._expr(d.initial, func.dtype, f"the initial value of {func.name}")

    def let(self, s: Let) -> None:
        self._expr(s.value, s.sym.dtype, f"the value of {s.sym.name}")
        self._bind(s.sym)

    def allocate(self, s: Allocate) -> None:
        self._bind_func(s.func)
        extents = s.func.extents
        _require(all((index.static(e) or 0) >= 0 for e in extents), "an extent is negative")
        _require(_is_dense(extents, s.func.strides), f"{s.func.name} is not dense in any order")

    def hold(self, s: Hold) -> None:
        self._in_scope((s.func,))
        self._expr(s.offset, INDEX, "the offset")

    def save(self, s: Save) -> None:
        self._in_scope((s.func,))
        for e in (s.offset, s.count, s.stride):
            self._expr(e, INDEX, "an operand")

    def take(self, s: Take) -> None:
        _require(s.slot in self._held, f"slot {s.slot.name} never holds anything")
        self._bind_func(s.func)

    def hold_item(self, s: HoldItem) -> None:
        self._expr(s.position, INDEX, "the position")
        self.hold(s)

    def take_item(self, s: TakeItem) -> None:
        self._expr(s.position, INDEX, "the position")
        self.take(s)

    def extern(self, s: Extern) -> None:
        routine, ufunc = s.routine, s.routine.ufunc
        _require(len(s.arguments) == len(routine.uses), f"{routine.title} has other operand counts")
        for x, use in zip(s.arguments, routine.uses, strict=True):
            _require(isinstance(x, Expr) == (use == VALUE), f"{routine.title} takes other operands")
            if isinstance(x, Expr):
                self._expr(x, x.dtype, f"an argument of {routine.title}")
        depth = max(len(s.stack), int(ufunc is not None))
        ranks = [depth + core for core in routine.cores or [len(x.extents) for x in s.windows]]
        for operand, rank in zip(s.windows, ranks, strict=True):
            self._in_scope((operand.func,))
            fits = len(operand.extents) == len(operand.strides) == rank
            _require(fits, f"operand {operand.func.name} must have rank {rank}")
            for e in (operand.offset, *operand.extents, *operand.strides):
                self._expr(e, INDEX, f"the window on {operand.func.name}")
        if ufunc:
            fits = _loop_results(ufunc, s.dtypes[: ufunc.nin]) == s.dtypes[ufunc.nin :]
            _require(fits, f"{routine.title} has no loop for {', '.join(map(str, s.dtypes))}")

    def counted_loop(self, s: For | Parallel) -> None:
        _require(s.var.dtype == INDEX, f"counter {s.var.name} is {s.var.dtype}")
        self._pure(s.extent, INDEX, "the loop's extent")
        self._block(s.body, s.var)

    def parallel(self, s: Parallel) -> None:
        self._expr(s.work, INDEX, "the work")
        self._pure(s.places or s.extent, INDEX, "the length of a round")
        inside = list(statements_in(s.body))
        _require(not any(isinstance(t, Exit | Check) for t in inside), "a turn may exit")
        _require(not any(isinstance(t, Save) for t in inside), "a turn uses the journal")
        leaves = [t.label for t in inside if isinstance(t, Leave)]
        _require(self._bound.isdisjoint(leaves), "a turn leaves a Scope outside the loop")
        for slot, uses in _slot_uses(inside).items():
            _require(uses == self._slot_uses[slot], f"slot {slot.name} is used outside the loop")
        self.counted_loop(s)

    def endless_loop(self, s: While) -> bool:
        self._block(s.body)
        return False

    def branch(self, s: If) -> bool:
        self._expr(s.condition, BOOL, "the condition")
        return self._block(s.then) | self._block(s.otherwise)

    def scope(self, s: Scope) -> bool:
        self._left.discard(s.label)
        return self._block(s.body, s.label) or s.label in self._left

    def leave(self, s: Leave) -> bool:
        self._in_scope((s.label,))
        self._left.add(s.label)
        return False

    def quiet(self, s: Quiet) -> bool:
        _require(s.kinds <= ERROR_KINDS, f"unknown kinds of error: {sorted(s.kinds)}")
        return self._statements(s.body)

    def exit(self, s: Exit) -> bool:
        _require(s.code >= 0 or s.code in (MISS, RERUN, UNDO), f"{s.code} is no exit code")
        for value in s.values:
            if isinstance(value, Func):
                self._in_scope((value,))
            elif isinstance(value, Expr):
                self._expr(value, None, "a result")
        return False

    def check(self, s: Check) -> None:
        self._expr(s.condition, BOOL, "the condition")
        self.exit(s.failure)


_STATEMENTS: dict[type, Callable[[_Verifier, Any], bool | None]] = {
    Realize: _Verifier.realize,
    Let: _Verifier.let,
    CountThreads: _Verifier.let,
    Allocate: _Verifier.allocate,
    Hold: _Verifier.hold,
    Take: _Verifier.take,
    HoldItem: _Verifier.hold_item,
    BorrowItem: _Verifier.hold_item,
    TakeItem: _Verifier.take_item,
    Extern: _Verifier.extern,
    Save: _Verifier.save,
    For: _Verifier.counted_loop,
    Parallel: _Verifier.parallel,
    While: _Verifier.endless_loop,
    If: _Verifier.branch,
    Scope: _Verifier.scope,
    Leave: _Verifier.leave,
    Quiet: _Verifier.quiet,
    Exit: _Verifier.exit,
    Check: _Verifier.check,
}


def _is_dense(extents: Sequence[Expr], strides: Sequence[Expr]) -> bool:
    rest = [dim for dim in zip(extents, strides, strict=True) if dim[0] is not index.ONE]
    size = index.ONE
    while innermost := [dim for dim in rest if dim[1] is size]:
        rest.remove(innermost[0])
        size = index.mul(size, innermost[0][0])
    return not rest or index.ZERO in extents


def _check_node(e: Expr) -> None:
    dtypes = tuple([a.dtype for a in e.args])
    if isinstance(e, Apply):
        fits = _accepts(e.op, dtypes, e.dtype)
    elif isinstance(e, Choose):
        fits = dtypes == (BOOL, e.dtype, e.dtype)
    elif isinstance(e, Read):
        fits = dtypes == (INDEX,) * e.func.ndim
    else:  # a Poly, or a leaf
        fits = all(a.dtype == INDEX and not isinstance(a, Const | Poly) for a in e.args)
    if not fits:
        name = e.op.name if isinstance(e, Apply) else type(e).__name__
        name += f" of {e.func.name}" if isinstance(e, Read) else ""
        raise VerificationError(f"{name} cannot give {e.dtype} from {', '.join(map(str, dtypes))}")


@cache
def _loop_results(ufunc: np.ufunc, operands: tuple[DType, ...]) -> tuple[DType, ...] | None:
    """The result dtypes of the loop that takes exactly these operands, if there is one."""
    unknown = (None,) * ufunc.nout
    try:
        loop = ufunc.resolve_dtypes(operands + unknown, signature=operands + unknown)
    except (TypeError, ValueError):
        return None
    return tuple(loop[ufunc.nin :]) if loop[: ufunc.nin] == operands else None


def _is_part(whole: DType, part: DType) -> bool:
    return whole.kind == "c" and part.kind == "f" and whole.itemsize == 2 * part.itemsize


def _tests_overflow(operands: tuple[DType, ...], result: DType) -> bool:
    return operands == (operands[0],) * 2 and operands[0].kind in "iu" and result == BOOL


# The typing of the operations that are not ufuncs: (operands, result) -> is that allowed
_TYPINGS: dict[Op, Callable[[tuple[DType, ...], DType], bool]] = {
    ops.CAST: lambda a, r: len(a) == 1,
    ops.BITCAST: lambda a, r: len(a) == 1 and a[0].itemsize == r.itemsize,
    ops.WHERE: lambda a, r: a == (BOOL, r, r),
    ops.REAL: lambda a, r: len(a) == 1 and _is_part(a[0], r),
    ops.IMAG: lambda a, r: len(a) == 1 and _is_part(a[0], r),
    ops.COMPLEX: lambda a, r: a == (a[0],) * 2 and _is_part(r, a[0]),
    ops.ADD_OVERFLOWS: _tests_overflow,
    ops.SUBTRACT_OVERFLOWS: _tests_overflow,
    ops.MULTIPLY_OVERFLOWS: _tests_overflow,
    ops.QUOTIENT: lambda a, r: a == (INDEX, INDEX) and r == INDEX,
    ops.NONNEGATIVE: lambda a, r: a == (INDEX,) and r == BOOL,
}


@cache
def _accepts(op: Op, operands: tuple[DType, ...], result: DType) -> bool:
    if op.ufunc is not None:
        results = _loop_results(op.ufunc, operands)
        return results is not None and results[op.output] == result
    return _TYPINGS[op](operands, result) if op in _TYPINGS else True
