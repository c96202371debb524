"""Which local names may still be read at each join and loop of a function."""

from __future__ import annotations

import ast
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import field
from typing import TypeAlias

from tracer.ir.records import record
from tracer.python.source import Tree

Names: TypeAlias = frozenset[str]

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_NONE: Names = frozenset()
_CONSUMERS = {
    *("sum", "fsum", "prod", "min", "max", "any", "all", "next", "reduce"),
    *("list", "tuple", "dict", "sorted", "extend", "fromiter", "join"),
}


@record(eq=False, repr=False)
class Usage:
    """What a function does with its names."""

    local: Names
    declared_global: Names
    suspends: bool  # it is a generator
    captured: set[str] = field(default_factory=set)  # inner functions may read these at any time
    after: dict[ast.AST, Names] = field(default_factory=dict)  # live after an `if` or a loop
    in_turn: dict[ast.AST, Names] = field(default_factory=dict)  # live as a loop's turn begins
    at_end: dict[ast.AST, Names] = field(default_factory=dict)  # live when a `for` runs out

    def is_live(self, name: str, among: Names) -> bool:
        return name in among or name in self.captured


@record(eq=False, repr=False)
class LoopBody:
    bound: Names
    rebound: Names  # other than by `x += ...`, which leaves an array the same object
    size: int  # in nodes
    has_loop: bool
    may_leave: bool


_usages: weakref.WeakKeyDictionary[Tree, Usage] = weakref.WeakKeyDictionary()
_bodies: weakref.WeakKeyDictionary[ast.AST, LoopBody] = weakref.WeakKeyDictionary()


def usage_of(tree: Tree) -> Usage:
    if tree not in _usages:
        body = tree.body if isinstance(tree.body, list) else [tree.body]
        own = list(_own_nodes(body))
        outer = {n for s in own if isinstance(s, ast.Global | ast.Nonlocal) for n in s.names}
        declared = frozenset(n for s in own if isinstance(s, ast.Global) for n in s.names)
        local = (_bound_by(own) | set(parameters_of(tree.args))) - outer
        suspends = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own)
        _usages[tree] = Usage(local, declared, suspends)
    return _usages[tree]


def liveness_of(tree: Tree) -> Usage:
    """The Usage with its live names filled in, which straight-line code never needs."""
    usage = usage_of(tree)
    if not usage.after and isinstance(tree, ast.FunctionDef):
        found = Usage(usage.local, usage.declared_global, usage.suspends)
        consumed: set[ast.AST] = set()
        for node in _own_nodes(tree.body):
            if isinstance(node, ast.FunctionDef | ast.Lambda):
                found.captured |= _read_by(node) - usage_of(node).local
            elif isinstance(node, ast.Call) and _name_of(node.func) in _CONSUMERS:
                consumed.update(node.args)
            elif isinstance(node, ast.GeneratorExp) and node not in consumed:
                found.captured |= _read_by(node)  # it may run long after it is made
        _Flow(found).block(tree.body, _NONE)
        usage = _usages[tree] = found
    return usage


def _name_of(callee: ast.expr) -> str | None:
    return getattr(callee, "id", None) or getattr(callee, "attr", None)


def parameters_of(arguments: ast.arguments) -> list[str]:
    named = *arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs
    return [a.arg for a in (*named, arguments.vararg, arguments.kwarg) if a]


def names_bound(nodes: Iterable[ast.AST]) -> Names:
    return _bound_by(_own_nodes(nodes))


def body_of(loop: ast.For | ast.While) -> LoopBody:
    if loop not in _bodies:
        own = list(_own_nodes(loop.body))
        updated = {node.target for node in own if isinstance(node, ast.AugAssign)}
        _bodies[loop] = LoopBody(
            _bound_by(own),
            _bound_by(node for node in own if node not in updated),
            len(own),
            any(isinstance(node, ast.For | ast.While) for node in own),
            any(isinstance(node, ast.Break | ast.Return) for node in own),
        )
    return _bodies[loop]


def _own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that belong to this scope. An inner function is listed, but not entered."""
    stack = list(roots)
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        elif not isinstance(node, ast.Name | ast.FunctionDef | ast.Lambda | ast.ClassDef):
            stack.extend(ast.iter_child_nodes(node))


def _bound_by(nodes: Iterable[ast.AST]) -> Names:
    names = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs):
            names.add(node.name or "")
    return frozenset(names)


def _read_by(root: ast.AST) -> Names:
    names: set[str] = set()
    stack = [root]
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Store):
                names.add(node.id)
        elif isinstance(node, _COMPREHENSIONS):
            inner = _NONE.union(*map(_read_by, ast.iter_child_nodes(node)))
            names |= inner - names_bound(g.target for g in node.generators)
            stack.append(node.generators[0].iter)
        else:
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                names.add(node.target.id)
            elif isinstance(node, ast.Nonlocal):
                names.update(node.names)
            stack.extend(ast.iter_child_nodes(node))
    return frozenset(names)


class _Flow:
    """Backward data flow over structured statements."""

    def __init__(self, usage: Usage) -> None:
        self.usage = usage
        self.on_break = self.on_continue = _NONE
        self.effects: dict[ast.AST, tuple[Names, Names]] = {}

    def block(self, body: list[ast.stmt], live: Names) -> Names:
        for statement in reversed(body):
            live = self.statement(statement, live)
        return live

    def simple(self, node: ast.AST, live: Names) -> Names:
        if node not in self.effects:
            targets = node.targets if isinstance(node, ast.Assign) else []
            if isinstance(node, ast.Name | ast.Tuple | ast.List) and type(node.ctx) is ast.Store:
                targets = [node]
            self.effects[node] = _read_by(node), names_bound(targets)
        read, bound = self.effects[node]
        return (live - bound) | read

    def statement(self, node: ast.stmt, live: Names) -> Names:
        match node:
            case ast.If():
                self.usage.after[node] = live
                arms = self.block(node.body, live) | self.block(node.orelse, live)
                return self.simple(node.test, arms)
            case ast.For() | ast.While():
                return self.loop(node, live)
            case ast.With():
                live = self.block(node.body, live)
                return live.union(*map(_read_by, node.items))
            case ast.Match():
                arms = live.union(*(self.block(case.body, live) for case in node.cases))
                return arms | _read_by(node)
            case ast.Break():
                return self.on_break
            case ast.Continue():
                return self.on_continue
            case ast.Return() | ast.Raise():
                return self.simple(node, _NONE)
        return self.simple(node, live)

    def loop(self, node: ast.For | ast.While, live: Names) -> Names:
        self.usage.after[node] = live
        at_end = self.usage.at_end[node] = self.block(node.orelse, live)
        outer = self.on_break, self.on_continue
        in_turn = self.usage.in_turn.get(node, _NONE)
        while True:
            self.on_break, self.on_continue = live, in_turn | at_end
            found = self.block(node.body, self.on_continue)
            if isinstance(node, ast.For):
                found = self.simple(node.target, found)
            else:
                found = self.simple(node.test, found | at_end)
            if found <= in_turn:
                break
            in_turn |= found
        self.on_break, self.on_continue = outer
        self.usage.in_turn[node] = in_turn
        return self.simple(node.iter, in_turn | at_end) if isinstance(node, ast.For) else in_turn
