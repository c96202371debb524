"""Everything that walked code can change, and the log that lets a branch be taken back."""

from __future__ import annotations

import copy
import itertools
from typing import Any, Self

from tracer.ir.records import record

now = itertools.count().__next__


class Unbound:
    """The value of a variable that has none."""


UNBOUND = Unbound()


class Variable:
    """A local name, or the contents of a list, dict or object that the walked code made."""

    __slots__ = ("born", "name", "owner", "value")

    def __init__(self, name: str, value: Any = UNBOUND, owner: object = None) -> None:
        self.name = name
        self.value = value  # never changed in place, and assigned only through the Trail
        self.owner = owner  # the Scope whose local it is
        self.born = now()

    def holding(self, value: Any) -> Self:
        """A new one like this."""
        other = copy.copy(self)
        other.value, other.born = value, now()
        return other


@record(eq=False, repr=False)
class Mark:
    position: int
    time: int

    def knows(self, variable: Variable) -> bool:
        return variable.born < self.time


class Trail:
    def __init__(self) -> None:
        self._log: list[tuple[Variable, Any]] = []

    def assign(self, variable: Variable, value: Any) -> None:
        if value is not variable.value:
            self._log.append((variable, variable.value))
            variable.value = value

    def mark(self) -> Mark:
        return Mark(len(self._log), now())

    def changes(self, mark: Mark) -> dict[Variable, Any]:
        """The present values of the variables that existed at the mark and were assigned since."""
        return {v: v.value for v, _ in self._log[mark.position :] if mark.knows(v)}

    def undo(self, mark: Mark) -> None:
        """Younger variables keep their values, since a result of the branch may refer to them."""
        while len(self._log) > mark.position:
            variable, value = self._log.pop()
            if mark.knows(variable):
                variable.value = value
