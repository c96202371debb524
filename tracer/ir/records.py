"""`@record` is `@dataclass`, at a small part of the cost in import time.

`dataclass` compiles up to six methods for each class as it is defined, which for a whole compiler
takes longer than compiling a kernel. A record compiles only `__init__`, when it is first called.
It is still a dataclass, so `field`, `fields` and `replace` apply. Only mypy enforces `frozen`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, field, fields
from operator import attrgetter
from reprlib import recursive_repr
from typing import Any, TypeVar, dataclass_transform, overload

_T = TypeVar("_T")


@overload
def record(kind: type[_T], /) -> type[_T]: ...
@overload
def record(
    *, frozen: bool = False, eq: bool = True, repr: bool = True
) -> Callable[[type[_T]], type[_T]]: ...
@dataclass_transform(field_specifiers=(field,))
def record(kind: Any = None, /, *, frozen: bool = False, eq: bool = True, repr: bool = True) -> Any:
    def decorate(kind: Any) -> Any:
        kind.__doc__ = kind.__doc__ or kind.__name__  # or dataclass would work out a signature
        dataclass(init=False, repr=False, eq=False)(kind)
        methods: dict[str, Any] = {"__init__": _deferred_init(kind)}
        if repr:
            methods["__repr__"] = _repr
        if eq:
            methods |= _comparisons([f.name for f in fields(kind) if f.compare], frozen)
        for name, method in methods.items():
            if name not in vars(kind):
                setattr(kind, name, method)
        return kind

    return decorate if kind is None else decorate(kind)


def _deferred_init(kind: Any) -> Callable[..., None]:
    def first_init(self: Any, /, *args: Any, **kwargs: Any) -> None:
        kind.__init__ = _compile_init(kind.__qualname__, fields(kind))
        kind.__init__(self, *args, **kwargs)

    return first_init


def _compile_init(owner: str, parts: tuple[Field[Any], ...]) -> Callable[..., None]:
    scope: dict[str, Any] = {"MISSING": MISSING}
    positional, named, body = ["self"], ["*"], []
    for f in parts:
        parameter = value = f.name
        if f.default is not MISSING:
            scope[f"default_{f.name}"] = f.default
            parameter += f"=default_{f.name}"
        elif f.default_factory is not MISSING:
            scope[f"make_{f.name}"] = f.default_factory
            parameter += "=MISSING"
            value = f"make_{f.name}() if {f.name} is MISSING else {f.name}"
        (named if f.kw_only else positional).append(parameter)
        body.append(f"self.{f.name} = {value}")
    parameters = positional + named if named[1:] else positional
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body) or 'pass'}", scope)
    init: Callable[..., None] = scope["__init__"]
    init.__qualname__ = f"{owner}.__init__"
    return init


def _comparisons(names: list[str], hashable: bool) -> dict[str, Any]:
    key: Callable[[Any], tuple[Any, ...]]
    key = attrgetter(*names) if names[1:] else lambda r: tuple([getattr(r, n) for n in names])

    def equal(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equal, "__hash__": (lambda self: hash(key(self))) if hashable else None}


@recursive_repr()
def _repr(self: Any) -> str:
    parts = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr)
    return f"{type(self).__qualname__}({parts})"
