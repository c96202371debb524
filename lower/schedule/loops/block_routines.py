"""Taking a routine over a stack a block at a time, on threads, along with its neighbours.

    frames[l, i] = window[i] * x[l*hop + i]       parallel for block:
    extern spectra = rfft(frames)                   frames[l, i] = ...   # a block of lines
    power[l, k] = abs(spectra[l, k]) ** 2           extern spectra = rfft(frames)
                                                    power[start + l, k] = ...

A block is a range of the stack's first axis. The other axes become loops, so that each call that is
left has the form which the routine's convention asks for.
"""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.accesses import accesses, stride_along, stride_order, window
from lower.analysis.calls import gains_from_threads, keeps_to_one_thread, routine_work
from lower.analysis.cost import work
from lower.analysis.effects import effects, mentions
from lower.analysis.pins import has_user_schedule
from lower.analysis.traversal import Place, outside_in
from lower.context import Context
from lower.notes import Remark
from lower.schedule.tiles.graph import Graph
from tracer.ir import index
from tracer.ir.analysis.aliases import Aliases, find_aliases
from tracer.ir.expr import TRUE, Expr, Func, Sym, all_of, where
from tracer.ir.index import ONE, ZERO
from tracer.ir.program import (
    Allocate,
    Block,
    Extern,
    For,
    Let,
    Operand,
    Parallel,
    Program,
    Realize,
    Statement,
)
from tracer.ir.records import record
from tracer.ir.redirect import Point, Redirect
from tracer.ir.routines.table import Convention
from tracer.ir.walk import statements_in

_BLOCK_WORK = 1_000_000  # enough to hide the start of a call; its operands still fit the caches
_MOST_MEMBERS = 24
_SIDE_BY_SIDE = 8  # items that share a line of the cache
_LEAST_BLOCKS = 8


def block_routines(program: Program, context: Context) -> Program:
    if not any(map(_has_stack, statements_in(program.body))):
        return program
    aliases, done = find_aliases(program), set[Statement]()

    def change(block: Block, place: Place) -> Block:
        while first := next((s for s in block if _has_stack(s) and s not in done), None):
            group = _Group(block, block.index(first), place, aliases)
            block, new = group.rewritten()
            done.update(statements_in(new))
            context.notes.append(Remark(first.line, "the routine takes its stack in blocks"))
        return block

    return outside_in(program, change)


def _has_stack(s: Statement) -> bool:
    """A loop takes one axis itself, so it needs blocks only for the sake of threads."""
    if not isinstance(s, Extern) or not s.stack:
        return False
    is_one_call = s.routine.convention is Convention.LOOP and len(s.stack) == 1
    return not is_one_call or (s.routine.is_reentrant and s.stack[0] is not ONE)


@record(frozen=True)
class _Member:
    statement: Realize | Extern
    var: Sym | None  # of a Realize: the axis that is cut
    # For each Func that it touches, the dimension that follows the cut axis, if one does.
    dims: dict[Func, int | None]


def _note(dims: dict[Func, int | None], func: Func, dim: int | None) -> None:
    dims[func] = dim if dims.get(func, dim) == dim else None


def _first_dim(window: Operand) -> int | None:
    """The dimension that a window's first axis runs along, if the window is all of its Func."""
    func, axes = window.func, list(zip(window.extents, window.strides, strict=True))
    dims = list(zip(func.extents, func.strides, strict=True))
    own, whole = ([pair for pair in pairs if pair[0] is not ONE] for pairs in (axes, dims))
    is_whole = window.offset is ZERO and len(own) == len(whole) == len(set(own) & set(whole))
    return dims.index(axes[0]) if is_whole and axes[0] in whole else None


def _takes_neighbours(s: Extern) -> bool:
    """Where BLAS has the threads, a neighbour would be left with one."""
    return s.routine.is_reentrant and keeps_to_one_thread(s) is TRUE


def _as_members(s: Statement, extent: Expr) -> list[_Member]:
    """The ways in which a statement can be cut along an axis of this extent."""
    members = []
    if isinstance(s, Extern) and _takes_neighbours(s) and s.stack[:1] == (extent,):
        members.append(_extern_member(s))
    elif isinstance(s, Realize) and not any(map(has_user_schedule, s.definitions)):
        for var in (r.var for r in s.domain if r.extent is extent):
            members.append(member := _Member(s, var, {}))
            for a in accesses(s):
                _note(member.dims, a.func, a.index.index(var) if var in a.index else None)
    return members


def _extern_member(s: Extern) -> _Member:
    member = _Member(s, None, {})
    for operand in s.windows:
        _note(member.dims, operand.func, _first_dim(operand))
    return member


class _Group:
    """A routine, and the statements that can go through the same blocks."""

    def __init__(self, block: Block, node: int, place: Place, aliases: Aliases) -> None:
        first = block[node]
        assert isinstance(first, Extern)
        self.block, self.place, self.aliases = block, place, aliases
        self.extent, self.line = first.stack[0], first.line
        self.members = {node: _extern_member(first)}
        self.graph = Graph(block, aliases)
        pending = [node] if _takes_neighbours(first) else []
        for member in pending:
            for other in (*sorted(self.graph.needs[member]), *self.graph.followers[member]):
                if other not in self.members and self._try_to_add(other):
                    pending.append(other)

    def _try_to_add(self, node: int) -> bool:
        nodes = sorted((node, *self.members))
        if len(nodes) > _MOST_MEMBERS or self.graph.between(nodes) is not None:
            return False
        for member in _as_members(self.block[node], self.extent):
            if self._keep_to_blocks([member, *self.members.values()]):
                self.members[node] = member
                self.graph.merge(nodes)
                return True
        return False

    def _keep_to_blocks(self, members: list[_Member]) -> bool:
        """Whether all that they write is touched only within the block that writes it."""
        dims: dict[Func, int | None] = {}
        for member in members:
            for func, dim in member.dims.items():
                _note(dims, func, dim)
        return all(
            dims[func] is not None and (self.aliases.of(func) - {func}).isdisjoint(dims)
            for member in members
            for func in effects(member.statement).writes
        )

    def _temporaries(self) -> dict[Func, int]:
        """The Funcs that need to hold only a block, with the dimension that is cut."""
        members = self.members.values()
        inside = mentions(tuple(member.statement for member in members))
        everywhere = mentions(self.block)
        allocated = {s.func for s in self.block if isinstance(s, Allocate)} - self.place.used_later
        return {
            func: dim
            for member in members
            for func, dim in member.dims.items()
            if func in allocated & effects(member.statement).writes
            and dim is not None
            and inside[func] == everywhere[func]
            and func.extents[dim] is self.extent
        }

    def rewritten(self) -> tuple[Block, Block]:
        """The new block, and those of its statements that stand for the group."""
        temporaries = self._temporaries()
        new = self._loop(temporaries)
        result: list[Statement] = []
        for node in self.graph.in_order():
            s = self.block[node]
            if node in self.members:
                result += new
            elif not (isinstance(s, Allocate) and s.func in temporaries):
                result.append(s)
        return tuple(result), new

    def _loop(self, temporaries: dict[Func, int]) -> Block:
        members = [self.members[node] for node in sorted(self.members)]
        calls = [m.statement for m in members if isinstance(m.statement, Extern)]
        nests = [m.statement for m in members if isinstance(m.statement, Realize)]
        total = index.add(*map(routine_work, calls), *map(work, nests))
        size, turn, length = Sym("block_size"), Sym("block"), Sym("length")
        start = index.mul(turn, size)
        scratch = {func: _resized(func, dim, size) for func, dim in temporaries.items()}
        cut = _Cut(start, length, scratch, temporaries)
        body = (
            *map(Allocate, scratch.values()),
            Let(length, index.minimum(size, index.sub(self.extent, start))),
            *(s for member in members for s in cut.apply(member)),
        )
        turns = index.ceil_quotient(self.extent, size)
        loop: Statement = For(turn, turns, body, line=self.line)
        if calls[0].routine.is_reentrant and not self.place.in_parallel:
            shared = where(all_of(*map(gains_from_threads, calls)), total, ZERO)
            loop = Parallel(turn, turns, body, shared, line=self.line)
        return Let(size, self._size(calls, total, any(map(_crosses_lines, members)))), loop

    def _size(self, calls: list[Extern], total: Expr, crosses_lines: bool) -> Expr:
        """It never depends on the number of threads."""
        each = index.quotient(total, index.maximum(self.extent, 1))
        size = index.quotient(_BLOCK_WORK, index.maximum(each, 1))
        for s in (s for s in calls if s.routine.batch > 1):
            lines = index.maximum(index.mul(*s.stack[1:]), 1)
            half = index.ceil_quotient(self.extent, 2)
            least = index.minimum(index.ceil_quotient(s.routine.batch, lines), half)
            size = index.maximum(size, least)
            if len(s.stack) == 1:  # it may take lines in pairs
                size = index.mul(index.ceil_quotient(size, 2), 2)
        if crosses_lines:
            unit = index.clamp(index.ceil_quotient(self.extent, _LEAST_BLOCKS), 1, _SIDE_BY_SIDE)
            size = index.mul(index.ceil_quotient(index.maximum(size, 1), unit), unit)
        return index.maximum(index.minimum(size, self.extent), 1)


def _crosses_lines(member: _Member) -> bool:
    """Whether it goes through an array in which the items of the stack lie side by side."""
    s, var = member.statement, member.var
    if not isinstance(s, Realize) or var is None:
        return False
    return any(a.func.ndim > 1 and stride_along(a.address, var) == 1 for a in accesses(s))


def _resized(func: Func, dim: int, extent: Expr) -> Func:
    extents = (*func.extents[:dim], extent, *func.extents[dim + 1 :])
    return index.dense_func(func.name, func.dtype, extents, _exact_order(func))


def _exact_order(func: Func) -> list[int]:
    """A routine counts on its lines staying contiguous, so a guess at the order will not do."""
    order, stride, left = list[int](), ONE, stride_order(func)[::-1]
    while left:
        fitting = [dim for dim in left if func.strides[dim] is stride] or left
        order.append(dim := min(fitting, key=lambda dim: func.extents[dim] is not ONE))
        left.remove(dim)
        stride = index.mul(stride, func.extents[dim])
    return order[::-1]


@record(frozen=True)
class _Cut:
    start: Expr
    length: Expr
    scratch: dict[Func, Func]
    dims: dict[Func, int]

    def apply(self, member: _Member) -> Block:
        s, var = member.statement, member.var
        if isinstance(s, Extern):
            arguments = (self._window(x) if isinstance(x, Operand) else x for x in s.arguments)
            return (_as_calls(replace(s, arguments=tuple(arguments))),)
        assert var is not None
        return (Redirect(self.scratch, self._place)(window(s, var, self.start, self.length)),)

    def _place(self, func: Func, point: Point) -> tuple[Func, Point]:
        dim = self.dims[func]
        at = (*point[:dim], index.sub(point[dim], self.start), *point[dim + 1 :])
        return self.scratch[func], at

    def _window(self, window: Operand) -> Operand:
        old, extents = window.func, (self.length, *window.extents[1:])
        if old not in self.scratch:
            offset = index.add(window.offset, index.mul(self.start, window.strides[0]))
            return Operand(old, offset, extents, window.strides)
        new, dims = self.scratch[old], zip(old.extents, old.strides, strict=True)
        strides = dict(zip(dims, new.strides, strict=True))
        axes = zip(window.extents, window.strides, strict=True)
        return Operand(new, ZERO, extents, tuple(strides.get(axis, ONE) for axis in axes))


def _as_calls(s: Extern) -> Statement:
    """Loops over the axes of the stack that one call does not cover."""
    stack = s.stack
    if len(stack) <= (s.routine.convention is Convention.LOOP):
        return s
    if stack[1:] and all(w.strides[0] is index.mul(w.strides[1], stack[1]) for w in s.windows):
        merged = index.mul(*stack[:2])
        return _as_calls(_without_first_axis(s, ZERO, merged))
    turn = Sym("line")
    return For(turn, stack[0], (_as_calls(_without_first_axis(s, turn)),), line=s.line)


def _without_first_axis(s: Extern, position: Expr, extent: Expr | None = None) -> Extern:
    """`extent` replaces that of the axis which is then first."""

    def inner(w: Operand) -> Operand:
        extents = (extent, *w.extents[2:]) if extent else w.extents[1:]
        offset = index.add(w.offset, index.mul(position, w.strides[0]))
        return Operand(w.func, offset, extents, w.strides[1:])

    arguments = (inner(x) if isinstance(x, Operand) else x for x in s.arguments)
    return replace(s, arguments=tuple(arguments))
