"""Find the functions through which a kernel may call itself.

The answer is a guess from names, and no result depends on it. It only says at which calls it is
worth asking, as they are made, whether the callee is on the cycle. No code of the user's runs.
"""

from __future__ import annotations

import contextlib
import dis
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, product
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

from tracer.syntax.code_objects import closure_of, codes_in

_MOST_OBJECTS = 500
_MOST_ITEMS = 64  # of one container
_GLOBAL_LOAD = dis.opmap["LOAD_GLOBAL"]


class Cycle(NamedTuple):
    members: dict[int, Any]  # by identity: kernels, functions, and what holds them
    names: dict[int, set[str]]  # by the identity of a member's code: those that lead to members


def is_kernel(value: object) -> bool:
    return any("__accel_function__" in vars(base) for base in type(value).__mro__)


def cycle_through(kernel: Any, arguments: Iterable[object]) -> Cycle | None:
    """All that the kernel leads to, and that leads back to it. None if it does not recurse."""
    # Reading bytecode is slow, and most kernels are cleared by their names alone.
    arguments = tuple(arguments)
    if not _Graph(kernel, arguments, _names_of_either_kind).holders[id(kernel)]:
        return None
    graph = _Graph(kernel, arguments, _names_in)
    members: dict[int, Any] = {}
    names: dict[int, set[str]] = defaultdict(set)
    todo = [kernel]
    while todo:
        for holder, name in graph.holders[id(todo.pop())]:
            if type(holder) is FunctionType:
                names[id(holder.__code__)].add(name)
            if id(holder) not in members:
                members[id(holder)] = holder
                todo.append(holder)
    return Cycle(members, dict(names)) if members else None


class _Graph:
    """The objects near a kernel. An attribute that a function reads may be that of any of them."""

    def __init__(
        self,
        kernel: Any,
        arguments: Iterable[object],
        names_in: Callable[[CodeType], Iterator[tuple[str, bool]]],
    ) -> None:
        self._names_in = names_in
        self.holders: dict[int, list[tuple[Any, str]]] = defaultdict(list)
        self._package = _package(getattr(kernel, "__module__", None))
        self._found = [kernel]
        self._readers: list[tuple[FunctionType, set[str]]] = []
        self._owners: list[tuple[Any, dict[str, Any]]] = []
        for argument in arguments:
            self._link(kernel.__wrapped__, "", argument)
        for value in islice(self._found, _MOST_OBJECTS):  # which grows meanwhile
            self._visit(value)

    def _link(self, holder: Any, name: str, value: Any) -> None:
        if id(value) not in self.holders and value is not self._found[0]:
            self._found.append(value)
        self.holders[id(value)].append((holder, name))

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind is FunctionType:
            if self._is_users(value.__globals__.get("__name__")):
                self._visit_function(value)
        elif (parts := _parts(value)) is not None:
            for part in parts:
                self._link(value, "", part)
        elif self._is_users(_home(value)):
            owner = value, _attributes(value)
            self._owners.append(owner)
            if "__call__" in owner[1]:
                self._link(value, "", owner[1]["__call__"])
            for reader in self._readers:
                self._read(*reader, *owner)

    def _visit_function(self, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        for name, value in closure_of(function).items():
            self._link(function, name, value)
        attributes: set[str] = set()
        for name, is_global in sorted({x for c in codes_in(code) for x in self._names_in(c)}):
            if not is_global:
                attributes.add(name)
            elif name in scope:
                self._link(function, name, scope[name])
        self._readers.append((function, attributes))
        for owner in self._owners:
            self._read(function, attributes, *owner)

    def _read(
        self, function: FunctionType, names: set[str], owner: Any, attributes: dict[str, Any]
    ) -> None:
        for name in sorted(names & attributes.keys()):
            value = attributes[name]
            with contextlib.suppress(AttributeError, TypeError):  # an empty slot, or a class's
                is_slot = type(value) is MemberDescriptorType
                self._link(function, name, value.__get__(owner) if is_slot else value)

    def _is_users(self, module: object) -> bool:
        package = _package(module)
        if package == self._package:
            return True
        path = getattr(sys.modules.get(package), "__dict__", {}).get("__file__")
        return not (package in (*sys.stdlib_module_names, "accel") or "-packages" in str(path))


def _package(module: object) -> str:
    return module.partition(".")[0] if type(module) is str else ""


def _parts(value: Any) -> Iterable[Any] | None:
    """What a wrapper or a container holds."""
    kind = type(value)
    if kind is list or kind is tuple:
        return value[:_MOST_ITEMS]  # type: ignore[no-any-return]
    if kind is dict:
        return list(islice(value.values(), _MOST_ITEMS))
    if kind is MethodType:
        return value.__func__, value.__self__
    if kind is partial:
        return value.func, *value.args
    if kind is staticmethod or kind is classmethod:
        return (value.__func__,)
    return (value.__wrapped__,) if is_kernel(value) else None


def _home(value: Any) -> object:
    """The name of the module that is, or that defines the class of, a value."""
    kind = type(value)
    if kind is ModuleType:
        return vars(value).get("__name__")
    with contextlib.suppress(AttributeError):  # a class that was made outside any module
        return type.__getattribute__(value if issubclass(kind, type) else kind, "__module__")
    return None


def _attributes(value: Any) -> dict[str, Any]:
    is_class = issubclass(type(value), type)
    found: dict[str, Any] = {}
    for base in reversed((value if is_class else type(value)).__mro__):
        found.update(vars(base))
    with contextlib.suppress(AttributeError):
        found.update({} if is_class else object.__getattribute__(value, "__dict__"))
    return found


def _names_of_either_kind(code: CodeType) -> Iterator[tuple[str, bool]]:
    return product(code.co_names, (False, True))


def _names_in(code: CodeType) -> Iterator[tuple[str, bool]]:
    """The names of globals and attributes, each with whether it is the former."""
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            yield instruction.argval, instruction.opcode == _GLOBAL_LOAD
