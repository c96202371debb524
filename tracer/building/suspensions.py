"""Recursion without calls: a function's body becomes one turn of a loop, with a stack in memory.

A turn runs from the function's start, or from just after a recursive call, up to the next such call
or a `return`. So what follows each call is written out as a branch of its own, which first takes
back from the stack the values that it needs. No pass or back end has to know of any of this.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tracer.ir import index
from tracer.ir.expr import INDEX, TRUE, DType, Expr, Func, Read, Sym, read
from tracer.ir.program import (
    Allocate,
    Block,
    Definition,
    For,
    Hold,
    HoldItem,
    If,
    Label,
    Leave,
    Let,
    Realize,
    Scope,
    Slot,
    Statement,
    Take,
    TakeItem,
    While,
    scalar_store,
)
from tracer.ir.records import record
from tracer.ir.rewrite import postorder, rebuild
from tracer.ir.walk import blocks_of, exprs_of, map_blocks, map_operands, operands_of, statements_in
from tracer.traces.refusals import Unsupported

ENTERING, FINISHED = 0, -1  # the other sites are the calls, from 1 on


@record(frozen=True, eq=False)
class Resumable(Statement):
    """Run the body from its start, or from just after the Suspension that `site` stands for."""

    site: Expr
    sites: Func  # for each level, the site at which its caller goes on
    level: Func  # of the call that is running
    body: Block


@record(frozen=True, eq=False)
class Suspension(Statement):
    """A recursive call. `level` is the callee's by now, and the body ends the turn."""

    level: Func  # which also tells whose it is
    body: Block


class Copies(defaultdict[Any, list[Any]]):
    def of(self, original: Any) -> list[Any]:
        """It, its copies, and theirs, which an outer recursion has made."""
        found = {original: None}
        for known in (pending := [original]):
            pending += (new := [copy for copy in self.get(known, ()) if copy not in found])
            found |= dict.fromkeys(new)
        return [*found]


def with_stacks(block: Block, item_slots: Mapping[Sym, Slot]) -> tuple[Block, Copies]:
    """The block without Resumables, and the copies that were made of each Func and expression."""
    ahead: list[Statement] = []
    copies = Copies(list)

    def expand(block: Block) -> Block:
        for s in block:
            if isinstance(s, Resumable):
                _check_items(s, item_slots)
        inner_first = (map_blocks(s, expand) for s in block)
        return tuple(
            t
            for s in inner_first
            for t in (_Stack(s, ahead, copies).branches() if isinstance(s, Resumable) else (s,))
        )

    body = expand(block)
    return (*ahead, *body), copies


def _check_items(whole: Resumable, item_slots: Mapping[Sym, Slot]) -> None:
    """There is one of each Slot for all levels, so a deeper call would replace a caller's items."""

    def started_by(s: Statement) -> Slot | None:
        return item_slots.get(s.sym) if isinstance(s, Let) else None

    own = set(map(started_by, statements_in(whole.body))) - {None}
    for _, rest in _continuations(whole.body, whole.level) if own else ():
        stale = set(own)
        for s in statements_in(rest):
            stale.discard(started_by(s))
            if isinstance(s, HoldItem | TakeItem) and s.slot in stale:
                raise Unsupported("a container of lists or arrays is kept across a recursive call")


def _continuations(block: Block, level: Func) -> Iterator[tuple[Suspension, Block]]:
    """Each Suspension, with all that follows it to the end of the block."""
    for position, s in enumerate(block):
        if isinstance(s, Suspension) and s.level is level:
            yield s, block[position + 1 :]
            continue
        for inner in blocks_of(s):
            for call, rest in _continuations(inner, level):
                yield call, (*_rest_of(s, rest), *block[position + 1 :])


def _rest_of(s: Statement, rest_of_block: Block) -> Block:
    match s:
        case If():
            return rest_of_block
        case While():
            return (*rest_of_block, s)
        case For(counter, extent, body):
            later, done = Sym(counter.name), index.add(counter, 1)
            turn = Let(counter, index.add(done, later), line=s.line), *body
            return (*rest_of_block, For(later, index.sub(extent, done), turn, line=s.line))
    return (map_blocks(s, lambda _: rest_of_block),)


def _bound_by(s: Statement) -> Sym | Func | None:
    match s:
        case Let(name) | For(name):
            return name
    return s.func if isinstance(s, Allocate | Take) else None


def _needed_by(block: Block) -> list[Sym | Func]:
    """What the statements use before they bind it, with the Syms of a Func's shape ahead of it."""
    found: dict[Sym | Func, None] = {}
    bound: set[Sym | Func | None] = set()
    for s in statements_in(block):
        own = _bound_by(s)
        used = [name for x in operands_of(s) for name in _names_in(x) if name not in bound]
        found |= dict.fromkeys(name for name in used if name is not own or isinstance(s, Let))
        bound.add(own)
    return [*found]


def _names_in(x: Expr | Func) -> Iterator[Sym | Func]:
    roots = (*x.extents, *x.strides) if isinstance(x, Func) else (x,)
    for node in postorder(roots):
        if isinstance(node, Read):
            yield from _names_in(node.func)
        elif isinstance(node, Sym):
            yield node
    if isinstance(x, Func):
        yield x


def _read_first(
    block: Block, live: frozenset[Func], after: dict[Label, frozenset[Func]]
) -> frozenset[Func]:
    """The Funcs whose present values may be read. `live` is the same for the end of the block."""
    for s in reversed(block):
        match s:
            case Leave(label):
                live = after.get(label, frozenset())
            case If(_, then, otherwise):
                live = _read_first(then, live, after) | _read_first(otherwise, live, after)
            case Scope(label, body):
                live = _read_first(body, live, {**after, label: live})
            case Realize((), [Definition(func, (), _, None, where)]) if where is TRUE:
                live -= {func}
            case Realize(_, definitions):
                live |= {d.func for d in definitions}
            case _:
                for body in blocks_of(s):
                    live |= _read_first(body, live, after)
                live |= {x for x in operands_of(s) if isinstance(x, Func)}
        live = live.union(*(e.funcs for e in exprs_of(s)))
    return live


class _Stack:
    """Of one recursion. It has a row for each level and dtype; arrays wait in Slots."""

    def __init__(self, whole: Resumable, ahead: list[Statement], copies: Copies) -> None:
        self.whole, self.ahead, self.copies = whole, ahead, copies
        inside = list(statements_in(whole.body))
        self.rests = dict(_continuations(whole.body, whole.level))
        own = set(map(_bound_by, inside))
        self.kept = {
            call: [name for name in _needed_by(rest) if name in own]
            for call, rest in self.rests.items()
        }
        shared = {s.func for s in inside if isinstance(s, Hold | Take)}
        funcs = (name for names in self.kept.values() for name in names if isinstance(name, Func))
        self.slots = {f: self._new_slot(f) for f in dict.fromkeys(funcs) if f.ndim or f in shared}
        self.columns = {call: self._columns(call) for call in self.rests}
        widths: dict[DType, int] = {}
        for name, column in (pair for row in self.columns.values() for pair in row.items()):
            widths[name.dtype] = max(widths.get(name.dtype, 0), column + 1)
        self.tables = {
            dtype: index.dense_func("stack", dtype, (*whole.sites.extents, index.of(width)))
            for dtype, width in widths.items()
        }
        ahead += map(Allocate, self.tables.values())

    def _new_slot(self, func: Func) -> tuple[Slot, Func]:
        count = index.dense_func("waiting", INDEX)
        self.ahead += Allocate(count), scalar_store(count, (), index.ZERO)
        return Slot(func.name), count

    def _columns(self, call: Suspension) -> dict[Sym | Func, int]:
        """Where each number is kept. A variable that is set before it is read needs no place."""
        columns: dict[Sym | Func, int] = {}
        live = _read_first(self.rests[call], frozenset(), {})
        for name in self.kept[call]:
            if isinstance(name, Sym) or (name in live and name not in self.slots):
                columns[name] = sum(other.dtype == name.dtype for other in columns)
        return columns

    def branches(self) -> Block:
        whole = self.whole
        arms = [_Copier(self).block((*self._pop(c), *rest)) for c, rest in self.rests.items()]
        *others, chain = _Copier(self).block(whole.body), *arms
        for site, arm in reversed([*enumerate(others, ENTERING)]):
            chain = (If(index.at_least(site, whole.site), arm, chain, line=whole.line),)
        return chain

    def push(self, call: Suspension) -> Iterator[Statement]:
        line, level = call.line, Sym("level")
        yield Let(level, read(call.level), line=line)
        site = index.of([*self.rests].index(call) + 1)
        yield scalar_store(self.whole.sites, (level,), site, line)
        for name, column in self.columns[call].items():
            value = name if isinstance(name, Sym) else read(name)
            yield scalar_store(self.tables[name.dtype], (level, index.of(column)), value, line)
        for name in self.kept[call]:
            if isinstance(name, Func) and name in self.slots:
                slot, count = self.slots[name]
                yield Let(position := Sym("position"), read(count), line=line)
                yield HoldItem(slot, name, index.ZERO, position, line=line)
                yield scalar_store(count, (), index.add(position, 1), line)

    def _pop(self, call: Suspension) -> Iterator[Statement]:
        line, level, columns = call.line, Sym("level"), self.columns[call]

        def saved(name: Sym | Func) -> Expr:
            return read(self.tables[name.dtype], (level, index.of(columns[name])))

        yield Let(level, read(call.level), line=line)
        for name in self.kept[call]:
            if isinstance(name, Sym):
                yield Let(name, saved(name), line=line)
            elif name in self.slots:
                slot, count = self.slots[name]
                yield Let(position := Sym("position"), index.sub(read(count), 1), line=line)
                yield scalar_store(count, (), position, line)
                yield TakeItem(name, slot, position, line=line)
            else:
                yield Allocate(name, line=line)
                if name in columns:
                    yield scalar_store(name, (), saved(name), line)


class _Copier:
    """Writes out one branch. Each name is bound once, so all that it binds gets a new one."""

    def __init__(self, stack: _Stack) -> None:
        self.stack = stack
        self.names: dict[Any, Any] = {}

    def block(self, block: Block) -> Block:
        result: list[Statement] = []
        for s in block:
            if isinstance(s, Suspension) and s in self.stack.rests:
                return (*result, *self.block((*self.stack.push(s), *s.body)))
            result.append(self._statement(s))
        return tuple(result)

    def _statement(self, s: Statement) -> Statement:
        if isinstance(s, Allocate | Take):
            extents, strides = (tuple(map(self._expr, x)) for x in (s.func.extents, s.func.strides))
            self._rename(s.func, replace(s.func, extents=extents, strides=strides))
        new: Any = replace(map_operands(s, self._expr, lambda f: self.names.get(f, f)))
        match s:
            case Let(sym):
                new = replace(new, sym=self._rename(sym, Sym(sym.name, sym.dtype)))
            case For(counter):
                new = replace(new, var=self._rename(counter, Sym(counter.name)))
            case Scope(label):
                new = replace(new, label=self._rename(label, Label(label.name)))
            case Leave(label):
                new = replace(new, label=self.names.get(label, label))
        copy: Statement = map_blocks(new, self.block)
        return copy

    def _rename(self, old: Any, new: Any) -> Any:
        self.names[old] = new
        self.stack.copies[old].append(new)
        return new

    def _expr(self, e: Expr) -> Expr:
        names, done = self.names, dict[Expr, Expr]()
        for node in postorder((e,), lambda n: any(x in names for x in (*n.free, *n.funcs))):
            args = [done.get(a, a) for a in node.args]
            if isinstance(node, Read):
                done[node] = read(names.get(node.func, node.func), args)
            else:
                done[node] = names.get(node) or rebuild(node, args)
                self.stack.copies[node].append(done[node])
        return done.get(e, e)
