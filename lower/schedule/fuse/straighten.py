"""A loop's body as straight-line statements: branches become predicates, scalars expressions."""

from __future__ import annotations

from dataclasses import replace

from lower.analysis.effects import effects
from tracer.ir.analysis.aliases import Aliases
from tracer.ir.expr import (
    BOOL,
    TRUE,
    Expr,
    Func,
    Read,
    Sym,
    any_of,
    both,
    choose,
    const,
    negation,
    read,
)
from tracer.ir.program import (
    RAISED,
    RERUN,
    Allocate,
    Block,
    Check,
    Exit,
    Extern,
    For,
    Hold,
    If,
    Label,
    Leave,
    Let,
    Quiet,
    Realize,
    Scope,
    Statement,
    Take,
    While,
)
from tracer.ir.records import record
from tracer.ir.rewrite import rewriter
from tracer.ir.walk import find_all, map_operands, statements_in

_MAX_STATEMENTS = 400


def _obstacle(s: Statement) -> str:
    if isinstance(s, Hold | Take):
        return "it hands whole arrays from turn to turn"
    if isinstance(s, Extern):
        return f"line {s.line} calls {s.routine.title}"
    if isinstance(s, While):
        return f"the data decides how long the loop at line {s.line} runs"
    if isinstance(s, Quiet):
        return f"line {s.line} hides floating-point errors"
    return f"line {s.line} may leave it"


class NotStraight(Exception):
    """The body has control flow that predicates cannot express."""


@record(frozen=True)
class _Known:
    """A scalar's value, in terms of memory as it is now; it may be evaluated if `guard` holds."""

    value: Expr
    guard: Expr


def straighten(body: Block, aliases: Aliases) -> Block:
    """Only Let, Allocate, Realize, For and Check are left.

    A Check exits with RERUN if the original did. Otherwise RAISED marks that only the original
    loop knows which error to raise, and after which writes.
    """
    statements = list(statements_in(body))
    if len(statements) > _MAX_STATEMENTS:
        raise NotStraight("it is too long")
    cells = {s.func for s in statements if isinstance(s, Allocate) and not s.func.ndim}
    for s in statements:
        if isinstance(s, For):
            cells -= effects(s).writes - {t.func for t in find_all(Allocate, s.body)}
        elif isinstance(s, Realize) and s.domain:
            cells -= effects(s).writes
    out: list[Statement] = []
    _Flattener(cells, aliases).block(body, TRUE, out)
    return _without_unused_lets(tuple(out), set())


def _required_by(s: Statement) -> Expr | None:
    """The condition without which a statement ends the program in an error."""
    if isinstance(s, If) and not s.otherwise and s.then and isinstance(end := s.then[-1], Exit):
        return negation(s.condition) if end.code == RERUN and not effects(s).uses_slots else None
    return s.condition if isinstance(s, Check) else None


class _Flattener:
    def __init__(self, cells: set[Func], aliases: Aliases) -> None:
        self.cells, self.aliases = cells, aliases
        self.known: dict[Expr, _Known] = {}  # by Sym, or by Read of a cell
        self.leaving: dict[Label, list[Expr]] = {}  # the paths that have left each open Scope

    def expand(self, e: Expr) -> Expr:
        def look_up(node: Expr) -> Expr:
            found = self.known.get(node) if isinstance(node, Sym | Read) else None
            if found is None and isinstance(node, Read) and node.func in self.cells:
                return const(0, node.dtype)  # never written, so never used
            return found.value if found else node

        return rewriter(look_up)(e)

    def _name(self, condition: Expr) -> Sym:
        self.known[sym := Sym("reached", BOOL)] = _Known(condition, TRUE)
        return sym

    def block(self, block: Block, path: Expr, out: list[Statement]) -> None:
        """`path` is a Sym in `known`, so that it follows snapshots like any other scalar."""
        for s in block:
            left = {label: len(paths) for label, paths in self.leaving.items()}
            self._statement(s, path, out)
            if gone := [p for k, paths in self.leaving.items() for p in paths[left[k] :]]:
                path = self._name(both(self.expand(path), negation(self.expand(any_of(*gone)))))

    def _statement(self, s: Statement, path: Expr, out: list[Statement]) -> None:
        if isinstance(s, Let):
            self.known[s.sym] = _Known(self.expand(s.value), path)
        elif (condition := _required_by(s)) is not None:
            holds = choose(self.expand(path), self.expand(condition), TRUE)
            reruns = isinstance(s, Check) and s.failure.code == RERUN
            out.append(Check(holds, Exit(RERUN if reruns else RAISED), line=s.line))
        elif isinstance(s, If):
            self._branch(s, path, out)
        elif isinstance(s, Allocate):
            if any(self.expand(e) is not e for e in s.func.extents):
                raise NotStraight("an array's size changes from turn to turn")
            out += [s] * (s.func not in self.cells)
        elif isinstance(s, Realize):
            self._realize(s, path, out)
        elif isinstance(s, For):
            self._loop(s, path, out)
        elif isinstance(s, Scope):
            self.leaving[s.label] = []
            self.block(s.body, path, out)
            del self.leaving[s.label]
        elif isinstance(s, Leave) and s.label in self.leaving:
            self.leaving[s.label].append(path)
        else:
            raise NotStraight(_obstacle(s))

    def _branch(self, s: If, path: Expr, out: list[Statement]) -> None:
        reached, condition = self.expand(path), self.expand(s.condition)
        taken, skipped = (self._name(both(reached, c)) for c in (condition, negation(condition)))
        self.block(s.then, taken, out)
        self.block(s.otherwise, skipped, out)

    def _realize(self, s: Realize, path: Expr, out: list[Statement]) -> None:
        s = map_operands(s, self.expand)
        (d,) = s.definitions
        if any(r.extent.funcs for r in s.domain):
            raise NotStraight("a slice's length depends on data")
        where = both(self.expand(path), d.where)
        if d.func in self.cells:
            # A cell is read only where it has been written, so its first value needs no test.
            old = self.known.get(read(d.func))
            value = choose(where, d.value, old.value) if old else d.value
            guard = path if d.where is TRUE else self._name(where)
            self.known[read(d.func)] = _Known(value, any_of(old.guard, guard) if old else guard)
        else:
            self._snapshot(effects(s).writes, out)
            out.append(replace(s, definitions=(replace(d, where=where),)))

    def _loop(self, s: For, path: Expr, out: list[Statement]) -> None:
        if (extent := self.expand(s.extent)).funcs:
            raise NotStraight("an inner loop's length depends on data")
        self._snapshot(effects(s).writes, out)
        outside, body = dict(self.known), list[Statement]()
        labels, self.leaving = self.leaving, {}
        self.block(s.body, path, body)
        self.known, self.leaving = outside, labels
        out.append(replace(s, extent=extent, body=tuple(body)))

    def _snapshot(self, written: frozenset[Func], out: list[Statement]) -> None:
        """Pin down the scalars that read what is about to be overwritten."""
        touched = self.aliases.of_all(written)
        for name, known in list(self.known.items()):
            if not touched.isdisjoint(known.value.funcs):
                zero, sym = const(0, name.dtype), Sym("before", name.dtype)
                out.append(Let(sym, choose(self.expand(known.guard), known.value, zero)))
                self.known[name] = _Known(sym, known.guard)


def _without_unused_lets(block: Block, needed: set[Sym]) -> Block:
    kept: list[Statement] = []
    for s in reversed(block):
        if isinstance(s, For):
            s = replace(s, body=_without_unused_lets(s.body, needed))
        if not isinstance(s, Let) or s.sym in needed:
            needed |= effects(s).syms
            kept.append(s)
    return tuple(reversed(kept))
