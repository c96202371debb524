"""`accel run --verify`: a new variant against its plain function, each on a copy of the call.

The unit is what was compiled: a function, or one region of it. That has no effect but on arrays
and objects, so a `print` is never repeated. The real call goes ahead untouched.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from accel import interop
from accel.measuring.copying import faithful_copy
from accel.measuring.timing import Run
from accel.serving.variants import MISSED, NEEDS_PYTHON, Code, Delegated
from tracer.traces import replay
from tracer.traces.sources import KeptObject, Viewed


class Check(NamedTuple):
    file: str
    line: int  # where the function or region begins
    problem: str | None = None  # the difference, or why there was no comparison
    differs: bool = False


class _CannotCheck(Exception):
    pass


def verify(
    function: FunctionType, variant: Code, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Check:
    where = function.__code__.co_filename, function.__code__.co_firstlineno
    try:
        difference = _difference(function, variant, args, kwargs)
    except _CannotCheck as reason:
        return Check(*where, str(reason))
    except Exception as error:  # the script must go on
        return Check(*where, f"its values cannot be copied or compared ({error!r})")
    return Check(*where, difference, difference is not None)


def _difference(
    function: FunctionType, variant: Code, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> str | None:
    if interop.has_dask_arrays(variant.guards):
        raise _CannotCheck("that would compute its Dask arrays")
    ours, numpys = faithful_copy((args, kwargs)), faithful_copy((args, kwargs))
    real, copied = replay.bind(variant.guards, args, kwargs), replay.bind(variant.guards, *ours)
    if real is None or copied is None:
        raise _CannotCheck("the code does not accept copies of its arguments")
    _require_private_writes(variant, real, copied)

    def run_compiled() -> Any:
        result = variant.run(copied, 0)
        if result is MISSED or result is NEEDS_PYTHON or isinstance(result, Delegated):
            raise _CannotCheck("the code handed this call back to NumPy")
        return result

    got = Run(_outcome(run_compiled), *ours, 0.0)
    want = Run(_outcome(lambda: function(*numpys[0], **numpys[1])), *numpys, 0.0)
    return got.difference_from(want)


def _require_private_writes(variant: Code, real: replay.Binding, copied: replay.Binding) -> None:
    """Globals, closures and defaults are not copied, so nothing may write to their memory."""
    if any(real.value(source) is copied.value(source) for source in variant.trace.changed):
        raise _CannotCheck("it changes an object that is not an argument")
    written = [real.value(guard.source) for guard in variant.guards.written]
    for guard in variant.guards.arrays:
        source = guard.source.base if isinstance(guard.source, Viewed) else guard.source
        if guard.writeable and isinstance(source, Viewed) and isinstance(source.base, KeptObject):
            raise _CannotCheck("it draws from a generator that has no seed")
        is_shared = real.value(source) is copied.value(source)
        if is_shared and any(np.may_share_memory(real.value(guard.source), a) for a in written):
            raise _CannotCheck(f"it writes to {guard.func.name}, which is not an argument")


class _Raised(NamedTuple):
    exception: str


def _outcome(call: Callable[[], Any]) -> Any:
    try:
        with np.errstate(all="ignore"):  # the real call gives the warnings
            return call()
    except _CannotCheck:
        raise
    except Exception as error:
        return _Raised(type(error).__name__)
