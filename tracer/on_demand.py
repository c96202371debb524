"""Modules that are imported when they are first used, since importing is much of a first call."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any


def submodules(package: str, names: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, with which `from package import name` does not yet import these.

    Importing one of them must have no effect on another module.
    """

    def find(name: str) -> Any:
        if name not in names.split():
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return _Unloaded(f"{package}.{name}")

    return find


class _Unloaded:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        module = import_module(self.__name__)
        self.__dict__ = vars(module)
        return getattr(module, name)
