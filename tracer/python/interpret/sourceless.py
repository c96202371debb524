"""Functions without source. One that can have no side effect is run on proxies for its values."""

from __future__ import annotations

import ast
import dis
import inspect
import operator
import types
from collections.abc import Callable
from typing import Any, NoReturn

from tracer.arrays.values.scalars import BINARY_OPERATORS, COMPARISONS, UNARY_OPERATORS, NotStatic
from tracer.python.interpret import calls
from tracer.python.loops import iteration
from tracer.python.operations import attributes, operators, subscripting
from tracer.python.state.objects import Dict, List, Union
from tracer.python.state.scopes import Activation, Function, Scope
from tracer.python.state.walker import MAX_DEPTH, Walker
from tracer.traces.refusals import Unsupported, Why

# Straight-line code and forward branches, whose every effect goes through an operand.
_HARMLESS = (
    *("RESUME", "NOP", "CACHE", "EXTENDED_ARG", "NOT_TAKEN"),
    *("COPY", "SWAP", "POP_TOP", "PUSH_NULL"),
    *("LOAD_FAST", "STORE_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_GLOBAL", "LOAD_DEREF"),
    *("LOAD_ATTR", "LOAD_METHOD", "BINARY_", "UNARY_", "COMPARE_OP", "STORE_SUBSCR", "STORE_SLICE"),
    *("BUILD_TUPLE", "BUILD_LIST", "BUILD_SLICE", "LIST_EXTEND", "UNPACK_SEQUENCE", "RETURN_"),
    *("PRECALL", "KW_NAMES", "CALL", "TO_BOOL", "POP_JUMP_", "JUMP_IF_", "JUMP_FORWARD"),
    *("BUILD_MAP", "BUILD_CONST_KEY_MAP"),
)


class _Proxy:
    """Hands every operation on a traced value back to the walker."""

    __slots__ = ("_value", "_walker")

    def __init__(self, w: Walker, value: Any) -> None:
        self._walker, self._value = w, value

    def __getattr__(self, name: str) -> Any:
        return _apply(self._walker, attributes.get, self, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        w = self._walker
        before = w.trail.mark()
        named = {name: _traced(w, value) for name, value in kwargs.items()}
        given, after = _traced(w, args), w.trail.mark()
        result = calls.call(w, _traced(w, self), given, named)
        if not all(map(before.knows, w.trail.changes(after))):
            raise Unsupported(
                "a function without source has a list of its own changed", Why.NO_SOURCE
            )
        return _proxy(w, result)

    def __getitem__(self, key: Any) -> Any:
        return _apply(self._walker, subscripting.get_item, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _apply(self._walker, subscripting.set_item, self, key, value)

    def __iter__(self) -> Any:
        w = self._walker
        return iter([_proxy(w, item) for item in iteration.collect(w, _traced(w, self))])

    def __bool__(self) -> bool:
        w = self._walker
        if (answer := w.builder.decide(operators.truth(w, _traced(w, self)))) is None:
            raise NotStatic("a function without source branches on data")
        w.is_straight = False
        return answer

    def _escape(self, *args: Any) -> NoReturn:
        raise Unsupported("a function without source needs a real value", Why.NO_SOURCE)

    __index__ = __str__ = __repr__ = __format__ = __hash__ = _escape


def _apply(w: Walker, operation: Callable[..., Any], *args: Any) -> Any:
    return _proxy(w, operation(w, *_traced(w, args)))


def _add_operator(name: str, function: Any, *, reflected: bool = False) -> None:
    def method(self: _Proxy, *other: Any) -> Any:
        operands = (*other, self) if reflected else (self, *other)
        return _apply(
            self._walker, operators.binary if other else operators.unary, function, *operands
        )

    setattr(_Proxy, f"__{name}__", method)


for _name in (
    *BINARY_OPERATORS,
    *COMPARISONS,
    *UNARY_OPERATORS,
    *(f"i{n}" for n in BINARY_OPERATORS),
):
    _add_operator(_name, getattr(operator, f"__{_name}__"))
for _name in BINARY_OPERATORS:
    _add_operator(f"r{_name}", getattr(operator, f"__{_name}__"), reflected=True)


def _proxy(w: Walker, value: Any) -> Any:
    """None stays itself, because tests for it cannot be overloaded."""
    value = w.outside.look(value)
    if isinstance(value, Union):
        raise NotStatic("a function without source is given a value whose type varies")
    return None if value is None else _Proxy(w, value)


def _traced(w: Walker, value: Any) -> Any:
    if isinstance(value, _Proxy):
        return value._value
    if type(value) is tuple:
        return tuple(_traced(w, item) for item in value)
    if type(value) is slice:
        return slice(*_traced(w, (value.start, value.stop, value.step)))
    if type(value) is list:
        return List("list", _traced(w, tuple(value)))
    if type(value) is dict:
        return Dict("dict", {key: _traced(w, item) for key, item in value.items()})
    return value


def _is_harmless(code: types.CodeType) -> bool:
    names = {instruction.opname for instruction in dis.get_instructions(code)}
    loops = any("BACKWARD" in name for name in names)
    # A real list or dict is copied whenever the walker sees it, so it must never change.
    builds = any(name.endswith(("_LIST", "_MAP")) for name in names)
    changes = bool(
        names & {"STORE_SUBSCR", "STORE_SLICE"} or {*code.co_names} & {*dir(list), *dir(dict)}
    )
    inspects = any(name.startswith("_") for name in code.co_names)
    known = all(name.startswith(_HARMLESS) for name in names)
    return known and not (loops or inspects or (builds and changes) or code.co_exceptiontable)


def run_without_source(w: Walker, function: Function, values: dict[str, Any]) -> Any:
    code = function.value.__code__
    if not _is_harmless(code):
        raise Unsupported(
            f"the source of {code.co_name} is missing, or has changed since its import"
        )
    if len(w.calls) >= MAX_DEPTH:
        raise Unsupported(f"limit: calls nest more than {MAX_DEPTH} deep", Why.LIMIT)

    def outer(name: str) -> Any:
        try:
            return _proxy(w, w.outside.free_name(function, name))
        except (KeyError, ValueError):
            raise Unsupported(f"the name {name!r} is not defined") from None

    loaded = [i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL"]
    names: dict[str, Any] = {name: outer(name) for name in loaded} | {"__builtins__": {}}
    cells = tuple(types.CellType(outer(name)) for name in code.co_freevars)
    plain = code.replace(
        co_argcount=len(values),
        co_posonlyargcount=0,
        co_kwonlyargcount=0,
        co_flags=code.co_flags & ~(inspect.CO_VARARGS | inspect.CO_VARKEYWORDS),
    )
    args = [_proxy(w, values[name]) for name in code.co_varnames[: len(values)]]
    activation = Activation(
        ast.Lambda(ast.arguments([], [], None, [], [], None, []), ast.Constant(None)),
        function,
        False,
        w.builder.line,
    )
    w.calls.append(activation)
    w.builder.line = w.builder.line or code.co_firstlineno
    try:
        with w.inside(Scope(activation, None)):
            return _traced(w, types.FunctionType(plain, names, None, None, cells)(*args))
    except Exception as error:
        raise Unsupported(
            f"{code.co_name} has no source, and raises {error!r} on proxies", Why.NO_SOURCE
        ) from None
    finally:
        w.calls.pop()
