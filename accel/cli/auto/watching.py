"""Which of the user's functions are hot, and what becomes of those."""

from __future__ import annotations

import ast
import os
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, TracebackType
from typing import Any, NamedTuple

from accel import config
from accel.calling.frames import uncounted
from accel.cli.auto.forecast import forecast
from accel.kernel import Kernel
from lower.locks import COMPILER
from tracer.syntax import stand_ins

WATCHES = "__accel_watches__"  # among the builtins

# Work is in nanoseconds of a typical machine, but it is counted and never timed.
HOT = 2.5e8  # in all calls so far. Compiling takes about as long
_SLIGHT = 2e4  # in one call: the way to a kernel would take much of what that saves
_PATIENCE = 4  # times HOT, for which a function waits for its caller to be compiled with it
_MOST_SLIGHT_CALLS, _TRIAL_CALLS = 64, 32


class Finding(NamedTuple):
    """A function that is worth decorating."""

    name: str
    file: str
    line: int
    obstacle: str | None  # to compiling it whole


class Watcher:
    """All the Watches of a process. Unless it `compiles`, it only makes findings."""

    def __init__(self, compiles: bool) -> None:
        self.compiles = compiles
        self.watches: list[Watch] = []
        self.findings: dict[Watch, Finding] = {}
        self.by_code: dict[int, Watch] = {}
        self.by_name: dict[str, list[tuple[ast.FunctionDef, dict[str, Any]]]] = {}

    def callers(self) -> list[Watch]:
        """The watched functions that are running in this thread, the outermost first."""
        frame: FrameType | None = sys._getframe()
        found: list[Watch] = []
        while frame := frame and frame.f_back:
            found += filter(None, [self.by_code.get(id(frame.f_code))])
        return found[::-1]


class Watch:
    """Of one `def`. `code` is the function's, with the prologue that calls the methods here."""

    def __init__(self, watcher: Watcher, tree: ast.FunctionDef, code: CodeType | None) -> None:
        self._watcher, self._tree, self.code = watcher, tree, code
        self._function: FunctionType | None = None
        self._plain: FunctionType | None = None
        self._kernel: Kernel[..., Any] | None = None
        self._calls = self._forecast_at = self._kernel_calls = 0
        self._next_forecast = 1
        self._work = self._work_of_call = 0.0
        self._is_wanted = False  # for the sake of a function that it calls
        self._running: set[int] = set()  # the threads that are in the kernel

    def attach(self, function: FunctionType) -> FunctionType:
        """The innermost decorator of the `def`."""
        if self._function is None and self.code:
            plain = FunctionType(
                function.__code__, function.__globals__, closure=function.__closure__
            )
            self._function, self._plain, function.__code__ = function, plain, self.code
            self._watcher.by_code |= {id(self.code): self, id(plain.__code__): self}
            stand_ins.register(self.code, plain)
            namesakes = self._watcher.by_name.setdefault(self._tree.name, [])
            namesakes.append((self._tree, function.__globals__))
        return function

    def is_hot(self, /, *args: Any, **kwargs: Any) -> bool:
        if self._kernel:  # a recursion goes through it only once
            return threading.get_ident() not in self._running
        self._calls += 1
        if self._calls < self._next_forecast:
            return False
        try:
            return self._judge(args, kwargs)
        except RecursionError:  # the next call will do
            return False
        except Exception:  # a fault of ours must not reach the script
            config.debug_exception()
            return self._retire()

    def _judge(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """The calls since the last forecast are taken to have been like that one."""
        assert self._plain
        names, others = self._plain.__globals__, self._watcher.by_name
        self._work += self._work_of_call * (self._calls - self._forecast_at - 1)
        self._work_of_call = forecast(self._tree, names, args, kwargs, others)
        self._work += self._work_of_call
        self._forecast_at = self._calls
        goal = HOT
        if self._is_wanted or self._work >= HOT:
            *callers, _ = self._watcher.callers() or [self]
            if any(caller in self._watcher.findings for caller in callers):
                return self._retire()
            repeated = (c for c in callers if c is not self and c._calls > 1 and c._is_waiting)
            outer = next(repeated, None)
            if outer is None or self._work >= _PATIENCE * HOT:
                return self._promote(args, kwargs)
            outer._is_wanted, outer._next_forecast, goal = True, 0, _PATIENCE * HOT
        elif self._work_of_call < _SLIGHT and self._calls >= _MOST_SLIGHT_CALLS:
            return self._retire()
        calls_to_goal = int((goal - self._work) / max(self._work_of_call, 1.0))
        self._next_forecast = self._calls + 1 + min(calls_to_goal, 3 * self._calls)
        return False

    @property
    def _is_waiting(self) -> bool:
        return bool(self._function and self._function.__code__ is self.code and not self._kernel)

    def _promote(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        assert self._plain and self._function
        self._plain.__qualname__ = self._function.__qualname__
        if self._watcher.compiles:
            self._kernel = Kernel(self._plain, config.Options(is_automatic=True))
            return True
        code, obstacle = self._plain.__code__, _obstacle(self._plain, args, kwargs)
        place = code.co_filename, code.co_firstlineno
        self._watcher.findings[self] = Finding(code.co_qualname, *place, obstacle)
        return self._retire()

    def _retire(self) -> bool:
        """From now on the function pays nothing."""
        if self._function and self._plain and self._function.__code__ is self.code:
            self._function.__code__ = self._plain.__code__
        self._next_forecast = sys.maxsize
        return False

    @uncounted
    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        assert self._kernel
        self._kernel_calls += 1
        if self._kernel_calls == _TRIAL_CALLS and not any(self._kernel.cache_info()[3:]):
            self._retire()  # none of it has compiled
        self._running.add(thread := threading.get_ident())
        try:
            return self._kernel(*args, **kwargs)
        finally:
            self._running.discard(thread)

    def mend_traceback(self) -> None:
        """Take out of the exception that is being handled the frames that Python would not have."""
        error = sys.exception()
        assert error and error.__traceback__
        mended = None
        for entry in reversed([*_as_in_python(error.__traceback__.tb_next)]):
            mended = TracebackType(mended, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        error.__traceback__ = mended or TracebackType(None, sys._getframe(1), -1, self._tree.lineno)


def _as_in_python(entry: TracebackType | None) -> Iterator[TracebackType]:
    """A split function may have several frames, of which the last has the right line."""
    from tracer.regions.borders import SLOTS

    entries = []
    while entry:
        file = entry.tb_frame.f_code.co_filename
        entries += [] if file.startswith((*config.FOLDERS, "<accel.")) else [entry]
        entry = entry.tb_next
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        code, inner = entry.tb_frame.f_code, following and following.tb_frame.f_code
        goes_on = inner and (inner.co_name, inner.co_filename) == (code.co_name, code.co_filename)
        if not (inner and goes_on and SLOTS in code.co_freevars and WATCHES not in inner.co_names):
            yield entry


def _obstacle(function: FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    with COMPILER:
        from accel import interop
        from accel.serving.variants import compiler_failure
        from tracer import python as walker
        from tracer.regions.breaks import Breaks
        from tracer.traces.effort import Meter
        from tracer.traces.refusals import Unsupported
        from tracer.traces.trace import History

        try:
            walker.trace(function, args, kwargs, History(), interop.recognise, Meter(0))
        except Unsupported as refusal:
            (breaks := Breaks()).note(refusal, function.__code__)
            (first,) = breaks.found
            return f"{os.path.basename(first.file)}:{first.line}: {first.reason}"
        except Exception as error:  # the script must go on
            return compiler_failure(error)
    return None
