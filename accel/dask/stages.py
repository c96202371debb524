"""A traced program as a list of stages: arrays that are each defined once, at every element."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from accel.dask import NotChunkable
from lower.analysis.accesses import may_regroup, shifted_axis
from tracer.ir import index
from tracer.ir import program as ir
from tracer.ir.expr import (
    FALSE,
    Choose,
    Const,
    Expr,
    Func,
    Read,
    Sym,
    all_of,
    apply,
    choose,
    conjuncts,
    const,
    is_op,
    read,
)
from tracer.ir.index import AXES, ONE, ZERO
from tracer.ir.ops import Op
from tracer.ir.records import record
from tracer.ir.rewrite import rewriter, substituter

MAX_TURNS = 32  # of a loop that is written out
MAX_STAGES = 400
_NEAR = 8  # how far from a border an element that defines it may lie, to count as a neighbour


@record(frozen=True)
class Reduction:
    combine: Op
    start: Expr
    where: Expr
    in_order: bool
    may_regroup: bool


@record(frozen=True, eq=False)
class Stage:
    """`func[point] = value` over the domain. Axes that `point` leaves out are reduced."""

    func: Func
    domain: Mapping[Sym, Expr]  # each axis's extent, outermost first
    point: tuple[Sym, ...]
    value: Expr
    reduction: Reduction | None = None
    quiet: frozenset[str] = frozenset()
    line: int = 0

    @property
    def exprs(self) -> tuple[Expr, ...]:
        more = (self.reduction.start, self.reduction.where) if self.reduction else ()
        return self.value, *more


def pure_stage(like: Func, value: Callable[[tuple[Sym, ...]], Expr], line: int = 0) -> Stage:
    """A new array with the name, dtype and extents of `like`."""
    point = AXES[: like.ndim]
    domain = dict(zip(point, like.extents, strict=True))
    return Stage(replace(like), domain, point, value(point), line=line)


@record(frozen=True)
class Outcome:
    stages: list[Stage]  # each after those that it reads
    code: int
    # The values of the Exit: the Func of an input or of a stage, or a constant.
    values: list[Func | Const]


class Numbers:
    """Evaluates what depends only on the parameters of one call."""

    def __init__(self, values: Mapping[Sym, Const]) -> None:
        self.values = values
        self.fold = substituter(values)

    def integer(self, e: Expr, line: int = 0) -> int:
        if (value := index.static(self.fold(e))) is None:
            raise NotChunkable("the shape of an array depends on the data", line)
        return value

    def integers(self, exprs: tuple[Expr, ...], line: int = 0) -> tuple[int, ...]:
        return tuple(self.integer(e, line) for e in exprs)


class NumPyRaises(NotChunkable):
    """One of the program's checks fails for these shapes and numbers."""


def stages_of(program: ir.Program, numbers: Numbers) -> Outcome:
    """Follows the path that this call's parameters take through the program."""
    walk = _Walk(program, numbers)
    end = walk.block(program.body, frozenset())
    assert isinstance(end, ir.Exit)
    if end.code < 0:
        raise NumPyRaises("NumPy raises an exception", end.line)
    values = [walk.result(value) for value in end.values]
    return Outcome(walk.stages, end.code, values)


@record(eq=False)
class _Storage:
    shape: Func
    # The latest version. A number that reads no array is kept as an expression.
    contents: Func | Expr


class _Walk:
    def __init__(self, program: ir.Program, numbers: Numbers) -> None:
        self.stages: list[Stage] = []
        self._numbers = numbers
        self._inputs = program.inputs
        self._storage = {func: _Storage(func, func) for func in program.inputs}
        self._slots: dict[ir.Slot, _Storage] = {}
        self._names: dict[Expr, Expr] = {}

    def block(self, block: ir.Block, quiet: frozenset[str]) -> ir.Exit | ir.Label | None:
        for statement in block:
            if jump := self._statement(statement, quiet):
                return jump
        return None

    def result(self, value: Expr | Func | ir.Slot) -> Func | Const:
        assert not isinstance(value, ir.Slot)
        if isinstance(value, Func):
            storage = self._storage[value]
            if isinstance(storage.contents, Func):
                return storage.contents
            like, number = storage.shape, storage.contents
        else:
            number = self._resolver()(value)
            if isinstance(folded := self._numbers.fold(number), Const):
                return folded
            like = Func("result", value.dtype, (), ())
        return self._add(pure_stage(like, lambda point: number))

    def _statement(self, s: ir.Statement, quiet: frozenset[str]) -> ir.Exit | ir.Label | None:
        now = self._resolver()
        match s:
            case ir.Allocate(func):
                self._storage[func] = _Storage(self._shape(func), const(0, func.dtype))
            case ir.Realize(domain, definitions):
                extents = {r.var: now(r.extent) for r in domain}
                if all(self._numbers.integer(e, s.line) > 0 for e in extents.values()):
                    for d in definitions:
                        self._define(d, extents, now, quiet, s.line)
            case ir.Let(sym, value):
                self._names[sym] = self._number(sym.name, now(value), quiet, s.line)
            case ir.Check(condition):
                reason = "it checks its data (an index array, an assertion) before it goes on"
                if not self._decide(now(condition), reason, s.line):
                    raise NumPyRaises("NumPy raises an exception", s.line)
            case ir.If(condition, then, otherwise):
                taken = self._decide(now(condition), "it branches on the data", s.line)
                return self.block(then if taken else otherwise, quiet)
            case ir.For():
                return self._unroll(s, quiet)
            case ir.Quiet(kinds, body):
                return self.block(body, quiet | kinds)
            case ir.Scope(label, body):
                jump = self.block(body, quiet)
                return None if jump is label else jump
            case ir.Leave(label):
                return label
            case ir.Exit():
                return s
            case ir.Hold(slot, func, offset) if self._numbers.fold(now(offset)) is ZERO:
                self._slots[slot] = self._storage[func]
            case ir.Take(func, slot) if self._is_whole(func, self._slots[slot]):
                self._storage[func] = self._slots[slot]
            case ir.Hold() | ir.Take():
                raise NotChunkable("a loop or a branch passes on a view of an array", s.line)
            case ir.Extern(routine):
                raise NotChunkable(f"it calls {routine.title} on whole arrays", s.line)
            case _:
                raise NotChunkable("it has a while loop", s.line)
        return None

    def _resolver(self) -> Callable[[Expr], Expr]:
        """A function that puts names and arrays in terms of the stages so far."""

        def resolve(e: Expr) -> Expr:
            if isinstance(e, Read):
                return _element(self._storage[e.func].contents, e.args)
            return self._names.get(e, e)

        return rewriter(resolve)

    def _shape(self, func: Func) -> Func:
        now = self._resolver()
        extents, strides = (tuple(map(now, part)) for part in (func.extents, func.strides))
        return Func(func.name, func.dtype, extents, strides)

    def _is_whole(self, func: Func, storage: _Storage) -> bool:
        taken, held = (
            (f.dtype, self._numbers.integers(f.extents), self._numbers.integers(f.strides))
            for f in (self._shape(func), storage.shape)
        )
        return taken == held

    def _decide(self, condition: Expr, reason: str, line: int) -> bool:
        decided = self._numbers.fold(condition)
        if not isinstance(decided, Const):
            raise NotChunkable(reason, line)
        return decided is not FALSE

    def _unroll(self, loop: ir.For, quiet: frozenset[str]) -> ir.Exit | ir.Label | None:
        turns = index.static(self._numbers.fold(self._resolver()(loop.extent)))
        if turns is None or turns > MAX_TURNS:
            reason = f"it has a loop or a scan of more than {MAX_TURNS} dependent steps"
            raise NotChunkable(reason, loop.line)
        for turn in range(turns):
            self._names[loop.var] = index.of(turn)
            if jump := self.block(loop.body, quiet):
                return jump
        return None

    def _number(self, name: str, value: Expr, quiet: frozenset[str], line: int) -> Expr:
        if isinstance(value, Read) or not (value.funcs or quiet):
            return value
        if isinstance(self._numbers.fold(value), Const):
            return value
        func = Func(name, value.dtype, (), ())
        return read(self._add(Stage(func, {}, (), value, None, quiet, line)))

    def _add(self, stage: Stage) -> Func:
        if len(self.stages) >= MAX_STAGES:
            raise NotChunkable(f"more than {MAX_STAGES} arrays remain after fusion", stage.line)
        self.stages.append(stage)
        return stage.func

    def _define(
        self,
        d: ir.Definition,
        extents: dict[Sym, Expr],
        now: Callable[[Expr], Expr],
        quiet: frozenset[str],
        line: int,
    ) -> None:
        storage = self._storage[d.func]
        if storage.shape in self._inputs:
            raise NotChunkable(f"it writes to {storage.shape.name}", line)
        self._numbers.integers(storage.shape.extents, line)
        d = replace(d, index=tuple(map(now, d.index)), value=now(d.value), where=now(d.where))
        stage = replace(_as_stage(d, extents, storage, line), quiet=quiet)
        if stage.domain:
            storage.contents = self._add(stage)
        else:
            storage.contents = self._number(stage.func.name, stage.value, quiet, line)


def _element(contents: Func | Expr, point: tuple[Expr, ...]) -> Expr:
    return read(contents, point) if isinstance(contents, Func) else contents


def _as_stage(d: ir.Definition, extents: dict[Sym, Expr], storage: _Storage, line: int) -> Stage:
    """An update of a box, as a definition of every element that keeps those outside the box."""
    func = replace(storage.shape)
    point = AXES[: func.ndim]
    moved: dict[Sym, Expr] = {}
    renamed: dict[Sym, Sym] = {}
    inside = []
    for axis, e, extent in zip(point, d.index, func.extents, strict=True):
        if (shifted := shifted_axis(e, list(extents))) and shifted[0] not in moved:
            var, start = shifted
            moved[var], renamed[var], length = index.sub(axis, start), axis, extents[var]
        elif e.free.isdisjoint(extents) and not e.funcs:
            start, length = e, ONE
        else:
            raise NotChunkable("it writes to scattered or strided positions", line)
        stop = index.add(start, length)
        inside += [index.at_least(axis, start)] * (start is not ZERO)
        inside += [index.less(axis, stop)] * (stop is not extent)
    reduced = [var for var in extents if var not in moved]
    if reduced and not d.combine:
        raise NotChunkable("it writes one element many times", line)
    spare = dict(zip(reduced, AXES[func.ndim :], strict=False))
    move = substituter(moved | spare)
    lengths = dict(zip(point, func.extents, strict=True)) | {spare[v]: extents[v] for v in reduced}
    before = _element(storage.contents, point) if d.initial is None else d.initial
    value, box = move(d.value), all_of(*inside)
    if reduced and d.combine:
        order = dict.fromkeys([*((renamed | spare)[var] for var in extents), *lengths])
        where = choose(box, move(d.where), FALSE)
        reduction = Reduction(d.combine, before, where, d.in_order, may_regroup(d))
        return Stage(func, {a: lengths[a] for a in order}, point, value, reduction, line=line)
    if d.combine:
        value = apply(d.combine, (before, value), func.dtype)
    value = choose(box, choose(move(d.where), value, before), before)
    return Stage(func, lengths, point, _borders_as_neighbours(value, lengths), line=line)


def conditions_of(condition: Expr, holds: bool) -> list[Expr]:
    """Expressions that are not negative where the condition holds, or else where it does not."""
    if holds:
        return [c.args[0] for c in conjuncts(condition) if is_op(c, "nonnegative")]
    return [index.sub(-1, condition.args[0])] if is_op(condition, "nonnegative") else []


def _borders_as_neighbours(value: Expr, extents: Mapping[Sym, Expr]) -> Expr:
    """Where a branch leaves `i` one value, say 0, `a[1]` is `a[i + 1]`: a stencil like the rest."""

    def within(arm: Expr, known: list[Expr]) -> Expr:
        pins = {}
        for dim, (axis, extent) in enumerate(extents.items()):
            lows = [ZERO, *(index.sub(axis, e) for e in known if index.slope(e, axis) is ONE)]
            highs = [index.add(axis, e) for e in known if index.slope(e, axis) is index.of(-1)]
            for position in lows:
                if position in (index.sub(extent, 1), *highs) and extent is not ONE:
                    pins[dim] = axis, position

        def as_neighbour(e: Expr) -> Expr:
            if not isinstance(e, Read) or e.func.ndim != len(extents):
                return e
            point = list(e.args)
            for dim, (axis, position) in pins.items():
                gap = index.static(index.sub(point[dim], position))
                if gap is not None and abs(gap) <= _NEAR and e.func.extents[dim] is not ONE:
                    point[dim] = index.add(axis, gap)
            return read(e.func, point)

        return rewriter(as_neighbour, lambda e: e.funcs)(arm) if pins else arm

    def rule(e: Expr) -> Expr:
        if not isinstance(e, Choose):
            return e
        condition, then, otherwise = e.args
        then = within(then, conditions_of(condition, True))
        return choose(condition, then, within(otherwise, conditions_of(condition, False)))

    return rewriter(rule, lambda e: e.funcs)(value)
