"""What the warning filters would do with one of NumPy's RuntimeWarnings."""

from __future__ import annotations

import sys
import warnings
from typing import Any

import numpy as np

from tracer.ir.records import record

# Python 3.14 can keep the filters in a context variable, where `warnings.filters` misses them.
ARE_PER_CONTEXT = bool(getattr(sys.flags, "context_aware_warnings", False))


def in_force() -> Any:
    return vars(warnings)["_get_filters"]() if ARE_PER_CONTEXT else warnings.filters


def actions(
    message: str | None = None,
    place: tuple[str, int] | None = None,
    category: type[Warning] = RuntimeWarning,
) -> set[str]:
    """Those that may apply, given what is known of the words, and of the module and line."""
    found = set()
    for action, pattern, covered, module, line in in_force():
        if not issubclass(category, covered):
            continue
        if message is not None and not _matches(pattern, message):
            continue
        if place is not None and not (_matches(module, place[0]) and line in (0, place[1])):
            continue
        found.add(action)
        if (message or not pattern) and (place or not (module or line)):
            return found
    return found | {vars(warnings)["defaultaction"]}


def _matches(pattern: Any, text: str) -> bool:
    return pattern is None or bool(pattern == text if type(pattern) is str else pattern.match(text))


def may_raise() -> bool:
    return "error" in actions()


def give(
    message: str, category: type[Warning], file: str, line: int, scope: dict[str, Any]
) -> None:
    """Warn as the code at that place would, whose globals are `scope`."""
    module = scope.get("__name__", "<string>")
    registry = scope.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, category, file, line, module, registry)


@record(frozen=True)
class Raises:
    """A guard's test: whether this warning may be an exception is as `expected`."""

    message: str
    kind: str | None  # under which `np.errstate` can silence it
    category: type[Warning]
    expected: bool = True

    def __call__(self) -> bool:
        state: dict[str, object] = dict(np.geterr())
        is_given = self.kind is None or state[self.kind] == "warn"
        is_error = "error" in actions(self.message, category=self.category)
        return (is_given and is_error) == self.expected
