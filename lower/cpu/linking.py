"""Linking a kernel's code to the runtime and to NumPy's loops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from lower.cpu import runtime
from lower.cpu.jit import Library, link


def load(
    code: bytes, imports: Iterable[str] = (), tasks: Mapping[str, int] | None = None
) -> Library:
    """Load a kernel: link it with the runtime, NumPy's loops of these names, and its tasks."""
    symbols = {**runtime.symbols(), **(tasks or {})}
    if names := tuple(imports):
        from lower.cpu import numpy_loops

        symbols.update({name: numpy_loops.resolve(name) for name in names})
    return link(code, symbols)


class Piece(NamedTuple):
    """One object of a kernel that was compiled as several, side by side."""

    code: bytes
    names: Sequence[str]  # of the functions that it defines


class LoadedPieces:
    def __init__(self, pieces: Sequence[Piece], imports: Sequence[str]) -> None:
        """Each piece may call the functions of those before it."""
        self._addresses: dict[str, int] = {}
        self._libraries = []
        for code, names in pieces:
            self._libraries.append(library := load(code, imports, self._addresses))
            self._addresses |= {name: library.address(name) for name in names}

    def address(self, name: str) -> int:
        return self._addresses[name]
