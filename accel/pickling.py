"""Opens version 1 of a kernel's pickle, which names this module and `accel.config.Options`."""

from __future__ import annotations

import functools
import importlib.util
import sys
from types import ModuleType
from typing import Any

from accel.kernel import Kernel
from accel.pickles import kernel_of


def __getattr__(name: str) -> Any:
    """An unpickler asks for `_restore` before anything else in a version 1 pickle.

    The classes of its pins are then named as in a checkout, which an installed accel must lend.
    """
    if name != "_restore":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from lower.layout import register, shared
    from tracer.ir import schedule

    for module in register, shared, schedule:
        stored_name = module.__name__.removeprefix("accel._")
        sys.modules.setdefault(stored_name, module)
        top = stored_name.partition(".")[0]  # the unpickler imports it too, but reads nothing of it
        if top not in sys.modules and importlib.util.find_spec(top) is None:
            sys.modules[top] = ModuleType(top)
    return functools.partial(kernel_of, Kernel)
