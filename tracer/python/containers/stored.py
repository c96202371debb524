"""What all containers in memory share: their state, their methods, and how they leave."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracer.python.containers import codecs, nested_lists, pools
from tracer.python.control import branches, unions
from tracer.python.state.objects import MISSING, Dict, List, Partial, Union, describe
from tracer.python.state.stored import Container, Family, Kind, Nested, Stored
from tracer.python.state.walker import Walker
from tracer.traces import unpacking
from tracer.traces.refusals import Unsupported


def new_kind(w: Walker, family: Family, origin: object, setting: Any = None) -> Kind:
    if w.approach.schemas is None or w.dialect:
        raise Unsupported(f"a {family.type.__name__} that is filled at run time")
    return Kind(family, origin, setting, codecs.for_new(w, origin).pool)


def attribute(w: Walker, container: Stored, name: str) -> Any:
    if getter := container.kind.family.properties.get(name):
        return branches.for_each_type(w, lambda: getter(w, container))
    if (found := method(container, name)) or not hasattr(container.kind.family.type, name):
        return found or MISSING
    raise Unsupported(f"{name} on {describe(container)} that is filled at run time")


def state_of(w: Walker, container: Stored, width: int) -> tuple[Any, ...]:
    """Its buffer, whose rows are of this width, and its counts."""
    if isinstance(container, Container):
        w.outside.looks += w.changes.outside_of(container) is not None  # see `waiting`
        return unions.single(w, container.value)  # type: ignore[no-any-return]
    assert container.kind.pool
    return container.kind.pool.load(w, container, width)  # type: ignore[no-any-return]


def update(w: Walker, container: Stored, state: tuple[Any, ...], *, is_new: bool = True) -> None:
    """Without `is_new`, only what is in the buffer has changed."""
    if isinstance(container, Container):
        w.trail.assign(container, (*state[:1], *state[1:]))  # a new tuple, so that it counts
    else:
        assert container.kind.pool
        container.kind.pool.save(w, container, state, is_new=is_new)


def method(container: Stored, name: str) -> Partial | None:
    family = container.kind.family
    function = (nested_lists.METHODS if family.type is list else family.methods).get(name)
    return Partial(branches.typed(function), (container,), {}, type(len)) if function else None


def invoke(w: Walker, container: Stored, name: str, *args: Any) -> Any:
    if not (found := method(container, name)):
        raise Unsupported(f"{name} on {describe(container)} that is filled at run time")
    return w.call(found, args, {})


def _stamps(w: Walker, value: Any) -> list[Any]:
    if type(value) is Union:
        return [stamp for _, option in value.options for stamp in _stamps(w, option)]
    if type(value) is Nested:
        return [pools.version_of(w, value).value]
    if type(value) is Container and type(value.value) is tuple:  # a view's state is its dict
        return [value.value, *_stamps(w, value.value[0])]
    return [value.value] if isinstance(value, List | Dict | Container) else []


def unchanged(w: Walker, value: Any) -> Callable[[], None]:
    """A test that a container has not changed since now. In a loop it fails on the second walk."""
    before = _stamps(w, value)

    def check() -> None:
        if any(a is not b for a, b in zip(before, _stamps(w, value), strict=False)):
            raise Unsupported("a container changes while it is iterated over")

    return check


def exported(w: Walker, container: Stored) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """A function and its arguments, to make the real container when the program ends."""
    kind = container.kind
    if kind.is_view:
        raise Unsupported("returning a view of a dict")
    shared = codecs.leaving(w, kind)
    if isinstance(container, Nested):
        return unpacking.nested_container, (*shared, container.handle)
    return unpacking.container, (*shared, *unions.single(w, container.value))
