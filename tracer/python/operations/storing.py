"""Setting attributes, globals, cells and the entries of dicts from outside."""

from __future__ import annotations

import operator
import threading
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tracer.arrays import Array
from tracer.arrays.values.layout import is_contiguous
from tracer.arrays.values.scalars import Traced
from tracer.ir.expr import FALSE
from tracer.ir.index import AXES
from tracer.ir.program import Allocate
from tracer.python.containers import conversion
from tracer.python.control import boxing, branches, unions, value_objects
from tracer.python.operations import crowds, lookup
from tracer.python.operations.lookup import class_attribute, is_inert, own_attributes
from tracer.python.state import classes
from tracer.python.state.changes import Holder, Store
from tracer.python.state.objects import (
    MISSING,
    Boxed,
    Builtin,
    Closure,
    Generator,
    Indexed,
    Instance,
    Member,
    Outside,
    Partial,
    Product,
    Stream,
    describe,
    real_type,
)
from tracer.python.state.outside import is_foreign
from tracer.python.state.scopes import Function
from tracer.python.state.walker import Walker
from tracer.traces.guards import HasType, Is
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Attribute

# Their `__setattr__` does nothing but the usual.
_PLAIN = (
    object,
    BaseException,
    types.SimpleNamespace,
    types.FunctionType,
    types.ModuleType,
    threading.local,
)
# The libraries whose objects are only their fields. `random.gauss` keeps its second number in one.
_NAMESPACES = ("types", "argparse", "_thread", "builtins", "random")
_HOOKS = ("__setattr__", "__delattr__")
_ONLY_WHILE_WALKING = Builtin | Closure | Generator | Indexed | Product | Stream


def set_attribute(w: Walker, target: Any, name: str, value: Any) -> None:
    """`target.name = value`."""

    def operation(owner: Any) -> None:
        if type(owner) is Array and name == "shape":
            _reshape_in_place(w, owner, conversion.plain(w, value))
        elif isinstance(owner, Traced):
            w.arrays.set_attribute(owner, name, conversion.plain(w, value))
        elif isinstance(owner, type):
            _in_class(w, owner, name, value)
        elif _is_plain(hook := class_attribute(real_type(owner), "__setattr__")):
            set_plainly(w, owner, name, value)
        elif classes.is_generated(hook):  # of a frozen dataclass
            raise Unsupported(f"setting the attribute {name!r} of {describe(owner)}")
        else:
            lookup.call_special(w, owner, "__setattr__", name, value)

    branches.for_each_option(w, target, operation)


def _reshape_in_place(w: Walker, array: Array, shape: Any) -> None:
    """Every name for the array has this one Array, provided that no other path can know of it."""
    builder, effects = w.builder, w.builder.effects
    is_given = array.func in effects.inputs and array.whole is not FALSE
    is_here = builder.frame.certain or any(
        isinstance(s, Allocate) and s.func is array.func for s in builder.frame.statements
    )
    is_kept = effects.is_in_a_slot(array.func) or any(
        e.array is array for e in w.collected.values()
    )
    is_deprecated = np.lib.NumpyVersion(np.__version__) >= "2.5.0.dev0"
    is_ndarray = not (w.dialect or w.outside.lazy or builder.has_memmaps)
    if is_given or is_kept or is_deprecated or w.arrivals or not (is_here and is_ndarray):
        raise Unsupported("setting the shape of an array that others may refer to")
    if not is_contiguous(array):
        raise Unsupported("setting the shape of an array that is not contiguous")
    view = w.arrays.call(np.reshape, (array.remap(array.extents, AXES[: array.ndim]), shape), {})
    vars(array).clear()
    vars(array).update(vars(view))


def _is_plain(hook: Any) -> bool:
    return type(hook) is types.WrapperDescriptorType and hook.__objclass__ in _PLAIN


def set_plainly(w: Walker, owner: Any, name: str, value: Any) -> None:
    """`object.__setattr__(owner, name, value)`."""
    kind = real_type(owner)
    native = (
        vars(base).get("__setattr__") for base in kind.__mro__ if not classes.can_change(base)
    )
    if type(name) is not str or not _is_plain(next(filter(None, native))):
        raise Unsupported(f"setting an attribute of {describe(owner)}")
    found = class_attribute(kind, name)
    w.outside.watch(kind)
    is_slot = type(found) is types.MemberDescriptorType and classes.can_change(found.__objclass__)
    if not is_slot and class_attribute(type(found), "__set__") is not MISSING:
        return _through_descriptor(w, owner, name, found, value)
    has_room = is_slot or kind.__dictoffset__ or kind is threading.local
    if not has_room or hasattr(type(found), "__delete__") != is_slot:
        raise Unsupported(f"setting {kind.__name__}.{name}")
    value_objects.check_can_change(w, owner)
    if isinstance(owner, Member):
        return crowds.assign(w, owner, name, value)
    if isinstance(owner, Boxed):
        return w.arenas.store(owner, name, value)  # type: ignore[no-any-return]
    if isinstance(owner, Instance):
        links = (v for _, v in unions.options(w, value) if type(v) is Instance and v.type is kind)
        if any(links) and (w.loops or w.is_recursing):  # a chain or a tree, of any size
            boxing.ask_for(w, [kind])
        return w.trail.assign(owner, unions.single(w, owner.value) | {name: value})
    _check_can_leave(value)
    if type(owner) is types.ModuleType:
        holder = w.outside.namespace(vars(owner))
        original = partial(w.outside.entry, holder, name)
        return w.changes.write(
            holder, name, value, original, Store(operator.setitem, holder.source)
        )
    if isinstance(owner, Function):
        owner = Outside(owner.value, owner.source, False)
    if type(owner) is not Outside or (is_foreign(kind) and kind.__module__ not in _NAMESPACES):
        raise Unsupported(f"setting the attribute {name!r} of {describe(owner)}", Why.OUTSIDE_WRITE)
    if found is not MISSING and not is_slot:  # a property could take its place
        w.outside.guard(HasType, lookup.in_class(w, kind, name), type(found))
    setter: Callable[..., None] = setattr
    if not _is_plain(class_attribute(kind, "__setattr__")):
        setter = object.__setattr__
    if name in w.changes.class_keys:
        raise Unsupported(f"setting {name!r} on both a class and an object", Why.OUTSIDE_WRITE)
    original = partial(lookup.original_attribute, w, owner, name)
    w.changes.write(
        lookup.holder_of(owner, name), name, value, original, Store(setter, owner.source)
    )
    return None


def delete_attribute(w: Walker, target: Any, name: str) -> None:
    """`del target.name`, for an attribute that only the object can have."""

    def operation(owner: Any) -> None:
        kind = real_type(owner)
        found = class_attribute(kind, name)
        is_usual = all(_is_plain(class_attribute(kind, hook)) for hook in _HOOKS)
        is_own = found is MISSING or type(found) is types.MemberDescriptorType
        if not (is_usual and is_own and boxing.is_plain(kind)) or isinstance(owner, Member):
            raise Unsupported(f"deleting the attribute {name!r} of {describe(owner)}")
        w.call(getattr, (owner, name), {})  # which fails if it is not there
        value_objects.check_can_change(w, owner)
        if isinstance(owner, Boxed):
            w.arenas.delete(owner, name)
        elif isinstance(owner, Instance):
            kept = unions.single(w, owner.value).items()
            w.trail.assign(owner, {key: value for key, value in kept if key != name})
        else:
            set_plainly(w, owner, name, MISSING)

    branches.for_each_option(w, target, operation)


def _through_descriptor(w: Walker, owner: Any, name: str, found: Any, value: Any) -> None:
    kind = real_type(owner)
    if type(found) is property and type(found.fset) is types.FunctionType:
        w.outside.guard(Is, Attribute(w.outside.keep(kind), name), found)
        w.call(w.outside.read(found.fset, w.outside.keep(found.fset)), (owner, value), {})
    elif descriptor := lookup.users_descriptor(w, kind, name, "__set__"):
        lookup.call_special(w, descriptor, "__set__", owner, value)
    else:
        raise Unsupported(f"setting {kind.__name__}.{name}")


def _in_class(w: Walker, kind: type, name: str, value: Any) -> None:
    """Only data that it has already: anything else would change how its attributes are found."""
    is_plain = class_attribute(type(kind), "__setattr__") is type.__setattr__
    old = vars(kind).get(name, MISSING)
    is_data = not any(hasattr(t, "__get__") for t in (type(old), real_type(value)))
    if (
        not (is_plain and is_data and classes.can_change(kind))
        or old is MISSING
        or name[:2] == "__"
    ):
        raise Unsupported(f"setting the attribute {name!r} of a class", Why.OUTSIDE_WRITE)
    if any(
        key == name and not isinstance(f.holder.value, type)
        for (_, key), f in w.changes.fields.items()
    ):
        raise Unsupported(f"setting {name!r} on both an object and a class", Why.OUTSIDE_WRITE)
    _check_can_leave(value)
    w.outside.watch(kind)
    source = w.outside.keep(kind)
    original = partial(w.outside.attribute, Outside(kind, source, False), name)
    w.changes.write(Holder(kind, source), name, value, original, Store(setattr, source))


def set_free_name(w: Walker, name: str, value: Any) -> None:
    """A name that is declared `global`, or is `nonlocal` in a function from outside."""
    _check_can_leave(value)
    home, is_global = w.scope.call.home, name in w.scope.declared_global
    holder, key, original = w.outside.free_place(home, name, is_global=is_global)
    setter = operator.setitem if isinstance(holder.value, dict) else setattr
    try:
        w.changes.write(holder, key, value, original, Store(setter, holder.source))
    except (KeyError, ValueError):
        raise Unsupported(f"the name {name!r} may not be defined") from None


def set_entry(w: Walker, mapping: Outside, key: Any, value: Any) -> None:
    """For a key that the dict has already. Its other entries are left alone."""
    _check_can_leave(value)
    w.outside.has_key(mapping, key)
    original = partial(w.outside.original_item, mapping, key)
    store = Store(operator.setitem, mapping.source)
    w.changes.write(Holder.of_dict(mapping), key, value, original, store)


def _check_can_leave(value: Any) -> None:
    """The exit would refuse it too, but then the break would not be here."""
    if isinstance(value, _ONLY_WHILE_WALKING) or (isinstance(value, Partial) and not value.source):
        raise Unsupported(f"storing {describe(value)} outside the function", Why.OUTSIDE_WRITE)


def is_plain_field(owner: Any, name: str) -> bool:
    """Whether setting an attribute to the object that it already holds does nothing."""
    if not isinstance(owner, Outside):
        return False
    kind = type(owner.value)
    if type(class_attribute(kind, "__setattr__")) is not types.WrapperDescriptorType:
        return False
    found = class_attribute(kind, name)
    is_own = name in own_attributes(owner.value) and is_inert(found)
    return is_own or type(found) is types.MemberDescriptorType
