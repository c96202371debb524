"""Ask NumPy what it warns of in a call, by running the plain function and dropping its result."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import numpy as np

from accel.serving.notices import WORDS, Notice


class _Enough(BaseException):
    """Stops the plain function."""


class Testimony:
    """What NumPy said. It writes here as to the log of `np.errstate`, which is for one thread."""

    def __init__(self) -> None:
        self.notices: dict[Notice, None] = {}  # in order
        self.is_whole = False  # the function got to its end, or to an error of its own
        self.raises = False  # a filter makes an exception of a warning

    @property
    def flags(self) -> int:
        return sum({notice.flag for notice in self.notices})

    def write(self, text: str) -> None:
        frame, message = sys._getframe(1), text.removeprefix("Warning: ").rstrip()
        notice = Notice(message, frame.f_code.co_filename, frame.f_lineno, frame.f_globals)
        if notice not in self.notices:
            self.notices[notice] = None
            if notice.action() == "error":
                raise RuntimeWarning(message)


def listen(call: Callable[[], object], seconds: float | None) -> Testimony:
    """What NumPy says through `warnings.warn`, such as "Mean of empty slice", it gives itself."""
    testimony = Testimony()
    state: dict[str, object] = dict(np.geterr())
    logged: dict[str, Any] = {kind: "log" for kind in WORDS if state[kind] == "warn"}
    limit = contextlib.nullcontext() if seconds is None else _at_most(seconds)
    try:
        with np.errstate(call=testimony, **logged), limit:
            call()
    except RuntimeWarning:
        testimony.raises = testimony.is_whole = True
    except (_Enough, MemoryError, RecursionError):
        pass
    except Exception:  # the compiled call ends in it too
        testimony.is_whole = True
    else:
        testimony.is_whole = True
    return testimony


@contextlib.contextmanager
def _at_most(seconds: float) -> Iterator[None]:
    end, before = time.perf_counter() + seconds, sys.gettrace()

    def watch(frame: FrameType, event: str, _: object) -> Any:
        # Library code may be in the middle of something that it has to finish, as is this module.
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _LEFT_ALONE:
            return None
        if event == "line" and time.perf_counter() > end:
            raise _Enough
        return watch

    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(before)


_LEFT_ALONE = frozenset(("accel", "numpy", *sys.stdlib_module_names))
