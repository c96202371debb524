"""Code that does what some function does, and more that the tracer need not see."""

from __future__ import annotations

from types import CodeType, FunctionType

_originals: dict[int, tuple[CodeType, FunctionType]] = {}  # the code pins its identity


def register(code: CodeType, original: FunctionType) -> None:
    _originals[id(code)] = code, original


def original_of(function: FunctionType) -> FunctionType:
    found = _originals.get(id(function.__code__))
    return found[1] if found else function
