"""What can be told of a value without running anything. An object that exists stands for itself."""

from __future__ import annotations

import ast
import operator
import warnings
from abc import ABCMeta
from collections.abc import Callable, Mapping
from inspect import getattr_static
from itertools import dropwhile
from types import (
    BuiltinFunctionType,
    FunctionType,
    MemberDescriptorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from tracer.ir.records import record

CLASSES = (type, ABCMeta)
_CALLABLES = (FunctionType, np.ufunc, type(np.sum), *CLASSES)
_PLAIN = (type(None), bool, int, float, str)
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


@record(eq=False, repr=False)
class Vague:
    loop: ast.AST | None = None  # in each turn of which it is computed anew, from data


UNKNOWN = Vague()


@record(eq=False, repr=False)
class Made:
    """An object that the call will make."""

    kind: type


@record(eq=False, repr=False)
class Method:
    function: Any
    receiver: Any


@record(eq=False, repr=False)
class Super:
    after: Any
    receiver: Any


def seen(value: Any) -> Any:
    """Even to compare the class of a value may run the code of a metaclass."""
    meta = type(value) if issubclass(type(value), type) else type(type(value))
    return value if meta is type or meta is ABCMeta else UNKNOWN


def class_of(value: Any) -> type:
    return value.kind if type(value) is Made else type(value)


def attribute(owner: Any, name: str) -> Any:
    """A property of an object is given as it is."""
    if type(owner) in (Vague, Method):
        return UNKNOWN
    if type(owner) is Super:
        later = [*dropwhile(lambda base: base is not owner.after, class_of(owner.receiver).__mro__)]
        found = next((vars(base)[name] for base in later[1:] if name in vars(base)), None)
        return Method(found, owner.receiver) if type(found) is FunctionType else UNKNOWN
    if type(owner) is ModuleType:
        if name not in vars(owner) and package_of(vars(owner)) in ("numpy", "scipy"):
            with warnings.catch_warnings(action="ignore"):
                hasattr(owner, name)  # they import their parts lazily
        return vars(owner).get(name, UNKNOWN)
    is_class = type(owner) in CLASSES
    kind = owner if is_class else class_of(owner)
    shared = getattr_static(kind, name, UNKNOWN)
    if type(owner) is not Made and (own := getattr_static(owner, name, UNKNOWN)) is not shared:
        return seen(own)
    if type(shared := seen(shared)) is staticmethod:
        return shared.__func__
    if type(shared) is classmethod:
        return Method(shared.__func__, kind)
    if type(shared) in (FunctionType, MethodDescriptorType):
        return shared if is_class else Method(shared, owner)
    if type(shared) is property:
        return UNKNOWN if is_class else shared
    if type(owner) is Made:  # its constructor may give it another
        return UNKNOWN
    if type(shared) is MemberDescriptorType and not is_class:
        try:
            return shared.__get__(owner)
        except (AttributeError, TypeError):
            return UNKNOWN
    return shared if getattr_static(type(shared), "__get__", None) is None else UNKNOWN


def item(owner: Any, key: Any) -> Any:
    if type(owner) is dict and type(key) is str:
        return owner.get(key, UNKNOWN)
    if type(owner) in (list, tuple) and type(key) is int and -len(owner) <= key < len(owner):
        return owner[key]
    return UNKNOWN


def has_items(source: Any) -> bool | None:
    """None for one that is empty but may be filled first."""
    if type(source) in (tuple, range):
        return bool(source)
    return True if type(source) in (list, dict, set) and source else None


def truth(value: Any) -> bool | None:
    return bool(value) if type(value) in (*_PLAIN, FunctionType, MethodType) else None


def compared(op: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(op, ast.Is | ast.IsNot):
        is_known = Vague not in (type(left), type(right)) and (left is None or right is None)
        return (left is right) == isinstance(op, ast.Is) if is_known else UNKNOWN
    if type(left) in _PLAIN and type(right) in _PLAIN and type(op) in _COMPARISONS:
        try:
            return _COMPARISONS[type(op)](left, right)
        except TypeError:
            pass
    return UNKNOWN


def package_of(names: Mapping[str, object]) -> str:
    """Given a module's globals."""
    return name.partition(".")[0] if type(name := names.get("__name__")) is str else ""


def full_name(callee: Any) -> str | None:
    """That of a plain function or class, which is the same in every process."""
    is_builtin = type(callee) is BuiltinFunctionType and type(callee.__self__) is ModuleType
    if not is_builtin and type(callee) not in _CALLABLES:
        return None
    if type(module := getattr(callee, "__module__", "")) is not str:
        return None
    home = callee.__code__.co_filename if type(callee) is FunctionType else ""  # despite `wraps`
    return f"{module}.{getattr(callee, '__qualname__', callee.__name__)}:{home}"
