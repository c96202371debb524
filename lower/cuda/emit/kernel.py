"""The statements of a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import groupby
from typing import Any

from lower.cuda.device import POINTER
from lower.cuda.emit.barriers import Barrier, Solo, synchronize
from lower.cuda.emit.code import (
    I32,
    I64,
    Code,
    Number,
    Value,
    from_parts,
    part_count,
    part_dtype,
    parts_of,
)
from lower.cuda.emit.collectives import Collectives
from lower.cuda.emit.memory import Memory
from lower.cuda.emit.operations import operate
from lower.cuda.emit.runs import Alignment, Run, join_runs
from lower.cuda.emit.values import Values
from lower.cuda.plan import Kernel, Task, Variant
from lower.loops.ir import Acquire, Assign, Combine, Convert, Fetch, Lanes, Load, Register, Store
from tracer.ir import index
from tracer.ir.expr import BOOL, Expr, Sym
from tracer.ir.program import Block, For, If, Label, Leave, Let, Scope, Statement, While
from tracer.ir.walk import statements_in

_SHORT_BODY = 16  # statements


def emit_kernel(task: Task, variant: Variant) -> Kernel:
    return _Emitter(task, variant).kernel()


def _is_collective(s: Statement) -> bool:
    return any(isinstance(t, Combine | Convert) for t in statements_in((s,)))


def _gains_from_unrolling(loop: For) -> bool:
    """Unrolling costs registers. It pays where loads can then be in flight together."""
    members = [t for s in loop.body for t in (s.members if isinstance(s, Run) else (s,))]
    return len(members) <= _SHORT_BODY and not any(isinstance(s, Store | If | For) for s in members)


class _Emitter:
    def __init__(self, task: Task, variant: Variant) -> None:
        self.task, self.variant = task, variant
        self.code = code = Code()
        self.values = Values(code, task.on_host, variant.narrow)
        self.memory = Memory(task, self.values)
        with code.at_entry():
            self.thread = code.call("to_int32", I32, "cuda.threadIdx.x")
        self.collectives = Collectives(code, self.thread, self.memory.shared)
        self.alignments: dict[Alignment, None] = {}
        # Idle threads cannot skip a shuffle or a barrier, so around one they stay in step and
        # this value says who is active.
        self.guard: Value | None = None
        self.copies: dict[Sym, int] = {}  # the bits of the lane that a Combine's result ignores
        # The loops of the source that are open, each with the Scope that it stands for, if any,
        # and the flags that say to go on breaking after it.
        self.loops: list[tuple[Label | None, dict[Value, None]]] = []
        self.leaving: dict[Label, Value] = {}

    def kernel(self) -> Kernel:
        task, code = self.task, self.code
        body = synchronize(task.body, task.aliased) if task.cooperates else task.body
        body = join_runs(body, task.on_host)
        workspace = [] if self.variant.shared else [code.fresh(I64, "m")]
        with self._turns(*workspace):
            self.block(body)
        pointers = [*self.memory.pointers.values(), *workspace]
        arguments = self.values.arguments
        return Kernel(
            task.name,
            code.module(task.name, [x.name for x in (*pointers, *arguments.values())]),
            task.threads,
            (*[POINTER] * len(pointers), *[a.kind for a in arguments]),
            tuple(self.memory.pointers),
            tuple(arguments),
            tuple(self.alignments),
            self.values.ranges,
        )

    @contextmanager
    def _turns(self, workspace: Value | None = None) -> Iterator[None]:
        task, code, values = self.task, self.code, self.values
        self.memory.scratch = workspace
        if task.turn is None:
            yield
            return
        first = code.call(f"to_{values.position}", values.position, "cuda.blockIdx.x")
        if not task.cooperates:
            first = first * task.threads + self.thread.to(values.position)
        if workspace:
            skipped = first.to(I64) * values.scalar(task.scratch_bytes).to(I64)
            self.memory.scratch = code.call("advance", I64, workspace, skipped, 0)
        turns = values.scalar(task.turns)
        if workspace or turns.dtype == I64:
            step = code.call(f"to_{turns.dtype}", turns.dtype, "cuda.gridDim.x")
            step = step if task.cooperates else step * task.threads
            with self._counting(task.turn, task.turns, first, step):
                yield
                if task.cooperates:
                    code.line("cuda.syncthreads()")
            return
        values.bind_counter(task.turn, first, task.turns)
        with nullcontext() if task.cooperates else code.block(f"if {(first < turns).name}"):
            yield

    def block(self, block: Block) -> None:
        for skips, statements in groupby(block, self._may_skip):
            with self._only_if(self.guard if skips else None, group := tuple(statements)):
                for s in group:
                    _STATEMENTS[type(s)](self, s)

    def _may_skip(self, s: Statement) -> bool:
        """Whether idle threads can branch around a statement."""
        first = s.members[0] if isinstance(s, Run) else s
        return bool(self.guard) and isinstance(first, Store | For | If) and not _is_collective(s)

    @contextmanager
    def _only_if(self, condition: Value | None, block: Block) -> Iterator[None]:
        if condition is None:
            yield
            return
        self._declare(block)
        guard, self.guard = self.guard, None
        with self.code.block(f"if {condition.name}"):
            yield
        self.guard = guard

    def _masked(self, condition: Value | None, block: Block) -> None:
        """Run a block in the threads that meet a condition."""
        if condition and self.guard:
            condition = condition & self.guard
        if condition and any(map(_is_collective, block)):
            guard, self.guard = self.guard, condition
            self.block(block)
            self.guard = guard
        else:
            with self._only_if(condition, block):
                self.block(block)

    # Registers

    def _declare(self, block: Block) -> None:
        """Ahead of a branch, define the Registers that it gives a value to for later."""
        for s in block:
            if isinstance(s, If):
                self._declare((*s.then, *s.otherwise))
                for t in (*s.then, *s.otherwise):
                    if isinstance(t, Assign) and t.register not in self.code.known:
                        zero = self.code.constant(0, part_dtype(t.register.dtype))
                        self._define(t.register, [zero] * part_count(t.register.dtype))

    def _define(self, register: Register, parts: list[Value]) -> None:
        self.code.known[register] = [self.code.variable(part) for part in parts]

    def assign(self, s: Assign) -> None:
        parts = list(parts_of(self.values.exact(s.value)))
        if s.register not in self.code.known:
            self._define(s.register, parts)
            return
        for variable, part in zip(self.code.known[s.register], parts, strict=True):
            kept = part.where(self.guard, self.code.current(variable)) if self.guard else part
            self.code.assign(variable, kept)

    def fetch(self, s: Fetch) -> None:
        parts = [self.code.current(variable) for variable in self.code.known[s.register]]
        self.values.bind(s.sym, from_parts(parts))

    # Memory

    def load(self, s: Load) -> None:
        self.values.bind(s.sym, self.memory.load(s.func, s.address, self.guard))

    def _first_copy(self, value: Expr) -> Value | None:
        """Of the threads that hold one result of a reduction, only the first stores it."""
        bits = max((self.copies.get(sym, 0) for sym in value.free), default=0)
        return (self.thread & bits).eq(0) if bits else None

    def store(self, s: Store) -> None:
        with self._only_if(self._first_copy(s.value), ()):
            self.memory.store(s)

    def run(self, s: Run) -> None:
        first = s.members[0]
        if self.guard or s.alignment in self.variant.misaligned:
            self.block(s.members)
            return
        self.alignments[s.alignment] = None
        if isinstance(first, Store):
            with self._only_if(self._first_copy(first.value), ()):
                self.memory.store_run([t for t in s.members if isinstance(t, Store)])
            return
        found = self.memory.load_run(first.func, first.address, len(s.members))
        for member, value in zip(s.members, found, strict=True):
            assert isinstance(member, Load)
            self.values.bind(member.sym, value)

    # Threads

    def lanes(self, s: Lanes) -> None:
        self.values.bind_counter(s.var, self.thread.to(self.values.position), index.of(s.count))
        if s.count == self.task.threads:
            self.block(s.body)
        else:
            self._masked(self.thread < s.count, s.body)

    def combine(self, s: Combine) -> None:
        def join(x: Number, y: Number) -> Number:
            return operate(s.op, [x, y], [s.sym.dtype] * 2, s.sym.dtype)

        self.values.bind(s.sym, self.collectives.combine(self.values.exact(s.value), s.bits, join))
        self.copies[s.sym] = s.bits

    def convert(self, s: Convert) -> None:
        moved = self.collectives.convert(s, [*map(self.values.exact, s.values)], self.task.threads)
        for sym, value in zip(s.syms, moved, strict=True):
            self.values.bind(sym, value)

    # Control flow

    def branch(self, s: If) -> None:
        condition = self.values.scalar(s.condition)
        self._declare((s,))
        in_lanes = not any(isinstance(t, Lanes) for t in statements_in((s,)))
        if in_lanes and _is_collective(s):
            self._masked(condition, s.then)
            if s.otherwise:
                self._masked(~condition, s.otherwise)
            return
        with self.code.block(f"if {condition.name}"):
            self.block(s.then)
        if s.otherwise:
            with self.code.block("else"):
                self.block(s.otherwise)

    @contextmanager
    def _loop(self, condition: str, label: Label | None = None) -> Iterator[None]:
        self.loops.append((label, {}))
        with self.code.block(f"while {condition}"):
            yield
        for flag in self.loops.pop()[1]:
            with self.code.block(f"if {flag.name}"):
                self.code.line("break")

    @contextmanager
    def _counting(self, var: Sym, extent: Expr, first: Value, step: Value) -> Iterator[None]:
        code, stop = self.code, self.values.scalar(extent)
        counter = code.variable(first.to(stop.dtype))
        with self._loop(code.text("lt", counter, stop)):
            self.values.bind_counter(var, now := code.current(counter), extent)
            yield
            code.assign(counter, now + step.to(stop.dtype))

    def counted_loop(self, s: For) -> None:
        with self._counting(s.var, s.extent, self.thread.like(0), self.thread.like(1)):
            if self.task.cooperates and not _gains_from_unrolling(s):
                self.code.line(self.code.text("no_unrolling"))
            self.block(s.body)

    def endless_loop(self, s: While) -> None:
        with self._loop("True"):
            self.block(s.body)

    def scope(self, s: Scope) -> None:
        self.leaving[s.label] = self.code.variable(self.code.constant(False, BOOL))
        with self._loop("True", s.label):
            self.block(s.body)
            self.code.line("break")

    def leave(self, s: Leave) -> None:
        flag = self.leaving[s.label]
        for label, flags in reversed(self.loops):
            if label is s.label:
                break
            flags[flag] = None
        if self.loops[-1][0] is not s.label:
            self.code.assign(flag, flag.like(True))
        self.code.line("break")


_STATEMENTS: dict[type, Callable[[_Emitter, Any], None]] = {
    Let: lambda e, s: e.values.let(s.sym, s.value),
    Assign: _Emitter.assign,
    Fetch: _Emitter.fetch,
    Acquire: lambda e, s: e.memory.acquire(s),
    Load: _Emitter.load,
    Store: _Emitter.store,
    Run: _Emitter.run,
    Lanes: _Emitter.lanes,
    Solo: lambda e, s: e._masked(e.thread.eq(0), s.body),
    Barrier: lambda e, s: e.code.line("cuda.syncthreads()"),
    Combine: _Emitter.combine,
    Convert: _Emitter.convert,
    If: _Emitter.branch,
    For: _Emitter.counted_loop,
    While: _Emitter.endless_loop,
    Scope: _Emitter.scope,
    Leave: _Emitter.leave,
}
