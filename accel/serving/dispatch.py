"""Serve a call: find a variant whose guards it passes, or make one.

This is the portable way in. Once the native entry is loaded it takes the hits, and only the other
calls come here.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import time
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

from accel import config, interop
from accel.caching.compiler import Compiler
from accel.caching.stored_traces import StoredTraces
from accel.calling import stack
from accel.calling.frames import uncounted
from accel.calling.recursion import Recursion
from accel.calling.redirect import Redirect
from accel.config import Options
from accel.errors import FallbackError, GpuUnavailableError
from accel.serving import native
from accel.serving.budget import (
    MOST_POSTPONED,
    Budget,
    Postponed,
    for_no_larger_calls,
    may_be_left_to_numpy,
    must_be_compiled,
)
from accel.serving.float_errors import Reporter, watched_flags
from accel.serving.notices import warn_of_fallback
from accel.serving.progress import progress
from accel.serving.reruns import Reruns
from accel.serving.variants import (
    MISSED,
    NEEDS_PYTHON,
    ON_THE_WRONG_DEVICE,
    Compiled,
    Delegated,
    Variant,
    compiler_failure,
    must_be_revocable,
    runs_on_gpu,
    similar_calls,
    with_fixed_parameters,
)
from lower.cpu import host
from lower.errors import LayoutError, LimitError, NoCudaLowering
from lower.locks import COMPILER
from tracer import python as walker
from tracer.traces import replay
from tracer.traces.changing import ChangeWatch
from tracer.traces.effort import Meter
from tracer.traces.guards import Guards
from tracer.traces.refusals import Unsupported, Why
from tracer.traces.sources import Source
from tracer.traces.trace import History, Trace

if TYPE_CHECKING:
    from accel.serving.regions import Regions

MAX_VARIANTS = 64
REMEMBERED_ERRORS = 8
HITS, MISSES, FALLBACKS = range(3)

Function: TypeAlias = Callable[..., Any]
Arguments: TypeAlias = tuple[Any, ...]
Keywords: TypeAlias = dict[str, Any]
Advice: TypeAlias = Callable[[Trace | Unsupported, Arguments], Function | None]


class Observer(Protocol):
    """How `accel run` attaches itself to every kernel. Without it, calls pay nothing for this."""

    def wrap(self, kernel: Any, dispatcher: Dispatcher) -> Callable[..., Any]:
        """What takes the kernel's calls from now on. It passes them to `dispatcher.front`."""

    def specialised(
        self, dispatcher: Dispatcher, variant: Variant, args: Arguments, kwargs: Keywords
    ) -> None:
        """A function or a region has a new variant, which is about to serve this call."""


class Region(Redirect):
    """The kernel for a part of a function."""

    __slots__ = ("dispatcher",)
    dispatcher: Dispatcher


class Dispatcher:
    """All that is known about one function. Its calls arrive through `front`."""

    observer: ClassVar[Observer | None] = None
    # Under COMPILER. A signal handler, a finaliser or the tracer may call a kernel meanwhile.
    is_learning = False
    seconds_learning = 0.0  # in all, for reports
    _can_serve = staticmethod(functools.partial(stack.has_room, stack.TO_SERVE))

    def __init__(
        self,
        function: FunctionType,
        options: Options,
        front: Redirect,
        parent: Dispatcher | None = None,
        advise: Advice | None = None,
        recursion: Recursion | None = None,
    ) -> None:
        if options.device == "cuda" and parent is None:
            from accel.serving.gpu import require_gpu

            require_gpu()
        self.function = function  # what is traced
        self.plain: Function = recursion.run if recursion else function  # what Python runs
        self._recursion: Recursion | None = parent._recursion if parent else recursion
        self._has_overflowed = False  # a trace that began deep in the stack ran out of it
        self.options = options
        self.front = front
        self.compiler: Compiler = parent.compiler if parent else Compiler(options)
        self.counts = array("q", [0, 0, 0])  # native code adds to them too
        self.history = History()
        self._stored = StoredTraces(function, self.history, self.compiler)
        self._budget, self._changes = Budget(), ChangeWatch()
        self.regions: Regions | None = None
        self.variants: tuple[Variant, ...] = ()  # the compiled ones first
        self.last_resort: Function | None = None  # takes new kinds of call past MAX_VARIANTS
        self._raising: tuple[Delegated, ...] = ()  # recent calls in which NumPy raises
        self.latest_refusal: tuple[str, str, int] | None = None  # a reason, a file and a line
        self._advise = advise
        self.warned: list[str] = parent.warned if parent else []
        self._native = native.Route()
        front._point_at(self.call)

    @uncounted
    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._can_serve():
            return self.plain(*args, **kwargs)
        start, kind, known = time.perf_counter(), HITS, self.variants
        try:
            outcome = _attempt((*known, *self._raising), args, kwargs)
            while outcome is MISSED and kind == HITS and self.last_resort is None:
                with COMPILER:
                    if Dispatcher.is_learning:
                        return self.plain(*args, **kwargs)
                    if not stack.has_room() or (self._has_overflowed and not stack.is_shallow()):
                        break
                    if self.variants is known:
                        kind, warned = MISSES, bool(self.warned)
                        fresh = self._learn(args, kwargs)
                    else:  # another thread has been here
                        fresh = [variant for variant in self.variants if variant not in known]
                    known = self.variants
                    warnings = self.warned[:1] if kind == MISSES and not warned else []
                for message in warnings:
                    warn_of_fallback(self.function, message, self.options)
                if self.observer and kind == MISSES and fresh:
                    self.observer.specialised(self, fresh[0], args, kwargs)
                start = time.perf_counter()
                outcome = _attempt(fresh, args, kwargs)
        finally:
            self.counts[kind] += 1

        if outcome is MISSED or outcome is NEEDS_PYTHON or isinstance(outcome, Delegated):
            self.counts[FALLBACKS] += 1
            outcome = self._python_for(outcome)(*args, **kwargs)
        self._native.consider(self, time.perf_counter() - start)
        return outcome

    def _python_for(self, outcome: object) -> Function:
        if isinstance(outcome, Delegated):
            return outcome.delegate
        return (outcome is MISSED and self.last_resort) or self.plain

    def _learn(self, args: Arguments, kwargs: Keywords) -> list[Variant]:
        """Trace the call and record the variant that serves it, unless there are too many."""
        if self.variants and config.is_set("ACCEL_DEBUG"):
            self._log_recompile(args, kwargs)
        if len(self.variants) >= MAX_VARIANTS:
            reason = f"limit: it has been specialised {MAX_VARIANTS} times (recompile limit)"
            self.last_resort = self.regions.latest if self.regions else self._give_up(reason, args)
            return []
        try:
            with _learning(), progress(self.function.__qualname__):
                variant, raises = stack.in_one_piece(self._specialise, args, kwargs)
        except RecursionError:  # a call from higher up will try again
            self._has_overflowed = True
            return []
        if isinstance(variant, Delegated) and raises:
            self._raising = (variant, *self._raising[: REMEMBERED_ERRORS - 1])
        else:
            self._add(variant)
        return [variant]

    def _log_recompile(self, args: Arguments, kwargs: Keywords) -> None:
        from accel.serving.recompiles import why_recompiled

        reason = why_recompiled(self.function, self.variants, args, kwargs)
        config.debug(f"{self.function.__qualname__}: traced again, since {reason}")

    def _add(self, variant: Variant) -> None:
        variants = sorted((*self.variants, variant), key=lambda v: isinstance(v, Delegated))
        self.variants = tuple(variants)

    def _specialise(self, args: Arguments, kwargs: Keywords) -> tuple[Variant, bool]:
        """A variant for this call, and whether the call is expected to raise."""
        guards = similar_calls(args, kwargs)
        meter = Meter(None if self.options.strict else self.counts[HITS] + self.counts[MISSES])
        try:
            if self.options.device != "cuda" and (obstacle := host.obstacle()):
                self.last_resort = self._give_up(obstacle, args)
                return Delegated(guards, self.last_resort), False
            outcome = self._stored.recall(args, kwargs, meter)
            if not outcome:
                if self.options.device != "cuda":
                    self.compiler.get_ready()
                outcome = _trace(self.function, args, kwargs, self.history, meter)
            guards = outcome.guards or guards
            if self.options.schedule:
                outcome = self._with_pins(outcome)
            if isinstance(outcome, Unsupported):
                if not interop.has_dask_arrays(guards):
                    self._stored.keep(outcome, args, kwargs, has_code=False)
                if outcome.why is Why.UNPAID and not self._recurses(outcome):
                    wait = self._budget.calls_to_trace_further(meter)
                    return self._postpone(guards, args, kwargs, wait), False
                return self._refuse(outcome, guards, args, kwargs), outcome.raises
            if interop.has_dask_arrays(guards):
                return self._on_dask(outcome), False
            if self._advise and (instead := self._advise(outcome, args)):
                self._stored.keep(outcome, args, kwargs, has_code=False)
                return Delegated(guards, instead), False
            if may_be_left_to_numpy(outcome, self.options):
                from accel.serving import lone

                self._stored.keep(outcome, args, kwargs, has_code=False)
                if not (narrowed := lone.where_it_gains(outcome)):
                    self.latest_refusal = lone.REASON, *self._location()
                    plain = self.function if self._advise else self.plain
                    guards = lone.cheap_guards(outcome)
                    return Delegated(guards, plain, lone.REASON, Why.LONE), False
                outcome = narrowed
            if postponed := self._unless_it_pays(outcome, args, kwargs, meter):
                self._stored.keep(outcome, args, kwargs, has_code=False)
                return postponed, False
            if isinstance(variant := self._compile(outcome), Compiled):
                self._stored.keep(variant.trace, args, kwargs, has_code=True)
            return variant, False
        except FallbackError:
            raise
        except LimitError as error:
            return Delegated(guards, self._give_up(f"limit: {error}", args)), False
        except (GpuUnavailableError, NoCudaLowering) as error:
            reason = f"it cannot run on the GPU: {error}"
            return Delegated(guards, self._give_up(reason, args)), False
        except Exception as error:
            if isinstance(error, LayoutError) and self.options.schedule:
                raise
            if isinstance(error, RecursionError) and not stack.is_shallow():
                raise
            config.debug_exception()
            reason = compiler_failure(error)
            return Delegated(guards, self._give_up(reason, args), reason), False

    def _unless_it_pays(
        self, trace: Trace, args: Arguments, kwargs: Keywords, meter: Meter
    ) -> Delegated | None:
        if must_be_compiled(trace, self.options):
            return None
        changing = self._changes.unstable(trace.guards)
        identify = self.compiler.identity
        compiled = (v.trace.program for v in self.variants if isinstance(v, Compiled))
        if any(identify(program) == identify(trace.program) for program in compiled):
            return None
        wait = self._budget.calls_to_wait(trace, meter, changing is not None)
        return self._postpone(trace.guards, args, kwargs, wait, changing) if wait else None

    def _postpone(
        self,
        guards: Guards,
        args: Arguments,
        kwargs: Keywords,
        calls: int,
        changing: Source | None = None,
    ) -> Delegated:
        from accel.serving.specialisation import Names

        reason = "limit: compiling it would take far longer than its calls have so far"
        if changing:
            name = Names(self.function, guards).of(changing)
            reason = f"{name} keeps changing, and its calls are too short to compile each kind"
        self.warned.append(f"{self.function.__qualname__} runs in NumPy: {reason}")
        postponed = Postponed(self.plain, calls, self._reconsider)
        if changing or sum(map(_is_postponed, self.variants)) >= MOST_POSTPONED:
            self.last_resort = postponed
        if binding := replay.bind(guards, args, kwargs):
            guards = for_no_larger_calls(guards, binding)
        return Delegated(guards, postponed, reason, Why.KEEPS_CHANGING if changing else Why.UNPAID)

    def _reconsider(self, postponed: Postponed) -> None:
        """The next such call is traced again."""
        with COMPILER:
            self.variants = tuple(
                v for v in self.variants if getattr(v, "delegate", None) is not postponed
            )
            self.last_resort = None
        self._native.consider(self, 0.0)

    def _with_pins(self, outcome: Trace | Unsupported) -> Trace | Unsupported:
        from accel.language import pinning

        whole = self._advise is None
        if isinstance(outcome, Trace):
            return pinning.with_pins(outcome, self.options.schedule, whole)
        if whole and not (outcome.raises or self.options.strict):
            pinning.check_names(self.function.__code__, self.options.schedule)
        return outcome

    def _compile(self, trace: Trace) -> Variant:
        if not runs_on_gpu(trace, self.options):
            if must_be_revocable(trace):
                trace = replace(trace, program=replace(trace.program, revocable=True))
            executable = self.compiler.executable(trace.program, self.function.__qualname__)
            rerun = Reruns(self.plain, self.counts, self._retire)
            return Compiled(trace, executable, Reporter(self.function, trace, self.options), rerun)
        if self.options.device != "cpu":
            from accel.serving.gpu import OnGpu

            return OnGpu(self.function, trace, self.compiler, self._give_up_in_call)
        if self.options.strict:
            raise FallbackError(ON_THE_WRONG_DEVICE, *self._location())
        return Delegated(trace.guards, self.plain)

    def _retire(self, rerun: Reruns) -> None:
        """Let Python serve the calls of a variant that mostly ends up there anyway."""
        if self.options.strict:
            return
        reason = "its compiled code kept meeting what only Python can do"
        config.debug(f"{self.function.__qualname__}: runs in NumPy from now on, since {reason}")
        with COMPILER:
            self.latest_refusal = reason, *self._location()
            for old in [v for v in self.variants if isinstance(v, Compiled) and v.rerun is rerun]:
                self.variants = tuple(v for v in self.variants if v is not old)
                self._add(Delegated(old.guards, self.plain))
        self._native.consider(self, 0.0)

    def _on_dask(self, trace: Trace) -> Variant:
        if self._advise:  # the Python around a region may do what a lazy result does not allow
            return Delegated(trace.guards, self.function)
        from accel.dask.calls import OnDask

        return OnDask(self.function, trace, self.options, self._give_up_in_call)

    def _refuse(
        self, refusal: Unsupported, guards: Guards, args: Arguments, kwargs: Keywords
    ) -> Delegated:
        where = self._location(refusal)
        self.latest_refusal = refusal.reason, *where
        config.debug("{}:{}: not compiled whole: {}".format(*where, refusal.reason))
        if refusal.raises:
            run = functools.partial(self._expect_error, guards, (refusal.reason, *where))
            binding = replay.bind(guards, args, kwargs) if refusal.guards else None
            narrow = with_fixed_parameters(guards, binding) if binding else guards
            return Delegated(narrow, (self._advise and self._advise(refusal, args)) or run)
        if self.options.strict:
            raise FallbackError(refusal.reason, *where)
        if refusal.why is Why.LIMIT and not self._recurses(refusal):
            return Delegated(guards, self._give_up(refusal.reason, args))
        if self._advise:
            return Delegated(guards, self._advise(refusal, args) or self.function)
        if interop.has_dask_arrays(guards):
            return Delegated(guards, self.plain)
        if self.regions is None:
            from accel.serving.regions import Regions

            self.regions = Regions(self.function, self.options, self._spawn, self._recursion)
        split = self.regions.split(refusal, args, kwargs)
        if self._changes.unstable(guards):  # to trace each call up to its break would be a waste
            self.last_resort = self.regions.latest
        from accel.serving.libraries import outside_of

        # Those on Python's generator cost more than a draw does.
        return Delegated(outside_of(("random", "_random"), guards), split)

    def _recurses(self, refusal: Unsupported) -> bool:
        """Whether the trace went round the cycle. The work of each level may still compile."""
        from tracer.regions.recursion import went_round

        return bool(self._recursion) and went_round(refusal)

    @uncounted
    def _expect_error(
        self, guards: Guards, cause: tuple[str, str, int], /, *args: Any, **kwargs: Any
    ) -> Any:
        result = self.plain(*args, **kwargs)
        if self.options.strict:  # the tracer was wrong about NumPy, so this was a mere fallback
            raise FallbackError(*cause)
        with COMPILER:
            if len(self.variants) < MAX_VARIANTS:
                self._add(Delegated(guards, self.plain))
        return result

    def _give_up(self, reason: str, args: Arguments) -> Function:
        if self.options.strict:
            raise FallbackError(reason, *self._location())
        self.warned.append(f"{self.function.__qualname__} runs in NumPy: {reason}")
        return (self._advise and self._advise(Unsupported(reason), args)) or self.plain

    def _give_up_in_call(self, reason: str) -> None:
        if self.options.strict:
            raise FallbackError(reason, *self._location())
        self.warned.append(f"{self.function.__qualname__} runs in NumPy: {reason}")
        if len(self.warned) == 1:
            warn_of_fallback(self.function, self.warned[0], self.options)

    def _location(self, refusal: Unsupported | None = None) -> tuple[str, int]:
        function, node = refusal.frames[-1] if refusal and refusal.frames else (self.function, None)
        code = function.__code__
        return code.co_filename, getattr(node, "lineno", code.co_firstlineno)

    def _spawn(self, function: FunctionType, advise: Advice) -> Function:
        region = Region()
        region.dispatcher = Dispatcher(function, self.options, region, self, advise)
        return region


@contextlib.contextmanager
def _learning() -> Iterator[None]:
    """The collector rests meanwhile. That saves time, and leaves all of the tracer's garbage in the
    youngest generation, so one short collection lets go of the call's arguments.
    """
    was_collecting = gc.isenabled()
    gc.disable()
    Dispatcher.is_learning, start = True, time.perf_counter()
    try:
        yield
    finally:
        gc.collect(0)
        Dispatcher.is_learning = False
        Dispatcher.seconds_learning += time.perf_counter() - start
        if was_collecting:
            gc.enable()


def _trace(
    function: FunctionType, args: Arguments, kwargs: Keywords, history: History, meter: Meter
) -> Trace | Unsupported:
    try:
        with config.timed(function.__qualname__, "trace"):
            return walker.trace(function, args, kwargs, history, interop.recognise, meter)
    except Unsupported as refusal:
        if isinstance(refusal.__context__, RecursionError) and not stack.is_shallow():
            raise RecursionError from None
        refusal.__context__ = refusal.__cause__ = None  # their frames hold the arguments
        return refusal.with_traceback(None)


def _is_postponed(variant: Variant) -> bool:
    return isinstance(variant, Delegated) and isinstance(variant.delegate, Postponed)


def _attempt(variants: Iterable[Variant], args: Arguments, kwargs: Keywords) -> Any:
    """The result of compiled code, or else MISSED, NEEDS_PYTHON or a Delegated that fits."""
    watched = watched_flags()
    if watched is None:
        return NEEDS_PYTHON
    for variant in variants:
        if binding := replay.bind(variant.guards, args, kwargs):
            outcome = variant if isinstance(variant, Delegated) else variant.run(binding, watched)
            if outcome is not MISSED:
                return outcome
    return MISSED
