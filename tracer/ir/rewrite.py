"""Walking and rebuilding expressions, without recursion: a chain may be thousands deep."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from tracer.ir import index, ops
from tracer.ir.expr import INDEX, Apply, Choose, Expr, Poly, Read, Sym, apply, choose, read


def postorder(roots: Iterable[Expr], enter: Callable[[Expr], object] | None = None) -> list[Expr]:
    """Each node once, operands first. A node that `enter` rejects is left out with all below it."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack: list[Expr | None] = [*reversed([*roots])]  # None ends the last opened node
    opened: list[Expr] = []
    while stack:
        if (node := stack.pop()) is None:
            order.append(opened.pop())
        elif node not in seen:
            seen.add(node)
            if enter is None or enter(node):
                opened.append(node)
                stack.append(None)
                stack += node.args[::-1]
    return order


def reads_in(roots: Iterable[Expr]) -> list[Read]:
    return [e for e in postorder(roots, lambda e: e.funcs) if isinstance(e, Read)]


def rebuild(node: Expr, args: Sequence[Expr]) -> Expr:
    """The same node over other operands, folded and normalised again."""
    if tuple(args) == node.args:
        return node
    if isinstance(node, Apply):
        if node.op is ops.QUOTIENT:
            return index.quotient(*args)
        if node.dtype == INDEX and node.op.name in ("minimum", "maximum"):
            return (index.minimum if node.op.name == "minimum" else index.maximum)(*args)
        return apply(node.op, args, node.dtype)
    if isinstance(node, Read):
        return read(node.func, args)
    if isinstance(node, Choose):
        return choose(*args)
    assert isinstance(node, Poly)
    new = dict(zip(node.args, args, strict=True))
    return index.sum_of_products(([new[a] for a in atoms], c) for atoms, c in node.terms)


def rewriter(
    rule: Callable[[Expr], Expr], enter: Callable[[Expr], object] | None = None
) -> Callable[[Expr], Expr]:
    """A function that applies `rule` bottom-up to the nodes that `enter` accepts, each once."""
    done: dict[Expr, Expr] = {}

    def is_new(node: Expr) -> object:
        return node not in done and (enter is None or enter(node))

    def run(root: Expr) -> Expr:
        if is_new(root):
            for node in postorder((root,), is_new):
                done[node] = rule(rebuild(node, [done.get(a, a) for a in node.args]))
        return done.get(root, root)

    return run


def substituter(values: Mapping[Sym, Expr]) -> Callable[[Expr], Expr]:
    """A function that replaces the given Syms, all at once."""
    changed: dict[Expr, Expr] = {sym: e for sym, e in values.items() if e is not sym}
    syms = frozenset(changed)
    done: dict[Expr, Expr] = dict(changed)

    def is_new(node: Expr) -> bool:
        return node not in done and not syms.isdisjoint(node.free)

    def run(root: Expr) -> Expr:
        if is_new(root):
            for node in postorder((root,), is_new):
                done[node] = rebuild(node, [done.get(a, a) for a in node.args])
        return done.get(root, root)

    return run


def substitute(e: Expr, values: Mapping[Sym, Expr]) -> Expr:
    return substituter(values)(e)
