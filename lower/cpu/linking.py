"""Linking a kernel's code to the runtime and to NumPy's loops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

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
