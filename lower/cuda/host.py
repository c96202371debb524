"""Running the host's part of a program. Arrays stay on the device throughout."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lower.cuda.device import Device, Memory, Strided
from lower.cuda.emit.runs import Alignment
from lower.cuda.pipeline import CudaProgram
from lower.cuda.plan import SHARED_BYTES, Variant
from lower.cuda.scalars import evaluator, plain
from lower.cuda.tasks import Launch
from lower.loops.ir import Acquire, Load, Release
from tracer.ir.expr import DType, Expr, Func, Sym
from tracer.ir.program import (
    Block,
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
    Scope,
    Slot,
    Take,
    TakeItem,
    While,
)
from tracer.ir.records import record

_MAX_GRID = 2**31 - 1
_LOOPING_GRID = 2048  # enough blocks to fill a GPU, when each needs global scratch
_WORKSPACE_BYTES = 1 << 28  # for all of them, unless a single one needs more
_SPARES = 16  # released allocations that are kept for the next turn of a loop


class Input(NamedTuple):
    position: int


@record(frozen=True, eq=False)
class Result:
    memory: Memory
    dtype: DType
    extents: tuple[int, ...]
    strides: tuple[int, ...]  # in elements


Outcome: TypeAlias = tuple[int, tuple[Any, ...]]
_Jump: TypeAlias = Label | Outcome | None


def run(
    program: CudaProgram, device: Device, inputs: Sequence[int], parameters: Sequence[Any]
) -> Outcome:
    """The exit code and the Exit's values: NumPy scalars, Inputs and Results.

    `inputs` are the addresses of the first elements.
    """
    if not all(map(device.can_matmul, program.matmul_dtypes)):
        program = program.without_library
    plan, host = program.plan, _Host(device)
    for sym, value in zip(plan.parameters, parameters, strict=True):
        host.values[sym] = plain(value, sym)
    for position, (func, address) in enumerate(zip(plan.inputs, inputs, strict=True)):
        host.pointers[func] = _Pointer(_Storage(Input(position), 0), address)
    outcome = None
    try:
        with np.errstate(all="ignore"):
            outcome = host.block(plan.body)
        assert isinstance(outcome, tuple)
        return outcome
    finally:
        host.free_all_but(outcome[1] if isinstance(outcome, tuple) else ())


@record(eq=False)
class _Storage:
    whole: Input | Result
    size: int
    users: int = 1


class _Pointer(NamedTuple):
    storage: _Storage
    address: int


_Holder: TypeAlias = Func | Slot | tuple[Slot, int]  # the last is one item of a Slot


class _Host:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.values: dict[Sym, Any] = {}
        self.pointers: dict[_Holder, _Pointer] = {}
        self.allocated: dict[int, Memory] = {}  # by id
        self.spares: list[tuple[int, Memory]] = []

    def scalars(self, exprs: Iterable[Expr]) -> tuple[Any, ...]:
        return evaluator(*exprs)(self.values)

    def scalar(self, e: Expr) -> Any:
        return evaluator(e)(self.values)[0]

    # Storage

    def _allocate(self, size: int) -> Memory:
        for k, (spare_size, _) in enumerate(self.spares):
            if spare_size == size:
                return self.spares.pop(k)[1]
        try:
            memory = self.device.allocate(size)
        except MemoryError:
            self._trim(0)
            memory = self.device.allocate(size)
        self.allocated[id(memory)] = memory
        return memory

    def _give_back(self, memory: Memory, size: int) -> None:
        self.spares.append((size, memory))
        self._trim(_SPARES)

    def _trim(self, kept: int) -> None:
        while len(self.spares) > kept:
            self.device.free(self.allocated.pop(id(self.spares.pop(0)[1])))

    def free_all_but(self, values: Sequence[Any]) -> None:
        kept = {id(value.memory) for value in values if isinstance(value, Result)}
        for key in self.allocated.keys() - kept:
            self.device.free(self.allocated.pop(key))

    def _point(self, holder: _Holder, pointer: _Pointer) -> None:
        pointer.storage.users += 1
        self._release(holder)
        self.pointers[holder] = pointer

    def _release(self, holder: _Holder) -> None:
        if pointer := self.pointers.pop(holder, None):
            storage = pointer.storage
            storage.users -= 1
            if not storage.users and isinstance(storage.whole, Result):
                self._give_back(storage.whole.memory, storage.size)

    def acquire(self, s: Acquire) -> None:
        func = s.func
        self._release(func)
        extents, strides = self.scalars(func.extents), self.scalars(func.strides)
        size = self.scalar(s.size) * func.dtype.itemsize
        if size < 0 or prod(extents) >= 2**63:
            raise MemoryError(f"cannot allocate an array of shape {extents} on the device")
        result = Result(self._allocate(size), func.dtype, extents, strides)
        self.pointers[func] = _Pointer(_Storage(result, size), result.memory.address)

    def _address(self, func: Func, offset: int) -> int:
        return self.pointers[func].address + offset * func.dtype.itemsize

    def _place(self, s: Hold | Take) -> _Holder:
        return (s.slot, self.scalar(s.position)) if isinstance(s, HoldItem | TakeItem) else s.slot

    def take(self, s: Take) -> None:
        self._point(s.func, self.pointers[self._place(s)])

    def hold(self, s: Hold) -> None:
        address = self._address(s.func, self.scalar(s.offset))
        self._point(self._place(s), _Pointer(self.pointers[s.func].storage, address))

    def load(self, s: Load) -> None:
        cell = np.empty(1, s.func.dtype)
        self.device.copy_to_host(cell, self._address(s.func, self.scalar(s.address)))
        self.values[s.sym] = plain(cell[0], s.sym)

    # Work for the device

    def extern(self, s: Extern) -> None:
        def window(o: Operand) -> Strided:
            extents, strides = self.scalars(o.extents), self.scalars(o.strides)
            return Strided(
                self._address(o.func, self.scalar(o.offset)), o.func.dtype, extents, strides
            )

        self.device.matmul(*map(window, (*s.outputs, *s.inputs)))

    def launch(self, s: Launch) -> None:
        task, sizes = s.task, s.sizes(self.values)
        if (turns := sizes[0]) <= 0:
            return
        per_block = 1 if task.cooperates else task.threads
        grid, scratch = min(-(-turns // per_block), _MAX_GRID), sizes[1] * per_block
        shared = not task.scratch or (
            per_block == 1 and task.exchange_bytes + scratch <= SHARED_BYTES
        )
        narrow = s.usual.ranges.fit(sizes[2:]) and scratch < 2**31
        kernel = s.kernel(Variant(narrow, shared, self._misaligned(s)))
        pointers = [self.pointers[func].address for func in kernel.pointers]
        if not shared:
            grid = min(grid, _LOOPING_GRID, max(_WORKSPACE_BYTES // max(scratch, 1), 1))
            pointers.append((workspace := self._allocate(grid * scratch)).address)
        self.device.launch(
            self.device.load(kernel),
            grid,
            kernel.threads,
            task.exchange_bytes + scratch * shared,
            pointers + kernel.numbers(self.values),
        )
        if not shared:
            self._give_back(workspace, grid * scratch)

    def _misaligned(self, s: Launch) -> frozenset[Alignment]:
        found = []
        for alignment, bits in zip(s.usual.alignments, s.low_bits(self.values), strict=True):
            func, width, _ = alignment
            start = self.pointers[func].address if func in self.pointers else 0  # scratch always is
            if bits % width or start % (width * func.dtype.itemsize):
                found.append(alignment)
        return frozenset(found)

    # Control flow

    def block(self, block: Block) -> _Jump:
        for s in block:
            if (jump := _STATEMENTS[type(s)](self, s)) is not None:
                return jump
        return None

    def let(self, s: Let) -> None:
        self.values[s.sym] = self.scalar(s.value)

    def counted_loop(self, s: For) -> _Jump:
        for turn in range(self.scalar(s.extent)):
            self.values[s.var] = turn
            if (jump := self.block(s.body)) is not None:
                return jump
        return None

    def endless_loop(self, s: While) -> _Jump:
        while (jump := self.block(s.body)) is None:
            pass
        return jump

    def scope(self, s: Scope) -> _Jump:
        jump = self.block(s.body)
        return None if jump is s.label else jump

    def exit(self, s: Exit) -> Outcome:
        return s.code, tuple(
            v.dtype.type(self.scalar(v)) if isinstance(v, Expr) else self.pointers[v].storage.whole
            for v in s.values
        )


_STATEMENTS: dict[type, Callable[[_Host, Any], _Jump]] = {
    Launch: _Host.launch,
    Extern: _Host.extern,
    Let: _Host.let,
    Load: _Host.load,
    Acquire: _Host.acquire,
    Release: lambda host, s: host._release(s.func),
    Hold: _Host.hold,
    Take: _Host.take,
    HoldItem: _Host.hold,
    TakeItem: _Host.take,
    If: lambda host, s: host.block(s.then if host.scalar(s.condition) else s.otherwise),
    For: _Host.counted_loop,
    While: _Host.endless_loop,
    Scope: _Host.scope,
    Leave: lambda _, s: s.label,
    Exit: _Host.exit,
}
