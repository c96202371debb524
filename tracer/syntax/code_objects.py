"""What a code object or a function holds."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any


def nested(code: CodeType) -> list[CodeType]:
    return [value for value in code.co_consts if isinstance(value, CodeType)]


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """Itself, and all that is nested in it at any depth."""
    yield code
    for inner in nested(code):
        yield from codes_in(inner)


def closure_of(function: FunctionType) -> dict[str, Any]:
    """The values of its free variables, by name."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # the cell is empty
            found[name] = cell.cell_contents
    return found


def is_installed(path: str) -> bool:
    return any(folder in path for folder in ("site-packages", "dist-packages"))
