"""Reading the world outside a function, with a guard along the whole path to each value."""

from __future__ import annotations

import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tracer import arrays
from tracer.arrays.values.array import Form
from tracer.arrays.values.encoded import is_encoded
from tracer.arrays.values.inputs import is_supported
from tracer.arrays.values.scalars import input_scalar
from tracer.building.builder import Builder
from tracer.python.state import classes
from tracer.python.state.changes import Changes, Holder, Original
from tracer.python.state.objects import (
    MISSING,
    Outside,
    Partial,
    Range,
    Unread,
    describe,
    is_constant,
)
from tracer.python.state.scopes import Function
from tracer.traces.dialect import CONSTANT_TYPES, Dialect, Lazy, Recogniser
from tracer.traces.guards import (
    Equals,
    Gives,
    Guard,
    HasKeys,
    HasLength,
    HasType,
    Holds,
    Is,
    Lacks,
    SameObject,
    has_key,
    has_these_keys,
    is_on_file,
    is_shorter,
)
from tracer.traces.refusals import Retry, Unsupported, Why
from tracer.traces.sources import (
    Argument,
    Attribute,
    CellContents,
    Item,
    KeptObject,
    Source,
    Viewed,
)
from tracer.traces.trace import Id

if TYPE_CHECKING:
    from tracer.arrays.lazy import WithLazyArrays

MAX_ITEMS = 256  # of a list or dict that is read whole: each costs a guard on every call

_MAY_BE_ENCODED = (np.ndarray, np.recarray, np.datetime64, np.timedelta64)
# What SciPy offers to code that is written for the array API.
_WORTH_WALKING = ("scipy._lib._array_api", "scipy._lib.array_api_extra", "scipy._lib._sparse")
_FLAG_TYPES = (int, float, str, bytes, enum.Enum, np.generic)
_LIBRARY_CALLABLES = (
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    type(np.sum),
    type(np.mgrid),
    type(np.ogrid),
    type(np.r_),
    type(np.c_),
    type(np.s_),
)


class Observer:
    def __init__(
        self,
        builder: Builder,
        recognise: Recogniser | None,
        dialect: Dialect | None,
        changes: Changes,
    ) -> None:
        self._changes = changes
        self._builder = builder
        self._recognise = recognise
        self._dialect = dialect
        self.lazy: WithLazyArrays | None = None  # the operations, once the walk has met such arrays
        self._pins: dict[int, Source] = {}
        self._read: dict[Source, Any] = {}
        self.looks = 0  # how often the user's code has read a value that others can replace
        self.read_whole: set[Source] = set()  # lists and tuples
        self._guarded: set[object] = set()
        self._arrays: dict[int, tuple[Source, Any]] = {}

    def keep(self, value: object) -> Source:
        return self._pins.setdefault(id(value), KeptObject(value))

    def guard(self, kind: Callable[..., Guard], source: Any, *details: Any) -> None:
        """Add a guard, once."""
        key = (kind, source, details if kind in (Lacks, SameObject) else None)
        if key not in self._guarded:
            self._guarded.add(key)
            self._builder.guards.append(kind(source, *details))

    def holds(self, source: Source, test: Callable[[Any], bool]) -> None:
        self._builder.guards.append(Holds((source,), test))

    def watch(self, kind: type) -> None:
        """Guard against a class's getting other bases, or methods that it lacks now."""
        if classes.can_change(kind) and (key := ("class", id(kind))) not in self._guarded:
            self._guarded.add(key)
            self.guard(Is, Attribute(self.keep(kind), "__mro__"), kind.__mro__)
            for base in filter(classes.can_change, kind.__mro__):
                self.guard(HasLength, self.keep(vars(base)), len(vars(base)))

    def look(self, value: Any) -> Any:
        if type(value) is Unread:
            return self._admitted(value.value, value.source, value.varying, value.name)
        return value

    def read(self, value: Any, source: Source, varying: bool = False, name: str = "p") -> Any:
        """The traced value for an object, which `source` finds again in later calls."""
        self.looks += value is None or issubclass(type(value), _FLAG_TYPES)
        return self._admitted(value, source, varying, name)

    def look_again(self, source: Source) -> Any:
        return self._read[source]

    def _admitted(self, value: Any, source: Source, varying: bool, name: str) -> Any:
        if source not in self._read:
            self._read[source] = self._admit(value, source, varying, name)
        return self._read[source]

    def _admit(self, value: Any, source: Source, varying: bool, name: str) -> Any:
        kind = type(value)
        if hook := _hook_of(value):
            self.guard(HasType, source, kind)
            owner = type.__getattribute__(kind, "__name__")
            raise Unsupported(f"{owner} has operators of its own, such as {hook}")
        if kind in _MAY_BE_ENCODED and is_encoded(value.dtype):
            return self._encoded(value, source, name)
        if kind is np.ndarray or kind is np.memmap:
            if self._dialect:
                self.guard(HasType, source, kind)
                raise Unsupported(f"arrays of NumPy and of {self._dialect.name} together")
            return (self._array if kind is np.ndarray else self._memmap)(value, source, name)
        if kind in (int, float, complex) or _is_numpy_number(kind):
            fits = kind is not int or -(2**63) <= value < 2**64
            varying &= kind is not int or value < 2**63  # a larger one is most often a mask
            if fits and (varying or self._has_varied(source, repr(value))):
                return input_scalar(source, value, name)
            self.guard(Equals, source, value)
            return value
        if kind in (str, bytes) or issubclass(kind, np.dtype) or kind in CONSTANT_TYPES:
            self.guard(Equals, source, value)
            return value
        if self._dialect and self._dialect.knows(value):
            self.guard(Is, source, value)
            return value
        if kind is types.FunctionType and not _is_library(value):
            return self._function(value, source)
        if _stands_for_itself(value):
            self.guard(Is, source, value)
            return value
        self.guard(HasType, source, kind)
        if self._recognise and (dialect := self._recognise(value)):
            if isinstance(dialect, Lazy):
                return self._lazy_array(dialect, value, source, name)
            return self._foreign_array(dialect, value, source, name)
        outside = Outside(value, source, varying)
        if issubclass(kind, tuple):
            self.watch(kind)
        if kind is types.MethodType:
            receiver = Unread(value.__self__, Attribute(source, "__self__"), varying)
            return Partial(self.attribute(outside, "__func__"), (receiver,), {}, kind, source)
        if kind is functools.partial:
            function, args, named = (
                self.attribute(outside, n) for n in ("func", "args", "keywords")
            )
            return Partial(function, self.items(args), self.entries(named), kind, source)
        if kind in (range, slice):
            parts = [self.attribute(outside, part) for part in ("start", "stop", "step")]
            return Range(*parts) if kind is range else slice(*parts)
        return self._changes.admit(outside)

    def _array(self, value: np.ndarray[Any, Any], source: Source, name: str) -> Any:
        if id(value) in self._arrays:
            first, array = self._arrays[id(value)]
            self.guard(SameObject, first, source, True)
            return array
        try:
            array = arrays.input_array(source, value, name)
        except Unsupported:
            self.guard(HasType, source, np.ndarray)
            if is_supported(value.dtype):
                self.holds(source, functools.partial(_laid_out_as, _layout(value)))
            else:
                self.guard(Equals, Attribute(source, "dtype"), value.dtype)
            raise
        array.form = Form.NDARRAY if self._builder.has_memmaps else None
        self._arrays[id(value)] = source, array
        return array

    def _encoded(self, value: Any, source: Source, name: str) -> Any:
        from tracer.arrays import encodings  # few calls need it

        if id(value) in self._arrays:
            return self._array(value, source, name)
        self.guard(HasType, source, type(value))
        self.guard(Equals, Attribute(source, "dtype"), value.dtype)
        if self.lazy:
            raise Unsupported(f"the dtype {value.dtype} beside lazy arrays", Why.DTYPE)
        encoded = encodings.input_of(source, value, name)
        if isinstance(value, np.ndarray):
            self._arrays[id(value)] = source, encoded
        return encoded

    def _memmap(self, value: Any, source: Source, name: str) -> Any:
        self.guard(HasType, source, np.memmap)
        if not self._builder.has_memmaps:
            raise Retry("a memmap", has_memmaps=True)
        if id(value) in self._arrays:
            return self._array(value, source, name)
        form, plain = Form.ON_FILE if is_on_file(value) else None, np.asarray(value)
        self.holds(source, Gives(is_on_file, form is not None))
        array = self._array(plain, Viewed(source, np.asarray), name)
        array.form = form
        del self._arrays[id(plain)]
        self._arrays[id(value)] = source, array
        return array

    def _lazy_array(self, library: Lazy, value: Any, source: Source, name: str) -> Any:
        if self._dialect:
            raise Unsupported(f"lazy arrays and arrays of {self._dialect.name} together")
        if not self.lazy:
            raise Retry("a lazy array", lazy=library)
        if id(value) in self._arrays:
            return self._array(value, source, name)
        if reason := library.objection(value):
            self.holds(source, lambda other: library.objection(other) == reason)
            raise Unsupported(reason)
        array = arrays.input_array(Viewed(source, library.view), library.view(value), name)
        self._arrays[id(value)] = source, array
        return array

    def _foreign_array(self, dialect: Dialect, value: Any, source: Source, name: str) -> Any:
        if id(value) in self._arrays:
            return self._array(value, source, name)
        if dialect is self._dialect and (view := dialect.view(value)) is not None:
            array = arrays.input_array(Viewed(source, dialect.view), view, name)
            self._arrays[id(value)] = source, array
            return array
        self.holds(source, functools.partial(_is_claimed_by, self._recognise, dialect))
        if self._dialect is None:
            raise Retry(f"an array of {dialect.name}", dialect=dialect)
        if dialect is not self._dialect:
            raise Unsupported(f"arrays of {self._dialect.name} and of {dialect.name} together")
        self.holds(source, lambda other: dialect.view(other) is None)
        raise Unsupported(f"an array of {dialect.name} that only its own library can work on")

    def _function(self, value: types.FunctionType, source: Source) -> Function:
        if isinstance(source, KeptObject):
            pinned = True
        elif pinned := not (
            "<" in value.__code__.co_qualname or self._has_varied(source, Id(id(value)))
        ):
            self.guard(Is, source, value)
        else:
            self.guard(HasType, source, types.FunctionType)
            self.guard(Is, Attribute(source, "__globals__"), value.__globals__)
        source = self.keep(value) if pinned else source
        self.guard(Is, Attribute(source, "__code__"), value.__code__)
        return Function(value, source, pinned)

    def _has_varied(self, source: Source, value: object) -> bool:
        return self._builder.history.varies(lasting_key(source), value)

    def attribute(self, base: Outside, name: str, varying: bool | None = None) -> Any:
        """An attribute whose lookup runs none of the user's code."""
        varying = base.varying if varying is None else varying
        return self.read(getattr(base.value, name), Attribute(base.source, name), varying, name)

    def item(self, base: Outside, key: Any) -> Any:
        """An item that exists, of a dict, list or tuple."""
        original = functools.partial(self.original_item, base, key)
        if type(base.value) is not dict:
            return original(False)
        return self._changes.read(Holder.of_dict(base), key, original)

    def original_item(self, base: Outside, key: Any, varying: bool) -> Any:
        name = key if type(key) is str else "p"
        return self.read(base.value[key], Item(base.source, key), base.varying or varying, name)

    def length(self, base: Outside) -> int:
        self.looks += not isinstance(base.value, tuple)
        if type(base.value) in (list, tuple, dict):
            self.guard(HasLength, base.source, len(base.value))
        elif not isinstance(base.value, tuple):  # a named tuple's class fixes its length
            self.holds(base.source, functools.partial(_has_length, len(base.value)))
        return len(base.value)

    def items(self, base: Outside) -> tuple[Any, ...]:
        _limit_size(base)
        self.read_whole.add(base.source)
        return tuple(self.item(base, k) for k in range(self.length(base)))

    def keys(self, base: Outside) -> tuple[Any, ...]:
        _limit_size(base)
        keys = tuple(base.value)
        if not is_constant(keys):
            raise Unsupported("a dict whose keys are not constants")
        if type(base.value) is dict and not any(isinstance(k, tuple | frozenset) for k in keys):
            self.guard(HasKeys, base.source, keys)
        else:
            self.holds(base.source, functools.partial(has_these_keys, keys))
        return keys

    def members(self, base: Outside) -> frozenset[Any]:
        _limit_size(base)
        if not is_constant(tuple(base.value)):
            raise Unsupported("a set whose members are not constants")
        members = frozenset(base.value)
        self.looks += 1
        self.holds(base.source, members.__eq__)
        return members

    def entries(self, base: Outside) -> dict[Any, Any]:
        return {key: self.item(base, key) for key in self.keys(base)}

    def has_key(self, base: Outside, key: Any) -> bool:
        present = key in base.value
        self.looks += 1
        if type(base.value) is not dict:
            self.holds(base.source, Gives(functools.partial(has_key, key), present))
        elif present:
            self.guard(HasType, Item(base.source, key), type(base.value[key]))
        else:
            self.guard(Lacks, base.source, key)
        return present

    def namespace(self, names: dict[str, Any]) -> Holder:
        """A module's."""
        return Holder(names, self.keep(names))

    def entry(self, namespace: Holder, name: str, varying: bool) -> Any:
        """What a name in it was as the call began, or MISSING."""
        if name not in namespace.value:
            self.guard(Lacks, namespace.source, name)
            return MISSING
        return self.read(namespace.value[name], Item(namespace.source, name), varying, name)

    def free_name(self, function: Function, name: str, *, is_global: bool = False) -> Any:
        """A name that is not local. KeyError or ValueError if it has no value."""
        return self._changes.read(*self.free_place(function, name, is_global=is_global))

    def free_place(
        self, function: Function, name: str, *, is_global: bool
    ) -> tuple[Holder, str, Original]:
        real = function.value
        if name in real.__code__.co_freevars and not is_global:
            position = real.__code__.co_freevars.index(name)
            place = Item(Attribute(function.source, "__closure__"), position)
            cell = Holder(real.__closure__[position], place, function.pinned)
            return cell, "cell_contents", functools.partial(self._in_cell, cell, name)
        if type(real.__globals__) is not dict:
            raise Unsupported("globals that are not a plain dict")
        return self.namespace(real.__globals__), name, functools.partial(self._global, real, name)

    def _in_cell(self, cell: Holder, name: str, varying: bool) -> Any:
        source: Source = Attribute(cell.source, "cell_contents")
        if cell.is_fixed:
            source = self._pins.setdefault(id(cell.value), CellContents(cell.value))
        return self.read(cell.value.cell_contents, source, varying, name)

    def _global(self, function: Any, name: str, varying: bool) -> Any:
        found = self.entry(self.namespace(function.__globals__), name, varying)
        if found is MISSING:
            names = function.__builtins__
            return self.read(names[name], Item(self.keep(names), name), varying, name)
        return found

    def default(self, function: Function, name: str, from_end: int | None) -> Any:
        """A parameter's, or MISSING. `from_end` counts positional ones from the last, at 1."""
        real = function.value
        if from_end is None:
            source = Attribute(function.source, "__kwdefaults__")
            named = real.__kwdefaults__ or {}
            if name in named:
                return Unread(named[name], Item(source, name), False, name)
            self.holds(source, Gives(functools.partial(has_key, name), False))
            return MISSING
        source, defaults = Attribute(function.source, "__defaults__"), real.__defaults__ or ()
        if from_end > len(defaults):
            self.holds(source, functools.partial(is_shorter, from_end))
            return MISSING
        self.guard(HasType, source, tuple)
        self.guard(HasLength, source, len(defaults))
        return Unread(defaults[-from_end], Item(source, len(defaults) - from_end), False, name)


def is_foreign(function: Any) -> bool:
    """Whether a function or class belongs to a library whose Python code is not worth walking."""
    names = getattr(function, "__globals__", None)
    module = names.get("__name__") if isinstance(names, dict) else function.__module__
    package = str(module).partition(".")[0]
    if "array_api_compat" in str(module).split("."):  # other packages bundle it
        return True
    if package in ("numpy", "pandas", "scipy"):
        return not str(module).startswith(_WORTH_WALKING)
    if package not in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules.get(package), "__file__", None)  # the user's may have the same name
    return path is None or path.startswith(functools.__file__.removesuffix("functools.py"))


def _is_library(function: types.FunctionType) -> bool:
    module = str(function.__globals__.get("__name__"))
    is_known = module.startswith(("numpy", "copy", "dataclasses")) or "array_api_compat" in module
    return is_known and is_foreign(function)


def _is_numpy_number(kind: type) -> bool:
    if not issubclass(kind, np.number | np.bool_) or kind.__module__ != "numpy":
        return False
    return is_supported(np.dtype(kind))


def _stands_for_itself(value: Any) -> bool:
    if type(value) is types.BuiltinFunctionType:
        return isinstance(value.__self__, types.ModuleType | np.ufunc | type | None)
    if type(value).__module__ == "uarray":  # the transforms of `scipy.fft`
        return type(value).__name__ == "_Function"
    if issubclass(type(value), tuple | slice | np.generic):
        return isinstance(value, enum.Enum)
    return is_constant(value) or type(value) in (*_LIBRARY_CALLABLES, types.FunctionType)


def own_method(kind: type, is_wanted: Callable[[str], bool]) -> str | None:
    """The name of one of these special methods, if the user has written any for the class."""
    found = classes.python_methods(kind) if classes.can_change(kind) else ()
    return next(
        (name for name, method in found if is_wanted(name) and not is_foreign(method)), None
    )


def _hook_of(value: Any) -> str | None:
    """A method that would run if the walker so much as looked at the value."""
    kind = type(value)
    if name := own_method(type(kind), classes.ON_CLASSES.__contains__):
        return name
    if issubclass(kind, enum.Enum | type):  # these count as constants
        return own_method(kind, lambda name: name not in classes.HARMLESS)
    return own_method(kind, classes.ON_OBJECTS.__contains__)


def lasting_key(source: Source) -> object:
    """Equal for the same place in every trace, which Sources themselves are not."""
    match source:
        case Attribute(base, name):
            return lasting_key(base), ".", name
        case Item(base, key):
            return lasting_key(base), key
        case Argument() | Viewed():
            return source
    return Id(id(source.value if isinstance(source, KeptObject) else source.cell))


def _limit_size(base: Outside) -> None:
    if len(base.value) > MAX_ITEMS:
        raise Unsupported(
            f"{describe(base)} with more than {MAX_ITEMS} items; make it an array", Why.MANY_ITEMS
        )


def _is_claimed_by(recognise: Any, dialect: Dialect, found: Any) -> bool:
    return recognise(found) is dialect


def _has_length(length: int, found: Any) -> bool:
    return len(found) == length


def _layout(array: np.ndarray[Any, Any]) -> tuple[object, ...]:
    return array.dtype, array.flags.aligned, tuple(s % array.itemsize for s in array.strides)


def _laid_out_as(layout: tuple[object, ...], array: np.ndarray[Any, Any]) -> bool:
    return _layout(array) == layout
