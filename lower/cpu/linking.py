"""Linking a kernel's code to the runtime and to NumPy's loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lower.cpu import runtime
from lower.cpu.jit import Library, link


def load(objects: Sequence[bytes], imports: Iterable[str] = ()) -> Library:
    """Load a kernel: link it with the runtime, and with NumPy's loops of these names."""
    symbols = dict(runtime.symbols())
    if names := tuple(imports):
        from lower.cpu import numpy_loops

        symbols.update({name: numpy_loops.resolve(name) for name in names})
    return link(objects, symbols)
