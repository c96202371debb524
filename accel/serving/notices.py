"""One of NumPy's floating-point warnings, with its words and its place."""

from __future__ import annotations

from dataclasses import field
from types import FunctionType
from typing import Any

from accel.config import Options
from accel.errors import FallbackWarning
from lower.cpu.abi import FLAG_BITS
from tracer.ir.records import record
from tracer.traces import filters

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

    def action(self) -> str:
        module = self.scope.get("__name__", "<string>")
        return filters.actions(self.message, (module, self.line)).pop()

    def give(self, category: type[Warning] = RuntimeWarning) -> None:
        filters.give(self.message, category, self.file, self.line, self.scope)


def warn_of_fallback(function: FunctionType, message: str, options: Options) -> None:
    if not options.is_automatic:
        place = function.__code__.co_filename, function.__code__.co_firstlineno
        Notice(message, *place, function.__globals__).give(FallbackWarning)
