"""The breaks that a statement is sure to meet, which need no failed trace to be found."""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from types import CodeType, FunctionType
from typing import TypeAlias

from tracer.regions import calls
from tracer.regions.breaks import Break, Place
from tracer.regions.scope import Scope
from tracer.syntax import surgery
from tracer.syntax.callees import callee_of, full_name, local_names
from tracer.syntax.liveness import usage_of
from tracer.syntax.trees import tree_of
from tracer.traces.refusals import Why

Found: TypeAlias = tuple[ast.Call, Break]
_NEVER_TRACED = ("builtins.print", "logging.", "time.", "warnings.warn")
_JUMPS = (ast.Return, ast.Break, ast.Continue)


class Foresight:
    """For the functions of one kernel."""

    def __init__(self) -> None:
        self._unknown: dict[str, str] = {}  # as in a refusal
        self._in_helpers: dict[FunctionType, Break | None] = {}

    def learn(self, unknown: Mapping[str, str]) -> None:
        if not unknown.keys() <= self._unknown.keys():
            self._unknown |= unknown
            self._in_helpers.clear()

    def first_break(self, statement: ast.stmt, scope: Scope) -> Found | None:
        """A call in it that no trace would get past. A loop is taken to have a turn."""
        for call in _sure_calls([statement]):
            if (name := calls.library_name(call.func, scope)).startswith(_NEVER_TRACED):
                return call, _break(f"calls {name.removeprefix('builtins.')}", scope.code, call)
            if found := self._break_at(call, scope.code, scope.globals, scope.locals):
                return call, found
        return None

    def _break_at(
        self, call: ast.Call, code: CodeType, names: dict[str, object], local: Container[str]
    ) -> Break | None:
        callee = callee_of(call, names, local) if self._unknown else None
        if type(callee) is FunctionType and callee.__globals__ is names:
            found, here = self._in_helper(callee), Place(code.co_filename, call.lineno)
            return found and replace(found, callers=(*found.callers, here))
        reason = callee and self._unknown.get(full_name(callee))
        return _break(reason, code, call) if reason else None

    def _in_helper(self, helper: FunctionType) -> Break | None:
        if helper not in self._in_helpers:
            self._in_helpers[helper] = None  # it may call itself
            tree = tree_of(helper)
            if isinstance(tree, ast.FunctionDef) and not usage_of(tree).suspends:
                where = helper.__code__, helper.__globals__, local_names(helper, tree)
                found = (self._break_at(call, *where) for call in _sure_calls(tree.body))
                self._in_helpers[helper] = next(filter(None, found), None)
        return self._in_helpers[helper]


def _break(reason: str, code: CodeType, call: ast.Call) -> Break:
    return Break(
        reason, Why.CALL, code.co_qualname, code.co_filename, call.lineno, is_foreseen=True
    )


def _sure_calls(block: Iterable[ast.stmt]) -> Iterable[ast.Call]:
    """Those that are under no condition, and come before any jump."""
    for statement in block:
        if isinstance(statement, surgery.LOOPS):
            yield from _sure_calls(statement.body)
        elif not isinstance(statement, surgery.COMPOUND):
            nodes = calls.evaluated([statement], conditional=False)
            yield from (node for node in nodes if isinstance(node, ast.Call))
        if any(isinstance(inner, _JUMPS) for inner in surgery.statements_in([statement])):
            return
