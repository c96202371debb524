"""Finding an attribute on an object or its class, without running any descriptor of the user's."""

from __future__ import annotations

import enum
import functools
import threading
import types
from typing import Any

from tracer.python.containers import codecs, conversion, outside_items, stored
from tracer.python.state import classes
from tracer.python.state.changes import Holder, Original, may_be_missing
from tracer.python.state.objects import (
    FIELD,
    MISSING,
    Builtin,
    Members,
    Object,
    Outside,
    Partial,
    Unread,
    describe,
    real_type,
)
from tracer.python.state.outside import is_foreign
from tracer.python.state.stored import Stored
from tracer.python.state.walker import Ambiguous, Walker
from tracer.traces.guards import (
    Equals,
    Is,
    Lacks,
    SameObject,
    definer,
    is_defined_by,
    lacks_attribute,
)
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Attribute, Item, Source

# Descriptors whose lookup runs no Python code.
_INERT = (types.FunctionType, staticmethod, classmethod, types.MemberDescriptorType, FIELD)


_NAMES = ("__name__", "__qualname__", "__module__")


def class_attribute(kind: type, name: str, after: type | None = None) -> Any:
    """What the class or its bases define, before any descriptor has had its say."""
    base = definer(kind, name, after)
    return MISSING if base is None else vars(base)[name]


def is_kernel(value: Any) -> bool:
    if class_attribute(type(value), "__accel_function__") is not MISSING:
        return True
    return "__accel_function__" in own_attributes(value)


def own_attributes(value: Any) -> Any:
    if type(value) is threading.local:
        return vars(value)
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def is_inert(found: Any) -> bool:
    if isinstance(found, classmethod | staticmethod):
        return is_inert(found.__func__)
    if class_attribute(type(found), "__get__") is MISSING:
        return True
    return type(found) in _INERT or is_kernel(found)


def of_class(w: Walker, kind: type, name: str) -> Any:
    if name in _NAMES or kind.__module__ in ("numpy", "builtins"):
        if classes.can_change(kind) and name in _NAMES:
            w.outside.guard(Equals, Attribute(w.outside.keep(kind), name), getattr(kind, name))
        return conversion.adopt(getattr(kind, name, MISSING))
    is_member = isinstance(kind, enum.EnumMeta) and name in kind.__members__
    found = class_attribute(kind, name)
    if not is_member and (found is MISSING or not is_inert(found)):
        raise Unsupported(f"the attribute {name!r} of class {kind.__name__}")
    original = functools.partial(
        w.outside.attribute, Outside(kind, w.outside.keep(kind), False), name
    )
    return original(False) if is_member else _in_defining_class(w, kind, name, original)


def _in_defining_class(w: Walker, kind: type, name: str, original: Original) -> Any:
    base = definer(kind, name)
    if name in w.changes.class_keys:
        w.outside.watch(kind)
    return field(w, Holder(base, w.outside.keep(base)), name, original)


def in_class(w: Walker, kind: type, name: str) -> Source:
    """Where `class_attribute` is found."""
    w.outside.watch(kind)
    return Item(Attribute(w.outside.keep(definer(kind, name)), "__dict__"), name)


def field(w: Walker, holder: Holder, name: str, original: Original) -> Any:
    """An attribute as the walked code has left it, or MISSING."""
    found = w.changes.read(holder, name, original)
    if may_be_missing(found):
        raise Ambiguous(w.changes.fields[id(holder.value), name].value)
    return found


def is_computed(found: Any) -> bool:
    """Whether this attribute of a class comes before one of the object's own."""
    has_setter = any(hasattr(type(found), name) for name in ("__set__", "__delete__"))
    return has_setter and type(found) not in (types.MemberDescriptorType, FIELD)


def users_descriptor(w: Walker, kind: type, name: str, method: str) -> Any:
    """The class's attribute, if it has this method of a descriptor, and that is the user's."""
    found = class_attribute(kind, name)
    hook = class_attribute(type(found), method)
    if type(hook) is not types.FunctionType or is_foreign(hook) or is_kernel(found):
        return None
    return w.outside.read(found, in_class(w, kind, name))


def bind_method(w: Walker, receiver: Any, name: str, after: type | None = None) -> Any:
    """An attribute that comes from the receiver's class."""
    is_class = bool(after) and isinstance(receiver, type)  # as in a class method
    kind = own_kind = receiver if is_class else real_type(receiver)
    found = class_attribute(kind, name, after)
    if found is MISSING and (fallback := not after and special_method(w, receiver, "__getattr__")):
        return w.call(fallback, (name,), {})
    if found is MISSING and class_attribute(kind, "__getattr__") is MISSING:
        w.outside.holds(w.outside.keep(kind), functools.partial(is_defined_by, None, name, after))
        return MISSING
    if found is object.__init__:
        return Builtin(lambda w: None)
    if (
        name == "__init__"
        and issubclass(kind, BaseException)
        and type(found) is type(object.__init__)
    ):
        return Builtin(lambda w, *args: w.trail.assign(receiver, receiver.value | {"args": args}))
    if found is object.__setattr__:
        return Partial(found, (receiver,), {}, types.MethodWrapperType)
    if descriptor := not after and users_descriptor(w, kind, name, "__get__"):
        return call_special(w, descriptor, "__get__", receiver, kind)
    if after:
        w.outside.watch(kind)
        order = kind.__mro__[kind.__mro__.index(after) + 1 :]
        if order and name not in vars(order[0]):
            base = definer(kind, name, after)
            w.outside.holds(
                w.outside.keep(kind), functools.partial(is_defined_by, base, name, after)
            )
        kind = next(base for base in kind.__mro__ if vars(base).get(name) is found)
    if type(found) is classmethod and after:
        function = w.outside.read(found.__func__, Attribute(in_class(w, kind, name), "__func__"))
        return Partial(function, (own_kind,), {})
    if is_class:
        return of_class(w, kind, name)
    if type(found) is property and found.fget:
        w.outside.guard(Is, Attribute(w.outside.keep(kind), name), found)
        return w.call(w.outside.read(found.fget, w.outside.keep(found.fget)), (receiver,), {})
    if type(found) in (types.MemberDescriptorType, functools.cached_property):
        return MISSING
    value = of_class(w, kind, name)
    binds = type(found) is types.FunctionType or is_kernel(found)
    return Partial(value, (receiver,), {}) if binds else value


def holder_of(base: Outside, name: str) -> Holder:
    """Several objects may share one dict of attributes, so it is that which holds them."""
    kind = type(base.value)
    if not kind.__dictoffset__ or type(class_attribute(kind, name)) is types.MemberDescriptorType:
        return Holder(base.value, base.source)
    return Holder(own_attributes(base.value), Attribute(base.source, "__dict__"))


def of_outside(w: Walker, base: Outside, name: str) -> Any:
    kind = type(base.value)
    lookup = class_attribute(kind, "__getattribute__")
    if type(lookup) is not types.WrapperDescriptorType:
        raise Unsupported(f"{kind.__name__} has its own way to look up attributes")
    found = class_attribute(kind, name)
    if type(found) is property and not is_foreign(found.fget):
        return bind_method(w, base, name)
    if is_computed(found) and users_descriptor(w, kind, name, "__get__"):
        return bind_method(w, base, name)
    holder = holder_of(base, name)

    def unless_set(varying: bool) -> Any:
        original = functools.partial(original_attribute, w, base, name)
        has_no_default = type(found) in (types.MemberDescriptorType, functools.cached_property)
        if found is MISSING or has_no_default:
            return original(varying)
        is_own = name in own_attributes(base.value)
        if name in w.changes.class_keys and kind.__dictoffset__:
            w.outside.has_key(Outside(holder.value, holder.source, False), name)
        return original(varying) if is_own else _in_defining_class(w, kind, name, original)

    value = field(w, holder, name, unless_set)
    if (
        value is MISSING
        and found is MISSING
        and (fallback := special_method(w, base, "__getattr__"))
    ):
        return w.call(fallback, (name,), {})
    return value


def original_attribute(w: Walker, base: Outside, name: str, will_vary: bool) -> Any:
    """As it was when the call began, or MISSING."""
    real, kind = base.value, type(base.value)
    found, is_own = class_attribute(kind, name), name in own_attributes(real)
    if is_own and type(found) is functools.cached_property:
        return w.outside.read(
            vars(real)[name], Item(Attribute(base.source, "__dict__"), name), True
        )
    hook = class_attribute(kind, "__getattr__")
    has_hook = type(hook) is types.FunctionType and not is_foreign(hook)
    if has_hook and found is MISSING and kind.__dictoffset__:  # a guard must not run it
        names = Outside(own_attributes(real), Attribute(base.source, "__dict__"), True)
        w.outside.watch(kind)
        if not w.outside.has_key(names, name):
            return MISSING
        return w.outside.original_item(names, name, True)
    if type(found) is functools.cached_property and kind.__dictoffset__:
        w.outside.guard(Lacks, Attribute(base.source, "__dict__"), name)
        return MISSING
    if found is MISSING and not is_own:
        if class_attribute(kind, "__getattr__") is MISSING:
            w.outside.holds(base.source, functools.partial(lacks_attribute, name))
            return MISSING
    elif found is MISSING or is_inert(found) or (kind is types.FunctionType and name == "__name__"):
        is_data = is_own or type(found) in (types.MemberDescriptorType, FIELD)
        if type(found) is not types.MemberDescriptorType or hasattr(real, name):
            varying = (base.varying or not isinstance(real, tuple)) if is_data else False
            return _with_receiver(w, w.outside.attribute(base, name, varying or will_vary), base)
    raise Unsupported(f"{kind.__name__}.{name} cannot be traced", Why.CALL)


def _with_receiver(w: Walker, found: Any, base: Outside) -> Any:
    """Let an object's own method reach it by the path that is guarded already."""
    receiver = found.args[0] if isinstance(found, Partial) and found.args else None
    if not (isinstance(receiver, Unread) and receiver.value is base.value):
        return found
    w.outside.guard(SameObject, base.source, receiver.source, True)
    return Partial(found.function, (base,), {}, found.type, found.source)


def special_method(w: Walker, value: Any, name: str) -> Any:
    """A method such as `__call__`, if the value's class defines it in Python; else None."""
    outside_items.before_using(w, value, name)
    if isinstance(value, Stored):
        return stored.method(value, name)
    if type(value) is Members:
        codecs.move_to_memory(w, value.origin, value.items)
    if not isinstance(value, Object | tuple):
        return None
    w.outside.watch(real_type(value))
    found = class_attribute(real_type(value), name)
    is_walkable = type(found) is types.FunctionType or (found is not MISSING and is_kernel(found))
    return bind_method(w, value, name) if is_walkable else None


def call_special(w: Walker, value: Any, name: str, *args: Any) -> Any:
    if not (found := special_method(w, value, name)):
        raise Unsupported(f"{name} on {describe(value)}")
    return w.call(found, args, {})
