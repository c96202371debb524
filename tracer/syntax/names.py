"""Which names a piece of syntax reads, binds and captures."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import field

from tracer.ir.records import record
from tracer.syntax.surgery import COMPREHENSIONS, FUNCTIONS, parameters_of

# These finish with a generator before they return, so it is no closure that outlives the call.
# Each has the position at which it takes one.
_CONSUMERS = {
    **dict.fromkeys(("all", "any", "fsum", "max", "min", "next", "prod", "sum"), 0),
    **dict.fromkeys(("dict", "extend", "fromiter", "join", "list", "set", "sorted", "tuple"), 0),
    "reduce": 1,
}


@record
class Mentions:
    reads: set[str] = field(default_factory=set)  # captured names included
    assigns: set[str] = field(default_factory=set)
    updates: set[str] = field(default_factory=set)  # as in `x += 1`
    deletes: set[str] = field(default_factory=set)
    walrus: set[str] = field(default_factory=set)  # bound in the middle of an expression, or not
    captured: set[str] = field(default_factory=set)  # by code that may run later
    declared_global: set[str] = field(default_factory=set)
    declared_nonlocal: set[str] = field(default_factory=set)
    suspends: bool = False  # there is a `yield`
    size: int = 0  # in nodes

    @property
    def binds(self) -> set[str]:
        """Certainly, if the nodes are one simple statement."""
        return self.assigns | self.updates

    @property
    def rebound(self) -> set[str]:
        return self.assigns | self.deletes | self.walrus

    @property
    def bound(self) -> set[str]:
        return self.rebound | self.updates

    @property
    def locals(self) -> set[str]:
        return self.bound - self.declared_global - self.declared_nonlocal


def mentions(nodes: Iterable[ast.AST]) -> Mentions:
    """What the nodes do to the names of the scope that they are in."""
    found = Mentions()
    consumed: set[ast.AST] = set()
    todo = list(nodes)
    while todo:
        node = todo.pop()
        found.size += 1
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                (found.assigns if isinstance(node.ctx, ast.Store) else found.deletes).add(node.id)
            if not isinstance(node.ctx, ast.Store):
                found.reads.add(node.id)
        elif isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            todo += _definition(node, found)
        elif isinstance(node, COMPREHENSIONS):
            lazy = isinstance(node, ast.GeneratorExp) and node not in consumed
            todo.append(_comprehension(node, found, lazy))
        elif isinstance(node, ast.NamedExpr):
            found.walrus.add(node.target.id)
            todo.append(node.value)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.updates.add(node.target.id)
            todo += node.op, ast.Name(node.target.id, ast.Load()), node.value
        else:
            if isinstance(node, ast.Call) and (name := last_name(node.func)) in _CONSUMERS:
                consumed.update(node.args[_CONSUMERS[name] :][:1])
            _note(node, found)
            todo += ast.iter_child_nodes(node)
    return found


def last_name(node: ast.AST) -> str:
    """`c` for both `c` and `a.b.c`."""
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def _note(node: ast.AST, found: Mentions) -> None:
    match node:
        case ast.Yield() | ast.YieldFrom():
            found.suspends = True
        case ast.alias():
            found.assigns.add(node.asname or node.name.partition(".")[0])
        case ast.ExceptHandler(name=str(name)) | ast.MatchMapping(rest=str(name)):
            found.assigns.add(name)
        case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
            found.assigns.add(name)
        case ast.Global():
            found.declared_global.update(node.names)
        case ast.Nonlocal():
            found.declared_nonlocal.update(node.names)


def _definition(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef, found: Mentions
) -> list[ast.AST]:
    """Note what a function or class captures; return the parts that are evaluated outside it."""
    body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else [*node.body]
    inner = mentions(body)
    free = (inner.reads | inner.declared_nonlocal) - inner.declared_global
    if "super" in free:
        free.add("__class__")
    if not isinstance(node, ast.ClassDef):  # the methods of a class do not see its names
        free -= {*inner.locals, *parameters_of(node.args)}
    found.reads |= free
    found.captured |= free
    if not isinstance(node, ast.Lambda):
        found.assigns.add(node.name)
    return [child for child in ast.iter_child_nodes(node) if child not in body]


def _comprehension(
    node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp, found: Mentions, lazy: bool
) -> ast.expr:
    """Note what a comprehension uses; return its first iterable, which is evaluated outside it."""
    first = node.generators[0]
    parts = [child for child in ast.iter_child_nodes(node) if child is not first]
    inner = mentions([first.target, *first.ifs, *parts])
    found.reads |= inner.reads - inner.binds
    found.walrus |= inner.walrus
    found.size += inner.size
    found.captured |= ((inner.reads | inner.walrus) if lazy else inner.captured) - inner.binds
    return first.iter
