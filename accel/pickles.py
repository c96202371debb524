"""A kernel pickles as its plain function would: by name, or by value under cloudpickle.

A decorated function has lost its name to the kernel, so no pickler can find it. The pickler gets a
proxy instead, a copy that can be found through the kernel, and makes its usual choice about that.

Pickles are stored, so every release must open them all. Version 2 names `rebuild`, the kernel's
class and its `_stand_in`, and is otherwise plain data. `accel.pickling` opens version 1.
"""

from __future__ import annotations

import functools
import sys
from types import FunctionType
from typing import Any

from accel.config import Options

PROXY = "_stand_in"  # the attribute of a kernel that holds the copy


_DOTTED_NAMES_PROTOCOL = 4


def reduce(kernel: Any, protocol: int) -> str | tuple[Any, ...]:
    from tracer.syntax.shipped_source import excerpts_for

    function = kernel.__wrapped__
    source, options = excerpts_for(function), kernel.options._asdict()
    if _find(kernel.__module__, kernel.__qualname__) is kernel:
        if protocol < _DOTTED_NAMES_PROTOCOL or not isinstance(function, FunctionType):
            return str(kernel.__qualname__)
        function = pickle_proxy(kernel)
    del options["is_automatic"]
    if pins := options.pop("schedule"):
        from accel.language.pinning import to_data

        options["schedule"] = tuple(map(to_data, pins))
    return rebuild, (type(kernel), function, options, source)


def pickle_proxy(kernel: Any) -> FunctionType:
    function = kernel.__accel_function__
    if kernel._copy is None:
        kernel._copy = _copy(function, kernel.__module__, f"{kernel.__qualname__}.{PROXY}")
    copy: FunctionType = kernel._copy
    copy.__defaults__, copy.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    return copy


def rebuild(kind: type[Any], function: Any, options: dict[str, Any], source: list[Any]) -> Any:
    if pins := options.get("schedule"):
        from accel.language.pinning import from_data

        options = options | {"schedule": tuple(from_data(*pin) for pin in pins)}
    return kernel_of(kind, function, Options(**options), source)


def kernel_of(kind: type[Any], function: Any, options: Options, source: list[Any]) -> Any:
    from tracer.syntax.shipped_source import receive

    receive(source)
    name, _, last = getattr(function, "__qualname__", "").rpartition(".")
    if last == PROXY:
        owner = _find(function.__module__, name)
        if isinstance(owner, kind) and owner._copy is function:
            return owner
        function.__qualname__ = name
    return kind(function, options)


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
