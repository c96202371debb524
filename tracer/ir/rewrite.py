"""Walking and rebuilding expressions. A chain may be thousands deep, so only low ones recurse."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import lru_cache

from tracer.ir import index, ops
from tracer.ir.expr import DATA, INDEX, Apply, Expr, Poly, Read, Sym, apply, choose, read
from tracer.ir.records import record

_LOW = 24  # the greatest height of those


def postorder(roots: Iterable[Expr], enter: Callable[[Expr], object] | None = None) -> list[Expr]:
    """Each node once, operands first. A node that `enter` rejects is left out with all below it."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    opened: list[Expr] = []
    stack = [iter(roots)]
    while True:
        for node in stack[-1]:
            if node not in seen:
                seen.add(node)
                if enter is None or enter(node):
                    if node.args:
                        opened.append(node)
                        stack.append(iter(node.args))
                        break
                    order.append(node)
        else:
            if not opened:
                return order
            order.append(opened.pop())
            del stack[-1]


def nearest(
    roots: Iterable[Expr], among: Container[Expr], enter: Callable[[Expr], object]
) -> list[Expr]:
    """The first of these nodes on each way down, through those that pass the test."""
    found: list[Expr] = []

    def goes_on(e: Expr) -> object:
        if e in among:
            found.append(e)
        return e not in among and enter(e)

    postorder(roots, goes_on)
    return found


def data_nodes(roots: Iterable[Expr]) -> tuple[Expr, ...]:
    """`postorder`, less leaves and arithmetic on indices. It is kept for the next to ask."""
    return _data_nodes(*[e for e in roots if e.traits & DATA])


@lru_cache(maxsize=2048)
def _data_nodes(*roots: Expr) -> tuple[Expr, ...]:
    return tuple(postorder(roots, lambda e: e.funcs or (e.args and e.traits & DATA)))


def reads_in(roots: Iterable[Expr]) -> list[Read]:
    return [e for e in data_nodes(roots) if type(e) is Read]


def rebuild(node: Expr, args: Sequence[Expr]) -> Expr:
    """The same node over other operands, folded and normalised again."""
    if tuple(args) == node.args:
        return node
    if type(node) is Apply:
        if node.op is ops.QUOTIENT:
            return index.quotient(*args)
        if node.op.name in ("minimum", "maximum") and node.dtype == INDEX:
            return (index.minimum if node.op.name == "minimum" else index.maximum)(*args)
        return apply(node.op, args, node.dtype)
    if type(node) is Read:
        return read(node.func, args)
    return _poly_over(node, *args) if type(node) is Poly else choose(*args)


@lru_cache(maxsize=4096)
def _poly_over(node: Poly, *args: Expr) -> Expr:
    new = dict(zip(node.args, args, strict=True)).__getitem__
    return index.sum_of_products([(map(new, atoms), c) for atoms, c in node.terms])


def rewriter(
    rule: Callable[[Expr], Expr],
    enter: Callable[[Expr], object] | None = None,
    done: dict[Expr, Expr] | None = None,
) -> Callable[[Expr], Expr]:
    """A function that applies `rule` bottom-up to the nodes that `enter` accepts, each once.

    `done` has the results so far, and gains the new ones.
    """
    return _Rewriter(rule, enter, {} if done is None else done).run


def substituter(values: Mapping[Sym, Expr]) -> Callable[[Expr], Expr]:
    """A function that replaces the given Syms, all at once."""
    changed: dict[Expr, Expr] = {sym: e for sym, e in values.items() if e is not sym}
    lacks_all = frozenset(changed).isdisjoint
    return _Rewriter(None, lambda node: not lacks_all(node.free), changed).run


@record(frozen=True, eq=False)
class _Rewriter:
    rule: Callable[[Expr], Expr] | None
    enter: Callable[[Expr], object] | None
    done: dict[Expr, Expr]

    def run(self, node: Expr) -> Expr:
        done, enter = self.done, self.enter
        if node in done:
            return done[node]
        if enter and not enter(node):
            return node
        if node.height <= _LOW:
            return self._finish(node)
        for below in postorder((node,), lambda e: e not in done and (not enter or enter(e))):
            self._finish(below)
        return done[node]

    def _finish(self, node: Expr) -> Expr:
        done, enter, args = self.done, self.enter, []
        for a in node.args:
            args.append(done[a] if a in done else a if enter and not enter(a) else self._finish(a))
        new = rebuild(node, args) if args else node
        new = done[node] = self.rule(new) if self.rule else new
        return new


def substitute(e: Expr, values: Mapping[Sym, Expr]) -> Expr:
    return substituter(values)(e)
