"""The special methods by which a class of the user's could have its code run while tracing."""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

_IMMUTABLE = 1 << 8  # a type flag

# The walker's own `isinstance`, `in` and `getattr` would run these.
ON_OBJECTS = ("__getattribute__", "__class__")
ON_CLASSES = ("__getattribute__", "__eq__", "__hash__")
SHOWING = ("__str__", "__repr__", "__format__")
# The walker never runs these on a constant.
HARMLESS = (
    *("__init__", "__new_member__", "__call__", "__setattr__"),
    *("__instancecheck__", "__subclasscheck__", *SHOWING),
)


def can_change(kind: type) -> bool:
    return not kind.__flags__ & _IMMUTABLE


def is_generated(method: Any) -> bool:
    """Whether `dataclass` wrote it."""
    is_function = type(method) is types.FunctionType
    return is_function and method.__code__.co_qualname.startswith("__create_fn__")


def python_methods(kind: type) -> Iterator[tuple[str, Any]]:
    """The special methods and properties of a class that are written in Python."""
    for base in type.__getattribute__(kind, "__mro__"):
        for name, found in type.__getattribute__(base, "__dict__").items():
            function = found.fget if type(found) is property else found
            if name == "__subclasshook__" and type(found) is classmethod:
                function = found.__func__
            if name.startswith("__") and type(function) is types.FunctionType:
                yield name, function
