"""From LLVM source to object code, and from object code to addresses in this process."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol

from lower.cpu import elf
from lower.cpu.workers import Job
from lower.locks import COMPILER
from lower.target import Target


class Library(Protocol):
    """Loaded code. Keep it alive for as long as any thread may run that code."""

    def address(self, name: str) -> int: ...


def compile_object(text: str, target: Target, level: int = 2) -> bytes:
    """Object code, which may be loaded in any process."""
    with COMPILER:
        from lower.cpu import llvm

        return llvm.translate(text, target, level)


def assembly(text: str, target: Target, level: int = 2) -> str:
    with COMPILER:
        from lower.cpu import llvm

        return llvm.translate(text, target, level, assembly=True).decode()


def job(text: str, target: Target, level: int = 2) -> Job:
    """For `workers`, which must not wait for COMPILER or for an import."""
    from lower.cpu import llvm

    return Job(partial(llvm.translate, text, target, level))


def link(objects: Sequence[bytes], symbols: Mapping[str, int]) -> Library:
    """Load objects whose undefined symbols are each other's, among these or in the C library."""
    return elf.Library(objects, symbols.get)
