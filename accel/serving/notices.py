"""One of NumPy's floating-point warnings, with its words and its place."""

from __future__ import annotations

import warnings
from dataclasses import field
from types import FunctionType
from typing import Any

from lower.cpu.abi import FLAG_BITS
from tracer import filters
from tracer.ir.records import record

WORDS = {"divide": "divide by zero", "over": "overflow", "invalid": "invalid value"}


@record(frozen=True)
class Notice:
    message: str
    file: str
    line: int
    scope: dict[str, Any] = field(compare=False)  # the globals of the code there

    @property
    def flag(self) -> int:
        return sum(FLAG_BITS[k] for k, words in WORDS.items() if self.message.startswith(words))

    @property
    def module(self) -> Any:
        return self.scope.get("__name__", "<string>")

    def action(self) -> str:
        return filters.actions(self.message, (self.module, self.line)).pop()

    def give(self, category: type[Warning] = RuntimeWarning) -> None:
        registry = self.scope.setdefault("__warningregistry__", {})
        warnings.warn_explicit(self.message, category, self.file, self.line, self.module, registry)


def warn_at(function: FunctionType, message: str, category: type[Warning]) -> None:
    code = function.__code__
    Notice(message, code.co_filename, code.co_firstlineno, function.__globals__).give(category)
