"""`accel.compare`: is the kernel right on these arguments, and how much faster is it?"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from accel.kernel import Kernel, kernel

_SECONDS = 0.3  # the least time spent on samples


class Comparison(NamedTuple):
    name: str
    numpy_seconds: float  # the median call
    kernel_seconds: float
    first_call_seconds: float  # includes compiling, unless that had been done
    difference: str | None  # the first that was found, in the result or in an argument
    fell_back: bool  # some part of the call ran in NumPy

    @property
    def speedup(self) -> float:
        return self.numpy_seconds / self.kernel_seconds

    @property
    def matches(self) -> bool:
        return self.difference is None

    def __repr__(self) -> str:
        from accel.timing import format_seconds as show

        verdict = "matches NumPy" if self.matches else f"DIFFERS from NumPy ({self.difference})"
        times = f"{show(self.numpy_seconds)} -> {show(self.kernel_seconds)}"
        note = "; not wholly compiled, see explain()" if self.fell_back else ""
        first = show(self.first_call_seconds)
        return f"{self.name}: {verdict}, {self.speedup:.2f}x ({times}, first call {first}){note}"


def compare(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Comparison:
    """Check and time a kernel, or a plain function as a kernel, against the plain function.

    Both run many times, on copies of the arguments, so effects on anything else are repeated.
    Floats match if they agree to rounding, relative to the largest element of their array.
    """
    from accel.timing import Run, run_on_copy, time_in_turns  # kept out of `import accel`

    if isinstance(getattr(function, "__func__", None), Kernel):
        method: Any = function
        function, args = method.__func__, (method.__self__, *args)
    fast = function if isinstance(function, Kernel) else kernel(function)
    plain, fallbacks = fast.__wrapped__, fast.cache_info().fallbacks
    random_state = np.random.get_state()

    def run(candidate: Callable[..., Any]) -> Run:
        np.random.set_state(random_state)
        return run_on_copy(candidate, args, kwargs)

    try:
        want, first = run(plain), run(fast)
        # A warm call takes another path, so it is checked too.
        problem = first.difference_from(want) or run(fast).difference_from(want)
        mutates, first_call = want.changed(args, kwargs), first.seconds
        del want, first
        samples = time_in_turns((plain, fast), args, kwargs, mutates=mutates, seconds=_SECONDS)
    finally:
        np.random.set_state(random_state)
    numpy_seconds, kernel_seconds = (float(np.median(times)) for times in samples)
    fell_back = fast.cache_info().fallbacks > fallbacks
    return Comparison(
        fast.__qualname__, numpy_seconds, kernel_seconds, first_call, problem, fell_back
    )
