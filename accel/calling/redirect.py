"""An object that passes its calls on to another, with no Python frame between."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

_BASE_TYPE, _HAVE_VECTORCALL = 1 << 10, 1 << 11  # type flags
_TP_BASICSIZE, _TP_VECTORCALL_OFFSET, _TP_FLAGS = 4, 7, 21  # words of a type object
_FUNCTION, _DESTINATION = 2, 3  # words of a Redirect
_KNOWN_LAYOUTS = (3, 11), (3, 12), (3, 13), (3, 14)  # the versions that accel supports


class _TypeSpec(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("basicsize", ctypes.c_int),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_uint),
        ("slots", ctypes.c_char_p),
    )


def _type_with_a_raw_word() -> Any:
    """A class statement can only make room for objects, and a function pointer is not one."""
    if sys.implementation.name != "cpython":
        return object
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.POINTER(_TypeSpec))
    spec = _TypeSpec(b"accel.Callable", object.__basicsize__ + 8, 0, _BASE_TYPE, bytes(16))
    return prototype(("PyType_FromSpec", ctypes.pythonapi))(spec)


if TYPE_CHECKING:
    _Base = object
else:
    _Base = _type_with_a_raw_word()


class Redirect(_Base):
    """Python looks `__call__` up on the class, finds a slot, and calls what the instance holds."""

    __slots__ = ("__call__",)

    def _point_at(self, destination: Callable[..., Any]) -> None:
        self.__call__ = destination

    def _use_vectorcall(self, forward: int) -> None:
        """Halve the cost of a short call. `forward` is native code that does as `__call__` does."""
        if sys.version_info[:2] not in _KNOWN_LAYOUTS:
            return
        kind, instance = _words(type(self)), _words(self)
        if (
            instance[_DESTINATION] == id(self.__call__)
            and kind[_TP_BASICSIZE] == type(self).__basicsize__
            and kind[_TP_FLAGS] == type(self).__flags__
        ):
            instance[_FUNCTION] = forward  # instances in which it is null go on as before
            kind[_TP_VECTORCALL_OFFSET] = 8 * _FUNCTION
            kind[_TP_FLAGS] |= _HAVE_VECTORCALL


def _words(value: object) -> Any:
    return ctypes.cast(id(value), ctypes.POINTER(ctypes.c_size_t))
