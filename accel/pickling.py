"""A kernel pickles as its plain function would: by name, or by value under cloudpickle.

A decorated function has lost its name to the kernel, so no pickler can find it. The pickler gets a
copy instead, which can be found through the kernel, and makes its usual choice about that.

Pickles are stored, so every release must open them all. Version 2 names `_rebuild` and `_stand_in`,
and is otherwise plain data. Version 1 names `_restore`, `accel.config.Options` and the classes of
its pins.
"""

from __future__ import annotations

import functools
import importlib.util
import sys
from types import FunctionType, ModuleType
from typing import Any

from accel.config import Options

STAND_IN = "_stand_in"  # the attribute of a kernel that holds the copy
_DOTTED_NAMES_PROTOCOL = 4


def reduce(kernel: Any, protocol: int) -> str | tuple[Any, ...]:
    from tracer.python.excerpts import excerpts_for

    function = kernel.__wrapped__
    source, options = excerpts_for(function), kernel.options._asdict()
    if _find(kernel.__module__, kernel.__qualname__) is kernel:
        if protocol < _DOTTED_NAMES_PROTOCOL or not isinstance(function, FunctionType):
            return str(kernel.__qualname__)
        function = stand_in(kernel)
    if pins := options.pop("schedule"):
        from accel.pinning import to_data

        options["schedule"] = tuple(map(to_data, pins))
    return _rebuild, (function, options, source)


def stand_in(kernel: Any) -> FunctionType:
    function = kernel.__accel_function__
    if kernel._copy is None:
        kernel._copy = _copy(function, kernel.__module__, f"{kernel.__qualname__}.{STAND_IN}")
    copy: FunctionType = kernel._copy
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return copy


def _rebuild(function: Any, options: dict[str, Any], source: list[Any]) -> Any:
    if pins := options.get("schedule"):
        from accel.pinning import from_data

        options = options | {"schedule": tuple(from_data(*pin) for pin in pins)}
    return _kernel_of(function, Options(**options), source)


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
    return _kernel_of


def _kernel_of(function: Any, options: Options, source: list[Any]) -> Any:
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
