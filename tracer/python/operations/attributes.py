"""Reading attributes, without running any descriptor of the user's."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import memmaps
from tracer.arrays.values.scalars import Traced, is_number, scalar
from tracer.ir.expansions.terms import Term, op
from tracer.ir.expr import INDEX, all_of
from tracer.ir.records import record
from tracer.python import draws
from tracer.python.containers import codecs, contents, conversion, outside_items, stored
from tracer.python.control import boxing, branches, unions
from tracer.python.exits import exceptions, exporting
from tracer.python.loops import iteration, iterators
from tracer.python.numbers import integers
from tracer.python.operations import boxed, crowds, methods, sparse, storing
from tracer.python.operations.lookup import (
    bind_method,
    class_attribute,
    field,
    in_class,
    is_computed,
    of_class,
    of_outside,
)
from tracer.python.state.objects import (
    MISSING,
    Boxed,
    Builtin,
    Deferred,
    Dict,
    Instance,
    List,
    Member,
    Members,
    Outside,
    Range,
    Union,
    describe,
    is_constant,
    is_named_tuple,
    method,
    real_type,
    retuple,
)
from tracer.python.state.scopes import Function
from tracer.python.state.stored import Stored
from tracer.python.state.walker import Walker
from tracer.traces.dialect import CONSTANT_TYPES, Size
from tracer.traces.refusals import Unsupported
from tracer.traces.sources import Attribute

_IMMUTABLE = (str, bytes, frozenset, np.dtype, np.finfo, np.iinfo, np.ufunc, slice)
_WRITTEN_IN_PYTHON = (types.FunctionType, property)


@record(eq=False, repr=False)
class Super:
    after: type
    receiver: Any


def get(w: Walker, value: Any, name: str) -> Any:
    if type(value) is Union:
        options = [v for _, v in unions.options(w, value)]
        kinds = [
            real_type(v) for v in options if isinstance(v, Traced | List | Dict | Stored | Members)
        ]
        if len(kinds) == len(options) and all(callable(getattr(k, name, 0)) for k in kinds):
            if name in methods.VIEWS:
                return method(methods.VIEWS[name], value)
            return method(functools.partial(_call_on_each, name), value)
        return branches.for_each_option(w, value, lambda one: get(w, one, name))

    def present() -> Any:
        if (found := find(w, value, name)) is MISSING:
            kind = real_type(value).__name__
            w.fail(AttributeError, f"{kind!r} object has no attribute {name!r}")
        return found

    return branches.for_each_type(w, present)


def _call_on_each(name: str, w: Walker, value: Union, /, *args: Any, **kwargs: Any) -> Any:
    """A bound method could not cross the join of the Union's options, but its result can."""
    return branches.for_each_option(w, value, lambda one: w.call(get(w, one, name), args, kwargs))


def check_not_lazy(w: Walker, value: Any) -> None:
    """For questions about a value's class."""
    if w.outside.lazy and w.outside.lazy.is_lazy(value) is not False:
        raise Unsupported("a question about the class of a Dask array")


def class_of(w: Walker, value: Any) -> type:
    """What `type(value)` gives the user."""
    check_not_lazy(w, value)
    if type(class_attribute(real_type(value), "__class__")) is property:
        raise Unsupported(f"the class of {describe(value)}, which claims another")
    if type(value) is Size:
        raise Unsupported("the class of a tensor's shape")
    kind, *others = memmaps.possible_types(value) or (real_type(value),)
    if others:
        raise Unsupported("the class of an array that may or may not be a memmap")
    return kind


def find(w: Walker, value: Any, name: str) -> Any:
    """The attribute, or MISSING. Call it under `branches.for_each_type`."""
    if isinstance(value, types.ModuleType):
        return _of_module(w, value, name)
    if name == "__class__":
        return class_of(w, value)
    if isinstance(value, arrays.Flags):
        return arrays.attribute(value, name)
    value = integers.settled(w, value)
    if isinstance(value, Traced) or is_number(value):
        return _of_numeric(w, value, name)
    if isinstance(value, type):
        return of_class(w, value, name)
    outside_items.before_using(w, value, name)
    w.changes.note_method(value, name)
    if isinstance(value, Stored):
        return stored.attribute(w, value, name)
    if type(value) is Members:
        codecs.move_to_memory(w, value.origin, value.items)
    if isinstance(value, Super):
        return bind_method(w, value.receiver, name, value.after)
    if sparse.is_matrix(value):
        return sparse.attribute(w, value, name)
    kind = real_type(value)
    if isinstance(value, Deferred) and issubclass(kind, BaseException):
        return exceptions.attribute(value, name)
    if isinstance(value, Outside | Instance) and draws.is_random(kind):
        from tracer.python.draws.methods import attribute  # it imports numpy.random

        if found := attribute(w, value, name):
            return found
    if kind in (list, tuple) or contents.is_mapping(value):
        table = methods.LIST_METHODS if kind is list else methods.SEQUENCE_METHODS
        table = methods.DICT_METHODS if contents.is_mapping(value) else table
        if name in table:
            return method(table[name], value)
    elif is_named_tuple(kind) and name in _NAMED_TUPLE_METHODS:
        return method(_NAMED_TUPLE_METHODS[name], value)
    elif isinstance(value, Outside):
        if type(found := of_outside(w, value, name)) is Outside and type(found.value) is kind:
            boxing.suspect(w, [value])  # a link of a chain or a tree
        return _or_cached(w, value, name, found)
    elif isinstance(value, Boxed):
        return boxed.attribute(w, value, name)
    elif isinstance(value, Member):
        return crowds.attribute(w, value, name)
    elif isinstance(value, Instance):
        own = unions.single(w, value.value)
        is_own = name in own and not is_computed(class_attribute(kind, name))
        return own[name] if is_own else _or_cached(w, value, name, bind_method(w, value, name))
    elif isinstance(value, tuple):
        fields = kind._fields  # type: ignore[attr-defined]
        return value[fields.index(name)] if name in fields else bind_method(w, value, name)
    elif isinstance(value, Range) and name in ("start", "stop", "step"):
        return getattr(value, name)
    elif isinstance(value, Function):
        return of_outside(w, Outside(value.value, value.source, False), name)
    elif isinstance(value, enum.Enum) and name in ("name", "value"):
        return w.outside.attribute(Outside(value, w.outside.keep(value), False), f"_{name}_")
    elif isinstance(value, enum.Enum) and name in vars(value):
        return w.outside.attribute(Outside(value, w.outside.keep(value), False), name)
    elif isinstance(value, enum.Enum) and type(class_attribute(kind, name)) in _WRITTEN_IN_PYTHON:
        return bind_method(w, value, name)
    elif (isinstance(value, _IMMUTABLE) or kind in CONSTANT_TYPES) and hasattr(value, name):
        return _of_immutable(value, name)
    is_builtin = value is None or isinstance(value, _IMMUTABLE) or kind in (list, tuple, dict)
    if is_builtin and not hasattr(kind, name):
        return MISSING
    raise Unsupported(f"the attribute {name!r} of {describe(value)}")


def _or_cached(w: Walker, owner: Any, name: str, found: Any) -> Any:
    """The first use of a `cached_property` stores its value."""
    kind = real_type(owner)
    cached = class_attribute(kind, name)
    if found is not MISSING or type(cached) is not functools.cached_property:
        return found
    getter = w.outside.read(cached.func, Attribute(in_class(w, kind, name), "func"))
    storing.set_plainly(w, owner, name, value := w.call(getter, (owner,), {}))
    return value


def _of_numeric(w: Walker, value: Any, name: str) -> Any:
    memmaps.check_attribute(value, name)
    kind = real_type(value)
    if not (hasattr(kind, name) or (isinstance(value, arrays.Encoded) and value.has_field(name))):
        return MISSING
    if kind in (bool, int, float, complex) and is_constant(value):
        return _of_immutable(value, name)
    if kind in (int, float, complex) and name in _NUMBER_METHODS:
        return method(_NUMBER_METHODS[name], value)
    if name == "flat" and isinstance(value, arrays.Array) and not w.dialect:
        return iterators.flat(w, value)
    return conversion.adopt(w.arrays.attribute(value, name))


def _of_immutable(value: Any, name: str) -> Any:
    found = getattr(value, name)
    if isinstance(value, np.ufunc) or isinstance(found, type) or not callable(found):
        return conversion.adopt(found)

    def call(w: Walker, *args: Any, **kwargs: Any) -> Any:
        if name == "format":
            return exporting.defer(w, _format, value, args, Dict("dict", kwargs))
        if name == "join":
            return exporting.defer(w, found, iteration.collect(w, *args))
        return conversion.on_constants(w, found, args, kwargs)

    return Builtin(call)


def _format(text: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    return text.format(*args, **kwargs)


def _of_module(w: Walker, module: types.ModuleType, name: str) -> Any:
    names = vars(module)
    if module.__name__.partition(".")[0] in ("numpy", "scipy"):  # they import their parts lazily
        hasattr(module, name)
    if name not in names and (type(module) is not types.ModuleType or "__getattr__" in names):
        raise Unsupported(f"the attribute {name!r} of module {module.__name__}")
    holder = w.outside.namespace(names)
    return field(w, holder, name, functools.partial(w.outside.entry, holder, name))


def _as_dict(w: Walker, record: Any) -> Dict:
    fields: Any = real_type(record)
    return Dict("dict", dict(zip(fields._fields, contents.items_of(w, record), strict=True)))


def _replace(w: Walker, record: Any, /, **changes: Any) -> Any:
    fields = _as_dict(w, record).value
    if not changes.keys() <= fields.keys():
        w.builder.raises("unexpected field names")
    return retuple(
        record.value if isinstance(record, Outside) else record, (fields | changes).values()
    )


def _conjugate(w: Walker, number: Any) -> Any:
    if number.type is not complex:
        return number
    return scalar(integers.compute("conjugate", number.expr), complex)


def _is_integer(w: Walker, number: Any) -> Any:
    if real_type(number) is int:
        return True
    whole = integers.holds("equal", integers.compute("floor", number.expr), number.expr)
    return scalar(all_of(whole, integers.holds("isfinite", number.expr)), bool)


def _bit_length(w: Walker, number: Any) -> Any:
    if w.builder.is_fixed(number.expr):  # it often gives a length, or a number of stages
        return conversion.constant(w, number).bit_length()
    return integers.bit_length(w, number)


def _bit_count(w: Walker, number: Any) -> Any:
    size = Term(integers.magnitude(number.expr))
    return scalar(op.bitwise_count(size).to(INDEX).expr, int)


_NAMED_TUPLE_METHODS: dict[str, Callable[..., Any]] = {"_asdict": _as_dict, "_replace": _replace}
_NUMBER_METHODS: dict[str, Callable[..., Any]] = {
    "conjugate": _conjugate,
    "bit_length": _bit_length,
    "bit_count": _bit_count,
    "is_integer": _is_integer,
}
