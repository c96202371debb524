"""Exceptions as values. Each is a Deferred, which is built only if it leaves the program."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from tracer.arrays.values.scalars import expr_of, is_number, scalar
from tracer.building.exit_values import ExitValue, Exported, Outputs
from tracer.ir.expr import Expr
from tracer.ir.records import record
from tracer.python.control import branches, unions
from tracer.python.exits import exporting
from tracer.python.state.objects import Deferred, Dict, Instance, describe, real_type
from tracer.python.state.walker import PathEnded, Walker
from tracer.traces.guards import Is
from tracer.traces.refusals import Unsupported
from tracer.traces.results import Call, Constant, Output, ResultExpr, TupleOf
from tracer.traces.sources import Attribute


def construct(w: Walker, kind: type, args: Sequence[Any], kwargs: dict[str, Any]) -> Deferred:
    """`kind(*args, **kwargs)`. Unless it leaves at once, its `__init__` has to be walked here."""
    later = Deferred(_apply, (kind, tuple(args), Dict("dict", kwargs)), kind)
    if w.is_raising:
        return later
    w.outside.watch(kind)
    init = next(vars(base)["__init__"] for base in kind.__mro__ if "__init__" in vars(base))
    is_plain = _has_only_args(kind) and type(kind.__new__) is types.BuiltinFunctionType
    if is_plain and type(init) is types.FunctionType:
        w.outside.guard(Is, Attribute(w.outside.keep(kind), "__init__"), init)
        made = Instance(kind, {"args": tuple(args)})
        w.call(w.outside.read(init, w.outside.keep(init)), (made, *args), kwargs)
        return Deferred(_restored, (kind, Dict("dict", unions.single(w, made.value))), kind)
    if kwargs or not (is_plain or kind.__module__ == "builtins") or issubclass(kind, OSError):
        raise Unsupported(f"making {kind.__name__} without raising it")
    return later


def _has_only_args(kind: type) -> bool:
    """Whether its built-in base keeps nothing else, as OSError and StopIteration do."""
    base = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    return base.__basicsize__ == BaseException.__basicsize__


def attribute(error: Deferred, name: str) -> Any:
    if error.function is _caused:
        return attribute(error.args[0], name)
    if error.function is _restored and name in error.args[1].value:
        return error.args[1].value[name]
    if error.function is _apply and name == "args" and _has_only_args(error.type):
        return error.args[1]
    raise Unsupported(f"the attribute {name!r} of {describe(error)}")


def raise_error(w: Walker, error: Any, *cause: Any) -> NoReturn:
    def leave(one: Any) -> NoReturn:
        kind = one if isinstance(one, type) else real_type(one)
        if not issubclass(kind, BaseException):
            raise Unsupported(f"raising {describe(one)}")
        if w.builder.certain:
            w.builder.raises(f"the function raises {kind.__name__}")
        causes = [unions.single(w, value) for value in cause]
        if w.builder.handlers:
            w.outside.watch(kind)
        if handler := w.builder.handler_for(kind):
            one = construct(w, kind, (), {}) if one is kind else one
            handler.catch(Deferred(_caused, (one, *causes), kind) if causes else one)
        raised = exporting.exit_value(w, Deferred(_raise, (one, *causes)))
        w.builder.fail(replace(raised, error=kind))
        raise PathEnded

    branches.for_each_option(w, error, leave)
    raise PathEnded


@record(eq=False, repr=False)
class _FailedCall(Exported):
    """The function and the arguments with which a check would have raised."""

    call: Call
    values: tuple[Any, ...]  # for the Outputs in it

    def export(self, outputs: Outputs) -> ResultExpr:
        def renumbered(part: ResultExpr) -> ResultExpr:
            match part:
                case Output(position, kind):
                    value = self.values[position]
                    return outputs.output(expr_of(value) if is_number(value) else value, kind)
                case TupleOf(items):
                    return TupleOf(tuple(map(renumbered, items)))
                case Call(function, args):
                    return Call(function, tuple(map(renumbered, args)))
            return part

        return renumbered(TupleOf((Constant(self.call.function), *self.call.args)))


def of_check(failure: ExitValue) -> Deferred:
    assert isinstance(failure.result_expr, Call) and failure.error
    values = tuple(scalar(v) if isinstance(v, Expr) else v for v in failure.values)
    return Deferred(_raised_by, (_FailedCall(failure.result_expr, values),), failure.error)


def taken_apart(error: Any) -> tuple[tuple[Any, ...], Callable[[Sequence[Any]], Any]]:
    """The values in an exception, which can cross a join, and how to make it again from them."""
    found: list[Any] = []

    def rebuild(parts: Sequence[Any]) -> Any:
        remaining = iter(parts)
        return _map_parts(error, lambda _: next(remaining))

    _map_parts(error, found.append)
    return tuple(found), rebuild


def _map_parts(value: Any, change: Callable[[Any], Any]) -> Any:
    match value:
        case Deferred():
            return replace(value, args=_map_parts(value.args, change))
        case _FailedCall():
            return replace(value, values=_map_parts(value.values, change))
        case Dict() if type(value.value) is dict:
            return Dict(value.name, {k: _map_parts(v, change) for k, v in value.value.items()})
        case tuple() if type(value) is tuple:
            return tuple([_map_parts(item, change) for item in value])
    return change(value)


# These run when the program has ended.


def _apply(kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return kind(*args, **kwargs)


def _restored(kind: type[BaseException], attributes: dict[str, Any]) -> BaseException:
    error = kind.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(error, name, value)
    return error


def _raise(error: Any, *cause: Any) -> NoReturn:
    if cause:
        raise error from cause[0]
    raise error


def _caused(error: Any, cause: Any) -> BaseException:
    return _raised_by((_raise, error, cause))


def _raised_by(call: tuple[Any, ...]) -> BaseException:
    function, *args = call
    try:
        function(*args)
    except BaseException as error:
        return error
    raise AssertionError("a check failed without an error")
