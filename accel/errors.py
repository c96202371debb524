"""How a kernel says that it cannot compile a call."""

from __future__ import annotations

from typing import Any


class FallbackError(Exception):
    """A kernel with `strict=True` would have had to run this call in Python and NumPy."""

    def __init__(self, reason: str, filename: str = "<unknown>", line: int = 0) -> None:
        super().__init__(f"{filename}:{line}: {reason}")
        self.reason = reason
        self.filename = filename
        self.line = line

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, self.filename, self.line)


class FallbackWarning(UserWarning):
    """A kernel runs in NumPy because the compiler failed or reached one of its limits."""


class GpuUnavailableError(RuntimeError):
    """A kernel with `device="cuda"` lacks a package, the driver or a GPU. It says which."""
