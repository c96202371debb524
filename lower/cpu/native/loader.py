"""Compile and link native modules. They stay loaded until the process ends."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeAlias

from lower.cpu import jit, system
from lower.cpu.elf import exported
from lower.cpu.host import host_target, obstacle
from lower.cpu.native.words import Primitive, Symbol

# (name, how to compile it) -> object code. The caller decides whether that is kept on disk.
Store: TypeAlias = Callable[[str, Callable[[], bytes]], bytes]


def no_store(name: str, compile_it: Callable[[], bytes]) -> bytes:
    return compile_it()


def source(modules: Sequence[ModuleType], exports: Sequence[str]) -> str:
    from lower.cpu.native.translate import translate

    return translate((*system.NATIVE_MODULES, *modules), exports, host_target().triple)


def load(
    name: str,
    modules: Sequence[ModuleType],
    exports: Sequence[str],
    store: Store,
    level: int,
    built: Callable[[], bytes] | None = None,
) -> jit.Library:
    if reason := obstacle():
        raise RuntimeError(reason)
    symbols = {
        value.name: value.find() if value.find else exported(value.name)
        for module in (*system.NATIVE_MODULES, *modules)
        for value in vars(module).values()
        if isinstance(value, Symbol) and not isinstance(value, Primitive)
    }

    def build() -> bytes:
        return jit.compile_object(source(modules, exports), host_target(), level)

    library = jit.link(store(name, built or build), symbols)
    keep_forever(library)
    return library


def keep_forever(value: object) -> None:
    """Workers and daemon threads outlive the interpreter's clean-up of modules."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def static_memory(size: int) -> int:
    """The address of zeroed memory that starts a cache line and is never freed."""
    memory = ctypes.create_string_buffer(size + 128)
    keep_forever(memory)
    return (ctypes.addressof(memory) + 127) & -128
