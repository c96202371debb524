"""Calls that may lead back to the kernel, and that should go round its wrapper.

Python calls one of its own functions without using the C stack, and counts one level for it. A call
of any other object takes more of both. So `f(x)` becomes `direct(f)(x)`, where `direct` gives a
function that does what `f` does. The name is still read at each call.
"""

from __future__ import annotations

import ast
from collections.abc import Collection

from tracer.regions import borders, calls, hoist, syntax
from tracer.regions.names import last_name
from tracer.regions.pins import Pins
from tracer.regions.scope import Scope
from tracer.regions.syntax import Block
from tracer.trace import Unsupported

_MOST_PINNED = 32  # at one time; any others are found by tracing


def went_round(error: Unsupported) -> bool:
    """Whether a trace failed inside a recursion. One that ran out of stack has no frames."""
    codes = [id(function.__code__) for function, _ in error.frames]
    return not codes or len(set(codes)) < len(codes)


def with_calls_pinned(block: Block, names: Collection[str], scope: Scope, pins: Pins) -> Block:
    """Leave them all to Python at once: to trace each may take until a limit is reached."""
    for _ in range(_MOST_PINNED):
        loose = (s for s in syntax.statements_in(block) if s not in pins.pinned)
        nodes = (node for s in loose for part in syntax.header_of(s) for node in ast.walk(part))
        if (call := next((n for n in nodes if _may_recurse(n, names, (), scope)), None)) is None:
            break
        block = hoist.isolate(block, syntax.path_to(call, block), scope, pins)
    return block


def recursive_call(block: Block, names: Collection[str], scope: Scope) -> ast.AST | None:
    nodes = (node for statement in block for node in ast.walk(statement)) if names else ()
    return next((node for node in nodes if _may_recurse(node, names, scope.locals, scope)), None)


def with_direct_calls(block: Block, names: Collection[str], scope: Scope, slot: int) -> Block:
    """`names` lead back to the kernel, and the slot holds `direct`."""

    def rewritten(tree: syntax.Node, variables: Collection[str]) -> syntax.Node:
        def rule(node: ast.AST) -> ast.AST | None:
            if node is tree:
                return None
            if isinstance(node, syntax.FUNCTIONS):  # changed code can no longer be traced
                return rewritten(node, ())
            if isinstance(node, ast.Call) and _may_recurse(node, names, variables, scope):
                call = rewritten(node, variables)
                callee = syntax.located(syntax.call(borders.slot(slot), call.func), call)
                return syntax.changed(call, func=callee)
            return None

        return syntax.transformed(tree, rule)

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
