"""Arrays that no trace accepts: subclasses, other libraries' types, objects, dates.

Every operation on one would be a break of its own, so Python gets all that they reach at once.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Set
from typing import TypeAlias

import numpy as np

from tracer.regions import calls, hoist
from tracer.regions.python_statements import PythonStatements
from tracer.regions.scope import Scope
from tracer.syntax import surgery
from tracer.syntax.names import last_name, mentions
from tracer.syntax.surgery import Block

Found: TypeAlias = frozenset[tuple[str, bool]]

_SPREADING_DTYPES = "OgG"
_TRACED_DTYPES = "?bBhHiIlLqQefdFD"
_ARRAY_PROTOCOLS = ("__array_ufunc__", "__array_namespace__", "__dlpack__")
_CONVERSIONS = frozenset(
    ("array", "asarray", "ascontiguousarray", "astype", "filled", "float", "int", "len")
) | {"numpy", "to_numpy", "toarray"}


def is_foreign(value: object) -> bool:
    if type(value) is np.ndarray or type(value) is np.memmap:
        dtype = value.dtype
        return not (dtype.char in _TRACED_DTYPES and dtype.isnative and value.flags.aligned)
    kind = type(value)
    is_array = any(name in vars(base) for base in kind.__mro__ for name in _ARRAY_PROTOCOLS)
    return is_array and not issubclass(kind, np.generic)


def among(values: Mapping[str, object]) -> Found:
    """The names of foreign arrays, each with whether what is computed from it is foreign too."""
    return frozenset(
        (name, type(value) is not np.ndarray or value.dtype.char in _SPREADING_DTYPES)
        for name, value in values.items()
        if is_foreign(value)
    )


def leave_users_to_python(
    block: Block, given: Found, scope: Scope, in_python: PythonStatements
) -> Block:
    """Python runs the statements that read these arrays, or others that are computed from them."""
    reached = dict(given)

    def visit_all(statements: Block) -> Block:
        result: Block = []
        for statement in statements:
            pieces = _with_plain_work_apart(statement, reached.keys(), scope)
            result += visit_all(pieces) if len(pieces) > 1 else [visit(statement)]
        return result

    def visit(statement: ast.stmt) -> ast.stmt:
        found = mentions(surgery.header_of(statement))
        is_user = not found.reads.isdisjoint(reached)
        spreads = any(reached.get(name) for name in found.reads) and not _converts(statement)
        for name in found.binds:
            if spreads:
                reached[name] = True
            elif not isinstance(statement, ast.AugAssign):
                reached.pop(name, None)
        new = surgery.map_blocks(statement, visit_all)
        holds_user = any(
            s in in_python.statements for inner in surgery.blocks_of(new) for s in inner
        )
        return in_python.add(new) if is_user or holds_user else statement

    return visit_all(block)


def _with_plain_work_apart(statement: ast.stmt, foreign: Set[str], scope: Scope) -> Block:
    """One step from `f["b"] = helper(f["a"].to_numpy())` to a statement for the helper alone."""

    def uses(node: ast.AST) -> Iterator[ast.AST]:
        """The names of foreign arrays, or the conversions that hold them."""
        if _is_conversion(node) or isinstance(node, ast.Name):
            yield from () if foreign.isdisjoint(mentions([node]).reads) else (node,)
        else:
            yield from (use for part in ast.iter_child_nodes(node) for use in uses(part))

    def parts(node: ast.AST) -> Iterator[ast.AST]:
        for part in ast.iter_child_nodes(node):
            found = list(uses(part))
            if not all(map(_is_conversion, found)):
                yield from parts(part)
            elif found != [part] and calls.work_in([part], scope) >= calls.WORTH_TRACING:
                yield found[0] if found else part

    if not isinstance(statement, surgery.COMPOUND) and any(uses(statement)):
        for part in parts(statement):
            path = surgery.path_to(part, [statement])
            pieces = hoist.isolate([statement], path, scope, PythonStatements())
            if len(pieces) > 1 and not any(isinstance(s, surgery.COMPOUND) for s in pieces):
                return pieces
    return [statement]


def _is_conversion(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return last_name(node.func) in _CONVERSIONS
    return isinstance(node, ast.Attribute) and node.attr == "values"


def _converts(statement: ast.stmt) -> bool:
    """It probably takes something ordinary out of the array. A wrong guess costs one more trace."""
    match getattr(statement, "value", None):
        case ast.Attribute(attr=name):
            return name not in ("T", "real", "imag")
        case ast.Subscript(slice=ast.Constant(value=str())):
            return True
        case ast.Subscript(value=ast.Attribute(attr="shape")):
            return True
        case ast.Call(func=callee):
            return last_name(callee) in _CONVERSIONS
    return False
