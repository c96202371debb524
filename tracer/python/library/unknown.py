"""What a walk would make of a callee, whatever its arguments."""

from __future__ import annotations

import sys
from types import FunctionType, SimpleNamespace
from typing import Any

from tracer import arrays
from tracer.python import draws
from tracer.python.library import builtins
from tracer.python.operations import sparse
from tracer.python.state.objects import describe
from tracer.python.state.outside import is_foreign

_LIBRARIES = sys.stdlib_module_names | {"numpy", "pandas", "scipy"}


def verdict_on(callee: Any) -> str | None:
    """Why `interpret.calls` refuses it, "" if that knows it, or None if that walks its code."""
    module = str(getattr(callee, "__module__", None))
    package = module.partition(".")[0]
    if arrays.implementation(callee) or builtins.implementation(callee) or builtins.is_pure(callee):
        return ""
    if package != "matplotlib" and not (package in _LIBRARIES and is_foreign(callee)):
        return None
    if isinstance(callee, type) and issubclass(callee, BaseException | tuple | SimpleNamespace):
        return ""
    if type(callee) is FunctionType and package == "scipy" and "." in module:
        from tracer.python.library import scipy_calls  # few traces need it

        if scipy_calls.equivalent_of(callee):
            return ""
    is_known = draws.is_random(callee) or sparse.is_class(callee)
    return "" if is_known else f"{describe(callee)} cannot be traced"
