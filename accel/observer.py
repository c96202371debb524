"""Where `accel run` attaches itself to every kernel. Without it, calls pay nothing for this."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from accel.kernel import Kernel
    from accel.serving.dispatch import Dispatcher
    from accel.serving.variants import Variant


class Observer(Protocol):
    def wrap(self, kernel: Kernel[..., Any], dispatcher: Dispatcher) -> Callable[..., Any]:
        """What takes the kernel's calls from now on. It passes them to `dispatcher.front`."""

    def specialised(
        self,
        dispatcher: Dispatcher,
        variant: Variant,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        """A function or a region has a new variant, which is about to serve this call."""


current: Observer | None = None
