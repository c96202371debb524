"""From LLVM source to object code, and from object code to addresses in this process."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

from lower.cpu import elf
from lower.target import Target


class Library(Protocol):
    """Loaded code. Keep it alive for as long as any thread may run that code."""

    def address(self, name: str) -> int: ...


def compile_object(
    text: str, target: Target, level: int = 2, meanwhile: Callable[[], object] | None = None
) -> bytes:
    """Object code, which may be loaded in any process.

    This thread calls `meanwhile` while LLVM works on another.
    """
    from lower.cpu import llvm

    if meanwhile:
        return llvm.translate_beside(text, target, level, meanwhile)
    return bytes(llvm.translate(text, target, level))


def assembly(text: str, target: Target, level: int = 2) -> str:
    from lower.cpu import llvm

    return str(llvm.translate(text, target, level, assembly=True))


def link(code: bytes, symbols: Mapping[str, int]) -> Library:
    """Load code whose undefined symbols are among these or in the C library."""
    return elf.Library(code, symbols)
