"""Which Funcs may share memory."""

from __future__ import annotations

from tracer.ir.expr import Func
from tracer.ir.program import Hold, Program, Slot, Take
from tracer.ir.walk import statements_in


class Aliases:
    def __init__(self, loops: Program) -> None:
        links: list[tuple[Func, Func | Slot]] = [*loops.overlaps]
        links += [(s.func, s.slot) for s in statements_in(loops.body) if isinstance(s, Hold | Take)]
        self._groups: dict[Func | Slot, set[Func | Slot]] = {}
        for first, second in links:
            group = self._groups.get(first, {first}) | self._groups.get(second, {second})
            self._groups |= dict.fromkeys(group, group)

    def may_meet(self, first: Func, second: Func) -> bool:
        return first is second or second in self._groups.get(first, ())

    def is_punned(self, func: Func) -> bool:
        """Whether its memory may be read as another dtype, which C allows only through memcpy."""
        group = self._groups.get(func, ())
        return any(isinstance(other, Func) and other.dtype != func.dtype for other in group)
