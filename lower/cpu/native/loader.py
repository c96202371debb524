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


def build(
    modules: Sequence[ModuleType],
    exports: Sequence[str],
    level: int,
    meanwhile: Callable[[], object] | None = None,
) -> bytes:
    from lower.cpu.native.translate import translate

    target = host_target()
    text = translate((*system.NATIVE_MODULES, *modules), exports, target.triple)
    return jit.compile_object(text, target, level, meanwhile)


def load(
    name: str, modules: Sequence[ModuleType], exports: Sequence[str], store: Store, level: int
) -> jit.Library:
    if reason := obstacle():
        raise RuntimeError(reason)
    symbols = {
        value.name: value.find() if value.find else exported(value.name)
        for module in (*system.NATIVE_MODULES, *modules)
        for value in vars(module).values()
        if isinstance(value, Symbol) and not isinstance(value, Primitive)
    }
    library = jit.link(store(name, lambda: build(modules, exports, level)), symbols)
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
