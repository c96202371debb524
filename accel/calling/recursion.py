"""Run a recursive kernel's function in Python, without the wrapper between its levels."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from accel import config
from accel.calling import stack
from accel.calling.frames import uncounted
from lower.locks import COMPILER

if TYPE_CHECKING:
    from tracer.regions import Splitter
    from tracer.syntax.call_cycles import Cycle


class Recursion:
    """The plain function of a kernel that is on a cycle of calls."""

    _has_room = staticmethod(stack.has_room)

    def __init__(self, function: Callable[..., Any], cycle: Cycle) -> None:
        self.cycle = cycle
        self._function = function
        self._splitter: Splitter | None = None

    @uncounted
    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._splitter is None:
            if not self._has_room():
                return self._function(*args, **kwargs)
            with COMPILER:
                from tracer.regions import Splitter

            self._splitter = Splitter(None, lambda _: config.debug_exception(), self.cycle)
        return self._splitter.direct(self._function)(*args, **kwargs)


def recursion_of(kernel: Any, arguments: tuple[Any, ...]) -> Recursion | None:
    with COMPILER:
        from tracer.syntax.call_cycles import cycle_through

    cycle = cycle_through(kernel, arguments)
    return cycle and Recursion(kernel.__wrapped__, cycle)
