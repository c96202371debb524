"""Whether an object of this process can stand for one that an earlier process traced.

Guards test functions, classes and modules by identity, and the tracer takes for granted what cannot
change while that holds: a function's globals, the bytecode of a code object, the bases of a class.
So the process that stores a trace and the one that loads it both describe each such object as they
meet it, and number it and all that it leads to. If the descriptions agree, so do the numbers.
No code of the user's runs.
"""

from __future__ import annotations

import dataclasses
import enum
import gc
import sys
import types
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import numpy as np

from accel import config
from accel.caching.disk_cache import as_bytes
from tracer.ir.routines import libm

_LIBRARIES = frozenset((*config.PACKAGES, "numpy", "scipy", *sys.stdlib_module_names))
_IMMUTABLE = 1 << 8  # a type flag
_PLAIN = frozenset((type(None), type(...), bool, int, float, complex, str, bytes))
_WRAPPERS = (staticmethod, classmethod)
_DESCRIPTORS = (types.MethodDescriptorType, types.WrapperDescriptorType)


class NotStorable(Exception):
    """Another process could not be told what this value is."""


class Identities:
    """The objects that have been met, in order."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # by identity

    def meet(self, value: Any) -> str:
        """A digest of what is new about the value."""
        text = ascii(self._describe(value))
        return blake2b(text.encode(), digest_size=16).hexdigest()

    def _describe(self, value: Any) -> object:
        kind = type(value)
        if kind in _PLAIN:
            return hex(value) if kind is int else repr(value)
        if kind is tuple or kind is list:
            return [*map(self._describe, value)]
        if kind is frozenset:
            return sorted(map(ascii, map(self._describe, value)))
        if id(value) in self.numbers:
            return self.numbers[id(value)]
        self._number(value)
        return _name_of_class(kind), [*self._facts(value, kind)]

    def _number(self, value: Any) -> int:
        if id(value) not in self.numbers:
            self.numbers[id(value)] = len(self.objects)
            self.objects.append(value)
        return self.numbers[id(value)]

    def _facts(self, value: Any, kind: type) -> Iterator[object]:
        if kind is types.CodeType:
            try:
                yield blake2b(as_bytes(_without_slices(value))).hexdigest()
            except ValueError:
                raise NotStorable("code with constants that no source gives") from None
        elif kind is types.FunctionType:
            yield value.__module__, value.__qualname__, value.__name__, sorted(vars(value))
            yield self._describe((value.__code__, value.__globals__, value.__builtins__))
            yield [*map(self._number, value.__closure__ or ())]
        elif kind is dict:  # a namespace; guards look at each name that is read
            yield name if type(name := value.get("__name__")) is str else None
            yield _version(name)
        elif issubclass(kind, types.ModuleType):
            names = object.__getattribute__(value, "__dict__")
            yield self._describe(names), "__getattr__" in names
        elif issubclass(kind, type):
            yield from self._facts_of_class(value)
        elif kind is property:
            yield self._describe((value.fget, value.fset, value.fdel))
        elif kind in _WRAPPERS:
            yield self._describe(value.__func__)
        elif issubclass(kind, enum.Enum):
            own = object.__getattribute__(value, "__dict__")
            yield self._describe((kind, own["_name_"], own["_value_"]))
        elif kind is types.UnionType:
            yield self._describe(value.__args__)
        elif kind is types.BuiltinFunctionType:
            yield value.__name__, self._describe(value.__self__)
        elif kind in _DESCRIPTORS:
            yield value.__name__, self._describe(value.__objclass__)
        elif kind is np.finfo or kind is np.iinfo:
            yield value.dtype.char
        elif kind is np.ufunc and value in libm.UFUNCS:
            yield value.__name__
        else:
            yield (name := public_name(value)), _version(name[0])

    def _facts_of_class(self, kind: Any) -> Iterator[object]:
        def get(name: str) -> Any:
            return type.__getattribute__(kind, name)

        yield _name_of_class(kind), _version(get("__module__"))
        if get("__flags__") & _IMMUTABLE:
            return
        yield self._describe((type(kind), get("__mro__")[1:])), get("__dictoffset__")
        self._number(namespace_of(get("__dict__")))
        # Their order may be that of a set, as in SciPy's sparse matrices.
        for name, found in sorted(get("__dict__").items(), key=lambda item: ascii(item[0])):
            # Guards cover the value of an attribute that is read. Its kind is taken for granted.
            inner = found.__func__ if type(found) in _WRAPPERS else found
            inner = inner.fget if type(inner) is property else inner
            home = inner.__globals__.get("__name__") if type(inner) is types.FunctionType else None
            yield name, _name_of_class(type(found)), home
            if name in ("_fields", "__match_args__") or (name == "__new__" and home):
                yield self._describe(found)
            elif name == "_member_map_" and type(found) is dict:
                yield self._describe([*found.items()])
            elif name == "__dataclass_params__":
                yield found.frozen
            elif name == "__dataclass_fields__":
                for f in found.values():
                    has_factory = f.default_factory is not dataclasses.MISSING
                    yield f.name, f.init, f.compare, repr(f._field_type)
                    yield has_factory and self._describe(f.default_factory)


def _without_slices(constant: Any) -> Any:
    """Python 3.14 has them as constants, which our version of `marshal` cannot write."""
    if type(constant) is slice:
        return [constant.start, constant.stop, constant.step]  # no constant is a list
    if type(constant) is tuple:
        return tuple(map(_without_slices, constant))
    if type(constant) is types.CodeType and sys.version_info >= (3, 14):
        return constant.replace(co_consts=_without_slices(constant.co_consts))
    return constant


def namespace_of(proxy: types.MappingProxyType[str, Any]) -> object:
    """What `vars` of a class is a view of. Each such view is a new object."""
    return gc.get_referents(proxy)[0]


def public_name(value: Any) -> tuple[str, str]:
    """The module and the path of an object of ours, or of a library that we know."""
    kind = type(value)
    if value is sys or value is sys.modules:
        return "sys", "" if value is sys else "modules"
    is_cython = type.__getattribute__(kind, "__name__") == "cython_function_or_method"
    if not (is_cython or _is_library(type.__getattribute__(kind, "__module__"))):
        raise NotStorable(f"an instance of {_name_of_class(kind)}")
    owner = value.__objclass__ if kind in _DESCRIPTORS else getattr(value, "__self__", None)
    home = getattr(owner if isinstance(owner, type) else value, "__module__", None)
    path = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    for module in _places(home, is_ufunc=kind is np.ufunc):
        names = vars(sys.modules[module])
        if type(path) is not str:  # an instance, such as `np.mgrid`
            if name := next((name for name, found in names.items() if found is value), None):
                return module, name
        elif _follow(names, path) is value:
            return module, path
    raise NotStorable(f"the {kind.__name__} {path} has no public name")


def look_up(module: str, path: str) -> Any:
    """The reverse of `public_name`. It may import the module."""
    if not _is_library(module):
        raise NotStorable(f"{module} is not a library that we know")
    __import__(module)
    if not path:
        return sys.modules[module]
    if (found := _follow(vars(sys.modules[module]), path)) is None:
        raise NotStorable(f"{module} has no {path}")
    return found


def place_of_users_class(value: Any) -> tuple[str, str] | None:
    """Its module and name, if it is such a class and a global of that module."""
    if not issubclass(type(value), type):
        return None
    module, name = (type.__getattribute__(value, part) for part in ("__module__", "__qualname__"))
    is_users = type(module) is str and not _is_library(module)
    return (module, name) if is_users and global_of(module, name) is value else None


def global_of(module: str, name: str) -> object:
    """None if there is no such thing. It imports nothing."""
    found = sys.modules.get(module)
    return vars(found).get(name) if type(found) is types.ModuleType else None


def _places(home: object, is_ufunc: bool) -> Iterator[str]:
    """The modules in which an object may be found. Most ufuncs do not say."""
    usual = (home, "numpy", "scipy.special")
    yield from (m for m in usual if type(m) is str and m in sys.modules and _is_library(m))
    if is_ufunc:
        yield from sorted(m for m in [*sys.modules] if m.startswith(("numpy.", "scipy.")))


def _follow(names: dict[str, Any], path: str) -> Any:
    first, *rest = path.split(".")
    found = names.get(first)
    for name in rest:
        found = getattr(found, name, None)
    return found


def _is_library(module: object) -> bool:
    return type(module) is str and module.partition(".")[0] in _LIBRARIES


def _name_of_class(kind: type) -> str:
    module, name = (type.__getattribute__(kind, part) for part in ("__module__", "__qualname__"))
    return f"{module}.{name}"


def _version(module: object) -> object:
    """That of an installed package, whose native code no description shows."""
    package = sys.modules.get(module.partition(".")[0]) if type(module) is str else None
    version = vars(package).get("__version__") if type(package) is types.ModuleType else None
    return version if type(version) is str else None
