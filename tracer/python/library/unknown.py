"""The library functions near a break that no walk would get past either.

A walk cannot go beyond a break, since it lacks the result. These tell where the others are.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable
from types import FunctionType, SimpleNamespace
from typing import Any

from tracer import arrays
from tracer.python import draws
from tracer.python.library import builtins
from tracer.python.operations import sparse
from tracer.python.state.objects import describe
from tracer.python.state.outside import is_foreign
from tracer.syntax.callees import callee_of, full_name, local_names
from tracer.syntax.trees import tree_of

_MOST_FUNCTIONS = 32
_LIBRARIES = sys.stdlib_module_names | {"numpy", "pandas", "scipy"}


def unknown_callees(functions: Iterable[FunctionType]) -> dict[str, str]:
    """Those that these functions or their helpers name: a reason for each `full_name`."""
    pending, found = list(dict.fromkeys(functions)), {}
    for function in pending:
        if (tree := tree_of(function)) is None:
            continue
        local, names = local_names(function, tree), function.__globals__
        calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
        for callee in dict.fromkeys(callee_of(call, names, local) for call in calls):
            if type(callee) is FunctionType and callee.__globals__ is names:
                pending += [callee] * (callee not in pending and len(pending) < _MOST_FUNCTIONS)
            elif callee is not None and is_unknown(callee):
                found[full_name(callee)] = f"{describe(callee)} cannot be traced"
    return found


def is_unknown(callee: Any) -> bool:
    """Whether `interpret.calls` refuses it, whatever its arguments."""
    module = getattr(callee, "__module__", None)
    if str(module).partition(".")[0] not in _LIBRARIES or not is_foreign(callee):
        return False
    if isinstance(callee, type) and issubclass(callee, BaseException | tuple | SimpleNamespace):
        return False
    if arrays.implementation(callee) or builtins.implementation(callee) or builtins.is_pure(callee):
        return False
    if type(callee) is FunctionType and str(module).startswith("scipy."):
        from tracer.python.library import scipy_calls  # few traces need it

        return scipy_calls.equivalent_of(callee) is None
    return not (draws.is_random(callee) or sparse.is_class(callee))
