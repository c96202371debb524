"""Build and take apart syntax trees without changing them."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

Block: TypeAlias = list[ast.stmt]
Node = TypeVar("Node", bound=ast.AST)

PREFIX = "_region_"  # of every name that we make up
# Kinds of temporaries. One that is read just once can be put back where it was hoisted from.
ONCE, HELD = "value", "held"

LOOPS = (ast.For, ast.While)
TRIES = (ast.Try, ast.TryStar)
COMPOUND = (ast.If, ast.With, ast.Match, *LOOPS, *TRIES)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)

_BLOCK_FIELDS = ("body", "orelse", "finalbody")
_CLAUSE_FIELDS = ("handlers", "cases")


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def assign(names: Iterable[str], value: ast.expr) -> ast.Assign:
    return ast.Assign([store(name) for name in names], value, lineno=0)


def forget(names: Iterable[str]) -> Block:
    """Drop what the names refer to. Unlike `del`, this works whether they are bound or not."""
    ordered = sorted(names)
    return [assign(ordered, ast.Constant(None))] if ordered else []


def call(function: ast.expr, *args: ast.expr) -> ast.Call:
    return ast.Call(function, list(args), [])


def item(base: ast.expr, key: int | str) -> ast.Subscript:
    return ast.Subscript(base, ast.Constant(key), ast.Load())


def located(node: Node, where: ast.stmt | ast.expr) -> Node:
    """Put the new parts of a tree on the first line of `where`."""
    todo: list[Any] = [node]
    while todo:
        part = todo.pop()
        if not hasattr(part, "col_offset"):
            if "lineno" in part._attributes:
                part.lineno = part.end_lineno = where.lineno
                part.col_offset = part.end_col_offset = -1
            todo.extend(ast.iter_child_nodes(part))
    return node


def all_located(block: Block, where: ast.stmt | ast.expr) -> Block:
    return [located(statement, where) for statement in block]


def changed(node: Node, **fields: object) -> Node:
    result = copy.copy(node)
    vars(result).update(fields)
    return result


def transformed(node: Node, rule: Callable[[ast.AST], ast.AST | None]) -> Node:
    """Replace the outermost nodes for which `rule` gives something, and copy their ancestors."""
    result: Any = rule(node)
    if result is None:
        fields: dict[str, object] = {}
        for name, old in ast.iter_fields(node):
            if isinstance(old, list):
                parts = [transformed(x, rule) if isinstance(x, ast.AST) else x for x in old]
                if parts != old:
                    fields[name] = parts
            elif isinstance(old, ast.AST) and (new := transformed(old, rule)) is not old:
                fields[name] = new
        return changed(node, **fields) if fields else node
    return result  # type: ignore[no-any-return]


def replaced(node: Node, replacements: Mapping[ast.AST, ast.AST]) -> Node:
    return transformed(node, replacements.get) if replacements else node


def blocks_of(statement: ast.stmt) -> list[Block]:
    """The blocks that run in the same scope as the statement."""
    if not isinstance(statement, COMPOUND):
        return []
    clauses = [c for name in _CLAUSE_FIELDS for c in getattr(statement, name, ())]
    own = [block for name in _BLOCK_FIELDS if (block := getattr(statement, name, None))]
    return own + [clause.body for clause in clauses]


def map_blocks(statement: ast.stmt, change: Callable[[Block], Block]) -> ast.stmt:
    """A copy of a compound statement with each of its blocks changed."""
    if not isinstance(statement, COMPOUND):
        return statement

    def filled(block: Block) -> Block:
        return change(block) or [located(ast.Pass(), block[0])]

    fields: dict[str, object] = {}
    for name in _BLOCK_FIELDS:
        if block := getattr(statement, name, None):
            fields[name] = filled(block)
    for name in _CLAUSE_FIELDS:
        if clauses := getattr(statement, name, None):
            fields[name] = [changed(clause, body=filled(clause.body)) for clause in clauses]
    return changed(statement, **fields)


def statements_in(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in block:
        yield statement
        for inner in blocks_of(statement):
            yield from statements_in(inner)


def header_of(statement: ast.stmt) -> list[ast.AST]:
    """What a statement evaluates itself, apart from its blocks."""
    match statement:
        case ast.If() | ast.While():
            return [statement.test]
        case ast.For():
            return [statement.iter, statement.target]
        case ast.With():
            return [*statement.items]
        case ast.Match():
            cases = [part for c in statement.cases for part in (c.pattern, c.guard) if part]
            return [statement.subject, *cases]
        case ast.Try() | ast.TryStar():
            return [handler.type for handler in statement.handlers if handler.type]
    return [statement]


def path_to(target: ast.AST, block: Block) -> list[ast.AST]:
    """The nodes from a statement of the block down to the target; empty if it is not there."""
    path: list[ast.AST] = []
    todo: list[tuple[ast.AST, int]] = [(statement, 0) for statement in reversed(block)]
    while todo:
        node, depth = todo.pop()
        path[depth:] = [node]
        if node is target:
            return path
        todo += [(child, depth + 1) for child in ast.iter_child_nodes(node)][::-1]
    return []


def parameters_of(arguments: ast.arguments) -> list[str]:
    starred = [a for a in (arguments.vararg, arguments.kwarg) if a]
    return [
        a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, *starred)
    ]
