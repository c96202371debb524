"""The native entry: one function, compiled once, that serves a call by interpreting a Table."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from importlib import import_module
from typing import Any

from lower.cpu.entry import self_test
from lower.cpu.entry.plan import Writer
from lower.cpu.native import loader

# It has its own optimised copy of the start and end of a call; the runtime is compiled in haste.
_EXPORTS = "accel_enter", "accel_forward"
NATIVE = loader.Native("entry", lambda: [import_module(f"{__name__}.enter")], _EXPORTS, level=1)
_FASTCALL_WITH_KEYWORDS = 0x80 | 0x02

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class Entry:
    """Makes Python callables out of Tables. It raises if this interpreter is not as expected."""

    def __init__(self, store: loader.Store) -> None:
        if not self_test.passes():
            raise RuntimeError("Python's or NumPy's objects are not laid out as expected")
        library = NATIVE.load(store)
        self.forward = library.address("accel_forward")
        name, writer = ctypes.create_string_buffer(b"kernel"), Writer()
        definition = [ctypes.addressof(name), library.address("accel_enter")]
        self._definition = writer.words([*definition, _FASTCALL_WITH_KEYWORDS, 0])  # a PyMethodDef
        loader.keep_forever((name, writer))

    def function(self, table: int, kept: object) -> Callable[..., Any]:
        """`kept` lives as long as the result, and must keep alive all that the Table points to."""
        made: Callable[..., Any] = _new_function(
            self._definition, (struct.pack("q", table), kept), None
        )
        return made
