"""A loop's body as straight-line statements: branches become predicates, scalars expressions."""

from __future__ import annotations

from dataclasses import dataclass, replace

from lower.schedule.aliases import Aliases
from lower.schedule.effects import effects
from tracer.ir.expr import (
    BOOL,
    FALSE,
    TRUE,
    Expr,
    Func,
    Read,
    Sym,
    all_of,
    choose,
    const,
    negation,
    read,
)
from tracer.ir.program import RERUN, Allocate, Block, Check, For, If, Let, Realize, Statement
from tracer.ir.rewrite import rewriter
from tracer.ir.walk import map_operands, statements_in

_MAX_STATEMENTS = 400


class NotStraight(Exception):
    """The body has control flow that predicates cannot express."""


@dataclass(frozen=True)
class _Known:
    """A scalar's value, in terms of memory as it is now; it may be evaluated if `guard` holds."""

    value: Expr
    guard: Expr


def flatten(body: Block, aliases: Aliases) -> Block:
    """Only Let, Allocate, Realize, For and Checks that rerun the call are left."""
    statements = list(statements_in(body))
    if len(statements) > _MAX_STATEMENTS:
        raise NotStraight("it is too long")
    cells = {s.func for s in statements if isinstance(s, Allocate) and not s.func.ndim}
    for s in statements:
        if isinstance(s, For):
            cells -= effects(s).writes - {
                t.func for t in statements_in(s.body) if isinstance(t, Allocate)
            }
        elif isinstance(s, Realize) and s.domain:
            cells -= effects(s).writes
    out: list[Statement] = []
    _Flattener(cells, aliases).block(body, TRUE, out)
    return _without_unused_lets(tuple(out), set())


def _both(first: Expr, second: Expr) -> Expr:
    """`first and second`, where `second` may be evaluated only if `first` holds."""
    return choose(first, second, FALSE) if second.funcs else all_of(first, second)


class _Flattener:
    def __init__(self, cells: set[Func], aliases: Aliases) -> None:
        self.cells, self.aliases = cells, aliases
        self.known: dict[Expr, _Known] = {}  # by Sym, or by Read of a cell

    def expand(self, e: Expr) -> Expr:
        def look_up(node: Expr) -> Expr:
            found = self.known.get(node) if isinstance(node, Sym | Read) else None
            return found.value if found else node

        return rewriter(look_up)(e)

    def block(self, block: Block, path: Expr, out: list[Statement]) -> None:
        """`path` is a Sym in `known`, so that it follows snapshots like any other scalar."""
        for s in block:
            if isinstance(s, Let):
                self.known[s.sym] = _Known(self.expand(s.value), path)
            elif isinstance(s, If):
                self._branch(s, path, out)
            elif isinstance(s, Allocate):
                if s.func in self.cells:
                    self.known[read(s.func)] = _Known(const(0, s.func.dtype), TRUE)
                elif all(self.expand(e) is e for e in s.func.extents):
                    out.append(s)
                else:
                    raise NotStraight("an array's size changes from turn to turn")
            elif isinstance(s, Realize):
                self._realize(s, path, out)
            elif isinstance(s, For):
                self._loop(s, path, out)
            elif isinstance(s, Check) and s.failure.code == RERUN:
                out.append(
                    replace(s, condition=choose(*map(self.expand, (path, s.condition)), TRUE))
                )
            else:
                raise NotStraight(f"line {s.line} may leave it, or moves whole arrays")

    def _branch(self, s: If, path: Expr, out: list[Statement]) -> None:
        reached, condition = self.expand(path), self.expand(s.condition)
        taken, skipped = Sym("taken", BOOL), Sym("skipped", BOOL)
        self.known[taken] = _Known(_both(reached, condition), TRUE)
        self.known[skipped] = _Known(_both(reached, negation(condition)), TRUE)
        self.block(s.then, taken, out)
        self.block(s.otherwise, skipped, out)

    def _realize(self, s: Realize, path: Expr, out: list[Statement]) -> None:
        s = map_operands(s, self.expand)
        (d,) = s.definitions
        if any(r.extent.funcs for r in s.domain):
            raise NotStraight("a slice's length depends on data")
        where = _both(self.expand(path), d.where)
        if d.func in self.cells:
            value = choose(where, d.value, self.known[read(d.func)].value)
            self.known[read(d.func)] = _Known(value, TRUE)
        else:
            self._snapshot(effects(s).writes, out)
            out.append(replace(s, definitions=(replace(d, where=where),)))

    def _loop(self, s: For, path: Expr, out: list[Statement]) -> None:
        if (extent := self.expand(s.extent)).funcs:
            raise NotStraight("an inner loop's length depends on data")
        self._snapshot(effects(s).writes, out)
        outside, body = dict(self.known), list[Statement]()
        self.block(s.body, path, body)
        self.known = outside
        out.append(replace(s, extent=extent, body=tuple(body)))

    def _snapshot(self, written: frozenset[Func], out: list[Statement]) -> None:
        """Pin down the scalars that read what is about to be overwritten."""
        touched = frozenset().union(*map(self.aliases.of, written))
        for name, known in list(self.known.items()):
            if not touched.isdisjoint(known.value.funcs):
                zero = const(0, name.dtype)
                sym = Sym("before", name.dtype)
                out.append(Let(sym, choose(self.expand(known.guard), known.value, zero)))
                self.known[name] = _Known(sym, TRUE)


def _without_unused_lets(block: Block, needed: set[Sym]) -> Block:
    kept: list[Statement] = []
    for s in reversed(block):
        if isinstance(s, For):
            s = replace(s, body=_without_unused_lets(s.body, needed))
        if not isinstance(s, Let) or s.sym in needed:
            needed |= effects(s).syms
            kept.append(s)
    return tuple(reversed(kept))
