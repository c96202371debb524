"""Turn divided blocks into plain syntax, and that into code that passes for the user's own."""

from __future__ import annotations
import __future__

import ast
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, TypeAlias

from tracer.regions import borders, hoist
from tracer.regions.divide import Divider, HelperCall, Region
from tracer.regions.scope import Scope
from tracer.syntax import surgery
from tracer.syntax.code_objects import nested
from tracer.syntax.flow import NO_NAMES, Names
from tracer.syntax.surgery import Block

Placeholder: TypeAlias = Region | HelperCall


def expand(
    block: Block, divider: Divider, used: list[Placeholder], counted: Callable[[ast.stmt], Block]
) -> Block:
    """Write out the placeholders as they stand now. `used` gets those that are still called.

    `counted` is applied to each statement that has been left to Python for a reason.
    """
    breaking: set[ast.stmt] = set()
    merged: list[tuple[ast.stmt, Names]] = []
    for statement in _flattened(block):
        spent = divider.spent.get(statement, NO_NAMES)
        is_break = isinstance(statement, HelperCall) or statement in divider.in_python.statements
        if isinstance(statement, HelperCall):
            statement = _helper_call(statement, used)
        # Between two statements that Python runs, a temporary only costs time and memory.
        while merged and (whole := hoist.put_back(merged[-1][0], statement)):
            definition, more = merged.pop()
            statement, spent = whole, (spent | more) - divider.scope.flow.of(definition).binds
            is_break |= definition in breaking
        merged.append((statement, spent))
        if is_break or isinstance(statement, surgery.COMPOUND):
            breaking.add(statement)

    result: Block = []
    for statement, spent in merged:
        if isinstance(statement, Region):
            used.append(statement)
            result += borders.call_site(statement)
        else:
            whole = surgery.map_blocks(statement, lambda b: expand(b, divider, used, counted))
            result += counted(whole) if statement in breaking else [whole]
            result += surgery.all_located(surgery.forget(spent), statement)
    return result


def _flattened(block: Block) -> Block:
    result: Block = []
    todo = block[::-1]
    while todo:
        statement = todo.pop()
        if isinstance(statement, Region) and statement.pieces is not None:
            todo += statement.pieces[::-1]
        else:
            result.append(statement)
    return result


def _helper_call(site: HelperCall, used: list[Placeholder]) -> ast.stmt:
    if not site.pays:
        return site.statement
    used.append(site)
    callee = surgery.located(surgery.call(borders.slot(site.slot), site.callee), site.call)
    return surgery.replaced(site.statement, {site.callee: callee})


def positional(names: Sequence[str]) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def own_signature(scope: Scope) -> ast.arguments:
    """The function's parameters, without annotations or defaults."""
    given = scope.tree.args
    bare = surgery.changed(given, defaults=[], kw_defaults=[None] * len(given.kwonlyargs))
    return surgery.transformed(bare, lambda a: ast.arg(a.arg) if isinstance(a, ast.arg) else None)


def driver_code(scope: Scope, signature: ast.arguments, body: Block, free: Names) -> CodeType:
    """Code whose free variables are `free` and the slots, in the order of their names."""
    cells = sorted({*free, borders.SLOTS})
    head: Block = [ast.Nonlocal(cells)]
    # A name that only regions bind here must still not be taken for a global.
    for name in sorted(scope.locals - free):
        head.append(ast.AnnAssign(surgery.store(name), ast.Constant(0), None, 1))
    return compiled(scope, definition(scope, signature, head + body, scope.declared_global), cells)


def definition(
    scope: Scope, signature: ast.arguments, body: Block, written: Names
) -> ast.FunctionDef:
    """`written` are the globals that the body may bind."""
    head: Block = [ast.Global(sorted(written))] if written else []
    fields: dict[str, Any] = {"decorator_list": [], "returns": None}
    tree = ast.FunctionDef(name=scope.code.co_name, args=signature, body=head + body, **fields)
    return surgery.located(tree, ast.Pass(lineno=scope.code.co_firstlineno))


def compiled(scope: Scope, tree: ast.FunctionDef, cells: Sequence[str] = ()) -> CodeType:
    # Nested functions get their qualified names from this one. As a global, it has no prefix.
    original = scope.code
    named = surgery.changed(tree, name=original.co_qualname)
    outer = surgery.changed(tree, args=positional(cells), body=[ast.Global([named.name]), named])
    for part in (outer.args, outer.body[0]):
        surgery.located(part, tree)
    flags = original.co_flags & __future__.annotations.compiler_flag
    module = ast.Module([outer], [])
    code: CodeType = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    code = nested(nested(code)[0])[0]
    constants = tuple(_as_in(original, constant) for constant in code.co_consts)
    return code.replace(co_name=original.co_name, co_consts=constants)


def _as_in(original: CodeType, constant: object) -> object:
    """The original's own code for a nested function, so that what we know of it carries over."""

    def place(code: CodeType) -> tuple[object, ...]:
        return code.co_qualname, code.co_firstlineno, code.co_freevars

    if not isinstance(constant, CodeType) or constant.co_varnames[:1] == (".0",):  # a comprehension
        return constant
    same = [code for code in nested(original) if place(code) == place(constant)]
    return same[0] if len(same) == 1 else constant
