"""Errors of compiled code, with tracebacks that go through the user's own lines."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable
from dataclasses import replace
from types import FrameType, TracebackType
from typing import Any, TypeAlias

from tracer.building.builder import Builder
from tracer.building.exit_values import ExitValue
from tracer.ir.expr import TRUE, Expr
from tracer.ir.program import Statement
from tracer.traces.results import Call, Constant
from tracer.traces.trace import History

Place: TypeAlias = tuple[str, str, int]  # file, function, line


class LocatingBuilder(Builder):
    """Notes in each statement and each failure which calls were being walked."""

    def __init__(
        self,
        history: History,
        places: Callable[[], tuple[Place, ...]],
        locate: Callable[[int], int],
        on_emit: Callable[[Statement], None],
    ) -> None:
        super().__init__(history)
        self._places, self._locate, self._on_emit = places, locate, on_emit

    def emit(self, statement: Statement) -> None:
        if type(statement.line) is int:  # not yet a Line
            object.__setattr__(statement, "line", self._locate(statement.line or self.line))
        Builder.emit(self, statement)
        self._on_emit(statement)

    def fail(self, exit_value: ExitValue) -> None:
        super().fail(self._located(exit_value))

    def check(self, condition: Expr, failure: ExitValue | str, *, protects: bool = True) -> None:
        if condition is not TRUE:
            located = failure if isinstance(failure, str) else self._located(failure)
            super().check(condition, located, protects=protects)

    def _located(self, exit_value: ExitValue) -> ExitValue:
        if not isinstance(call := exit_value.result_expr, Call):
            return exit_value
        args = (Constant(self._places()), Constant(call.function), *call.args)
        return replace(exit_value, result_expr=Call(_call_at, args))


def _call_at(places: tuple[Place, ...], function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except BaseException as error:
        traceback = None
        for place in reversed(places):
            traceback = TracebackType(traceback, _frame_at(*place), -1, place[2])
        raise error.with_traceback(traceback)  # noqa: B904


def _frame_at(file: str, function: str, line: int) -> FrameType:
    tree = ast.increment_lineno(ast.parse("frame()", mode="eval"), line - 1)
    code = compile(tree, file, "eval").replace(co_name=function, co_qualname=function)
    frame: FrameType = eval(code, {"frame": sys._getframe})
    return frame
