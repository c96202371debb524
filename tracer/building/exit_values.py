"""How a program ends: the values that it hands over, and the result expression that uses them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn

from tracer.ir.expr import INDEX, Const, Expr, Func
from tracer.ir.program import Slot
from tracer.ir.records import record
from tracer.traces.results import Call, Constant, Output, ResultExpr, TupleOf


@record(frozen=True)
class ExitValue:
    result_expr: ResultExpr
    values: tuple[Expr | Func | Slot, ...] = ()
    error: type | None = None  # the class of what it raises, which a handler needs to know


class Outputs:
    """Collects the values of one Exit while its result expression is put together."""

    def __init__(self) -> None:
        self._positions: dict[Expr | Func | Slot, int] = {}
        self._results: dict[int, tuple[object, ResultExpr]] = {}  # the object pins its id
        # Of the views that have been in Slots: what tells each apart, its owner, and itself.
        self.views: list[tuple[tuple[Expr, ...], ResultExpr, ResultExpr]] = []

    def output(self, value: Expr | Func | Slot, kind: type) -> Output:
        return Output(self._positions.setdefault(value, len(self._positions)), kind)

    def result_expr(self, value: Any) -> ResultExpr:
        """For a Scalar, an Array, an index Expr, an immutable constant, or a tuple of those.

        One object always gets one result expression, so it keeps its identity.
        """
        if id(value) not in self._results:
            self._results[id(value)] = value, self._new_result(value)
        return self._results[id(value)][1]

    def exit_value(self, result_expr: ResultExpr) -> ExitValue:
        return ExitValue(result_expr, tuple(self._positions))

    def _new_result(self, value: Any) -> ResultExpr:
        if isinstance(value, Exported):
            return value.export(self)
        if isinstance(value, Const):
            return Constant(value.value.item())
        if isinstance(value, Expr):
            return self.output(value, int if value.dtype == INDEX else value.dtype.type)
        if type(value) is tuple:
            items = tuple(map(self.result_expr, value))
            constants = [item.value for item in items if isinstance(item, Constant)]
            return Constant(tuple(constants)) if len(constants) == len(items) else TupleOf(items)
        return Constant(value)


class Exported:
    """A traced value, which knows how to leave the program."""

    __slots__ = ()

    def export(self, outputs: Outputs) -> ResultExpr:
        raise NotImplementedError


def calling(function: Callable[..., Any], *args: Any, error: type | None = None) -> ExitValue:
    """The ExitValue that calls `function` on the run-time values of `args`."""
    outputs = Outputs()
    call = Call(function, tuple(map(outputs.result_expr, args)))
    return replace(outputs.exit_value(call), error=error)


def raising(error: type[BaseException], message: str, *args: Any) -> ExitValue:
    """The ExitValue that raises `error(message.format(*args))`."""
    return calling(_raise, error, message, *args, error=error)


def _raise(error: type[BaseException], message: str, *args: Any) -> NoReturn:
    raise error(message.format(*args) if args else message)
