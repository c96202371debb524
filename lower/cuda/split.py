"""Dividing the loop IR between the host and kernels.

A Parallel is a grid. The serial statements between two of those run together in a single block.
The host keeps what allocates, and the loops and branches that have any of this inside.

A value that one kernel leaves for later lies in a *cell* of device memory. Other kernels load it
from there. The host fetches it, and so waits for the GPU, only to branch, to size something or to
exit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lower.cuda.tasks import Launch, bound_by, bound_syms, make_task, used_syms
from lower.errors import NoCudaLowering
from lower.loops.ir import Acquire, Load, Memory, Poll, Release, Store
from tracer.ir import index
from tracer.ir.analysis.aliases import returns_lists
from tracer.ir.expr import INDEX, Expr, Func, Sym
from tracer.ir.program import (
    Block,
    Exit,
    Extern,
    For,
    Hold,
    If,
    Label,
    Leave,
    Let,
    Parallel,
    Program,
    Quiet,
    Scope,
    Statement,
    Take,
    While,
)
from tracer.ir.walk import blocks_of, escapes, exprs_of, map_blocks, statements_in


def split_program(loops: Program) -> Program:
    """The host's program, in which a Load is a copy from the device."""
    if returns_lists(loops):
        raise NoCudaLowering("returning a list of arrays has no GPU version")
    body = _stripped(loops.body)
    aliased = {s.func for s in statements_in(body) if isinstance(s, Hold | Take)}
    splitter = _Splitter(aliased.union(*loops.overlaps))
    body = splitter.block(body, {})
    cells = [Acquire(cell, index.ONE, Memory.STACK) for cell in splitter.cells]
    # Requirements come first, so that a miss costs no allocation.
    start = next(k for k, s in enumerate((*body, None)) if not _is_early_exit(s))
    return replace(loops, body=(*body[:start], *cells, *body[start:]))


def _is_early_exit(s: Statement | None) -> bool:
    return isinstance(s, If) and not s.otherwise and all(isinstance(t, Exit) for t in s.then)


def _stripped(block: Block) -> Block:
    """A GPU raises no floating-point errors, and the host's own loops heed signals."""
    result: list[Statement] = []
    for s in block:
        if isinstance(s, Quiet):
            result += _stripped(s.body)
        elif not isinstance(s, Poll):
            result.append(map_blocks(s, _stripped))
    return tuple(result)


def _fits_in_kernel(s: Statement) -> bool:
    """Whether a compound statement needs nothing from the host once it has begun."""
    inside = [t for block in blocks_of(s) for t in statements_in(block)]
    unknown = bound_syms((s,))
    acquired = {t.func for t in inside if isinstance(t, Acquire)}
    # An Exit makes the host wait. That is only worth it to keep a whole loop on the device.
    may_exit = any(isinstance(t, For | While) for t in (s, *inside))

    def fits(t: Statement) -> bool:
        if isinstance(t, Acquire):
            return t.memory is not Memory.RESULT and unknown.isdisjoint(t.size.free)
        if isinstance(t, Release):
            return t.func in acquired
        return (
            may_exit if isinstance(t, Exit) else not isinstance(t, Parallel | Extern | Hold | Take)
        )

    return all(map(fits, inside)) and not escapes(s)


class _Splitter:
    def __init__(self, aliased: set[Func]) -> None:
        self.aliased = aliased
        self.cells: list[Func] = []
        self.kernels = 0

    def new_cell(self, like: Expr) -> Func:
        self.cells.append(index.dense_func("cell", like.dtype))
        return self.cells[-1]

    def block(self, block: Block, on_device: dict[Sym, Func]) -> Block:
        return _BlockSplitter(self, block, dict(on_device)).run()


class _BlockSplitter:
    def __init__(self, whole: _Splitter, block: Block, on_device: dict[Sym, Func]) -> None:
        self.whole, self.block = whole, block
        self.on_device = on_device  # the Syms that the host does not know, and their cells
        self.last_use = {sym: k for k, s in enumerate(block) for sym in used_syms((s,))}
        self.result: list[Statement] = []
        self.serial: list[Statement] = []  # waiting to become a kernel
        self.serial_syms: dict[Sym, None] = {}  # that those bind
        self.released: list[Statement] = []  # once those have run

    def run(self) -> Block:
        for position, s in enumerate(self.block):
            if isinstance(s, Release):
                (self.released if self.serial else self.result).append(s)
            elif self._may_go_ahead(s):
                self._on_host(s)
            elif self._is_serial(s):
                sizes = (t.size for t in statements_in((s,)) if isinstance(t, Acquire))
                if any(not e.free.isdisjoint(self.serial_syms) for e in sizes):
                    self._flush(position)
                self.serial.append(s)
                self.serial_syms |= {} if blocks_of(s) else dict.fromkeys(bound_by(s))
            else:
                self._flush(position)
                if isinstance(s, Parallel) and _fits_in_kernel(s):
                    self._launch(s.body, s.line, s.var, s.extent)
                else:
                    self._on_host(For(s.var, s.extent, s.body) if isinstance(s, Parallel) else s)
        self._flush(len(self.block))
        return tuple(self.result)

    def _may_go_ahead(self, s: Statement) -> bool:
        """Whether the host can do it before the serial statements that are waiting."""
        if not isinstance(s, Let | Acquire) or not _needs(s).isdisjoint(self.serial_syms):
            return False
        is_data = isinstance(s, Let) and s.sym.dtype != INDEX
        return not is_data or _needs(s).isdisjoint(self.on_device)

    @staticmethod
    def _is_serial(s: Statement) -> bool:
        if isinstance(s, Parallel | Acquire | Extern | Hold | Take | Exit | Leave):
            return False
        return not blocks_of(s) or _fits_in_kernel(s)

    def _fetch(self, syms: Iterable[Sym]) -> None:
        for sym in _in_order(syms):
            if cell := self.on_device.pop(sym, None):
                self.result.append(Load(sym, cell, index.ZERO))

    def _on_host(self, s: Statement) -> None:
        self._fetch(_needs(s))
        self.result.append(map_blocks(s, lambda block: self.whole.block(block, self.on_device)))

    def _launch(
        self, body: Block, line: int, turn: Sym | None = None, turns: Expr = index.ONE
    ) -> None:
        # Sizes and positions decide how a kernel is launched.
        needed = used_syms(body) | turns.free
        sizes = [turns, *(s.size for s in statements_in(body) if isinstance(s, Acquire))]
        self._fetch({sym for sym in needed if sym.dtype == INDEX}.union(*[e.free for e in sizes]))
        from_cells = [sym for sym in _in_order(needed) if sym in self.on_device]
        body = (*[Load(sym, self.on_device[sym], index.ZERO) for sym in from_cells], *body)
        task = make_task(f"kernel_{self.whole.kernels}", body, self.whole.aliased, turn, turns)
        self.whole.kernels += 1
        self.result.append(Launch(task, line=line))

    def _flush(self, position: int) -> None:
        """Launch the serial statements, all of which come before this position in the block."""
        serial = tuple(self.serial)
        # Numbers that are only looked up need no kernel, unless that saves a wait ahead of a grid.
        for_grid = any(isinstance(s, Parallel) for s in self.block[position : position + 1])
        waits = not for_grid or any(sym.dtype == INDEX for sym in self.serial_syms)
        if not serial or (waits and all(isinstance(s, Load | Let) for s in serial)):
            for s in serial:
                self._on_host(s)
        else:
            kept = [sym for sym in self.serial_syms if self.last_use.get(sym, -1) >= position]
            cells = {sym: self.whole.new_cell(sym) for sym in kept}
            stores = [Store(cell, index.ZERO, sym) for sym, cell in cells.items()]
            body, afterwards = self._without_exits((*serial, *stores))
            self._launch(body, max(s.line for s in statements_in(serial)))
            for s in afterwards:
                self._on_host(s)
            self.on_device |= cells
        self.result += self.released
        self.serial, self.serial_syms, self.released = [], {}, []

    def _without_exits(self, body: Block) -> tuple[Block, Block]:
        """A kernel notes which Exit it has come to and stops; the host then takes that Exit."""
        if not any(isinstance(s, Exit) for s in statements_in(body)):
            return body, ()
        taken, everything = Sym("taken"), Label("kernel")
        status = self.whole.new_cell(taken)
        exits: list[Statement] = []

        def noted(s: Exit) -> Iterator[Statement]:
            numbers = {e: Sym("value", e.dtype) for e in s.values if isinstance(e, Expr)}
            cells = {e: self.whole.new_cell(e) for e in numbers}
            values = tuple(numbers[e] if isinstance(e, Expr) else e for e in s.values)
            self.on_device |= {numbers[e]: cell for e, cell in cells.items()}
            exits.append(If(index.equal(taken, len(exits) + 1), (Exit(s.code, values),)))
            yield from (Store(cell, index.ZERO, e) for e, cell in cells.items())
            yield from (Store(status, index.ZERO, index.of(len(exits))), Leave(everything))

        def visit(block: Block) -> Block:
            return tuple(
                t
                for s in block
                for t in (noted(s) if isinstance(s, Exit) else [map_blocks(s, visit)])
            )

        body = Store(status, index.ZERO, index.ZERO), Scope(everything, visit(body))
        return body, (Load(taken, status, index.ZERO), *exits)


def _needs(s: Statement) -> set[Sym]:
    """The Syms that the host must know to begin a statement."""
    shape = (*s.func.extents, *s.func.strides) if isinstance(s, Acquire) else ()
    return {sym for e in (*exprs_of(s), *shape) for sym in e.free}


def _in_order(syms: Iterable[Sym]) -> list[Sym]:
    return sorted(syms, key=lambda sym: sym.serial)
