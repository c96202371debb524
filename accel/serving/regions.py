"""Run a function that cannot be traced whole as Python around compiled regions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

from accel import config
from accel.calling.frames import uncounted
from accel.calling.recursion import Recursion
from accel.serving.notices import warn_of_fallback
from tracer.regions import Break, Spawn, Splitter, Tally
from tracer.traces.refusals import Unsupported


class Regions:
    """The split forms of one kernel's function. `spawn` makes a kernel of each region."""

    def __init__(
        self,
        function: FunctionType,
        options: config.Options,
        spawn: Spawn,
        recursion: Recursion | None,
    ) -> None:
        self._function, self._options = function, options
        self._plain = recursion.run if recursion else function
        self._latest: tuple[Callable[..., Any], object] = function, None
        self.splitter = Splitter(spawn, self._report, recursion.cycle if recursion else None)
        self._has_warned = False

    def split(
        self, error: Unsupported, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Callable[..., Any]:
        """What to call instead of the function, given why its trace failed on these arguments."""
        run = self.splitter.split(self._function, error, args, kwargs)
        run = self._plain if run is self._function else run
        if not error.raises:
            self._latest = run, _version(self._function)
        return run

    @uncounted
    def latest(self, /, *args: Any, **kwargs: Any) -> Any:
        """Make a call without guards: a split form is right for any arguments."""
        run, version = self._latest
        return (run if _version(self._function) == version else self._function)(*args, **kwargs)

    def tallied(self) -> list[tuple[Break, Tally | None]]:
        """The breaks that have run, the most frequent first. Not all can be counted."""
        breaks = self.splitter.breaks
        found = [(b, breaks.tally(b)) for b in list(breaks.found)]  # another thread may add some
        is_counting = bool(self.splitter.parts or Tally.clock)  # or the plain function runs
        ran = [(b, tally) for b, tally in found if tally or not (b.is_foreseen and is_counting)]
        return sorted(ran, key=lambda pair: -pair[1].runs if pair[1] else 0)

    def _report(self, error: Exception) -> None:
        config.debug_exception()
        if not self._has_warned:
            self._has_warned = True
            name = self._function.__qualname__
            message = f"accel could not split {name}, so more of it runs in NumPy: {error!r}"
            warn_of_fallback(self._function, message, self._options)


def _version(function: FunctionType) -> object:
    """What a split form takes for granted. It keeps the code alive, and so its identity."""
    return id(function.__code__), len(function.__defaults__ or ()), *(function.__kwdefaults__ or ())
