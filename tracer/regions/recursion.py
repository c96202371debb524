"""Calls that may lead back to the kernel, and that should go round its wrapper.

Python calls one of its own functions without using the C stack, and counts one level for it. A call
of any other object takes more of both. So `f(x)` becomes `direct(f)(x)`, where `direct` gives a
function that does what `f` does. The name is still read at each call.
"""

from __future__ import annotations

import ast
from collections.abc import Collection

from tracer.regions import borders, calls, hoist
from tracer.regions.python_statements import PythonStatements
from tracer.regions.scope import Scope
from tracer.syntax import surgery
from tracer.syntax.names import last_name
from tracer.syntax.surgery import Block
from tracer.traces.refusals import Unsupported

_MOST_CALLS = 32  # at one time; any others are found by tracing


def went_round(error: Unsupported) -> bool:
    """Whether a trace failed inside a recursion. One that ran out of stack has no frames."""
    codes = [id(function.__code__) for function, _ in error.frames]
    return not codes or len(set(codes)) < len(codes)


def with_calls_in_python(
    block: Block, names: Collection[str], scope: Scope, in_python: PythonStatements
) -> Block:
    """Leave them all to Python at once: to trace each may take until a limit is reached."""
    for _ in range(_MOST_CALLS):
        loose = (s for s in surgery.statements_in(block) if s not in in_python.statements)
        nodes = (node for s in loose for part in surgery.header_of(s) for node in ast.walk(part))
        if (call := next((n for n in nodes if _may_recurse(n, names, (), scope)), None)) is None:
            break
        block = hoist.isolate(block, surgery.path_to(call, block), scope, in_python)
    return block


def recursive_call(block: Block, names: Collection[str], scope: Scope) -> ast.AST | None:
    nodes = (node for statement in block for node in ast.walk(statement)) if names else ()
    return next((node for node in nodes if _may_recurse(node, names, scope.locals, scope)), None)


def with_direct_calls(block: Block, names: Collection[str], scope: Scope, slot: int) -> Block:
    """`names` lead back to the kernel, and the slot holds `direct`."""

    def rewritten(tree: surgery.Node, variables: Collection[str]) -> surgery.Node:
        def rule(node: ast.AST) -> ast.AST | None:
            if node is tree:
                return None
            if isinstance(node, surgery.FUNCTIONS):  # changed code can no longer be traced
                return rewritten(node, ())
            if isinstance(node, ast.Call) and _may_recurse(node, names, variables, scope):
                call = rewritten(node, variables)
                callee = surgery.located(surgery.call(borders.slot(slot), call.func), call)
                return surgery.changed(call, func=callee)
            return None

        return surgery.transformed(tree, rule)

    return rewritten(ast.Module(block, []), scope.locals).body if names else block


def _may_recurse(
    node: ast.AST, names: Collection[str], variables: Collection[str], scope: Scope
) -> bool:
    if not isinstance(node, ast.Call) or calls.library_name(node.func, scope):
        return False
    match node.func:
        case ast.Name(id=name):
            return name in names or name in variables
        case ast.Attribute(attr=name):
            return name in names
    mentioned = {last_name(part) for part in ast.walk(node.func)} - {""}
    return borders.SLOTS not in mentioned and not mentioned.isdisjoint(names)
