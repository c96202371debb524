"""`@record` is `@dataclass`, at a small part of the cost in import time.

`dataclass` compiles up to six methods for each class as it is defined, which for a whole compiler
takes longer than compiling a kernel. A record gets only `__init__`, when it is first called.
It has a dataclass's fields, so `field` and `fields` apply. Only mypy enforces `frozen`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import _FIELD, MISSING, Field, field, fields  # type: ignore[attr-defined]
from functools import cache
from operator import attrgetter
from reprlib import recursive_repr
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform, overload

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
        parts = _declare_fields(kind)
        methods: dict[str, Any] = {
            "__init__": _deferred_init(kind),
            "__match_args__": tuple([f.name for f in parts if not f.kw_only]),
        }
        if repr:
            methods["__repr__"] = _repr
        if eq:
            methods |= _comparisons([f.name for f in parts if f.compare], frozen)
        for name, method in methods.items():
            if name not in vars(kind):
                setattr(kind, name, method)
        return kind

    return decorate if kind is None else decorate(kind)


def _declare_fields(kind: Any) -> list[Field[Any]]:
    """Each annotation is one. `dataclass` would parse them, and takes five times as long."""
    parts: dict[str, Any] = {}
    for base in reversed(kind.__mro__[1:-1]):
        parts |= vars(base).get("__dataclass_fields__", ())
    for name, hint in kind.__annotations__.items():
        part: Any = getattr(kind, name, MISSING)
        if not isinstance(part, Field):
            part = field(default=part)
        elif part.default is MISSING:
            delattr(kind, name)
        else:
            setattr(kind, name, part.default)
        part.name, part.type, part.kw_only = name, hint, part.kw_only is True
        part._field_type = _FIELD
        parts[name] = part
    kind.__dataclass_fields__ = parts
    return [*parts.values()]


def _deferred_init(kind: Any) -> Callable[..., None]:
    def first_init(self: Any, /, *args: Any, **kwargs: Any) -> None:
        kind.__init__ = _compile_init(kind.__qualname__, kind.__dataclass_fields__.values())
        kind.__init__(self, *args, **kwargs)

    return first_init


def _compile_init(owner: str, parts: Iterable[Field[Any]]) -> Callable[..., None]:
    ordered = sorted(parts, key=attrgetter("kw_only"))
    makers = {f"make{k}": f.default_factory for k, f in enumerate(ordered)}
    code = _init_code(tuple([f.default_factory is not MISSING for f in ordered]))
    keywords = sum([f.kw_only is True for f in ordered])
    names = {f"field{k}": f.name for k, f in enumerate(ordered)}
    code = code.replace(
        co_argcount=code.co_argcount - keywords,
        co_kwonlyargcount=keywords,
        co_varnames=("self", *names.values()),
        co_names=tuple([names.get(name, name) for name in code.co_names]),
    )
    optional = [f for f in ordered if f.default is not MISSING or f.default_factory is not MISSING]
    init = FunctionType(code, {"MISSING": MISSING, **makers})
    init.__defaults__ = tuple([f.default for f in optional if not f.kw_only])
    init.__kwdefaults__ = {f.name: f.default for f in optional if f.kw_only}
    init.__qualname__ = f"{owner}.__init__"
    return init


@cache
def _init_code(have_factories: tuple[bool, ...]) -> CodeType:
    """For all records whose fields are alike in that."""
    parameters, body = ["self"], []
    for k, has_factory in enumerate(have_factories):
        parameters.append(name := f"field{k}")
        value = f"make{k}() if {name} is MISSING else {name}" if has_factory else name
        body.append(f"self.{name} = {value}")
    scope: dict[str, Any] = {}
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body) or 'pass'}", scope)
    code: CodeType = scope["__init__"].__code__
    return code


def _replace(old: Any, /, **changes: Any) -> Any:
    kind: Any = type(old)
    places, positional, keywords = _contents(kind)
    values, named = [*positional(old)], {}
    for name in keywords:
        named[name] = getattr(old, name)
    for name in changes:
        if name in places:
            values[places[name]] = changes[name]
        else:
            named[name] = changes[name]
    return kind(*values, **named)


@cache
def _contents(kind: Any) -> tuple[dict[str, int], Callable[[Any], tuple[Any, ...]], list[str]]:
    places = {name: k for k, name in enumerate(kind.__match_args__)}
    return places, getter([*places]), [n for n in kind.__dataclass_fields__ if n not in places]


if TYPE_CHECKING:
    from dataclasses import replace as replace  # whose calls mypy checks
else:
    replace = _replace  # the same for a record, and quicker


def getter(names: Sequence[str]) -> Callable[[Any], tuple[Any, ...]]:
    """Like `attrgetter`, but it gives a tuple however few the names are."""
    if len(names) == 1:
        (name,) = names
        return lambda r: (getattr(r, name),)
    return attrgetter(*names) if names else lambda r: ()


def _comparisons(names: list[str], hashable: bool) -> dict[str, Any]:
    key = getter(names)

    def equal(self: Any, other: Any) -> Any:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equal, "__hash__": (lambda self: hash(key(self))) if hashable else None}


@recursive_repr()
def _repr(self: Any) -> str:
    parts = ", ".join(f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr)
    return f"{type(self).__qualname__}({parts})"
