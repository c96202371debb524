"""When and how a kernel's calls move from Python's dispatcher to the native entry."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from accel import config
from accel.calling import stack
from lower.cpu import runtime, workers
from lower.locks import COMPILER

if TYPE_CHECKING:
    from array import array

    from accel.caching.compiler import Compiler
    from accel.calling.redirect import Redirect
    from accel.serving.plans import WrittenPlan
    from accel.serving.variants import Variant
    from lower.cpu.entry import Entry

# Python's dispatcher costs tens of microseconds a call, and compiling the entry a tenth of a second
# once. Of each pair of counts, another thread begins that at the first, and the second waits.
SHORT_SECONDS = 0.5e-3
SHORT_CALLS, LONG_CALLS = (2, 16), (16, 256)

_entry: Entry | None = None
_usable = True


class Routed(Protocol):
    """What a Route reads of its Dispatcher."""

    variants: tuple[Variant, ...]
    last_resort: Callable[..., Any] | None
    plain: Callable[..., Any]
    counts: array[int]
    compiler: Compiler
    front: Redirect

    def call(self, /, *args: Any, **kwargs: Any) -> Any: ...


def _is_compiled(compiler: Compiler) -> bool:
    from lower.cpu import entry

    return entry.NATIVE.prepare(compiler.store, runtime.threads() - 1).code is not None


class Route:
    """The native way into one Dispatcher's variants."""

    def __init__(self) -> None:
        self._plans: dict[Variant, WrittenPlan | None] = {}
        self._published: object = None

    def consider(self, dispatcher: Routed, seconds: float) -> None:
        """Bring the route up to date, if that pays after a call which took this long."""
        global _usable
        if not _usable or self._published == (dispatcher.variants, dispatcher.last_resort):
            return
        first, last = SHORT_CALLS if seconds <= SHORT_SECONDS else LONG_CALLS
        calls = sum(dispatcher.counts[:2])
        if (_entry is None and calls < first) or not stack.has_room():
            return
        with COMPILER:
            try:
                if _entry or _is_compiled(dispatcher.compiler) or calls >= last:
                    self._publish(dispatcher)
            except Exception:  # Python's dispatcher gives the same answers
                config.debug_exception()
                _usable = _entry is not None

    def _publish(self, dispatcher: Routed) -> None:
        global _entry
        self._published = variants, last_resort = dispatcher.variants, dispatcher.last_resort
        from accel.serving.plans import write_plan
        from lower.cpu.abi import CELL_BYTES
        from lower.cpu.entry import Entry
        from lower.cpu.entry.plan import Table, Writer

        if _entry is None:
            _entry = Entry(dispatcher.compiler.store)
            workers.dismiss()
        for variant in variants:
            if variant not in self._plans:
                self._plans[variant] = write_plan(variant)
        plans = [plan for variant in variants if (plan := self._plans[variant])]

        writer = Writer()
        writer.kept += [plans, dispatcher.counts]
        table = {
            "counts": dispatcher.counts.buffer_info()[0],
            "plain": writer.reference(dispatcher.plain),
            "otherwise": writer.reference(last_resort or dispatcher.call),
            "otherwise_counts": last_resort is None,
            "depth": max([plan.depth for plan in plans], default=0),
            "cell_bytes": max([plan.cells for plan in plans], default=0) * CELL_BYTES,
            "plan_count": len(plans),
            "plans": writer.words([plan.address for plan in plans]),
        }
        address = writer.records(Table, [table])
        dispatcher.front._point_at(_entry.function(address, tuple(writer.kept)))
        dispatcher.front._use_vectorcall(_entry.forward)
