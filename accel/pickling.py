"""A kernel pickles as its plain function would: by name, or by value under cloudpickle.

A decorated function has lost its name to the kernel, so no pickler can find it. The pickler gets a
copy instead, which can be found through the kernel, and makes its usual choice about that.
"""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

from accel.config import Options

STAND_IN = "_stand_in"  # the attribute of a kernel that holds the copy
_DOTTED_NAMES_PROTOCOL = 4


def reduce(kernel: Any, protocol: int) -> str | tuple[Any, ...]:
    from tracer.python.excerpts import excerpts_for

    function = kernel.__wrapped__
    source = excerpts_for(function)
    if _find(kernel.__module__, kernel.__qualname__) is not kernel:
        return _restore, (function, kernel.options, source)
    if protocol < _DOTTED_NAMES_PROTOCOL or not isinstance(function, FunctionType):
        return str(kernel.__qualname__)
    return _restore, (stand_in(kernel), kernel.options, source)


def stand_in(kernel: Any) -> FunctionType:
    function = kernel.__accel_function__
    if kernel._copy is None:
        kernel._copy = _copy(function, kernel.__module__, f"{kernel.__qualname__}.{STAND_IN}")
    copy: FunctionType = kernel._copy
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return copy


def _restore(function: Any, options: Options, source: list[Any]) -> Any:
    from accel.kernel import Kernel
    from tracer.python.excerpts import receive

    receive(source)
    name, _, last = getattr(function, "__qualname__", "").rpartition(".")
    if last == STAND_IN:
        owner = _find(function.__module__, name)
        if isinstance(owner, Kernel) and owner._copy is function:
            return owner
        function.__qualname__ = name
    return Kernel(function, options)


def _copy(function: FunctionType, module: str, qualified_name: str) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    functools.update_wrapper(copy, function)
    copy.__dict__ = function.__dict__
    copy.__module__, copy.__qualname__ = module, qualified_name
    return copy


def _find(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found
