"""Counts and times the calls of every kernel, and notes why any of them needed NumPy."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

from accel.calling.frames import uncounted
from accel.cli.verify import Check, verify
from accel.kernel import Kernel
from accel.serving.dispatch import FALLBACKS, Dispatcher
from accel.serving.float_errors import watched_flags
from accel.serving.variants import Delegated, Variant


class Place(NamedTuple):
    file: str
    line: int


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
    reasons: dict[tuple[Place, str], None] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)


class _ThreadState(threading.local):
    profile: Profile | None = None  # of the innermost call
    specialisations = 0
    is_verifying = False
    verifying_seconds = 0.0


class Profiler:
    """The dispatcher's `Observer`."""

    def __init__(self, verifies: bool) -> None:
        self._verifies = verifies
        self._profiles: dict[tuple[str, Place], Profile] = {}
        self._thread = _ThreadState()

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
                    profile.reasons.update(dict.fromkeys(_reasons(dispatcher, key[1], raised)))

        return observed

    def specialised(
        self,
        dispatcher: Dispatcher,
        variant: Variant,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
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


def _reasons(dispatcher: Dispatcher, home: Place, raised: bool) -> list[tuple[Place, str]]:
    """Why the call that has just ended ran a part in NumPy."""
    if watched_flags() is None:
        return [(home, "np.errstate asks for more than warnings, which only NumPy can give")]
    breaks = dispatcher.regions.breaks if dispatcher.regions else []
    reasons = [(Place(b.file, b.line), b.reason) for b in breaks]
    reasons += [(home, message) for message in dispatcher.warned]
    if dispatcher.latest_refusal and not reasons:
        reason, file, line = dispatcher.latest_refusal
        reasons.append((Place(file, line), reason))
    unforeseen = "compiled code handed the call back to NumPy; explain() may say why"
    return reasons or [(home, "the call raised an exception" if raised else unforeseen)]
