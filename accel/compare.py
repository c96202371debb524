"""`accel.compare`: is the kernel right on these arguments, and how much faster is it?"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from accel.kernel import Kernel, kernel, undecorated

if TYPE_CHECKING:
    from accel.measuring.tables import Table

_SECONDS = 0.3  # the least time spent on samples


class Comparison(NamedTuple):
    """What `accel.compare` found. It shows as a table, in a terminal or a notebook."""

    name: str
    numpy_seconds: float  # the median call
    kernel_seconds: float
    first_call_seconds: float  # includes tracing, and compiling or loading
    from_disk: bool  # the first call found its code in the disk cache
    numpy_peak_bytes: int  # beyond the arguments, and including the result
    kernel_peak_bytes: int
    max_error: float  # absolute, in the result or in an argument
    max_relative_error: float  # relative to the largest element of the same array
    difference: str | None  # the first that was found, in the result or in an argument
    fell_back: bool  # some part of the call ran in NumPy

    @property
    def speedup(self) -> float:
        return self.numpy_seconds / self.kernel_seconds

    @property
    def matches(self) -> bool:
        return self.difference is None

    @property
    def calls_to_break_even(self) -> int | None:
        """After this many calls, the first included, the kernel is no longer behind NumPy."""
        saving = self.numpy_seconds - self.kernel_seconds
        if saving <= 0:
            return None
        return max(1, math.ceil((self.first_call_seconds - self.kernel_seconds) / saving))

    def _table(self) -> Table:
        from accel.measuring.memory import format_bytes
        from accel.measuring.tables import Table
        from accel.measuring.timing import format_seconds

        verdict = "matches NumPy" if self.matches else f"DIFFERS from NumPy ({self.difference})"
        note = "; not wholly compiled, see explain()" if self.fell_back else ""
        calls, error = self.calls_to_break_even, f"{self.max_error:.2g}"
        first = "first call, from disk" if self.from_disk else "first call"
        rows = [
            ("time per call", *map(format_seconds, (self.numpy_seconds, self.kernel_seconds))),
            ("speed-up", "", f"{self.speedup:.2f}x"),
            (first, "", format_seconds(self.first_call_seconds)),
            ("calls to break even", "", "never" if calls is None else f"{calls:,}"),
            ("peak memory", *map(format_bytes, (self.numpy_peak_bytes, self.kernel_peak_bytes))),
            ("largest error", "", error),
            ("largest relative error", "", f"{self.max_relative_error:.2g}"),
        ]
        return Table(f"{self.name}: {verdict}{note}", ("", "NumPy", "@kernel"), rows, (1, 2))

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def compare(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Comparison:
    """Check and time a kernel, or a plain function as a kernel, against the plain function.

    Both run many times, on copies of the arguments and of what a method, partial or callable object
    holds. Effects on anything else are repeated.
    Floats match if they agree to rounding, relative to the largest element of their array.
    """
    # These are kept out of `import accel`.
    from accel.measuring.copying import faithful_copy, reachable
    from accel.measuring.memory import peak_bytes
    from accel.measuring.randomness import rewinder
    from accel.measuring.tables import progress
    from accel.measuring.timing import Run, run_on_copy, time_in_turns

    function, args, kwargs = _unbound(function, args, kwargs)
    if any(map(_is_lazy, reachable((args, kwargs)))):
        raise TypeError("a call on Dask arrays only builds a graph: compare on a NumPy array")
    fast = function if isinstance(function, Kernel) else kernel(function)
    plain, fallbacks = fast.__wrapped__, fast.cache_info().fallbacks
    # A kernel that has been called has had its first call, so a twin makes another.
    cold = Kernel(plain, fast.options) if any(fast.cache_info()) else fast
    rewind = rewinder(fast.__accel_function__)

    def run(candidate: Callable[..., Any]) -> Run:
        rewind()
        return run_on_copy(candidate, args, kwargs)

    def peak(candidate: Callable[..., Any]) -> int:
        positional, keywords = faithful_copy((args, kwargs))
        return peak_bytes(partial(candidate, *positional, **keywords))

    def check(got: Run) -> tuple[str | None, tuple[float, float]]:
        return got.difference_from(want), got.error_from(want)

    try:
        with progress(fast.__qualname__, steps=4) as begin:
            begin("running NumPy")
            with undecorated():  # it may call other kernels
                want = run(plain)
            mutates = want.changed(args, kwargs)
            begin("compiling and checking")
            first = run(cold)
            first_call, loaded, checks = first.seconds, cold.cache_info(), [check(first)]
            del first
            checks.append(check(run(fast)))  # a warm call takes another path
            begin("timing")
            samples = time_in_turns(
                (plain, fast),
                args,
                kwargs,
                mutates=mutates,
                seconds=_SECONDS,
                around_first=undecorated,
            )
            begin("measuring memory")
            with undecorated():
                numpy_peak = peak(plain)
            kernel_peak = peak(fast)
    finally:
        rewind()
    import numpy as np  # `import accel` leaves it alone

    problems, errors = zip(*checks, strict=True)
    return Comparison(
        name=fast.__qualname__,
        numpy_seconds=float(np.median(samples[0])),
        kernel_seconds=float(np.median(samples[1])),
        first_call_seconds=first_call,
        from_disk=loaded.disk_hits > 0 and not loaded.compiles,
        numpy_peak_bytes=numpy_peak,
        kernel_peak_bytes=kernel_peak,
        max_error=max(absolute for absolute, _ in errors),
        max_relative_error=max(relative for _, relative in errors),
        difference=next(filter(None, problems), None),
        fell_back=fast.cache_info().fallbacks > fallbacks,
    )


def _unbound(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]:
    """The same call with all that the callable holds among the arguments, where it is copied."""
    if isinstance(function, Kernel):
        inner, args, kwargs = _unbound(function.__wrapped__, args, kwargs)
        is_same = inner is function.__wrapped__
        plain = inner.__wrapped__ if isinstance(inner, Kernel) else inner
        return function if is_same else Kernel(plain, function.options), args, kwargs
    import numpy as np

    if isinstance(function, MethodType):
        return _unbound(function.__func__, (function.__self__, *args), kwargs)
    if isinstance(function, partial):
        return _unbound(function.func, (*function.args, *args), function.keywords | kwargs)
    if isinstance(function, BuiltinMethodType):
        owner = function.__self__
        if not isinstance(owner, ModuleType | type | np.ufunc | None):
            return getattr(type(owner), function.__name__), (owner, *args), kwargs
    method = type(function).__call__ if callable(function) else None
    if isinstance(method, FunctionType | Kernel) and not isinstance(function, type | np.vectorize):
        return method, (function, *args), kwargs
    return function, args, kwargs


def _is_lazy(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None
