"""Reading and setting attributes, without running any descriptor of the user's."""

from __future__ import annotations

import enum
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from tracer import arrays
from tracer.arrays import memmaps
from tracer.dialect import CONSTANT_TYPES, Size
from tracer.ir.expansions.terms import Term, op
from tracer.ir.expr import INDEX, all_of
from tracer.ir.records import record
from tracer.python import (
    branches,
    calls,
    classes,
    containers,
    integers,
    iteration,
    library,
    recipes,
    unions,
)
from tracer.python.objects import (
    FIELD,
    MISSING,
    Builtin,
    Dict,
    Function,
    Instance,
    Outside,
    Partial,
    Range,
    Union,
    Unread,
    describe,
    is_constant,
    is_named_tuple,
    method,
    real_type,
    retuple,
)
from tracer.python.outside import is_foreign
from tracer.python.walker import Walker
from tracer.trace import Attribute, Equals, Is, Item, Lacks, SameObject, Unsupported
from tracer.values import Traced, is_number, scalar

# Descriptors whose lookup runs no Python code.
_INERT = (types.FunctionType, staticmethod, classmethod, types.MemberDescriptorType, FIELD)
_NAMES = ("__name__", "__qualname__", "__module__")
_IMMUTABLE = (str, bytes, frozenset, np.dtype, np.finfo, np.iinfo, np.ufunc, slice)


@record(eq=False, repr=False)
class Super:
    after: type
    receiver: Any


def class_attribute(kind: type, name: str, after: type | None = None) -> Any:
    """What the class or its bases define, before any descriptor has had its say."""
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
    return next((vars(base)[name] for base in bases if name in vars(base)), MISSING)


def is_kernel(value: Any) -> bool:
    if class_attribute(type(value), "__accel_function__") is not MISSING:
        return True
    return "__accel_function__" in _own_attributes(value)


def _own_attributes(value: Any) -> Any:
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def get(w: Walker, value: Any, name: str) -> Any:
    if type(value) is Union:
        kinds = [real_type(v) for _, v in value.options if isinstance(v, Traced)]
        if len(kinds) == len(value.options) and all(callable(getattr(k, name, 0)) for k in kinds):
            return method(functools.partial(_call_on_each, name), value)
        return branches.for_each_type(w, lambda: get(w, unions.single(w, value), name))
    found = find(w, value, name)
    if found is MISSING:
        w.fail(AttributeError, f"{real_type(value).__name__!r} object has no attribute {name!r}")
    return found


def _call_on_each(name: str, w: Walker, value: Union, /, *args: Any, **kwargs: Any) -> Any:
    """A bound method could not cross the join of the Union's options, but its result can."""
    return branches.for_each_type(
        w, lambda: calls.call(w, get(w, unions.single(w, value), name), args, kwargs)
    )


def check_not_lazy(w: Walker, value: Any) -> None:
    """For questions about a value's class."""
    if w.outside.lazy and w.outside.lazy.is_lazy(value) is not False:
        raise Unsupported("a question about the class of a Dask array")


def class_of(w: Walker, value: Any) -> type:
    """What `type(value)` gives the user."""
    check_not_lazy(w, value)
    if type(value) is Size:
        raise Unsupported("the class of a tensor's shape")
    kind, *others = memmaps.possible_types(value) or (real_type(value),)
    if others:
        raise Unsupported("the class of an array that may or may not be a memmap")
    return kind


def find(w: Walker, value: Any, name: str) -> Any:
    """The attribute, or MISSING."""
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
        return _of_class(w, value, name)
    if isinstance(value, Super):
        return _bound(w, value.receiver, name, value.after)
    kind = real_type(value)
    if kind in (list, tuple) or containers.is_mapping(value):
        table = containers.LIST_METHODS if kind is list else containers.SEQUENCE_METHODS
        table = containers.DICT_METHODS if containers.is_mapping(value) else table
        if name in table:
            return method(table[name], value)
    elif is_named_tuple(kind) and name in _NAMED_TUPLE_METHODS:
        return method(_NAMED_TUPLE_METHODS[name], value)
    elif isinstance(value, Outside):
        return _of_outside(w, value, name)
    elif isinstance(value, Instance):
        own = unions.single(w, value.value)
        is_own = name in own and not isinstance(class_attribute(kind, name), property)
        return own[name] if is_own else _bound(w, value, name)
    elif isinstance(value, tuple):
        return value[kind._fields.index(name)] if name in kind._fields else _bound(w, value, name)  # type: ignore[attr-defined]
    elif isinstance(value, Range) and name in ("start", "stop", "step"):
        return getattr(value, name)
    elif isinstance(value, Function):
        return _of_outside(w, Outside(value.value, value.source, False), name)
    elif isinstance(value, enum.Enum) and name in ("name", "value"):
        return w.outside.attribute(Outside(value, w.outside.pin(value), False), f"_{name}_")
    elif (isinstance(value, _IMMUTABLE) or kind in CONSTANT_TYPES) and hasattr(value, name):
        return _of_immutable(value, name)
    is_builtin = value is None or isinstance(value, _IMMUTABLE) or kind in (list, tuple, dict)
    if is_builtin and not hasattr(kind, name):
        return MISSING
    raise Unsupported(f"the attribute {name!r} of {describe(value)}")


def _of_numeric(w: Walker, value: Any, name: str) -> Any:
    memmaps.check_attribute(value, name)
    kind = real_type(value)
    if not hasattr(kind, name):
        return MISSING
    if kind in (bool, int, float, complex) and is_constant(value):
        return _of_immutable(value, name)
    if kind in (int, float, complex) and name in _NUMBER_METHODS:
        return method(_NUMBER_METHODS[name], value)
    if name == "flat" and isinstance(value, arrays.Array) and not w.dialect:
        return iteration.flat(w, value)
    return library.adopt(w.arrays.attribute(value, name))


def _of_immutable(value: Any, name: str) -> Any:
    found = getattr(value, name)
    if isinstance(value, np.ufunc) or isinstance(found, type) or not callable(found):
        return library.adopt(found)

    def call(w: Walker, *args: Any, **kwargs: Any) -> Any:
        if name == "format":
            return recipes.defer(w, _format, value, args, Dict("dict", kwargs))
        if name == "join":
            return recipes.defer(w, found, containers.collect(w, *args))
        return calls.on_constants(w, found, args, kwargs)

    return Builtin(call)


def _format(text: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    return text.format(*args, **kwargs)


def _of_module(w: Walker, module: types.ModuleType, name: str) -> Any:
    names = vars(module)
    if name in names:
        return w.outside.read(names[name], Item(w.outside.pin(names), name), False, name)
    if module.__name__.partition(".")[0] in ("numpy", "scipy"):  # they import their parts lazily
        if hasattr(module, name) and name in names:
            return _of_module(w, module, name)
    elif type(module) is types.ModuleType and "__getattr__" not in names:
        w.outside.guard(Lacks, w.outside.pin(names), name)
        return MISSING
    raise Unsupported(f"the attribute {name!r} of module {module.__name__}")


def _is_inert(found: Any) -> bool:
    if isinstance(found, classmethod | staticmethod):
        return _is_inert(found.__func__)
    if class_attribute(type(found), "__get__") is MISSING:
        return True
    return type(found) in _INERT or is_kernel(found)


def _of_class(w: Walker, kind: type, name: str) -> Any:
    if name in _NAMES or kind.__module__ in ("numpy", "builtins"):
        if classes.can_change(kind) and name in _NAMES:
            w.outside.guard(Equals, Attribute(w.outside.pin(kind), name), getattr(kind, name))
        return library.adopt(getattr(kind, name, MISSING))
    is_member = isinstance(kind, enum.EnumMeta) and name in kind.__members__
    found = class_attribute(kind, name)
    if not is_member and (found is MISSING or not _is_inert(found)):
        raise Unsupported(f"the attribute {name!r} of class {kind.__name__}")
    return w.outside.attribute(Outside(kind, w.outside.pin(kind), False), name)


def _bound(w: Walker, receiver: Any, name: str, after: type | None = None) -> Any:
    """An attribute that comes from the receiver's class."""
    kind = real_type(receiver)
    found = class_attribute(kind, name, after)
    if found is MISSING and class_attribute(kind, "__getattr__") is MISSING:
        w.outside.holds(w.outside.pin(kind), lambda k: class_attribute(k, name, after) is MISSING)
        return MISSING
    if found is object.__init__:
        return Builtin(lambda w: None)
    if after:
        w.outside.watch(kind)
        order = kind.__mro__[kind.__mro__.index(after) + 1 :]
        if order and name not in vars(order[0]):
            w.outside.holds(w.outside.pin(kind), lambda k: class_attribute(k, name, after) is found)
        kind = next(base for base in kind.__mro__ if vars(base).get(name) is found)
    if type(found) is property and found.fget:
        w.outside.guard(Is, Attribute(w.outside.pin(kind), name), found)
        return calls.call(w, w.outside.read(found.fget, w.outside.pin(found.fget)), (receiver,), {})
    if type(found) is types.MemberDescriptorType:
        return MISSING
    value = _of_class(w, kind, name)
    binds = type(found) is types.FunctionType or is_kernel(found)
    return Partial(value, (receiver,), {}) if binds else value


def _of_outside(w: Walker, base: Outside, name: str) -> Any:
    real, kind = base.value, type(base.value)
    lookup = class_attribute(kind, "__getattribute__")
    if type(lookup) is not types.WrapperDescriptorType:
        raise Unsupported(f"{kind.__name__} has its own way to look up attributes")
    found, is_own = class_attribute(kind, name), name in _own_attributes(real)
    if type(found) is property and not is_foreign(found.fget):
        return _bound(w, base, name)
    if is_own and type(found) is functools.cached_property:
        return w.outside.read(
            vars(real)[name], Item(Attribute(base.source, "__dict__"), name), True
        )
    if found is MISSING and not is_own:
        if class_attribute(kind, "__getattr__") is MISSING:
            w.outside.holds(base.source, lambda other: not hasattr(other, name))
            return MISSING
    elif (
        found is MISSING or _is_inert(found) or (kind is types.FunctionType and name == "__name__")
    ):
        is_data = is_own or type(found) in (types.MemberDescriptorType, FIELD)
        if type(found) is not types.MemberDescriptorType or hasattr(real, name):
            varying = (base.varying or not isinstance(real, tuple)) if is_data else False
            return _with_receiver(w, w.outside.attribute(base, name, varying), base)
    raise Unsupported(f"{kind.__name__}.{name} cannot be traced")


def _with_receiver(w: Walker, found: Any, base: Outside) -> Any:
    """Let an object's own method reach it by the path that is guarded already."""
    receiver = found.args[0] if isinstance(found, Partial) and found.args else None
    if not (isinstance(receiver, Unread) and receiver.value is base.value):
        return found
    w.outside.guard(SameObject, base.source, receiver.source, True)
    return Partial(found.function, (base,), {}, found.type, found.source)


def special_method(w: Walker, value: Any, name: str) -> Any:
    """A method such as `__call__`, if the value's class defines it in Python; else None."""
    if not isinstance(value, Outside | Instance | tuple):
        return None
    w.outside.watch(real_type(value))
    found = class_attribute(real_type(value), name)
    is_walkable = type(found) is types.FunctionType or (found is not MISSING and is_kernel(found))
    return _bound(w, value, name) if is_walkable else None


def call_special(w: Walker, value: Any, name: str, *args: Any) -> Any:
    if not (found := special_method(w, value, name)):
        raise Unsupported(f"{name} on {describe(value)}")
    return calls.call(w, found, args, {})


def assign(w: Walker, target: Any, name: str, value: Any) -> None:
    if isinstance(target, Traced):
        branches.for_each_type(
            w, lambda: w.arrays.set_attribute(target, name, library.plain(w, value))
        )
        return
    if not isinstance(target, Instance):
        raise Unsupported(f"setting the attribute {name!r} of an object from outside the function")
    found = class_attribute(target.type, name)
    has_room = target.type.__dictoffset__ or type(found) is types.MemberDescriptorType
    is_plain = type(class_attribute(target.type, "__setattr__")) is types.WrapperDescriptorType
    if not (has_room and is_plain and _is_inert(found)):
        raise Unsupported(f"setting {target.type.__name__}.{name}")
    w.trail.assign(target, unions.single(w, target.value) | {name: value})


def is_plain_field(owner: Any, name: str) -> bool:
    """Whether setting an attribute to the object that it already holds does nothing."""
    if not isinstance(owner, Outside):
        return False
    kind = type(owner.value)
    if type(class_attribute(kind, "__setattr__")) is not types.WrapperDescriptorType:
        return False
    found = class_attribute(kind, name)
    is_own = name in _own_attributes(owner.value) and _is_inert(found)
    return is_own or type(found) is types.MemberDescriptorType


def _as_dict(w: Walker, record: Any) -> Dict:
    fields: Any = real_type(record)
    return Dict("dict", dict(zip(fields._fields, containers.items_of(w, record), strict=True)))


def _replace(w: Walker, record: Any, /, **changes: Any) -> Any:
    fields = _as_dict(w, record).value
    if not changes.keys() <= fields.keys():
        w.builder.raises("unexpected field names")
    return retuple(
        record.value if isinstance(record, Outside) else record, (fields | changes).values()
    )


def _conjugate(w: Walker, number: Any) -> Any:
    return (
        scalar(integers.compute("conjugate", number.expr), complex)
        if number.type is complex
        else number
    )


def _is_integer(w: Walker, number: Any) -> Any:
    if real_type(number) is int:
        return True
    whole = integers.holds("equal", integers.compute("floor", number.expr), number.expr)
    return scalar(all_of(whole, integers.holds("isfinite", number.expr)), bool)


def _bit_length(w: Walker, number: Any) -> Any:
    if w.builder.is_fixed(number.expr):  # it often gives a length, or a number of stages
        return library.constant(w, number).bit_length()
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
