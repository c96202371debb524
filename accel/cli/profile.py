"""Counts and times the calls of every kernel, and notes why any of them needed NumPy."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from accel.calling.frames import uncounted
from accel.cli.verify import Check, verify
from accel.kernel import Kernel
from accel.serving.dispatch import FALLBACKS, Arguments, Dispatcher, Keywords
from accel.serving.float_errors import watched_flags
from accel.serving.regions import Regions
from accel.serving.variants import Delegated, Variant
from tracer.regions.breaks import Place, Tally


@dataclass
class Profile:
    """One `def`. The kernels that are made from it, as closures are, share this."""

    name: str
    place: Place
    calls: int = 0
    seconds: float = 0.0  # in all calls
    first_seconds: float = 0.0  # in those that traced or compiled
    compiles: int = 0
    disk_hits: int = 0
    fallbacks: int = 0
    # Why calls ran a part in NumPy: each cause has its counts in every kernel that met it.
    reasons: dict[tuple[Place, str], set[Tally]] = field(default_factory=dict)
    in_numpy: Tally = field(default_factory=Tally)  # whole calls, if the function cannot be split
    regions: set[Regions] = field(default_factory=set)
    checks: list[Check] = field(default_factory=list)

    def causes(self) -> dict[tuple[Place, str], set[Tally]]:
        found = dict(self.reasons)
        for regions in self.regions:
            untallied = [self.in_numpy] if regions.splitter.cannot_split else []
            for b, tally in regions.tallied():
                tallies = found.setdefault((Place(b.file, b.line), b.reason), set())
                tallies.update([tally] if tally else untallied)
        return found


class _ThreadState(threading.local):
    profile: Profile | None = None  # of the innermost call
    specialisations = 0
    is_verifying = False
    verifying_seconds = 0.0


class Profiler:
    """The dispatcher's `Observer`, from when it is made."""

    def __init__(self, verifies: bool) -> None:
        self._verifies = verifies
        self._profiles: dict[tuple[str, Place], Profile] = {}
        self._thread = _ThreadState()
        Dispatcher.observer, Tally.clock = self, self._clock

    def _clock(self) -> float:
        return perf_counter() - self._thread.verifying_seconds - Dispatcher.seconds_learning

    def profiles(self) -> list[Profile]:
        """The costliest first."""
        called = [profile for profile in list(self._profiles.values()) if profile.calls]
        return sorted(called, key=lambda profile: -profile.seconds)

    def wrap(self, kernel: Kernel[..., Any], dispatcher: Dispatcher) -> Callable[..., Any]:
        code, thread = dispatcher.function.__code__, self._thread
        key = kernel.__qualname__, Place(code.co_filename, code.co_firstlineno)
        profile = self._profiles.setdefault(key, Profile(*key))
        front, compiler, counted = dispatcher.front, dispatcher.compiler, [0, 0, 0]

        @uncounted
        def observed(*args: Any, **kwargs: Any) -> Any:
            if thread.is_verifying:  # NumPy's side of a check must not use other kernels
                return dispatcher.function(*args, **kwargs)
            outer, thread.profile, raised = thread.profile, profile, True
            known, start = thread.specialisations, perf_counter() - thread.verifying_seconds
            learning = Dispatcher.seconds_learning
            try:
                result = front(*args, **kwargs)
                raised = False
                return result
            finally:
                seconds = perf_counter() - thread.verifying_seconds - start
                # There is no call among these updates, so no other thread comes between them.
                profile.calls += 1
                profile.seconds += seconds
                profile.first_seconds += seconds * (thread.specialisations != known)
                profile.compiles += compiler.compiles - counted[0]
                profile.disk_hits += compiler.disk_hits - counted[1]
                fell_back = dispatcher.counts[FALLBACKS] - counted[2]
                profile.fallbacks += fell_back
                counted[:] = compiler.compiles, compiler.disk_hits, counted[2] + fell_back
                thread.profile = outer
                if fell_back:
                    running = seconds - (Dispatcher.seconds_learning - learning)
                    _note_fallback(profile, dispatcher, raised, running)

        return observed

    def specialised(
        self, dispatcher: Dispatcher, variant: Variant, args: Arguments, kwargs: Keywords
    ) -> None:
        thread = self._thread
        thread.specialisations += 1
        if self._verifies and thread.profile and not isinstance(variant, Delegated):
            thread.is_verifying, start = True, perf_counter()
            try:
                thread.profile.checks.append(verify(dispatcher.function, variant, args, kwargs))
            finally:
                thread.is_verifying = False
                thread.verifying_seconds += perf_counter() - start


def _note_fallback(profile: Profile, dispatcher: Dispatcher, raised: bool, seconds: float) -> None:
    """Why the call that has just ended ran a part in NumPy."""
    home, regions = profile.place, dispatcher.regions
    reasons = [(home, message) for message in dispatcher.warned]
    if watched_flags() is None:
        reasons = [(home, "np.errstate asks for more than warnings, which only NumPy can give")]
    elif regions:
        profile.regions.add(regions)
        for reason in reasons:  # these are about single regions, whose time is not known
            profile.reasons.setdefault(reason, set())
        profile.in_numpy.runs += 1
        profile.in_numpy.seconds += seconds
        return
    elif dispatcher.latest_refusal and not reasons:
        text, file, line = dispatcher.latest_refusal
        reasons = [(Place(file, line), text)]
    unforeseen = "compiled code handed the call back to NumPy; explain() may say why"
    reasons = reasons or [(home, "the call raised an exception" if raised else unforeseen)]
    tallies = profile.reasons.setdefault(reasons[-1], set())
    if not tallies:
        tallies.add(Tally())
    for tally in tallies:
        tally.runs += 1
        tally.seconds += seconds
