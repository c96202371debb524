"""`copy.copy`, `copy.deepcopy`, and what `dataclasses` does with the fields of an object."""

from __future__ import annotations

import copyreg
import dataclasses
import types
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.values.scalars import is_number
from tracer.ir.expr import FALSE, TRUE
from tracer.python.containers import contents
from tracer.python.control import branches, unions, value_objects
from tracer.python.operations import attributes, lookup, numpy_calls, operators
from tracer.python.state import classes
from tracer.python.state.objects import (
    MISSING,
    ArrayList,
    Boxed,
    Dict,
    Instance,
    List,
    Outside,
    Wide,
    describe,
    is_constant,
    real_type,
    retuple,
)
from tracer.python.state.scopes import Function
from tracer.python.state.stored import Stored
from tracer.python.state.walker import Walker
from tracer.traces.refusals import Unsupported

_HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__new__", "__getattr__")


def shallow(w: Walker, value: Any) -> Any:
    if isinstance(value, Array):
        subok = {"subok": True} if w.builder.has_memmaps else {}
        return numpy_calls.call(w, np.copy, (value,), subok)
    if contents.is_list(value) or real_type(value) is dict or isinstance(value, Stored):
        return w.call(attributes.get(w, value, "copy"), (), {})
    if _is_atomic(value) or real_type(value) is tuple:
        return value
    if own := lookup.special_method(w, value, "__copy__"):
        return w.call(own, (), {})
    made = _blank(w, value, "__copy__")
    value_objects.fill(w, made, _attributes(w, value))
    return made


def deep(w: Walker, root: Any) -> Any:
    done: list[tuple[Any, Any]] = []

    def copy(given: Any) -> Any:
        if all(_is_atomic(option) for _, option in unions.options(w, given)):
            return given
        value = unions.single(w, given)
        if contents.is_sequence(value) and not contents.is_list(value):
            items = contents.items_of(w, value)
            return retuple(value.value if type(value) is Outside else value, map(copy, items))
        if same := [made for old, made in done if _is_same(w, old, value)]:
            return same[0]
        if isinstance(value, Array) or _has_only_numbers(w, value):
            done.append((value, made := shallow(w, value)))
        elif contents.is_list(value):
            done.append((value, made := List("list", ())))
            made.value = tuple(map(copy, contents.items_of(w, value)))
        elif real_type(value) is dict:
            done.append((value, made := Dict("dict", {})))
            made.value = {k: copy(v) for k, v in contents.entries_of(w, value).items()}
        else:
            done.append((value, made := _blank(w, value, "__deepcopy__")))
            value_objects.fill(w, made, {k: copy(v) for k, v in _attributes(w, value).items()})
        return made

    return copy(root)


def _is_atomic(value: Any) -> bool:
    return is_number(value) or is_constant(value) or isinstance(value, Wide | Function)


def _has_only_numbers(w: Walker, value: Any) -> bool:
    held = contents.contents_of(w, value) if type(value) is List else None
    return type(held) is ArrayList and object not in held.form.seen and list not in held.form.seen


def _is_same(w: Walker, a: Any, b: Any) -> bool:
    if isinstance(a, Array) and isinstance(b, Array) and (a.dtype, a.ndim) != (b.dtype, b.ndim):
        return False
    if (answer := operators.identical(w, a, b)) not in (TRUE, FALSE):
        raise Unsupported("a deep copy of objects that may be one")
    return answer is TRUE


def _blank(w: Walker, value: Any, hook: str) -> Any:
    """An object of the same class, if copying does nothing but fill that in."""
    kind = real_type(value)
    is_usual = kind is types.SimpleNamespace or (
        all(map(classes.can_change, kind.__mro__[:-1]))
        and not (type(value) is Outside and _has_slots(kind))
        and all(
            lookup.class_attribute(kind, name) is lookup.class_attribute(object, name)
            for name in (hook, "__del__", *_HOOKS)
        )
    )
    if (
        not isinstance(value, Instance | Outside | Boxed)
        or not is_usual
        or kind in copyreg.dispatch_table
    ):
        raise Unsupported(f"copying {describe(value)}")
    w.outside.watch(kind)
    return value_objects.new(w, kind)


def _has_slots(kind: type) -> bool:
    return any(vars(base).get("__slots__") for base in kind.__mro__)


def _attributes(w: Walker, value: Any) -> dict[str, Any]:
    if isinstance(value, Boxed):
        return w.arenas.attributes(value)  # type: ignore[no-any-return]
    if isinstance(value, Instance):
        return value_objects.attributes_of(w, value)
    holder = lookup.holder_of(value, "")
    w.changes.read_whole[holder.source] = holder
    given = w.outside.keys(Outside(holder.value, holder.source, False))
    added = [key for owner, key in w.changes.fields if owner == id(holder.value)]
    if any(lookup.is_computed(lookup.class_attribute(type(value.value), k)) for k in given):
        raise Unsupported(f"copying {describe(value)}")
    found = {name: attributes.find(w, value, name) for name in (*given, *added)}
    return {name: item for name, item in found.items() if item is not MISSING}


def _fields(w: Walker, value: Any) -> tuple[dataclasses.Field[Any], ...]:
    kind = real_type(value)
    every = getattr(kind, "__dataclass_fields__", None)
    if every is None or len(fields := dataclasses.fields(kind)) != len(every):
        raise Unsupported(f"the fields of {describe(value)}")
    w.outside.watch(kind)
    return fields


def replace(w: Walker, value: Any, /, **changes: Any) -> Any:
    def operation(old: Any) -> Any:
        fields = _fields(w, old)
        if any(not f.init and f.name in changes for f in fields):
            raise Unsupported("replacing a field that the constructor does not take")
        kept = [f.name for f in fields if f.init and f.name not in changes]
        return w.call(real_type(old), (), changes | {n: attributes.get(w, old, n) for n in kept})

    return branches.for_each_option(w, value, operation)


def as_dict(w: Walker, value: Any) -> Dict:
    """For fields that hold numbers and arrays."""
    found = {f.name: attributes.get(w, value, f.name) for f in _fields(w, value)}
    options = (option for item in found.values() for _, option in unions.options(w, item))
    if not all(_is_atomic(option) or isinstance(option, Array) for option in options):
        raise Unsupported(f"converting {describe(value)}, which holds other objects")
    return Dict("dict", {name: deep(w, item) for name, item in found.items()})


def as_tuple(w: Walker, value: Any) -> tuple[Any, ...]:
    return tuple(as_dict(w, value).value.values())
